//! The headers by which a publisher asks something of the broker.

use std::ops::Range;

use waybill_model::{
    CopyKey, DuplicateId, Envelope, Error, GroupId, Limits, MessageBuilder, Value,
};

use crate::codec::{Notice, RawTable, RawValue};
use crate::exception::Exception;

const MAX_DELAY_MILLIS: i64 = 100 * 366 * 86_400_000;

/// What has to change in the headers before they are stored.
#[derive(Default)]
struct Edits {
    /// Type letters that would break most consumers. RabbitMQ changes those too.
    letters: Vec<(usize, u8)>,
    removed: Vec<Range<usize>>,
}

/// Checks the headers, and puts what they ask for into the envelope and the builder. Returns them
/// encoded anew if they cannot stay as they are.
pub fn read(
    headers: RawTable<'_>,
    limits: &Limits,
    envelope: &mut Envelope,
    builder: &mut MessageBuilder,
) -> Result<Option<Vec<u8>>, Exception> {
    let (mut edits, mut result, mut key_bytes) = (Edits::default(), Ok(()), 0);
    headers.check(limits.max_nesting_depth, |notice| match notice {
        Notice::RareLetter { offset, usual } => edits.letters.push((offset, usual)),
        Notice::Entry { name, value, span } if result.is_ok() && !value.is_null() => {
            let blind = name == b"BCC";
            let outcome = if blind || name == b"CC" {
                edits.removed.extend(blind.then_some(span));
                add_copy_keys(value, blind, &mut key_bytes, builder)
            } else {
                heed(name, value, envelope)
            };
            result = outcome.map_err(|expected| (name, expected));
        }
        Notice::Entry { .. } => {}
    })?;
    result.map_err(|(name, expected)| {
        Error::invalid_argument(
            &String::from_utf8_lossy(name),
            format_args!("this header must be {expected}"),
        )
    })?;
    Ok(edits.apply(headers.0))
}

/// The error says what the value should have been.
#[inline]
fn heed(name: &[u8], value: RawValue<'_>, envelope: &mut Envelope) -> Result<(), &'static str> {
    match name {
        b"x-group-id" | b"JMSXGroupID" => {
            envelope.group = Some(key(value, GroupId::of).ok_or("a string or an integer")?);
        }
        b"x-dedup-id" | b"_AMQ_DUPL_ID" | b"x-deduplication-header" => {
            let id = key(value, DuplicateId::of).filter(|_| value.as_bytes() != Some(b""));
            envelope.duplicate_id = Some(id.ok_or("an integer, or a string that is not empty")?);
        }
        b"x-delay" | b"AMQ_SCHEDULED_DELAY" => {
            let millis = whole_number(value).filter(|millis| *millis <= MAX_DELAY_MILLIS);
            let millis = millis.ok_or("a whole number of milliseconds, up to 100 years")?;
            // The clock drops fractions of a millisecond, and a delay must not be short.
            let due = (millis > 0).then(|| envelope.arrived.plus_millis(millis as u64 + 1));
            envelope.due = envelope.due.max(due);
        }
        b"x-opt-delivery-time" => {
            let at = whole_number(value).ok_or("a timestamp, or milliseconds since 1970")?;
            let millis = at.saturating_sub_unsigned(envelope.arrived.0);
            let due = (millis > 0).then(|| envelope.arrived.plus_millis(millis as u64));
            envelope.due = envelope.due.max(due);
        }
        _ => {}
    }
    Ok(())
}

/// An integer is the same key as its digits.
#[inline]
fn key<T>(value: RawValue<'_>, of: fn(&[u8]) -> T) -> Option<T> {
    let of_digits = || Some(of(value.decode().ok()?.as_integer()?.to_string().as_bytes()));
    value.as_bytes().map(of).or_else(of_digits)
}

/// JavaScript has only floats, and some frameworks send every header as a string.
fn whole_number(value: RawValue<'_>) -> Option<i64> {
    match value.decode().ok()? {
        Value::Text(digits) => digits.parse().ok(),
        Value::Timestamp(millis) => Some(millis),
        value => value
            .as_integer()
            .or_else(|| Some(value.as_number().filter(|n| n.is_finite())?.ceil() as i64)),
    }
}

fn add_copy_keys(
    value: RawValue<'_>,
    blind: bool,
    total_bytes: &mut usize,
    builder: &mut MessageBuilder,
) -> Result<(), &'static str> {
    const EXPECTED: &str = "an array of routing keys, of up to 16 KiB in all";
    let Ok(Value::List(keys)) = value.decode() else { return Err(EXPECTED) };
    for key in keys {
        let copy =
            CopyKey { key: key.as_bytes().filter(|key| key.len() <= 255).ok_or(EXPECTED)?, blind };
        *total_bytes += copy.size_bytes();
        if *total_bytes > CopyKey::MAX_TOTAL_BYTES {
            return Err(EXPECTED);
        }
        builder.copy_key(copy);
    }
    Ok(())
}

impl Edits {
    #[inline]
    fn apply(self, headers: &[u8]) -> Option<Vec<u8>> {
        if self.letters.is_empty() && self.removed.is_empty() {
            return None;
        }
        let mut edited = headers.to_vec();
        self.letters.into_iter().for_each(|(offset, usual)| edited[offset] = usual);
        self.removed.into_iter().rev().for_each(|span| drop(edited.drain(span)));
        Some(edited)
    }
}
