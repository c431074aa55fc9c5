//! When a storm may take a copy or a node away, and how.

use waybill_model::cluster::Member;

use super::MACHINES;
use super::node::number_of;
use super::storm::Storm;
use crate::Reached;
use crate::run::Concurrent;
use crate::verdict::Verdict;

impl<W: Concurrent> Storm<'_, W> {
    /// Members without their copy, or that do not know yet that they are members, and damaged nodes.
    fn unsound_count(&self) -> Option<usize> {
        let (since, membership) = self.cluster.history.membership.as_ref()?;
        let is_unsound = |member: &&Member| {
            let node = &self.cluster.nodes[number_of(&member.node)];
            !node.is_damaged && (node.holder != Some(member.id) || node.marked < *since)
        };
        let damaged = self.cluster.nodes.iter().filter(|node| node.is_damaged).count();
        Some(membership.members.iter().filter(is_unsound).count() + damaged)
    }

    /// Raft promises nothing once a majority's copies are lost.
    pub fn may_lose_a_copy(&self) -> bool {
        let Some((since, membership)) = &self.cluster.history.membership else { return false };
        let is_settled_five = membership.voters().count() == 5
            && membership.members.len() == 5
            && membership.voters().all(|it| self.cluster.roster.seat(&it.node).is_some())
            && membership.roster == self.cluster.roster
            && *since < self.cluster.history.committed();
        membership.voters().count() >= 3
            && self.unsound_count() <= Some(usize::from(is_settled_five))
    }

    pub fn change_roster(&mut self, victim: usize) {
        if self.unsound_count().is_none_or(|count| count > 1) {
            return;
        }
        let cluster = &mut self.cluster;
        let (mut nodes, mut drained) = (cluster.seated(), Vec::new());
        let mut others: Vec<_> = (0..MACHINES).filter(|number| !nodes.contains(number)).collect();
        cluster.random.shuffle(&mut others);
        nodes.sort_by_key(|&number| number == victim);
        let reached = match (cluster.random.u8(..6), nodes.len()) {
            (0, 3 | 4) => {
                nodes.push(others[0]);
                Reached::NodeAdded
            }
            (0 | 1, 4 | 5) => {
                nodes.pop();
                Reached::NodeRemoved
            }
            (1..=3, 3) => {
                nodes.extend(&others[..2]);
                Reached::GrewToFive
            }
            (2 | 3, 5) => {
                nodes.truncate(3);
                Reached::ShrankToThree
            }
            (4, _) => {
                drained.push(victim);
                Reached::NodeDrained
            }
            _ => {
                nodes.pop();
                nodes.push(others[0]);
                Reached::NodeReplaced
            }
        };
        cluster.set_roster(&nodes, &drained);
        cluster.tally.add(reached);
    }

    /// The survivor has all that was confirmed, so that the clients' model still holds.
    pub fn lose_majority(&mut self, survivor: usize) -> Verdict {
        let stranger = self.pick(&self.cluster.seated());
        let cluster = &mut self.cluster;
        let Some(leader) = cluster.serving().and_then(|number| cluster.replica(number)) else {
            return Ok(());
        };
        let node = &cluster.nodes[survivor];
        let has_all = leader
            .status()
            .members
            .iter()
            .any(|it| Some(it.id) == node.holder && it.synced >= leader.applied());
        if !has_all || node.is_damaged || leader.term() < cluster.history.latest_term() {
            return Ok(());
        }
        let is_kept = stranger != survivor
            && !cluster.nodes[stranger].is_damaged
            && cluster.nodes[stranger].holder.is_some()
            && !cluster.nodes[stranger].is_stranger;
        cluster.start_over_from(survivor, is_kept.then_some(stranger))
    }
}
