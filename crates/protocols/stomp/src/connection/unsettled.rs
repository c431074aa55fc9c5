//! The messages that a client has been sent and has yet to ACK or NACK. The engine bounds their
//! number, by `max_unacknowledged_per_channel`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use waybill_model::{ConsumerId, DeliveryTag, MessageId};

#[derive(Clone, Copy)]
pub struct Held {
    pub consumer: ConsumerId,
    pub tag: DeliveryTag,
    pub message: MessageId,
}

#[derive(Default)]
pub struct Unsettled {
    by_tag: BTreeMap<(ConsumerId, DeliveryTag), MessageId>,
    /// Kept from the first time that an ACK names a message and not a delivery.
    by_message: Option<BTreeMap<(MessageId, ConsumerId), DeliveryTag>>,
}

impl Unsettled {
    #[inline]
    pub fn insert(&mut self, Held { consumer, tag, message }: Held) {
        self.by_tag.insert((consumer, tag), message);
        if let Some(by_message) = &mut self.by_message {
            by_message.insert((message, consumer), tag);
        }
    }

    #[inline]
    pub fn contains(&self, consumer: ConsumerId, tag: DeliveryTag) -> bool {
        self.by_tag.contains_key(&(consumer, tag))
    }

    /// Without a consumer, the delivery that came first of those that have this message.
    pub fn find(
        &mut self,
        message: MessageId,
        consumer: Option<ConsumerId>,
    ) -> Option<(ConsumerId, DeliveryTag)> {
        let (first, last) = consumer.map_or((ConsumerId(0), ConsumerId(u64::MAX)), |it| (it, it));
        let by_message = self.by_message.get_or_insert_with(|| {
            self.by_tag.iter().map(|(&(consumer, tag), &id)| ((id, consumer), tag)).collect()
        });
        let copies = by_message.range((message, first)..=(message, last));
        copies.map(|(&(_, consumer), &tag)| (consumer, tag)).min_by_key(|&(_, tag)| tag)
    }

    #[inline]
    pub fn are_all_of(&self, consumer: ConsumerId) -> bool {
        let ends = [self.by_tag.first_key_value(), self.by_tag.last_key_value()];
        ends.into_iter().flatten().all(|(key, _)| key.0 == consumer)
    }

    #[inline]
    pub fn take(
        &mut self,
        consumer: ConsumerId,
        tags: RangeInclusive<DeliveryTag>,
        mut each: impl FnMut(Held),
    ) {
        let range = (consumer, *tags.start())..=(consumer, *tags.end());
        for ((_, tag), message) in self.by_tag.extract_if(range, |_, _| true) {
            if let Some(by_message) = &mut self.by_message {
                by_message.remove(&(message, consumer));
            }
            each(Held { consumer, tag, message });
        }
    }
}
