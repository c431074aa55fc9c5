//! The routes for users, permissions, virtual hosts and the audit log.

mod audit;
mod definitions;
mod fields;
mod permissions;
mod users;
mod vhosts;

use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use waybill_server::{Edit, EditError, Edited};

pub use self::definitions::{Definitions, export, import};
use crate::Api;
use crate::auth::{Act, Caller, Role};
use crate::error::{ApiError, Result};

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .merge(audit::routes())
        .merge(permissions::routes())
        .merge(users::routes())
        .merge(vhosts::routes())
}

/// Carries out an administrator's edits. The first one decides the answer.
async fn administer(caller: &Caller, act: Act<'_>, edits: Result<Vec<Edit>>) -> Result<StatusCode> {
    let work = async {
        caller.require(Role::Administrator)?;
        let first = caller.broker.edit(edits?).await?.into_iter().next().transpose()?;
        let is_new = first == Some(Edited::Created);
        Ok(if is_new { StatusCode::CREATED } else { StatusCode::NO_CONTENT })
    };
    caller.audited(act, work).await
}

impl From<EditError> for ApiError {
    fn from(error: EditError) -> Self {
        match error {
            EditError::NotFound { kind, name } => Self::not_found(kind, &name),
            EditError::Invalid { .. }
            | EditError::FromSettings(_)
            | EditError::DefaultHost
            | EditError::LastAdministrator
            | EditError::TooMany { .. } => Self::bad_request(error),
            EditError::DiskFull => Self::new(StatusCode::INSUFFICIENT_STORAGE, "disk_full", error),
            EditError::Unavailable(_) | EditError::Failed(_) => Self::unavailable(error),
        }
    }
}
