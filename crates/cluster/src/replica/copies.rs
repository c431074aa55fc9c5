//! Ordering a whole copy for a member, and taking one.

use std::time::Duration;

use waybill_journal::replica::Ballot;
use waybill_model::cluster::{Lineage, Node, ReplicaId};

use super::{Rebirth, Replica};

/// For so long, a disk without room for a copy is given time to clear.
const CRAMPED_FOR: Duration = Duration::from_secs(10);

/// The journal's files are to go to a node, which asks [`Replica::wants_copy`] first.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct CopyOrder {
    pub node: Node,
    pub to: ReplicaId,
    pub lineage: Lineage,
    pub term: u64,
    /// The other voters that are up to date make a majority.
    pub is_dispensable: bool,
}

impl Replica {
    /// Whether to take these files. [`waybill_journal::replica::install`] has the last word.
    pub fn wants_copy(&self, order: &CopyOrder) -> bool {
        let Ballot { id, lineage, term, .. } = self.ballot;
        (order.to, Some(order.lineage), order.term) == (id, lineage, term)
            && self.leading.is_none()
            && !self.is_over
    }

    /// The disk has filled up while these files arrived. A journal that takes over half of it could
    /// never be replaced, so one that the others can do without is in the end given up.
    pub fn handle_copy_without_room(&mut self, order: &CopyOrder) {
        if !self.wants_copy(order) || self.membership.is_none() {
            return;
        }
        let last = self.last();
        self.cramped.take_if(|(then, _)| *then != last);
        let (_, since) = *self.cramped.get_or_insert((last, self.now));
        if order.is_dispensable && self.now >= since + CRAMPED_FOR {
            self.end_with(Rebirth::Disown);
        }
    }

    pub(super) fn order_copy(&mut self, node: Node, to: ReplicaId, term: u64) {
        let membership = self.membership.as_ref().expect("a leader has a journal");
        let others = membership.voters().filter(|it| it.id != to && self.is_caught_up(it.id));
        let (lineage, is_dispensable) = (membership.lineage, others.count() >= membership.quorum());
        self.work.copies.push(CopyOrder { node, to, lineage, term, is_dispensable });
    }
}
