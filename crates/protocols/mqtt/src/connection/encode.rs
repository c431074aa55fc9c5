//! The bytes of a PUBLISH to the client (section 3.3).

use waybill_model::topic::respell;
use waybill_model::{Output, Time};

use super::prepare::Prepared;
use crate::address::QUEUE_PREFIX;
use crate::codec::{
    FixedHeader, Kind, PacketId, PropertyId, PropertyValue, Qos, Writer, varint_bytes,
};
use crate::format::Head;

/// From this size a payload is sent from where it is. Below it, a copy costs less.
const SHARE_FROM_BYTES: usize = 16 << 10;

pub const ALIAS_PROPERTY_BYTES: usize = 3;

/// What depends on the connection's state.
pub struct Framing {
    pub is_v5: bool,
    pub id: PacketId,
    pub is_repeat: bool,
    /// With whether the client knows it already.
    pub alias: Option<(u16, bool)>,
}

impl Prepared {
    #[inline]
    pub fn write(
        &self,
        Framing { is_v5, id, is_repeat, alias }: Framing,
        now: Time,
        output: &mut Output,
    ) {
        let (message, writer) = (&self.message, &mut Writer(output.buffer()));
        let has_topic = alias.is_none_or(|(_, is_known)| !is_known);
        let topic_bytes = if has_topic { self.topic_bytes() } else { 0 };
        let properties_bytes =
            is_v5.then(|| self.properties_bytes() + alias.map_or(0, |_| ALIAS_PROPERTY_BYTES));

        let flags = if is_repeat { FixedHeader::DUP } else { 0 }
            | (self.qos as u8) << 1
            | u8::from(self.retain);
        writer.byte(Kind::Publish.first_byte() | flags);
        writer.varint(self.remaining_bytes(topic_bytes, properties_bytes)).u16(topic_bytes as u16);
        if message.exchange().is_empty() {
            writer.raw(QUEUE_PREFIX.as_bytes()).raw(message.routing_key());
        } else if has_topic {
            writer.0.extend(message.routing_key().iter().copied().map(respell));
        }
        if self.qos != Qos::AtMostOnce {
            writer.u16(id);
        }
        if let Some(bytes) = properties_bytes {
            self.write_properties(writer.varint(bytes), alias, now);
        }
        match message.body() {
            body if body.len() < SHARE_FROM_BYTES => drop(writer.raw(body)),
            _ => output.share(message.shared_body()),
        }
    }

    /// Without a topic alias.
    pub fn packet_bytes(&self, is_v5: bool) -> usize {
        let remaining =
            self.remaining_bytes(self.topic_bytes(), is_v5.then(|| self.properties_bytes()));
        1 + varint_bytes(remaining) + remaining
    }

    #[inline]
    pub fn expires(&self) -> Option<Time> {
        self.message.has_options().then(|| self.message.envelope().expires)?
    }

    #[inline]
    fn topic_bytes(&self) -> usize {
        let prefix_bytes = if self.message.exchange().is_empty() { QUEUE_PREFIX.len() } else { 0 };
        prefix_bytes + self.message.routing_key().len()
    }

    #[inline]
    fn properties_bytes(&self) -> usize {
        let identifiers = self.identifiers.iter().map(|&id| 1 + varint_bytes(id as usize));
        Head::of(&self.message).properties.0.len()
            + identifiers.sum::<usize>()
            + self.expires().map_or(0, |_| 5)
    }

    #[inline]
    fn remaining_bytes(&self, topic_bytes: usize, properties_bytes: Option<usize>) -> usize {
        let id_bytes = if self.qos == Qos::AtMostOnce { 0 } else { 2 };
        let properties_bytes = properties_bytes.map_or(0, |bytes| varint_bytes(bytes) + bytes);
        2 + topic_bytes + id_bytes + properties_bytes + self.message.body().len()
    }

    #[inline]
    fn write_properties(&self, writer: &mut Writer<'_>, alias: Option<(u16, bool)>, now: Time) {
        writer.raw(Head::of(&self.message).properties.0);
        if let Some(expires) = self.expires() {
            // What is left of it [MQTT-3.3.2-6]. Some clients take 0 for "never".
            let seconds = expires.millis_since(now).div_ceil(1000).clamp(1, u32::MAX.into());
            writer
                .property(PropertyId::MessageExpiryInterval, PropertyValue::Number(seconds as u32));
        }
        for &identifier in &self.identifiers {
            writer.property(PropertyId::SubscriptionIdentifier, PropertyValue::Number(identifier));
        }
        if let Some((alias, _)) = alias {
            writer.property(PropertyId::TopicAlias, PropertyValue::Number(alias.into()));
        }
    }
}
