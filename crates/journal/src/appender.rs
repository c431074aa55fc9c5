//! Putting writes at the end of the log, and moving on to the next log.
//!
//! A write is synced before the next one begins. Recovery rests on that: if anything follows a
//! broken write, the broken one had been durable.

use std::sync::Arc;

use waybill_model::{DiskRoom, LogIndex};

use crate::catalog::Shared;
use crate::disk::OpenFile;
use crate::format::{BLOCK_BYTES, FileHeader, Index, WriteBuffer};
use crate::segment::{Segment, SegmentName, create_log, log_bytes_for, log_header, start_log};
use crate::{Chore, Error};

/// Batches are joined into one write up to this size.
const MAX_WRITE_BYTES: u64 = 2 << 20;

pub struct Appender {
    pub shared: Arc<Shared>,
    pub log: ActiveLog,
    pub synced: LogIndex,
    /// The next log, made but not yet reached because the disk filled up in between.
    next_log: Option<ActiveLog>,
    buffer: WriteBuffer,
    spare_ordered: bool,
}

pub struct ActiveLog {
    pub number: u64,
    pub file: OpenFile,
    pub header: FileHeader,
    pub end: u64,
}

impl ActiveLog {
    fn free_bytes(&self) -> u64 {
        self.header.index_offset - self.end
    }
}

impl Appender {
    pub fn new(shared: Arc<Shared>, log: ActiveLog, synced: LogIndex) -> Self {
        let buffer = WriteBuffer::new();
        Self { shared, log, synced, next_log: None, buffer, spare_ordered: false }
    }

    /// How many batches of these sizes suit one write. The first always does.
    pub fn count_for_one_write(&self, sizes_bytes: impl ExactSizeIterator<Item = usize>) -> usize {
        let (mut budget_bytes, all) =
            (MAX_WRITE_BYTES.min(self.log.free_bytes()), sizes_bytes.len());
        let fits = |size_bytes: &usize| {
            let left = budget_bytes.checked_sub(*size_bytes as u64 + 64);
            left.inspect(|&left| budget_bytes = left).is_some()
        };
        sizes_bytes.take_while(fits).count().max(1).min(all)
    }

    /// Makes one write of what `fill` adds, which ends with batch `last`. Returns its size, or `None`
    /// if the disk is full.
    pub fn write(
        &mut self,
        last: LogIndex,
        fill: impl Fn(&mut WriteBuffer),
    ) -> Result<Option<u64>, Error> {
        loop {
            self.buffer.begin(self.log.header.salt, self.log.end);
            fill(&mut self.buffer);
            if self.next_log.is_none() && self.buffer.finished_bytes() <= self.log.free_bytes() {
                break;
            }
            if self.shared.clone().even_if_full(|| self.roll())?.is_none() {
                return Ok(None);
            }
        }
        let (log, bytes) = (&mut self.log, self.buffer.finish(self.synced));
        if self.shared.even_if_full(|| log.file.write_at(bytes, log.end))?.is_none() {
            return Ok(None);
        }
        log.file.sync()?;

        let size_bytes = bytes.len() as u64;
        let mut catalog = self.shared.catalog();
        catalog.landmarks.note(self.synced, log.number, log.end);
        log.end += size_bytes;
        self.synced = last;
        self.buffer.index.spans.iter().for_each(|&span| catalog.active_index.add(span));
        catalog.active_index.end = log.end;
        catalog.active().ids = catalog.active_index.ids();
        Ok(Some(size_bytes))
    }

    /// History counts as room, and is given up here if the disk is getting full.
    pub fn room(&self) -> Result<DiskRoom, Error> {
        self.shared.yield_history()?;
        let history_bytes = self.shared.history.size_bytes();
        let spare_bytes: u64 = self.shared.catalog().spares.iter().map(|spare| spare.1).sum();
        let (own_bytes, surplus_bytes) =
            (spare_bytes + self.log.free_bytes(), self.shared.surplus_bytes()?);
        // A spill cannot use the space inside logs, and would pile up in memory instead.
        let available_bytes = self.shared.directory.space()?.available_bytes;
        let room_with = |lent_bytes: u64| {
            (own_bytes + lent_bytes).saturating_add_signed(surplus_bytes).min(available_bytes)
                + history_bytes
        };
        Ok(DiskRoom {
            new_bytes: room_with(0),
            moved_bytes: room_with(self.shared.reserve_bytes / 2),
        })
    }

    /// Once for each log, when a quarter of it is used.
    pub fn order_spare(&mut self) -> Option<Chore> {
        let is_due = !self.spare_ordered && self.log.end > self.log.header.size_bytes / 4;
        self.spare_ordered |= is_due;
        is_due.then(|| Chore::PrepareSpare { size_bytes: self.next_log_bytes() })
    }

    /// Moves on to the next log. That exists before this one is sealed, and is written only
    /// after, so recovery can tell a missing log from one that was never made.
    fn roll(&mut self) -> Result<(), Error> {
        if self.next_log.is_none() {
            self.next_log = Some(self.make_next_log()?);
        }
        let index =
            Index { end: self.log.end, spans: self.shared.catalog().active_index.spans.clone() };
        self.log
            .file
            .write_at(&index.encode(self.log.header.salt), self.log.header.index_offset)?;
        self.log.file.sync()?;

        self.log = self.next_log.take().expect("made above");
        let FileHeader { salt, size_bytes, .. } = self.log.header;
        let name = SegmentName::Log(self.log.number);
        let mut catalog = self.shared.catalog();
        catalog.entries.push(Segment { name, salt, size_bytes, ids: None }.into());
        catalog.active_index = Index::default();
        catalog.landmarks.note(self.synced, self.log.number, BLOCK_BYTES);
        self.spare_ordered = false;
        Ok(())
    }

    /// Takes a spare if one is ready. Otherwise the space is only allocated, which is instant but
    /// makes each sync write metadata too.
    fn make_next_log(&self) -> Result<ActiveLog, Error> {
        let (directory, number) = (&self.shared.directory, self.log.number + 1);
        let needed_bytes = log_bytes_for(self.buffer.finished_bytes());
        let salt = self.shared.new_salt();
        let spare = self.shared.catalog().spares.pop();
        let (file, header) = match spare {
            Some((spare, size_bytes)) if size_bytes >= needed_bytes => {
                let header = log_header(salt, size_bytes, self.synced);
                let started = start_log(directory, &spare, number, &header);
                if started.as_ref().is_err_and(Error::is_disk_full) {
                    directory.remove(&spare)?;
                }
                (started?, header)
            }
            too_small => {
                too_small.map(|(spare, _)| directory.remove(&spare)).transpose()?;
                let affordable_bytes = self.shared.surplus_bytes()?.max(0) as u64;
                let size_bytes = (self.next_log_bytes().min(affordable_bytes))
                    .max(needed_bytes.max(self.shared.min_segment_bytes))
                    .next_multiple_of(BLOCK_BYTES);
                self.shared.ensure_space_for_log(size_bytes)?;
                let header = log_header(salt, size_bytes, self.synced);
                (create_log(directory, number, &header)?, header)
            }
        };
        Ok(ActiveLog { number, file, header, end: BLOCK_BYTES })
    }

    fn next_log_bytes(&self) -> u64 {
        (2 * self.log.header.size_bytes).min(self.shared.max_segment_bytes)
    }
}
