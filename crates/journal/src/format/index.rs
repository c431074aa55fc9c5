//! A segment's sparse index. Writing it is what seals the segment.

use serde::{Deserialize, Serialize};
use waybill_model::MessageId;

use super::{BLOCK_BYTES, FileHeader, Frame, Kind, Salt, append_serialized};
use crate::Error;
use crate::disk::OpenFile;

/// A cold read costs this much, or one record if that is larger.
const SPAN_BYTES: u64 = 16 << 10;

/// The most that a span's six numbers take, as varints.
const MAX_ENCODED_SPAN_BYTES: u64 = 40;

/// A stretch of a segment that begins and ends with a body.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub first: MessageId,
    pub last: MessageId,
    pub offset: u32,
    pub length: u32,
    /// How many bodies it has, and their size, without the padding and the rest between them.
    pub bodies: u32,
    pub body_bytes: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    /// Where the segment's writes end.
    pub end: u64,
    pub spans: Vec<Span>,
}

/// The space to keep for the index of a segment. Any two neighbours cover more than a span's size.
pub fn index_room_bytes(segment_bytes: u64) -> u64 {
    let spans = 2 * segment_bytes.div_ceil(SPAN_BYTES) + 2;
    (64 + spans * MAX_ENCODED_SPAN_BYTES).next_multiple_of(BLOCK_BYTES)
}

impl Index {
    #[inline]
    pub fn add_body(&mut self, id: MessageId, offset: u64, size_bytes: usize) {
        let (offset, length) = (offset as u32, size_bytes as u32);
        self.add(Span { first: id, last: id, offset, length, bodies: 1, body_bytes: length });
    }

    #[inline]
    pub fn add(&mut self, span: Span) {
        let end = span.offset + span.length;
        match self.spans.last_mut() {
            Some(open) if u64::from(end - open.offset) <= SPAN_BYTES => {
                open.last = span.last;
                open.length = end - open.offset;
                open.bodies += span.bodies;
                open.body_bytes += span.body_bytes;
            }
            _ => self.spans.push(span),
        }
    }

    /// The first and the last id in the segment, if it has a body.
    pub fn ids(&self) -> Option<(MessageId, MessageId)> {
        Some((self.spans.first()?.first, self.spans.last()?.last))
    }

    pub fn encode(&self, salt: Salt) -> Vec<u8> {
        let mut out = Vec::new();
        append_serialized(&mut out, salt, Kind::Index, self);
        out
    }

    /// `None` if the segment has no intact index, which is so until it is sealed.
    pub fn read(file: &OpenFile, header: &FileHeader) -> Result<Option<Self>, Error> {
        let length = header.size_bytes.saturating_sub(header.index_offset) as usize;
        let bytes = file.read(header.index_offset, length)?;
        let frame = Frame::decode(&bytes, header.salt).filter(|frame| frame.kind == Kind::Index);
        Ok(frame.and_then(|frame| frame.deserialize()))
    }

    pub fn read_sealed(file: &OpenFile, header: &FileHeader) -> Result<Self, Error> {
        Self::read(file, header)?
            .ok_or_else(|| file.damaged(header.index_offset, "the segment's index cannot be read"))
    }
}
