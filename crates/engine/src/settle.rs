//! Acknowledging, rejecting and requeueing deliveries.

use std::collections::BTreeMap;

use waybill_model::{Error, Outcome, Removal, Tags};

use crate::deliver::Obstacle;
use crate::unacked::{InFlight, Kept};
use crate::{ChannelKey, Engine, QueueKey};

impl Engine {
    pub(crate) fn settle(
        &mut self,
        key: ChannelKey,
        tags: Tags,
        outcome: Outcome,
    ) -> Result<(), Error> {
        let channel = &mut self.channels[key];
        let mut requeued = BTreeMap::<QueueKey, Vec<InFlight>>::new();
        let settle_one = |delivery: InFlight| {
            self.memory.cached_bytes -= delivery.cached_bytes();
            channel.prefetched -= u32::from(delivery.consumer.is_some());
            // A delivery outlives both its consumer and its queue.
            let Some(queue) = self.queues.get_mut(delivery.queue) else {
                // The queue's deletion stands in for the removal, so a close must wait for it.
                if matches!(delivery.kept, Kept::Journal) {
                    channel.last_write = channel.last_write.max(self.log.last_change_index());
                }
                return;
            };
            queue.in_flight -= 1;
            if let Some(key) = delivery.consumer
                && let Some(consumer) = self.consumers.get_mut(key)
            {
                consumer.prefetched -= 1;
                if consumer.obstacle == Some(Obstacle::OwnPrefetch) {
                    self.schedule.wake(key, consumer, queue);
                }
            }
            let why = match outcome {
                Outcome::Acknowledge => Removal::Acknowledged,
                Outcome::Reject => Removal::Rejected,
                Outcome::Requeue => {
                    return requeued.entry(delivery.queue).or_default().push(delivery);
                }
            };
            if matches!(delivery.kept, Kept::Spill) {
                queue.backlog.forget_spilled(delivery.id, &mut self.memory);
            }
            let journaled = matches!(delivery.kept, Kept::Journal);
            let size_bytes = delivery.size_bytes as usize;
            let index = queue.count_out(delivery.id, journaled, size_bytes, why, &mut self.log);
            channel.last_write = channel.last_write.max(index);
        };
        channel.unacked.take(tags, settle_one).map_err(Error::UnknownDeliveryTag)?;

        for (key, deliveries) in requeued {
            let queue = &mut self.queues[key];
            queue.backlog.requeue(deliveries, &mut self.memory);
            self.schedule.add(key, queue);
        }
        if !channel.stalled.is_empty() {
            let stalled = std::mem::take(&mut channel.stalled);
            self.wake_all(stalled);
        }
        Ok(())
    }

    pub(crate) fn requeue_all(&mut self, channel: ChannelKey) {
        self.settle(channel, Tags::All, Outcome::Requeue)
            .expect("no tag is named, so none is unknown");
    }
}
