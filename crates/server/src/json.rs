//! Headers and arguments that are given as JSON.

use serde_json::{Map, Value as Json};
use waybill_model::{MAX_NAME_BYTES, Table, Value};

pub fn table_of(object: &Map<String, Json>) -> Table {
    Table(object.iter().map(|(name, json)| (name.clone(), value_of(json))).collect())
}

/// Whether every name in it, at any depth, is within [`MAX_NAME_BYTES`].
pub fn names_fit(object: &Map<String, Json>) -> bool {
    fn fits(value: &Json) -> bool {
        value.as_array().is_none_or(|values| values.iter().all(fits))
            && value.as_object().is_none_or(names_fit)
    }
    object.iter().all(|(name, value)| name.len() <= MAX_NAME_BYTES && fits(value))
}

fn value_of(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => number
            .as_i64()
            .map_or_else(|| Value::F64(number.as_f64().unwrap_or_default()), Value::I64),
        Json::String(text) => text.as_str().into(),
        Json::Array(values) => Value::List(values.iter().map(value_of).collect()),
        Json::Object(object) => Value::Table(table_of(object)),
    }
}
