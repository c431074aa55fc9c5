//! A replica's batches on their way to the disk, and from there into the state.

use std::collections::VecDeque;

use waybill_model::LogIndex;

use super::{Keep, truncation};
use crate::appender::Appender;
use crate::applier::Applier;
use crate::{Chore, Error, LogEntry};

/// How many logs are kept for a member that has gone quiet, and for one that is catching up. Beyond
/// that it gets a copy.
const LOGS_FOR_ABSENT: u64 = 8;
const LOGS_FOR_BEHIND: u64 = 128;

pub struct Log {
    pub appender: Appender,
    pub applier: Applier,
    pub chores: VecDeque<Chore>,
    pub keep: Keep,
    committed: LogIndex,
    /// The commit index that a restart would find.
    marked: LogIndex,
    /// The batches on the disk from this one on have to go before another is written.
    stale_from: Option<LogIndex>,
    unwritten: VecDeque<LogEntry>,
    /// Durable.
    unapplied: VecDeque<LogEntry>,
    /// No later write vouches for the last batch.
    ends_in_batch: bool,
}

impl Log {
    pub fn new(appender: Appender, applier: Applier, unapplied: VecDeque<LogEntry>) -> Self {
        let (committed, marked) = (applier.applied, applier.applied);
        let (chores, keep, stale_from, unwritten) = Default::default();
        // What a crash or a copy has left is about to be acknowledged, so it is sealed like the rest.
        let ends_in_batch = true;
        let mut log = Self {
            appender,
            applier,
            chores,
            keep,
            committed,
            marked,
            stale_from,
            unwritten,
            unapplied,
            ends_in_batch,
        };
        log.take_snapshot();
        log
    }

    /// The last batch that is durable and stays.
    pub fn synced(&self) -> LogIndex {
        self.stale_from.map_or(self.appender.synced, |first| LogIndex(first.0 - 1))
    }

    pub fn last(&self) -> LogIndex {
        self.unwritten.back().map_or(self.synced(), |entry| entry.index)
    }

    /// The oldest batch that can be read back.
    pub fn first(&self) -> LogIndex {
        self.appender.shared.catalog().landmarks.first().follows.next()
    }

    /// They take the place of any batches with the same indexes, and of all after those.
    pub fn push(&mut self, entries: Vec<LogEntry>) {
        let Some(first) = entries.first().map(|entry| entry.index) else { return };
        assert!(self.committed < first && first <= self.last().next(), "a log has no gaps");
        for queue in [&mut self.unwritten, &mut self.unapplied] {
            while queue.pop_back_if(|entry| entry.index >= first).is_some() {}
        }
        if first <= self.synced() {
            self.stale_from = Some(first);
        }
        self.unwritten.extend(entries);
    }

    pub fn commit(&mut self, committed: LogIndex) {
        self.committed = self.committed.max(committed);
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub fn is_marked(&self) -> bool {
        self.marked >= self.committed.min(self.synced())
    }

    pub fn is_sealed(&self) -> bool {
        !self.ends_in_batch && self.is_marked()
    }

    /// Makes one write, with batches if there are any. Returns false if the disk is full.
    pub fn write(&mut self) -> Result<bool, Error> {
        if let Some(first) = self.stale_from {
            if !truncation::truncate(&mut self.appender, first, self.committed)? {
                return Ok(false);
            }
            self.stale_from = None;
        }
        let count =
            self.appender.count_for_one_write(self.unwritten.iter().map(LogEntry::size_bytes));
        let entries = &self.unwritten.make_contiguous()[..count];
        if !entries.iter().all(LogEntry::is_understood) {
            return Err(self.appender.log.file.unknown_record(self.appender.log.end));
        }
        let last = entries.last().map_or(self.appender.synced, |entry| entry.index);
        let marked = self.committed.min(last);
        let written = self.appender.write(last, |buffer| {
            entries.iter().for_each(|entry| buffer.add_entry(entry));
            buffer.add_commit(marked);
        })?;
        let Some(size_bytes) = written else { return Ok(false) };
        self.applier.note_written(size_bytes);
        self.unapplied.extend(self.unwritten.drain(..count));
        (self.marked, self.ends_in_batch) = (marked, count > 0);
        Ok(true)
    }

    pub fn apply(&mut self) -> Result<(), Error> {
        let log = &self.appender.log;
        while let Some(entry) = self.unapplied.pop_front_if(|entry| entry.index <= self.committed) {
            self.applier.apply_entry(&entry).map_err(|unfit| unfit.at(&log.file, log.end))?;
        }
        Ok(())
    }

    pub fn tick(&mut self) {
        let kept_from = self.appender.shared.catalog().landmarks.first().log;
        if self.first_needed_log() > kept_from {
            self.applier.note_change();
        }
        self.applier.tick();
        self.chores.push_back(Chore::Tick);
    }

    pub fn order_chores(&mut self) {
        if self.applier.is_snapshot_due(&self.appender.shared, self.first_needed_log()) {
            self.take_snapshot();
        }
        self.chores.extend(self.appender.order_spare());
    }

    pub fn take_snapshot(&mut self) {
        let snapshot = self.applier.take_snapshot(&self.appender.shared, self.first_needed_log());
        self.chores.push_back(Chore::Checkpoint(snapshot));
    }

    /// By this replica, or by another as far as there is space to wait for it.
    fn first_needed_log(&self) -> u64 {
        let shared = &self.appender.shared;
        let catalog = shared.catalog();
        let log_of =
            |index| catalog.landmarks.before(index).unwrap_or(catalog.landmarks.first()).log;
        let own = log_of(self.applier.applied.next());
        let absent = log_of(self.keep.for_absent).max(own.saturating_sub(LOGS_FOR_ABSENT));
        let behind = log_of(self.keep.for_behind).max(own.saturating_sub(LOGS_FOR_BEHIND));
        drop(catalog);
        let has_space =
            || shared.surplus_bytes().is_ok_and(|it| it > 4 * shared.max_segment_bytes as i64);
        Some(absent.min(behind)).filter(|&wanted| wanted < own && has_space()).unwrap_or(own)
    }
}
