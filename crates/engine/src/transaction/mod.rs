//! Transactions. Each has a nameless queue of its own, by whose key it goes. What it sends waits
//! there like any transient backlog, so it spills to disk and needs no undoing.

mod commit;
mod moves;
mod prepared;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::{
    DeliveryTag, Error, IdSet, IfUnroutable, Message, MessageId, Outcome, Tags, TransactionId,
};

use self::commit::{Commit, Goal};
pub use self::prepared::Prepared;
use crate::arguments::QueueRules;
use crate::queue::{Purpose, Queue, Warm};
use crate::unacked::InFlight;
use crate::{ChannelKey, Engine, QueueKey};

#[derive(Default)]
pub struct Transaction {
    /// Its messages that are not simply discarded if no queue takes them, by what is done instead.
    if_unroutable: Vec<(IfUnroutable, IdSet)>,
    /// Its messages that enter one queue, whatever their address, and the ids that they have had.
    targets: BTreeMap<MessageId, (QueueKey, MessageId)>,
    /// The queues from which it is moving grouped messages.
    held_up: BTreeSet<QueueKey>,
    size_bytes: u64,
    /// Its messages, once for each queue that they would enter, and its settlements.
    entries: u64,
    settled: Vec<Settled>,
    commit: Option<Commit>,
}

struct Settled {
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
    ) -> Result<(), Error> {
        // A bad address is an error now, although the route that counts is the one at the commit.
        self.route_as_asked(channel, &message, if_unroutable)?;
        if !self.cx.memory.can_hold_transient() {
            return self.refuse_for_space(channel, false);
        }
        let key = self.transaction(channel, id)?;
        let id = self.hold(key, message, self.route.queues.len().max(1))?;
        self.transactions[key].note_if_unroutable(id, if_unroutable);
        Ok(())
    }

    /// Keeps a message that is to enter so many queues until the commit.
    fn hold(&mut self, key: QueueKey, message: Message, queues: usize) -> Result<MessageId, Error> {
        let transaction = &mut self.transactions[key];
        transaction.size_bytes += message.body().len() as u64 + message.head().len() as u64;
        transaction.entries += queues as u64;
        self.check_transaction_size(key)?;

        let id = self.cx.log.mint_message_id();
        let (backlog, warm) =
            (&mut self.queues[key].backlog, Warm { message, journaled: false, awaits_sync: false });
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
            transaction.settled.push(Settled { tag, delivery, outcome });
        });
        taken.map_err(Error::UnknownDeliveryTag)?;
        self.check_transaction_size(key)
    }

    pub(crate) fn rollback(&mut self, channel: ChannelKey, id: TransactionId) {
        if let Some(key) = self.channels[channel].transactions.remove(&id) {
            self.abandon(channel, key);
            self.check_consumer_timeouts_soon(channel);
        }
    }

    /// Rolls back what a closing channel has open or is committing.
    pub(crate) fn abandon_transactions(&mut self, channel: ChannelKey) {
        for key in std::mem::take(&mut self.channels[channel].transactions).into_values() {
            self.abandon(channel, key);
        }
        if let Some(key) = self.channels[channel].committing.take()
            && self.stop_commit(key)
        {
            self.abandon(channel, key);
        }
    }

    fn abandon(&mut self, channel: ChannelKey, key: QueueKey) {
        if self.transactions[key].targets.is_empty() {
            self.trace_rollback(channel, key);
        }
        let (delivered, moving): (Vec<_>, Vec<_>) =
            self.end_transaction(key).settled.into_iter().partition(Settled::was_delivered);
        let delivered = delivered.into_iter().map(|settled| (settled.tag, settled.delivery));
        self.channels[channel].unacked.put_back(delivered);
        for settled in moving {
            self.conclude(settled.delivery, Outcome::Release);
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

    /// Begins it, if this is its first use.
    fn transaction(&mut self, channel: ChannelKey, id: TransactionId) -> Result<QueueKey, Error> {
        let open = &mut self.channels[channel].transactions;
        if let Some(&key) = open.get(&id) {
            return Ok(key);
        }
        let limit = self.config.limits.max_transactions_per_channel;
        if !limit.allows(open.len() as u64 + 1) {
            return Err(Error::TooMany { what: "open transactions", limit });
        }
        let queue = Queue::new(Arc::default(), QueueRules::default(), None, self.cx.now);
        let key = self.queues.insert(Box::new(Queue { purpose: Purpose::Transaction, ..queue }));
        self.transactions.insert(key, Transaction::default());
        open.insert(id, key);
        self.channels[channel].transacts = true;
        Ok(key)
    }

    fn check_transaction_size(&self, key: QueueKey) -> Result<(), Error> {
        let (transaction, limits) = (&self.transactions[key], &self.config.limits);
        for (what, amount, limit) in [
            ("bytes in one transaction", transaction.size_bytes, limits.max_transaction_bytes),
            ("entries in one transaction", transaction.entries, limits.max_transaction_entries),
        ] {
            if !limit.allows(amount) {
                return Err(Error::TooMany { what, limit });
            }
        }
        Ok(())
    }
}
