//! A message's properties as RabbitMQ's API spells them.

use serde_json::Value as Json;
use waybill_model::{Address, Message, View, topic};

use crate::values::{self, Object};

/// Only those that are set. `delivery_mode` always is.
pub fn object_of(message: &Message, view: &View<'_>) -> Object {
    let (envelope, properties) = (message.envelope(), &view.properties);
    let text = |text: &Option<String>| text.as_deref().map(Json::from);
    let reply_to = properties.reply_to.as_ref().map(|address| match address {
        Address::Queue(name) => name.clone(),
        Address::Topic(key) => format!("{}/{key}", topic::EXCHANGE),
    });
    let begins = envelope.due.unwrap_or(envelope.arrived);
    let expiration = envelope.expires.map(|ends| ends.millis_since(begins).to_string());
    let has_headers = !view.headers.0.is_empty();
    let fields = [
        ("content_type", text(&properties.content_type)),
        ("content_encoding", text(&properties.content_encoding)),
        ("headers", has_headers.then(|| values::object_of(&view.headers).into())),
        ("delivery_mode", Some(Json::from(1 + u8::from(envelope.persistent)))),
        ("priority", (envelope.priority > 0).then(|| envelope.priority.into())),
        ("correlation_id", text(&properties.correlation_id)),
        ("reply_to", text(&reply_to)),
        ("expiration", text(&expiration)),
        ("message_id", text(&properties.message_id)),
        ("timestamp", properties.timestamp.map(|millis| millis.div_euclid(1000).into())),
        ("type", text(&properties.kind)),
        ("user_id", text(&properties.user_id)),
        ("app_id", text(&properties.app_id)),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}
