//! Message bodies that say whose they are, in every part, so they can be found in a file too.

use std::collections::BTreeSet;

/// A message's number in the order of publishing.
pub type Serial = usize;

const MARK: &[u8; 8] = b"\xf0serial\x0f";
pub const STAMP_BYTES: usize = 16;

pub fn body(serial: Serial, stamps: usize) -> Vec<u8> {
    let mut body = Vec::with_capacity(stamps * STAMP_BYTES);
    for position in 0..stamps as u32 {
        body.extend_from_slice(MARK);
        body.extend_from_slice(&(serial as u32).to_le_bytes());
        body.extend_from_slice(&position.to_le_bytes());
    }
    body
}

pub fn serial_of(body: &[u8]) -> Option<Serial> {
    Some(u32::from_le_bytes(*body.strip_prefix(MARK)?.first_chunk()?) as Serial)
}

/// The messages that have a part in `bytes`.
pub fn serials_in(bytes: &[u8]) -> BTreeSet<Serial> {
    bytes.windows(MARK.len() + 4).filter_map(serial_of).collect()
}
