//! Handing messages to consumers: round-robin within a queue, and in turns between queues.
//!
//! A consumer that cannot take a message leaves its queue's rotation, and whatever removes the
//! obstacle puts it back. So a thousand stalled consumers cost a delivery nothing.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use slotmap::SlotMap;
use waybill_model::{Delivery, Event, Limit, LogIndex, Removal, Reply};

use crate::client::Channel;
use crate::consume::Consumer;
use crate::credit::{CreditPool, Owed};
use crate::queue::{Queue, Waiting};
use crate::unacked::{InFlight, Kept};
use crate::{ConsumerKey, Engine, QueueKey};

/// How many messages a queue delivers before the next queue has its turn.
const TURN: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    OwnPrefetch,
    /// The channel has as many unacknowledged deliveries as it may.
    Channel,
    /// The connection has no byte credit.
    Connection,
}

/// Consumers in order. One that is removed stays here until it is met or the line has to grow.
#[derive(Default)]
pub struct Line(VecDeque<ConsumerKey>);

impl Line {
    pub fn join(&mut self, key: ConsumerKey, consumers: &SlotMap<ConsumerKey, Consumer>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|key| consumers.contains_key(*key));
            self.0.reserve(self.0.len());
        }
        self.0.push_back(key);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The queues that may have something to deliver.
#[derive(Default)]
pub struct Schedule(VecDeque<QueueKey>);

impl Schedule {
    #[inline]
    pub fn add(&mut self, key: QueueKey, queue: &mut Queue) {
        if !queue.scheduled {
            queue.scheduled = true;
            self.0.push_back(key);
        }
    }

    /// Puts a stalled consumer back into its queue's rotation.
    pub fn wake(&mut self, key: ConsumerKey, consumer: &mut Consumer, queue: &mut Queue) {
        consumer.obstacle = None;
        queue.rotation.0.push_back(key);
        self.add(consumer.queue, queue);
    }
}

impl Engine {
    pub(crate) fn wake_all(&mut self, stalled: Line) {
        for key in stalled.0 {
            if let Some(consumer) = self.consumers.get_mut(key) {
                self.schedule.wake(key, consumer, &mut self.queues[consumer.queue]);
            }
        }
    }

    pub(crate) fn deliver(&mut self) {
        while let Some(key) = self.schedule.0.pop_front() {
            let Some(queue) = self.queues.get_mut(key) else { continue };
            queue.scheduled = false;
            if self.stage.is_serving() && self.take_turn(key) {
                self.schedule.add(key, &mut self.queues[key]);
            }
            while self.queues[key].backlog.is_empty()
                && let Some(&get) = self.queues[key].gets.first()
            {
                self.answer_empty(get);
            }
        }
    }

    /// Returns whether the queue may have more to deliver right now.
    fn take_turn(&mut self, queue: QueueKey) -> bool {
        for _ in 0..TURN {
            let Some(consumer) = self.next_consumer(queue) else { return false };
            let Some(waiting) = self.next_message(queue) else { return false };
            if waiting.message.expires().is_some_and(|expires| expires < self.now) {
                let Waiting { id, journaled, message, .. } = waiting;
                let (why, size_bytes) = (Removal::Expired, message.size_bytes());
                self.queues[queue].count_out(id, journaled, size_bytes, why, &mut self.log);
            } else if self.hand_over(waiting, consumer).is_break() {
                break;
            }
        }
        true
    }

    /// The consumer whose turn it is, if the queue has a message. Stalled ones leave on the way.
    #[inline]
    fn next_consumer(&mut self, queue: QueueKey) -> Option<ConsumerKey> {
        let max_unacked = self.config.limits.max_unacknowledged_per_channel;
        let queue = &mut self.queues[queue];
        while let Some(&key) = queue.rotation.0.front().filter(|_| !queue.backlog.is_empty()) {
            if let Some(consumer) = self.consumers.get_mut(key) {
                let channel = &mut self.channels[consumer.channel];
                let connection = &mut self.connections[channel.connection];
                consumer.obstacle =
                    obstacle(consumer, channel, &connection.owed, &self.credit, max_unacked);
                match consumer.obstacle {
                    None => return Some(key),
                    Some(Obstacle::OwnPrefetch) => {}
                    Some(Obstacle::Channel) => channel.stalled.join(key, &self.consumers),
                    Some(Obstacle::Connection) => connection.stalled.join(key, &self.consumers),
                }
            }
            queue.rotation.0.pop_front();
        }
        None
    }

