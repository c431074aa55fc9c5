//! RabbitMQ's health checks: 200 if one passes, and 503 with the reason if not.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::{Quoted, Request};
use waybill_server::Running;

use super::node;
use crate::Api;
use crate::auth::Caller;
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path};
use crate::openapi::moved;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(alarms))
        .routes(moved(routes!(alarms), "/api/health/checks/local-alarms"))
        .routes(moved(routes!(alarms), "/api/healthchecks/node"))
        .routes(routes!(alarms_of_node))
        .routes(routes!(hosts))
        .routes(moved(routes!(hosts), "/api/health/checks/is-in-service"))
        .routes(moved(routes!(hosts), "/api/health/checks/ready-to-serve-clients"))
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

/// What new messages may take. All hosts are on one disk, so any of them can tell.
pub async fn room_bytes(broker: &Running) -> Option<u64> {
    Some(broker.hosts().first()?.totals().await.ok()?.disk_room.new_bytes)
}

pub async fn is_disk_full(broker: &Running) -> bool {
    room_bytes(broker).await == Some(0)
}

/// Whether the disk has room for messages
#[utoipa::path(get, path = "/api/health/checks/alarms",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn alarms(caller: Caller) -> Health {
    let is_full = is_disk_full(&caller.broker).await;
    Health::unless(is_full.then(|| "the disk is full, down to disk_reserve_bytes".into()))
}

/// Whether the node's disk has room for messages
#[utoipa::path(get, path = "/api/healthchecks/node/{name}",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn alarms_of_node(caller: Caller, Path(name): Path<String>) -> Result<Health> {
    node::check_name(&name)?;
    Ok(alarms(caller).await)
}

/// Whether the broker is ready, and every virtual host answers
#[utoipa::path(get, path = "/api/health/checks/virtual-hosts",
    responses((status = 200, body = Health), (status = 503, description = "Failed.", body = Health)))]
async fn hosts(caller: Caller) -> Health {
    for host in caller.broker.hosts() {
        if host.totals().await.is_err() && caller.broker.host(host.name()).is_some() {
            return Health::unless(Some("a virtual host has stopped".into()));
        }
    }
    Health::unless(None)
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
