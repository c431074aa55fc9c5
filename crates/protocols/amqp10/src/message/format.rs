//! AMQP 1.0 messages to and from the neutral view, with the annotations that Qpid JMS goes by.

use std::borrow::Cow;
use std::collections::BTreeSet;

use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};
use waybill_model::jms::{APP_ID, GROUP_ID, GROUP_SEQUENCE};
use waybill_model::{
    self as model, Absence, ConversionError, Format, FormatId, Message, MessageBuilder, Payload,
    Table, Value, View, topic,
};

use super::leave::write_annotations;
use super::{Head, Shape, ids, jms, take_section};
use crate::address::Address;
use crate::codec::codes::{BINARY, STRING, WIDE};
use crate::codec::messaging::{Header, Properties};
use crate::codec::values::{self, Reader};
use crate::codec::{DecodeError, Field, Item, Symbol, descriptors, encoded, write_described};

const GROUPS: [&str; 2] = ["x-group-id", GROUP_ID];
const REPLY_TO_GROUP: &str = "x-reply-to-group-id";
/// Begins the annotation of a nested header whose own name does not suit one.
const NESTED_PREFIX: &str = "x-opt-header-";
/// Of a body with too many values to convert.
const SECTIONS: &str = "application/x-amqp-sections";

/// Java's.
const SERIALIZED_NULL: &[u8] = b"\xAC\xED\0\x05\x70";

pub struct Amqp10Format;

impl Format for Amqp10Format {
    #[inline]
    fn id(&self) -> FormatId {
        FormatId::AMQP_1_0
    }

    fn read<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
        let (head, shape) = Head::of_stored(message.head()).map_err(unreadable)?;
        let (mut view, body) = (view_of(&head), message.body());
        let payload = match shape {
            Shape::Sections => payload_of(body),
            Shape::Bytes => Some(Payload::Bytes(body.into())),
            Shape::Text => Some(Payload::Text(String::from_utf8_lossy(body))),
        };
        let jms_type = head.jms_annotation(jms::MESSAGE_TYPE);
        let content_type;
        (view.payload, content_type) = match payload {
            None => (Payload::Bytes(body.into()), Some(SECTIONS)),
            Some(Payload::Absent(_)) => match jms_type {
                Some(jms::TEXT) => (Payload::Absent(Absence::OfText), Some(Payload::TEXT)),
                Some(jms::OBJECT) => (Payload::Absent(Absence::OfObject), None),
                Some(jms::BYTES) => (Payload::Bytes(Cow::default()), None),
                _ => (Payload::Absent(Absence::OfAnyBody), None),
            },
            Some(Payload::Bytes(bytes)) if jms_type == Some(jms::TEXT) => (
                Payload::Text(String::from_utf8_lossy(&bytes).into_owned().into()),
                Some(Payload::TEXT),
            ),
            Some(bytes @ Payload::Bytes(_)) => (bytes, None),
            Some(text @ Payload::Text(_)) => (text, Some(Payload::TEXT)),
            Some(typed @ Payload::Typed(..)) => (typed, Some(Payload::JSON)),
        };
        view.properties.content_type =
            view.properties.content_type.take().or(content_type.map(String::from));
        Ok(view)
    }

    fn read_head<'a>(&self, message: &'a Message) -> Result<View<'a>, ConversionError> {
        Ok(view_of(&Head::of_stored(message.head()).map_err(unreadable)?.0))
    }

    fn write(&self, source: &Message, view: &View<'_>, builder: &mut MessageBuilder) {
        let envelope = source.envelope();
        let bytes = if view.payload == Payload::Absent(Absence::OfObject) {
            SERIALIZED_NULL
        } else {
            view.payload.as_bytes()
        };
        let is_text = (envelope.is_text || view.payload.is_text()) && str::from_utf8(bytes).is_ok();
        let (shape, descriptor, jms_type) = match view.payload {
            Payload::Typed(Value::List(_), _) => {
                (Shape::Sections, descriptors::AMQP_SEQUENCE, Some(jms::STREAM))
            }
            Payload::Typed(..) => (Shape::Sections, descriptors::AMQP_VALUE, Some(jms::MAP)),
            Payload::Absent(Absence::OfAnyBody) => {
                (Shape::Sections, descriptors::AMQP_VALUE, Some(jms::NO_BODY))
            }
            Payload::Absent(Absence::OfText) => {
                (Shape::Sections, descriptors::AMQP_VALUE, Some(jms::TEXT))
            }
            Payload::Absent(Absence::OfObject) => {
                (Shape::Bytes, descriptors::DATA, Some(jms::OBJECT))
            }
            _ if is_text => (Shape::Text, descriptors::AMQP_VALUE, Some(jms::TEXT)),
            _ => (Shape::Bytes, descriptors::DATA, None),
        };

        let mut head = vec![shape as u8, 0];
        Header {
            durable: envelope.persistent,
            priority: Some(envelope.priority),
            ..Header::default()
        }
        .write(&mut head);
        write_sections(source, view, jms_type, &mut head);

        if shape == Shape::Sections {
            let value =
                if let Payload::Typed(value, _) = &view.payload { value } else { &Value::Null };
            let mut body = encoded(|out| write_described(descriptor, out));
            values::write(value, &mut body);
            builder.head(envelope, &head).body(&body);
        } else {
            let start = head.len();
            write_described(descriptor, &mut head);
            head.push(if is_text { STRING } else { BINARY } | WIDE);
            head.extend((bytes.len() as u32).to_be_bytes());
            head[1] = (head.len() - start) as u8;
            builder.head(envelope, &head).body(bytes);
        }
    }
}

