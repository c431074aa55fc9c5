//! The cluster as the HTTP interface sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};
use waybill_cluster::{Status, TICK};
use waybill_journal::{Disk, OsDisk};
use waybill_model::Time;
use waybill_model::cluster::{Node, Roster};

use super::{Amended, Call, Cluster, LEADER_PATIENCE, Reply, Reseat};
use crate::{
    BridgeReport, ConnectionFilter, ConnectionReport, OutboxReport, Running, Shared, VirtualHost,
    off_runtime,
};

const REPORT_PATIENCE: Duration = Duration::from_secs(1);

/// A node may have a hundred thousand connections to list.
const CONNECTIONS_PATIENCE: Duration = Duration::from_secs(5);

/// From the names of virtual hosts to a text that only the HTTP interface reads.
pub type WriteAlerts = Arc<dyn Fn(&BTreeSet<String>) -> String + Send + Sync>;

#[derive(Clone)]
pub struct ClusterHandle {
    cluster: Arc<Cluster>,
    shared: Arc<Shared>,
}

/// What a node says of itself. It travels by field position.
#[derive(Debug, Serialize, Deserialize)]
pub struct NodeReport {
    pub version: String,
    pub started_at: Time,
    pub process_id: u32,
    pub why_unready: Option<String>,
    pub connections: u64,
    /// On the data directory's disk. Measuring may block, so only [`ClusterHandle::reports`] has it.
    pub free_bytes: Option<u64>,
    pub journals: Vec<JournalReport>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JournalReport {
    /// `None` for the directory of users and hosts.
    pub vhost: Option<Arc<str>>,
    /// `None` while it is being opened.
    pub status: Option<Status>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReseatError {
    #[error("{0}")]
    Refused(String),
    #[error("this node cannot reach a majority of the cluster; the change may or may not be made")]
    NoQuorum,
}

impl Running {
    /// `None` on a single node.
    pub fn cluster(&self) -> Option<ClusterHandle> {
        Some(ClusterHandle { cluster: self.0.cluster.clone()?, shared: self.0.clone() })
    }
}

impl ClusterHandle {
    /// This one.
    pub fn node(&self) -> &Node {
        self.cluster.node()
    }

    pub fn roster(&self) -> Roster {
        self.cluster.site.roster()
    }

    pub fn own_report(&self) -> NodeReport {
        self.cluster.report(&self.shared)
    }

    pub fn why_unready(&self) -> Option<String> {
        self.cluster.why_unready(&self.shared)
    }

    /// Those of the roster that have been heard from just now, counting this one.
    pub fn nodes_in_touch(&self) -> BTreeSet<Node> {
        let heard = self.cluster.site.mesh.last_beacons().into_iter().filter(|it| it.is_in_touch);
        let (nodes, roster) = (heard.map(|it| it.node).chain([self.node().clone()]), self.roster());
        nodes.filter(|node| roster.seat(node).is_some()).collect()
    }

    /// Of this node's copy of the host's journal. `None` while that is being opened.
    pub fn status_of(&self, host: &VirtualHost) -> Option<Status> {
        host.group()?.group.status()
    }

    /// Of each node in the roster, or why it has given none.
    pub async fn reports(&self) -> Vec<(Node, Result<NodeReport, String>)> {
        let replies = self.cluster.call_all(&self.shared, Call::Report, REPORT_PATIENCE).await;
        let report = |reply| match reply {
            Reply::Report(report) => Ok(*report),
            _ => Err("it has given no answer".to_owned()),
        };
        replies.into_iter().map(|(node, reply)| (node, reply.and_then(report))).collect()
    }

    /// How this node answers [`Self::alerts_of_others`]. Only the first call counts.
    pub fn share_alerts(
        &self,
        write: impl Fn(&BTreeSet<String>) -> String + Send + Sync + 'static,
    ) {
        self.cluster.alerts.get_or_init(|| Arc::new(write));
    }

    pub async fn alerts_of_others(&self, hosts: BTreeSet<String>) -> Vec<String> {
        let mut others = self.nodes_in_touch();
        others.remove(self.node());
        let text = |reply| if let Reply::Alerts(text) = reply { Some(text) } else { None };
        self.ask(others, Call::Alerts(hosts), REPORT_PATIENCE).await.filter_map(text).collect()
    }

    pub(crate) async fn connections(&self, filter: ConnectionFilter) -> Vec<ConnectionReport> {
        let call = Call::Connections(filter);
        let replies = self.ask(self.nodes_in_touch(), call, CONNECTIONS_PATIENCE).await;
        let found = |reply| if let Reply::Connections(found) = reply { found } else { Vec::new() };
        off_runtime(move || {
            let mut all: Vec<_> = replies.flat_map(found).collect();
            all.sort_by_key(|it| it.connected_at);
            all
        })
        .await
    }

    pub(crate) async fn connection_count(&self, user: Option<Arc<str>>) -> u64 {
        let call = Call::CountConnections(user);
        let replies = self.ask(self.nodes_in_touch(), call, REPORT_PATIENCE).await;
        replies.map(|reply| if let Reply::Count(count) = reply { count } else { 0 }).sum()
    }

    pub(crate) async fn bridges(&self) -> Vec<BridgeReport> {
        let replies = self.ask(self.nodes_in_touch(), Call::Bridges, REPORT_PATIENCE).await;
        replies
            .flat_map(|reply| if let Reply::Bridges(all) = reply { all } else { Vec::new() })
            .collect()
    }

    pub(crate) async fn outboxes(&self) -> Vec<OutboxReport> {
        let replies = self.ask(self.nodes_in_touch(), Call::Outbox, REPORT_PATIENCE).await;
        replies
            .filter_map(|reply| if let Reply::Outbox(Some(it)) = reply { Some(*it) } else { None })
            .collect()
    }

    pub(crate) async fn close_connections(
        &self,
        connections: &[ConnectionReport],
        reason: &str,
    ) -> Result<u64, String> {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for connection in connections {
            let node = connection.node.as_ref().unwrap_or(self.node());
            by_node.entry(node.clone()).or_default().push(connection.id);
        }
        let close = async |(node, ids): (Node, _)| {
            let call = Call::CloseConnections(ids, reason.to_owned());
            match self.ask([node.clone()].into(), call, CONNECTIONS_PATIENCE).await.next() {
                Some(Reply::Count(count)) => Ok(count),
                _ => Err(format!("node {node} has not answered, so its connections may be open")),
            }
        };
        join_all(by_node.into_iter().map(close)).await.into_iter().sum()
    }

    /// Returns once the roster is changed. The journals follow in their own time.
    pub async fn reseat(&self, reseat: Reseat) -> Result<(), ReseatError> {
        let (cluster, deadline) = (&self.cluster, Instant::now() + LEADER_PATIENCE);
        // A removal that has been tried may be refused for having worked.
        let mut may_be_done = false;
        while Instant::now() < deadline {
            let had_leader = cluster.directory.group.leader().is_some();
            match cluster.call_directory_leader(&self.shared, Call::Reseat(reseat.clone())).await {
                Some(Reply::Amended(Amended::At(index))) => {
                    cluster.await_everywhere(&self.shared, index).await;
                    return Ok(());
                }
                Some(Reply::Amended(Amended::Refused(cause))) => {
                    let is_done = matches!(&reseat, Reseat::Remove(node) if may_be_done && self.roster().seat(node).is_none());
                    return is_done.then_some(()).ok_or(ReseatError::Refused(cause));
                }
                reply => may_be_done |= had_leader && reply.is_none(),
            }
            sleep(TICK).await;
        }
        Err(ReseatError::NoQuorum)
    }

    /// The replies of those that give one in time.
    async fn ask(
        &self,
        nodes: BTreeSet<Node>,
        call: Call,
        patience: Duration,
    ) -> impl Iterator<Item = Reply> + use<> {
        let ask = async |node: Node| {
            timeout(patience, self.cluster.call(&self.shared, &node, call.clone())).await.ok()?.ok()
        };
        join_all(nodes.into_iter().map(ask)).await.into_iter().flatten()
    }
}

impl NodeReport {
    /// What new messages may take of this node's own disk.
    pub fn room_bytes(&self) -> Option<u64> {
        let hosts = self.journals.iter().filter(|journal| journal.vhost.is_some());
        hosts.filter_map(|journal| Some(journal.status.as_ref()?.room?.new_bytes)).min()
    }
}

impl Cluster {
    pub(super) async fn full_report(&self, shared: &Shared) -> NodeReport {
        let disk = OsDisk::at(shared.grounds.data_dir.path());
        let space = off_runtime(move || disk.space()).await;
        NodeReport { free_bytes: space.ok().map(|it| it.available_bytes), ..self.report(shared) }
    }

    fn report(&self, shared: &Shared) -> NodeReport {
        let groups = self.site.groups.all().into_iter().filter(|group| group.is_listed());
        NodeReport {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: shared.started_at,
            process_id: std::process::id(),
            why_unready: self.why_unready(shared),
            connections: shared.registry.count() as u64,
            free_bytes: None,
            journals: groups
                .map(|it| JournalReport { vhost: it.vhost(), status: it.status() })
                .collect(),
        }
    }
}
