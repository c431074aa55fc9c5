//! AMQP 0-9-1 messages to and from the neutral view. A message's head is its property flags and
//! property list, as the publisher sent them.

use waybill_model::{
    ConversionError, Format, FormatId, Message, MessageBuilder, Payload, Properties, View,
};

use crate::codec::{ANY_DEPTH, BasicProperties, DecodeError, RawTable, encode_table};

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
        Ok(View {
            properties: Properties {
                content_type: text(source.content_type),
                content_encoding: text(source.content_encoding),
                message_id: text(source.message_id),
                correlation_id: text(source.correlation_id),
                reply_to: text(source.reply_to),
                timestamp: source.timestamp.map(|seconds| seconds.saturating_mul(1000)),
                kind: text(source.kind),
                user_id: text(source.user_id),
                app_id: text(source.app_id),
            },
            headers: source.headers.unwrap_or_default().decode(ANY_DEPTH).map_err(unreadable)?,
            payload: Payload::Bytes(message.body()),
        })
    }

    fn write(
        &self,
        source: &Message,
        view: &View<'_>,
        builder: &mut MessageBuilder,
    ) -> Result<(), ConversionError> {
        short("routing key", source.routing_key())?;
        for (name, _) in view.headers.iter() {
            short("header name", name.as_bytes())?;
        }
        let envelope = source.envelope();
        let headers = encode_table(&view.headers);
        let expiration = envelope.expires.map(|at| at.0.saturating_sub(envelope.arrived.0));
        let expiration = expiration.map(|millis| millis.to_string());
        let from = &view.properties;
        let properties = BasicProperties {
            content_type: optional("content type", &from.content_type)?,
            content_encoding: optional("content encoding", &from.content_encoding)?,
            headers: (!headers.is_empty()).then_some(RawTable(&headers)),
            delivery_mode: Some(if envelope.persistent { BasicProperties::PERSISTENT } else { 1 }),
            priority: (envelope.priority != 0).then_some(envelope.priority),
            correlation_id: optional("correlation id", &from.correlation_id)?,
            reply_to: optional("reply address", &from.reply_to)?,
            expiration: expiration.as_deref().map(str::as_bytes),
            message_id: optional("message id", &from.message_id)?,
            timestamp: from.timestamp.map(|millis| millis.div_euclid(1000)),
            kind: optional("type", &from.kind)?,
            user_id: optional("user id", &from.user_id)?,
            app_id: optional("application id", &from.app_id)?,
            cluster_id: None,
        };
        builder.head(envelope, &properties.encode()).body(view.payload.as_bytes());
        Ok(())
    }
}

fn short<'a>(what: &'static str, bytes: &'a [u8]) -> Result<&'a [u8], ConversionError> {
    if bytes.len() > 255 { Err(ConversionError::TooLong(what)) } else { Ok(bytes) }
}

fn optional<'a>(
    what: &'static str,
    text: &'a Option<String>,
) -> Result<Option<&'a [u8]>, ConversionError> {
    text.as_ref().map(|text| short(what, text.as_bytes())).transpose()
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
                payload: Payload::Text(str::from_utf8(message.body()).unwrap()),
            })
        }

        fn write(
            &self,
            source: &Message,
            view: &View<'_>,
            builder: &mut MessageBuilder,
        ) -> Result<(), ConversionError> {
            let head = view.properties.correlation_id.clone().unwrap_or_default();
            builder.head(source.envelope(), head.as_bytes()).body(view.payload.as_bytes());
            Ok(())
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
    fn a_property_that_does_not_fit_is_refused_and_not_cut() {
        let original = telegram(&"9".repeat(256));
        let refusal = FORMATS.convert(&original, &AmqpFormat).unwrap_err();
        assert_eq!(refusal, ConversionError::TooLong("correlation id"));
    }
}