fn view_of<'a>(head: &Head<'_>) -> View<'a> {
    let (from, [.., size_bytes]) = (&head.properties, head.ends);
    let text = |item: Item<'_>| {
        item.bytes().filter(|it| !it.is_empty()).map(|it| String::from_utf8_lossy(it).into_owned())
    };

    let is_shown = |name: &str| name.starts_with("x-") && !name.starts_with(jms::PREFIX);
    let annotations =
        head.annotations.entries().filter(|entry| entry.0.text().is_some_and(is_shown));
    let (mut headers, mut reader) = (Table::default(), Reader::of_headers(size_bytes));
    for (name, value) in head.application_properties.entries().chain(annotations) {
        let value =
            reader.read(value).unwrap_or_else(|| Value::Bytes(encoded(|out| value.write(out))));
        let name = text(name).unwrap_or_default();
        let own_name = name
            .strip_prefix(NESTED_PREFIX)
            .map(|it| percent_decode_str(it).decode_utf8_lossy().into());
        headers.0.push((own_name.unwrap_or(name), value));
    }

    let mut add = |name: &str, value: Option<Value>| {
        if let Some(value) = value {
            headers.remove(name);
            headers.0.push((name.into(), value));
        }
    };
    add(GROUPS[0], text(from.group_id).map(Value::Text));
    add(GROUP_SEQUENCE, from.group_sequence.filter(|it| *it != 0).map(|it| Value::I32(it as i32)));
    add(REPLY_TO_GROUP, text(from.reply_to_group_id).map(Value::Text));
    let reply_to = text(from.reply_to).and_then(|address| {
        match Address::parse(&address, head.names_topic(jms::REPLY_TO)) {
            Ok(Address::Queue(name)) => Some(model::Address::Queue(name)),
            Ok(Address::Exchange { name, key }) if name == topic::EXCHANGE => {
                Some(model::Address::Topic(key))
            }
            _ => {
                add("x-reply-to", Some(Value::Text(address)));
                None
            }
        }
    });
    let app_id = headers.get(APP_ID).and_then(Value::as_text).map(String::from);
    app_id.iter().for_each(|_| headers.remove(APP_ID));

    let properties = model::Properties {
        content_type: text(from.content_type),
        content_encoding: text(from.content_encoding),
        message_id: ids::read(from.message_id),
        correlation_id: ids::read(from.correlation_id),
        reply_to,
        timestamp: from.creation_time.filter(|millis| *millis != 0),
        kind: text(from.subject),
        user_id: from
            .user_id
            .filter(|id| !id.is_empty())
            .map(|id| String::from_utf8_lossy(id).into()),
        app_id,
    };
    View { properties, headers, payload: Payload::Bytes(Cow::default()) }
}

/// `None` if it has too many values.
fn payload_of(mut sections: &[u8]) -> Option<Payload<'static>> {
    let (mut reader, mut bytes, mut sequence) = (Reader::of_body(), None::<Vec<u8>>, None);
    while let Ok((descriptor, item)) = take_section(&mut sections) {
        match descriptor {
            descriptors::DATA => bytes.get_or_insert_default().extend_from_slice(item.data),
            descriptors::AMQP_SEQUENCE => {
                let values: &mut Vec<_> = sequence.get_or_insert_default();
                item.elements().try_for_each(|item| reader.read(item).map(|it| values.push(it)))?;
            }
            descriptors::AMQP_VALUE => match reader.read(item)? {
                Value::Null => {}
                Value::Bytes(content) => bytes = Some(content),
                value @ (Value::List(_) | Value::Table(_)) => return Some(Payload::typed(value)),
                value => return Some(Payload::Text(value.to_string().into())),
            },
            _ => {}
        }
    }
    Some(match (sequence, bytes) {
        (Some(values), _) => Payload::typed(Value::List(values)),
        (_, Some(bytes)) => Payload::Bytes(bytes.into()),
        _ => Payload::Absent(Absence::OfAnyBody),
    })
}

