//! The bytes of a PUBLISH to the client (section 3.3).

use waybill_model::topic::append_respelled;
use waybill_model::{Message, Output, Parts, Time};

use crate::address::QUEUE_PREFIX;
use crate::codec::{
    FixedHeader, Kind, PacketId, PropertyId, PropertyValue, Qos, Writer, varint_bytes,
};
use crate::format::Head;

pub const ALIAS_PROPERTY_BYTES: usize = 3;
const EXPIRY_PROPERTY_BYTES: usize = 5;

pub struct Publication<'a> {
    /// In this format. Its topic is its routing key, or `$queue/` and that if it has no exchange.
    pub message: &'a Message,
    pub is_v5: bool,
    pub qos: Qos,
    pub retain: bool,
    pub identifiers: &'a [u32],
}

/// What depends on the connection's state.
#[derive(Default)]
pub struct Framing {
    pub id: PacketId,
    pub is_repeat: bool,
    /// With whether the client knows it already.
    pub alias: Option<(u16, bool)>,
}

struct Sizes {
    topic_bytes: usize,
    properties_bytes: usize,
    remaining_bytes: usize,
}

#[inline(always)]
pub fn expiry_of(message: &Message) -> Option<Time> {
    message.has_options().then(|| message.envelope().expires)?
}

impl Publication<'_> {
    /// [MQTT-3.1.2-25]
    #[inline(always)]
    pub fn fits(&self, max_packet_bytes: usize) -> bool {
        // The usual message is so far below the limit that no sum is needed.
        self.message.size_bytes() + 5 * self.identifiers.len() < max_packet_bytes
            || self.packet_bytes() <= max_packet_bytes
    }

    /// Without a topic alias.
    pub fn packet_bytes(&self) -> usize {
        let remaining_bytes = self.sizes(&self.message.parts(), None).remaining_bytes;
        1 + varint_bytes(remaining_bytes) + remaining_bytes
    }

    #[inline(always)]
    pub fn write(&self, Framing { id, is_repeat, alias }: Framing, now: Time, output: &mut Output) {
        let (parts, writer) = (self.message.parts(), &mut Writer(output.buffer()));
        let Sizes { topic_bytes, properties_bytes, remaining_bytes } = self.sizes(&parts, alias);
        let dup = if is_repeat { FixedHeader::DUP } else { 0 };
        writer
            .byte(Kind::Publish.first_byte() | dup | (self.qos as u8) << 1 | u8::from(self.retain));
        writer.varint(remaining_bytes).u16(topic_bytes as u16);
        if parts.exchange.is_empty() {
            writer.raw(QUEUE_PREFIX.as_bytes()).raw(parts.routing_key);
        } else if topic_bytes > 0 {
            append_respelled(parts.routing_key, writer.0);
        }
        if self.qos != Qos::AtMostOnce {
            writer.u16(id);
        }
        if self.is_v5 {
            writer.varint(properties_bytes);
        }
        if properties_bytes > 0 {
            self.write_properties(writer, alias, now);
        }
        if parts.body.len() < Output::SHARE_FROM_BYTES {
            writer.raw(parts.body);
        } else {
            output.share(self.message.shared_body());
        }
    }

    #[inline(always)]
    fn sizes(&self, parts: &Parts<'_>, alias: Option<(u16, bool)>) -> Sizes {
        let topic_bytes = match alias {
            Some((_, true)) => 0,
            _ if parts.exchange.is_empty() => QUEUE_PREFIX.len() + parts.routing_key.len(),
            _ => parts.routing_key.len(),
        };
        let id_bytes = if self.qos == Qos::AtMostOnce { 0 } else { 2 };
        let (mut properties_bytes, mut remaining_bytes) =
            (0, 2 + topic_bytes + id_bytes + parts.body.len());
        if self.is_v5 {
            let identifiers = self.identifiers.iter().map(|&id| 1 + varint_bytes(id as usize));
            properties_bytes = Head::read(parts.head).properties.0.len()
                + identifiers.sum::<usize>()
                + expiry_of(self.message).map_or(0, |_| EXPIRY_PROPERTY_BYTES)
                + alias.map_or(0, |_| ALIAS_PROPERTY_BYTES);
            remaining_bytes += varint_bytes(properties_bytes) + properties_bytes;
        }
        Sizes { topic_bytes, properties_bytes, remaining_bytes }
    }

    fn write_properties(&self, writer: &mut Writer<'_>, alias: Option<(u16, bool)>, now: Time) {
        writer.raw(Head::of(self.message).properties.0);
        if let Some(expires) = expiry_of(self.message) {
            // What is left of it [MQTT-3.3.2-6]. Some clients take 0 for "never".
            let seconds = expires.millis_since(now).div_ceil(1000).clamp(1, u32::MAX.into());
            writer
                .property(PropertyId::MessageExpiryInterval, PropertyValue::Number(seconds as u32));
        }
        for &identifier in self.identifiers {
            writer.property(PropertyId::SubscriptionIdentifier, PropertyValue::Number(identifier));
        }
        if let Some((alias, _)) = alias {
            writer.property(PropertyId::TopicAlias, PropertyValue::Number(alias.into()));
        }
    }
}
