//! Consumers coming and going. A get is a consumer that takes one message at most.

use std::cmp::Reverse;

use waybill_model::selector::Selector;
use waybill_model::survey::{Settling, Visitor};
use waybill_model::trail::Party;
use waybill_model::{
    Consume, ConsumerId, Error, Event, IdSet, LogIndex, Message, MessageId, Prefetch, QueueSpec,
    Reply, Time,
};

use crate::alarm::{Alarm, Alarms};
use crate::arguments::ConsumerRules;
use crate::client::Channel;
use crate::hand_over::Obstacle;
use crate::log::Mention;
use crate::queue::{Lanes, Owner, Purpose};
use crate::reserve::Holder;
use crate::stream::Reading;
use crate::unacked::Terms;
use crate::{ChannelKey, ConsumerKey, Engine, QueueKey, browse};

/// A consumer's priority, and a number that rises as consumers come. The lowest is the best.
pub type Rank = (Reverse<i64>, u64);

#[derive(Default)]
pub struct Consumer {
    pub channel: ChannelKey,
    pub queue: QueueKey,
    /// `None` for a get.
    pub id: Option<ConsumerId>,
    pub tag: Box<str>,
    pub mention: Mention<Party>,
    pub auto_ack: bool,
    auto_ack_transient: bool,
    pub rank: Rank,
    pub selector: Option<Box<Selector>>,
    /// Its selector can only match a few of them.
    pub seeks_correlation_ids: bool,
    pub keeps_groups: bool,
    /// The messages that it does not want again.
    pub shunned: Option<Box<IdSet>>,
    pub holder: Option<Box<Holder>>,
    /// In place of its queue's.
    pub timeout_millis: Option<u64>,
    /// If it is a browser, the messages that it has yet to be shown.
    pub browsing: Option<Box<Lanes>>,
    /// If its queue is a stream.
    pub reading: Option<Box<Reading>>,
    /// The memory of its selector and of what it has to browse.
    weight: u64,
    /// In place of its channel's limit for each consumer.
    pub prefetch: Option<u32>,
    pub prefetched: u32,
    /// Why it is out of its queue's rotation.
    pub obstacle: Option<Obstacle>,
}

impl Consumer {
    pub fn priority(&self) -> i64 {
        self.rank.0.0
    }

    /// Whether it may pass over a message.
    #[inline(always)]
    pub fn is_choosy(&self) -> bool {
        self.selector.is_some() || self.shunned.is_some()
    }

    pub fn browses(&self) -> bool {
        self.browsing.is_some() || self.reading.as_ref().is_some_and(|reading| reading.browses)
    }

    /// Sets the alarm for a delivery that has to be settled in time. Returns terms that say when.
    #[inline]
    pub fn watch_timeout(
        &self,
        millis: Option<u64>,
        channel: &mut Channel,
        alarms: &mut Alarms,
        now: Time,
    ) -> Terms {
        let settle_by = millis.map(|millis| now.plus_millis(millis));
        settle_by.inspect(|&at| alarms.set(Alarm::Channel(self.channel), &mut channel.alarm, at));
        Terms { settle_by, ..Terms::default() }
    }

    pub fn shuns(&self, id: MessageId) -> bool {
        self.shunned.as_ref().is_some_and(|ids| ids.contains(id))
    }

    pub fn settling(&self) -> Settling {
        match (self.auto_ack, self.auto_ack_transient) {
            (true, _) => Settling::OnSending,
            (false, true) => Settling::OnSendingIfTransient,
            (false, false) => Settling::OnAcknowledgement,
        }
    }

    #[inline(always)]
    pub fn acknowledges_at_once(&self, message: &Message) -> bool {
        self.auto_ack || (self.auto_ack_transient && !message.is_persistent())
    }
}

