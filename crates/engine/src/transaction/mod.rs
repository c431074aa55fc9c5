//! Transactions. Each has a nameless queue of its own, by whose key it goes. What it sends waits
//! there like any transient backlog, so it spills to disk and needs no undoing.

mod commit;
mod lost;
mod moves;
mod prepared;
mod shared;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::{
    Confirm, DeliveryTag, Error, IdSet, IfUnroutable, LogIndex, Message, MessageId, Outcome, Tags,
    TransactionId,
};

pub use self::commit::Demand;
use self::commit::{Commit, Goal, add_demand};
pub use self::prepared::Prepared;
use self::shared::SharedKey;
pub use self::shared::{Memberships, Sharing};
use crate::arguments::QueueRules;
use crate::queue::{Backing, Purpose, Queue, Warm};
use crate::unacked::InFlight;
use crate::{ChannelKey, ConnectionKey, Engine, QueueKey};

#[derive(Default)]
pub struct Transaction {
    /// Its messages that are not simply discarded if no queue takes them, by what is done instead.
    if_unroutable: Vec<(IfUnroutable, IdSet)>,
    /// Its messages that enter one queue, whatever their address, and the ids that they have had.
    targets: BTreeMap<MessageId, (QueueKey, MessageId)>,
    /// The queues from which it is moving grouped messages.
    held_up: BTreeSet<QueueKey>,
    /// Of the messages whose room has been checked as they came. The commit checks all again.
    demand: Demand,
    size_bytes: u64,
    /// Its messages, once for each queue that they would enter, and its settlements.
    entries: u64,
    settled: Vec<Settled>,
    commit: Option<Commit>,
    shared: Option<SharedKey>,
}

struct Settled {
    /// It may have closed since.
    channel: ChannelKey,
    tag: DeliveryTag,
    delivery: InFlight,
    outcome: Outcome,
}

impl Settled {
    fn was_delivered(&self) -> bool {
        !matches!(self.outcome, Outcome::Move | Outcome::Discard)
    }
}

impl Transaction {
    fn note_if_unroutable(&mut self, id: MessageId, wish: IfUnroutable) {
        if wish == IfUnroutable::Discard {
            return;
        }
        let known = self.if_unroutable.iter().position(|(other, _)| *other == wish);
        let position = known.unwrap_or_else(|| {
            self.if_unroutable.push((wish, IdSet::default()));
            self.if_unroutable.len() - 1
        });
        self.if_unroutable[position].1.insert(id);
    }

    fn if_unroutable(&self, id: MessageId) -> IfUnroutable {
        let noted = self.if_unroutable.iter().find(|(_, ids)| ids.contains(id));
        noted.map_or(IfUnroutable::Discard, |(wish, _)| *wish)
    }

    pub fn deliveries(&self) -> impl Iterator<Item = &InFlight> {
        self.settled.iter().map(|settled| &settled.delivery)
    }

    pub fn deliveries_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut InFlight> {
        self.settled.iter_mut().map(|settled| &mut settled.delivery)
    }
}

impl Engine {
    pub(crate) fn publish_in(
        &mut self,
        channel: ChannelKey,
        id: TransactionId,
        message: Message,
        if_unroutable: IfUnroutable,
        confirm: Confirm,
    ) -> Result<(), Error> {
        let checks_room = self.channels[channel].refuses_singly;
        // A bad address is an error now, although the route that counts is the one at the commit.
        self.route_as_asked(channel, &message, if_unroutable)?;
        if checks_room && self.make_room_for(&message) {
            self.route_as_asked(channel, &message, if_unroutable)?;
        }
        if !self.cx.memory.can_hold_transient() {
            return self.refuse_for_space(channel, false);
        }
        let key = self.transaction(channel, id)?;
        if checks_room {
            // Nothing is reserved, so others may still take the room before the commit.
            let ahead = self.transactions[key].demand.clone();
            self.check_room_in_all(&message, self.channels[channel].connection, &ahead)?;
        }
        let body_bytes = message.body().len();
        let id = self.hold(key, message, self.route.queues.len().max(1))?;
        if checks_room && self.route.may_refuse {
            for &queue in &self.route.queues {
                add_demand(&mut self.transactions[key].demand, queue, body_bytes as u32);
            }
        }
        self.transactions[key].note_if_unroutable(id, if_unroutable);
        if confirm.is_answered() {
            self.outbox.confirm(&mut self.channels[channel].address, LogIndex(0));
        }
        Ok(())
    }

    /// Keeps a message that is to enter so many queues until the commit. An error changes nothing.
    fn hold(&mut self, key: QueueKey, message: Message, queues: usize) -> Result<MessageId, Error> {
        let transaction = &self.transactions[key];
        let size_bytes =
            transaction.size_bytes + (message.body().len() + message.head().len()) as u64;
        let entries = transaction.entries + queues as u64;
        self.check_size(size_bytes, entries)?;
        let transaction = &mut self.transactions[key];
        (transaction.size_bytes, transaction.entries) = (size_bytes, entries);

        let id = self.cx.log.mint_message_id();
        let (backlog, warm) =
            (&mut self.queues[key].backlog, Warm { message, backing: Backing::Nothing });
        backlog.store.push(id, warm, true, &mut self.cx.memory);
        backlog.ready.insert((0, id));
        Ok(id)
    }

