//! The HTTP interface. Internal to Waybill: the routes are public, this crate is not.

mod access;
mod alerts;
mod auth;
mod backup;
mod blocking;
mod bridges;
mod census;
mod cluster;
mod connection;
mod console;
mod desk;
mod disk;
mod error;
mod extract;
mod guarantees;
mod health;
mod ledger;
mod lenient;
mod listing;
mod metrics;
mod openapi;
mod origins;
mod outbox;
mod properties;
mod rabbitmq;
mod receive;
mod streams;
mod strict;
mod survey;
mod trace;
mod upload;
mod values;
mod websocket;
mod xa;
mod xmpp;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use utoipa_axum::router::OpenApiRouter;
use waybill_server::{Handle, Listener, Port, Ports, ProxyHeader};

pub use self::alerts::{Alerts, Thresholds, WebhookUrl};
use self::connection::Patience;
use self::health::NOT_READY;
pub use self::metrics::QueueSeries;
pub use self::origins::Origins;

pub static PORTS: Ports = Ports {
    name: "HTTP and WebSocket",
    plain: Port { setting: "http_port", default: 15672, scheme: "http" },
    tls: Port { setting: "http_tls_port", default: 15671, scheme: "https" },
    are_essential: true,
};

/// The routes and their state, which every HTTP port shares.
#[derive(Clone)]
pub struct Admin {
    routes: Router,
    node: Arc<rabbitmq::Node>,
    patience: Patience,
}

/// What all routes have in common.
#[derive(Clone)]
struct Api {
    broker: Handle,
    origins: Origins,
    node: Arc<rabbitmq::Node>,
    alerts: Arc<Alerts>,
    queue_series: QueueSeries,
    leases: Arc<receive::Leases>,
}

impl Admin {
    /// A client is dropped once it has stalled for `patience`.
    pub fn new(
        broker: Handle,
        origins: Origins,
        patience: Duration,
        alerts: Arc<Alerts>,
        queue_series: QueueSeries,
    ) -> Self {
        let node = rabbitmq::Node::watch(broker.clone());
        let api = Api {
            broker: broker.clone(),
            origins: origins.clone(),
            node: node.clone(),
            alerts,
            queue_series,
            leases: Arc::default(),
        };
        let routes = strict::router(api_routes())
            .merge(health::routes())
            .merge(metrics::routes())
            .with_state(api)
            .merge(console::routes())
            .merge(websocket::routes(broker, origins))
            .layer(axum::middleware::from_fn(auth::guard));
        Self { routes, node, patience: Patience(patience) }
    }

    /// Call before the broker is ready, with the ports of all protocols.
    pub fn report_listeners(&self, listeners: impl Iterator<Item = (&'static Port, SocketAddr)>) {
        self.node.set_listeners(listeners);
    }

    /// Serves until the process ends.
    pub async fn serve(self, listener: Listener) {
        let Self { routes, patience, .. } = self;
        let serving = listener.serve(ProxyHeader::Optional, move |socket, peer| {
            tokio::spawn(connection::serve(socket, peer, routes, patience));
        });
        serving.await;
    }
}

/// Every route under `/api`, with its description.
fn api_routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .merge(access::routes())
        .merge(auth::routes())
        .merge(alerts::routes())
        .merge(backup::routes())
        .merge(bridges::routes())
        .merge(cluster::routes())
        .merge(desk::routes())
        .merge(guarantees::routes())
        .merge(ledger::routes())
        .merge(openapi::routes())
        .merge(outbox::routes())
        .merge(rabbitmq::routes())
        .merge(receive::routes())
        .merge(streams::routes())
        .merge(trace::routes())
        .merge(xa::routes())
}
