use super::cache::Cache;
use super::{DecodeError, Dialect};

/// The markers of a count of flag bytes that does not fit six bits.
pub(super) const COUNT_IN_BYTE: u8 = 0xC0;
pub(super) const COUNT_IN_SHORT: u8 = 0x80;

/// The bytes that have yet to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], DecodeError> {
        self.0.split_off(..count).ok_or(DecodeError::Truncated)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (first, rest) = self.0.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, DecodeError> {
        self.array().map(u8::from_be_bytes)
    }

    /// After a 16-bit length.
    #[inline]
    pub fn short_slice(&mut self) -> Result<&'a [u8], DecodeError> {
        let length = u16::from_be_bytes(self.array()?);
        self.take(length.into())
    }

    /// After a 32-bit length.
    #[inline]
    pub fn long_slice(&mut self) -> Result<&'a [u8], DecodeError> {
        let length = i32::from_be_bytes(self.array()?);
        self.take(length.try_into().map_err(|_| DecodeError::NegativeLength)?)
    }
}

/// Goes through the fields of one frame.
pub struct Reader<'a, 'c> {
    pub(super) bytes: Cursor<'a>,
    flags: &'a [u8],
    flags_read: usize,
    pub dialect: Dialect,
    pub(super) cache: &'c mut Cache,
    /// Of the structure that was begun last.
    pub(crate) code: u8,
}

impl<'a, 'c> Reader<'a, 'c> {
    /// Also returns the frame's code.
    #[inline]
    pub(super) fn open(
        frame: &'a [u8],
        dialect: Dialect,
        cache: &'c mut Cache,
    ) -> Result<(u8, Self), DecodeError> {
        let mut bytes = Cursor(frame);
        let code = bytes.byte()?;
        let flag_bytes = match if dialect.is_tight { bytes.byte()? } else { 0 } {
            COUNT_IN_BYTE => bytes.byte()?.into(),
            COUNT_IN_SHORT => u16::from_be_bytes(bytes.array()?).into(),
            count => count.into(),
        };
        let flags = bytes.take(flag_bytes)?;
        Ok((code, Self { bytes, flags, flags_read: 0, dialect, cache, code }))
    }

    #[inline]
    pub(super) fn flag(&mut self) -> Result<bool, DecodeError> {
        if !self.dialect.is_tight {
            return Ok(self.bytes.byte()? != 0);
        }
        let (byte, bit) = (self.flags_read / 8, self.flags_read % 8);
        self.flags_read += 1;
        Ok(self.flags.get(byte).ok_or(DecodeError::Truncated)? >> bit & 1 != 0)
    }

    /// A flag that the loose encoding does not have.
    #[inline]
    pub(super) fn tight_flag(&mut self) -> Result<bool, DecodeError> {
        Ok(self.dialect.is_tight && self.flag()?)
    }

    #[inline]
    pub(super) fn unless_null<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Option<T>, DecodeError> {
        self.flag()?.then(|| read(self)).transpose()
    }
}
