//! When a replica stands for election.

use std::ops::Range;

use raft::StateRole;
use waybill_model::cluster::Node;

use super::Replica;

/// A follower that hears no leader for so long stands for election.
pub const ELECTION_TICKS: Range<usize> = 15..25;

/// A drained node waits this much longer, so that it leads only if nobody else can.
pub const DRAINED_TICKS: usize = 20;

/// A candidate that has met a rival tries again after so long.
const REMATCH_TICKS: Range<usize> = 1..7;

impl Replica {
    /// That node has sent word that it is alive, though its heartbeat is late. This only puts off an
    /// election, and gives it no lease.
    pub fn handle_leader_busy(&mut self, node: &Node) {
        if self.raft.raft.state == StateRole::Follower && self.leader() == Some(node) {
            self.raft.raft.election_elapsed = 0;
        }
    }

    pub(super) fn tick_raft(&mut self) {
        let raft = &self.raft.raft;
        self.rematch_ticks = self.rematch_ticks.filter(|_| raft.state == StateRole::Candidate);
        if self.rematch_ticks.is_some_and(|ticks| raft.election_elapsed >= ticks)
            && self.may_campaign()
        {
            self.rematch_ticks = None;
            return self.campaign();
        }
        let raft = &self.raft.raft;
        if raft.state != StateRole::Leader && !self.may_campaign() {
            // It still has to notice that its leader is gone.
            if raft.election_elapsed + 1 >= ELECTION_TICKS.start {
                self.raft.raft.leader_id = raft::INVALID_ID;
                return;
            }
        } else if raft.election_elapsed == 0 {
            self.election_ticks = self.random.usize(ELECTION_TICKS);
        }
        let is_drained = !self.roster().is_in_service(&self.config.node);
        let ticks = self.election_ticks + if is_drained { DRAINED_TICKS } else { 0 };
        // The crate would draw its own, which no seed repeats.
        self.raft.raft.set_randomized_election_timeout(ticks);
        self.raft.tick();
        self.follow_raft();
    }

    /// A trial disturbs nobody, and those who ignored the last may since have missed their leader too.
    pub(super) fn repeat_trial(&mut self) {
        // Only the founder is ever in term 1, and it has no leader to wait for.
        let is_due = self.raft.raft.state == StateRole::PreCandidate || self.term() == 1;
        if is_due && self.may_campaign() {
            self.campaign();
        }
    }

    /// Another replica stands in this one's term. If the votes are split, a whole timeout would pass.
    pub(super) fn note_rival(&mut self) {
        if self.raft.raft.state == StateRole::Candidate {
            self.rematch_ticks.get_or_insert_with(|| self.random.usize(REMATCH_TICKS));
        }
    }

    /// Not with a disk that is behind: it could not even record its own vote.
    fn may_campaign(&self) -> bool {
        self.raft.raft.promotable() && !self.is_stopping && self.pending.is_empty()
    }

    fn campaign(&mut self) {
        self.raft.campaign().expect("a campaign is never refused");
        self.follow_raft();
    }
}
