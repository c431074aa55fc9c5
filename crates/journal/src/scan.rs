//! Reading a segment's writes from front to back.

use crate::Error;
use crate::disk::OpenFile;
use crate::format::{BLOCK_BYTES, FileHeader, Frame, Frames, WRITE_HEADER_BYTES, WriteHeader};

const READ_BYTES: u64 = 256 << 10;

pub struct Scanner<'a> {
    file: &'a OpenFile,
    header: FileHeader,
    /// Where the next write should be.
    pub offset: u64,
    window: Vec<u8>,
    window_offset: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a OpenFile, header: FileHeader) -> Self {
        Self { file, header, offset: BLOCK_BYTES, window: Vec::new(), window_offset: 0 }
    }

    /// Shows `visit` every frame of every intact write, and stops where there is none.
    pub fn read_writes(
        &mut self,
        mut visit: impl FnMut(u64, Frame<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while self.read_write(&mut visit)? {}
        Ok(())
    }

    /// The same for the next write alone. Returns whether there was one.
    #[inline]
    pub fn read_write(
        &mut self,
        mut visit: impl FnMut(u64, Frame<'_>) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let (file, salt, offset) = (self.file, self.header.salt, self.offset);
        let Some(write) = self.header_at(offset)? else { return Ok(false) };
        let bytes = self.bytes(offset, write.size_bytes.into())?;
        let intact = |rest| salt.checksum(rest) == write.checksum;
        if bytes.len() != write.size_bytes as usize
            || !bytes.get(WRITE_HEADER_BYTES..).is_some_and(intact)
        {
            return Ok(false);
        }
        for frame in Frames::of_verified(bytes, offset) {
            let (offset, frame) = frame.map_err(|at| file.unknown_record(at))?;
            visit(offset, frame)?;
        }
        self.offset += u64::from(write.size_bytes);
        Ok(true)
    }

    /// Fails unless the intact writes reach as far as `end`.
    pub fn expect_end(&mut self, end: u64) -> Result<(), Error> {
        if self.offset == end { Ok(()) } else { Err(self.damage()?) }
    }

    /// For when reading has stopped where a write should be.
    pub fn damage(&mut self) -> Result<Error, Error> {
        Ok(self.file.damaged(self.fault_offset()?, "a record fails its checksum"))
    }

    /// What there is of a write at the place where reading stopped, if one was begun.
    pub fn broken_write(&mut self) -> Result<Option<&[u8]>, Error> {
        let size_bytes = self.header_at(self.offset)?.map_or(BLOCK_BYTES, |w| w.size_bytes.into());
        let salt = self.header.salt;
        Ok(Some(self.bytes(self.offset, size_bytes)?)
            .filter(|b| WriteHeader::is_attempted(b, salt)))
    }

    /// The first byte that is wrong, as nearly as can be said.
    pub fn fault_offset(&mut self) -> Result<u64, Error> {
        let (offset, salt) = (self.offset, self.header.salt);
        let frames = self.broken_write()?.map(|bytes| Frames::new(bytes, offset, salt));
        Ok(frames.and_then(|mut frames| frames.find_map(Result::err)).unwrap_or(offset))
    }

    /// Where the last write ends that begins at or after `from`, judging by headers alone.
    pub fn end_of_writes_from(&mut self, from: u64) -> Result<Option<u64>, Error> {
        let mut end = None;
        for offset in (from..self.header.index_offset).step_by(BLOCK_BYTES as usize) {
            end = self.header_at(offset)?.map(|write| offset + u64::from(write.size_bytes)).or(end);
        }
        Ok(end)
    }

    fn header_at(&mut self, offset: u64) -> Result<Option<WriteHeader>, Error> {
        let salt = self.header.salt;
        Ok(WriteHeader::decode(self.bytes(offset, WRITE_HEADER_BYTES as u64)?, salt))
    }

    /// Fewer than `length` if the space for writes ends first.
    fn bytes(&mut self, offset: u64, length: u64) -> Result<&[u8], Error> {
        let left = self.header.index_offset.saturating_sub(offset);
        let length = length.min(left);
        if offset < self.window_offset
            || offset + length > self.window_offset + self.window.len() as u64
        {
            self.file.read_into(
                &mut self.window,
                offset,
                length.max(READ_BYTES).min(left) as usize,
            )?;
            self.window_offset = offset;
        }
        Ok(&self.window[(offset - self.window_offset) as usize..][..length as usize])
    }
}
