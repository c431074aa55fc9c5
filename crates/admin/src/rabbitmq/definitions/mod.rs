//! Definitions: all that a broker has been told to be, without its messages, as one JSON file.

mod export;
mod file;
mod import;
mod report;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::export::Definitions;
use self::file::File;
use self::report::ImportReport;
use crate::auth::{Act, Caller, Role};
use crate::blocking::blocking;
use crate::error::Result;
use crate::extract::{Json, Path, Scope};
use crate::openapi::moved;
use crate::upload::Upload;
use crate::{Api, listing};

/// Room for 100,000 queues, each with a binding.
const MAX_FILE_BYTES: usize = 64 << 20;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(download, upload))
        .routes(moved(routes!(download, upload), "/api/definitions/{vhost}"))
}

/// Export definitions. Those of one virtual host name no host, and have no users
#[utoipa::path(get, path = "/api/definitions", responses((status = 200, body = Definitions)))]
async fn download(caller: Caller, Path(Scope { vhost }): Path<Scope>) -> Result<Response> {
    let (vhost, details) = (vhost.as_deref(), json!({}));
    let act = Act { action: "definitions.export", vhost, target: "definitions", details };
    let work = async {
        caller.require(Role::Administrator)?;
        Ok((listing::turn().await?, Definitions::of(&caller, vhost).await?))
    };
    let (_turn, definitions) = caller.audited(act, work).await?;
    blocking(move || Json(definitions).into_response()).await
}

/// Import definitions, RabbitMQ's or Waybill's. Nothing is removed
#[utoipa::path(post, path = "/api/definitions", request_body = Definitions, responses((status = 200, body = ImportReport)))]
async fn upload(
    caller: Caller,
    Path(Scope { vhost }): Path<Scope>,
    request: Request,
) -> Result<Response> {
    caller.require(Role::Administrator)?;
    caller.hosts_named(vhost.as_deref())?;
    let mut upload = Upload::read(request, MAX_FILE_BYTES, "so import it in parts").await?;
    let (bytes, into) = (upload.decode(Ok).await?, vhost.clone());
    let nodes = super::node::names(&caller.broker);
    // Even a small file may have patterns that are slow to compile.
    let file = blocking(move || File::read(bytes, into.as_deref(), &nodes)).await??;

    let (vhost, details) = (vhost.as_deref(), json!({}));
    let act = Act { action: "definitions.import", vhost, target: "definitions", details };
    let describe =
        |it: &ImportReport| json!({"imported": it.imported, "skipped": it.skipped.len()});
    let report = caller.audited_with(act, import::carry_out(&caller, file), describe).await?;
    blocking(move || Json(report).into_response()).await
}
