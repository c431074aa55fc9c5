//! Changes of membership. Each is a batch like any other, so it is in every checkpoint and copy.
//!
//! One counts from the moment that it is known to be committed, and the next is proposed only after
//! that. Every write records the commit index, so no replica is ever two changes behind its own log.

use std::sync::Arc;

use raft::eraftpb::{ConfChangeSingle, ConfChangeType, ConfChangeV2, ConfState};
use raft::{GetEntriesContext, StateRole};
use waybill_journal::LogEntry;
use waybill_model::cluster::{Membership, ReplicaId, Roster};
use waybill_model::{Change, LogIndex};

use super::Replica;
use crate::message::Body;
use crate::regroup::{View, next_step};

pub fn conf_state(membership: &Membership) -> ConfState {
    let ids = |are_voters| {
        membership.members.iter().filter(move |it| it.is_voter == are_voters).map(|it| it.id.0)
    };
    ConfState::from((ids(true), ids(false)))
}

impl Replica {
    /// Only a leader acts on it, and forgets it with its term.
    pub fn handle_roster(&mut self, roster: &Roster) {
        if let Some(leading) = self.leading.as_mut().filter(|it| it.roster.version < roster.version)
        {
            leading.roster = roster.clone();
            leading.is_regroup_due = true;
        }
    }

    /// The next change of membership. It has to be proposed at once, alone in its batch.
    pub fn poll_regroup(&mut self) -> Option<Change> {
        self.reign()?;
        let (applied, last) = (self.applied(), self.last());
        let leading = self.leading.as_mut()?;
        if applied < leading.regrouped || !std::mem::take(&mut leading.is_regroup_due) {
            return None;
        }
        let next = next_step(self.membership.as_ref()?, &self.leading.as_ref()?.roster, self)?;
        // No earlier than this. Its proposal says exactly.
        self.leading.as_mut()?.regrouped = last.next();
        Some(Change::Regrouped(Arc::new(next)))
    }

    pub(super) fn ask_after_absent_members(&mut self) {
        let Some(membership) = self.membership.clone().filter(|_| self.leading.is_some()) else {
            return;
        };
        for node in membership.roster.nodes() {
            if !membership.members.iter().any(|it| it.node == *node && self.is_live(it.id)) {
                self.say(node.clone(), None, Body::Who);
            }
        }
    }

    pub(super) fn apply_committed_memberships(&mut self) {
        while self.searched < self.committed() {
            let (first, end) = (self.searched.0 + 1, self.committed().0 + 1);
            let entries =
                self.raft.raft.raft_log.slice(first, end, None, GetEntriesContext::empty(false));
            self.searched = LogIndex(end - 1);
            for entry in entries.expect("what is not applied is in memory") {
                if let Some(next) = LogEntry::membership_in(&entry.data) {
                    self.switch_to(next);
                }
            }
        }
    }

    fn switch_to(&mut self, next: Arc<Membership>) {
        let before = self.membership.replace(next.clone()).expect("a journal begins with one");
        let change = |kind, id: ReplicaId| {
            let mut single = ConfChangeSingle { node_id: id.0, ..ConfChangeSingle::default() };
            single.set_change_type(kind);
            ConfChangeV2 { changes: vec![single].into(), ..ConfChangeV2::default() }
        };
        let gone = before.members.iter().filter(|old| next.member(old.id).is_none());
        let new = next.members.iter().filter(|new| before.member(new.id) != Some(new));
        let removals = gone.map(|old| change(ConfChangeType::RemoveNode, old.id));
        let additions = new.map(|new| match new.is_voter {
            true => change(ConfChangeType::AddNode, new.id),
            false => change(ConfChangeType::AddLearnerNode, new.id),
        });
        for change in removals.chain(additions) {
            self.raft
                .apply_conf_change(&change)
                .expect("it changes one voter at most, and leaves one");
        }

        let raft = &mut self.raft.raft;
        if matches!(raft.state, StateRole::PreCandidate | StateRole::Candidate) {
            // It asked the wrong voters.
            raft.become_follower(raft.term, raft::INVALID_ID);
        }
        if let Some(leading) = &mut self.leading {
            leading.is_regroup_due = true;
            leading.followers.retain(|id, _| next.member(*id).is_some());
            self.raft.ping();
        }
        // It was elected with its own removal in its log. The crate would go on, and then panic.
        let raft = &mut self.raft.raft;
        if raft.state == StateRole::Leader && !raft.promotable() {
            raft.become_follower(raft.term, raft::INVALID_ID);
        }
    }
}

impl View for Replica {
    fn leader(&self) -> ReplicaId {
        self.ballot.id
    }

    fn replica_on(&self, node: &str) -> Option<ReplicaId> {
        let (_, sender) = self.live_sightings().find(|(sighted, _)| &***sighted == node)?;
        (!self.is_stranger(sender)).then_some(sender.id)
    }

    fn is_live(&self, id: ReplicaId) -> bool {
        self.is_live(id)
    }

    fn is_caught_up(&self, id: ReplicaId) -> bool {
        self.is_caught_up(id)
    }
}
