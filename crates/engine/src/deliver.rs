//! Handing messages to consumers: round-robin within a queue, and in turns between queues.
//!
//! A consumer that cannot take a message leaves its queue's rotation, and whatever removes the
//! obstacle puts it back. So a thousand stalled consumers cost a delivery nothing.

use std::collections::VecDeque;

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
    /// The channel is paused, or has as many unacknowledged deliveries as it may.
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
    fn take_turn(&mut self, queue_key: QueueKey) -> bool {
        let max_unacked = self.config.limits.max_unacknowledged_per_channel;
        for _ in 0..TURN {
            let queue = &mut self.queues[queue_key];
            let Some(&key) = queue.rotation.0.front().filter(|_| !queue.backlog.is_empty()) else {
                return false;
            };
            let Some(consumer) = self.consumers.get_mut(key) else {
                queue.rotation.0.pop_front();
                continue;
            };
            let channel = &mut self.channels[consumer.channel];
            let connection = &mut self.connections[channel.connection];

            consumer.obstacle =
                obstacle(consumer, channel, &connection.owed, &self.credit, max_unacked);
            if let Some(obstacle) = consumer.obstacle {
                queue.rotation.0.pop_front();
                match obstacle {
                    Obstacle::OwnPrefetch => {}
                    Obstacle::Channel => channel.stalled.join(key, &self.consumers),
                    Obstacle::Connection => connection.stalled.join(key, &self.consumers),
                }
                continue;
            }

            let Some(waiting) = queue.backlog.pop(&mut self.memory) else {
                self.memory.want_load(queue_key, queue);
                return false;
            };
            if queue.backlog.should_read_ahead(&waiting, &self.memory) {
                self.memory.want_load(queue_key, queue);
            }
            let Waiting { id, journaled, redelivered, message } = waiting;
            let size_bytes = message.size_bytes();
            if message.expires().is_some_and(|expires| expires < self.now) {
                queue.count_out(id, journaled, size_bytes, Removal::Expired, &mut self.log);
                continue;
            }

            channel.last_tag = channel.last_tag.next();
            if consumer.auto_ack {
                let why = Removal::Acknowledged;
                let index = queue.count_out(id, journaled, size_bytes, why, &mut self.log);
                channel.last_write = channel.last_write.max(index);
            } else {
                let in_flight = InFlight {
                    id,
                    queue: queue_key,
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

            // Also from a transient queue, since a durable one may have taken the message too.
            let after = if message.is_persistent() { self.log.index_of(id) } else { LogIndex(0) };
            let delivery = Delivery { tag: channel.last_tag, redelivered, message };
            self.credit.charge(&mut connection.owed, delivery.credit_bytes());
            let Some(consumer_id) = consumer.id else {
                let got = Reply::Got { delivery, still_waiting: queue.backlog.len() };
                self.outbox.reply(&mut channel.address, after, got);
                self.remove_consumer(key);
                continue;
            };
            let to = &mut channel.address;
            let event = Event::Deliver { channel: to.channel, consumer: consumer_id, delivery };
            self.outbox.send(to, after, event);
            if queue.rotation.0.len() > 1 {
                queue.rotation.0.rotate_left(1);
            }

            // Having used up a shared allowance, let the other queues get in line for it first.
            if !self.credit.allows(&connection.owed)
                || channel.prefetched == channel.prefetch_whole && channel.prefetch_whole != 0
            {
                break;
            }
        }
        true
    }
}

#[inline]
fn obstacle(
    consumer: &Consumer,
    channel: &Channel,
    owed: &Owed,
    credit: &CreditPool,
    max_unacked: Limit,
) -> Option<Obstacle> {
    let reached = |count, limit| limit != 0 && count >= limit;
    let subscribed = consumer.id.is_some();
    let counted = subscribed && !consumer.auto_ack;
    if counted && reached(consumer.prefetched, channel.prefetch_each) {
        Some(Obstacle::OwnPrefetch)
    } else if (subscribed && channel.paused)
        || (counted && reached(channel.prefetched, channel.prefetch_whole))
        || (counted && !max_unacked.allows(channel.unacked.len() as u64 + 1))
    {
        Some(Obstacle::Channel)
    } else if !credit.allows(owed) {
        Some(Obstacle::Connection)
    } else {
        None
    }
}
