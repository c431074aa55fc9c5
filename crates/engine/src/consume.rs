//! Consumers coming and going. A get is a consumer that takes one message at most.

use waybill_model::{Consume, ConsumerId, Error, Event, LogIndex, Prefetch, Reply};

use crate::deliver::Obstacle;
use crate::{ChannelKey, ConsumerKey, Engine, QueueKey, arguments};

pub struct Consumer {
    pub channel: ChannelKey,
    pub queue: QueueKey,
    /// `None` for a get.
    pub id: Option<ConsumerId>,
    pub auto_ack: bool,
    pub prefetched: u32,
    /// Why it is out of its queue's rotation.
    pub obstacle: Option<Obstacle>,
}

impl Consumer {
    fn new(channel: ChannelKey, queue: QueueKey, id: Option<ConsumerId>, auto_ack: bool) -> Self {
        Self { channel, queue, id, auto_ack, prefetched: 0, obstacle: None }
    }
}

impl Engine {
    pub(crate) fn consume(&mut self, channel: ChannelKey, consume: &Consume) -> Result<(), Error> {
        let connection = self.channels[channel].connection;
        let queue_key = self.accessible_queue(connection, &consume.queue)?;
        arguments::check_consumer(&consume.arguments)?;
        let queue = &self.queues[queue_key];
        if queue.exclusively_consumed || (consume.exclusive && !queue.consumers.is_empty()) {
            return Err(Error::InExclusiveUse(self.resource("queue", &consume.queue)));
        }
        let connection = &mut self.connections[connection];
        if consume.no_local {
            connection
                .no_local
                .check_consume(queue_key, queue.backlog.len() + queue.in_flight > 0)?;
        }
        let user = self.quotas.user(connection.user);
        user.consumers.take("consumers", self.config.limits.max_consumers_per_user)?;

        let consumer = Consumer::new(channel, queue_key, Some(consume.consumer), consume.auto_ack);
        let key = self.consumers.insert(consumer);
        if consume.no_local {
            connection.no_local.add_consumer(queue_key, key);
            self.route.forget();
        }
        self.channels[channel].consumers.insert(consume.consumer, key);
        let queue = &mut self.queues[queue_key];
        queue.exclusively_consumed = consume.exclusive;
        queue.consumers.insert(key);
        queue.rotation.join(key, &self.consumers);
        self.schedule.add(queue_key, queue);
        Ok(())
    }

    pub(crate) fn get(
        &mut self,
        channel: ChannelKey,
        queue: &str,
        auto_ack: bool,
    ) -> Result<(), Error> {
        let queue_key = self.accessible_queue(self.channels[channel].connection, queue)?;
        // A get cannot wait for acknowledgements: its client is waiting for it.
        let limit = self.config.limits.max_unacknowledged_per_channel;
        if !auto_ack && !limit.allows(self.channels[channel].unacked.len() as u64 + 1) {
            return Err(Error::TooMany { what: "unacknowledged deliveries", limit });
        }
        let key = self.consumers.insert(Consumer::new(channel, queue_key, None, auto_ack));
        self.channels[channel].pending_get = Some(key);
        let queue = &mut self.queues[queue_key];
        queue.gets.push(key);
        queue.rotation.join(key, &self.consumers);
        self.schedule.add(queue_key, queue);
        Ok(())
    }

    /// The consumer's unacknowledged deliveries stay with its channel.
    pub(crate) fn cancel(&mut self, channel: ChannelKey, id: ConsumerId) {
        if let Some(&consumer) = self.channels[channel].consumers.get(&id) {
            self.end_consumer(consumer);
        }
    }

    /// A new limit for each consumer also applies to the running ones, which Celery relies on.
    /// As in RabbitMQ, setting it lifts the limit for the whole channel.
    pub(crate) fn set_prefetch(&mut self, key: ChannelKey, prefetch: Prefetch) {
        let channel = &mut self.channels[key];
        match prefetch {
            Prefetch::EachConsumer(count) => {
                (channel.prefetch_each, channel.prefetch_whole) = (count, 0)
            }
            Prefetch::WholeChannel(count) => channel.prefetch_whole = count,
        }
        for &key in channel.consumers.values() {
            let consumer = &mut self.consumers[key];
            if consumer.obstacle == Some(Obstacle::OwnPrefetch) {
                self.schedule.wake(key, consumer, &mut self.queues[consumer.queue]);
            }
        }
        let stalled = std::mem::take(&mut channel.stalled);
        self.wake_all(stalled);
    }

    pub(crate) fn answer_empty(&mut self, get: ConsumerKey) {
        if let Some(get) = self.remove_consumer(get) {
            self.outbox.reply(&mut self.channels[get.channel].address, LogIndex(0), Reply::Empty);
        }
    }

    /// Tells the queue's consumers that it is going.
    pub(crate) fn dismiss_consumers(&mut self, queue: QueueKey) {
        for get in self.queues[queue].gets.clone() {
            self.answer_empty(get);
        }
        for key in self.queues[queue].consumers.clone() {
            if let Some(Consumer { channel, id: Some(consumer), .. }) = self.remove_consumer(key) {
                let address = &mut self.channels[channel].address;
                let cancelled = Event::Cancelled { channel: address.channel, consumer };
                self.outbox.send(address, LogIndex(0), cancelled);
            }
        }
    }

    /// Removes a consumer whose client has finished with it.
    pub(crate) fn end_consumer(&mut self, key: ConsumerKey) {
        let Some(consumer) = self.remove_consumer(key) else { return };
        let queue = &self.queues[consumer.queue];
        // Consumers that go because the broker stops have not finished with their queue.
        let abandoned = consumer.id.is_some() && self.stage.is_serving();
        if abandoned && queue.spec.auto_delete && queue.consumers.is_empty() {
            self.remove_queue(consumer.queue);
        }
    }

    pub(crate) fn remove_consumer(&mut self, key: ConsumerKey) -> Option<Consumer> {
        let consumer = self.consumers.remove(key)?;
        let (channel, queue) =
            (&mut self.channels[consumer.channel], &mut self.queues[consumer.queue]);
        if let Some(id) = consumer.id {
            channel.consumers.remove(&id);
            queue.consumers.remove(&key);
            queue.exclusively_consumed = false;
            let connection = &mut self.connections[channel.connection];
            connection.no_local.remove_consumer(consumer.queue, key);
            self.quotas.user(connection.user).consumers.give_back();
        } else {
            channel.pending_get = None;
            queue.gets.retain(|get| *get != key);
        }
        Some(consumer)
    }
}
