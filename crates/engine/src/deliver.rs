//! Handing messages to consumers: the highest priority first, and round-robin within one.

use crate::consume::Consumer;
use crate::hand_over::{Obstacle, obstacle};
use crate::load::Reader;
use crate::queue::{Choice, Owner, Queue, Taker};
use crate::{ConsumerKey, Engine, QueueKey};

/// How many messages a queue delivers before the next queue has its turn.
pub const TURN: usize = 128;

impl Engine {
    /// Returns whether the queue may have more to deliver right now.
    pub(crate) fn deliver(&mut self, key: QueueKey) -> bool {
        if !self.queues[key].browsers.is_empty() {
            self.serve_browsers(key);
        }
        if self.queues[key].has_single_active_consumer() {
            self.elect_active_consumer(key);
        }
        let queue = &self.queues[key];
        let is_held = queue.paused || queue.feeds > 0 || queue.moves_of_groups > 0;
        let has_more = !is_held && self.serve_rotation(key);
        let queue = &self.queues[key];
        if queue.paused || queue.backlog.ready_len() == 0 {
            self.answer_gets_empty(key);
        }
        has_more && self.cx.has_work_left()
    }

    fn serve_rotation(&mut self, key: QueueKey) -> bool {
        // The consumers before this position have found nothing that is for them.
        let (mut position, mut delivered, mut has_parked) = (0, 0, false);
        while let Some(consumer) = self.next_consumer(key, position) {
            let taker =
                Taker { key: consumer, consumer: &self.consumers[consumer], all: &self.consumers };
            let queue = &mut self.queues[key];
            let parked_before = queue.backlog.groups.parked().len();
            match queue.choose(&taker, &mut self.cx) {
                Choice::Taken(taken) => {
                    queue.rotation.send_back(position);
                    // Its group is free at once, and the next message may be for a better consumer.
                    if taken.group.is_some()
                        && taker.consumer.acknowledges_at_once(&taken.warm.message)
                    {
                        position = 0;
                    }
                    if queue.backlog.ready.lanes().len() > queue.backlog.store.warm_len() {
                        self.read_ahead(key, consumer, taken.warm.message.size_bytes());
                    }
                    delivered += 1;
                    if self.hand_over(taken, consumer).is_break()
                        || self.hand_over_run(key, consumer, &mut delivered).is_break()
                        || delivered == TURN
                    {
                        return true;
                    }
                }
                Choice::Unfinished => {
                    queue.rotation.send_back(position);
                    return false;
                }
                choice => {
                    position += 1;
                    // What it parked may be on offer to a consumer that has had its turn.
                    has_parked |= queue.backlog.groups.parked().len() != parked_before;
                    match choice {
                        Choice::Cold(reader, id) => self.loads.want(key, queue, reader, id),
                        _ if taker.consumer.id.is_none() => self.answer_empty(consumer),
                        _ => {}
                    }
                }
            }
        }
        position > 0 && (delivered > 0 || has_parked)
    }

    /// The consumer at `position`, if the queue has a message. Stalled ones leave on the way.
    #[inline]
    pub(crate) fn next_consumer(
        &mut self,
        queue: QueueKey,
        position: usize,
    ) -> Option<ConsumerKey> {
        let max_unacked = self.config.limits.max_unacknowledged_per_channel;
        let queue = &mut self.queues[queue];
        let has_message = queue.backlog.ready.lanes().len() > 0
            || queue.backlog.groups.has_offers()
            || !queue.gets.is_empty()
            || !queue.reserved.is_empty()
            || queue.stream.is_some();
        while let Some(key) = queue.rotation.get(position).filter(|_| has_message) {
            if let Some(consumer) = self.consumers.get_mut(key) {
                let channel = &mut self.channels[consumer.channel];
                let connection = &mut self.connections[channel.connection];
                let stands_by = queue.has_single_active_consumer()
                    && consumer.id.is_some()
                    && (queue.active_consumer != Some(key) || queue.best_consumer() != Some(key));
                consumer.obstacle = stands_by.then_some(Obstacle::Standby).or_else(|| {
                    obstacle(consumer, channel, &connection.owed, &self.credit, max_unacked)
                });
                match consumer.obstacle {
                    None => return Some(key),
                    Some(Obstacle::OwnPrefetch | Obstacle::Standby) => {}
                    Some(Obstacle::Channel) => channel.stalled.join(key, &self.consumers),
                    Some(Obstacle::Connection) => connection.stalled.join(key, &self.consumers),
                }
            }
            queue.rotation.remove(position);
        }
        None
    }

    pub(crate) fn is_stalled(&self, key: ConsumerKey) -> bool {
        let (consumer, max_unacked) =
            (&self.consumers[key], self.config.limits.max_unacknowledged_per_channel);
        let channel = &self.channels[consumer.channel];
        obstacle(
            consumer,
            channel,
            &self.connections[channel.connection].owed,
            &self.credit,
            max_unacked,
        )
        .is_some()
    }

    /// The best consumer becomes the active one, once its predecessor has settled everything.
    fn elect_active_consumer(&mut self, queue: QueueKey) {
        let queue = &mut self.queues[queue];
        let Some(best) = queue.best_consumer() else { return };
        let predecessor = queue.active_consumer.filter(|&active| active != best);
        if predecessor.and_then(|key| self.consumers.get(key)).is_none_or(|c| c.prefetched == 0) {
            queue.active_consumer = Some(best);
            let consumer = &mut self.consumers[best];
            if consumer.obstacle == Some(Obstacle::Standby) {
                self.schedule.wake(best, consumer, queue);
            }
        }
    }

    /// From now on the queue has a single active consumer.
    pub(crate) fn add_claimant(&mut self, key: ConsumerKey) {
        let Consumer { queue, rank, .. } = self.consumers[key];
        let Queue { claimants, consumers, backlog, .. } = &mut *self.queues[queue];
        if claimants.is_empty() {
            // No group may wait for a consumer that stands by.
            for &other in consumers.values() {
                backlog.groups.unpin(Owner::Consumer(other), &mut backlog.ready);
            }
        }
        claimants.insert(rank, key);
    }

    /// Once the last has gone, those that stood by share the queue again.
    pub(crate) fn remove_claimant(&mut self, consumer: &Consumer) {
        let queue = &mut self.queues[consumer.queue];
        if queue.claimants.remove(&consumer.rank).is_some() && !queue.has_single_active_consumer() {
            for key in queue.consumers.values().copied().collect::<Vec<_>>() {
                let other = &mut self.consumers[key];
                if other.obstacle == Some(Obstacle::Standby) {
                    self.schedule.wake(key, other, queue);
                }
            }
        }
    }

    /// Loads more while there are still messages to deliver. `last_bytes` stands for the next ones'
    /// size: loading a huge message early would only get it evicted.
    fn read_ahead(&mut self, key: QueueKey, consumer: ConsumerKey, last_bytes: usize) {
        let (queue, memory) = (&mut self.queues[key], &self.cx.memory);
        if queue.backlog.store.warm_bytes().max(last_bytes) < memory.block_bytes()
            && memory.cached_bytes < memory.limit_bytes / 2
            && !self.consumers[consumer].is_choosy()
            && let Some((_, head)) = queue.backlog.ready.lanes().first()
        {
            self.loads.want(key, queue, Reader::Consumers, head);
        }
    }
}
