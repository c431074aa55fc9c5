//! Choosing the next operation, among those that make sense in the model's state.

use waybill_model::{ConnectionId, ConsumerId, DuplicateId, Envelope, GroupId, Outcome};

use super::Lockstep;
use super::model::{Binding, EXCHANGES, FALLBACK_QUEUE};
use super::note::Note;
use super::operation::{Name, Operation};
use crate::body::STAMP_BYTES;
use crate::rules::Rules;
use crate::run::Run;
use crate::subscription::{COLORS, Subscription};

pub const QUEUES: [Name; 5] = ["eu.paid", "eu.new", "us.new", "us", FALLBACK_QUEUE];
const FILTERS: [Name; 4] = ["#", "eu.*", "*.new", "us.#"];
const BRANCHES: u8 = 4;

/// What empties any broker. The fallback queue is last, because the others may send to it.
pub fn clearing() -> impl Iterator<Item = Operation> {
    let branches = (0..BRANCHES).map(Operation::RollbackPrepared);
    branches.chain(EXCHANGES.map(Operation::DeleteExchange)).chain(QUEUES.map(Operation::Delete))
}

impl Run<Lockstep> {
    pub(super) fn choose_operation(&mut self, client: ConnectionId) -> Operation {
        let Some(queue) = self.some_queue() else { return self.declare_some() };
        let model = &self.reference.model;
        let (channel, consumers) =
            (&model.channels[&client], model.consumers_where(|c| c.client == client));
        let transaction = &channel.transaction;
        let has_transaction = !transaction.notes.is_empty() || !transaction.settled.is_empty();
        let branches: Vec<_> = model.branches.keys().copied().collect();
        match self.random.u16(..1000) {
            0..200 if !channel.unacknowledged.is_empty() => self.settle_some(client),
            200..320 if has_transaction => match self.random.u8(..10) {
                0 => Operation::Rollback,
                1..4 => Operation::Prepare(self.random.u8(..BRANCHES)),
                _ => Operation::Commit,
            },
            320..340 if !branches.is_empty() => {
                let branch =
                    if self.one_in(10) { self.random.u8(..BRANCHES) } else { self.pick(&branches) };
                match self.random.u8(..5) {
                    0 => Operation::ListPrepared,
                    1 | 2 => Operation::CommitPrepared(branch),
                    _ => Operation::RollbackPrepared(branch),
                }
            }
            340..410 => Operation::Stage(self.some_notes(queue)),
            410..450 if consumers.len() < 3 => {
                let subscription = Subscription {
                    auto_ack: self.one_in(4),
                    ..Subscription::choose(&mut self.random)
                };
                self.consume(queue, subscription)
            }
            450..470 if !consumers.is_empty() => Operation::Cancel(self.pick(&consumers)),
            470..485 => {
                let wants_red = Subscription::choose(&mut self.random).wants_red;
                self.consume(queue, Subscription { wants_red, ..Subscription::BROWSER })
            }
            485..550 => Operation::Get { queue, auto_ack: self.one_in(4) },
            550..565 => Operation::Close,
            565..605 => self.declare_some(),
            605..610 => Operation::Delete(queue),
            610..615 => Operation::Purge(queue),
            615..670 => self.change_routing(queue),
            670..770 => Operation::Wait,
            _ => Operation::Publish(self.some_note(queue)),
        }
    }

    pub(super) fn consume(&mut self, queue: Name, subscription: Subscription) -> Operation {
        self.reference.last_id += 1;
        Operation::Consume { queue, consumer: ConsumerId(self.reference.last_id), subscription }
    }

    /// Often to just before or just at the next deadline, where mistakes are.
    pub(super) fn choose_wait_millis(&mut self) -> u64 {
        let model = &self.reference.model;
        let to_deadline = model.next_deadline().map(|deadline| deadline.millis_since(model.now));
        match (self.random.u8(..20), to_deadline) {
            (0, _) => self.random.u64(..100_000),
            (1..5, Some(millis)) => millis.saturating_sub(1),
            (5..14, Some(millis)) => millis,
            _ => self.random.u64(..300),
        }
    }

    fn some_queue(&mut self) -> Option<Name> {
        let names: Vec<_> = self.reference.model.queues.keys().copied().collect();
        (!names.is_empty()).then(|| self.pick(&names))
    }

    fn some_exchange(&mut self) -> Option<Name> {
        let names: Vec<_> = self.reference.model.exchanges.iter().copied().collect();
        (!names.is_empty()).then(|| self.pick(&names))
    }

