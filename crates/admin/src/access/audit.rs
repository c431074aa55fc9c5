//! Reading the audit log.

use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::AuditRecord;

use crate::Api;
use crate::auth::{Caller, Role};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Query};

const MAX_LIMIT: usize = 1000;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(list))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// 100 unless told, and at most 1000.
    limit: Option<usize>,
    /// Only records with a lower `seq`.
    before: Option<u64>,
    user: Option<String>,
    /// Such as `queue.purge`, or `queue` for all that begin so.
    action: Option<String>,
}

impl Wanted {
    fn matches(&self, record: &AuditRecord) -> bool {
        let [user, action] =
            [&self.user, &self.action].map(|it| it.as_deref().filter(|it| !it.is_empty()));
        let is_of_kind =
            |kind| record.action == kind || record.action.split('.').next() == Some(kind);
        self.before.is_none_or(|before| record.seq < before)
            && user.is_none_or(|user| record.user == user)
            && action.is_none_or(is_of_kind)
    }
}

/// Administrative acts, newest first: seq, at, user, address, action, vhost, target, details, outcome and reason
#[utoipa::path(get, path = "/api/audit", params(Wanted), responses((status = 200, body = [Object])))]
async fn list(caller: Caller, Query(wanted): Query<Wanted>) -> Result<Json<Vec<AuditRecord>>> {
    caller.require(Role::Administrator)?;
    let limit = wanted.limit.unwrap_or(100);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(ApiError::bad_field("limit", format_args!("expected 1 to {MAX_LIMIT}")));
    }
    let records = caller.broker.audit().latest(limit, move |record| wanted.matches(record)).await;
    records.map(Json).map_err(ApiError::unavailable)
}
