//! Deliveries that outlive their channel, for the protocols that resume them.
//!
//! A holder's unsettled deliveries stay in flight while it is away: their messages are in the
//! queue's store and in none of its sets. Each journaled one has an entry in a table, which is durable
//! before the delivery leaves, and goes in the batch that settles it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use waybill_model::service::{self, Entries, ServiceId};
use waybill_model::{
    Consume, Error, GroupId, HolderId, IdSet, LogIndex, MessageId, Outcome, QueueId, Tags, Time,
};

use crate::load::Reader;
use crate::queue::{Choice, Owner, Purpose, Queue, Taken};
use crate::unacked::{InFlight, Kept, Terms};
use crate::{ChannelKey, ConsumerKey, Context, Engine, QueueKey};

/// Each holder's, in the order in which it is to get them again.
pub type Reserved = BTreeMap<HolderId, VecDeque<InFlight>>;

/// A consumer's part.
pub struct Holder {
    pub id: HolderId,
    /// It gets no others, and no new message.
    only: Option<IdSet>,
}

/// Stored field by field, under the holder's and the message's ids.
#[derive(Serialize, Deserialize)]
struct Reservation {
    queue: QueueId,
    size_bytes: u32,
    priority: u8,
    expires: Option<Time>,
    group: Option<GroupId>,
}

impl InFlight {
    /// These two return the index at which the change is durable.
    #[inline(always)]
    pub fn record_reservation(&self, queue: &Queue, cx: &mut Context) -> LogIndex {
        let Terms { expires, group, .. } = self.terms.as_deref().copied().unwrap_or_default();
        let Self { size_bytes, priority, .. } = *self;
        let stored = |queue| Reservation { queue, size_bytes, priority, expires, group };
        self.set_entry(queue.durable_id.map(stored), cx)
    }

    #[inline(always)]
    pub fn erase_reservation(&self, cx: &mut Context) -> LogIndex {
        self.set_entry(None, cx)
    }

    /// Inlined, so that a delivery can stay in registers.
    #[inline(always)]
    fn set_entry(&self, reservation: Option<Reservation>, cx: &mut Context) -> LogIndex {
        let Some(holder) = self.holder().filter(|_| self.is_journaled()) else {
            return LogIndex(0);
        };
        let key = service::encode(&(holder, self.id));
        cx.log.set_entry(ServiceId::RESERVATIONS, key, reservation.as_ref().map(service::encode))
    }

    #[inline]
    fn holder(&self) -> Option<HolderId> {
        self.terms.as_ref()?.holder
    }
}

impl Queue {
    /// `None` if the holder is to be given a waiting message.
    pub fn choose_reserved(
        &mut self,
        key: ConsumerKey,
        holder: &Holder,
        cx: &mut Context,
    ) -> Option<Choice> {
        let next = self.reserved.get(&holder.id).and_then(VecDeque::front).map(|it| it.id);
        let Some(id) = next.filter(|&id| holder.only.as_ref().is_none_or(|only| only.contains(id)))
        else {
            return holder.only.is_some().then_some(Choice::Nothing);
        };
        let Some(warm) = self.backlog.store.take(id, &mut cx.memory) else {
            return Some(Choice::Cold(Reader::Holder(key), id));
        };

        let deliveries = self.reserved.get_mut(&holder.id)?;
        let InFlight { size_bytes, priority, redelivered, terms, .. } = deliveries.pop_front()?;
        if deliveries.is_empty() {
            self.reserved.remove(&holder.id);
        }
        self.accounts.land(size_bytes);
        self.accounts.wait_again(warm.backing.is_journaled(), size_bytes);
        let Terms { returns, expires, group, .. } = *terms.unwrap_or_default();
        Some(Choice::Taken(Taken { id, warm, priority, redelivered, returns, expires, group }))
    }
}

impl Engine {
    pub(crate) fn consume_as(
        &mut self,
        channel: ChannelKey,
        consume: Consume,
        id: HolderId,
    ) -> Result<Vec<MessageId>, Error> {
        let connection = self.channels[channel].connection;
        self.refuse_for_stream(
            "a link that can be resumed",
            self.accessible_queue(connection, &consume.queue)?,
        )?;
        self.consume(channel, &consume)?;
        let consumer = &mut self.consumers[self.channels[channel].consumers[&consume.consumer]];
        let (queue, only) = (consumer.queue, consume.only);
        let reserved = self.queues[queue].reserved.get_mut(&id).map(VecDeque::make_contiguous);
        let reserved = reserved.unwrap_or_default();
        only.iter().for_each(|only| reserved.sort_by_key(|it| !only.contains(it.id)));
        let reserved = reserved.iter().map(|it| it.id).collect();
        consumer.holder = Some(Box::new(Holder { id, only }));

        if self.holders.get(&id) != Some(&queue) {
            self.end_holder(id);
            self.holders.insert(id, queue);
        }
        self.channels[channel].is_holder = true;
        Ok(reserved)
    }

