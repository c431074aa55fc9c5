//! What is known of every message, and of the actions that put it into the broker and take it out.

use std::collections::BTreeMap;

use waybill_model::{GroupId, Message, Time};

use crate::body::{Serial, serial_of};
use crate::rules::Rules;
use crate::verdict::{Verdict, ensure};

pub type Name = &'static str;
pub type ActionId = usize;

#[derive(Default)]
pub struct Books {
    /// Whatever dies goes on to exactly one queue, so a message is always in exactly one place.
    pub queues: BTreeMap<Name, Rules>,
    pub transfers: Vec<Transfer>,
    pub actions: Vec<Action>,
    /// The latest that has been delivered of each group since the start.
    pub latest: BTreeMap<(Name, u32, GroupId), Serial>,
    /// How often each queue has been deleted. What is held of an earlier one holds up no group.
    pub deletions_by_queue: BTreeMap<Name, u32>,
    /// The messages with a duplicate id that their queue still knows.
    pub repeatable: Vec<Serial>,
    /// The clock may have been set back since.
    pub latest_time: Time,
    pub has_large_transaction: bool,
}

pub struct Transfer {
    pub message: Message,
    /// The queue that it is sent to.
    pub home: Name,
    pub put: ActionId,
    pub take: Option<ActionId>,
    /// It enters its queue in the order of its serial, among those of its group.
    pub is_in_order: bool,
    /// It is transient, and the broker has restarted.
    pub is_lost: bool,
    /// A purge or a deletion may have taken it.
    pub may_be_cleared: bool,
    /// It has left its home or is doomed to, and so is safe from that.
    pub has_died: bool,
    /// Its deaths and then its returns, as last delivered. They never go back.
    pub progress: (u64, u32),
}

/// A transaction, or a publish or an acknowledgement by itself.
pub struct Action {
    pub fate: Fate,
    pub puts: Vec<Serial>,
    pub takes: Vec<Serial>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Unknown,
    /// It has happened, but a crash may undo it.
    Unsynced,
    Preparing,
    Prepared,
    CommittingPrepared,
    RollingBack,
    Done,
    Undone,
}

impl Books {
    pub fn begin(&mut self, fate: Fate) -> ActionId {
        self.actions.push(Action { fate, puts: Vec::new(), takes: Vec::new() });
        self.actions.len() - 1
    }

    /// `sign` shows that the action has happened, for good.
    pub fn learn_done(&mut self, id: ActionId, sign: impl Fn() -> String) -> Verdict {
        use Fate::*;
        match std::mem::replace(&mut self.actions[id].fate, Done) {
            Unknown | Unsynced | CommittingPrepared | Done => Ok(()),
            fate => Err(self.conflict(id, fate, &sign())),
        }
    }

    /// `sign` shows that the action has not happened, and never will.
    pub fn learn_undone(&mut self, id: ActionId, sign: impl Fn() -> String) -> Verdict {
        use Fate::*;
        match std::mem::replace(&mut self.actions[id].fate, Undone) {
            Unknown | Preparing | RollingBack | Undone => Ok(()),
            fate => Err(self.conflict(id, fate, &sign())),
        }
    }

    /// Another client may have heard of it first, and decided it.
    pub fn learn_prepared(&mut self, id: ActionId) {
        if self.actions[id].fate == Fate::Preparing {
            self.actions[id].fate = Fate::Prepared;
        }
    }

    fn conflict(&self, id: ActionId, fate: Fate, sign: &str) -> String {
        let Action { puts, takes, .. } = &self.actions[id];
        let what =
            if puts.len() + takes.len() > 1 { "half a transaction" } else { "lost or doubled" };
        format!(
            "{what}: {sign}, but action {id} is {fate:?}; it takes {takes:?} and puts {:.200}",
            format!("{puts:?}")
        )
    }

    /// Which message the broker has shown, and how often it has died.
    pub fn identify(&mut self, message: &Message) -> Verdict<(Serial, u64)> {
        let is_it = |transfer: &Transfer| {
            (transfer.message.head(), transfer.message.body()) == (message.head(), message.body())
        };
        let serial = serial_of(message.body())
            .filter(|&serial| self.transfers.get(serial).is_some_and(is_it))
            .ok_or_else(|| format!("{message:?} is not as any message was published"))?;
        ensure!(!self.transfers[serial].is_lost, "transient message {serial} outlasts a restart");
        let deaths = message.history().into_iter().flat_map(|history| history.deaths);
        Ok((serial, deaths.map(|death| death.count).sum()))
    }

    /// A purge or a deletion.
    pub fn clear(&mut self, queue: Name) {
        for transfer in self.transfers.iter_mut().filter(|t| t.home == queue && !t.has_died) {
            transfer.may_be_cleared = true;
        }
    }

    pub fn delete(&mut self, queue: Name) {
        *self.deletions_by_queue.entry(queue).or_default() += 1;
        self.repeatable.retain(|&serial| self.transfers[serial].home != queue);
    }

    pub fn deletions(&self, queue: Name) -> u32 {
        self.deletions_by_queue.get(queue).copied().unwrap_or(0)
    }

    pub fn take(&mut self, id: ActionId, serial: Serial) {
        self.actions[id].takes.push(serial);
        self.transfers[serial].take = Some(id);
    }

    pub fn with_fate(&self, is_meant: impl Fn(Fate) -> bool) -> Vec<ActionId> {
        (0..self.actions.len()).filter(|&id| is_meant(self.actions[id].fate)).collect()
    }

    /// Whether a queue's dead letters stay away from it.
    pub fn sends_dead_away(&self, queue: Name) -> bool {
        self.queues[queue].dead_letters.is_some_and(|address| address != ("", Some(queue)))
    }
}