impl Engine {
    pub(crate) fn consume(&mut self, channel: ChannelKey, consume: &Consume) -> Result<(), Error> {
        let connection = self.channels[channel].connection;
        let queue_key = self.accessible_queue(connection, &consume.queue)?;
        let mut rules = ConsumerRules::read(consume, &self.config.limits)?;
        let reading = self.begin_reading(queue_key, &mut rules)?;
        if consume.no_local {
            self.refuse_for_stream("no-local", queue_key)?;
        }
        let queue = &self.queues[queue_key];
        let has_rival = !queue.consumers.is_empty() || queue.rules.single_active_consumer;
        let is_shut_out = queue.exclusive_consumer.is_some_and(|holder| {
            !rules.is_companion
                || self.channels[self.consumers[holder].channel].connection != connection
        });
        if (is_shut_out && !rules.browses) || (consume.exclusive && has_rival) {
            return Err(Error::InExclusiveUse(self.resource("queue", &consume.queue)));
        }
        self.consumers_made += 1;
        let browsing = (rules.browses && reading.is_none())
            .then(|| Box::new(browse::snapshot(&queue.backlog, consume.only.as_ref())));
        let selector_bytes = rules.selector.as_ref().map_or(0, Selector::size_hint_bytes);
        let reading_bytes = reading.as_ref().map_or(0, |reading| reading.size_hint_bytes());
        let weight = (selector_bytes
            + reading_bytes
            + browsing.as_ref().map_or(0, |ids| ids.size_hint_bytes())) as u64;
        let consumer = Consumer {
            channel,
            queue: queue_key,
            id: Some(consume.consumer),
            tag: consume.tag[..].into(),
            auto_ack: consume.auto_ack,
            auto_ack_transient: consume.auto_ack_transient,
            rank: (Reverse(rules.priority), self.consumers_made),
            seeks_correlation_ids: rules
                .selector
                .as_ref()
                .is_some_and(|it| it.correlation_ids().is_some()),
            keeps_groups: rules.keeps_groups,
            selector: rules.selector.map(Box::new),
            timeout_millis: rules.timeout_millis,
            prefetch: rules.prefetch,
            browsing,
            reading,
            weight,
            ..Consumer::default()
        };
        let rank = consumer.rank;
        if weight > 0 {
            self.check_room_for_definition(weight, false)?;
        }
        let connection = &mut self.connections[connection];
        if consume.no_local {
            connection
                .no_local
                .check_consume(queue_key, queue.backlog.len() + queue.accounts.in_flight > 0)?;
        }
        let user = self.quotas.user(connection.user);
        user.consumers.take("consumers", self.config.limits.max_consumers_per_user)?;

        self.quotas.topology_bytes += weight;
        let key = self.consumers.insert(consumer);
        if consume.no_local {
            connection.no_local.add_consumer(queue_key, key);
            self.route.forget();
        }
        self.channels[channel].consumers.insert(consume.consumer, key);
        let queue = &mut self.queues[queue_key];
        if rules.browses {
            queue.browsers.insert(key);
            if queue.stream.is_some() {
                queue.rotation.join(key, &self.consumers);
            }
        } else {
            if consume.exclusive {
                queue.exclusive_consumer = Some(key);
            }
            queue.consumers.insert(rank, key);
            if let Some(ids) =
                self.consumers[key].selector.as_ref().and_then(|it| it.correlation_ids())
            {
                queue.backlog.ready.seek(key, &ids);
            }
            queue.rotation.join(key, &self.consumers);
        }
        self.schedule.add(queue_key, queue);
        if rules.claims_queue {
            self.add_claimant(key);
        }
        Ok(())
    }

    pub(crate) fn consume_replies(
        &mut self,
        channel: ChannelKey,
        consume: &Consume,
    ) -> Result<(), Error> {
        let spec =
            QueueSpec { name: consume.queue.clone(), auto_delete: true, ..QueueSpec::default() };
        let key =
            self.declare_replies(self.channels[channel].connection, spec, Purpose::Replies)?;
        self.consume(channel, consume).inspect_err(|_| self.remove_queue(key))
    }

