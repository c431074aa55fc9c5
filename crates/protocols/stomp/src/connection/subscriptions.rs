//! A connection's subscriptions, by the client's ids and by the engine's.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use waybill_model::ConsumerId;

use crate::destination::TEMP_QUEUE;

/// The engine no longer counts a browser that has ended, and its client may never unsubscribe.
const MAX_ENDED_BROWSERS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum AckMode {
    Auto,
    /// An ACK or a NACK also covers the subscription's earlier messages.
    Client,
    ClientIndividual,
}

pub struct Subscription {
    /// In version 1.0 a client need not choose one, and then it is the destination.
    pub id: Box<str>,
    pub destination: Box<str>,
    pub mode: AckMode,
    pub browses: bool,
    /// Its messages show its own destination, because the client knows theirs by no other name.
    pub hides_address: bool,
    pub durable_queue: Option<Box<str>>,
    /// Its consumer has been cancelled, and deliveries may still be on their way.
    pub is_leaving: bool,
}

impl Subscription {
    pub fn new(id: &str, destination: &str, mode: AckMode) -> Self {
        Self {
            id: id.into(),
            destination: destination.into(),
            mode,
            browses: false,
            hides_address: false,
            durable_queue: None,
            is_leaving: false,
        }
    }
}

#[derive(Default)]
pub struct Subscriptions {
    by_consumer: FxHashMap<ConsumerId, Subscription>,
    by_id: BTreeMap<Box<str>, ConsumerId>,
    /// The consumer of each temporary queue, by the destination's name.
    temp_queues: BTreeMap<Box<str>, TempQueue>,
    /// The oldest first.
    ended_browsers: VecDeque<ConsumerId>,
    last_consumer: ConsumerId,
}

#[derive(Clone, Copy)]
pub struct TempQueue {
    pub consumer: ConsumerId,
    /// The client has only named it in a SEND.
    pub is_implicit: bool,
}

impl Subscriptions {
    pub fn new_consumer(&mut self) -> ConsumerId {
        self.last_consumer = self.last_consumer.next();
        self.last_consumer
    }

    pub fn insert(&mut self, consumer: ConsumerId, subscription: Subscription) {
        self.by_id.entry(subscription.id.clone()).or_insert(consumer);
        self.by_consumer.insert(consumer, subscription);
    }

    #[inline]
    pub fn get(&self, consumer: ConsumerId) -> Option<&Subscription> {
        self.by_consumer.get(&consumer)
    }

    #[inline]
    pub fn with_id(&self, id: &str) -> Option<ConsumerId> {
        self.by_id.get(id).copied()
    }

    /// The oldest, if there are several.
    pub fn with_destination(&self, destination: &str) -> Option<ConsumerId> {
        let matching = self.by_consumer.iter().filter(|(_, it)| &*it.destination == destination);
        matching.map(|(consumer, _)| *consumer).min()
    }

    pub fn temp_queue(&self, name: &str) -> Option<TempQueue> {
        self.temp_queues.get(name).copied()
    }

    pub fn set_temp_queue(&mut self, name: &str, queue: TempQueue) {
        self.temp_queues.insert(name.into(), queue);
    }

    /// It stays known for a while, for the client's ACKs and its UNSUBSCRIBE.
    pub fn end_browser(&mut self, consumer: ConsumerId) {
        if self.ended_browsers.len() == MAX_ENDED_BROWSERS
            && let Some(oldest) = self.ended_browsers.pop_front()
        {
            self.retire(oldest);
            self.remove(oldest);
        }
        self.ended_browsers.push_back(consumer);
    }

    /// Frees its names. It stays known to the engine's events until it is removed.
    pub fn retire(&mut self, consumer: ConsumerId) {
        let Some(subscription) = self.by_consumer.get_mut(&consumer) else { return };
        subscription.is_leaving = true;
        if self.by_id.get(&subscription.id) == Some(&consumer) {
            self.by_id.remove(&subscription.id);
        }
        if let Some(name) = subscription.destination.strip_prefix(TEMP_QUEUE)
            && self.temp_queues.get(name).is_some_and(|queue| queue.consumer == consumer)
        {
            self.temp_queues.remove(name);
        }
    }

    pub fn remove(&mut self, consumer: ConsumerId) {
        self.by_consumer.remove(&consumer);
    }
}
