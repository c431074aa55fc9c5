//! Acknowledging, rejecting and requeueing deliveries.

use std::sync::Arc;

use slotmap::SlotMap;
use waybill_model::{DeliveryTag, Error, GroupId, History, LogIndex, Operation, Outcome, Tags};

use crate::consume::Consumer;
use crate::hand_over::Obstacle;
use crate::queue::Purpose;
use crate::schedule::Schedule;
use crate::unacked::InFlight;
use crate::{ChannelKey, ConsumerKey, Context, Engine, QueueKey, Queues};

/// Dead letters can wait long for room. Those of one queue beyond these lose their cause.
const MAX_CAUSES: usize = 10_000;

/// A consumer remembers so many messages that it has shunned, even if they have left the queue.
const MIN_SHUNNED: u64 = 65_536;

/// The parts of the engine that a settlement touches, other than its channel.
struct Settler<'a> {
    queues: &'a mut Queues,
    consumers: &'a mut SlotMap<ConsumerKey, Consumer>,
    schedule: &'a mut Schedule,
    cx: &'a mut Context,
}

impl Settler<'_> {
    /// Returns whether the delivery had counted against a prefetch.
    #[inline]
    fn free_prefetch(&mut self, delivery: &mut InFlight) -> bool {
        let Some(key) = delivery.consumer.take() else { return false };
        // A delivery outlives both its consumer and its queue.
        if let Some(consumer) = self.consumers.get_mut(key) {
            consumer.prefetched -= 1;
            if consumer.obstacle == Some(Obstacle::OwnPrefetch) {
                self.schedule.wake(key, consumer, &mut self.queues[consumer.queue]);
            }
        }
        true
    }

    #[cold]
    fn let_go(&mut self, (key, group): (QueueKey, GroupId)) {
        if let Some(queue) =
            self.queues.get_mut(key).filter(|queue| queue.purpose != Purpose::Retired)
        {
            queue.backlog.groups.settle(group, &mut queue.backlog.ready);
            self.schedule.add(key, queue);
        }
    }

    #[inline(always)]
    fn conclude(&mut self, delivery: InFlight, outcome: Outcome) -> LogIndex {
        self.cx.memory.cached_bytes -= delivery.cached_bytes();
        if let Some(held) = delivery.terms.as_ref().and_then(|terms| terms.holds) {
            self.let_go(held);
        }
        let unreserved = delivery.erase_reservation(self.cx);
        let settled = match self
            .queues
            .get_mut(delivery.queue)
            .filter(|queue| queue.purpose != Purpose::Retired)
        {
            Some(queue) => {
                self.schedule.add(delivery.queue, queue);
                queue.settle(delivery, outcome, self.cx)
            }
            // The queue's deletion stands in for the removal, so a close must wait for it.
            None if delivery.is_journaled() => self.cx.log.last_change_index(),
            None => LogIndex(0),
        };
        settled.max(unreserved)
    }
}

impl Engine {
    pub(crate) fn settle(
        &mut self,
        key: ChannelKey,
        tags: Tags,
        outcome: Outcome,
    ) -> Result<(), Error> {
        // First, so that the queues that have waited for the channel come before the settled one's.
        self.wake_channel(key);
        let Self { connections, channels, queues, consumers, schedule, cx, .. } = self;
        let (channel, mut settler) =
            (&mut channels[key], Settler { queues, consumers, schedule, cx });
        let settle_one = |_, mut delivery: InFlight| {
            if outcome == Outcome::Sent
                && let Some(queue) = settler.queues.get_mut(delivery.queue)
            {
                queue.habits.note_sent(&connections[channel.connection].client, settler.cx.now);
            }
            channel.prefetched -= u32::from(settler.free_prefetch(&mut delivery));
            channel.last_write = channel.last_write.max(settler.conclude(delivery, outcome));
        };
        channel.unacked.take(tags, settle_one).map_err(Error::UnknownDeliveryTag)?;
        self.cx.log.seal_if_large();
        Ok(())
    }

    pub(crate) fn condemn(&mut self, key: ChannelKey, tags: Tags, outcome: Outcome, cause: &str) {
        let cause = Arc::<str>::from(&cause[..cause.floor_char_boundary(History::MAX_CAUSE_BYTES)]);
        let unacked = &self.channels[key].unacked;
        let named: Vec<_> = match tags {
            Tags::One(tag) => unacked.get(tag).into_iter().collect(),
            Tags::Through(last) => {
                unacked.iter().take_while(|it| it.0 <= last).map(|it| it.1).collect()
            }
            Tags::All => unacked.iter().map(|it| it.1).collect(),
        };
        let named: Vec<_> = named.iter().map(|delivery| (delivery.queue, delivery.id)).collect();
        if let Err(error) = self.settle(key, tags, outcome) {
            return self.fail_channel(key, Operation::Settle(outcome), error);
        }
        for (queue, id) in named {
            if let Some(queue) =
                self.queues.get_mut(queue).filter(|it| it.backlog.causes.len() < MAX_CAUSES)
            {
                queue.backlog.causes.insert(id, cause.clone());
            }
        }
    }

    pub(crate) fn shun(&mut self, channel: ChannelKey, tag: DeliveryTag) {
        let Some(delivery) = self.channels[channel].unacked.get(tag) else { return };
        let Some(consumer) = delivery.consumer.and_then(|key| self.consumers.get_mut(key)) else {
            return;
        };
        let (shunned, queue) =
            (consumer.shunned.get_or_insert_default(), &self.queues[consumer.queue]);
        let held = queue.backlog.store.len() + queue.accounts.in_flight;
        if shunned.len() > 2 * held + MIN_SHUNNED {
            // Another consumer has had most of them by now.
            **shunned = shunned.iter().filter(|&id| queue.backlog.store.contains(id)).collect();
        }
        shunned.insert(delivery.id);
    }

    /// It is not the messages' fault if the broker is stopping.
    pub(crate) fn outcome_of_loss(&self) -> Outcome {
        if self.stage.is_serving() { Outcome::Requeue } else { Outcome::Release }
    }

    pub(crate) fn requeue_all(&mut self, channel: ChannelKey) {
        self.settle(channel, Tags::All, self.outcome_of_loss())
            .expect("no tag is named, so none is unknown");
    }

    /// Deliveries that have left their channel's list stop counting against its prefetch.
    pub(crate) fn free_prefetch<'a>(
        &mut self,
        key: ChannelKey,
        deliveries: impl Iterator<Item = &'a mut InFlight>,
    ) {
        self.wake_channel(key);
        for delivery in deliveries {
            self.channels[key].prefetched -= u32::from(self.settler().free_prefetch(delivery));
            self.schedule_queue(delivery.queue);
        }
    }

    /// Settles a delivery that no channel has any more. Returns the index at which that is durable.
    pub(crate) fn conclude(&mut self, delivery: InFlight, outcome: Outcome) -> LogIndex {
        self.settler().conclude(delivery, outcome)
    }

    #[inline]
    pub(crate) fn wake_channel(&mut self, key: ChannelKey) {
        let stalled = &mut self.channels[key].stalled;
        if !stalled.is_empty() {
            let stalled = std::mem::take(stalled);
            self.wake_all(stalled);
        }
    }

    fn settler(&mut self) -> Settler<'_> {
        let Self { queues, consumers, schedule, cx, .. } = self;
        Settler { queues, consumers, schedule, cx }
    }
}
