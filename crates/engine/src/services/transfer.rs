//! A delivery that changes its queue while it stays in flight.

use waybill_model::trail::{Deed, Way};
use waybill_model::{DeliveryTag, Error, IdSet, LogIndex, Message, MessageId, Outcome};

use crate::enqueue::Sender;
use crate::unacked::{InFlight, Kept, Terms};
use crate::{ChannelKey, Engine, QueueKey};

impl Engine {
    /// Returns the copy's id, and the index at which the change is durable.
    pub(super) fn transfer(
        &mut self,
        channel: ChannelKey,
        tag: DeliveryTag,
        target: QueueKey,
        copy: Message,
    ) -> Result<(MessageId, LogIndex), Error> {
        let former =
            self.channels[channel].unacked.get(tag).ok_or(Error::UnknownDeliveryTag(tag))?;
        let sender = Sender::passing_on(former.id, Way::HandedOver);
        // It may use the reserve, as a dead letter does, or a full disk could never be drained.
        self.route.lead_to(target, &self.queues);
        if !self.fits_on_disk(&copy, self.cx.memory.disk_room.moved_bytes) {
            return Err(Error::DiskFull);
        }
        let (envelope, size_bytes) = (copy.envelope(), copy.body().len() as u32);
        let mut kept = Kept::Memory(copy.clone());
        let (id, stored_by) =
            self.store(copy, &envelope, sender, false, |_, queue, entry, cx, _| {
                queue.backlog.store.discard(&IdSet::from_iter([entry.id]), &mut cx.memory);
                queue.accounts.enter(entry.journaled, size_bytes);
                queue.accounts.stop_waiting(entry.journaled, size_bytes);
                queue.accounts.take_off(size_bytes);
                if entry.journaled {
                    kept = Kept::Journal;
                }
            });

        let original = self.channels[channel].unacked.replace(tag, |original| {
            let group = original.terms.as_mut().and_then(|terms| terms.group.take());
            let terms =
                Terms { holds: group.map(|group| (original.queue, group)), ..Terms::default() };
            let consumer = original.consumer.take();
            let copy = InFlight {
                id,
                queue: target,
                consumer,
                size_bytes,
                priority: 0,
                redelivered: true,
                kept,
                terms: terms.boxed(),
            };
            self.cx.memory.cached_bytes += copy.cached_bytes();
            copy
        });
        if let Some(queue) = self.queues.get_mut(original.queue) {
            queue.trace(original.id, original.is_journaled(), Deed::HandedOver, &mut self.cx);
        }
        Ok((id, stored_by.max(self.conclude(original, Outcome::Acknowledge))))
    }
}
