//! The HTTP interface. Internal to Waybill: the routes are public, this crate is not.

mod auth;
mod console;
mod desk;
mod error;
mod extract;
mod guarantees;
mod ledger;
mod listing;
mod origins;
mod properties;
mod values;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::Notify;
use tokio::time::timeout;
use utoipa_axum::router::OpenApiRouter;
use waybill_server::{Handle, Listener, Port, Ports, ProxyHeader};

pub use self::origins::Origins;

pub static PORTS: Ports = Ports {
    name: "HTTP and WebSocket",
    plain: Port { setting: "http_port", default: 15672, scheme: "http" },
    tls: Port { setting: "http_tls_port", default: 15671, scheme: "https" },
    are_essential: true,
};

/// The most that a request's line and headers may take.
const MAX_HEAD_BYTES: usize = 16 << 10;

const NOT_READY: (StatusCode, &str) =
    (StatusCode::SERVICE_UNAVAILABLE, "not ready: the broker is starting or stopping\n");

/// What all routes have in common.
#[derive(Clone)]
struct Api {
    broker: Handle,
    origins: Origins,
}

/// Every route under `/api`, with its description.
fn api_routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().merge(desk::routes()).merge(guarantees::routes()).merge(ledger::routes())
}

/// Serves until the process ends. A client gets `request_timeout` to send each request, and as long
/// again to take the answer.
pub async fn serve(
    listener: Listener,
    broker: Handle,
    origins: Origins,
    request_timeout: Duration,
) {
    let health = Router::new().route("/health/ready", get(ready)).with_state(broker.clone());
    let api = Api { broker: broker.clone(), origins: origins.clone() };
    let routes = health
        .merge(api_routes().split_for_parts().0.with_state(api))
        .merge(console::routes())
        .merge(websocket::routes(broker, origins));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(request_timeout).max_buf_size(MAX_HEAD_BYTES);
    let serving = listener.serve(ProxyHeader::Optional, move |socket, peer| {
        let routes = TowerToHyperService::new(routes.layer(Extension(peer)));
        let requests = Arc::new(Notify::new());
        let service = service_fn({
            let requests = requests.clone();
            move |request| {
                requests.notify_one();
                routes.call(request)
            }
        });
        let connection = http.serve_connection(TokioIo::new(socket), service).with_upgrades();
        tokio::spawn(async move {
            tokio::select! {
                _ = connection => {}
                () = lull(&requests, 2 * request_timeout) => {}
            }
        });
    });
    serving.await;
}

/// The library has no deadline for a write, but it takes no further request while one is stuck.
async fn lull(requests: &Notify, length: Duration) {
    while timeout(length, requests.notified()).await.is_ok() {}
}

async fn ready(State(broker): State<Handle>) -> (StatusCode, &'static str) {
    if broker.is_ready() { (StatusCode::OK, "ready\n") } else { NOT_READY }
}
