//! From a message's address, through any number of exchanges, to its queues.

use std::collections::BTreeSet;

use waybill_model::{Error, IfUnroutable, Message, QueueIds};

use crate::declare::is_temporary;
use crate::exchange::{Routed, Target};
use crate::queue::Queue;
use crate::{ChannelKey, Engine, ExchangeKey, QueueKey, Queues};

/// Where the message at hand is going. It is kept for the next, as publishers repeat themselves.
#[derive(Default)]
pub struct Route {
    /// The channel whose next message may use it, if that has the same address.
    found_for: Option<ChannelKey>,
    address: (usize, Vec<u8>),
    pub queues: Vec<QueueKey>,
    /// How many bindings led to them.
    pub bindings: usize,
    /// The durable ones among `queues`.
    durable: QueueIds,
    /// The streams among those.
    streams: QueueIds,
    /// One of `queues` refuses messages when it is full.
    pub may_refuse: bool,
}

impl Route {
    /// Call after any change to exchanges, queues, bindings or no-local consumers.
    pub fn forget(&mut self) {
        self.found_for = None;
    }

    #[inline(always)]
    pub fn holds_for(&self, channel: ChannelKey, message: &Message) -> bool {
        self.found_for == Some(channel)
            && (self.address.0, &self.address.1[..]) == message.address()
            && message.copy_keys().next().is_none()
    }

    /// The queues for which such a message is journaled.
    #[inline(always)]
    pub fn journaling(&self, is_persistent: bool) -> &QueueIds {
        if is_persistent { &self.durable } else { &self.streams }
    }

    pub fn lead_to(&mut self, queue: QueueKey, all: &Queues) {
        self.queues.clear();
        self.queues.push(queue);
        self.note_changed(all);
    }

    /// Call after changing `queues`.
    pub fn note_changed(&mut self, all: &Queues) {
        self.forget();
        self.may_refuse = self.queues.iter().any(|&key| all[key].rules.refuses_when_full());
        let durable = self.queues.iter().filter_map(|&key| all[key].durable_id);
        if !durable.clone().eq(self.durable.iter().copied()) {
            self.durable = durable.collect();
            let streams = self.queues.iter().map(|&key| &all[key]).filter(|it| it.stream.is_some());
            self.streams = streams.filter_map(|stream| stream.durable_id).collect();
        }
    }
}

impl Engine {
    /// Like `route_from`, but may first make the queue that the message names.
    #[inline(always)]
    pub(crate) fn route_or_create(
        &mut self,
        channel: ChannelKey,
        message: &Message,
        if_unroutable: IfUnroutable,
    ) -> Result<(), Error> {
        self.route_from(channel, message)?;
        if if_unroutable == IfUnroutable::CreateQueue && self.route.queues.is_empty() {
            self.create_queue_for(Some(self.channels[channel].connection), message)?;
            self.route_from(channel, message)?;
        }
        if message.is_persistent() && self.route.durable.is_empty() {
            return self.check_durability(channel, message);
        }
        Ok(())
    }

    /// For a persistent message that no durable queue takes.
    fn check_durability(&self, channel: ChannelKey, message: &Message) -> Result<(), Error> {
        let is_asked = self.channels[channel].requires_durability && message.exchange().is_empty();
        let named =
            self.route.queues.first().filter(|_| is_asked).map(|&key| &*self.queues[key].spec);
        match named.filter(|spec| !is_temporary(spec)) {
            Some(spec) => Err(Error::NotDurable(self.resource("queue", &spec.name))),
            None => Ok(()),
        }
    }

    /// Finds the route of a message that a client has sent.
    #[inline(always)]
    pub(crate) fn route_from(
        &mut self,
        channel: ChannelKey,
        message: &Message,
    ) -> Result<(), Error> {
        if self.route.holds_for(channel, message) {
            return Ok(());
        }
        self.route_anew_from(channel, message)
    }

    fn route_anew_from(&mut self, channel: ChannelKey, message: &Message) -> Result<(), Error> {
        let name = message.exchange();
        let exchange = self.exchanges_by_name.get(name).map(|&key| &self.exchanges[key]);
        if let Some(internal) = exchange.filter(|exchange| exchange.spec.internal) {
            return Err(Error::InternalExchange(self.resource("exchange", &internal.spec.name)));
        }
        let connection = self.channels[channel].connection;
        self.check_may_publish(connection, message)?;
        let (holds_for_address, route) = (self.find_route(message)?, &mut self.route);
        let is_deaf = |key: &QueueKey| {
            let Queue { rules, owner, .. } = &*self.queues[*key];
            (rules.no_local && *owner == Some(connection))
                || (rules.deaf_to.is_some()
                    && rules.deaf_to.as_deref()
                        == self.connections[connection].client.name.as_deref())
        };
        if route.queues.iter().any(is_deaf) {
            route.queues.retain(|key| !is_deaf(key));
            route.note_changed(&self.queues);
        }
        self.connections[connection].no_local.note_publish(&route.queues)?;
        if holds_for_address {
            route.address.0 = message.address().0;
            message.address().1.clone_into(&mut route.address.1);
            route.found_for = Some(channel);
        }
        Ok(())
    }

    /// Returns whether any message with the same address would take the same route.
    pub(crate) fn find_route(&mut self, message: &Message) -> Result<bool, Error> {
        self.route.forget();
        let (routed, name) = (Routed::new(message, self.cx.formats), message.exchange());
        let mut queues = std::mem::take(&mut self.route.queues);
        queues.clear();
        if name.is_empty() {
            queues.extend(routed.keys().filter_map(|key| self.queues_by_name.get(key)));
        } else if let Some(&exchange) = self.exchanges_by_name.get(name) {
            self.route_through(exchange, &routed, &mut queues);
        } else {
            return Err(self.missing_exchange(&String::from_utf8_lossy(name)));
        }
        self.route.bindings = queues.len();
        queues.sort_unstable();
        queues.dedup();
        self.route.queues = queues;
        self.route.note_changed(&self.queues);
        Ok(routed.went_by_address_alone())
    }

    pub(crate) fn route_through(
        &self,
        first: ExchangeKey,
        message: &Routed<'_>,
        queues: &mut Vec<QueueKey>,
    ) {
        let (mut next, mut pending, mut visited) = (Some(first), Vec::new(), BTreeSet::new());
        while let Some(key) = next {
            let mut go_on_to =
                |key| pending.extend((key != first && visited.insert(key)).then_some(key));
            let (exchange, mut has_match) = (&self.exchanges[key], false);
            exchange.route(message, |target| {
                has_match = true;
                match target {
                    Target::Queue(queue) => queues.push(queue),
                    Target::Exchange(other) => go_on_to(other),
                }
            });
            let alternate = exchange.alternate.as_ref().filter(|_| !has_match);
            alternate
                .and_then(|name| self.exchanges_by_name.get(name.as_bytes()))
                .inspect(|&&key| go_on_to(key));
            next = pending.pop();
        }
    }
}
