//! How every durable file begins. The layout up to the version is the same in all versions.

use waybill_model::LogIndex;

use super::frame::FRAME_HEADER_BYTES;
use super::{Fields, Frame, Kind, Salt, append_frame};
use crate::Error;
use crate::disk::OpenFile;

const MAGIC: &[u8; 8] = b"WAYBILL\n";
const VERSION: u32 = 1;

pub const HEADER_BYTES: usize = MAGIC.len() + FRAME_HEADER_BYTES + 36;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileHeader {
    pub salt: Salt,
    /// Files never change size, so one that has was cut.
    pub size_bytes: u64,
    /// In a segment: where the writes must end and the index begins.
    pub index_offset: u64,
    /// In a log segment: the last batch before it. In a checkpoint: the last batch that it covers.
    pub follows: LogIndex,
}

impl FileHeader {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        append_frame(&mut out, self.salt, Kind::File, |out| {
            out.extend_from_slice(&self.salt.0.to_le_bytes());
            out.extend_from_slice(&VERSION.to_le_bytes());
            for field in [self.size_bytes, self.index_offset, self.follows.0] {
                out.extend_from_slice(&field.to_le_bytes());
            }
        });
        out
    }

    /// Reads the header, and checks the file's size against it.
    pub fn read(file: &OpenFile) -> Result<Self, Error> {
        let (header, size_bytes) = (Self::read_alone(file)?, file.size_bytes()?);
        if size_bytes != header.size_bytes {
            let cause = format!("the file has {size_bytes} bytes instead of {}", header.size_bytes);
            return Err(file.damaged(size_bytes.min(header.size_bytes), cause));
        }
        Ok(header)
    }

    /// The salt, if the frame after the header bears out what is in its place, give or take a bit.
    pub fn salt_despite_damage(bytes: &[u8]) -> Option<Salt> {
        let found = Fields(bytes.get(MAGIC.len() + FRAME_HEADER_BYTES..)?).u64()?;
        let next = bytes.get(HEADER_BYTES..)?;
        let mut near = (0..u32::BITS).map(|bit| 1 << bit).chain([0]).map(|flip| Salt(found ^ flip));
        near.rfind(|&salt| Frame::decode(next, salt).is_some())
    }

    pub fn read_alone(file: &OpenFile) -> Result<Self, Error> {
        let bytes = file.read(0, file.size_bytes()?.min(512) as usize)?;
        let unreadable = || file.damaged(0, "the file's header cannot be read");
        let frame =
            bytes.strip_prefix(MAGIC).and_then(|b| Frame::decode_with_own_salt(b, Kind::File));
        let (frame, salt) = frame.ok_or_else(unreadable)?;
        let mut fields = Fields(&frame.payload[8..]);
        match fields.u32().ok_or_else(unreadable)? {
            VERSION => {}
            version => return Err(Error::NewerFormat { path: file.path().to_owned(), version }),
        }
        let mut field = || fields.u64().ok_or_else(unreadable);
        Ok(Self { salt, size_bytes: field()?, index_offset: field()?, follows: LogIndex(field()?) })
    }
}