    /// The queue's head, if it is in memory. Asks for it if not, and for more if that is due.
    #[inline]
    fn next_message(&mut self, key: QueueKey) -> Option<Waiting> {
        let queue = &mut self.queues[key];
        let head = queue.backlog.pop(&mut self.memory);
        if head.as_ref().is_none_or(|head| queue.backlog.should_read_ahead(head, &self.memory)) {
            self.memory.want_load(key, queue);
        }
        head
    }

    /// Breaks if that has used up an allowance that other queues share, so that they get in line
    /// for it first.
    #[inline]
    fn hand_over(&mut self, waiting: Waiting, key: ConsumerKey) -> ControlFlow<()> {
        let Waiting { id, journaled, awaits_sync, redelivered, message } = waiting;
        let consumer = &mut self.consumers[key];
        let (queue, channel) =
            (&mut self.queues[consumer.queue], &mut self.channels[consumer.channel]);
        let size_bytes = message.size_bytes();

        channel.last_tag = channel.last_tag.next();
        if consumer.auto_ack {
            let index =
                queue.count_out(id, journaled, size_bytes, Removal::Acknowledged, &mut self.log);
            channel.last_write = channel.last_write.max(index);
        } else {
            let in_flight = InFlight {
                id,
                queue: consumer.queue,
                consumer: consumer.id.map(|_| key),
                size_bytes: size_bytes as u32,
                kept: if journaled { Kept::Journal } else { Kept::Memory(message.clone()) },
            };
            self.memory.cached_bytes += in_flight.cached_bytes();
            channel.prefetched += u32::from(consumer.id.is_some());
            channel.unacked.push(channel.last_tag, in_flight);
            consumer.prefetched += 1;
            queue.in_flight += 1;
        }

        let after = if awaits_sync { self.log.index_of(id) } else { LogIndex(0) };
        let delivery = Delivery { tag: channel.last_tag, redelivered, message };
        let owed = &mut self.connections[channel.connection].owed;
        self.credit.charge(owed, delivery.credit_bytes());
        let used_up =
            !self.credit.allows(owed) || reached(channel.prefetched, channel.prefetch_whole);

        let to = &mut channel.address;
        if let Some(consumer) = consumer.id {
            self.outbox.send(to, after, Event::Deliver { channel: to.channel, consumer, delivery });
            if queue.rotation.0.len() > 1 {
                queue.rotation.0.rotate_left(1);
            }
        } else {
            self.outbox.reply(
                to,
                after,
                Reply::Got { delivery, still_waiting: queue.backlog.len() },
            );
            self.remove_consumer(key);
        }
        if used_up { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

#[inline]
fn reached(prefetched: u32, limit: u32) -> bool {
    limit != 0 && prefetched >= limit
}

#[inline]
fn obstacle(
    consumer: &Consumer,
    channel: &Channel,
    owed: &Owed,
    credit: &CreditPool,
    max_unacked: Limit,
) -> Option<Obstacle> {
    let has_prefetch = consumer.id.is_some() && !consumer.auto_ack;
    let channel_is_full = reached(channel.prefetched, channel.prefetch_whole)
        || !max_unacked.allows(channel.unacked.len() as u64 + 1);
    if has_prefetch && reached(consumer.prefetched, channel.prefetch_each) {
        Some(Obstacle::OwnPrefetch)
    } else if has_prefetch && channel_is_full {
        Some(Obstacle::Channel)
    } else {
        (!credit.allows(owed)).then_some(Obstacle::Connection)
    }
}
