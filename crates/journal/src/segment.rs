//! Segments, and the names of the journal's files.

use std::fmt;

use serde::{Deserialize, Serialize};
use waybill_model::{LogIndex, MessageId};

use crate::Error;
use crate::disk::{Directory, OpenFile};
use crate::format::{BLOCK_BYTES, FileHeader, Salt, index_room_bytes};

pub const CHECKPOINT: &str = "checkpoint";
/// Holds space back, to be given up if something else fills the disk.
pub const BALLAST: &str = "reserve";
/// Ends the name of a file that is not part of the journal yet, or any more.
const SCRATCH_SUFFIX: &str = ".tmp";

pub fn scratch_name(salt: Salt) -> String {
    format!("{:016x}{SCRATCH_SUFFIX}", salt.0)
}

pub fn is_scratch(name: &str) -> bool {
    name.strip_suffix(SCRATCH_SUFFIX).and_then(parse_salt).is_some_and(|s| scratch_name(s) == name)
}

fn parse_salt(hex: &str) -> Option<Salt> {
    u64::from_str_radix(hex, 16).ok().map(Salt)
}

/// Stored by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SegmentName {
    /// What compaction kept of other segments: bodies only.
    Pack(Salt),
    /// Batches as they were appended. Numbered from 1.
    Log(u64),
}

impl SegmentName {
    pub fn parse(name: &str) -> Option<Self> {
        let parsed = match name.split_once('.')? {
            (salt, "pack") => Self::Pack(parse_salt(salt)?),
            (number, "log") => Self::Log(number.parse().ok()?),
            _ => return None,
        };
        (parsed.to_string() == name).then_some(parsed)
    }

    pub fn log_number(self) -> Option<u64> {
        match self {
            Self::Log(number) => Some(number),
            Self::Pack(_) => None,
        }
    }

    /// Whether a checkpoint that replays from log `number` leaves this segment to that replay.
    pub fn is_log_from(self, number: u64) -> bool {
        self.log_number() >= Some(number)
    }
}

impl fmt::Display for SegmentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pack(salt) => write!(f, "{:016x}.pack", salt.0),
            Self::Log(number) => write!(f, "{number:010}.log"),
        }
    }
}

/// What is known of a segment without opening it. A checkpoint stores a list of these.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub name: SegmentName,
    pub salt: Salt,
    pub size_bytes: u64,
    /// Its first and last message, if it has any. Ids never fall from one segment to the next,
    /// and only the parts of one large message repeat an id.
    pub ids: Option<(MessageId, MessageId)>,
}

impl Segment {
    /// Opens the file, and makes sure that it is the one that was listed.
    pub fn open(&self, directory: &Directory) -> Result<(OpenFile, FileHeader), Error> {
        let file = directory.open(&self.name.to_string())?;
        let header = FileHeader::read(&file)?;
        if header.salt != self.salt {
            return Err(file.damaged(0, "this is another file than the checkpoint lists"));
        }
        Ok((file, header))
    }
}

/// The smallest log segment with room for `write_bytes`.
pub fn log_bytes_for(write_bytes: u64) -> u64 {
    BLOCK_BYTES + write_bytes + index_room_bytes(2 * write_bytes + 4 * BLOCK_BYTES)
}

pub fn log_header(salt: Salt, size_bytes: u64, follows: LogIndex) -> FileHeader {
    FileHeader {
        salt,
        size_bytes,
        index_offset: size_bytes - index_room_bytes(size_bytes),
        follows,
    }
}

/// Makes a scratch file of the header's size into log `number`. It gets that name only once its
/// header is durable, so a log with a bad header is always damage.
pub fn start_log(
    directory: &Directory,
    scratch: &str,
    number: u64,
    header: &FileHeader,
) -> Result<OpenFile, Error> {
    let file = directory.open(scratch)?;
    file.write_at(&header.encode(), 0)?;
    file.sync()?;
    let name = SegmentName::Log(number).to_string();
    directory.rename(scratch, &name)?;
    directory.sync()?;
    directory.open(&name)
}

/// Like [`start_log`], from nothing.
pub fn create_log(
    directory: &Directory,
    number: u64,
    header: &FileHeader,
) -> Result<OpenFile, Error> {
    let scratch = scratch_name(header.salt);
    directory.create_with(&scratch, |file| {
        file.allocate(header.size_bytes)?;
        start_log(directory, &scratch, number, header)
    })
}

/// Makes `bytes` the file's contents, durably and in one step.
pub fn replace_file(
    directory: &Directory,
    salt: Salt,
    name: &str,
    bytes: &[u8],
) -> Result<(), Error> {
    let scratch = scratch_name(salt);
    directory.create_with(&scratch, |file| {
        file.write_at(bytes, 0)?;
        file.sync()?;
        directory.rename(&scratch, name)
    })?;
    directory.sync()
}
