//! The headers by which a publisher asks something of the broker.

use std::ops::Range;

use waybill_model::{CopyKey, Envelope, Error, HeaderValue, Limits, MessageBuilder, Value};

use crate::codec::{Notice, RawTable, RawValue};
use crate::exception::Exception;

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
            result = if blind || name == b"CC" {
                edits.removed.extend(blind.then_some(span));
                add_copy_keys(value, blind, &mut key_bytes, builder).ok_or_else(|| {
                    Error::invalid_argument(
                        if blind { "BCC" } else { "CC" },
                        "this header must be an array of routing keys, of up to 16 KiB in all",
                    )
                })
            } else {
                envelope.heed(name, value)
            };
        }
        Notice::Entry { .. } => {}
    })?;
    result?;
    Ok(edits.apply(headers.0))
}

impl HeaderValue for RawValue<'_> {
    #[inline]
    fn string(&self) -> Option<&[u8]> {
        self.as_bytes()
    }

    fn to_value(self) -> Option<Value> {
        self.decode().ok()
    }
}

fn add_copy_keys(
    value: RawValue<'_>,
    blind: bool,
    total_bytes: &mut usize,
    builder: &mut MessageBuilder,
) -> Option<()> {
    let Ok(Value::List(keys)) = value.decode() else { return None };
    for key in keys {
        let copy = CopyKey { key: key.as_bytes().filter(|key| key.len() <= 255)?, blind };
        *total_bytes += copy.size_bytes();
        if *total_bytes > CopyKey::MAX_TOTAL_BYTES {
            return None;
        }
        builder.copy_key(copy);
    }
    Some(())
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
