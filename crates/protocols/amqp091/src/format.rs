//! AMQP 0-9-1 messages to and from the neutral view. A message's head is its property flags and
//! property list, as the publisher sent them.

use waybill_model::{
    Address, ConversionError, Format, FormatId, Limit, MAX_HEADERS_BYTES, Message, MessageBuilder,
    Payload, Properties, Table, Value, View, text_of_bytes,
};

use crate::codec::{BasicProperties, DecodeError, RawTable, encode_entry};

/// Begins a reply address that is a topic. No queue can have such a name, and Spring reads it as an
/// exchange and a routing key.
pub const TOPIC_ADDRESS: &str = "amq.topic/";

const MAX_SHORT_BYTES: usize = 255;

/// The header of a correlation id that is too long for its property, as in RabbitMQ.
const LONG_CORRELATION_ID: &str = "x-correlation-id";

pub struct AmqpFormat;

impl Format for AmqpFormat {
    #[inline]
    fn id(&self) -> FormatId {
        FormatId::AMQP_0_9_1
    }

    fn read<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
        let unreadable = |error: DecodeError| ConversionError::Unreadable(error.to_string());
        let text = |bytes: Option<&[u8]>| Some(String::from_utf8_lossy(bytes?).into_owned());
        let source = BasicProperties::decode(message.head()).map_err(unreadable)?;
        let headers =
            source.headers.unwrap_or_default().decode(Limit::ANY_DEPTH).map_err(unreadable)?;
        let correlation_id = source.correlation_id.or(headers
            .get(LONG_CORRELATION_ID)
            .and_then(Value::as_bytes)
            .filter(|id| id.len() > MAX_SHORT_BYTES));
        Ok(View {
            properties: Properties {
                content_type: text(source.content_type),
                content_encoding: text(source.content_encoding),
                message_id: text(source.message_id),
                correlation_id: correlation_id.map(text_of_bytes),
                reply_to: text(source.reply_to).filter(|name| !name.is_empty()).map(address_of),
                timestamp: source.timestamp.map(|seconds| seconds.saturating_mul(1000)),
                kind: text(source.kind),
                user_id: text(source.user_id),
                app_id: text(source.app_id),
            },
            headers,
            payload: Payload::Bytes(message.body().into()),
        })
    }

    fn write(&self, source: &Message, view: &View<'_>, builder: &mut MessageBuilder) {
        let (envelope, from) = (source.envelope(), &view.properties);
        let expiration = envelope.expires.map(|at| at.millis_since(envelope.arrived).to_string());
        let reply_to = from.reply_to.as_ref().map(|address| match address {
            Address::Queue(name) => name.clone(),
            Address::Topic(key) => format!("{TOPIC_ADDRESS}{key}"),
        });

        let mut moved = Table::default();
        if source.routing_key().len() > MAX_SHORT_BYTES {
            moved.0.push(("x-routing-key".to_owned(), Value::from_bytes(source.routing_key())));
        }
        let properties = BasicProperties {
            content_type: short(&from.content_type, "x-content-type", &mut moved),
            content_encoding: short(&from.content_encoding, "x-content-encoding", &mut moved),
            headers: None,
            delivery_mode: Some(if envelope.persistent { BasicProperties::PERSISTENT } else { 1 }),
            priority: (envelope.priority != 0).then_some(envelope.priority),
            correlation_id: short(&from.correlation_id, LONG_CORRELATION_ID, &mut moved),
            reply_to: short(&reply_to, "x-reply-to", &mut moved),
            expiration: expiration.as_deref().map(str::as_bytes),
            message_id: short(&from.message_id, "x-message-id", &mut moved),
            timestamp: from.timestamp.map(|millis| millis.div_euclid(1000)),
            kind: short(&from.kind, "x-type", &mut moved),
            user_id: short(&from.user_id, "x-user-id", &mut moved),
            app_id: short(&from.app_id, "x-app-id", &mut moved),
            cluster_id: None,
        };
        let headers = encode_what_fits(view.headers.iter().chain(moved.iter()));
        let headers = (!headers.is_empty()).then_some(RawTable(&headers));
        builder.head(envelope, &BasicProperties { headers, ..properties }.encode());
        builder.body(view.payload.as_bytes());
    }
}

