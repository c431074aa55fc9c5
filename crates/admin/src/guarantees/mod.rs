//! What each queue really guarantees, judged by the clients that use it.

mod aspects;
mod copies;
mod report;
mod words;

use std::sync::Arc;

use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::survey::Usage;
use waybill_server::VirtualHost;

use self::copies::Replication;
use self::report::Guarantees;
use crate::auth::Caller;
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};
use crate::listing::{self, Listing};
use crate::{Api, survey};

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(of_all)).routes(routes!(of_host)).routes(routes!(of_queue))
}

/// What each queue and subscription guarantees
#[utoipa::path(get, path = "/api/guarantees", tag = "guarantees", operation_id = "list_guarantees",
    params(Listing), responses((status = 200, body = [Guarantees])))]
async fn of_all(caller: Caller, Query(listing): Query<Listing>) -> Result<Response> {
    list(&caller, None, listing).await
}

/// The same, in one virtual host
#[utoipa::path(get, path = "/api/guarantees/{vhost}", tag = "guarantees", operation_id = "list_vhost_guarantees",
    params(("vhost" = String, Path), Listing), responses((status = 200, body = [Guarantees])))]
async fn of_host(
    caller: Caller,
    Path(vhost): Path<String>,
    Query(listing): Query<Listing>,
) -> Result<Response> {
    list(&caller, Some(&vhost), listing).await
}

/// What one queue guarantees
#[utoipa::path(get, path = "/api/guarantees/{vhost}/{name}", tag = "guarantees", operation_id = "get_guarantees",
    params(("vhost" = String, Path), ("name" = String, Path)), responses((status = 200, body = Guarantees)))]
async fn of_queue(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
) -> Result<Json<Guarantees>> {
    let usage = caller.host(&vhost)?.usage(Some(name.clone())).await?.pop();
    let usage = usage.ok_or_else(|| ApiError::not_found("queue", &name))?;
    let copies = Replication::of(&caller.broker).await.copies_of(&vhost);
    Ok(Json(Guarantees::of(&vhost, &usage, copies, waybill_server::now())))
}

async fn list(caller: &Caller, vhost: Option<&str>, listing: Listing) -> Result<Response> {
    let _turn = listing::turn().await?;
    let (mut all, now) = (Vec::<(String, Usage)>::new(), waybill_server::now());
    let ask = |host: Arc<VirtualHost>| async move { host.usage(None).await };
    for (host, mut usages) in survey::each(caller.hosts_named(vhost)?, ask).await? {
        usages.sort_unstable_by(|a, b| a.queue.spec.name.cmp(&b.queue.spec.name));
        all.extend(usages.into_iter().map(|usage| (host.name().into(), usage)));
    }
    let replication = Replication::of(&caller.broker).await;
    let render = move |(vhost, usage): &(String, Usage)| {
        Guarantees::of(vhost, usage, replication.copies_of(vhost), now)
    };
    listing.respond(all, |(_, usage)| &usage.queue.spec.name, render).await
}