    fn declare_some(&mut self) -> Operation {
        let queue = self.pick(&QUEUES);
        if let Some(known) = self.reference.model.queues.get(queue) {
            let (rules, paused) = (known.rules.clone(), known.paused);
            return Operation::Declare { queue, rules, paused: Some(!paused && self.one_in(3)) };
        }
        let dead_letters = match self.random.u8(..6) {
            0 | 1 => None,
            2 | 3 => Some(("", Some(self.pick(&QUEUES)))),
            _ => Some((self.pick(&EXCHANGES), self.one_in(2).then(|| self.pick(&QUEUES)))),
        };
        let typical_bytes = (self.setup.max_stamps * STAMP_BYTES / 2) as u64;
        let rules = Rules {
            durable: !self.one_in(6),
            unused_millis: self.one_in(8).then(|| self.pick(&[500, 20_000])),
            dead_letters,
            ..Rules::choose(&mut self.random, 1, typical_bytes)
        };
        Operation::Declare { queue, rules, paused: self.one_in(20).then_some(true) }
    }

    fn change_routing(&mut self, queue: Name) -> Operation {
        let Some(exchange) = self.some_exchange().filter(|_| !self.one_in(4)) else {
            return Operation::DeclareExchange(self.pick(&EXCHANGES));
        };
        if self.one_in(20) {
            return Operation::DeleteExchange(exchange);
        }
        let key = match exchange {
            "topic" => self.pick(&FILTERS),
            "headers" => self.pick(&COLORS),
            "hash" => self.pick(&["1", "3"]),
            _ => self.pick(&QUEUES),
        };
        let to = self.some_exchange().filter(|_| self.one_in(4)).unwrap_or(queue);
        let binding = Binding { exchange, to, key };
        match self.reference.model.bindings.contains(&binding) {
            true => Operation::Unbind(binding),
            false => Operation::Bind(binding),
        }
    }

    fn settle_some(&mut self, client: ConnectionId) -> Operation {
        use Outcome::*;
        let held = &self.reference.model.channels[&client].unacknowledged;
        let first = self.random.usize(..held.len());
        let tags: Vec<_> = held.keys().copied().skip(first).collect();
        let count = self.pick(&[1, 1, 1, 3, usize::MAX]).min(tags.len());
        let outcome = self.pick(&[
            Acknowledge,
            Acknowledge,
            Requeue,
            Requeue,
            Requeue,
            Reject,
            Reject,
            Release,
        ]);
        Operation::Settle { tags: tags[..count].into(), outcome, in_transaction: self.one_in(4) }
    }

    fn some_notes(&mut self, queue: Name) -> Vec<Note> {
        let has_room = !self.reference.model.queues[queue].rules.has_limit();
        if has_room && self.one_in(5) && std::mem::take(&mut self.reference.has_large_transaction) {
            // More than a turn's messages, or more than a batch's bytes.
            let (count, stamps) = self.pick(&[(1100, 1), (4, 30_000)]);
            let note = |_| {
                let mut note = Note { stamps, exchange: String::new(), ..self.some_note(queue) };
                note.envelope.persistent = true;
                note
            };
            return (0..count).map(note).collect();
        }
        let count = self.random.usize(1..6);
        (0..count).filter_map(|_| self.some_queue().map(|queue| self.some_note(queue))).collect()
    }

    fn some_note(&mut self, queue: Name) -> Note {
        let now = self.reference.model.now;
        let due = self.one_in(8).then(|| now.plus_millis(self.random.u64(..3000)));
        let envelope = Envelope {
            persistent: self.random.u8(..100) < self.setup.persistent_percent,
            priority: self.pick(&[0, 0, 1, 2, 9]),
            arrived: now,
            expires: self
                .one_in(8)
                .then(|| due.unwrap_or(now).plus_millis(self.pick(&[0, 30, 900, 9000]))),
            due,
            group: self.one_in(2).then(|| GroupId(self.random.u64(..3))),
            duplicate_id: self.one_in(5).then(|| DuplicateId::of(&[self.random.u8(..6)])),
            ..Envelope::default()
        };
        self.reference.last_id += 1;
        Note {
            serial: self.reference.last_id as usize,
            stamps: self.random.usize(1..=self.setup.max_stamps),
            exchange: self.some_exchange().filter(|_| self.one_in(3)).unwrap_or("").into(),
            key: queue.into(),
            copy_key: self.one_in(10).then(|| (self.pick(&QUEUES).into(), self.random.bool())),
            color: self.pick(&COLORS).into(),
            envelope,
            deaths: Vec::new(),
        }
    }
}
