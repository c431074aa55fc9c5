//! From a descriptor and a body to a message's sections (section 3.2).

use waybill_amqp10::codec::messaging::{Header, Properties};
use waybill_amqp10::codec::{
    Field, Item, Symbol, descriptors, encoded, values, write_described, write_map,
};
use waybill_amqp10::write_id;
use waybill_model::jms::APP_ID;
use waybill_model::{Table, Value};

use super::{Charset, Outline, address_of_name, carried, ids};
use crate::abi::*;
use crate::reason::Result;

/// Qpid JMS takes a reply address for a queue's, unless this annotation is 1.
const REPLY_TO_KIND: &str = "x-opt-jms-reply-to";

/// The descriptor has no defaults left in it.
pub fn encode(md: &MQMD, mut properties: Table, body: &[u8], now_millis: u64) -> Result<Vec<u8>> {
    let reply_to =
        Some(text_of(&md.ReplyToQ, "ReplyToQ", MQRC_MD_ERROR)?).filter(|it| !it.is_empty());
    let reply_to = reply_to.map(address_of_name).transpose()?;
    let charset = Charset::of(md.CodedCharSetId).filter(|_| md.Format == MQFMT_STRING);
    let text = charset.and_then(|charset| charset.decode(body));
    let program = str::from_utf8(trimmed(&md.PutApplName)).ok().filter(|it| !it.is_empty());
    let outline = Outline {
        priority: md.Priority.try_into().unwrap_or(u8::MAX),
        has_reply_to: reply_to.is_some(),
        is_in_group: md.GroupId != ids::NONE,
        is_text: text.is_some(),
        created_millis: Some(now_millis),
        program: program.map(String::from),
        user: None,
    };

    let life_millis = u64::try_from(md.Expiry).ok().map(|tenths| 100 * tenths);
    let ttl = life_millis.and_then(|millis| millis.try_into().ok());
    let mut out = Vec::with_capacity(body.len() + 512);
    let durable = md.Persistence == MQPER_PERSISTENT;
    Header { durable, priority: Some(outline.priority), ttl, ..Header::default() }.write(&mut out);
    if reply_to.as_ref().is_some_and(|address| address.is_topic()) {
        write_described(descriptors::MESSAGE_ANNOTATIONS, &mut out);
        write_map(&mut out, |out| {
            Symbol(REPLY_TO_KIND).write(out);
            values::write(&Value::I8(1), out);
            1
        });
    }

    let id = |text: Option<String>| encoded(|out| text.iter().for_each(|text| write_id(text, out)));
    let string = |text: Option<String>| encoded(|out| text.as_deref().write(out));
    Properties {
        message_id: Item::of(&id(Some(ids::message_id_text(&md.MsgId)))),
        reply_to: Item::of(&string(reply_to.map(|address| address.spelled()))),
        correlation_id: Item::of(&id((md.CorrelId != ids::NONE).then(|| ids::text(&md.CorrelId)))),
        // Only if it must be, since this depends on the caller's clock.
        absolute_expiry_time: life_millis
            .filter(|_| ttl.is_none())
            .map(|it| (now_millis + it) as i64),
        creation_time: Some(now_millis as i64),
        group_id: Item::of(&string(outline.is_in_group.then(|| ids::text(&md.GroupId)))),
        group_sequence: outline.is_in_group.then_some(md.MsgSeqNumber as u32),
        ..Properties::default()
    }
    .write(&mut out);

    properties.remove(APP_ID);
    properties.0.extend(program.map(|name| (APP_ID.into(), name.into())));
    properties.0.extend(carried::differences(*md, outline.implied()));
    write_described(descriptors::APPLICATION_PROPERTIES, &mut out);
    values::write(&Value::Table(properties), &mut out);

    write_described(
        if text.is_some() { descriptors::AMQP_VALUE } else { descriptors::DATA },
        &mut out,
    );
    match text {
        Some(text) => (&*text).write(&mut out),
        None => body.write(&mut out),
    }
    Ok(out)
}
