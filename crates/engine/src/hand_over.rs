//! Making a delivery of a message that has been chosen, and what can keep a consumer from one.

use std::ops::ControlFlow;

use waybill_model::trail::Party;
use waybill_model::{Delivery, Event, Limit, LogIndex, Removal, Reply};

use crate::alarm::Alarms;
use crate::client::{Channel, Connection};
use crate::consume::Consumer;
use crate::credit::{CreditPool, Owed};
use crate::deliver::TURN;
use crate::outbox::Outbox;
use crate::queue::{Queue, Taken, Warm};
use crate::unacked::{InFlight, Kept, Terms};
use crate::{ConsumerKey, Context, Engine, QueueKey};

#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    OwnPrefetch,
    /// The channel has as many unacknowledged deliveries as it may, or no credit for more.
    Channel,
    /// The connection has no byte credit.
    Connection,
    /// The queue has a single active consumer, and this is not it.
    Standby,
}

/// All that a delivery to one consumer touches, so that a run of them looks it up once.
struct Recipient<'a> {
    key: ConsumerKey,
    consumer: &'a mut Consumer,
    queue: &'a mut Queue,
    channel: &'a mut Channel,
    connection: &'a mut Connection,
    cx: &'a mut Context,
    alarms: &'a mut Alarms,
    credit: &'a mut CreditPool,
    outbox: &'a mut Outbox,
}

impl Engine {
    /// Breaks if that has used up an allowance that other queues share, so that they get in line
    /// for it first.
    #[inline]
    pub(crate) fn hand_over(&mut self, taken: Taken, key: ConsumerKey) -> ControlFlow<()> {
        let flow = self.recipient(key).give(taken);
        if self.consumers[key].id.is_none() {
            self.remove_consumer(key);
        }
        flow
    }

    /// Goes on with a consumer that has just had a message, while there is nothing to choose: no
    /// other is in line, and the next message is plain.
    #[inline]
    pub(crate) fn hand_over_run(
        &mut self,
        queue: QueueKey,
        key: ConsumerKey,
        delivered: &mut usize,
    ) -> ControlFlow<()> {
        let takes_any = |it: &Consumer| !it.is_choosy() && it.holder.is_none();
        let queue = &self.queues[queue];
        if queue.rotation.holds_only(key)
            && queue.may_have_plain_run()
            && self.consumers.get(key).is_some_and(takes_any)
        {
            let max_unacked = self.config.limits.max_unacknowledged_per_channel;
            return self.recipient(key).give_run(delivered, max_unacked);
        }
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn recipient(&mut self, key: ConsumerKey) -> Recipient<'_> {
        let consumer = &mut self.consumers[key];
        let channel = &mut self.channels[consumer.channel];
        Recipient {
            key,
            queue: &mut self.queues[consumer.queue],
            connection: &mut self.connections[channel.connection],
            consumer,
            channel,
            cx: &mut self.cx,
            alarms: &mut self.alarms,
            credit: &mut self.credit,
            outbox: &mut self.outbox,
        }
    }
}

