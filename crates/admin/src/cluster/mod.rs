//! `/api/cluster`: how the nodes and their journals are doing, and changes to the set of nodes.

mod placement;
mod safety;
mod view;

use axum::http::StatusCode;
use serde_json::json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::cluster::{Node, parse_node};
use waybill_server::{Reseat, ReseatError};

pub use self::placement::Placement;
pub use self::view::{ClusterView, JournalView};
use crate::Api;
use crate::auth::{Act, Caller, Role};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path};

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(show))
        .routes(routes!(add, remove))
        .routes(routes!(drain, undrain))
}

/// The nodes and the journals, as far as this node can reach them. It needs no quorum
#[utoipa::path(get, path = "/api/cluster", responses((status = 200, body = ClusterView)))]
async fn show(caller: Caller) -> Result<Json<ClusterView>> {
    caller.require(Role::Monitoring)?;
    Ok(Json(match caller.broker.cluster() {
        Some(cluster) => ClusterView::gather(&cluster).await,
        None => ClusterView::of_single_node(),
    }))
}

/// Add a node, by its peer address. It gets its copies and its votes afterwards
#[utoipa::path(put, path = "/api/cluster/nodes/{node}",
    responses((status = 201), (status = 204, description = "It was there already.")))]
async fn add(caller: Caller, Path(node): Path<String>) -> Result<StatusCode> {
    reseat(&caller, "node.add", &node, Reseat::Add).await
}

/// Remove a node. The journals let go of it afterwards
#[utoipa::path(delete, path = "/api/cluster/nodes/{node}", responses((status = 204)))]
async fn remove(caller: Caller, Path(node): Path<String>) -> Result<StatusCode> {
    reseat(&caller, "node.remove", &node, Reseat::Remove).await
}

/// Drain a node: it gives up its clients and what it leads, and keeps its copies and its votes
#[utoipa::path(put, path = "/api/cluster/nodes/{node}/drain", responses((status = 204)))]
async fn drain(caller: Caller, Path(node): Path<String>) -> Result<StatusCode> {
    reseat(&caller, "node.drain", &node, |node| Reseat::Drain(node, true)).await
}

/// Put a drained node back into service
#[utoipa::path(delete, path = "/api/cluster/nodes/{node}/drain", responses((status = 204)))]
async fn undrain(caller: Caller, Path(node): Path<String>) -> Result<StatusCode> {
    reseat(&caller, "node.undrain", &node, |node| Reseat::Drain(node, false)).await
}

async fn reseat(
    caller: &Caller,
    action: &'static str,
    target: &str,
    change: fn(Node) -> Reseat,
) -> Result<StatusCode> {
    let work = async {
        caller.require(Role::Administrator)?;
        let cluster = caller.broker.cluster().ok_or_else(|| {
            refused("this is a single node; a cluster's nodes are started with --peers")
        })?;
        let node = parse_node(target).ok_or_else(|| {
            ApiError::bad_field("node", "expected a peer address such as 10.0.0.1:25672")
        })?;
        let (is_new, change) = (cluster.roster().seat(&node).is_none(), change(node.clone()));
        if is_new && !matches!(change, Reseat::Add(_)) {
            return Err(ApiError::not_found("node", &node));
        }
        let view = ClusterView::gather(&cluster).await;
        // Without a leader nothing can be changed, and that is then the better reason.
        if view.journal(None).is_some_and(|directory| directory.has_quorum) {
            safety::check(&change, &view.nodes).map_err(refused)?;
        }
        cluster.reseat(change).await.map_err(|error| match error {
            ReseatError::Refused(_) => refused(error),
            ReseatError::NoQuorum => ApiError::unavailable(error),
        })?;
        Ok(if is_new { StatusCode::CREATED } else { StatusCode::NO_CONTENT })
    };
    caller.audited(Act { action, vhost: None, target, details: json!({}) }, work).await
}

fn refused(reason: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::CONFLICT, "refused", reason)
}
