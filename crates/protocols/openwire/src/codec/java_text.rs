//! Java's variant of UTF-8: NUL takes two bytes, and a character beyond 16 bits is two surrogates.

use std::borrow::Cow;

/// Takes standard UTF-8 too. What is neither, such as half a surrogate pair, becomes U+FFFD.
#[inline]
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| decode_variant(bytes).into(), Cow::Borrowed)
}

#[cold]
fn decode_variant(mut bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        let low_bits = |high: u8, low: u8| u32::from(high & 0x0F) << 6 | u32::from(low & 0x3F);
        let (character, rest) = match &bytes[chunk.valid().len()..] {
            [] => break,
            [0xC0, 0x80, rest @ ..] => (Some('\0'), rest),
            &[0xED, a @ 0xA0..=0xAF, b, 0xED, c @ 0xB0..=0xBF, d, ref rest @ ..] => {
                (char::from_u32(0x1_0000 + (low_bits(a, b) << 10 | low_bits(c, d))), rest)
            }
            [0xED, 0xA0..=0xBF, _, rest @ ..] | [_, rest @ ..] => (None, rest),
        };
        text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        bytes = rest;
    }
    text
}

#[inline]
pub fn encode(text: &str) -> Cow<'_, [u8]> {
    // Without an early exit, many bytes are looked at in one step.
    if text.bytes().fold(true, |is_plain, byte| is_plain & (1..0xF0).contains(&byte)) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len() + 8);
    for unit in text.encode_utf16() {
        let tail = |shift: u16| 0x80 | (unit >> shift & 0x3F) as u8;
        match unit {
            1..0x80 => bytes.push(unit as u8),
            ..0x800 => bytes.extend([0xC0 | (unit >> 6) as u8, tail(0)]),
            _ => bytes.extend([0xE0 | (unit >> 12) as u8, tail(6), tail(0)]),
        }
    }
    bytes.into()
}

/// Cuts it short if need be.
#[inline]
pub fn encode_at_most(text: &str, max_bytes: usize) -> Cow<'_, [u8]> {
    match encode(text) {
        bytes if bytes.len() <= max_bytes => bytes,
        // No character more than doubles.
        _ => encode(&text[..text.floor_char_boundary(max_bytes / 2)]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_what_java_does() {
        let java = b"a\xC0\x80\xC3\xA9\xE6\x9D\xB1\xED\xA0\xBD\xED\xB8\x80";
        assert_eq!(*encode("a\0é東😀"), java[..]);
        assert_eq!(decode(java), "a\0é東😀");
    }

    #[test]
    fn what_is_no_character_is_replaced() {
        assert_eq!(decode(b"a\xED\xA0\xBDb\xFF\xC3"), "a\u{FFFD}b\u{FFFD}\u{FFFD}");
    }
}
