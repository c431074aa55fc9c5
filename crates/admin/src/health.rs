//! The probes that Kubernetes and load balancers ask. They need no login.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use crate::Api;

pub const NOT_READY: (StatusCode, &str) =
    (StatusCode::SERVICE_UNAVAILABLE, "not ready: the broker is starting or stopping\n");

pub fn routes() -> Router<Api> {
    Router::new().route("/health/live", get(live)).route("/health/ready", get(ready))
}

/// Also during recovery, which a restart would only begin again.
async fn live() -> &'static str {
    "live\n"
}

async fn ready(State(api): State<Api>) -> (StatusCode, String) {
    match api.broker.why_unready() {
        None => (StatusCode::OK, "ready\n".into()),
        Some(why) => (NOT_READY.0, format!("not ready: {why}\n")),
    }
}
