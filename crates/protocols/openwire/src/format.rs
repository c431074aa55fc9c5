//! JMS messages to and from the neutral view.
//!
//! The body is the message's content as it came, compressed or not. The head is stored, so it never
//! changes: a [`Head`] in the tight encoding of version 12, without a cache. Its code is the type of
//! the body, and leaves room for a later layout under other codes.

use std::borrow::Cow;

use waybill_model::jms::{APP_ID, GROUP_ID, GROUP_SEQUENCE, USER_ID};
use waybill_model::{
    ConversionError, Format, FormatId, Message, MessageBuilder, Payload, Properties, Table, Value,
    View,
};

use crate::body::{self, Body};
use crate::codec::identifiers::Destination;
use crate::codec::structure::structures;
use crate::codec::{
    self, Blob, Code, DecodeError, MAX_NAME_BYTES, MAX_TEXT_BYTES, Nested, Text, commands,
    primitives,
};
use crate::destination;

const CONTENT_TYPE: &str = "content-type";
const CONTENT_ENCODING: &str = "content-encoding";

structures! {
    Head<'a> = 23..=28 {
        code: Code,
        /// The id of its producer's connection. Null if it came by another protocol.
        connection: Text<'a>,
        session: i64,
        producer: i64,
        sequence: i64,
        /// In place of the id that those four make.
        text_id: Text<'a>,
        group: Text<'a>,
        group_sequence: i32,
        correlation_id: Text<'a>,
        reply_to: Nested<Destination>,
        timestamp: i64,
        /// As it was sent, which a dead letter still shows.
        expiration: i64,
        kind: Text<'a>,
        user_id: Text<'a>,
        has_content: bool,
        is_compressed: bool,
        properties: Blob<'a>,
    }
}

impl<'a> Head<'a> {
    #[inline]
    pub fn of(message: &'a Message) -> Result<Self, ConversionError> {
        codec::load(message.head()).map_err(unreadable)
    }

    pub fn message_id(&self) -> Option<String> {
        let Self { session, producer, sequence, .. } = self;
        let own = || Some(format!("{}:{session}:{producer}:{sequence}", self.connection.as_ref()?));
        self.text_id.as_deref().map(str::to_owned).or_else(own)
    }

    fn body(&self, message: &'a Message) -> Body<'a> {
        Body { code: self.code, is_compressed: self.is_compressed, bytes: message.body() }
    }

    fn to_view(
        &self,
        message: &'a Message,
        payload: Payload<'a>,
    ) -> Result<View<'a>, ConversionError> {
        let headers = self.properties.map(primitives::decode_properties).transpose();
        let mut headers = headers.map_err(unreadable)?.unwrap_or_default();
        headers.0.extend(self.group.as_deref().map(|group| (GROUP_ID.into(), group.into())));
        if self.group_sequence != 0 {
            headers.0.push((GROUP_SEQUENCE.into(), Value::I32(self.group_sequence)));
        }
        let named = |name| headers.get(name).and_then(Value::as_text).map(str::to_owned);
        let owned = |text: &Text<'_>| text.as_deref().map(str::to_owned);
        let properties = Properties {
            content_type: named(CONTENT_TYPE)
                .or_else(|| Some(self.body(message).content_type()?.into())),
            content_encoding: named(CONTENT_ENCODING),
            message_id: self.message_id(),
            correlation_id: owned(&self.correlation_id),
            reply_to: self.reply_to.as_ref().map(destination::to_address),
            timestamp: Some(self.timestamp).filter(|millis| *millis != 0),
            kind: owned(&self.kind),
            user_id: owned(&self.user_id),
            app_id: named(APP_ID),
        };
        // No selector can name the first two, and the third means the property.
        headers.0.retain(|(name, value)| {
            value.as_text().is_none()
                || ![CONTENT_TYPE, CONTENT_ENCODING, APP_ID].contains(&&**name)
        });
        Ok(View { properties, headers, payload })
    }
}

pub struct OpenWireFormat;

impl Format for OpenWireFormat {
    #[inline]
    fn id(&self) -> FormatId {
        FormatId::OPENWIRE
    }

