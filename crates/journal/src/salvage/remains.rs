//! Reading a file without trusting any one part of it.

use crate::Error;
use crate::disk::Directory;
use crate::format::{
    BLOCK_BYTES, FileHeader, Frame, Frames, HEADER_BYTES, Index, Kind, Salt, WriteHeader,
};
use crate::segment::CHECKPOINT;

pub struct Remains {
    bytes: Vec<u8>,
    /// `None` if nothing is left that gives it, and so nothing can be verified.
    salt: Option<Salt>,
    /// The part of `bytes` that had frames.
    frames: std::ops::Range<usize>,
    header_intact: bool,
}

impl Remains {
    pub fn read(directory: &Directory, name: &str) -> Result<Self, Error> {
        let file = directory.open(name)?;
        let bytes = file.read_all()?;
        let header = match FileHeader::read_alone(&file) {
            Err(Error::Damaged(_)) => None,
            header => Some(header?),
        };
        let whole_header = header.filter(|header| header.size_bytes == bytes.len() as u64);
        let blocks = || (0..bytes.len()).step_by(BLOCK_BYTES as usize).skip(1);

        let (salt, frames) = if name == CHECKPOINT {
            // Only the header has the salt, and without it the whole topology would be lost.
            let salt = header.map(|h| h.salt).or_else(|| FileHeader::salt_despite_damage(&bytes));
            (salt, HEADER_BYTES..bytes.len())
        } else {
            // Each write repeats the salt. Those left over from an earlier use of the file come later.
            let salt_at = |at: usize| Frame::decode_with_own_salt(&bytes[at..], Kind::Write);
            let salt =
                header.map(|h| h.salt).or_else(|| blocks().find_map(salt_at).map(|found| found.1));
            let end_of = |at: usize| {
                Some(at + WriteHeader::decode(&bytes[at..], salt?)?.size_bytes as usize)
            };
            let index =
                whole_header.map(|header| Index::read(&file, &header)).transpose()?.flatten();
            let end =
                blocks().filter_map(end_of).chain(index.map(|index| index.end as usize)).max();
            (salt, BLOCK_BYTES as usize..end.unwrap_or(0))
        };
        let end = frames.end.min(bytes.len());
        Ok(Self {
            salt,
            frames: frames.start.min(end)..end,
            header_intact: whole_header.is_some(),
            bytes,
        })
    }

    /// The intact frames, and `None` for each gap between them.
    pub fn frames(&self) -> impl Iterator<Item = Option<Frame<'_>>> {
        let frames = self.salt.map(|salt| Frames::new(&self.bytes[self.frames.clone()], 0, salt));
        frames.into_iter().flatten().map(|frame| frame.ok().map(|(_, frame)| frame))
    }

    pub fn is_damaged(&self) -> bool {
        !self.header_intact || self.frames().any(|frame| frame.is_none())
    }
}
