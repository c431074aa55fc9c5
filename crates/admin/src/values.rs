//! Headers, arguments and times, as JSON.

use std::time::UNIX_EPOCH;

use serde_json::{Map, Value as Json};
use waybill_model::{Table, Time, Value, text_of_bytes};

pub type Object = Map<String, Json>;

pub fn object_of(table: &Table) -> Object {
    table.iter().map(|(name, value)| (name.to_owned(), json_of(value))).collect()
}

/// RFC 3339, in UTC.
pub fn text_of_time(time: Time) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + time.since_1970()).to_string()
}

fn json_of(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        // AMQP 0-9-1, and so RabbitMQ's API, counts seconds.
        Value::Timestamp(millis) => millis.div_euclid(1000).into(),
        Value::Text(text) => text.as_str().into(),
        Value::Char(character) => character.to_string().into(),
        Value::Bytes(bytes) => text_of_bytes(bytes).into(),
        Value::List(values) => values.iter().map(json_of).collect(),
        Value::Table(table) => object_of(table).into(),
        number => number.as_integer().map_or_else(|| number.as_number().into(), Json::from),
    }
}
