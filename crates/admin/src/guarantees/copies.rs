//! How many copies of a virtual host's journal there are just now.

use waybill_server::Running;

use crate::cluster::ClusterView;

#[derive(Clone, Copy)]
pub struct Copies {
    /// Those that have a vote.
    pub kept: usize,
    pub caught_up: usize,
    /// How many must have synced a message for it to be confirmed.
    pub majority: usize,
}

/// Of every virtual host.
pub struct Replication(Option<ClusterView>);

impl Replication {
    pub async fn of(broker: &Running) -> Self {
        let Some(cluster) = broker.cluster() else { return Self(None) };
        Self(Some(ClusterView::gather(&cluster).await))
    }

    /// `None` on a single node.
    pub fn copies_of(&self, vhost: &str) -> Option<Copies> {
        let journal = self.0.as_ref()?.journal(Some(vhost));
        Some(journal.map_or(Copies { kept: 0, caught_up: 0, majority: 1 }, |it| Copies {
            kept: it.voters().count(),
            caught_up: it.current().count(),
            majority: it.quorum(),
        }))
    }
}
