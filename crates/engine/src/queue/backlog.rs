//! A queue's waiting messages. Each is in the store, and its id is in exactly one of these:
//!
//! | set | until |
//! | --- | --- |
//! | ready | a consumer takes it |
//! | parked, in the groups | its group can go on |
//! | resting | its rest after a failed delivery is over |
//! | delayed | it has fallen due and been queued anew |
//! | doomed | it has been read, and dead-lettered or discarded |
//!
//! The store also has the messages of commits that are being written, which are in no set.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use waybill_model::selector::{Selector, Subject};
use waybill_model::{Doom, IdSet, MessageId, Time, Timetable};

use super::groups::Groups;
use super::id_line::IdLine;
use super::lanes::Lanes;
use super::ready::Ready;
use super::store::Store;
use crate::Context;

/// How many delayed messages are lined up at once to be read.
const FALLING_DUE_IDS: usize = 1024;

pub struct Backlog {
    pub store: Store,
    pub ready: Ready,
    pub groups: Groups,
    pub resting: Lanes,
    pub delayed: IdLine,
    /// No line in it is empty.
    pub doomed: BTreeMap<Doom, IdLine>,
    /// What their consumers have said about some of those. A crash loses it.
    pub causes: BTreeMap<MessageId, Arc<str>>,

    /// The timetables may name messages that have moved on since.
    pub expiries: Timetable,
    /// In place of an entry there: those with a TTL of 0, which last for one round of deliveries.
    pub fleeting: IdLine,
    pub rests: Timetable,
    pub delays: Timetable,
    /// Taken from `delays`, in the order in which they fell due.
    falling_due: VecDeque<MessageId>,

    /// The messages that somebody may have seen.
    pub redelivered: IdSet,
    /// The messages that have come back, by how often.
    pub returns: BTreeMap<u32, IdSet>,
}

impl Backlog {
    pub fn new(max_in_flight_per_group: Option<u32>) -> Self {
        Self {
            store: Store::default(),
            ready: Ready::default(),
            groups: Groups::new(max_in_flight_per_group),
            resting: Lanes::default(),
            delayed: IdLine::default(),
            doomed: BTreeMap::new(),
            causes: BTreeMap::new(),
            expiries: Timetable::default(),
            fleeting: IdLine::default(),
            rests: Timetable::default(),
            delays: Timetable::default(),
            falling_due: VecDeque::new(),
            redelivered: IdSet::default(),
            returns: BTreeMap::new(),
        }
    }

    /// The messages that wait for nothing but a consumer.
    #[inline]
    pub fn ready_len(&self) -> u64 {
        self.ready.lanes().len() + self.groups.parked().len() - self.groups.resting_len()
    }

    /// The live messages that are not delayed.
    #[inline]
    pub fn due_len(&self) -> u64 {
        self.ready.lanes().len() + self.groups.parked().len() + self.resting.len()
    }

    /// The messages that may yet be delivered.
    #[inline]
    pub fn live_len(&self) -> u64 {
        self.due_len() + self.delayed.len()
    }

    pub fn len(&self) -> u64 {
        self.live_len() + self.doomed.values().map(IdLine::len).sum::<u64>()
    }

    /// The message to drop first.
    pub fn head(&self) -> Option<MessageId> {
        let parked = self.groups.parked().first();
        match self.ready.lanes().first() {
            Some((0, id)) => Some(parked.map_or(id, |parked| parked.min(id))),
            Some((_, id)) => Some(id),
            None => parked.or(self.resting.oldest()),
        }
    }

    /// Of the live messages that are due.
    pub fn oldest(&self) -> Option<MessageId> {
        let firsts =
            [self.ready.lanes().oldest(), self.groups.parked().first(), self.resting.oldest()];
        firsts.into_iter().flatten().min()
    }

    /// Takes an id out of its set, if it is live.
    pub fn withdraw(&mut self, id: MessageId) -> bool {
        let was_ready = self.ready.find_and_remove(id);
        self.groups.withdraw(id, &mut self.ready)
            || was_ready
            || self.resting.find_and_remove(id).is_some()
            || self.delayed.remove(id)
    }

