//! What the bodies of these routes have in common.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::values::Object;

/// A list, or one text with commas as before RabbitMQ 3.9.
pub fn tags<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let tags = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(None),
        Value::String(text) => text.split(',').map(str::to_owned).collect(),
        list => Vec::<String>::deserialize(list).map_err(Error::custom)?,
    };
    Ok(Some(tags.iter().map(|tag| tag.trim().to_owned()).filter(|tag| !tag.is_empty()).collect()))
}

/// Those of the fields that Waybill does not have which ask for anything.
pub fn unmet(others: &Object) -> impl Iterator<Item = ApiError> {
    let asks_for_nothing = |name: &str, value: &Value| match value {
        Value::Null | Value::Bool(false) => true,
        // rabbitmqadmin adds its default host to every body, and spells each value as text.
        Value::String(text) if text == "false" || (name, text.as_str()) == ("vhost", "/") => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::String(text) if name == "default_queue_type" => {
            ["", "classic", "undefined"].contains(&text.as_str())
        }
        _ => false,
    };
    let unmet = others.iter().filter(move |(name, value)| !asks_for_nothing(name, value));
    unmet.map(|(name, _)| ApiError::bad_field(name, "Waybill has no such option"))
}

/// A body may repeat what its path says, and an entry of a definitions file has no path.
pub fn name(field: &str, given: Option<String>, in_path: Option<&str>) -> Result<String> {
    match (given.filter(|given| !given.is_empty()), in_path) {
        (Some(given), Some(in_path)) if given != in_path => {
            Err(ApiError::bad_field(field, "it differs from the path"))
        }
        (given, _) => (given.or(in_path.map(str::to_owned)))
            .ok_or_else(|| ApiError::bad_field(field, "it is missing")),
    }
}
