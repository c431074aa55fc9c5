//! How a journal comes to be shared. One node founds it, and all others begin with a copy.

use std::sync::Arc;

use waybill_model::cluster::{Lineage, Member, Membership, Node, ReplicaId};

use super::{Rebirth, Replica};
use crate::message::Body;

/// When a replica without a journal founds an empty one. One with a single node's journal founds
/// that as soon as enough fresh nodes answer to make a majority with it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Founding {
    Never,
    /// If it is on the roster's first node, and every other is fresh too. A majority would not do:
    /// two nodes that have lost their disks would outvote the one that has the messages.
    IfAllAreFresh,
    /// The journal is known to be new, and this replica has been chosen.
    WithMajority,
}

impl Replica {
    pub fn set_founding(&mut self, founding: Founding) {
        self.config.founding = founding;
    }

    pub(super) fn canvass_for_founding(&mut self) {
        if self.fresh_nodes_needed().is_some() {
            let others = self.config.roster.nodes().filter(|node| **node != self.config.node);
            for node in others.cloned().collect::<Vec<_>>() {
                self.say(node, None, Body::Who);
            }
        }
    }

    pub(super) fn found_if_possible(&mut self) {
        let Some(needed) = self.fresh_nodes_needed() else { return };
        let roster = self.config.roster.clone();
        let others: Vec<_> =
            self.live_sightings().filter(|it| roster.seat(it.0).is_some()).collect();
        let mut known: Vec<(Node, ReplicaId)> =
            others.iter().filter(|it| it.1.is_fresh).map(|it| (it.0.clone(), it.1.id)).collect();
        known.push((self.config.node.clone(), self.ballot.id));
        // The slowest gets a moment to answer, as it may turn out to have data too.
        let has_waited =
            others.len() + 1 == roster.seats.len() || self.ticks > super::ASK_EVERY_TICKS;
        if known.len() < needed || !has_waited || others.iter().any(|it| it.1.is_unshared) {
            return;
        }
        // A node that is away has a vote that nobody casts, so a majority means the same from the start.
        let member = |node: &Node| {
            let id = known.iter().find(|known| known.0 == *node).map(|known| known.1);
            let id = id.unwrap_or_else(|| ReplicaId(self.random.u64(1..)));
            Member { id, node: node.clone(), is_voter: true }
        };
        let members = roster.nodes().map(member).collect();
        let membership =
            Arc::new(Membership { lineage: Lineage(self.random.u64(..)), roster, members });
        self.end_with(Rebirth::Found { id: self.ballot.id, membership });
    }

    /// Counting this one. `None` if it is not for this replica to found.
    fn fresh_nodes_needed(&self) -> Option<usize> {
        let (roster, node) = (&self.config.roster, &self.config.node);
        let majority = roster.seats.len() / 2 + 1;
        match self.config.founding {
            _ if roster.seat(node).is_none() => None,
            _ if self.is_unshared => Some(majority),
            _ if !self.sender().is_fresh => None,
            Founding::Never => None,
            Founding::IfAllAreFresh => {
                (roster.nodes().min() == Some(node)).then_some(roster.seats.len())
            }
            Founding::WithMajority => Some(majority),
        }
    }
}