impl Recipient<'_> {
    #[inline(never)]
    fn give_run(mut self, delivered: &mut usize, max_unacked: Limit) -> ControlFlow<()> {
        while *delivered < TURN
            && obstacle(
                self.consumer,
                self.channel,
                &self.connection.owed,
                self.credit,
                max_unacked,
            )
            .is_none()
            && let Some(taken) = self.queue.take_plain(self.cx)
        {
            *delivered += 1;
            self.give(taken)?;
        }
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn give(&mut self, taken: Taken) -> ControlFlow<()> {
        let Taken { id, warm, priority, redelivered, returns, expires, group } = taken;
        let Warm { message, backing } = warm;
        let Self { key, consumer, queue, channel, connection, cx, alarms, credit, outbox } = self;
        let (journaled, size_bytes) = (backing.is_journaled(), message.body().len() as u32);

        queue.accounts.stop_waiting(journaled, size_bytes);
        queue.accounts.delivered += 1;
        queue.accounts.redelivered += u64::from(redelivered);
        cx.traffic.delivered += 1;
        cx.traffic.redelivered += u64::from(redelivered);
        channel.last_tag = channel.last_tag.next();
        let for_good = consumer.acknowledges_at_once(&message);
        if queue.begin_step(journaled, cx) {
            let (mention, tag) = match consumer.id {
                Some(_) => (&mut consumer.mention, Some(&*consumer.tag)),
                None => (&mut connection.mention, None),
            };
            cx.log.tracer.name_party(mention, || Party::new(&connection.client, tag));
            cx.log.tracer.add_delivery(&mut queue.mention, mention, (id, for_good), cx.now);
        }
        let mut after = if backing.awaits_sync() { cx.log.index_of(id) } else { LogIndex(0) };
        if for_good {
            let index = queue.count_out(id, journaled, size_bytes, Removal::Acknowledged, cx);
            channel.last_write = channel.last_write.max(index);
        } else {
            let timeout_millis = consumer.timeout_millis.or(queue.rules.consumer_timeout_millis);
            let terms = consumer.watch_timeout(timeout_millis, channel, alarms, cx.now);
            let holder = consumer.holder.as_ref().map(|holder| holder.id);
            let in_flight = InFlight {
                id,
                queue: consumer.queue,
                consumer: consumer.id.map(|_| *key),
                size_bytes,
                priority,
                redelivered,
                kept: if journaled { Kept::Journal } else { Kept::Memory(message.clone()) },
                terms: Terms { returns, expires, group, holder, ..terms }.boxed(),
            };
            if holder.is_some() {
                after = after.max(in_flight.record_reservation(queue, cx));
            }
            cx.memory.cached_bytes += in_flight.cached_bytes();
            channel.prefetched += u32::from(consumer.id.is_some());
            channel.unacked.push(channel.last_tag, in_flight);
            consumer.prefetched += 1;
            queue.accounts.take_off(size_bytes);
        }

        if returns > 0 && journaled {
            after = after.max(queue.counted_by);
        }
        if group.is_some() {
            after = after.max(queue.released_by);
        }
        let (tag, returns_matter) = (channel.last_tag, queue.rules.returns_matter);
        let delivery = Delivery { tag, id, redelivered, returns, returns_matter, message };
        credit.charge(&mut connection.owed, delivery.credit_bytes());
        let used_up =
            !credit.allows(&connection.owed) || reached(channel.prefetched, channel.prefetch_whole);

        let to = &mut channel.address;
        if let Some(consumer) = consumer.id {
            outbox.send(to, after, Event::Deliver { channel: to.channel, consumer, delivery });
        } else {
            let still_waiting = queue.backlog.ready_len();
            outbox.reply(to, after, Reply::Got { delivery, still_waiting });
        }
        if used_up { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

#[inline]
fn reached(prefetched: u32, limit: u32) -> bool {
    limit != 0 && prefetched >= limit
}

#[inline(always)]
pub fn obstacle(
    consumer: &Consumer,
    channel: &Channel,
    owed: &Owed,
    credit: &CreditPool,
    max_unacked: Limit,
) -> Option<Obstacle> {
    let has_prefetch = consumer.id.is_some() && !consumer.auto_ack;
    let own_limit = if channel.credit.is_some() {
        0
    } else {
        consumer.prefetch.unwrap_or(channel.prefetch_each)
    };
    let channel_is_full = reached(channel.prefetched, channel.prefetch_whole)
        || !max_unacked.allows(channel.unacked.len() as u64 + 1);
    if has_prefetch && reached(consumer.prefetched, own_limit) {
        Some(Obstacle::OwnPrefetch)
    } else if (has_prefetch && channel_is_full) || channel.is_out_of_credit() {
        Some(Obstacle::Channel)
    } else {
        (!credit.allows(owed)).then_some(Obstacle::Connection)
    }
}
