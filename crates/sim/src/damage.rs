//! Damage to one of a journal's files, while nothing runs on the machine.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::body::{Serial, serials_in};
use crate::run::FOREIGN_FILES;
use crate::{Folder, Machine, Reached};

/// A record's framing and envelope end no further than this from a stamp in its body.
const FRAMING_BYTES: usize = 96;

pub struct Damaged {
    /// Begins with the file's name.
    pub what: String,
    pub kind: Reached,
    /// The messages that were hit.
    pub touched: BTreeSet<Serial>,
}

/// `is_covered` says that a checkpoint covers every batch.
pub fn damage_a_file(machine: &Machine, random: &mut Rng, is_covered: bool) -> Damaged {
    let mut files = machine.files(Folder::Journal);
    files.retain(|(name, size_bytes)| {
        (name == "checkpoint"
            || name == "ballot"
            || name.ends_with(".log")
            || name.ends_with(".pack"))
            && *size_bytes > 0
            && !FOREIGN_FILES.contains(&(Folder::Journal, name))
    });
    let (name, size_bytes) = files.swap_remove(random.usize(..files.len()));
    let mut bytes = machine.read_file(Folder::Journal, &name).expect("it was listed");
    let kind = [
        Reached::TruncatedFile,
        Reached::EmptiedFile,
        Reached::MissingFile,
        Reached::ZeroedBlocks,
        Reached::ZeroedBlocks,
    ]
    .get(random.usize(..10))
    .map_or(Reached::FlippedBit, |kind| *kind);
    // Zeros over the last writes and their seal leave no trace, until a checkpoint covers them.
    let kind =
        if kind == Reached::ZeroedBlocks && !is_covered { Reached::FlippedBit } else { kind };
    let (start, end) = match kind {
        Reached::FlippedBit => {
            // Most of a log is padding, so aim at what is not.
            let tries = std::iter::repeat_with(|| random.usize(..size_bytes)).take(200);
            let offset = { tries }.find(|&offset| bytes[offset] != 0).unwrap_or(0);
            (offset, offset + 1)
        }
        Reached::ZeroedBlocks => {
            let start = random.usize(..size_bytes) / 4096 * 4096;
            (start, size_bytes.min(start + 4096 * random.usize(1..4)))
        }
        Reached::TruncatedFile => (random.usize(..size_bytes), size_bytes),
        _ => (0, size_bytes),
    };
    let near = start.saturating_sub(FRAMING_BYTES)..size_bytes.min(end + FRAMING_BYTES);
    let touched = serials_in(&bytes[near]);
    match kind {
        Reached::FlippedBit => bytes[start] ^= 1 << random.u8(..8),
        Reached::ZeroedBlocks => bytes[start..end].fill(0),
        _ => bytes.truncate(start),
    }
    match kind {
        Reached::MissingFile => machine.remove_file(Folder::Journal, &name),
        _ => machine.write_file(Folder::Journal, &name, bytes),
    }
    Damaged { what: format!("{name} ({kind:?} at {start})"), kind, touched }
}
