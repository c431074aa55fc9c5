//! A message's way out. Deliveries leave in order, each when the client's Receive Maximum has room
//! and, in a lasting session, when its packet id is on disk.

use std::collections::{HashMap, VecDeque};

use waybill_model::{
    Command, Delivery, DeliveryTag, Effects, Message, MessageId, Outcome, Tags, Time,
};

use super::MqttConnection;
use super::encode::{ALIAS_PROPERTY_BYTES, Framing, Publication, expiry_of};
use super::flights::Flights;
use super::prepare::{Origin, Prepared, is_ordinary};
use crate::calls::{CHANNEL, Call, SESSION, Sent};
use crate::codec::{Fault, PacketId, Qos};
use crate::format::Head;

/// A longer topic gets no alias, which bounds their memory.
const MAX_ALIASED_BYTES: usize = 512;

#[derive(Default)]
pub struct Outbound {
    pub flights: Flights,
    held: VecDeque<Outgoing>,
    /// So many at the front of `held` have been let in.
    admitted: usize,
    pub held_credit_bytes: usize,
    /// By the routing key. The first topics keep theirs.
    aliases: HashMap<Box<[u8]>, u16>,
    max_aliases: u16,
}

struct Outgoing {
    prepared: Prepared,
    consumer: u32,
    message_id: MessageId,
    tag: DeliveryTag,
    credit_bytes: usize,
    /// 0 until it has one.
    id: PacketId,
    is_repeat: bool,
    awaits_disk: bool,
}

impl Outbound {
    pub fn new(window: u16, max_aliases: u16) -> Self {
        Self { flights: Flights::new(window), max_aliases, ..Self::default() }
    }

    /// The topic's alias, and whether the client knows it.
    fn alias_for(&mut self, (key_start, address): (usize, &[u8])) -> Option<(u16, bool)> {
        let key = address
            .get(key_start..)
            .filter(|key| key_start > 0 && key.len() <= MAX_ALIASED_BYTES)?;
        if let Some(&alias) = self.aliases.get(key) {
            return Some((alias, true));
        }
        let alias = Some(self.aliases.len() as u16).filter(|used| *used < self.max_aliases)? + 1;
        self.aliases.insert(key.into(), alias);
        Some((alias, false))
    }
}

#[inline]
pub fn settle(tag: DeliveryTag, outcome: Outcome, effects: &mut Effects) {
    effects.commands.push(Command::Settle {
        channel: CHANNEL,
        tags: Tags::One(tag),
        outcome,
        transaction: None,
    });
}

impl MqttConnection {
    /// The short way, for a QoS 0 message that needs no thought. Returns whether it is one.
    #[inline(always)]
    pub(super) fn deliver_at_once(
        &mut self,
        consumer: u32,
        message: &Message,
        now: Time,
        effects: &mut Effects,
    ) -> bool {
        if !(consumer == SESSION
            && is_ordinary(message)
            && !message.is_persistent()
            && self.outbound.held.is_empty()
            && self.outbound.max_aliases == 0)
        {
            return false;
        }
        let parts = message.parts();
        let head = Head::read(parts.head);
        let is_own = head.origin == self.client.origin;
        let Some(grant) = self.subscriptions.grant_for(parts.routing_key, is_own) else {
            return true;
        };
        let publication = Publication {
            message,
            is_v5: self.client.is_v5(),
            qos: Qos::AtMostOnce,
            retain: head.retain && grant.retain_as_published,
            identifiers: &grant.identifiers,
        };
        if publication.fits(self.client.max_packet_bytes) {
            publication.write(Framing::default(), now, &mut effects.output);
        }
        true
    }

    #[inline(never)]
    pub(super) fn deliver(
        &mut self,
        consumer: u32,
        delivery: Delivery,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let (message_id, tag, credit_bytes) = (delivery.id, delivery.tag, delivery.credit_bytes());
        let may_be_stale = delivery.redelivered;
        let mut prepared = self.prepare(consumer, delivery)?;
        let resumed = self.outbound.flights.take_resumed(consumer, message_id, effects);
        if let Some((_, qos)) = resumed {
            (prepared.qos, prepared.is_wanted) = (qos, true); // [MQTT-3.10.4-3], [MQTT-4.4.0-1]
        }
        let (id, is_repeat) = (resumed.map_or(0, |resumed| resumed.0), resumed.is_some());
        let mut outgoing = Outgoing {
            prepared,
            consumer,
            message_id,
            tag,
            credit_bytes,
            id,
            is_repeat,
            awaits_disk: false,
        };

        let fits =
            outgoing.prepared.publication(self.client.is_v5()).fits(self.client.max_packet_bytes);
        if !outgoing.prepared.is_wanted || !fits || (may_be_stale && outgoing.has_expired(now)) {
            self.discard(&outgoing, effects);
        } else if self.outbound.held.is_empty()
            && !self.client.is_lasting
            && self.admit(&mut outgoing, effects)
        {
            self.send(&outgoing, now, effects);
        } else {
            self.outbound.held_credit_bytes += credit_bytes;
            self.outbound.held.push_back(outgoing);
            self.send_held(now, effects);
        }
        Ok(())
    }

