//! One queue, as `docs/queues.md` describes it: a list of messages, searched for every answer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use waybill_model::{
    ConnectionId, ConsumerId, DuplicateId, GroupId, Ledger, QueueStatus, Reason, Removal, Time,
};

use super::{Note, Shown};
use crate::rules::{Overflow, Rules};

/// Sorts in the order of delivery: the priority, and a number that no other message has.
pub type Place = (Reverse<u8>, u64);

#[derive(Clone, Default)]
pub struct Queue {
    pub rules: Rules,
    pub messages: BTreeMap<Place, Copy>,
    pub paused: bool,
    pub last_used: Time,
    pub active_consumer: Option<ConsumerId>,
    /// Who has had each group, among the consumers of one priority that do not acknowledge.
    pub keepers: BTreeMap<(GroupId, i64), ConsumerId>,
    pub remembered: VecDeque<Remembered>,
    /// The journal counts only its own ids towards the limit, so it may remember for longer.
    pub stored_ids: VecDeque<Remembered>,
    pub repeats: u64,
    /// Indexed by whether the messages are stored.
    pub ledgers: [Ledger; 2],
}

#[derive(Clone, Debug)]
pub struct Copy {
    pub note: Rc<Note>,
    pub state: State,
    pub stored: bool,
    /// It has a TTL of 0, and is in the one round of deliveries that this allows.
    pub is_fleeting: bool,
    pub redelivered: bool,
    pub returns: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ready,
    Resting(Time),
    Delayed(Time),
    Doomed(Reason),
    InFlight(Owner),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Consumer(ConsumerId),
    Gets(ConnectionId),
    /// A prepared transaction from before a restart.
    Branch,
}

#[derive(Clone, Copy)]
pub struct Remembered {
    pub id: DuplicateId,
    pub at: Time,
    pub stored: bool,
    pub recovered: bool,
}

impl Copy {
    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Ready | State::Resting(_) | State::Delayed(_))
    }

    /// It waits, and is neither delayed nor dead.
    pub fn is_due(&self) -> bool {
        matches!(self.state, State::Ready | State::Resting(_))
    }

    pub fn owner(&self) -> Option<Owner> {
        if let State::InFlight(owner) = self.state { Some(owner) } else { None }
    }

    pub fn shown(&self) -> Shown {
        Shown {
            note: Note::clone(&self.note),
            redelivered: self.redelivered,
            returns: self.returns,
        }
    }
}

impl Queue {
    pub fn stores(&self, note: &Note) -> bool {
        self.rules.durable && note.envelope.persistent
    }

    pub fn lane_of(&self, note: &Note) -> Reverse<u8> {
        let has_group = note.envelope.group.is_some();
        Reverse(if has_group { 0 } else { note.envelope.priority.min(self.rules.max_priority) })
    }

    pub fn enter(&mut self, note: Rc<Note>, number: u64, doom: Option<Reason>) {
        let (envelope, stored, lane) = (note.envelope, self.stores(&note), self.lane_of(&note));
        let state = envelope.due.map_or(State::Ready, State::Delayed);
        let mut copy = Copy {
            is_fleeting: false,
            note,
            state: doom.map_or(state, State::Doomed),
            stored,
            redelivered: false,
            returns: 0,
        };
        copy.is_fleeting =
            copy.state == State::Ready && self.expiry_of(&copy) == Some(envelope.arrived);
        self.messages.insert((lane, number), copy);
        self.ledgers[usize::from(stored)].entered += 1;
        if let Some(id) = envelope.duplicate_id.filter(|_| doom.is_none()) {
            let remembered = Remembered { id, at: envelope.arrived, stored, recovered: false };
            self.remembered.push_back(remembered);
            self.stored_ids.extend(stored.then_some(Remembered { recovered: true, ..remembered }));
        }
    }

    pub fn remove(&mut self, place: Place, why: Removal) -> Copy {
        let copy = self.messages.remove(&place).expect("a message leaves once");
        self.ledgers[usize::from(copy.stored)].count_removed(why, 1);
        copy
    }

    /// Returns whether there was any to forget.
    pub fn forget_ids(&mut self, now: Time) -> bool {
        let Some((millis, max_ids)) = self.rules.duplicate_window else { return false };
        let before = self.remembered.len();
        for ids in [&mut self.remembered, &mut self.stored_ids] {
            ids.drain(..ids.len().saturating_sub(max_ids as usize));
            ids.retain(|id| now < id.at.plus_millis(millis));
        }
        if self.remembered.is_empty() {
            self.stored_ids.clear();
        }
        self.remembered.len() < before
    }

