//! Appending. There is no timer: whatever arrives during one sync is the next write.
//!
//! A write is synced before the next one begins. Recovery rests on that: if anything follows a
//! broken write, the broken one had been durable.

use std::collections::VecDeque;
use std::sync::Arc;

use waybill_model::{Batch, Change, DiskRoom, LogIndex, MessageId, Record, StoredState};

use crate::catalog::Shared;
use crate::disk::OpenFile;
use crate::format::{BLOCK_BYTES, FileHeader, Index, WriteBuffer};
use crate::segment::{Segment, SegmentName, create_log, log_bytes_for, log_header, start_log};
use crate::{Archive, Chore, Error, Snapshot};

/// Batches are joined into one write up to this size.
const MAX_WRITE_BYTES: u64 = 2 << 20;

/// About what a stored message takes beyond its body.
const BESIDE_BODY_BYTES: u64 = 64;

pub struct Writer {
    shared: Arc<Shared>,
    log: ActiveLog,
    /// The next log, made but not yet reached because the disk filled up in between.
    next_log: Option<ActiveLog>,
    buffer: WriteBuffer,
    synced: LogIndex,
    /// No later write vouches for the last batch.
    unsealed: bool,

    state: StoredState,
    /// The message of which `state` has seen some parts and not the last.
    staged: Option<MessageId>,
    /// Durable, and not yet applied to `state`. That can wait until the confirms are away.
    written: Vec<Batch>,
    since_snapshot: SinceSnapshot,
    spare_ordered: bool,
    chores: VecDeque<Chore>,
}

pub struct ActiveLog {
    pub number: u64,
    pub file: OpenFile,
    pub header: FileHeader,
    pub end: u64,
}

#[derive(Default)]
struct SinceSnapshot {
    bytes: u64,
    ticks: u64,
    new_log: bool,
    batches: bool,
    removed_bytes: u64,
}

impl ActiveLog {
    fn free_bytes(&self) -> u64 {
        self.header.index_offset - self.end
    }
}

impl Writer {
    pub(crate) fn new(
        shared: Arc<Shared>,
        log: ActiveLog,
        state: StoredState,
        last: LogIndex,
    ) -> Self {
        let mut writer = Self {
            shared,
            log,
            next_log: None,
            buffer: WriteBuffer::new(),
            synced: last,
            unsealed: false,
            state,
            staged: None,
            written: Vec::new(),
            since_snapshot: SinceSnapshot::default(),
            spare_ordered: false,
            chores: VecDeque::new(),
        };
        writer.take_snapshot();
        writer
    }

    /// Makes the first of `batches` durable, and as many more as suit one write. Returns the last
    /// durable index, or `None` if the disk is full: then nothing is taken, so try again later.
    pub fn append(&mut self, batches: &mut VecDeque<Batch>) -> Result<Option<LogIndex>, Error> {
        let mut budget_bytes = MAX_WRITE_BYTES.min(self.log.free_bytes());
        let fits = |batch: &&Batch| {
            let left = budget_bytes.checked_sub(batch.size_bytes as u64 + 64);
            left.inspect(|&left| budget_bytes = left).is_some()
        };
        let count = batches.iter().take_while(fits).count().max(1).min(batches.len());
        if self.write(&batches.make_contiguous()[..count])? {
            self.written.extend(batches.drain(..count));
            return Ok(Some(self.synced));
        }
        Ok(None)
    }

    pub fn is_unsealed(&self) -> bool {
        self.unsealed
    }

    /// Writes an empty write, so that damage to the last batch cannot pass for a torn tail. Call
    /// it when idle.
    pub fn seal(&mut self) -> Result<(), Error> {
        if self.unsealed {
            self.write(&[])?;
        }
        Ok(())
    }

    /// Seals the last batch and orders a last checkpoint, for [`crate::Keeper::finish`].
    pub fn finish(&mut self) -> Result<(), Error> {
        self.seal()?;
        self.apply_written();
        self.take_snapshot();
        Ok(())
    }