/// A client closes its connection on a header frame that is too large.
fn encode_what_fits<'a>(headers: impl Iterator<Item = (&'a str, &'a Value)>) -> Vec<u8> {
    let (mut encoded, mut omitted) = (Vec::new(), 0);
    for (name, value) in headers {
        let before = encoded.len();
        encode_entry(&mut encoded, name, value);
        if encoded.len() > MAX_HEADERS_BYTES {
            encoded.truncate(before);
            omitted += 1;
        }
    }
    if omitted > 0 {
        encode_entry(&mut encoded, "x-headers-omitted", &Value::I32(omitted));
    }
    encoded
}

fn address_of(reply_to: String) -> Address {
    match reply_to.strip_prefix(TOPIC_ADDRESS) {
        Some(key) => Address::Topic(key.to_owned()),
        None => Address::Queue(reply_to),
    }
}

/// The text as a property, unless it is too long for one and has to become `header`.
fn short<'a>(text: &'a Option<String>, header: &str, moved: &mut Table) -> Option<&'a [u8]> {
    let text = text.as_deref()?;
    if text.len() > MAX_SHORT_BYTES {
        moved.0.push((header.to_owned(), text.into()));
        return None;
    }
    Some(text.as_bytes())
}

/// As much of a name as a short string holds, without half a character at its end.
#[inline]
pub fn shortened(name: &[u8]) -> &[u8] {
    if name.len() <= MAX_SHORT_BYTES {
        return name;
    }
    let end = str::from_utf8(name)
        .map_or(MAX_SHORT_BYTES, |text| text.floor_char_boundary(MAX_SHORT_BYTES));
    &name[..end]
}

#[cfg(test)]
mod tests {
    use waybill_model::{Envelope, Formats, Table, Time, Value};

    use super::*;

    /// A format whose head is the correlation id.
    struct Telegram;

    impl Format for Telegram {
        fn id(&self) -> FormatId {
            FormatId(200)
        }

        fn read<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
            let correlation_id = String::from_utf8(message.head().to_vec()).ok();
            Ok(View {
                properties: Properties { correlation_id, ..Properties::default() },
                headers: Table::from([("words", Value::I32(1))]),
                payload: Payload::Text(str::from_utf8(message.body()).unwrap().into()),
            })
        }

        fn write(&self, source: &Message, view: &View<'_>, builder: &mut MessageBuilder) {
            let head = view.properties.correlation_id.clone().unwrap_or_default();
            builder.head(source.envelope(), head.as_bytes()).body(view.payload.as_bytes());
        }
    }

    const FORMATS: Formats = Formats(&[&AmqpFormat, &Telegram]);

    fn telegram(correlation_id: &str) -> Message {
        let envelope = Envelope {
            persistent: true,
            priority: 3,
            arrived: Time(10),
            expires: Some(Time(70)),
            ..Envelope::default()
        };
        let mut builder = MessageBuilder::default();
        builder.begin(Telegram.id(), b"x", b"key").head(envelope, correlation_id.as_bytes());
        builder.body(b"stop").finish()
    }

    #[test]
    fn a_foreign_message_gets_amqp_properties_and_converts_back() {
        let original = telegram("42");
        let converted = FORMATS.convert(&original, &AmqpFormat).unwrap();

        let expected = BasicProperties {
            headers: Some(RawTable(b"\x05wordsI\0\0\0\x01")),
            delivery_mode: Some(2),
            priority: Some(3),
            correlation_id: Some(b"42"),
            expiration: Some(b"60"),
            ..BasicProperties::default()
        };
        assert_eq!(BasicProperties::decode(converted.head()), Ok(expected));
        assert_eq!(*FORMATS.convert(&converted, &Telegram).unwrap(), original);
    }

    #[test]
    fn a_property_that_does_not_fit_becomes_a_header_and_is_not_cut() {
        let original = telegram(&"9".repeat(256));
        let converted = FORMATS.convert(&original, &AmqpFormat).unwrap();
        assert_eq!(BasicProperties::decode(converted.head()).unwrap().correlation_id, None);
        assert_eq!(*FORMATS.convert(&converted, &Telegram).unwrap(), original);
    }
}
