//! The broker as RabbitMQ's clients expect it: a cluster of one node.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::response::Response;
use serde::Serialize;
use tokio::time::{MissedTickBehavior, interval, sleep};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_server::{Handle, Port, Running};

use super::health::is_disk_full;
use super::rates::{HostHistory, QueueHistory};
use crate::auth::{Caller, Role};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};
use crate::listing::{Columns, Listing};
use crate::{Api, disk};

/// Of the node, and of its cluster.
pub const NAME: &str = "waybill@localhost";

/// Frameworks refuse a broker without these.
const FEATURE_FLAGS: [(&str, &str); 3] = [
    ("implicit_default_bindings", "Each queue is bound to the default exchange by its name."),
    ("quorum_queue", "Queues of the type quorum can be declared. They are on one node."),
    (
        "stream_queue",
        "Listed for clients that ask before they start. Declaring a stream is refused.",
    ),
];

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list))
        .routes(routes!(show))
        .routes(routes!(cluster_name))
        .routes(routes!(feature_flags))
}

/// What these routes keep between requests.
#[derive(Default)]
pub struct Node {
    pub(super) hosts: HostHistory,
    pub(super) queues: QueueHistory,
    listeners: OnceLock<Vec<Listener>>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Listener {
    node: &'static str,
    /// `amqp`, `amqp/ssl`, `mqtt`, `http`, `https` and so on.
    pub protocol: String,
    pub ip_address: String,
    pub port: u16,
    tls: bool,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Node)]
struct NodeView {
    name: &'static str,
    #[serde(rename = "type")]
    kind: &'static str,
    running: bool,
    /// Milliseconds.
    uptime: u64,
    os_pid: String,
    /// Resident bytes, where the system tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    mem_used: Option<u64>,
    /// Never: past its budget, Waybill keeps messages on disk and blocks nobody.
    mem_alarm: bool,
    disk_free: u64,
    /// Whether publishes are being refused for lack of space.
    disk_free_alarm: bool,
    partitions: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct ClusterName {
    name: &'static str,
}

#[derive(Serialize, ToSchema)]
struct FeatureFlag {
    name: &'static str,
    desc: &'static str,
    state: &'static str,
    stability: &'static str,
    provided_by: &'static str,
}

impl Node {
    /// Starts to sample the broker's totals.
    pub fn watch(broker: Handle) -> Arc<Self> {
        let node = Arc::<Self>::default();
        tokio::spawn(node.clone().sample(broker));
        node
    }

    pub fn set_listeners(&self, listeners: impl Iterator<Item = (&'static Port, SocketAddr)>) {
        self.listeners.get_or_init(|| listeners.map(|(port, at)| Listener::of(port, at)).collect());
    }

    pub(super) fn listeners(&self) -> &[Listener] {
        self.listeners.get().map_or(&[], Vec::as_slice)
    }

    async fn sample(self: Arc<Self>, broker: Handle) {
        const SECONDS_BETWEEN_SWEEPS: u64 = 30;
        while !broker.is_running() {
            sleep(Duration::from_millis(20)).await;
        }
        let mut seconds = interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Skip);
        for second in 0_u64.. {
            seconds.tick().await;
            let Some(broker) = broker.running() else { return };
            self.hosts.sample(broker.hosts()).await;
            if second.is_multiple_of(SECONDS_BETWEEN_SWEEPS) {
                self.queues.forget_the_unseen(waybill_server::now());
            }
        }
    }
}

impl Listener {
    fn of(port: &Port, address: SocketAddr) -> Self {
        let tls = port.setting.ends_with("_tls_port");
        let protocol = match port.setting.split('_').next().unwrap_or_default() {
            "http" => port.scheme.into(),
            name if tls => format!("{name}/ssl"),
            name => name.into(),
        };
        Self {
            node: NAME,
            protocol,
            ip_address: address.ip().to_string(),
            port: address.port(),
            tls,
        }
    }
}

impl NodeView {
    async fn of(broker: &Running) -> Result<Self> {
        Ok(Self {
            name: NAME,
            kind: "disc",
            running: true,
            uptime: waybill_server::now().millis_since(broker.started_at()),
            os_pid: std::process::id().to_string(),
            mem_used: resident_bytes(),
            mem_alarm: false,
            disk_free: disk::space(broker).await?.free_bytes,
            disk_free_alarm: is_disk_full(broker).await,
            partitions: Vec::new(),
        })
    }
}

/// The one node
#[utoipa::path(get, path = "/api/nodes", params(Listing), responses((status = 200, body = [NodeView])))]
async fn list(caller: Caller, Query(listing): Query<Listing>) -> Result<Response> {
    caller.require(Role::Monitoring)?;
    listing
        .respond(vec![NodeView::of(&caller.broker).await?], |node| node.name, NodeView::clone)
        .await
}

/// The node, by its name
#[utoipa::path(get, path = "/api/nodes/{name}", params(Columns), responses((status = 200, body = NodeView)))]
async fn show(
    caller: Caller,
    Path(name): Path<String>,
    Query(columns): Query<Columns>,
) -> Result<Response> {
    caller.require(Role::Monitoring)?;
    check_name(&name)?;
    Ok(columns.of(NodeView::of(&caller.broker).await?))
}

/// The cluster's name, which is the node's
#[utoipa::path(get, path = "/api/cluster-name", responses((status = 200, body = ClusterName)))]
async fn cluster_name(_: Caller) -> Json<ClusterName> {
    Json(ClusterName { name: NAME })
}

/// The flags that RabbitMQ's clients look for
#[utoipa::path(get, path = "/api/feature-flags", params(Listing), responses((status = 200, body = [FeatureFlag])))]
async fn feature_flags(_: Caller, Query(listing): Query<Listing>) -> Result<Response> {
    let render = |&(name, desc): &(_, _)| FeatureFlag {
        name,
        desc,
        state: "enabled",
        stability: "required",
        provided_by: "waybill",
    };
    listing.respond(FEATURE_FLAGS.into(), |flag| flag.0, render).await
}

pub fn check_name(name: &str) -> Result<()> {
    if name == NAME { Ok(()) } else { Err(ApiError::not_found("node", name)) }
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