    /// Takes every live id out of its set.
    pub fn withdraw_all(&mut self) -> IdSet {
        let mut ids = self.ready.take_all();
        ids |= &self.groups.take_all();
        ids |= &std::mem::take(&mut self.resting).to_set();
        ids |= &std::mem::take(&mut self.delayed).to_set();
        (self.expiries, self.rests, self.delays, self.falling_due) = Default::default();
        ids
    }

    pub fn first_doomed(&self) -> Option<(Doom, MessageId)> {
        let (&doom, line) = self.doomed.first_key_value()?;
        Some((doom, line.first()?))
    }

    pub fn remove_doomed(&mut self, doom: Doom, id: MessageId) {
        self.causes.remove(&id);
        if self.doomed.get_mut(&doom).is_some_and(|line| line.remove(id) && line.is_empty()) {
            self.doomed.remove(&doom);
        }
    }

    /// The delayed message that has been due the longest. It stays so until it is not delayed.
    pub fn first_due(&mut self, now: Time) -> Option<MessageId> {
        loop {
            while self.falling_due.pop_front_if(|id| !self.delayed.contains(*id)).is_some() {}
            if let Some(&id) = self.falling_due.front() {
                return Some(id);
            }
            let due = std::iter::from_fn(|| self.delays.pop_due(now)).take(FALLING_DUE_IDS);
            self.falling_due = due.map(|(_, id)| id).collect();
            if self.falling_due.is_empty() {
                return None;
            }
        }
    }

    /// The due messages whose ids are not below `first`, in the order of those.
    pub fn due_from(&self, first: MessageId) -> Vec<MessageId> {
        let mut ids: Vec<_> = self.falling_due.iter().copied().filter(|&id| id >= first).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// When a message is next to move. Those that are falling due already wait for something else.
    #[inline]
    pub fn next_deadline(&self) -> Option<Time> {
        let expiry = self.expiries.first_time().map(|last| last.plus_millis(1));
        let delay = self.delays.first_time().filter(|_| self.falling_due.is_empty());
        [expiry, delay, self.rests.first_time(), self.groups.next_rest_end()]
            .into_iter()
            .flatten()
            .min()
    }

    /// The message must be warm. One that cannot be read matches nothing. The error is the
    /// correlation id of one that does not match.
    pub fn check(
        &self,
        id: MessageId,
        selector: &Selector,
        cx: &mut Context,
    ) -> Result<(), Option<String>> {
        let message = &self.store.get(id).expect("the caller has looked at it").message;
        let ((redelivered, returns), envelope) = (self.past_of(id), &message.envelope());

        // A long selector on long headers may cost as much as many messages.
        cx.spend_work((selector.size_hint_bytes() * message.head().len()) >> 16);
        let view = cx.formats.read_head(message).map_err(|_| None)?;
        let matches = selector.matches(&Subject {
            id: Some(id),
            envelope,
            view: &view,
            redelivered,
            returns,
        });
        if matches { Ok(()) } else { Err(view.properties.correlation_id) }
    }

    /// Whether a message may have been seen, and how often it has come back.
    #[inline]
    pub fn past_of(&self, id: MessageId) -> (bool, u32) {
        if self.redelivered.is_empty() || !self.redelivered.contains(id) {
            return (false, 0);
        }
        (true, self.returns.iter().find(|(_, ids)| ids.contains(id)).map_or(0, |(count, _)| *count))
    }

    /// For a message that came back by way of a restart, which does not count that.
    pub fn note_returned(&mut self, id: MessageId) {
        if self.store.contains(id) && self.past_of(id).1 == 0 {
            self.redelivered.insert(id);
            self.returns.entry(1).or_default().insert(id);
        }
    }

    /// Like [`Backlog::past_of`], for a message that stops waiting.
    #[inline]
    pub fn take_past(&mut self, id: MessageId) -> (bool, u32) {
        let (redelivered, returns) = self.past_of(id);
        if redelivered {
            self.redelivered.remove(id);
            if self.returns.get_mut(&returns).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
                self.returns.remove(&returns);
            }
        }
        (redelivered, returns)
    }
}
