//! Reading a file without trusting any one part of it.

use crate::Error;
use crate::disk::Directory;
use crate::error::unless_damaged;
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
    /// `listed_salt` is what an intact checkpoint says that the file's salt is.
    pub fn read(
        directory: &Directory,
        name: &str,
        listed_salt: Option<Salt>,
    ) -> Result<Self, Error> {
        let file = directory.open(name)?;
        let bytes = file.read_what_is_left()?;
        let header = unless_damaged(FileHeader::read_alone(&file))?;
        let whole_header = header.filter(|header| header.size_bytes == bytes.len() as u64);
        let salt = header.map(|header| header.salt).or(listed_salt);

        let (salt, start, end) = if name == CHECKPOINT {
            // Only the header has the salt, and without it the whole topology would be lost.
            (salt.or_else(|| FileHeader::salt_despite_damage(&bytes)), HEADER_BYTES, bytes.len())
        } else {
            let salt = salt.or_else(|| salt_of_first_write(&bytes));
            let index = match &whole_header {
                Some(header) => unless_damaged(Index::read(&file, header))?.flatten(),
                None => None,
            };
            let end = match index {
                Some(index) => index.end as usize,
                // It is sealed, and where its writes end is lost.
                None if listed_salt.is_some() => bytes.len(),
                None => salt.and_then(|salt| end_of_last_write(&bytes, salt)).unwrap_or(0),
            };
            (salt, BLOCK_BYTES as usize, end.min(bytes.len()))
        };
        Ok(Self { salt, frames: start.min(end)..end, header_intact: whole_header.is_some(), bytes })
    }

    /// The intact frames, and an error for each gap between them.
    pub fn frames(&self) -> impl Iterator<Item = Result<(u64, Frame<'_>), u64>> {
        let (bytes, offset) = (&self.bytes[self.frames.clone()], self.frames.start as u64);
        self.salt.map(|salt| Frames::new(bytes, offset, salt)).into_iter().flatten()
    }

    pub fn is_damaged(&self) -> bool {
        !self.header_intact || self.frames().any(|frame| frame.is_err())
    }
}

fn blocks(bytes: &[u8]) -> impl Iterator<Item = usize> {
    (0..bytes.len()).step_by(BLOCK_BYTES as usize).skip(1)
}

/// Each write repeats the salt. Those left over from an earlier use of the file come later.
fn salt_of_first_write(bytes: &[u8]) -> Option<Salt> {
    blocks(bytes)
        .find_map(|at| Frame::decode_with_own_salt(&bytes[at..], Kind::Write))
        .map(|(_, salt)| salt)
}

fn end_of_last_write(bytes: &[u8], salt: Salt) -> Option<usize> {
    blocks(bytes)
        .filter_map(|at| Some(at + WriteHeader::decode(&bytes[at..], salt)?.size_bytes as usize))
        .max()
}
