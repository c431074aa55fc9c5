//! The MQI's constants and structures, and its ways with text and options.

mod constants;
mod structures;
#[cfg(test)]
mod tests;

pub use self::constants::*;
pub use self::structures::*;
use crate::reason::Result;

pub const MQENC_NATIVE: i32 =
    if cfg!(target_endian = "big") { MQENC_NORMAL } else { MQENC_REVERSED };
pub const MQFMT_NONE: [u8; 8] = *b"        ";
pub const MQFMT_STRING: [u8; 8] = *b"MQSTR   ";

/// What a field of characters says: it ends at a zero, and is padded with blanks.
pub fn trimmed(field: &[u8]) -> &[u8] {
    field.split(|byte| *byte == 0).next().unwrap_or_default().trim_ascii_end()
}

/// Fails with `code` if it is not UTF-8.
pub fn text_of<'a>(field: &'a [u8], name: &str, code: i32) -> Result<&'a str> {
    str::from_utf8(trimmed(field)).map_err(|_| reason!(code, "{name} is not UTF-8"))
}

/// As much of the text as fits.
pub fn fill(field: &mut [u8], text: impl AsRef<[u8]>, padding: u8) {
    field.fill(padding);
    field.iter_mut().zip(text.as_ref()).for_each(|(place, byte)| *place = *byte);
}

pub fn padded<const N: usize>(text: impl AsRef<[u8]>) -> [u8; N] {
    let mut field = [0; N];
    fill(&mut field, text, b' ');
    field
}

/// A set of bits, whose constants begin with one prefix.
#[derive(Clone, Copy)]
pub struct Options {
    prefix: &'static str,
    bits: i32,
}

impl Options {
    /// Refuses any that is not `supported`.
    pub fn new(prefix: &'static str, bits: i32, supported: i32) -> Result<Self> {
        Self::or_fail_with(MQRC_OPTIONS_ERROR, prefix, bits, supported)
    }

    pub fn or_fail_with(
        code: i32,
        prefix: &'static str,
        bits: i32,
        supported: i32,
    ) -> Result<Self> {
        let options = Self { prefix, bits };
        ensure!(!options.has(!supported), code, "not supported: {}", options.names(!supported));
        Ok(options)
    }

    /// Whether it has any of them.
    pub fn has(self, any: i32) -> bool {
        self.bits & any != 0
    }

    /// The one that it has of these, or 0.
    pub fn one_of(self, rivals: i32) -> Result<i32> {
        let chosen = self.bits & rivals;
        ensure!(chosen.count_ones() < 2, MQRC_OPTIONS_ERROR, "in conflict: {}", self.names(rivals));
        Ok(chosen)
    }

    pub fn names(self, among: i32) -> String {
        let name = |bit: i32| {
            let known = OTHERS.iter().find(|it| it.0.starts_with(self.prefix) && it.1 == bit);
            known.map_or_else(|| format!("{bit:#x}"), |known| known.0.into())
        };
        let bits = (0..i32::BITS).map(|shift| 1 << shift).filter(|bit| self.has(bit & among));
        bits.map(name).collect::<Vec<_>>().join(", ")
    }
}