    pub fn archive(&self) -> Archive {
        Archive(self.shared.clone())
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

    /// Call about once a second.
    pub fn tick(&mut self) {
        self.since_snapshot.ticks += u64::from(self.since_snapshot.batches);
        self.chores.push_back(Chore::Tick);
    }

    /// The next thing for the keeper to do. Drain it after every other call.
    pub fn poll_chore(&mut self) -> Option<Chore> {
        self.apply_written();
        if self.is_snapshot_due() {
            self.take_snapshot();
        }
        if !self.spare_ordered && self.log.end > self.log.header.size_bytes / 4 {
            self.spare_ordered = true;
            self.chores.push_back(Chore::PrepareSpare { size_bytes: self.next_log_bytes() });
        }
        self.chores.pop_front()
    }

    /// Returns false if the disk is full.
    fn write(&mut self, batches: &[Batch]) -> Result<bool, Error> {
        self.encode(batches);
        while self.next_log.is_some() || self.buffer.finished_bytes() > self.log.free_bytes() {
            if self.shared.clone().even_if_full(|| self.roll())?.is_none() {
                return Ok(false);
            }
            self.encode(batches);
        }
        let (log, bytes) = (&mut self.log, self.buffer.finish(self.synced));
        if self.shared.even_if_full(|| log.file.write_at(bytes, log.end))?.is_none() {
            return Ok(false);
        }
        log.file.sync()?;

        log.end += bytes.len() as u64;
        self.since_snapshot.bytes += bytes.len() as u64;
        self.unsealed = !batches.is_empty();
        self.synced = batches.last().map_or(self.synced, |batch| batch.index);
        let mut catalog = self.shared.catalog();
        self.buffer.index.spans.iter().for_each(|&span| catalog.active_index.add(span));
        catalog.active_index.end = log.end;
        catalog.active().ids = catalog.active_index.ids();
        Ok(true)
    }

    fn encode(&mut self, batches: &[Batch]) {
        self.buffer.begin(self.log.header.salt, self.log.end);
        for (batch, expected) in batches.iter().zip(self.synced.0 + 1..) {
            assert_eq!(batch.index, LogIndex(expected), "batches come in order, without gaps");
            self.buffer.add_batch(batch);
        }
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
        self.since_snapshot.new_log = true;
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

    fn apply_written(&mut self) {
        for batch in std::mem::take(&mut self.written) {
            self.apply(&batch);
        }
    }

    fn apply(&mut self, batch: &Batch) {
        self.since_snapshot.batches = true;
        let last_body = batch.records.iter().rev().find_map(|record| match record {
            Record::Body(body) => Some(body),
            Record::Change(_) => None,
        });
        if let Some(body) = last_body {
            self.staged = body.queues.is_empty().then_some(body.id);
        }
        for record in &batch.records {
            let applied = match record {
                Record::Body(body) => body.queues.iter().try_for_each(|&queue| {
                    self.state.enqueue(queue, body.id, body.message.body().len() as u64)
                }),
                Record::Change(change) => {
                    if let Change::Removed { ids, size_bytes, .. } = &**change {
                        self.since_snapshot.removed_bytes +=
                            size_bytes + ids.len() * BESIDE_BODY_BYTES;
                    }
                    self.state.apply(change)
                }
            };
            applied.expect("the engine's records follow from one another");
        }
    }

    /// A checkpoint shortens the next restart, frees segments, and vouches for the end of the log
    /// from another place on the disk. The larger the state, the rarer they are.
    fn is_snapshot_due(&self) -> bool {
        let since = &self.since_snapshot;
        let is_early = since.new_log || since.removed_bytes >= self.shared.max_segment_bytes;
        if !is_early && since.ticks == 0 {
            return false;
        }
        let checkpoint_bytes = self.shared.catalog().checkpoint_bytes;
        let traffic_bytes = since.bytes + since.removed_bytes;
        let is_short_of_space = || {
            self.shared.surplus_bytes().is_ok_and(|surplus| surplus < 32 * checkpoint_bytes as i64)
        };
        since.ticks > checkpoint_bytes >> 20
            || (is_early && traffic_bytes >= 16 * checkpoint_bytes)
            || (is_early && traffic_bytes >= 4 * checkpoint_bytes && is_short_of_space())
    }

    fn take_snapshot(&mut self) {
        self.since_snapshot = SinceSnapshot::default();
        let snapshot = Snapshot {
            state: self.state.clone(),
            index: self.synced,
            log: self.log.number,
            staged: self.staged,
        };
        self.chores.push_back(Chore::Checkpoint(Box::new(snapshot)));
    }
}
