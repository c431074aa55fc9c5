//! From a message's sections to a descriptor and a body. The broker has checked that they are sound.

use waybill_amqp10::codec::messaging::{Header, Properties};
use waybill_amqp10::codec::values::Reader;
use waybill_amqp10::codec::{Item, descriptors};
use waybill_amqp10::{Address, read_id};
use waybill_model::jms::APP_ID;
use waybill_model::{Limits, Table, Value};

use super::ids::{self, Id, Kind};
use super::{Charset, Message, Outline, carried, name_of_address};
use crate::abi::*;

const DEFAULT_PRIORITY: u8 = 4;
/// Qpid JMS's annotations, which say nothing to others.
const JMS_ANNOTATION: &str = "x-opt-jms-";

#[derive(Default)]
struct Sections<'a> {
    header: Header,
    annotations: Item<'a>,
    properties: Properties<'a>,
    application_properties: Item<'a>,
    body: Vec<u8>,
    is_text: bool,
}

/// It cannot fail, so no message can block its queue.
pub fn decode(payload: &[u8], own_id: Option<u64>, now_millis: u64) -> Message {
    let sections = Sections::read(payload);
    let (header, from) = (&sections.header, &sections.properties);
    let mut properties = sections.own_properties();
    let text = |item: Item<'_>| item.text().filter(|it| !it.is_empty()).map(String::from);
    let id = |item| read_id(item).filter(|it| !it.is_empty()).map(|it| ids::of_text(&it));

    let names_topic =
        sections.annotations.get("x-opt-jms-reply-to").is_some_and(|it| it.bits() % 2 == 1);
    let reply_to = text(from.reply_to).and_then(|it| Address::parse(&it, names_topic).ok());
    let group: Option<Id> = id(from.group_id);
    let is_marked_as_text = text(from.content_type).is_some_and(|it| is_textual(&it));
    let outline = Outline {
        priority: header.priority.unwrap_or(DEFAULT_PRIORITY),
        has_reply_to: reply_to.is_some(),
        is_in_group: group.is_some(),
        is_text: sections.is_text || (is_marked_as_text && str::from_utf8(&sections.body).is_ok()),
        created_millis: from.creation_time.and_then(|it| it.try_into().ok()).filter(|it| *it > 0),
        program: properties.get(APP_ID).and_then(Value::as_text).map(String::from),
        user: from.user_id.map(|user| String::from_utf8_lossy(user).into()),
    };
    properties.remove(APP_ID);

    let ends = from.absolute_expiry_time.and_then(|it| u64::try_from(it).ok()).filter(|it| *it > 0);
    let left_millis = header.ttl.map(u64::from).or(ends.map(|at| at.saturating_sub(now_millis)));
    let clamped = |number: u64| number.try_into().unwrap_or(i32::MAX);
    let mut md = MQMD {
        Expiry: left_millis.map_or(MQEI_UNLIMITED, |millis| clamped(millis.div_ceil(100).max(1))),
        Persistence: if header.durable { MQPER_PERSISTENT } else { MQPER_NOT_PERSISTENT },
        MsgId: id(from.message_id)
            .or(own_id.map(|it| Kind::Own.id(&it.to_be_bytes())))
            .unwrap_or_default(),
        CorrelId: id(from.correlation_id).unwrap_or_default(),
        BackoutCount: clamped(header.delivery_count.unwrap_or(0).into()),
        ReplyToQ: reply_to.as_ref().map_or(padded(""), name_of_address),
        GroupId: group.unwrap_or_default(),
        MsgSeqNumber: clamped(from.group_sequence.unwrap_or(1).max(1).into()),
        OriginalLength: MQOL_UNDEFINED,
        ..outline.implied()
    };
    carried::apply(&mut properties, &mut md);

    let mut body = sections.body;
    // Text travels as UTF-8, and goes back into the character set that it was put in.
    if outline.is_text && md.CodedCharSetId != Charset::Utf8.id() {
        let charset = Charset::of(md.CodedCharSetId);
        match charset.and_then(|charset| charset.encode(str::from_utf8(&body).ok()?)) {
            Some(bytes) => body = bytes,
            None => md.CodedCharSetId = Charset::Utf8.id(),
        }
    }
    Message { md, properties, body }
}

fn is_textual(content_type: &str) -> bool {
    let kind = content_type.split(';').next().unwrap_or_default().trim();
    kind.starts_with("text/")
        || ["/json", "+json", "/xml", "+xml"].iter().any(|it| kind.ends_with(it))
}

impl<'a> Sections<'a> {
    fn read(mut payload: &'a [u8]) -> Self {
        let mut sections = Self::default();
        let mut sequence = None::<Vec<Value>>;
        while let Some((descriptor, item)) = Item::take(&mut payload).ok().and_then(Item::described)
        {
            match descriptor {
                descriptors::HEADER => {
                    sections.header = Header::from_list(item).unwrap_or_default()
                }
                descriptors::MESSAGE_ANNOTATIONS => sections.annotations = item,
                descriptors::PROPERTIES => {
                    sections.properties = Properties::from_list(item).unwrap_or_default()
                }
                descriptors::APPLICATION_PROPERTIES => sections.application_properties = item,
                descriptors::DATA => sections.body.extend_from_slice(item.data),
                descriptors::AMQP_VALUE if item.is_null() || item.bytes().is_some() => {
                    (sections.body, sections.is_text) = (item.data.into(), item.text().is_some());
                }
                descriptors::AMQP_VALUE | descriptors::AMQP_SEQUENCE => {
                    match (value_of(item, Reader::of_body()), descriptor) {
                        (Some(Value::List(values)), descriptors::AMQP_SEQUENCE) => {
                            sequence.get_or_insert_default().extend(values);
                        }
                        (Some(value), _) => sections.set_text(&value),
                        (None, _) => sections.body.extend_from_slice(item.data),
                    }
                }
                _ => {}
            }
        }
        sequence.into_iter().for_each(|values| sections.set_text(&Value::List(values)));
        sections
    }

    /// Lists and maps are JSON, as for every protocol without typed bodies.
    fn set_text(&mut self, value: &Value) {
        (self.body, self.is_text) = (value.to_string().into(), true);
    }

    /// With the annotations, which have a dead letter's history, but only the simple values.
    fn own_properties(&self) -> Table {
        let annotations = self
            .annotations
            .entries()
            .filter(|(name, _)| name.text().is_some_and(|name| !name.starts_with(JMS_ANNOTATION)));
        let mut properties = Table::default();
        for (name, value) in self.application_properties.entries().chain(annotations) {
            match (name.text(), value_of(value, Reader::of_headers(value.data.len()))) {
                (None, _) | (_, None | Some(Value::List(_) | Value::Table(_))) => {}
                (Some(name), Some(value)) => properties.0.push((name.into(), value)),
            }
        }
        properties
    }
}

/// Its depth is checked, since reading it uses the caller's stack.
fn value_of(item: Item<'_>, mut reader: Reader) -> Option<Value> {
    item.check(Limits::DEFAULT.max_nesting_depth).ok()?;
    reader.read(item)
}
