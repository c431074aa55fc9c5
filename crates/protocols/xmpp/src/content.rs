//! A message's content to and from the neutral view: its `<body>`, and its headers (XEP-0131).

use std::borrow::Cow;

use base64::prelude::*;
use waybill_model::{
    ConversionError, Envelope, Error, Formats, Message, Payload, Properties, Table, Time, Value,
    View, fingerprint, text_of_bytes,
};

use crate::names::{QUEUES, reply_address, reply_text};
use crate::stanza::{Kind, Stanza};
use crate::xml::{Element, Node, is_text};
use crate::{jid, ns};

/// Says that the `<body>` is in Base64.
const ENCODING: (&str, &str) = ("content-transfer-encoding", "base64");
const SENDER: &str = "xmpp-from";
const REDELIVERED: &str = "redelivered";

/// As an item's type: notifications leave its payload out.
pub const NOTICE_ONLY: &str = "notice";

/// Only the broker sets these, so a sender's own are left out or renamed.
const VOUCHED_FOR: [&str; 3] = [SENDER, REDELIVERED, "user-id"];

fn headers_in(content: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    let lists = Node::each(content).filter(|child| child.is(ns::HEADERS, "headers"));
    lists
        .flat_map(|list| list.all("header"))
        .filter_map(|it| Some((it.attribute("name")?, it.text())))
}

fn header(name: &str, value: &str) -> Element {
    let value = if is_text(value) { value.into() } else { text_of_bytes(value.as_bytes()) };
    Element::new("header").attribute("name", name).text(&value)
}

/// An item whose payload is a `<message>` is read as that message.
fn message_content<'a>(stanza: &Stanza<'a>) -> &'a str {
    match stanza.kind {
        Kind::Item => stanza.child(ns::CLIENT, "message").map_or("", |message| message.content),
        _ => stanza.content,
    }
}

/// Its headers `message-id` and `correlation-id`.
pub fn ids_in<'a>(stanza: &Stanza<'a>) -> [Cow<'a, str>; 2] {
    let content = if stanza.content.contains(ns::HEADERS) { message_content(stanza) } else { "" };
    ["message-id", "correlation-id"]
        .map(|name| headers_in(content).filter(|it| it.0 == name).last().unwrap_or_default().1)
}

/// What its headers ask of a queue or a topic.
pub fn envelope_of(stanza: &Stanza<'_>, now: Time) -> Result<Envelope, Error> {
    let mut envelope =
        Envelope { persistent: stanza.sort != "headline", arrived: now, ..Envelope::default() };
    let mut lifetime_millis = None;
    for (name, value) in headers_in(message_content(stanza)) {
        let must_be =
            |what: &str| Error::invalid_argument(&name, format_args!("this header must be {what}"));
        let number = || value.parse::<u64>().map_err(|_| must_be("a whole number"));
        match &*name {
            "persistent" => {
                envelope.persistent = value.parse().map_err(|_| must_be("true or false"))?
            }
            "priority" => envelope.priority = value.parse().map_err(|_| must_be("0 to 255"))?,
            "expiration" => lifetime_millis = Some(number()?),
            "TTL" => lifetime_millis = Some(number()?.saturating_mul(1000)),
            name if name == ENCODING.0 && decoded_body(stanza, &value).is_none() => {
                return Err(must_be("base64, and the body in that encoding"));
            }
            name => envelope.heed(name.as_bytes(), value.as_bytes())?,
        }
    }
    lifetime_millis.inspect(|&millis| envelope.expire_after(millis));
    Ok(envelope)
}

fn body_of<'a>(stanza: &Stanza<'a>) -> Option<Cow<'a, str>> {
    Node::each(message_content(stanza)).find(|child| child.is(ns::CLIENT, "body")).map(Node::text)
}

fn decoded_body(stanza: &Stanza<'_>, encoding: &str) -> Option<Vec<u8>> {
    let mut digits = body_of(stanza).filter(|_| encoding == ENCODING.1)?.into_owned();
    digits.retain(|digit| !digit.is_ascii_whitespace());
    BASE64_STANDARD.decode(digits).ok()
}