    /// Call before a channel closes, unless that is for a fault of its own.
    pub(crate) fn reserve_deliveries(&mut self, channel: ChannelKey) {
        if !self.channels[channel].is_holder {
            return;
        }
        let mut deliveries = Vec::new();
        let taken = self.channels[channel].unacked.take(Tags::All, |_, it| deliveries.push(it));
        taken.expect("no tag is named, so none is unknown");
        self.free_prefetch(channel, deliveries.iter_mut());

        for mut delivery in deliveries.into_iter().rev() {
            let queue =
                self.queues.get_mut(delivery.queue).filter(|it| it.purpose != Purpose::Retired);
            let Some((queue, holder)) =
                queue.zip(delivery.holder().filter(|it| self.holders.contains_key(it)))
            else {
                self.conclude(delivery, Outcome::Release);
                continue;
            };
            self.cx.memory.cached_bytes -= delivery.cached_bytes();
            let stored = if delivery.is_journaled() { Kept::StoreAndJournal } else { Kept::Store };
            let kept = std::mem::replace(&mut delivery.kept, stored);
            queue.backlog.store.put_back(delivery.id, kept, &mut self.cx.memory);
            queue.reserved.entry(holder).or_default().push_front(delivery);
        }
    }

    pub(crate) fn end_holder(&mut self, id: HolderId) {
        let queue = self.holders.remove(&id).and_then(|key| self.queues.get_mut(key));
        let deliveries = queue.and_then(|it| it.reserved.remove(&id)).unwrap_or_default();
        self.conclude_all(deliveries, Outcome::Release);
    }

    /// Returns how many they are.
    pub(crate) fn release_reserved(&mut self, queue: QueueKey) -> u64 {
        let deliveries = Vec::from_iter(
            std::mem::take(&mut self.queues[queue].reserved).into_values().flatten(),
        );
        let count = deliveries.len() as u64;
        self.conclude_all(deliveries, Outcome::Release);
        count
    }

    pub(crate) fn acknowledge_reserved(&mut self, holder: HolderId, ids: &IdSet) {
        let Some(queue) = self.holders.get(&holder).and_then(|&key| self.queues.get_mut(key))
        else {
            return;
        };
        let reserved = queue.reserved.remove(&holder).unwrap_or_default();
        let (done, rest): (VecDeque<_>, _) =
            reserved.into_iter().partition(|it| ids.contains(it.id));
        queue.reserved.extend((!rest.is_empty()).then_some((holder, rest)));
        self.conclude_all(done, Outcome::Acknowledge);
    }

    fn conclude_all(&mut self, deliveries: impl IntoIterator<Item = InFlight>, outcome: Outcome) {
        for delivery in deliveries {
            self.conclude(delivery, outcome);
            self.cx.log.seal_if_large();
        }
    }

    pub(crate) fn restore_reservations(&mut self, entries: Entries) {
        let durable = self.queues.iter().filter(|(_, queue)| queue.purpose == Purpose::Ordinary);
        let keys: BTreeMap<_, _> =
            durable.filter_map(|(key, it)| Some((it.durable_id?, key))).collect();
        let decode = |(name, value): (&Vec<u8>, &Vec<u8>)| {
            Some((service::decode(name)?, service::decode(value)?))
        };
        let entries: BTreeMap<(HolderId, MessageId), Reservation> =
            entries.iter().filter_map(decode).collect();

        for ((holder, id), Reservation { queue, size_bytes, priority, expires, group }) in entries {
            let Some(&key) = keys.get(&queue).filter(|&&key| self.queues[key].backlog.withdraw(id))
            else {
                self.cx.log.set_entry(
                    ServiceId::RESERVATIONS,
                    service::encode(&(holder, id)),
                    None,
                );
                continue;
            };
            let Queue { backlog, accounts, reserved, .. } = &mut *self.queues[key];
            accounts.stop_waiting(true, size_bytes);
            accounts.take_off(size_bytes);
            if let Some(group) = group {
                backlog.groups.hand_over(group, id, Some(Owner::Branch), &mut backlog.ready);
            }
            let (redelivered, returns) = backlog.take_past(id);
            let terms = Terms { returns, expires, group, holder: Some(holder), ..Terms::default() };
            reserved.entry(holder).or_default().push_back(InFlight {
                id,
                queue: key,
                consumer: None,
                size_bytes,
                priority,
                redelivered,
                kept: Kept::StoreAndJournal,
                terms: terms.boxed(),
            });
            self.holders.insert(holder, key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reservation_keeps_its_bytes() {
        let reservation = Reservation {
            queue: QueueId(1),
            size_bytes: 2,
            priority: 3,
            expires: Some(Time(4)),
            group: None,
        };
        assert_eq!(
            service::encode(&((HolderId(8), MessageId(9)), reservation)),
            [8, 9, 1, 2, 3, 1, 4, 0]
        );
    }
}
