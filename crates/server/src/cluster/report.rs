//! The cluster as the HTTP interface sees it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use waybill_cluster::{Status, TICK};
use waybill_model::Time;
use waybill_model::cluster::{Node, Roster};

use super::{Amended, Call, Cluster, LEADER_PATIENCE, Reply, Reseat};
use crate::{Running, Shared};

const REPORT_PATIENCE: Duration = Duration::from_secs(1);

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
    pub why_unready: Option<String>,
    pub connections: u64,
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

    /// Of each node in the roster, or why it has given none.
    pub async fn reports(&self) -> Vec<(Node, Result<NodeReport, String>)> {
        let replies = self.cluster.call_all(&self.shared, Call::Report, REPORT_PATIENCE).await;
        let report = |reply| match reply {
            Reply::Report(report) => Ok(*report),
            _ => Err("it has given no answer".to_owned()),
        };
        replies.into_iter().map(|(node, reply)| (node, reply.and_then(report))).collect()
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
}

impl Cluster {
    pub(super) fn report(&self, shared: &Shared) -> NodeReport {
        let groups = self.site.groups.all().into_iter().filter(|group| group.is_listed());
        NodeReport {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: shared.started_at,
            why_unready: self.why_unready(),
            connections: shared.registry.count() as u64,
            journals: groups
                .map(|it| JournalReport { vhost: it.vhost(), status: it.status() })
                .collect(),
        }
    }
}
