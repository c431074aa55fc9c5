//! Kinds of value that several subcommands take.

use std::time::Duration;

use serde_json::Value;

/// A bare number is seconds, as in the settings.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration.ok_or("expected a time such as 500ms, 30s or 2h")
}

/// `name=text`, or `name:=json` for any other type.
pub fn header(text: &str) -> Result<(String, Value), String> {
    let (name, value) = split(text)?;
    match name.strip_suffix(':') {
        None => Ok((name.into(), value.into())),
        Some(name) => serde_json::from_str(value)
            .map(|value| (name.into(), value))
            .map_err(|error| format!("what follows := must be JSON: {error}")),
    }
}

/// `name=value`, where the value is JSON if it can be, and otherwise text.
pub fn argument(text: &str) -> Result<(String, Value), String> {
    let (name, value) = split(text)?;
    Ok((name.into(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

/// An object of the fields that are not null.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn split(text: &str) -> Result<(&str, &str), &'static str> {
    text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")
}
