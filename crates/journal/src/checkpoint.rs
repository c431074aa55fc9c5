//! The checkpoint file: which segments make up the journal, and the state at one index.
//!
//! Replacing this file is the one step that makes a segment part of the journal or drops it.

use serde::{Deserialize, Serialize};
use waybill_model::{Change, StoredState};

use crate::disk::{Directory, OpenFile};
use crate::format::{
    FRAME_HEADER_BYTES, FileHeader, Frame, Frames, HEADER_BYTES, Kind, Salt, append_serialized,
};
use crate::segment::{CHECKPOINT, Segment, replace_file};
use crate::{Error, Snapshot};

/// The part of a checkpoint that is about this machine's files.
#[derive(Serialize, Deserialize)]
struct Manifest {
    /// Recovery reads this log from its start, and every later one.
    first_log: u64,
    /// The segments before that log which still have live messages, in the order of their ids.
    segments: Vec<Segment>,
}

pub struct Checkpoint {
    pub snapshot: Snapshot,
    pub segments: Vec<Segment>,
    pub size_bytes: u64,
}

/// Returns the file's size.
pub fn publish(
    directory: &Directory,
    salt: Salt,
    snapshot: &Snapshot,
    segments: &[Segment],
) -> Result<u64, Error> {
    let mut bytes = vec![0; HEADER_BYTES];
    let manifest = Manifest { first_log: snapshot.log, segments: segments.to_vec() };
    append_serialized(&mut bytes, salt, Kind::Manifest, &manifest);
    for change in snapshot.state.to_changes() {
        append_serialized(&mut bytes, salt, Kind::Change, &change);
    }
    let size_bytes = bytes.len() as u64;
    let header = FileHeader { salt, size_bytes, index_offset: 0, follows: snapshot.index };
    bytes[..HEADER_BYTES].copy_from_slice(&header.encode());

    replace_file(directory, salt, CHECKPOINT, &bytes)?;
    Ok(size_bytes)
}

/// The first log and the segments before it, without reading the state.
pub fn read_manifest(file: &OpenFile) -> Result<(u64, Vec<Segment>), Error> {
    let (header, offset) = (FileHeader::read(file)?, HEADER_BYTES as u64);
    let length = u32::from_le_bytes(file.read(offset, 4)?.try_into().expect("four were read"));
    let length = (FRAME_HEADER_BYTES as u64 + u64::from(length)).min(header.size_bytes - offset);
    let bytes = file.read(offset, length as usize)?;
    let manifest = Frame::decode(&bytes, header.salt).and_then(|frame| frame.deserialize());
    let Manifest { first_log, segments } =
        manifest.ok_or_else(|| file.damaged(offset, "a record cannot be read"))?;
    Ok((first_log, segments))
}

pub fn read(directory: &Directory) -> Result<Checkpoint, Error> {
    decode(&directory.open(CHECKPOINT)?)
}

pub fn decode(file: &OpenFile) -> Result<Checkpoint, Error> {
    let header = FileHeader::read(file)?;
    let bytes = file.read_all()?;
    let unreadable = |offset| file.damaged(offset, "a record cannot be read");

    let mut frames = Frames::new(&bytes[HEADER_BYTES..], HEADER_BYTES as u64, header.salt);
    let first =
        frames.next().and_then(Result::ok).filter(|(_, frame)| frame.kind == Kind::Manifest);
    let manifest: Option<Manifest> = first.and_then(|(_, frame)| frame.deserialize());
    let Manifest { first_log, segments } =
        manifest.ok_or_else(|| unreadable(HEADER_BYTES as u64))?;

    let mut state = StoredState::default();
    for frame in frames {
        let (offset, frame) = frame.map_err(unreadable)?;
        let change: Change = frame.deserialize().ok_or_else(|| file.unknown_record(offset))?;
        state.apply(&change).map_err(|inconsistency| file.damaged(offset, inconsistency))?;
    }
    let snapshot = Snapshot { state, index: header.follows, log: first_log, staged: None };
    Ok(Checkpoint { snapshot, segments, size_bytes: header.size_bytes })
}
