//! A write: what goes to a segment in one piece and is synced in one go. It counts whole or not at
//! all. It is a header, the batches, and padding up to the next block.

use waybill_model::{Batch, Body, LogIndex, Record};

use super::frame::FRAME_HEADER_BYTES;
use super::{
    BLOCK_BYTES, BodyFrame, Fields, Frame, Index, Kind, LogEntry, Salt, append_frame,
    append_serialized,
};

pub const WRITE_HEADER_BYTES: usize = FRAME_HEADER_BYTES + 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WriteHeader {
    /// The whole write's size.
    pub size_bytes: u32,
    /// Over all that follows the header. Two attempts at one offset, both torn, can leave a mix
    /// in which every frame is intact.
    pub checksum: u32,
    /// The last batch that was durable when the write was made.
    pub synced: LogIndex,
}

impl WriteHeader {
    pub fn decode(bytes: &[u8], salt: Salt) -> Option<Self> {
        let (frame, own_salt) =
            Frame::decode_with_own_salt(bytes.get(..WRITE_HEADER_BYTES)?, Kind::Write)?;
        Self::from_frame(&frame).filter(|_| own_salt == salt)
    }

    pub fn from_frame(frame: &Frame<'_>) -> Option<Self> {
        let mut fields = Fields(frame.payload.get(8..)?);
        Some(Self {
            size_bytes: fields.u32()?,
            checksum: fields.u32()?,
            synced: LogIndex(fields.u64()?),
        })
    }

    /// Whether `bytes` began as a write of this file's, intact or not. Half of the salt is enough
    /// to tell, so no single flipped bit makes a write look like unused space.
    pub fn is_attempted(bytes: &[u8], salt: Salt) -> bool {
        let found = bytes.get(FRAME_HEADER_BYTES..FRAME_HEADER_BYTES + 8).unwrap_or_default();
        found.chunks(4).zip(salt.0.to_le_bytes().chunks(4)).any(|(found, ours)| found == ours)
    }
}

/// Comes before each batch's records.
pub struct BatchHeader {
    pub term: u64,
    pub index: LogIndex,
}

impl BatchHeader {
    pub fn from_frame(frame: &Frame<'_>) -> Option<Self> {
        let mut fields = Fields(frame.payload);
        Some(Self { term: fields.u64()?, index: LogIndex(fields.u64()?) })
    }
}

/// Ends each write of a replica: the batches up to this one can no longer be cut off.
pub fn committed_by(frame: &Frame<'_>) -> Option<LogIndex> {
    Fields(frame.payload).u64().map(LogIndex)
}

/// Builds one write after another.
pub struct WriteBuffer {
    bytes: Vec<u8>,
    salt: Salt,
    offset: u64,
    /// Of the current write alone.
    pub index: Index,
}

impl WriteBuffer {
    pub fn new() -> Self {
        Self { bytes: Vec::new(), salt: Salt(0), offset: 0, index: Index::default() }
    }

    pub fn begin(&mut self, salt: Salt, offset: u64) {
        (self.salt, self.offset) = (salt, offset);
        self.bytes.clear();
        self.bytes.resize(WRITE_HEADER_BYTES, 0);
        self.index.spans.clear();
    }

    pub fn add_batch(&mut self, batch: &Batch) {
        self.bytes.reserve(batch.size_bytes);
        self.add_batch_header(0, batch.index);
        for record in &batch.records {
            match record {
                Record::Body(body) => self.add_body(body),
                Record::Change(change) => {
                    append_serialized(&mut self.bytes, self.salt, Kind::Change, change);
                }
            }
        }
    }

    pub fn add_entry(&mut self, entry: &LogEntry) {
        self.bytes.reserve(entry.size_bytes());
        self.add_batch_header(entry.term, entry.index);
        for frame in entry.frames() {
            match BodyFrame::decode(&frame).filter(|_| frame.kind == Kind::Body) {
                Some(body) => self.copy_body(&body),
                None => append_frame(&mut self.bytes, self.salt, frame.kind, |out| {
                    out.extend_from_slice(frame.payload)
                }),
            }
        }
    }

    pub fn add_commit(&mut self, committed: LogIndex) {
        append_frame(&mut self.bytes, self.salt, Kind::Commit, |out| {
            out.extend_from_slice(&committed.0.to_le_bytes())
        });
    }

    fn add_batch_header(&mut self, term: u64, index: LogIndex) {
        append_frame(&mut self.bytes, self.salt, Kind::Batch, |out| {
            out.extend_from_slice(&term.to_le_bytes());
            out.extend_from_slice(&index.0.to_le_bytes());
        });
    }

    #[inline]
    pub fn add_body(&mut self, body: &Body) {
        let start = self.bytes.len();
        append_frame(&mut self.bytes, self.salt, Kind::Body, |out| {
            BodyFrame::append_payload(out, body)
        });
        self.index.add_body(body.id, self.offset + start as u64, self.bytes.len() - start);
    }

    #[inline]
    pub fn copy_body(&mut self, body: &BodyFrame<'_>) {
        let start = self.bytes.len();
        append_frame(&mut self.bytes, self.salt, Kind::Body, |out| {
            out.extend_from_slice(body.payload)
        });
        self.index.add_body(body.id, self.offset + start as u64, self.bytes.len() - start);
    }

    /// The size that [`WriteBuffer::finish`] would give it.
    pub fn finished_bytes(&self) -> u64 {
        ((self.bytes.len() + FRAME_HEADER_BYTES) as u64).next_multiple_of(BLOCK_BYTES)
    }

    pub fn finish(&mut self, synced: LogIndex) -> &[u8] {
        let (salt, size_bytes) = (self.salt, self.finished_bytes());
        append_frame(&mut self.bytes, salt, Kind::Padding, |out| {
            out.resize(size_bytes as usize, 0)
        });
        let checksum = salt.checksum(&self.bytes[WRITE_HEADER_BYTES..]);
        let mut header = Vec::with_capacity(WRITE_HEADER_BYTES);
        append_frame(&mut header, salt, Kind::Write, |out| {
            out.extend_from_slice(&salt.0.to_le_bytes());
            out.extend_from_slice(&(size_bytes as u32).to_le_bytes());
            out.extend_from_slice(&checksum.to_le_bytes());
            out.extend_from_slice(&synced.0.to_le_bytes());
        });
        self.bytes[..WRITE_HEADER_BYTES].copy_from_slice(&header);
        self.index.end = self.offset + size_bytes;
        &self.bytes
    }
}