/// The annotations, the properties and the application properties.
fn write_sections(source: &Message, view: &View<'_>, jms_type: Option<i8>, out: &mut Vec<u8>) {
    let (from, header) =
        (&view.properties, |name| view.headers.get(name).filter(|it| **it != Value::Null));
    let group = GROUPS.into_iter().find_map(header).map(Value::to_string);
    let is_topic = source.exchange() == topic::EXCHANGE.as_bytes();
    let to = is_topic.then(|| Address::topic(&String::from_utf8_lossy(source.routing_key())));
    let reply_to = from.reply_to.as_ref().map(|address| match address {
        model::Address::Queue(name) => Address::Queue(name.clone()),
        model::Address::Topic(key) => Address::topic(key),
    });

    let (mut annotations, mut application) = sort_headers(source, view);
    let kind = |address: &Option<Address>| {
        address.as_ref().map(|it| if it.is_topic() { jms::TOPIC } else { jms::QUEUE })
    };
    for (name, value) in [
        (jms::MESSAGE_TYPE, jms_type),
        (jms::DESTINATION, kind(&to)),
        (jms::REPLY_TO, kind(&reply_to)),
    ] {
        annotations.0.extend(value.map(|value| (name.into(), Value::I8(value))));
    }
    if !annotations.0.is_empty() {
        write_annotations(Item::default(), &annotations, out);
    }

    let string = |text: Option<&str>| encoded(|out| text.write(out));
    let id = |id: &Option<String>| encoded(|out| id.iter().for_each(|id| ids::write(id, out)));
    let symbol = |text: &Option<String>| {
        encoded(|out| text.iter().for_each(|it| Symbol(&ascii(it)).write(out)))
    };
    let spelled = |address: Option<Address>| string(address.map(|it| it.spelled()).as_deref());
    // JSON is only what a typed body is to others.
    let content_type = from
        .content_type
        .clone()
        .filter(|it| it != Payload::JSON || !matches!(view.payload, Payload::Typed(..)));
    Properties {
        message_id: Item::of(&id(&from.message_id)),
        user_id: from.user_id.as_deref().map(str::as_bytes),
        to: Item::of(&spelled(to)),
        subject: Item::of(&string(from.kind.as_deref())),
        reply_to: Item::of(&spelled(reply_to)),
        correlation_id: Item::of(&id(&from.correlation_id)),
        content_type: Item::of(&symbol(&content_type)),
        content_encoding: Item::of(&symbol(&from.content_encoding)),
        absolute_expiry_time: source
            .envelope()
            .expires
            .map(|at| at.0.try_into().unwrap_or(i64::MAX)),
        creation_time: from.timestamp,
        group_id: Item::of(&string(group.as_deref())),
        group_sequence: header(GROUP_SEQUENCE).and_then(Value::as_integer).map(|it| it as u32),
        reply_to_group_id: Item::of(&string(header(REPLY_TO_GROUP).and_then(Value::as_text))),
    }
    .write(out);

    if let Some(app_id) = &from.app_id {
        application.remove(APP_ID);
        application.0.push((APP_ID.into(), app_id.as_str().into()));
    }
    if !application.0.is_empty() {
        write_described(descriptors::APPLICATION_PROPERTIES, out);
        values::write(&Value::Table(application), out);
    }
}

/// Into annotations and application properties, which cannot nest (section 3.2.5). No name may come twice.
fn sort_headers(source: &Message, view: &View<'_>) -> (Table, Table) {
    // These are added as the message leaves, and JMS's two are properties here.
    let added = source.added_headers();
    let mut seen: BTreeSet<_> =
        added.iter().map(|it| it.0).chain([GROUPS[1], GROUP_SEQUENCE]).map(Cow::from).collect();
    let (mut annotations, mut application) = (Table::default(), Table::default());
    for (name, value) in view.headers.iter() {
        let (table, name) = match value {
            Value::List(_) | Value::Table(_) if name.starts_with("x-") => {
                (&mut annotations, ascii(name))
            }
            Value::List(_) | Value::Table(_) => {
                (&mut annotations, [NESTED_PREFIX, &ascii(name)].concat().into())
            }
            _ => (&mut application, name.into()),
        };
        let is_ours = name.starts_with(jms::PREFIX);
        if !is_ours && seen.insert(name.clone()) {
            table.0.push((name.into(), value.clone()));
        }
    }
    (annotations, application)
}

/// For a symbol.
fn ascii(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, CONTROLS).into()
}

pub(super) fn unreadable(error: DecodeError) -> ConversionError {
    ConversionError::Unreadable(error.to_string())
}