    pub(crate) fn get(
        &mut self,
        channel: ChannelKey,
        queue: &str,
        auto_ack: bool,
    ) -> Result<(), Error> {
        let queue_key = self.accessible_queue(self.channels[channel].connection, queue)?;
        self.refuse_for_stream("basic.get", queue_key)?;
        // A get cannot wait for acknowledgements: its client is waiting for it.
        let limit = self.config.limits.max_unacknowledged_per_channel;
        if !auto_ack && !limit.allows(self.channels[channel].unacked.len() as u64 + 1) {
            return Err(Error::TooMany { what: "unacknowledged deliveries", limit });
        }
        let queue = &mut self.queues[queue_key];
        let get = Consumer { channel, queue: queue_key, auto_ack, ..Consumer::default() };
        let key = self.consumers.insert(get);
        self.channels[channel].pending_get = Some(key);
        (queue.last_used, queue.last_consumed) = (self.cx.now, self.cx.now);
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

    pub(crate) fn answer_gets_empty(&mut self, queue: QueueKey) {
        while let Some(&get) = self.queues[queue].gets.first() {
            self.answer_empty(get);
        }
    }

    /// Tells the queue's consumers that it is going.
    pub(crate) fn dismiss_consumers(&mut self, key: QueueKey) {
        self.answer_gets_empty(key);
        let queue = &self.queues[key];
        for consumer in queue.consumers.values().chain(&queue.browsers).copied().collect::<Vec<_>>()
        {
            self.dismiss_consumer(consumer);
        }
    }

    pub(crate) fn dismiss_consumer(&mut self, key: ConsumerKey) {
        self.remove_consumer(key).inspect(|consumer| self.announce_cancellation(consumer));
    }

    pub(crate) fn announce_cancellation(&mut self, removed: &Consumer) {
        if let Some(consumer) = removed.id {
            let address = &mut self.channels[removed.channel].address;
            let cancelled = Event::Cancelled { channel: address.channel, consumer };
            self.outbox.send(address, LogIndex(0), cancelled);
        }
    }

    /// Removes a consumer whose client has finished with it.
    pub(crate) fn end_consumer(&mut self, key: ConsumerKey) {
        let Some(consumer) = self.remove_consumer(key) else { return };
        let queue = &self.queues[consumer.queue];
        // Consumers that go because the broker stops have not finished with their queue.
        let abandoned = consumer.id.is_some() && !consumer.browses() && self.stage.is_serving();
        if abandoned && queue.spec.auto_delete && queue.consumers.is_empty() {
            self.remove_queue(consumer.queue);
        }
    }

    pub(crate) fn remove_consumer(&mut self, key: ConsumerKey) -> Option<Consumer> {
        let consumer = self.consumers.remove(key)?;
        let (channel, queue) =
            (&mut self.channels[consumer.channel], &mut self.queues[consumer.queue]);
        if !consumer.browses() {
            queue.habits.note_visitor(Visitor {
                client: self.connections[channel.connection].client.clone(),
                tag: consumer.id.map(|_| consumer.tag.to_string()),
                settling: consumer.settling(),
                last_at: self.cx.now,
            });
        }
        if let Some(id) = consumer.id {
            channel.consumers.remove(&id);
            if !queue.browsers.remove(&key) {
                queue.consumers.remove(&consumer.rank);
                queue.exclusive_consumer.take_if(|holder| *holder == key);
                (queue.last_used, queue.last_consumed) = (self.cx.now, self.cx.now);
                queue.backlog.ready.forget_consumer(key);
                queue.backlog.groups.unpin(Owner::Consumer(key), &mut queue.backlog.ready);
                self.schedule.add(consumer.queue, queue);
            }
            self.quotas.topology_bytes -= consumer.weight;
            let connection = &mut self.connections[channel.connection];
            connection.no_local.remove_consumer(consumer.queue, key);
            self.quotas.user(connection.user).consumers.give_back();
            self.remove_claimant(&consumer);
        } else {
            channel.pending_get = None;
            queue.gets.retain(|get| *get != key);
        }
        Some(consumer)
    }
}
