//! Cutting off batches that were never committed.
//!
//! That takes several steps, between which the log looks damaged. So all that is to be done is
//! first put in a note, and a start that finds the note does it again.

use serde::{Deserialize, Serialize};
use waybill_model::LogIndex;

use super::note;
use crate::Error;
use crate::appender::{ActiveLog, Appender};
use crate::disk::Directory;
use crate::format::{
    BLOCK_BYTES, BodyFrame, EntryCollector, FileHeader, Index, Kind, LogEntry, WriteBuffer,
};
use crate::scan::Scanner;
use crate::segment::SegmentName;

pub const NOTE: &str = "truncating";

const ZERO_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Truncation {
    /// It becomes the active log.
    log: u64,
    /// Of the write that has the first batch to go.
    offset: u64,
    /// That write, with only the batches that stay.
    replacement: bytes::Bytes,
    /// Where the log's writes ended.
    end: u64,
}

/// Removes the batches from `first` on. Returns false, with nothing changed, if the disk is full.
pub fn truncate(
    appender: &mut Appender,
    first: LogIndex,
    committed: LogIndex,
) -> Result<bool, Error> {
    let shared = appender.shared.clone();
    let landmark = shared.catalog().landmarks.before(first);
    let number = landmark.expect("what is not committed is kept").log;
    let file = shared.directory.open(&SegmentName::Log(number).to_string())?;
    let header = FileHeader::read(&file)?;
    let mut scanner = Scanner::new(&file, header);
    let (mut index, kept) = read_up_to(&mut scanner, first)?;
    let offset = index.end;
    scanner.read_writes(|_, _| Ok(()))?;
    let is_active = number == appender.log.number;
    let end = if is_active { appender.log.end } else { Index::read_sealed(&file, &header)?.end };
    scanner.expect_end(end)?;

    let (mut buffer, last) = (WriteBuffer::new(), LogIndex(first.0 - 1));
    buffer.begin(header.salt, offset);
    kept.iter().for_each(|entry| buffer.add_entry(entry));
    buffer.add_commit(committed.min(last));
    let replacement = buffer.finish(LogIndex(last.0 - kept.len() as u64)).to_vec().into();
    buffer.index.spans.iter().for_each(|&span| index.add(span));
    index.end = buffer.index.end;

    let truncation = Truncation { log: number, offset, replacement, end };
    let write_note = || note::write(&shared.directory, shared.new_salt(), NOTE, &truncation);
    if shared.even_if_full(write_note)?.is_none() {
        return Ok(false);
    }
    let log = ActiveLog { number, file, header, end: index.end };
    shared.cut_tail(|| {
        truncation.carry_out(&shared.directory)?;
        let mut catalog = shared.catalog();
        let position = catalog.position(SegmentName::Log(number)).expect("it has a landmark");
        catalog.entries.truncate(position + 1);
        catalog.active().ids = index.ids();
        catalog.active_index = index;
        catalog.landmarks.forget_after(number, offset);
        Ok::<_, Error>(())
    })?;
    *appender = Appender::new(shared, log, last);
    Ok(true)
}

pub fn finish_interrupted(directory: &Directory) -> Result<(), Error> {
    note::read::<Truncation>(directory, NOTE)?.map_or(Ok(()), |it| it.carry_out(directory))
}

/// Returns the index of the writes before the one that has batch `first`, and the batches before
/// `first` in that one.
fn read_up_to(scanner: &mut Scanner<'_>, first: LogIndex) -> Result<(Index, Vec<LogEntry>), Error> {
    let (mut index, mut collector) = (Index::default(), EntryCollector::default());
    loop {
        index.end = scanner.offset;
        let (mut entries, mut bodies) = (Vec::new(), Vec::new());
        let is_intact = scanner.read_write(|offset, frame| {
            entries.extend(collector.add(&frame));
            let body = BodyFrame::decode(&frame).filter(|_| frame.kind == Kind::Body);
            bodies.extend(body.map(|body| (body.id, offset, frame.size_bytes())));
            Ok(())
        })?;
        if !is_intact {
            return Err(scanner.damage()?);
        }
        if entries.last().is_some_and(|entry| entry.index >= first) {
            entries.retain(|entry| entry.index < first);
            return Ok((index, entries));
        }
        bodies
            .into_iter()
            .for_each(|(id, offset, size_bytes)| index.add_body(id, offset, size_bytes));
    }
}

impl Truncation {
    fn carry_out(&self, directory: &Directory) -> Result<(), Error> {
        for name in directory.list()? {
            if SegmentName::parse(&name).is_some_and(|name| name.is_log_from(self.log + 1)) {
                directory.remove(&name)?;
            }
        }
        directory.sync()?;

        let file = directory.open(&SegmentName::Log(self.log).to_string())?;
        let header = FileHeader::read(&file)?;
        file.write_at(&self.replacement, self.offset)?;
        // One block more, for a write that met a full disk.
        let stale_end = (self.end + BLOCK_BYTES).min(header.index_offset);
        let stale = self.offset + self.replacement.len() as u64..stale_end;
        for range in [stale, header.index_offset..header.size_bytes] {
            for offset in range.clone().step_by(ZERO_BYTES as usize) {
                file.write_at(&vec![0; ZERO_BYTES.min(range.end - offset) as usize], offset)?;
            }
        }
        file.sync()?;
        note::remove(directory, NOTE)
    }
}
