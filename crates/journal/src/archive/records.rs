//! All the messages and changes that are still on the disk, needed or not.

use std::collections::BTreeMap;
use std::sync::Arc;

use waybill_model::{Change, MessageId, QueueId};

use super::Archive;
use crate::Error;
use crate::catalog::{Shared, Tail};
use crate::disk::OpenFile;
use crate::format::{BLOCK_BYTES, BodyFrame, FileHeader, Index, Kind};
use crate::history::history_name;
use crate::scan::Scanner;
use crate::segment::SegmentName;

/// The packs, and then the logs from the oldest.
pub type Past = Vec<Volume>;

/// One file.
pub struct Volume {
    shared: Arc<Shared>,
    name: SegmentName,
    /// `None` for history, which may go at any time.
    pin: Option<Arc<()>>,
    /// Where the synced writes of the active log ended.
    end: Option<u64>,
    tail: Tail,
}

pub enum Seen<'a> {
    /// A message's encoding from `offset` on. Only its last part names its queues.
    Part {
        id: MessageId,
        offset: u32,
        bytes: &'a [u8],
        queues: &'a mut dyn Iterator<Item = QueueId>,
    },
    Change(Change),
}

impl Archive {
    pub fn past(&self) -> Past {
        let tail = self.0.tail();
        let catalog = self.0.catalog();
        let active = catalog.entries.last().map(|entry| entry.segment.name);
        let active_end = catalog.active_index.end.max(BLOCK_BYTES);
        let entries = catalog.entries.iter();
        let mut pins: BTreeMap<_, _> =
            entries.map(|entry| (entry.segment.name, Some(entry.pin.clone()))).collect();
        pins.extend(catalog.leaving.iter().map(|&number| (SegmentName::Log(number), None)));
        drop(catalog);
        // In this order, as a log is shelved before it stops being one of those that are leaving.
        for number in self.0.shelf.files().into_keys() {
            pins.entry(SegmentName::Log(number)).or_default();
        }
        let volume = |(name, pin)| {
            let end = (Some(name) == active).then_some(active_end);
            Volume { shared: self.0.clone(), name, pin, end, tail }
        };
        pins.into_iter().map(volume).collect()
    }
}

impl Volume {
    /// `None` for a pack. Logs are numbered without gaps, so a gap is something forgotten.
    pub fn log_number(&self) -> Option<u64> {
        self.name.log_number()
    }

    /// Returns false if it was history that has been given up meanwhile. After that or an error,
    /// `visit` may have seen a part of it.
    pub fn read(&self, visit: impl FnMut(Seen<'_>)) -> Result<bool, Error> {
        let read = || self.open().and_then(|file| self.read_file(&file, visit));
        let read = self.shared.unless_cut(self.tail, read);
        let is_kept =
            self.pin.is_some() || self.log_number().is_some_and(|n| self.shared.shelf.has(n));
        if read.is_err() && !is_kept { Ok(false) } else { read.map(|()| true) }
    }

    fn open(&self) -> Result<OpenFile, Error> {
        let directory = &self.shared.directory;
        directory.open(&self.name.to_string()).or_else(|error| {
            match (&self.pin, self.log_number()) {
                (None, Some(number)) => directory.open(&history_name(number)),
                _ => Err(error),
            }
        })
    }

    fn read_file(&self, file: &OpenFile, mut visit: impl FnMut(Seen<'_>)) -> Result<(), Error> {
        let header = FileHeader::read(file)?;
        let limit = self.end.unwrap_or(header.index_offset);
        let mut scanner = Scanner::new(file, FileHeader { index_offset: limit, ..header });
        scanner.read_writes(|offset, frame| {
            let unknown = || file.unknown_record(offset);
            match frame.kind {
                Kind::Body => {
                    let body = BodyFrame::decode(&frame).ok_or_else(unknown)?;
                    let (id, offset, bytes) = (body.id, body.offset, body.part);
                    visit(Seen::Part { id, offset, bytes, queues: &mut body.queues() });
                }
                Kind::Change => visit(Seen::Change(frame.deserialize().ok_or_else(unknown)?)),
                _ => {}
            }
            Ok(())
        })?;
        let end =
            self.end.map_or_else(|| Index::read_sealed(file, &header).map(|it| it.end), Ok)?;
        scanner.expect_end(end)
    }
}
