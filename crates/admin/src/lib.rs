//! The HTTP interface. Internal to Waybill: the routes are public, this crate is not.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use waybill_server::{Handle, Listener};

/// The most that a request's line and headers may take.
const MAX_HEAD_BYTES: usize = 16 << 10;

/// Serves until the process ends. A client gets `request_timeout` to send each request.
pub async fn serve(listener: Listener, broker: Handle, request_timeout: Duration) {
    let routes = Router::new().route("/health/ready", get(ready)).with_state(broker);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(request_timeout).max_buf_size(MAX_HEAD_BYTES);
    loop {
        let (socket, _, slot) = listener.accept().await;
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(slot.hold_during(http.serve_connection(TokioIo::new(socket), service)));
    }
}

async fn ready(State(broker): State<Handle>) -> (StatusCode, &'static str) {
    if broker.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready: the broker is starting or stopping\n")
    }
}
