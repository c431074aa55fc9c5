//! "Value Encoding". Version 1.0 has no escapes, 1.1 has `\\`, `\n` and `\c`, and 1.2 adds `\r`.

use std::borrow::Cow;

use super::Version;

/// A header's name or value, still in the spelling that it came in.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    spelled: &'a str,
    version: Version,
}

impl<'a> From<&'a str> for Text<'a> {
    #[inline]
    fn from(plain: &'a str) -> Self {
        Self { spelled: plain, version: Version::V1_0 }
    }
}

impl<'a> Text<'a> {
    #[inline]
    pub(super) fn new(spelled: &'a str, version: Version) -> Self {
        Self { spelled, version }
    }

    /// With its escapes, which keywords and numbers never have.
    #[inline]
    pub fn spelled(self) -> &'a str {
        self.spelled
    }

    #[inline]
    pub fn decode(self) -> Cow<'a, str> {
        if self.has_escapes() { self.characters().collect() } else { self.spelled.into() }
    }

    /// Like [`Self::decode`], with memory that is used again.
    #[inline]
    pub fn decode_in(self, scratch: &'a mut String) -> &'a str {
        if !self.has_escapes() {
            return self.spelled;
        }
        scratch.clear();
        scratch.extend(self.characters());
        scratch
    }

    pub(super) fn has_undefined_escape(self) -> bool {
        let mut rest = self.spelled.bytes();
        while self.version > Version::V1_0 && rest.any(|byte| byte == b'\\') {
            match rest.next() {
                Some(b'\\' | b'n' | b'c') => {}
                Some(b'r') if self.version >= Version::V1_2 => {}
                _ => return true,
            }
        }
        false
    }

    /// Spells it for a peer of `version`. What would break the frame is escaped even for a peer that
    /// cannot undo it, and a NUL, which has no escape, is replaced.
    #[inline]
    pub(super) fn write(self, out: &mut Vec<u8>, version: Version, is_name: bool) {
        let is_special = |byte| matches!(byte, b'\\' | b'\n' | b'\r' | b':' | 0);
        if !self.spelled.bytes().fold(false, |found, byte| found | is_special(byte)) {
            return out.extend_from_slice(self.spelled.as_bytes());
        }
        let mut encoded = [0; 4];
        for character in self.characters() {
            let spelling = match character {
                '\n' => "\\n",
                ':' if is_name || version > Version::V1_0 => "\\c",
                '\\' if version > Version::V1_0 => "\\\\",
                '\r' if version >= Version::V1_2 => "\\r",
                '\0' => "\u{fffd}",
                _ => character.encode_utf8(&mut encoded),
            };
            out.extend_from_slice(spelling.as_bytes());
        }
    }

    #[inline]
    fn has_escapes(self) -> bool {
        self.version > Version::V1_0 && self.spelled.as_bytes().contains(&b'\\')
    }

    fn characters(self) -> impl Iterator<Item = char> {
        let mut rest = self.spelled.chars();
        std::iter::from_fn(move || match rest.next()? {
            '\\' if self.version > Version::V1_0 => rest.next().map(|escaped| match escaped {
                'n' => '\n',
                'r' => '\r',
                'c' => ':',
                other => other,
            }),
            character => Some(character),
        })
    }
}
