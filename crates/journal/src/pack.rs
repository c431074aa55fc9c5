//! Writing packs: sealed segments with nothing in them but live bodies, under their old ids.

use waybill_model::{IdSet, LogIndex};

use crate::Error;
use crate::disk::{Directory, OpenFile};
use crate::format::{BLOCK_BYTES, BodyFrame, FileHeader, Index, Salt, WriteBuffer};
use crate::reader::read_span;
use crate::segment::{Segment, SegmentName, scratch_name};

const WRITE_BYTES: u64 = 1 << 20;

/// Copies the live bodies of `segments`, which are neighbours, into one pack.
pub fn compact(
    directory: &Directory,
    salt: Salt,
    segments: &[Segment],
    live: &IdSet,
) -> Result<Segment, Error> {
    directory.create_with(&scratch_name(salt), |file| {
        let (mut pack, mut buffer) = (PackWriter::new(file, salt), Vec::new());
        for segment in segments {
            let (source, header) = segment.open(directory)?;
            for span in Index::read_sealed(&source, &header)?.spans {
                if live.count_within(span.first..=span.last) > 0 {
                    read_span(&source, header.salt, &span, &mut buffer, |body| {
                        if live.contains(body.id) { pack.add(&body) } else { Ok(()) }
                    })?;
                }
            }
        }
        pack.finish(directory)
    })
}

/// Fills a scratch file, which gets a pack's name only once it is whole. A salvage that has no
/// checkpoint to go by reads every pack, and would take a hole in one for lost messages.
pub struct PackWriter {
    file: OpenFile,
    salt: Salt,
    buffer: WriteBuffer,
    index: Index,
}

impl PackWriter {
    pub fn new(file: OpenFile, salt: Salt) -> Self {
        let mut buffer = WriteBuffer::new();
        buffer.begin(salt, BLOCK_BYTES);
        Self { file, salt, buffer, index: Index { end: BLOCK_BYTES, spans: Vec::new() } }
    }

    pub fn size_bytes(&self) -> u64 {
        self.index.end + self.buffer.finished_bytes()
    }

    pub fn add(&mut self, body: &BodyFrame<'_>) -> Result<(), Error> {
        if self.buffer.finished_bytes() >= WRITE_BYTES {
            self.flush()?;
        }
        self.buffer.copy_body(body);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.file.write_at(self.buffer.finish(LogIndex(0)), self.index.end)?;
        // In pieces, so that no confirm waits behind the whole pack.
        self.file.sync()?;
        self.buffer.index.spans.iter().for_each(|&span| self.index.add(span));
        self.index.end = self.buffer.index.end;
        self.buffer.begin(self.salt, self.index.end);
        Ok(())
    }

    pub fn finish(mut self, directory: &Directory) -> Result<Segment, Error> {
        self.flush()?;
        let (salt, index_offset, index) = (self.salt, self.index.end, self.index.encode(self.salt));
        let size_bytes = index_offset + index.len() as u64;
        self.file.write_at(&index, index_offset)?;
        let header = FileHeader { salt, size_bytes, index_offset, follows: LogIndex(0) };
        self.file.write_at(&header.encode(), 0)?;
        self.file.sync()?;
        let name = SegmentName::Pack(salt);
        directory.rename(&scratch_name(salt), &name.to_string())?;
        directory.sync()?;
        Ok(Segment { name, salt, size_bytes, ids: self.index.ids() })
    }
}
