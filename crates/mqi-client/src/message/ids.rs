//! The MQI's ids of 24 bytes, and the texts that they are to the broker and to JMS.

use waybill_model::{bytes_of_text, text_of_bytes};

use super::aliases;
use crate::abi::fill;

pub type Id = [u8; 24];

pub const NONE: Id = [0; 24];

/// As in IBM's JMS, before 48 hexadecimal digits.
const JMS_PREFIX: &str = "ID:";

/// Of an id that the library makes. Its tag is not printable, so the id is never taken for text.
#[derive(Clone, Copy)]
pub enum Kind {
    New = 1,
    Alias = 2,
    /// For a message that has none: its `JMS_WaybillId`.
    Own = 3,
}

impl Kind {
    pub const BYTES: usize = 4;

    pub fn tag(self) -> [u8; Self::BYTES] {
        [b'W', b'B', b'L', self as u8]
    }

    pub fn id(self, content: &[u8]) -> Id {
        zero_padded(&[&self.tag(), content].concat())
    }
}

pub fn own_id_in(id: &Id) -> Option<u64> {
    let own_id = u64::from_be_bytes(*id[Kind::BYTES..].first_chunk()?);
    (Kind::Own.id(&own_id.to_be_bytes()) == *id).then_some(own_id)
}

/// Remembers the text if the id alone would not give it back.
pub fn of_text(text: &str) -> Id {
    let id = derived_from(text);
    if in_hex(&id) == text || as_printable(&id) == Some(text) {
        id
    } else {
        aliases::remember(id, text)
    }
}

/// Never plain text, since JMS would put `ID:` before that.
pub fn message_id_text(id: &Id) -> String {
    aliases::original_of(id).unwrap_or_else(|| in_hex(id))
}

/// Of a correlation id or a group id.
pub fn text(id: &Id) -> String {
    aliases::original_of(id)
        .or_else(|| as_printable(id).map(String::from))
        .unwrap_or_else(|| in_hex(id))
}

/// The texts that stand for it, as far as they can be known.
pub fn spellings(id: &Id) -> Vec<String> {
    let mut all = vec![in_hex(id), text_of_bytes(id), text_of_bytes(unpadded(id))];
    all.push([JMS_PREFIX, &hex(id).to_ascii_uppercase()].concat());
    all.extend(aliases::original_of(id));
    all.retain(|text| derived_from(text) == *id);
    all.sort();
    all.dedup();
    all
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn id_of_hex(digits: &str) -> Option<Id> {
    let digits: Vec<_> = digits.chars().map(|digit| digit.to_digit(16)).collect::<Option<_>>()?;
    let (pairs, []) = digits.as_chunks() else { return None };
    Vec::from_iter(pairs.iter().map(|[high, low]| (high << 4 | low) as u8)).try_into().ok()
}

fn derived_from(text: &str) -> Id {
    let bytes = bytes_of_text(text);
    let short = Some(zero_padded(&bytes)).filter(|id| bytes.len() <= id.len() && *id != NONE);
    let spelled_out = text.strip_prefix(JMS_PREFIX).and_then(id_of_hex);
    spelled_out.or(short).unwrap_or_else(|| aliases::digest_of(text))
}

fn in_hex(id: &Id) -> String {
    [JMS_PREFIX, &hex(id)].concat()
}

fn as_printable(id: &Id) -> Option<&str> {
    let text = str::from_utf8(unpadded(id)).ok()?;
    (!text.contains(char::is_control) && derived_from(text) == *id).then_some(text)
}

fn unpadded(id: &Id) -> &[u8] {
    &id[..id.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

fn zero_padded(bytes: &[u8]) -> Id {
    let mut id = NONE;
    fill(&mut id, bytes, 0);
    id
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_as_it_was() {
        let (lower, upper) = (format!("ID:{}", "ab".repeat(24)), format!("ID:{}", "CD".repeat(24)));
        let long = "ID:localhost-1-1767225600000-1:1:1:1:1";
        for original in [
            "order-7",
            "exactly 24 bytes of text",
            "hex:00ff",
            "a\nb",
            "ID:12",
            &lower,
            &upper,
            long,
        ] {
            let id = of_text(original);

            assert_eq!(text(&id), original);
            assert!(spellings(&id).iter().any(|it| it == original), "{original}");
        }
    }

    #[test]
    fn any_id_comes_back_as_it_was() {
        for id in [
            zero_padded(b"x"),
            zero_padded(b"hex:00fe"),
            zero_padded(b"\0x"),
            [b' '; 24],
            [0xfe; 24],
            Kind::New.id(b"7"),
        ] {
            assert_eq!((of_text(&text(&id)), of_text(&message_id_text(&id))), (id, id));
        }
    }
}