    pub(super) fn may_send(&mut self, now: Time, effects: &mut Effects) {
        // All that stood before the oldest one that was waiting have left.
        self.outbound.held.front_mut().into_iter().for_each(|oldest| oldest.awaits_disk = false);
        self.send_held(now, effects);
    }

    #[inline]
    pub(super) fn send_held(&mut self, now: Time, effects: &mut Effects) {
        if self.outbound.held.is_empty() {
            return;
        }
        let mut held = std::mem::take(&mut self.outbound.held);
        while let Some(next) = held.get_mut(self.outbound.admitted) {
            if next.has_expired(now) {
                self.discard(next, effects);
                next.prepared.is_wanted = false;
            } else if !self.admit(next, effects) {
                break;
            }
            self.outbound.admitted += 1;
        }
        while let Some(next) =
            held.pop_front_if(|next| self.outbound.admitted > 0 && !next.awaits_disk)
        {
            self.outbound.admitted -= 1;
            self.outbound.held_credit_bytes -= next.credit_bytes;
            if next.prepared.is_wanted {
                self.send(&next, now, effects);
            }
        }
        // An idle connection keeps no more than a deque starts with.
        if !held.is_empty() || held.capacity() <= 4 {
            self.outbound.held = held;
        }
    }

    /// Gives it a packet id, if it needs one. Returns false if that has to wait [MQTT-3.3.4-9].
    #[inline]
    fn admit(&mut self, outgoing: &mut Outgoing, effects: &mut Effects) -> bool {
        let Prepared { qos, origin, needs_settling, .. } = outgoing.prepared;
        if qos == Qos::AtMostOnce {
            return true;
        }
        if !self.outbound.flights.has_room() {
            return false;
        }
        let (is_once, is_lasting) = (qos == Qos::ExactlyOnce, self.client.is_lasting);
        // A session that ends takes such a message with it [MQTT-4.8.2-5].
        let is_settled_now = is_once && origin == Origin::Group && !is_lasting;
        if is_settled_now && needs_settling {
            settle(outgoing.tag, Outcome::Acknowledge, effects);
        }
        let tag = (needs_settling && !is_settled_now).then_some(outgoing.tag);
        outgoing.id = self.outbound.flights.take_off(outgoing.id, qos, tag);
        outgoing.awaits_disk = is_lasting && !outgoing.is_repeat;
        if outgoing.awaits_disk && is_once && origin != Origin::Session {
            // No other consumer may get it once this client may have [MQTT-4.8.2-4].
            let copy = outgoing.prepared.adopted_copy(outgoing.consumer);
            Call::Adopt(outgoing.id, outgoing.tag).send(Some(copy), effects);
        } else if outgoing.awaits_disk {
            let sent = Sent { consumer: outgoing.consumer, message: outgoing.message_id, qos };
            Call::Sending(outgoing.id, sent).send(None, effects);
        }
        true
    }

    /// It is counted as rejected, and its queue may dead-letter it.
    #[cold]
    fn discard(&mut self, outgoing: &Outgoing, effects: &mut Effects) {
        if outgoing.prepared.needs_settling {
            settle(outgoing.tag, Outcome::Reject, effects);
        }
        if outgoing.is_repeat {
            self.give_up_flight(outgoing.id, outgoing.prepared.qos, effects);
        }
    }

    #[inline]
    fn send(&mut self, outgoing: &Outgoing, now: Time, effects: &mut Effects) {
        let prepared = &outgoing.prepared;
        let publication = prepared.publication(self.client.is_v5());
        // The property may add a byte to each of two lengths.
        let may_alias = self.outbound.max_aliases > 0
            && publication.packet_bytes() + ALIAS_PROPERTY_BYTES + 2
                <= self.client.max_packet_bytes;
        let alias =
            may_alias.then(|| self.outbound.alias_for(prepared.message.address())).flatten();
        let framing = Framing { id: outgoing.id, is_repeat: outgoing.is_repeat, alias };
        publication.write(framing, now, &mut effects.output);

        if prepared.qos != Qos::AtMostOnce {
            self.outbound.flights.note_sent(outgoing.id);
        } else if prepared.needs_settling {
            settle(outgoing.tag, Outcome::Sent, effects);
        }
    }
}

impl Outgoing {
    /// One that the client may have seen is seen through [MQTT-4.3.3-7].
    #[inline]
    fn has_expired(&self, now: Time) -> bool {
        !self.is_repeat && expiry_of(&self.prepared.message).is_some_and(|expires| expires < now)
    }
}