pub fn read<'a>(stanza: &Stanza<'a>) -> View<'a> {
    let (mut properties, mut headers, mut encoding) =
        (Properties::default(), Table::default(), None);
    properties.message_id = Some(stanza.id.to_owned()).filter(|id| !id.is_empty());
    // An item has no recipient, and is always from here.
    let domain = jid::domain(if stanza.to.is_empty() { stanza.from } else { stanza.to });
    let domain = domain.strip_prefix(QUEUES).unwrap_or(domain);
    let content = message_content(stanza);
    for (name, value) in headers_in(content) {
        if name == ENCODING.0 {
            encoding = Some(value);
        } else if name != SENDER && !read_property(&name, &value, domain, &mut properties) {
            headers.0.push((name.into(), Value::Text(value.into())));
        }
    }
    for child in
        Node::each(content).filter(|it| it.is(ns::CLIENT, "subject") || it.is(ns::CLIENT, "thread"))
    {
        if headers.get(child.name).is_none() {
            headers.0.push((child.name.into(), Value::Text(child.text().into())));
        }
    }
    headers.0.extend((!stanza.from.is_empty()).then(|| (SENDER.into(), stanza.from.into())));

    let mut typed = |content_type: &str, text| {
        properties.content_type.get_or_insert_with(|| content_type.into());
        Payload::Text(text)
    };
    let payload = if let Some(bytes) = encoding.and_then(|it| decoded_body(stanza, &it)) {
        Payload::Bytes(bytes.into())
    } else if let Some(body) = body_of(stanza) {
        Payload::Text(body)
    } else if let Some(json) = stanza.child(ns::JSON, "json") {
        typed(Payload::JSON, json.text())
    } else if stanza.content.is_empty() {
        Payload::Text("".into())
    } else {
        typed("application/xml", stanza.content.into())
    };
    View { properties, headers, payload }
}

/// Returns whether the header is accounted for, by a property or by the envelope.
fn read_property(name: &str, value: &str, domain: &str, to: &mut Properties) -> bool {
    let property = match name {
        "persistent" | "priority" | "expiration" | "TTL" => return true,
        "reply-to" => {
            to.reply_to = reply_address(value, domain);
            return to.reply_to.is_some();
        }
        "timestamp" => {
            to.timestamp = value.parse().ok();
            return to.timestamp.is_some();
        }
        "message-id" => Some(&mut to.message_id),
        name => to.text_named(name),
    };
    property.map(|property| *property = Some(value.to_owned())).is_some()
}

/// `sender` is the address that the broker has stamped it with, if it came by XMPP.
pub fn write(
    view: &View<'_>,
    envelope: &Envelope,
    sender: Option<&str>,
    domain: &str,
) -> (Element, Vec<Element>) {
    let (bytes, from) = (view.payload.as_bytes(), &view.properties);
    let text = str::from_utf8(bytes).ok().filter(|text| is_text(text));
    let body = match text {
        Some(text) => Element::new("body").text(text),
        None => Element::new("body").text(&BASE64_STANDARD.encode(bytes)),
    };
    let known = [
        (ENCODING.0, text.is_none().then(|| ENCODING.1.into())),
        ("content-type", from.content_type.clone()),
        ("content-encoding", from.content_encoding.clone()),
        ("message-id", from.message_id.clone()),
        ("correlation-id", from.correlation_id.clone()),
        ("reply-to", from.reply_to.as_ref().map(|address| reply_text(address, domain))),
        ("timestamp", from.timestamp.map(|millis| millis.to_string())),
        ("type", from.kind.clone()),
        ("app-id", from.app_id.clone()),
        ("user-id", from.user_id.clone()),
        ("persistent", (!envelope.persistent).then(|| "false".into())),
        ("priority", (envelope.priority > 0).then(|| envelope.priority.to_string())),
        ("expiration", envelope.expires.map(|at| at.millis_since(envelope.arrived).to_string())),
    ];
    let mut headers: Vec<_> =
        known.iter().filter_map(|(name, value)| Some(header(name, value.as_ref()?))).collect();
    for (name, value) in view.headers.iter() {
        let (value, own) =
            (value.to_string(), known.iter().find_map(|it| it.1.as_ref().filter(|_| it.0 == name)));
        let is_taken = own.is_some() || name == ENCODING.0 || VOUCHED_FOR.contains(&name);
        if own != Some(&value) {
            let is_renamed = is_taken && !(name == SENDER && sender.is_some());
            headers.push(header(&[if is_renamed { "x-" } else { "" }, name].concat(), &value));
        }
    }
    (body, headers)
}

