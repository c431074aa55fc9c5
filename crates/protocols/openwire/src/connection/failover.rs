//! The `failover:` transport. When it has reconnected, it replays its connection, its consumers and
//! its open transactions, and sends again what was not answered. It does not say where that ends.

use std::collections::VecDeque;
use std::sync::Arc;

use waybill_model::{Action, Effects, MessageId, Time, fingerprint};

use super::held::Record;
use super::{OpenWireConnection, Phase};
use crate::codec::commands::ConnectionControl;
use crate::codec::identifiers::TransactionId;

const LIST_NODES_EVERY_MILLIS: u64 = 5000;
const MAX_REPLAYED_BRANCHES: usize = 1024;
const MAX_TAKEN_BACK: usize = 4096;

#[derive(Default)]
pub struct Failover {
    pub is_fault_tolerant: bool,
    pub is_reconnect: bool,
    /// Until a command comes that no replay has.
    pub may_be_replaying: bool,
    /// The last command with which it had begun an XA branch before it reconnected.
    last_begun: Option<i32>,
    /// The latest branches that were begun before that.
    replayed: VecDeque<Arc<TransactionId>>,
    /// The latest messages that may have gone back to their queues without the client's knowing.
    /// If they come again as they were, it takes them for duplicates and poisons them.
    taken_back: VecDeque<MessageId>,
    /// Of the nodes that it has been told of, and when to look at them again.
    nodes: Option<(u64, Time)>,
}

/// Whether all commands since a transaction's first have arrived. Acknowledgements are not replayed,
/// and one that was lost has left a gap among the ids.
pub struct Continuity {
    first: i32,
    later: i32,
    furthest: i32,
}

impl Continuity {
    pub fn since(first: i32) -> Self {
        Self { first, later: 0, furthest: 0 }
    }

    pub fn note(&mut self, command: i32) {
        if let distance @ 1.. = command.wrapping_sub(self.first) {
            (self.later, self.furthest) = (self.later.wrapping_add(1), self.furthest.max(distance));
        }
    }

    pub fn has_gap(&self) -> bool {
        self.later != self.furthest
    }
}

impl Failover {
    pub fn begin(&mut self, is_fault_tolerant: bool, is_reconnect: bool) {
        *self = Self {
            is_fault_tolerant,
            is_reconnect,
            may_be_replaying: is_reconnect,
            ..Self::default()
        };
    }

    pub fn resume(&mut self, last_begun: Option<i32>, effects: &mut Effects) {
        self.last_begun = last_begun;
        effects.actions.extend(self.is_fault_tolerant.then_some(Action::ListNodes));
    }

    /// For the command that begins a branch. Returns whether it has been sent before.
    pub fn recognise(&mut self, branch: &Arc<TransactionId>, command: i32) -> bool {
        let is_replay = self.last_begun.is_some_and(|last| last.wrapping_sub(command) >= 0);
        if is_replay {
            self.replayed.truncate(MAX_REPLAYED_BRANCHES - 1);
            self.replayed.push_front(branch.clone());
        } else {
            // Ids go round, and long after this they would look old again.
            self.last_begun.take_if(|last| command.wrapping_sub(*last) > i32::MAX / 2);
        }
        is_replay
    }

    pub fn has_replayed(&self, branch: &Arc<TransactionId>) -> bool {
        self.replayed.contains(branch)
    }

    pub fn take_back<'a>(&mut self, records: impl Iterator<Item = &'a Record>) {
        for record in records.filter(|_| self.is_fault_tolerant) {
            self.taken_back.truncate(MAX_TAKEN_BACK - 1);
            self.taken_back.push_front(record.id);
        }
    }

    pub fn was_taken_back(&self, id: MessageId) -> bool {
        self.taken_back.contains(&id)
    }

    /// Returns when to call it again.
    pub fn ask_for_nodes(&self, now: Time, effects: &mut Effects) -> Option<Time> {
        let (_, due) = self.nodes?;
        effects.actions.extend((due <= now).then_some(Action::ListNodes));
        (due > now).then_some(due)
    }
}

impl OpenWireConnection {
    pub(super) fn tell_of_nodes(&mut self, urls: &[String], now: Time, effects: &mut Effects) {
        if !matches!(self.phase, Phase::Open) {
            return;
        }
        let (list, due) = (urls.join(","), now.plus_millis(LIST_NODES_EVERY_MILLIS));
        let digest = fingerprint(list.as_bytes());
        let is_news =
            self.failover.nodes.replace((digest, due)).is_none_or(|(told, _)| told != digest);
        // The list replaces the client's own, which is better than one of this node alone.
        if is_news && urls.len() > 1 {
            let connected_brokers = Some(list.into());
            self.write(&ConnectionControl { connected_brokers, ..Default::default() }, effects);
        }
        self.wake_at(due, effects);
    }
}
