//! Other people's text, made harmless, and figures as people read them.

use std::fmt::Write;

use serde_json::Value;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
pub use waybill_model::printable;
use waybill_model::{spreadsheet_cell, steers};

/// As [`printable`], but a body keeps its lines and tabs. Bytes that are not UTF-8 become `\xff`.
pub fn printable_body(body: &[u8]) -> String {
    let mut shown = String::with_capacity(body.len());
    for chunk in body.utf8_chunks() {
        for character in chunk.valid().chars() {
            match steers(character) && !matches!(character, '\n' | '\t') {
                true => shown.extend(character.escape_default()),
                false => shown.push(character),
            }
        }
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}

/// Any JSON value, as [`printable`] text.
pub fn shown(value: &Value) -> String {
    printable(&plain(value))
}

/// The same JSON, with escapes for the characters of that kind that JSON allows bare.
pub fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        match steers(character) && character != '\n' {
            true => _ = write!(shown, "\\u{:04x}", u32::from(character)),
            false => shown.push(character),
        }
    }
    shown
}

pub fn csv_cell(value: &Value) -> String {
    if value.is_number() { plain(value) } else { spreadsheet_cell(&plain(value)) }
}

/// Without JSON's quotes and brackets.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(nested).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let pairs = fields.iter().map(|(name, value)| format!("{name}={}", nested(value)));
            pairs.collect::<Vec<_>>().join(", ")
        }
        other => other.to_string(),
    }
}

fn nested(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn shortened(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 0;
    let fitting = text.chars().take_while(|character| {
        used += character.width().unwrap_or(0);
        used < columns
    });
    fitting.chain(['…']).collect()
}

/// In its two largest units.
pub fn duration(millis: u64) -> String {
    match millis / 1000 {
        0 => format!("{millis}ms"),
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m {}s", s / 60, s % 60),
        s @ ..86_400 => format!("{}h {}m", s / 3600, s / 60 % 60),
        s => format!("{}d {}h", s / 86_400, s / 3600 % 24),
    }
}

/// Such as "1 message" or "2 messages".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_harmless_and_still_says_the_same() {
        let value = json!({"name": "a\u{9b}2J\u{202e}\n\u{7f}é"});
        let shown = printable_json(&format!("{value:#}"));
        assert!(shown.contains(r"a\u009b2J\u202e\n\u007fé"), "{shown}");
        assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), value);
    }

    #[test]
    fn only_text_is_taken_for_a_formula() {
        assert_eq!([json!(" =1+1"), json!(-1)].map(|cell| csv_cell(&cell)), ["' =1+1", "-1"]);
    }

    #[test]
    fn wide_characters_count_twice() {
        assert_eq!(shortened("注文注文", 6), "注文…");
    }
}
