//! The HTTP interface. Internal to Waybill: the routes are public, this crate is not.

mod origins;
mod websocket;

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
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

/// Serves until the process ends. A client gets `request_timeout` to send each request.
pub async fn serve(
    listener: Listener,
    broker: Handle,
    origins: Origins,
    request_timeout: Duration,
) {
    let health = Router::new().route("/health/ready", get(ready)).with_state(broker.clone());
    let routes = health.merge(websocket::routes(broker, origins));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(request_timeout).max_buf_size(MAX_HEAD_BYTES);
    let serving = listener.serve(ProxyHeader::Optional, move |socket, peer| {
        let service = TowerToHyperService::new(routes.layer(Extension(peer)));
        tokio::spawn(http.serve_connection(TokioIo::new(socket), service).with_upgrades());
    });
    serving.await;
}

async fn ready(State(broker): State<Handle>) -> (StatusCode, &'static str) {
    if broker.is_ready() { (StatusCode::OK, "ready\n") } else { NOT_READY }
}
