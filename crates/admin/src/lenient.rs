//! Fields as RabbitMQ's clients send them, for `deserialize_with`.

use std::fmt::Display;
use std::str::FromStr;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::values::Object;

/// A number or a flag, which `rabbitmqadmin` and web forms put in quotes.
pub fn scalar<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: DeserializeOwned + FromStr<Err: Display>,
    D: Deserializer<'de>,
{
    scalar_of(Value::deserialize(deserializer)?)
}

pub fn optional<'de, T, D>(deserializer: D) -> Result<Option<T>, D::Error>
where
    T: DeserializeOwned + FromStr<Err: Display>,
    D: Deserializer<'de>,
{
    Option::deserialize(deserializer)?.map(scalar_of).transpose()
}

/// PHP, and RabbitMQ itself at times, write an empty one as `[]`, and Go as `null`.
pub fn object<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Object, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Object(object) => Ok(object),
        Value::Null => Ok(Object::new()),
        Value::Array(items) if items.is_empty() => Ok(Object::new()),
        _ => Err(Error::custom("expected an object")),
    }
}

fn scalar_of<T: DeserializeOwned + FromStr<Err: Display>, E: Error>(value: Value) -> Result<T, E> {
    match value {
        Value::String(text) => text.to_ascii_lowercase().parse().map_err(E::custom),
        other => T::deserialize(other).map_err(E::custom),
    }
}