pub fn joined(front: String, headers: Vec<Element>) -> String {
    match headers.is_empty() {
        true => front,
        false => front + &Element::within(ns::HEADERS, "headers").children(headers).finish(),
    }
}

/// The content of a `<message>` that carries one from a queue or a topic.
pub fn carrying(
    message: &Message,
    is_redelivered: bool,
    formats: Formats,
    domain: &str,
) -> Result<String, ConversionError> {
    let (front, mut headers) = match Stanza::of(message) {
        Some(stanza) if stanza.kind != Kind::Item => {
            let (front, mut headers) = restamped(stanza.content, message);
            let needs_id =
                !stanza.id.is_empty() && headers_in(stanza.content).all(|it| it.0 != "message-id");
            headers.extend(needs_id.then(|| header("message-id", stanza.id)));
            headers.push(header(SENDER, stanza.from));
            (front, headers)
        }
        item => {
            let sender = item.map(|item| item.from);
            let (body, headers) =
                write(&formats.read(message)?, &message.envelope(), sender, domain);
            (body.finish(), headers)
        }
    };
    headers.extend(is_redelivered.then(|| header(REDELIVERED, "true")));
    Ok(joined(front, headers))
}

/// All that the sender wrote, with the broker's headers in place of any that pretend to be.
fn restamped(content: &str, message: &Message) -> (String, Vec<Element>) {
    let (added, expires) = (message.added_headers(), message.envelope().expires);
    let is_outdated = |name: &str| {
        VOUCHED_FOR.contains(&name)
            || added.get(name).is_some()
            || (expires.is_none() && matches!(name, "expiration" | "TTL"))
    };
    let own = headers_in(content)
        .filter(|(name, _)| !is_outdated(name))
        .map(|(name, value)| header(&name, &value));
    let headers = own.chain(added.iter().map(|(name, value)| header(name, &value.to_string())));
    let front = Node::each(content).filter(|child| !child.is(ns::HEADERS, "headers"));
    (front.map(|child| child.xml).collect(), headers.collect())
}

/// A message of a topic as a node's `<item>`. One that is not retrieved is in a notification.
pub fn item(
    message: &Message,
    is_retrieved: bool,
    formats: Formats,
    domain: &str,
) -> Result<Element, ConversionError> {
    let item = Element::new("item").attribute("id", &item_id(message, formats)?);
    let Some(published) = Stanza::of(message).filter(|stanza| stanza.kind == Kind::Item) else {
        return Ok(item.child(
            Element::within(ns::CLIENT, "message").xml(&carrying(message, false, formats, domain)?),
        ));
    };
    let item = item.attribute("publisher", jid::bare(published.from));
    Ok(match published.child(ns::CLIENT, "message") {
        _ if published.sort == NOTICE_ONLY && !is_retrieved => item,
        None => item.xml(published.content),
        Some(mut payload) => {
            let (front, headers) = restamped(payload.content, message);
            let content = joined(front, headers);
            payload.content = &content;
            item.xml(&payload.standalone())
        }
    })
}

/// The same for a message and for its retained copy.
pub fn item_id(message: &Message, formats: Formats) -> Result<String, ConversionError> {
    let own = match Stanza::of(message) {
        Some(stanza) => Some(stanza.id.to_owned()),
        None => formats.read_head(message)?.properties.message_id,
    };
    let made_up = || format!("{:x}-{:x}", message.arrived().0, fingerprint(message.body()));
    Ok(own.filter(|id| !id.is_empty() && is_text(id)).unwrap_or_else(made_up))
}
