//! The unit that every file is made of: length, checksum, kind, payload.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Fields;

/// The length, the checksum and the kind.
pub const FRAME_HEADER_BYTES: usize = 9;

/// No batch has a larger record. Without this bound, a search through a body could take hours.
const MAX_SEARCHED_BYTES: usize = 4 << 20;

/// A file's own random number, which seeds its checksums. So neither what is left over in a
/// recycled file nor a message body that imitates a frame can pass for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Salt(pub u64);

impl Salt {
    /// Neither half is ever zero, as unused space is.
    pub fn draw(random: &mut fastrand::Rng) -> Self {
        Self(random.u64(..) | 1 << 32 | 1)
    }

    #[inline]
    pub fn checksum(self, bytes: &[u8]) -> u32 {
        crc32c::crc32c_append(self.0 as u32, bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File = 1,
    Write = 2,
    Batch = 3,
    Body = 4,
    Change = 5,
    Padding = 6,
    Index = 7,
    Manifest = 8,
    Commit = 9,
    Note = 10,
}

impl Kind {
    #[inline]
    fn from_byte(byte: u8) -> Option<Self> {
        use Kind::*;
        let kinds = [File, Write, Batch, Body, Change, Padding, Index, Manifest, Commit, Note];
        kinds.get(usize::from(byte).wrapping_sub(1)).copied()
    }
}

#[inline]
pub fn append_frame(out: &mut Vec<u8>, salt: Salt, kind: Kind, payload: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    append_bare_frame(out, kind, payload);
    let (header, checked) = out[start..].split_at_mut(8);
    header[4..].copy_from_slice(&salt.checksum(checked).to_le_bytes());
}

/// With zeros for a checksum, as it belongs to no file yet.
#[inline]
pub fn append_bare_frame(out: &mut Vec<u8>, kind: Kind, payload: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0, 0, 0, 0, 0, 0, 0, 0, kind as u8]);
    payload(out);
    let length = (out.len() - start - 8) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

pub fn append_serialized(out: &mut Vec<u8>, salt: Salt, kind: Kind, value: &impl Serialize) {
    append_frame(out, salt, kind, |out| serialize(out, value));
}

pub fn serialize(out: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_io(value, out).expect("writing to memory cannot fail");
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub kind: Kind,
    pub payload: &'a [u8],
    checksum: u32,
    checked: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The intact frame at the front of `bytes`.
    #[inline]
    pub fn decode(bytes: &'a [u8], salt: Salt) -> Option<Self> {
        Self::decode_unchecked(bytes).filter(|frame| frame.is_intact(salt))
    }

    /// For the kinds whose payload begins with the salt, when that is not known yet.
    pub fn decode_with_own_salt(bytes: &'a [u8], kind: Kind) -> Option<(Self, Salt)> {
        let frame = Self::decode_unchecked(bytes).filter(|frame| frame.kind == kind)?;
        let salt = Salt(Fields(frame.payload).u64()?);
        frame.is_intact(salt).then_some((frame, salt))
    }

    #[inline]
    fn decode_unchecked(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (length, checksum) = (fields.u32()?, fields.u32()?);
        let checked = fields.0.get(..length as usize)?;
        let (&kind, payload) = checked.split_first()?;
        Some(Self { kind: Kind::from_byte(kind)?, payload, checksum, checked })
    }

    #[inline]
    fn is_intact(&self, salt: Salt) -> bool {
        salt.checksum(self.checked) == self.checksum
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        FRAME_HEADER_BYTES + self.payload.len()
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(self.payload).ok()
    }
}

/// The frames that some bytes consist of, each with its file offset. The error is the offset at
/// which there is no intact frame; reading on from there searches for the next one.
pub struct Frames<'a> {
    rest: &'a [u8],
    offset: u64,
    /// `None` where one checksum over all the bytes has been verified.
    salt: Option<Salt>,
    lost: bool,
}

impl<'a> Frames<'a> {
    pub fn new(bytes: &'a [u8], offset: u64, salt: Salt) -> Self {
        Self { rest: bytes, offset, salt: Some(salt), lost: false }
    }

    pub fn of_verified(bytes: &'a [u8], offset: u64) -> Self {
        Self { rest: bytes, offset, salt: None, lost: false }
    }

    #[inline]
    fn advance(&mut self, bytes: usize) {
        self.rest = &self.rest[bytes..];
        self.offset += bytes as u64;
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Result<(u64, Frame<'a>), u64>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            let offset = self.offset;
            let frame = Frame::decode_unchecked(self.rest)
                .filter(|frame| !self.lost || frame.payload.len() <= MAX_SEARCHED_BYTES)
                .filter(|frame| self.salt.is_none_or(|salt| frame.is_intact(salt)));
            self.advance(frame.map_or(1, |frame| frame.size_bytes()));
            let was_lost = std::mem::replace(&mut self.lost, frame.is_none());
            match frame {
                Some(frame) => return Some(Ok((offset, frame))),
                None if !was_lost => return Some(Err(offset)),
                None => {}
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SALT: Salt = Salt(0x1234_5678_9abc_def0);

    fn frames_of(payloads: &[&[u8]], salt: Salt) -> Vec<u8> {
        let mut bytes = Vec::new();
        for payload in payloads {
            append_frame(&mut bytes, salt, Kind::Body, |out| out.extend_from_slice(payload));
        }
        bytes
    }

    fn read(bytes: &[u8]) -> Vec<Result<&[u8], u64>> {
        Frames::new(bytes, 100, SALT).map(|frame| frame.map(|(_, frame)| frame.payload)).collect()
    }

    #[test]
    fn any_flipped_bit_costs_its_own_frame_and_no_other() {
        let intact = frames_of(&[b"one", b"two", b"three"], SALT);
        for bit in 12 * 8..24 * 8 {
            let mut bytes = intact.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(read(&bytes), [Ok(&b"one"[..]), Err(112), Ok(&b"three"[..])]);
        }
    }

    #[test]
    fn a_frame_from_another_file_is_not_one() {
        assert_eq!(read(&frames_of(&[b"stale"], Salt(1))), [Err(100)]);
    }
}
