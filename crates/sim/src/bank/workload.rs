//! What the tellers do.

use waybill_model::{
    BranchStep, Command, DeliveryTag, DuplicateId, Envelope, GroupId, IfUnroutable, MessageBuilder,
    Outcome, Prefetch, Request, Tags, TransactionId,
};

use super::books::{ActionId, Books, Fate, Name, Transfer};
use super::teller::{Awaited, CHANNEL, CONSUMER, Teller, branch_of};
use super::{DEAD, FALLBACK, WORK};
use crate::body::{Serial, body};
use crate::rules::Overflow;
use crate::run::Run;
use crate::subscription::{COLORS, Subscription};
use crate::{FORMAT, Reached};

const TRANSACTION: TransactionId = TransactionId(1);

pub struct Actor<'a> {
    pub run: &'a mut Run<Books>,
    pub teller: &'a mut Teller,
}

impl Actor<'_> {
    pub fn open(&mut self, prefetch: u32) {
        self.ask(Request::OpenChannel);
        self.ask(Request::SetPrefetch(Prefetch::EachConsumer(prefetch)));
        // A crash may have come between a deletion and the next declaration.
        for name in WORK.into_iter().chain([DEAD, FALLBACK]) {
            self.declare(name, None);
        }
    }

    pub fn consume(&mut self, queue: Name, subscription: Subscription) {
        (self.teller.queue, self.teller.subscription, self.teller.is_consuming) =
            (queue, subscription, true);
        self.teller.deletions = self.run.reference.deletions(queue);
        self.ask(Request::Consume(subscription.to_consume(CONSUMER, queue)));
    }

    pub fn declare(&mut self, name: Name, paused: Option<bool>) {
        self.ask(Request::DeclareQueue(self.run.reference.queues[name].to_spec(name, paused)));
    }

    pub fn work(&mut self) {
        let queue = self.run.pick(&WORK);
        if self.teller.is_waiting() {
            return if self.run.one_in(20) {
                self.teller.close()
            };
        }
        match self.run.random.u16(..1000) {
            0..200 => (0..self.run.random.u8(1..5)).for_each(|_| self.publish_one(queue)),
            200..240 => self.resend(),
            240..440 => self.transact(),
            440..470 => self.list_branches(),
            470..540 => self.decide_some(),
            540..555 => {
                let paused = self.run.one_in(4);
                self.declare(queue, Some(paused));
            }
            555..559 => self.clear(),
            559..580 => self.teller.close(),
            580..650 if !self.teller.is_consuming => self.teller.close(),
            _ => {
                for (tag, serial, outcome) in self.some_settlements() {
                    self.settle(tag, serial, outcome);
                }
            }
        }
    }

    pub fn acknowledge_all(&mut self) {
        for (tag, (serial, _)) in std::mem::take(&mut self.teller.held) {
            self.settle(tag, serial, Outcome::Acknowledge);
        }
    }

    pub fn list_branches(&mut self) {
        let fates = self.run.reference.actions.iter().map(|action| action.fate).collect();
        self.teller.request(Request::ListPrepared, Awaited::List(fates));
    }

    pub fn decide_some(&mut self) {
        let prepared = self.run.reference.with_fate(|fate| fate == Fate::Prepared);
        if prepared.is_empty() {
            return;
        }
        let id = self.run.pick(&prepared);
        let (branch, fate) = (branch_of(id), &mut self.run.reference.actions[id].fate);
        if self.run.random.u8(..3) > 0 {
            *fate = Fate::CommittingPrepared;
            self.teller.request(Request::CommitPrepared { branch }, Awaited::CommitPrepared(id));
        } else {
            *fate = Fate::RollingBack;
            let rollback = Request::Branch { name: branch, step: BranchStep::Rollback };
            self.teller.request(rollback, Awaited::RollbackPrepared(id));
        }
    }

    /// Rejects all that it holds first, so that dead letters are on their way.
    fn clear(&mut self) {
        let (queue, name) = (self.teller.queue, self.teller.queue.to_owned());
        if !WORK.contains(&queue) {
            return;
        }
        for (tag, (serial, _)) in std::mem::take(&mut self.teller.held) {
            self.run.tally.add(Reached::ClearedWithDeadLetters);
            self.settle(tag, serial, Outcome::Reject);
        }
        self.run.reference.clear(queue);
        if self.run.random.bool() {
            return self.ask(Request::PurgeQueue { name });
        }
        self.run.reference.delete(queue);
        self.ask(Request::DeleteQueue { name, if_unused: false, if_empty: false });
        self.declare(queue, None);
    }

    fn transact(&mut self) {
        let choice = self.run.random.u8(..10);
        let fate = match choice {
            0 => Fate::Undone,
            1..4 => Fate::Preparing,
            _ => Fate::Unknown,
        };
        let (id, transaction) = (self.run.reference.begin(fate), Some(TRANSACTION));
        for (tag, serial, outcome) in if choice == 0 { Vec::new() } else { self.some_settlements() }
        {
            if outcome == Outcome::Acknowledge {
                self.run.reference.take(id, serial);
            }
            self.teller.commands.push(Command::Settle {
                channel: CHANNEL,
                tags: Tags::One(tag),
                outcome,
                transaction,
            });
        }
        let (count, stamps) = match self.run.one_in(10)
            && std::mem::take(&mut self.run.reference.has_large_transaction)
        {
            true => self.run.pick(&[(1100, Some(1)), (4, Some(30_000))]),
            false => (self.run.random.usize(..7), None),
        };
        for _ in 0..count {
            let queue = self.run.pick(&WORK);
            let serial = self.new_transfer(queue, id, stamps, false);
            self.publish(serial, transaction);
        }
        match choice {
            0 => self.teller.request(Request::Rollback(TRANSACTION), Awaited::Rollback),
            1..4 => self.teller.request(
                Request::Prepare { transaction: TRANSACTION, branch: branch_of(id) },
                Awaited::Prepare(id),
            ),
            _ => self.teller.request(Request::Commit(TRANSACTION), Awaited::Commit(id)),
        }
    }

    fn publish_one(&mut self, queue: Name) {
        // A refused message that lives on as a dead letter has not spent its id.
        let may_repeat = self.run.reference.queues[queue].overflow != Overflow::RefuseAndDeadLetter;
        let (id, has_id) =
            (self.run.reference.begin(Fate::Unknown), may_repeat && self.run.one_in(4));
        let serial = self.new_transfer(queue, id, None, has_id);
        self.run.reference.repeatable.extend(has_id.then_some(serial));
        self.publish(serial, None);
    }

    fn resend(&mut self) {
        let books = &mut self.run.reference;
        let Some(&serial) = books.repeatable.iter().nth_back(self.run.random.usize(..8)) else {
            return;
        };
        let fate = &mut books.actions[books.transfers[serial].put].fate;
        if *fate == Fate::Undone {
            *fate = Fate::Unknown;
        }
        self.run.tally.add(Reached::Resent);
        self.publish(serial, None);
    }

    fn publish(&mut self, serial: Serial, transaction: Option<TransactionId>) {
        let (message, confirm) =
            (self.run.reference.transfers[serial].message.clone(), transaction.is_none());
        self.teller.unconfirmed.extend(confirm.then_some(serial));
        self.teller.commands.push(Command::Publish {
            channel: CHANNEL,
            message,
            if_unroutable: IfUnroutable::Discard,
            confirm: confirm.into(),
            transaction,
        });
    }

    fn new_transfer(
        &mut self,
        home: Name,
        put: ActionId,
        stamps: Option<usize>,
        has_id: bool,
    ) -> Serial {
        let run = &mut *self.run;
        let (serial, now) = (run.reference.transfers.len(), run.now);
        let due = run.one_in(8).then(|| now.plus_millis(run.random.u64(..5000)));
        let envelope = Envelope {
            persistent: has_id || run.random.u8(..100) < run.setup.persistent_percent,
            priority: run.pick(&[0, 0, 1, 2]),
            arrived: now,
            expires: run.one_in(10).then(|| due.unwrap_or(now).plus_millis(run.random.u64(..3000))),
            due,
            group: (!run.one_in(3)).then(|| GroupId(2 * self.teller.desk + run.random.u64(..2))),
            duplicate_id: has_id.then(|| DuplicateId::of(&serial.to_le_bytes())),
            ..Envelope::default()
        };
        let stamps = stamps.unwrap_or_else(|| run.random.usize(1..=run.setup.max_stamps));
        let message = MessageBuilder::default()
            .begin(FORMAT, b"", home.as_bytes())
            .head(envelope, run.pick(&COLORS).as_bytes())
            .body(&body(serial, stamps))
            .finish();
        let action = &mut run.reference.actions[put];
        action.puts.push(serial);
        let is_in_order = due.is_none() && !has_id && action.fate != Fate::Preparing;
        run.reference.transfers.push(Transfer {
            message,
            home,
            put,
            take: None,
            is_in_order,
            is_lost: false,
            may_be_cleared: false,
            has_died: false,
            progress: (0, 0),
        });
        serial
    }

    fn some_settlements(&mut self) -> Vec<(DeliveryTag, Serial, Outcome)> {
        use Outcome::*;
        // Without a dead-letter exchange, a reject would be one more way for a message to end.
        let choices = if WORK.contains(&self.teller.queue) { 5 } else { 4 };
        let mut settlements = Vec::new();
        for (tag, held) in std::mem::take(&mut self.teller.held) {
            if self.run.one_in(3) {
                self.teller.held.insert(tag, held);
            } else {
                let outcome = self
                    .run
                    .pick(&[Acknowledge, Acknowledge, Acknowledge, Requeue, Reject][..choices]);
                settlements.push((tag, held.0, outcome));
            }
        }
        settlements
    }

    fn settle(&mut self, tag: DeliveryTag, serial: Serial, outcome: Outcome) {
        let books = &mut self.run.reference;
        if outcome == Outcome::Acknowledge {
            let id = books.begin(Fate::Unsynced);
            books.take(id, serial);
            self.teller.unsynced.push(id);
        } else if outcome == Outcome::Reject {
            let queue = self.teller.queue;
            books.transfers[serial].has_died =
                books.sends_dead_away(queue) && books.deletions(queue) == self.teller.deletions;
        }
        self.teller.commands.push(Command::Settle {
            channel: CHANNEL,
            tags: Tags::One(tag),
            outcome,
            transaction: None,
        });
    }

    fn ask(&mut self, request: Request) {
        self.teller.request(request, Awaited::Anything);
    }
}