    fn read<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
        let head = Head::of(message)?;
        head.to_view(message, head.body(message).to_payload(message.envelope().inflated_bytes))
    }

    fn read_head<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
        Head::of(message)?.to_view(message, Payload::Bytes(Cow::default()))
    }

    fn write(&self, source: &Message, view: &View<'_>, builder: &mut MessageBuilder) {
        let (envelope, from, mut headers) =
            (source.envelope(), &view.properties, view.headers.clone());
        let group = headers.get(GROUP_ID).or(headers.get("x-group-id")).map(Value::to_string);
        let group_sequence = headers.get(GROUP_SEQUENCE).and_then(|it| it.to_string().parse().ok());
        [GROUP_ID, GROUP_SEQUENCE, USER_ID].into_iter().for_each(|name| headers.remove(name));
        for (name, text) in [
            (CONTENT_TYPE, &from.content_type),
            (CONTENT_ENCODING, &from.content_encoding),
            (APP_ID, &from.app_id),
        ] {
            text.iter().for_each(|text| replace(&mut headers, name, text));
        }

        let mut reply_to = from.reply_to.as_ref().map(destination::of_address);
        if let Some(too_long) = reply_to.take_if(|it| it.name.len() > MAX_NAME_BYTES) {
            replace(&mut headers, "x-reply-to", &too_long.name);
        }

        let (code, content) =
            body::of_payload(&view.payload, from.content_type.as_deref(), envelope.is_text);
        // What only names the type of the body is no property that a JMS sender has set.
        let is_implied = Body { code, is_compressed: false, bytes: &[] }.content_type()
            == from.content_type.as_deref();
        if is_implied
            && (source.format() == FormatId::AMQP_1_0 || matches!(view.payload, Payload::Typed(..)))
        {
            headers.remove(CONTENT_TYPE);
        }
        let is_absent = matches!(view.payload, Payload::Absent(_));
        let head = Head {
            code,
            text_id: short(&from.message_id, "x-message-id", &mut headers),
            group: short(&group, "x-group-id", &mut headers),
            group_sequence: group_sequence.unwrap_or(0),
            correlation_id: short(&from.correlation_id, "x-correlation-id", &mut headers),
            reply_to,
            timestamp: from.timestamp.unwrap_or(0),
            kind: short(&from.kind, "x-type", &mut headers),
            user_id: short(&from.user_id, "x-user-id", &mut headers),
            has_content: !is_absent && (code != commands::Message::OBJECT || !content.is_empty()),
            ..Head::default()
        };
        let (properties, mut stored) = (primitives::encode_map(&headers), Vec::new());
        codec::store(
            &Head { properties: (!headers.0.is_empty()).then_some(&properties), ..head },
            &mut stored,
        );
        builder.head(envelope, &stored);
        if code == commands::Message::TEXT && !is_absent {
            builder.body(&(content.len() as u32).to_be_bytes());
        }
        builder.body(&content);
    }
}

/// The text as a field, unless it may be too long for one and has to become a property.
fn short<'a>(text: &'a Option<String>, property: &str, headers: &mut Table) -> Text<'a> {
    let text = text.as_deref()?;
    if text.len() > MAX_TEXT_BYTES / 2 {
        replace(headers, property, text);
        return None;
    }
    Some(text.into())
}

fn replace(headers: &mut Table, name: &str, text: &str) {
    headers.remove(name);
    headers.0.push((name.into(), text.into()));
}

fn unreadable(error: DecodeError) -> ConversionError {
    ConversionError::Unreadable(error.to_string())
}

#[cfg(test)]
mod tests {
    use waybill_model::{Address, Envelope, Formats};

    use super::*;

    const STORED_HEAD: &[u8] =
        b"\x1c\x04\xab\xfe\xfa\x05\0\x04ID:a\0\x01\0\x02\0\x03\0\x01g\0\0\0\x04\
        \0\x01cf\0\x06ID:a:1\0\x05\0\x07\0\x01k\0\x01u\0\0\0\x0c\0\0\0\x01\0\x01n\x05\0\0\0\x06";

    #[test]
    fn a_stored_head_is_written_and_read_as_it_always_was() {
        let head = Head {
            code: commands::Message::TEXT,
            connection: Some("ID:a".into()),
            session: 1,
            producer: 2,
            sequence: 3,
            text_id: None,
            group: Some("g".into()),
            group_sequence: 4,
            correlation_id: Some("c".into()),
            reply_to: Some(Destination::new(Destination::TEMP_QUEUE, "ID:a:1")),
            timestamp: 5,
            expiration: 7,
            kind: Some("k".into()),
            user_id: Some("u".into()),
            has_content: true,
            is_compressed: false,
            properties: Some(b"\0\0\0\x01\0\x01n\x05\0\0\0\x06"),
        };
        let mut stored = Vec::new();
        codec::store(&head, &mut stored);
        assert_eq!(stored.escape_ascii().to_string(), STORED_HEAD.escape_ascii().to_string());

        let mut builder = MessageBuilder::default();
        builder.begin(FormatId::OPENWIRE, b"", b"q").head(Envelope::default(), STORED_HEAD);
        let message = builder.body(b"\0\0\0\x02hi").finish();
        let View { properties, headers, payload } =
            Formats(&[&OpenWireFormat]).read(&message).unwrap();
        assert_eq!(properties.message_id.as_deref(), Some("ID:a:1:2:3"));
        assert_eq!(properties.reply_to, Some(Address::Queue("amq.jms-reply.ID:a:1".into())));
        assert_eq!(
            headers,
            Table::from([
                ("n", Value::I32(6)),
                (GROUP_ID, "g".into()),
                (GROUP_SEQUENCE, Value::I32(4))
            ])
        );
        assert_eq!(payload, Payload::Text("hi".into()));
    }
}
