//! What serde cannot derive for the types that travel between nodes.
//!
//! They travel in postcard's encoding, which has no names: a variant is its number, and a field its
//! position. Nodes of two releases meet in a rolling upgrade, so `server/tests/wire` pins the bytes.
//! Each protocol pins those of its own calls and notices.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Message;

/// Above the largest `max_nesting_depth`, and far below what would overflow a stack.
pub const MAX_DEPTH: u32 = 300;

impl Serialize for Message {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.encoded())
    }
}

impl<'de> Deserialize<'de> for Message {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(<&[u8]>::deserialize(deserializer)?)
            .filter(Self::has_room_for_options)
            .ok_or_else(|| Error::custom("the lengths in a message do not add up"))
    }
}

/// Under its own name, serde would try to borrow it from the input. Read it with [`intern`].
pub type StaticText = &'static str;

pub fn intern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<StaticText, D::Error> {
    static TEXTS: Mutex<Interner> = Mutex::new(Interner(BTreeSet::new()));
    let text = <&str>::deserialize(deserializer)?;
    Ok(TEXTS.lock().unwrap_or_else(PoisonError::into_inner).intern(text))
}

/// Its texts are never freed. They are literals of another node's program, so they are few.
struct Interner(BTreeSet<StaticText>);

impl Interner {
    const MAX_TEXTS: usize = 1024;
    const MAX_TEXT_BYTES: usize = 256;
    const FALLBACK: StaticText = "(unknown)";

    fn intern(&mut self, text: &str) -> StaticText {
        if let Some(known) = self.0.get(text) {
            return known;
        }
        if self.0.len() == Self::MAX_TEXTS || text.len() > Self::MAX_TEXT_BYTES {
            return Self::FALLBACK;
        }
        let kept = Box::leak(Box::from(text));
        self.0.insert(kept);
        kept
    }
}

/// For a field through which a type contains itself. Postcard sets recursion no limit.
pub fn nested<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth == MAX_DEPTH {
        return Err(Error::custom("a value is nested too deeply"));
    }
    DEPTH.set(depth + 1);
    let inner = T::deserialize(deserializer);
    DEPTH.set(depth);
    inner
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::{decode, encode};
    use crate::{Table, Value};

    #[test]
    fn a_text_is_kept_once_and_only_within_the_bounds() {
        let mut texts = Interner(BTreeSet::new());
        let first = texts.intern("queue");
        assert_eq!(texts.intern(&"x".repeat(Interner::MAX_TEXT_BYTES + 1)), Interner::FALLBACK);
        for number in (1..Interner::MAX_TEXTS).map(|number| number.to_string()) {
            assert_eq!(texts.intern(&number), number);
        }
        assert_eq!(texts.intern("one too many"), Interner::FALLBACK);
        assert!(std::ptr::eq(texts.intern("queue"), first));
    }

    #[test]
    fn nesting_without_end_is_refused_and_what_a_client_may_send_is_not() {
        for level in [&b"\x0f\x01"[..], b"\x10\x01\x00"] {
            assert_eq!(decode::<Value>(&[level, b"\0"].concat()).map(drop), Some(()));
            assert_eq!(decode::<Value>(&[level.repeat(1 << 20), vec![0]].concat()), None);
        }
        let deepest =
            (0..256).fold(Value::Null, |inner, _| Value::Table(Table::from([("t", inner)])));
        assert_eq!(decode(&encode(&deepest)), Some(deepest));
    }

    #[test]
    fn a_message_whose_lengths_are_wrong_is_refused() {
        let with_options = |claimed_bytes: u16, bytes: usize| {
            let mut encoded = vec![0_u8; 20 + bytes];
            encoded[6..8].copy_from_slice(&claimed_bytes.to_le_bytes());
            decode::<Message>(&encode(&encoded))
        };
        assert!(with_options(9, 9).is_some());
        assert!(with_options(9, 8).is_none());
        assert!(with_options(u16::MAX, u16::MAX.into()).is_none());
    }
}
