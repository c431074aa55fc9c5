//! Downloading a backup.

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::BackupError;

use crate::Api;
use crate::auth::{Act, Caller, Role};
use crate::error::{ApiError, Result};
use crate::extract::Query;

/// How many chunks are read ahead of the download.
const CHUNKS_AHEAD: usize = 4;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(backup))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// Include the history of finished messages, which traces read.
    #[serde(default)]
    history: bool,
}

/// Streams an archive of all virtual hosts, the users and the audit log
///
/// It has every message that was confirmed before the request and is not finished. If something
/// goes wrong on the way, the archive lacks its last file, `SHA256SUMS`.
#[utoipa::path(get, path = "/api/backup", tag = "backup", operation_id = "take_backup", params(Wanted),
    responses((status = 200, description = "A tar archive", content_type = "application/x-tar")))]
async fn backup(caller: Caller, Query(Wanted { history }): Query<Wanted>) -> Result<Response> {
    let (out, mut chunks) = mpsc::channel(CHUNKS_AHEAD);
    // A task, so that the audit log learns how it ended even if the download is given up.
    let outcome = tokio::spawn(async move {
        let details = json!({ "history": history });
        let act = Act { action: "backup.take", vhost: None, target: "", details };
        let work = async {
            caller.require(Role::Administrator)?;
            Ok(caller.broker.back_up(history, out).await?)
        };
        caller.audited_with(act, work, |size_bytes| json!({ "bytes": size_bytes })).await
    });
    let outcome = async { outcome.await.map_err(ApiError::unavailable)? };
    let Some(first) = chunks.recv().await else {
        return outcome.await.map(|_| StatusCode::NO_CONTENT.into_response());
    };

    let rest = stream::poll_fn(move |cx| chunks.poll_recv(cx));
    // An error breaks the connection off, so that no client takes a part for the whole.
    let failure = stream::once(outcome).filter_map(|outcome| async {
        let reason = outcome.err()?.reason;
        tracing::warn!("a backup has failed: {reason}");
        Some(Err(reason))
    });
    let body = Body::from_stream(stream::iter([first]).chain(rest).map(Ok).chain(failure));
    let headers = [
        (CONTENT_TYPE, "application/x-tar"),
        (CONTENT_DISPOSITION, "attachment; filename=\"waybill-backup.tar\""),
    ];
    Ok((headers, body).into_response())
}

impl From<BackupError> for ApiError {
    fn from(error: BackupError) -> Self {
        match error {
            BackupError::Behind => Self::unavailable(error),
            BackupError::Busy => Self::new(StatusCode::CONFLICT, "refused", error),
            error => Self::unavailable(error),
        }
    }
}
