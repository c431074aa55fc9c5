//! What all of this node's replicas have in common.

use std::sync::{Arc, Mutex};

use tokio::runtime::Handle;
use tokio::time::Instant;
use waybill_cluster::{Replica, Uptime};
use waybill_model::cluster::{Lineage, Node, Roster};
use waybill_peer::Credentials;

use super::group::Groups;
use super::lock;
use super::mesh::Mesh;
use crate::hosts::Grounds;

pub struct Site {
    pub grounds: Arc<Grounds>,
    pub mesh: Mesh,
    pub groups: Arc<Groups>,
    started: Instant,
    known: Mutex<Known>,
}

struct Known {
    /// Of the directory that this node has a copy of. Without one, the roster is that of its
    /// settings, or hearsay.
    lineage: Option<Lineage>,
    roster: Roster,
}

impl Site {
    pub fn new(
        node: Node,
        peers: Vec<Node>,
        credentials: Credentials,
        grounds: Arc<Grounds>,
        lookout: Handle,
    ) -> Self {
        let groups = Arc::<Groups>::default();
        let known = Mutex::new(Known { lineage: None, roster: Roster::of(peers) });
        Self {
            grounds,
            mesh: Mesh::new(node, credentials, groups.clone(), lookout),
            groups,
            started: Instant::now(),
            known,
        }
    }

    pub fn node(&self) -> &Node {
        &self.mesh.dialler.node
    }

    pub fn uptime(&self) -> Uptime {
        self.started.elapsed()
    }

    pub fn roster(&self) -> Roster {
        lock(&self.known).roster.clone()
    }

    /// Whether this node is drained. `None` if it is not in the cluster.
    pub fn is_drained(&self) -> Option<bool> {
        lock(&self.known).roster.seat(self.node()).map(|seat| seat.is_drained)
    }

    /// The roster, if this node can vouch for it.
    pub fn own_roster(&self) -> Option<(Lineage, Roster)> {
        let known = lock(&self.known);
        known.lineage.map(|lineage| (lineage, known.roster.clone()))
    }

    pub fn show_roster(&self, replica: &mut Replica) {
        let known = lock(&self.known);
        if known.lineage.is_some() {
            replica.handle_roster(&known.roster);
        }
    }

    /// From this node's directory, or from another node. One that has been removed hears of it only so.
    pub fn learn_roster(&self, lineage: Lineage, roster: &Roster, is_own: bool) {
        let mut known = lock(&self.known);
        if known.lineage.is_none_or(|own| own == lineage && roster.version > known.roster.version) {
            known.roster = roster.clone();
        }
        known.lineage = known.lineage.or(is_own.then_some(lineage));
    }
}
