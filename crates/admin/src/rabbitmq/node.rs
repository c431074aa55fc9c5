//! The nodes, as RabbitMQ's clients expect them. A single one is a cluster of one.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::response::Response;
use serde::Serialize;
use tokio::time::{MissedTickBehavior, interval, sleep};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use waybill_model::cluster::Node as PeerAddress;
use waybill_server::{ClusterHandle, Handle, NodeReport, Port, Running, XMPP_SERVER_PORT};

use super::health::is_disk_full;
use super::rates::{HostHistory, QueueHistory};
use crate::auth::{Caller, Role};
use crate::error::{ApiError, Result};
use crate::extract::{Json, Path, Query};
use crate::listing::{Columns, Listing};
use crate::metrics::resident_bytes;
use crate::{Api, disk};

/// Of a single node, and of its cluster of one.
const SINGLE_NAME: &str = "waybill@localhost";

/// It is the same on every node, whichever come and go.
const CLUSTER_NAME: &str = "waybill";

/// Frameworks refuse a broker without these.
const FEATURE_FLAGS: [(&str, &str); 3] = [
    ("implicit_default_bindings", "Each queue is bound to the default exchange by its name."),
    ("quorum_queue", "Queues of the type quorum can be declared. They are like any other."),
    ("stream_queue", "Queues of the type stream can be declared."),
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
    pub node: String,
    /// `amqp`, `amqp/ssl`, `mqtt`, `http`, `https` and so on.
    pub protocol: String,
    pub ip_address: String,
    pub port: u16,
    tls: bool,
}

/// Of a node that cannot be reached, the figures are left out.
#[derive(Clone, Default, Serialize, ToSchema)]
#[schema(as = Node)]
struct NodeView {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    /// As far as the node that answers can tell.
    running: bool,
    being_drained: bool,
    /// Milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    uptime: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    os_pid: Option<String>,
    /// Resident bytes of the node that answers, where the system tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    mem_used: Option<u64>,
    /// Never: past its budget, Waybill keeps messages on disk and blocks nobody.
    mem_alarm: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    disk_free: Option<u64>,
    /// Whether publishes are being refused for lack of space on it.
    disk_free_alarm: bool,
    /// None: a minority does not go on by itself.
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

    /// This node's, under its name.
    pub(super) fn named_listeners(&self, node: &str) -> Vec<Listener> {
        self.listeners().iter().map(|it| Listener { node: node.into(), ..it.clone() }).collect()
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
            _ if port.setting == XMPP_SERVER_PORT.setting => port.scheme.into(),
            name if tls => format!("{name}/ssl"),
            name => name.into(),
        };
        Self {
            node: SINGLE_NAME.into(),
            protocol,
            ip_address: address.ip().to_string(),
            port: address.port(),
            tls,
        }
    }
}

impl NodeView {
    async fn all(broker: &Running) -> Result<Vec<Self>> {
        let Some(cluster) = broker.cluster() else { return Ok(vec![Self::single(broker).await?]) };
        let roster = cluster.roster();
        let view = |(node, report): (PeerAddress, Result<NodeReport, _>)| Self {
            name: name_of(Some(&node)),
            kind: "disc",
            being_drained: roster.seat(&node).is_some_and(|seat| seat.is_drained),
            mem_used: (node == *cluster.node()).then(resident_bytes).flatten(),
            ..report.as_ref().map(Self::figures_in).unwrap_or_default()
        };
        Ok(cluster.reports().await.into_iter().map(view).collect())
    }

    async fn single(broker: &Running) -> Result<Self> {
        Ok(Self {
            name: SINGLE_NAME.into(),
            kind: "disc",
            running: true,
            uptime: Some(waybill_server::now().millis_since(broker.started_at())),
            os_pid: Some(std::process::id().to_string()),
            mem_used: resident_bytes(),
            disk_free: Some(disk::space(broker).await?.free_bytes),
            disk_free_alarm: is_disk_full(broker).await,
            ..Self::default()
        })
    }

    fn figures_in(report: &NodeReport) -> Self {
        Self {
            running: true,
            uptime: Some(waybill_server::now().millis_since(report.started_at)),
            os_pid: Some(report.process_id.to_string()),
            disk_free: report.free_bytes,
            disk_free_alarm: report.room_bytes() == Some(0),
            ..Self::default()
        }
    }
}

/// The nodes
#[utoipa::path(get, path = "/api/nodes", params(Listing), responses((status = 200, body = [NodeView])))]
async fn list(caller: Caller, Query(listing): Query<Listing>) -> Result<Response> {
    caller.require(Role::Monitoring)?;
    listing.respond(NodeView::all(&caller.broker).await?, |node| &node.name, NodeView::clone).await
}

/// A node, by its name
#[utoipa::path(get, path = "/api/nodes/{name}", params(Columns), responses((status = 200, body = NodeView)))]
async fn show(
    caller: Caller,
    Path(name): Path<String>,
    Query(columns): Query<Columns>,
) -> Result<Response> {
    caller.require(Role::Monitoring)?;
    let found = NodeView::all(&caller.broker).await?.into_iter().find(|node| node.name == name);
    Ok(columns.of(found.ok_or_else(|| ApiError::not_found("node", &name))?))
}

/// The cluster's name, which on a single node is the node's
#[utoipa::path(get, path = "/api/cluster-name", responses((status = 200, body = ClusterName)))]
async fn cluster_name(caller: Caller) -> Json<ClusterName> {
    Json(ClusterName { name: name_of_cluster(&caller.broker) })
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

/// `None` stands for a single node.
pub fn name_of(node: Option<&PeerAddress>) -> String {
    node.map_or_else(|| SINGLE_NAME.into(), |node| format!("waybill@{node}"))
}

pub fn own_name(broker: &Running) -> String {
    name_of(broker.cluster().as_ref().map(ClusterHandle::node))
}

pub fn names(broker: &Running) -> Vec<String> {
    match broker.cluster() {
        Some(cluster) => cluster.roster().nodes().map(Some).map(name_of).collect(),
        None => vec![name_of(None)],
    }
}

pub fn name_of_cluster(broker: &Running) -> &'static str {
    if broker.cluster().is_some() { CLUSTER_NAME } else { SINGLE_NAME }
}
