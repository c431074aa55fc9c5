//! The bytes on disk. `docs/storage.md` describes the same, and the two change together.

mod body;
mod entry;
mod frame;
mod header;
mod index;
mod write;

pub use body::{Assembler, BodyFrame};
pub use entry::{EntryCollector, LogEntry};
pub use frame::{FRAME_HEADER_BYTES, Frame, Frames, Kind, Salt, append_frame, append_serialized};
pub use header::{FileHeader, HEADER_BYTES};
pub use index::{Index, Span, index_room_bytes};
pub use write::{BatchHeader, WRITE_HEADER_BYTES, WriteBuffer, WriteHeader, committed_by};

/// Every write starts and ends on a multiple of this, so that no write touches a page that an
/// earlier one made durable.
pub const BLOCK_BYTES: u64 = 4096;

/// Reads little-endian numbers from the front of a payload.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    #[inline]
    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    #[inline]
    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    /// Seven bits to a byte, lowest first; the top bit says that more follow.
    #[inline]
    fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.take()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

#[inline]
fn varint_bytes(value: u64) -> u64 {
    u64::from((value | 1).ilog2() / 7 + 1)
}

#[inline]
fn append_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
