//! The data types of section 1.5.

use super::Fault;

pub const MAX_STRING_BYTES: usize = u16::MAX as usize;

#[derive(Clone)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Fault> {
        self.0
            .split_off(..count)
            .ok_or_else(|| Fault::malformed("it ends in the middle of a field"))
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Fault> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Fault> {
        self.take(2).map(|bytes| u16::from_be_bytes([bytes[0], bytes[1]]))
    }

    pub fn u32(&mut self) -> Result<u32, Fault> {
        Ok(u32::from(self.u16()?) << 16 | u32::from(self.u16()?))
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u32, Fault> {
        match varint(self.0)? {
            Some((value, size)) if size == varint_bytes(value as usize) => {
                self.take(size).map(|_| value)
            }
            _ => Err(Fault::malformed("a variable byte integer is padded or unfinished")),
        }
    }

    #[inline]
    pub fn binary(&mut self) -> Result<&'a [u8], Fault> {
        let length = self.u16()?;
        self.take(length.into())
    }

    /// [MQTT-1.5.4-1], [MQTT-1.5.4-2]. A character that a subscriber may refuse is refused here, or one
    /// message could keep that subscriber from ever getting another (section 5.4.9).
    #[inline]
    pub fn string(&mut self) -> Result<&'a str, Fault> {
        let bytes = self.binary()?;
        let is_plain =
            bytes.iter().fold(true, |so_far, byte| so_far & (b' '..=b'~').contains(byte));
        let text =
            str::from_utf8(bytes).ok().filter(|text| is_plain || !text.contains(is_unwelcome));
        text.ok_or_else(|| {
            Fault::malformed("a string is not UTF-8, or has a control character or a non-character")
        })
    }

    pub fn finish(&self) -> Result<(), Fault> {
        match self.0.len() {
            0 => Ok(()),
            count => Err(Fault::malformed(format_args!("{count} bytes follow its last field"))),
        }
    }
}

/// The number at the front and its size, unless more has to arrive.
#[inline]
pub fn varint(input: &[u8]) -> Result<Option<(u32, usize)>, Fault> {
    let mut value = 0;
    for (position, byte) in input.iter().take(4).enumerate() {
        value |= u32::from(byte & 0x7F) << (7 * position);
        if byte & 0x80 == 0 {
            return Ok(Some((value, position + 1)));
        }
    }
    if input.len() < 4 { Ok(None) } else { Err(Fault::malformed("a length has more than 4 bytes")) }
}

#[inline]
pub fn varint_bytes(value: usize) -> usize {
    1 + usize::from(value >= 1 << 7) + usize::from(value >= 1 << 14) + usize::from(value >= 1 << 21)
}

pub struct Writer<'a>(pub &'a mut Vec<u8>);

impl Writer<'_> {
    #[inline]
    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn u16(&mut self, number: u16) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    #[inline]
    pub fn varint(&mut self, mut value: usize) -> &mut Self {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8)
    }

    /// Cut to what its length field can say.
    pub fn binary(&mut self, bytes: &[u8]) -> &mut Self {
        let bytes = &bytes[..bytes.len().min(MAX_STRING_BYTES)];
        self.u16(bytes.len() as u16).raw(bytes)
    }

    /// Cut likewise, and without the characters for which a client may close its connection.
    pub fn string(&mut self, text: &str) -> &mut Self {
        let mended = text.contains(is_unwelcome).then(|| text.replace(is_unwelcome, "\u{FFFD}"));
        let text = mended.as_deref().unwrap_or(text);
        self.binary(&text.as_bytes()[..text.floor_char_boundary(MAX_STRING_BYTES)])
    }
}

/// Control characters and non-characters (section 1.5.4).
pub fn is_unwelcome(character: char) -> bool {
    let code = u32::from(character);
    character.is_control() || (0xFDD0..=0xFDEF).contains(&code) || code & 0xFFFE == 0xFFFE
}
