//! Messages from other replicas. The `raft` crate panics on what cannot happen among sound members,
//! so what comes from a replica that is not one, or was meant for another, never reaches it.

use waybill_journal::replica::Holding;
use waybill_model::cluster::{Node, ReplicaId};

use super::{LOYALTY, Rebirth, Replica, Sighting};
use crate::Uptime;
use crate::message::{Body, Envelope, Round, Sender, Step};

/// A follower whose disk is this far behind takes no more. The leader sends it again.
const MAX_UNWRITTEN_BYTES: usize = 64 << 20;

/// Nodes come and go, and what was heard from the old ones must not pile up.
const MAX_SIGHTINGS: usize = 64;

impl Replica {
    pub fn handle_message(
        &mut self,
        node: &Node,
        Envelope { from, to, body }: Envelope,
        now: Uptime,
    ) {
        self.now = now;
        if self.is_over || *node == self.config.node {
            return;
        }
        let is_for_this = to.is_none_or(|id| id == self.ballot.id);
        if is_for_this {
            self.note_sighting(node, from);
        }
        match body {
            Body::Here if is_for_this => self.found_if_possible(),
            Body::Here => {}
            Body::Raft { term, step } if is_for_this && self.takes_part_with(&from) => {
                self.handle_step(from.id, term, step)
            }
            Body::Who | Body::Raft { step: Step::Heartbeat { .. } | Step::Canvass { .. }, .. } => {
                self.say(node.clone(), Some(from.id), Body::Here)
            }
            Body::Raft { .. } => {}
        }
    }

    pub(super) fn sender(&self) -> Sender {
        let (id, lineage) = (self.ballot.id, self.ballot.lineage);
        let is_fresh = lineage.is_none() && self.ballot.holding == Holding::Nothing;
        Sender { id, lineage, is_unshared: self.is_unshared, is_fresh }
    }

    pub(super) fn end_with(&mut self, rebirth: Rebirth) {
        (self.is_over, self.leading) = (true, None);
        self.work.rebirth = Some(rebirth);
    }

    fn note_sighting(&mut self, node: &Node, sender: Sender) {
        let sighting = Sighting { sender, at: self.now };
        if let Some(known) = self.sightings.get_mut(node) {
            *known = sighting;
            return;
        }
        if self.sightings.len() >= MAX_SIGHTINGS {
            self.sightings.clear();
        }
        self.sightings.insert(node.clone(), sighting);
    }

    /// A replica that belongs to no journal joins the first that addresses it by its id.
    fn takes_part_with(&mut self, sender: &Sender) -> bool {
        if self.is_unshared || sender.lineage.is_none() {
            return false;
        }
        self.ballot.lineage = self.ballot.lineage.or(sender.lineage);
        self.ballot.lineage == sender.lineage
    }

    fn handle_step(&mut self, from: ReplicaId, term: u64, step: Step) {
        // To the crate, a message without a term is its own node's.
        if term == 0 || term >= self.term() && !self.admits(from, term, &step) {
            return;
        }
        // It refuses only answers from those who are no longer members.
        let _ = self.raft.step(step.into_raft(from, self.ballot.id, term));
        self.follow_raft();
    }

    /// Takes note of what is ours in a message that is not out of date, and says whether Raft gets it.
    fn admits(&mut self, from: ReplicaId, term: u64, step: &Step) -> bool {
        if step.is_from_leader() {
            self.loyal_until = self.now + LOYALTY;
        }
        let is_current = term == self.term();
        match *step {
            Step::Heartbeat { committed, .. } if committed > self.last() => {
                self.end_with(Rebirth::Disown);
                false
            }
            Step::Heartbeat { pulse, .. } => {
                self.last_pulse = self.last_pulse.max((term, pulse.sent_at));
                self.keep = pulse.keep;
                true
            }
            Step::Append { .. } => self.pending.unwritten_bytes() < MAX_UNWRITTEN_BYTES,
            Step::Alive { echo, .. } if is_current => {
                self.note_answer(from, Some(echo));
                true
            }
            Step::Appended { last, .. } if is_current => {
                self.note_answer(from, None);
                last <= self.last()
            }
            // One that was overtaken would move the crate's next index behind what is acknowledged.
            Step::Rejected { hint, .. } if is_current => hint.0 >= self.synced_by(from),
            Step::Canvass { round: Round::Election, .. } if is_current => {
                self.note_rival();
                self.now >= self.loyal_until
            }
            Step::Canvass { round, .. } => round == Round::Handover || self.now >= self.loyal_until,
            Step::TakeOver => !self.is_stopping,
            _ => true,
        }
    }
}
