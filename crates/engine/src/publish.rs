//! A message's way in: route it, make sure that there is room, journal it, queue it.

use std::sync::Arc;

use waybill_model::{Error, Event, LogIndex, Message, QueueId};

use crate::log::record_bytes;
use crate::queue::Waiting;
use crate::{ChannelKey, Engine, QueueKey};

/// The latest address that was routed, and where it leads. Publishers repeat themselves.
#[derive(Default)]
pub struct Route {
    /// The channel that it was found for. `None` if it is out of date.
    found_for: Option<ChannelKey>,
    exchange: Vec<u8>,
    key: Vec<u8>,
    queues: Vec<QueueKey>,
    /// The durable ones among `queues`.
    durable: Arc<[QueueId]>,
}

impl Route {
    /// Call after any change to exchanges, queues, bindings or no-local consumers.
    pub fn forget(&mut self) {
        self.found_for = None;
    }
}

impl Engine {
    #[inline]
    pub(crate) fn publish(
        &mut self,
        channel: ChannelKey,
        message: Message,
        mandatory: bool,
        confirm: bool,
    ) -> Result<(), Error> {
        let route = &self.route;
        if !(route.found_for == Some(channel)
            && route.key == message.routing_key()
            && route.exchange == message.exchange())
        {
            self.find_route(channel, &message)?;
        }
        let mut after = LogIndex(0);
        if self.route.queues.is_empty() {
            self.unroutable += 1;
            // A crash must not bring back a binding or a queue that should have taken it.
            if message.is_persistent() {
                after = self.log.last_change_index();
            }
            if mandatory {
                let to = &mut self.channels[channel].address;
                self.outbox.send(to, after, Event::Returned { channel: to.channel, message });
            }
        } else if self.has_room_for(&message) {
            after = self.enqueue(message);
        } else {
            return self.refuse_for_space(channel, confirm);
        }
        let channel = &mut self.channels[channel];
        channel.last_write = channel.last_write.max(after);
        if confirm {
            self.outbox.confirm(&mut channel.address, after);
        }
        Ok(())
    }

    fn find_route(&mut self, channel: ChannelKey, message: &Message) -> Result<(), Error> {
        let (name, key) = (message.exchange(), message.routing_key());
        let route = &mut self.route;
        route.found_for = None;
        route.queues.clear();
        if name.is_empty() {
            route.queues.extend(self.queues_by_name.get(key));
        } else {
            match self.exchanges.get(name) {
                Some(exchange) if !exchange.spec.internal => exchange.route(key, &mut route.queues),
                found => {
                    let name = String::from_utf8_lossy(name);
                    return Err(match found {
                        Some(_) => Error::InternalExchange(self.resource("exchange", &name)),
                        None => self.missing_exchange(&name),
                    });
                }
            }
        }
        self.connections[self.channels[channel].connection].no_local.note_publish(&route.queues)?;
        let durable = route.queues.iter().filter_map(|&key| self.queues[key].durable_id);
        if !durable.clone().eq(route.durable.iter().copied()) {
            route.durable = durable.collect();
        }
        name.clone_into(&mut route.exchange);
        key.clone_into(&mut route.key);
        route.found_for = Some(channel);
        Ok(())
    }

    /// A message enters all of its queues or none.
    #[inline]
    fn has_room_for(&self, message: &Message) -> bool {
        let journaled = if message.is_persistent() { self.route.durable.len() } else { 0 };
        (journaled == 0
            || self.memory.disk_has_room_for(record_bytes(message.size_bytes(), journaled)))
            && (journaled == self.route.queues.len() || self.memory.can_hold_transient())
    }

    /// Returns the index that makes the message safe.
    #[inline]
    fn enqueue(&mut self, message: Message) -> LogIndex {
        let id = self.log.mint_message_id();
        let awaits_sync = message.is_persistent() && !self.route.durable.is_empty();
        let mut after = LogIndex(0);
        if awaits_sync {
            after = self.log.append_message(id, &message, self.route.durable.clone());
            self.memory.spend_disk(record_bytes(message.size_bytes(), self.route.durable.len()));
        }
        self.copies_this_turn += self.route.queues.len();
        // `repeat_n` hands out the original last, which saves the usual single queue a clone.
        let copies = std::iter::repeat_n(message, self.route.queues.len());
        for (&key, message) in self.route.queues.iter().zip(copies) {
            let queue = &mut self.queues[key];
            let journaled = awaits_sync && queue.durable_id.is_some();
            queue.enqueue(
                Waiting { id, journaled, awaits_sync, redelivered: false, message },
                &mut self.memory,
            );
            self.schedule.add(key, queue);
        }
        after
    }

    /// A publisher without confirms has no other way to hear of a refusal than an error.
    #[cold]
    fn refuse_for_space(&mut self, channel: ChannelKey, confirm: bool) -> Result<(), Error> {
        let channel = &mut self.channels[channel];
        let to = &mut channel.address;
        if self.blocked.insert(channel.connection) {
            self.outbox.send_to_connection(to.connection, LogIndex(0), Event::Blocked);
        }
        if !confirm {
            return Err(Error::DiskFull);
        }
        self.outbox.send(to, LogIndex(0), Event::Refused { channel: to.channel });
        Ok(())
    }
}
