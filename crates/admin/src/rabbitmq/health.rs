//! RabbitMQ's health checks: 200 if one passes, and 503 with the reason if not.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::{Quoted, Request};
use waybill_server::{Running, VirtualHost};

use super::node;
use crate::auth::Caller;
use crate::cluster::ClusterView;
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path};
use crate::openapi::moved;
use crate::{Api, survey};

const DISK_FULL: &str = "is full, down to disk_reserve_bytes";

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(alarms))
        .routes(routes!(local_alarms))
        .routes(moved(routes!(local_alarms), "/api/healthchecks/node"))
        .routes(routes!(alarms_of_node))
        .routes(routes!(hosts))
        .routes(routes!(in_service))
        .routes(moved(routes!(in_service), "/api/health/checks/ready-to-serve-clients"))
        .routes(routes!(quorum_critical))
        .routes(routes!(port))
        .routes(routes!(protocols))
        .routes(routes!(aliveness))
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// `ok` or `failed`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Health {
    fn unless(failure: Option<String>) -> Self {
        Self { status: if failure.is_some() { "failed" } else { "ok" }, reason: failure }
    }
}

impl IntoResponse for Health {
    fn into_response(self) -> Response {
        let status =
            if self.reason.is_some() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
        (status, Json(self)).into_response()
    }
}

/// What new messages may take of this node's disk. All hosts are on it, so any of them can tell.
pub async fn room_bytes(broker: &Running) -> Option<u64> {
    match broker.cluster() {
        Some(cluster) => cluster.own_report().room_bytes(),
        None => Some(broker.hosts().first()?.totals().await.ok()?.disk_room.new_bytes),
    }
}

pub async fn is_disk_full(broker: &Running) -> bool {
    room_bytes(broker).await == Some(0)
}

/// Whether the disk of every node that can be reached has room for messages
#[utoipa::path(get, path = "/api/health/checks/alarms",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn alarms(caller: Caller) -> Health {
    let Some(cluster) = caller.broker.cluster() else { return local_alarms(caller).await };
    let nodes = ClusterView::gather(&cluster).await.nodes;
    let full = nodes.iter().find(|node| node.disk_room_bytes == Some(0));
    Health::unless(full.map(|node| format!("the disk of node {} {DISK_FULL}", node.name)))
}

/// Whether this node's disk has room for messages
#[utoipa::path(get, path = "/api/health/checks/local-alarms",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn local_alarms(caller: Caller) -> Health {
    Health::unless(is_disk_full(&caller.broker).await.then(|| format!("the disk {DISK_FULL}")))
}

/// Whether a node can be reached, and its disk has room for messages
#[utoipa::path(get, path = "/api/healthchecks/node/{name}",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn alarms_of_node(caller: Caller, Path(name): Path<String>) -> Result<Health> {
    if name == node::own_name(&caller.broker) {
        return Ok(local_alarms(caller).await);
    }
    let unknown = || ApiError::not_found("node", &name);
    let mut reports = caller.broker.cluster().ok_or_else(unknown)?.reports().await.into_iter();
    let (_, report) = reports.find(|it| node::name_of(Some(&it.0)) == name).ok_or_else(unknown)?;
    Ok(Health::unless(match report {
        Ok(report) => (report.room_bytes() == Some(0)).then(|| format!("the disk {DISK_FULL}")),
        Err(cause) => Some(format!("it cannot be reached: {cause}")),
    }))
}

/// Whether every virtual host answers
#[utoipa::path(get, path = "/api/health/checks/virtual-hosts",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn hosts(caller: Caller) -> Health {
    let broker = &caller.broker;
    let is_silent = |host: Arc<VirtualHost>| async move {
        Ok(host.totals().await.is_err() && broker.host(host.name()).is_some())
    };
    let outcomes = survey::those_that_answer(broker.hosts(), is_silent).await;
    let has_failed = outcomes.iter().any(|(_, is_silent)| *is_silent);
    Health::unless(has_failed.then(|| "a virtual host has stopped, or has no leader".into()))
}

/// Whether this node takes clients, as `/health/ready` says
#[utoipa::path(get, path = "/api/health/checks/is-in-service",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn in_service(caller: Caller) -> Health {
    match caller.broker.cluster() {
        Some(cluster) => Health::unless(cluster.why_unready()),
        None => hosts(caller).await,
    }
}

/// Whether every journal would keep a majority that is caught up, if this node stopped now
#[utoipa::path(get, path = "/api/health/checks/node-is-quorum-critical",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn quorum_critical(caller: Caller) -> Health {
    // A single node passes in RabbitMQ too, or it could never be restarted by this check.
    let Some(cluster) = caller.broker.cluster() else { return Health::unless(None) };
    let journals = ClusterView::gather(&cluster).await.journals;
    let critical = journals.iter().filter(|journal| journal.depends_on(cluster.node())).count();
    Health::unless((critical > 0).then(|| {
        format!(
            "without this node, {critical} of {} journals would have no majority",
            journals.len()
        )
    }))
}

/// Whether the broker listens on a port
#[utoipa::path(get, path = "/api/health/checks/port-listener/{port}",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn port(_: Caller, State(api): State<Api>, Path(port): Path<String>) -> Result<Health> {
    let port: u16 = port.parse().map_err(|error| ApiError::bad_field("port", error))?;
    let is_open = api.node.listeners().iter().any(|listener| listener.port == port);
    Ok(Health::unless((!is_open).then(|| format!("no listener on port {port}"))))
}

/// Whether the broker listens for these protocols, with commas between them
#[utoipa::path(get, path = "/api/health/checks/protocol-listener/{protocols}",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn protocols(_: Caller, State(api): State<Api>, Path(names): Path<String>) -> Health {
    let is_served = |name: &str| {
        let name = name.trim().to_ascii_lowercase();
        let listed = match name.as_str() {
            "amqp091" | "amqp0-9-1" | "amqp-0-9-1" => "amqp",
            "amqps" => "amqp/ssl",
            "mqtts" => "mqtt/ssl",
            "stomps" => "stomp/ssl",
            "web-mqtt" | "web-stomp" | "http/web-mqtt" | "http/web-stomp" | "prometheus" => "http",
            other => other,
        };
        api.node.listeners().iter().any(|listener| listener.protocol == listed)
    };
    let missing = names.split(',').find(|name| !is_served(name));
    Health::unless(missing.map(|name| format!("no listener for {}", Quoted(name))))
}

/// Whether a virtual host takes a connection and answers on it
#[utoipa::path(get, path = "/api/aliveness-test/{vhost}", responses((status = 200, body = Health)))]
async fn aliveness(caller: Caller, Path(vhost): Path<String>) -> Result<Health> {
    caller.operator(&vhost)?.request(Request::Sync).await?;
    Ok(Health::unless(None))
}
