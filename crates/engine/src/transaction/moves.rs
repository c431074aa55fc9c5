//! An operator's move: a transaction that settles messages which were never delivered, and sends
//! each on to one queue.

use waybill_model::trail::{Deed, Party};
use waybill_model::{DeliveryTag, Error, Message, MessageId, Move, Moved, Outcome, Reply};

use super::Settled;
use crate::log::Mention;
use crate::queue::{Purpose, Warm};
use crate::unacked::{InFlight, Kept, Terms};
use crate::{ChannelKey, Engine, QueueKey};

impl Engine {
    pub(crate) fn move_in(&mut self, channel: ChannelKey, wanted: Move) -> Result<Reply, Error> {
        let connection = self.channels[channel].connection;
        let source = self.accessible_queue(connection, &wanted.queue)?;
        self.refuse_for_stream("moving messages out", source)?;
        if !self.cx.memory.can_hold_transient() && wanted.messages.iter().any(|it| it.to.is_some())
        {
            return Err(Error::DiskFull);
        }
        let key = self.transaction(channel, wanted.transaction)?;
        self.schedule_queue(source);
        let (mut messages, mut operator) = (0, Mention::default());
        for Moved { id, message, to } in wanted.messages {
            let to = to.map(|(queue, copy)| Ok((self.accessible_queue(connection, &queue)?, copy)));
            let to = to.transpose()?;
            let has_group = message.envelope().group.is_some();
            let Some(delivery) = self.seize(source, id, message) else { continue };
            let (queue, cx) = (&mut self.queues[source], &mut self.cx);
            if has_group && self.transactions[key].held_up.insert(source) {
                queue.moves_of_groups += 1;
            }
            if queue.begin_step(delivery.is_journaled(), cx) {
                let (client, reason) =
                    (&self.connections[connection].client, wanted.reason.as_deref());
                let by = cx.log.tracer.name_party(&mut operator, || Party::new(client, reason));
                let deed = Deed::Seized { by, is_replay: wanted.is_replay };
                cx.log.tracer.add(&mut queue.mention, id, deed, cx.now);
            }
            let outcome = if to.is_some() { Outcome::Move } else { Outcome::Discard };
            let transaction = &mut self.transactions[key];
            transaction.entries += 1;
            transaction.settled.push(Settled { channel, tag: DeliveryTag(0), delivery, outcome });
            if let Some((target, copy)) = to {
                let held = self.hold(key, copy, 1)?;
                self.transactions[key].targets.insert(held, (target, id));
            }
            messages += 1;
        }
        self.check_transaction_size(key).map(|()| Reply::Removed { messages })
    }

    /// Puts a message in flight from wherever it waits. `None` if it has left, or is leaving.
    fn seize(&mut self, key: QueueKey, id: MessageId, message: Message) -> Option<InFlight> {
        let (queue, memory) = (&mut self.queues[key], &mut self.cx.memory);
        let (backlog, envelope) = (&mut queue.backlog, message.envelope());
        if envelope.due.is_some() || !backlog.withdraw(id) {
            return None;
        }
        backlog.store.take_loaded(vec![(id, message)], memory);
        let Warm { message, backing } = backlog.store.take(id, memory).expect("it is warm now");
        let journaled = backing.is_journaled();
        envelope.group.inspect(|&group| backlog.groups.forget(group, id, &mut backlog.ready));
        let (returns, size_bytes) = (backlog.take_past(id).1, message.body().len() as u32);
        queue.accounts.stop_waiting(journaled, size_bytes);
        queue.accounts.take_off(size_bytes);

        let expires = queue.rules.expiry_of(&envelope);
        let delivery = InFlight {
            id,
            queue: key,
            consumer: None,
            size_bytes,
            priority: queue.rules.priority_of(&envelope),
            redelivered: true,
            kept: if journaled { Kept::Journal } else { Kept::Memory(message) },
            terms: Terms { returns, expires, ..Terms::default() }.boxed(),
        };
        memory.cached_bytes += delivery.cached_bytes();
        Some(delivery)
    }

    pub(super) fn lead_to_target(&mut self, target: QueueKey) -> Result<(), Error> {
        self.check_target(target).map(|()| self.route.lead_to(target, &self.queues))
    }

    /// A move fails as a whole if a queue that it leads to has been deleted meanwhile.
    pub(super) fn check_targets(&self, key: QueueKey) -> Result<(), Error> {
        self.transactions[key].targets.values().try_for_each(|target| self.check_target(target.0))
    }

    fn check_target(&self, target: QueueKey) -> Result<(), Error> {
        if self.queues.get(target).is_none_or(|queue| queue.purpose == Purpose::Retired) {
            return Err(Error::invalid_argument("to", "that queue has been deleted"));
        }
        Ok(())
    }
}
