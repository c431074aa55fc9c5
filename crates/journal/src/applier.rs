//! The journal's own copy of the state, and when a snapshot of it is due.

use waybill_model::{Batch, Body, Change, Inconsistency, LogIndex, MessageId, Record, StoredState};

use crate::catalog::Shared;
use crate::disk::OpenFile;
use crate::format::{BodyFrame, Kind, LogEntry};
use crate::{Error, Snapshot};

/// About what a stored message takes beyond its body.
const BESIDE_BODY_BYTES: u64 = 64;

pub struct Applier {
    pub state: StoredState,
    /// The last batch that `state` has seen.
    pub applied: LogIndex,
    /// The message of which `state` has seen some parts and not the last.
    pub staged: Option<MessageId>,
    since_snapshot: SinceSnapshot,
}

#[derive(Default)]
struct SinceSnapshot {
    /// The log from which that snapshot replays.
    log: u64,
    bytes: u64,
    ticks: u64,
    batches: bool,
    removed_bytes: u64,
}

/// Why an entry cannot be applied.
pub enum Unfit {
    Unknown,
    Inconsistent(Inconsistency),
}

impl Unfit {
    pub fn at(self, file: &OpenFile, offset: u64) -> Error {
        match self {
            Self::Unknown => file.unknown_record(offset),
            Self::Inconsistent(cause) => file.damaged(offset, cause),
        }
    }
}

impl Applier {
    pub fn new(state: StoredState, applied: LogIndex) -> Self {
        Self { state, applied, staged: None, since_snapshot: SinceSnapshot::default() }
    }

    pub fn apply_batch(&mut self, batch: &Batch) {
        (self.applied, self.since_snapshot.batches) = (batch.index, true);
        if let Some(body) = batch.records.iter().rev().find_map(body_of) {
            self.staged = body.queues.is_empty().then_some(body.id);
        }
        let is_run = |record: &Record, next: &Record| {
            matches!((record, next), (Record::Body(body), Record::Body(next))
                if body.id.next() == next.id && *body.queues == *next.queues)
        };
        for run in batch.records.chunk_by(is_run) {
            let applied = match run {
                [Record::Change(change)] => self.apply_change(change),
                _ => self.apply_bodies(run),
            };
            applied.expect("the engine's records follow from one another");
        }
    }

    /// They have consecutive ids, and the same queues.
    fn apply_bodies(&mut self, run: &[Record]) -> Result<(), Inconsistency> {
        let Some(first) = run.first().and_then(body_of) else { return Ok(()) };
        let size_bytes =
            run.iter().filter_map(body_of).map(|it| it.message.body().len() as u64).sum();
        first.queues.iter().try_for_each(|&queue| match run.len() as u64 {
            1 => self.state.enqueue(queue, first.id, size_bytes),
            count => self.state.enqueue_run(queue, first.id.0..first.id.0 + count, size_bytes),
        })
    }

    pub fn apply_entry(&mut self, entry: &LogEntry) -> Result<(), Unfit> {
        (self.applied, self.since_snapshot.batches) = (entry.index, true);
        self.state.terms.note(entry.term, entry.index);
        self.state.terms.trim(entry.index);
        for frame in entry.frames() {
            if frame.kind == Kind::Body {
                let body = BodyFrame::decode(&frame).ok_or(Unfit::Unknown)?;
                self.staged = Some(body.id);
                for queue in body.queues() {
                    self.staged = None;
                    let entered = self.state.enqueue(queue, body.id, body.body_bytes.into());
                    entered.map_err(Unfit::Inconsistent)?;
                }
            } else {
                let change = frame.deserialize().ok_or(Unfit::Unknown)?;
                self.apply_change(&change).map_err(Unfit::Inconsistent)?;
            }
        }
        Ok(())
    }

    pub fn note_written(&mut self, size_bytes: u64) {
        self.since_snapshot.bytes += size_bytes;
    }

    pub fn tick(&mut self) {
        self.since_snapshot.ticks += u64::from(self.since_snapshot.batches);
    }

    /// A checkpoint shortens the next restart, frees segments, and vouches for the end of the log
    /// from another place on the disk. The larger the state, the rarer they are.
    pub fn is_snapshot_due(&self, shared: &Shared, log: u64) -> bool {
        let since = &self.since_snapshot;
        let is_early = log > since.log || since.removed_bytes >= shared.max_segment_bytes;
        if !is_early && since.ticks == 0 {
            return false;
        }
        let checkpoint_bytes = shared.catalog().checkpoint_bytes;
        let traffic_bytes = since.bytes + since.removed_bytes;
        let is_short_of_space =
            || shared.surplus_bytes().is_ok_and(|surplus| surplus < 32 * checkpoint_bytes as i64);
        since.ticks > checkpoint_bytes >> 20
            || (is_early && traffic_bytes >= 16 * checkpoint_bytes)
            || (is_early && traffic_bytes >= 4 * checkpoint_bytes && is_short_of_space())
    }

    /// Makes the next snapshot come with time, also if no batch does.
    pub fn note_change(&mut self) {
        self.since_snapshot.batches = true;
    }

    /// The logs before `log` are from then on the keeper's to drop.
    pub fn take_snapshot(&mut self, shared: &Shared, log: u64) -> Box<Snapshot> {
        self.since_snapshot = SinceSnapshot { log, ..SinceSnapshot::default() };
        shared.catalog().landmarks.forget_before(log);
        Box::new(Snapshot {
            state: self.state.clone(),
            index: self.applied,
            log,
            staged: self.staged,
        })
    }

    fn apply_change(&mut self, change: &Change) -> Result<(), Inconsistency> {
        if let Change::Removed { ids, size_bytes, .. } = change {
            self.since_snapshot.removed_bytes += size_bytes + ids.len() * BESIDE_BODY_BYTES;
        }
        self.state.apply(change)
    }
}

fn body_of(record: &Record) -> Option<&Body> {
    match record {
        Record::Body(body) => Some(body),
        Record::Change(_) => None,
    }
}
