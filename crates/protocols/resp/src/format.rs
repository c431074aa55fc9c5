//! A Redis message as it is stored. The body is the payload, and the head says how it was sent.
//!
//! | head | the message |
//! | --- | --- |
//! | empty | came by `PUBLISH` |
//! | `01` | came by `SPUBLISH` |
//! | `02` | is a fence: the service's answer to a subscriber, in line with its messages |

use waybill_model::{
    ConversionError, Envelope, Format, FormatId, Message, MessageBuilder, Payload, Properties,
    Table, Time, View, topic,
};

const PLAIN: &[u8] = &[];
const SHARDED: &[u8] = &[1];
const FENCE: &[u8] = &[2];

/// The longest routing key.
pub const MAX_CHANNEL_BYTES: usize = waybill_model::MAX_KEY_BYTES;

pub struct RespFormat;

impl Format for RespFormat {
    fn id(&self) -> FormatId {
        FormatId::REDIS
    }

    fn read<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
        let payload = Payload::Bytes(message.body().into());
        Ok(View { properties: Properties::default(), headers: Table::default(), payload })
    }

    fn write(&self, source: &Message, view: &View<'_>, builder: &mut MessageBuilder) {
        builder.head(source.envelope(), PLAIN).body(view.payload.as_bytes());
    }
}

/// Writes all of a message but its payload.
#[inline]
pub fn begin(builder: &mut MessageBuilder, routing_key: &[u8], is_sharded: bool, now: Time) {
    let envelope = Envelope { persistent: true, arrived: now, ..Envelope::default() };
    builder
        .begin(FormatId::REDIS, topic::EXCHANGE.as_bytes(), routing_key)
        .head(envelope, if is_sharded { SHARDED } else { PLAIN });
}

/// For a message in this format.
#[inline]
pub fn is_sharded(message: &Message) -> bool {
    message.head() == SHARDED
}

pub fn fence(body: &[u8], now: Time) -> Message {
    let envelope = Envelope { arrived: now, ..Envelope::default() };
    let mut builder = MessageBuilder::default();
    builder.begin(FormatId::REDIS, b"", b"").head(envelope, FENCE).body(body).finish()
}

#[inline]
pub fn is_fence(message: &Message) -> bool {
    message.format() == FormatId::REDIS && message.head() == FENCE
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(is_sharded: bool) -> Vec<u8> {
        let mut builder = MessageBuilder::default();
        begin(&mut builder, b"a.b", is_sharded, Time(7));
        builder.body(b"hi").finish().encoded().to_vec()
    }

    #[test]
    fn stored_form_is_fixed() {
        let fixed = &b"\x04\x01\0\x09\x03\0\0\0\x07\0\0\0\0\0\0\0"[..];
        assert_eq!(stored(false), [fixed, b"\0\0\0\0amq.topica.bhi"].concat());
        assert_eq!(stored(true), [fixed, b"\x01\0\0\0amq.topica.b\x01hi"].concat());
    }
}