    pub(crate) fn settle_in(
        &mut self,
        channel: ChannelKey,
        id: TransactionId,
        tags: Tags,
        outcome: Outcome,
    ) -> Result<(), Error> {
        let key = self.transaction(channel, id)?;
        let transaction = &mut self.transactions[key];
        let taken = self.channels[channel].unacked.take(tags, |tag, delivery| {
            transaction.entries += 1;
            transaction.settled.push(Settled { channel, tag, delivery, outcome });
        });
        taken.map_err(Error::UnknownDeliveryTag)?;
        self.check_transaction_size(key)
    }

    pub(crate) fn rollback(&mut self, channel: ChannelKey, id: TransactionId) {
        let connection = self.channels[channel].connection;
        match self.channels[channel].transactions.remove(&id) {
            Some(key) => self.abandon(connection, key),
            None => self.leave_shared(connection, id),
        }
    }

    /// Rolls back what a closing channel has open or is committing.
    pub(crate) fn abandon_transactions(&mut self, channel: ChannelKey) {
        for key in std::mem::take(&mut self.channels[channel].transactions).into_values() {
            self.abandon(self.channels[channel].connection, key);
        }
        self.abandon_commit(channel);
    }

    fn abandon_commit(&mut self, channel: ChannelKey) {
        if let Some(key) = self.channels[channel].committing.take()
            && self.stop_commit(key)
        {
            let connection = self.channels[channel].connection;
            self.dissolve(self.transactions[key].shared, Some(connection), true);
            self.abandon(connection, key);
        }
    }

    fn abandon(&mut self, sender: ConnectionKey, key: QueueKey) {
        if self.transactions[key].targets.is_empty() {
            self.trace_rollback(sender, key);
        }
        let settled = self.end_transaction(key).settled;
        self.unsettle(settled);
    }

    /// Gives deliveries back to their channels, or to their queues if those have closed.
    fn unsettle(&mut self, settled: Vec<Settled>) {
        let mut by_channel = BTreeMap::<_, Vec<_>>::new();
        for settled in settled {
            if !settled.was_delivered() {
                self.conclude(settled.delivery, Outcome::Release);
            } else if self.channels.contains_key(settled.channel) {
                let delivery = InFlight { redelivered: true, ..settled.delivery };
                by_channel.entry(settled.channel).or_default().push((settled.tag, delivery));
            } else {
                self.conclude(settled.delivery, self.outcome_of_loss());
            }
        }
        for (channel, deliveries) in by_channel {
            self.channels[channel].unacked.put_back(deliveries.into_iter());
            self.check_consumer_timeouts_soon(channel);
        }
    }

    fn end_transaction(&mut self, key: QueueKey) -> Transaction {
        let transaction = self.transactions.remove(key).expect("a transaction ends once");
        self.leave_commit_line(key);
        self.destroy_queue(key);
        for &source in &transaction.held_up {
            self.queues.get_mut(source).into_iter().for_each(|queue| queue.moves_of_groups -= 1);
            self.schedule_queue(source);
        }
        transaction
    }

    /// Begins it, if this is its first use and it is not shared.
    fn transaction(&mut self, channel: ChannelKey, id: TransactionId) -> Result<QueueKey, Error> {
        self.channels[channel].transacts = true;
        if let Some(work) = self.shared_work(self.channels[channel].connection, id) {
            return work;
        }
        let open = &self.channels[channel].transactions;
        if let Some(&key) = open.get(&id) {
            return Ok(key);
        }
        self.check_room_for_transaction(open.len())?;
        let key = self.new_transaction();
        self.channels[channel].transactions.insert(id, key);
        Ok(key)
    }

    fn new_transaction(&mut self) -> QueueKey {
        let queue = Queue::new(Arc::default(), QueueRules::default(), None, self.cx.now);
        let key = self.queues.insert(Box::new(Queue { purpose: Purpose::Transaction, ..queue }));
        self.transactions.insert(key, Transaction::default());
        key
    }

    fn check_room_for_transaction(&self, open: usize) -> Result<(), Error> {
        let limit = self.config.limits.max_transactions_per_channel;
        if !limit.allows(open as u64 + 1) {
            return Err(Error::TooMany { what: "open transactions", limit });
        }
        Ok(())
    }

    /// Takes a transaction out of use, for its commit or its preparation.
    fn close_transaction(
        &mut self,
        channel: ChannelKey,
        id: TransactionId,
    ) -> Result<QueueKey, Error> {
        if let Some(shared) = self.membership(self.channels[channel].connection, id) {
            return self.close_shared(channel, shared);
        }
        let key = self.transaction(channel, id)?;
        self.channels[channel].transactions.remove(&id);
        Ok(key)
    }

    fn check_transaction_size(&self, key: QueueKey) -> Result<(), Error> {
        self.check_size(self.transactions[key].size_bytes, self.transactions[key].entries)
    }

    fn check_size(&self, size_bytes: u64, entries: u64) -> Result<(), Error> {
        let limits = &self.config.limits;
        for (what, amount, limit) in [
            ("bytes in one transaction", size_bytes, limits.max_transaction_bytes),
            ("entries in one transaction", entries, limits.max_transaction_entries),
        ] {
            if !limit.allows(amount) {
                return Err(Error::TooMany { what, limit });
            }
        }
        Ok(())
    }
}