    /// The id that makes a message a repeat.
    pub fn original_of(&self, note: &Note) -> Option<Remembered> {
        let (id, stored) = (note.envelope.duplicate_id?, self.stores(note));
        self.remembered.iter().copied().find(|known| known.id == id && (known.stored || !stored))
    }

    pub fn expiry_of(&self, copy: &Copy) -> Option<Time> {
        let millis =
            self.rules.time_to_live_millis.filter(|_| !matches!(copy.state, State::Delayed(_)));
        let by_queue = millis.map(|millis| copy.note.envelope.arrived.plus_millis(millis));
        by_queue.into_iter().chain(copy.note.envelope.expires).min()
    }

    pub fn places(&self, is_meant: impl Fn(&Copy) -> bool) -> Vec<Place> {
        self.messages.iter().filter(|(_, copy)| is_meant(copy)).map(|(&place, _)| place).collect()
    }

    pub fn count(&self, is_meant: impl Fn(&Copy) -> bool) -> (u64, u64) {
        let meant = self.messages.values().filter(|copy| is_meant(copy));
        meant.fold((0, 0), |(count, bytes), copy| (count + 1, bytes + copy.note.size_bytes()))
    }

    /// Whether a queue that drops its head is too long, and whether it is too large.
    pub fn excess(&self) -> (bool, bool) {
        if self.rules.overflow != Overflow::DropHead || !self.rules.has_limit() {
            return (false, false);
        }
        self.is_past_limits(|copy| copy.note.envelope.due.is_none(), (0, 0))
    }

    pub fn refuses(&self, messages: u64, bytes: u64) -> bool {
        self.rules.overflow != Overflow::DropHead
            && self.is_past_limits(|_| true, (messages, bytes)) != (false, false)
    }

    /// A dead letter takes up bytes until it has left.
    fn is_past_limits(
        &self,
        counts: impl Fn(&Copy) -> bool,
        (messages, bytes): (u64, u64),
    ) -> (bool, bool) {
        let length = || self.count(|copy| counts(copy) && copy.is_live()).0;
        let size_bytes = || self.count(|copy| counts(copy) && copy.owner().is_none()).1;
        (
            self.rules.max_length.is_some_and(|max| length() + messages > max),
            self.rules.max_bytes.is_some_and(|max| size_bytes() + bytes > max),
        )
    }

    /// The message to drop first. One that rests comes last, unless it holds up a group.
    pub fn head(&self) -> Option<Place> {
        let due = || self.messages.iter().filter(|(_, copy)| copy.is_due());
        let next = due()
            .find(|(_, copy)| copy.state == State::Ready || copy.note.envelope.group.is_some());
        next.or_else(|| due().min_by_key(|(place, _)| place.1)).map(|(&place, _)| place)
    }

    /// The message that is next for somebody who selects these colors.
    pub fn next_for(&self, taker: Owner, selects: impl Fn(&[u8]) -> bool) -> Option<Place> {
        let mut met = BTreeSet::new();
        let mut due = self.messages.iter().filter(|(_, copy)| !self.paused && copy.is_due());
        let next = due.find(|(_, copy)| {
            copy.note
                .envelope
                .group
                .is_none_or(|group| met.insert(group) && self.allows(group, taker))
                && copy.state == State::Ready
                && selects(copy.note.color.as_bytes())
        });
        next.map(|(&place, _)| place)
    }

    pub fn owners_of(&self, group: GroupId) -> Vec<Owner> {
        let ours = self.messages.values().filter(|copy| copy.note.envelope.group == Some(group));
        ours.filter_map(Copy::owner).collect()
    }

    fn allows(&self, group: GroupId, taker: Owner) -> bool {
        let owners = self.owners_of(group);
        owners.iter().all(|owner| *owner == taker)
            && self.rules.group_max_in_flight.is_none_or(|max| (owners.len() as u64) < max)
    }

    /// Without the age, which is only an estimate.
    pub fn status(&self, consumers: u64) -> QueueStatus {
        let (waiting, waiting_bytes) = self.count(|copy| copy.owner().is_none());
        let (in_flight, in_flight_bytes) = self.count(|copy| copy.owner().is_some());
        QueueStatus {
            ready: self.count(|copy| copy.state == State::Ready).0,
            waiting,
            waiting_bytes,
            in_flight,
            in_flight_bytes,
            oldest_age_millis: None,
            consumers,
            paused: self.paused,
            ledger: self.ledgers[0].plus(&self.ledgers[1]),
            duplicates: self.repeats,
        }
    }

    pub fn oldest_arrival(&self) -> Option<Time> {
        let due = self.messages.values().filter(|copy| !matches!(copy.state, State::Delayed(_)));
        due.map(|copy| copy.note.envelope.arrived).min()
    }
}
