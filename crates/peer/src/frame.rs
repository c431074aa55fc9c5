//! The header before each payload. Numbers are little-endian, and checksums are CRC-32C.
//!
//! ```text
//! 0       4                   8                    12
//! length  checksum of length  checksum of payload
//! ```
//!
//! Without a checksum of its own, a damaged length could keep a reader waiting for ever.

use bytes::{Buf, BufMut};
use crc32c::crc32c;

use crate::Error;

pub const HEADER_BYTES: usize = 12;

pub struct Header {
    pub payload_bytes: usize,
    checksum: u32,
}

impl Header {
    pub fn of(payload: &[u8], limit_bytes: usize) -> Result<Self, Error> {
        Ok(Self { payload_bytes: within(payload.len(), limit_bytes)?, checksum: crc32c(payload) })
    }

    pub fn write(&self, mut out: &mut [u8]) {
        let length = self.payload_bytes as u32;
        for number in [length, crc32c(&length.to_le_bytes()), self.checksum] {
            out.put_u32_le(number);
        }
    }

    /// `None` if it has not arrived whole.
    pub fn read(input: &[u8], limit_bytes: usize) -> Result<Option<Self>, Error> {
        let Some(mut header) = input.get(..HEADER_BYTES) else { return Ok(None) };
        let length = header.get_u32_le();
        if header.get_u32_le() != crc32c(&length.to_le_bytes()) {
            return Err(Error::Damaged);
        }
        let payload_bytes = within(length as usize, limit_bytes)?;
        Ok(Some(Self { payload_bytes, checksum: header.get_u32_le() }))
    }

    pub fn check(&self, payload: &[u8]) -> Result<(), Error> {
        if crc32c(payload) == self.checksum { Ok(()) } else { Err(Error::Damaged) }
    }
}

fn within(size_bytes: usize, limit_bytes: usize) -> Result<usize, Error> {
    if size_bytes > limit_bytes {
        return Err(Error::FrameTooLarge { size_bytes, limit_bytes });
    }
    Ok(size_bytes)
}
