//! The journal as the `raft` crate sees it. Its end is in memory, and nothing here waits for a disk.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use raft::eraftpb::{Entry, Snapshot};
use raft::{GetEntriesContext, RaftState, Storage, StorageError};
use waybill_journal::LogEntry;
use waybill_model::LogIndex;
use waybill_model::cluster::Terms;

use crate::message::to_raft_entry;

/// What is applied stays in memory for a follower that has yet to be sent it, up to this size.
const MAX_KEPT_BYTES: usize = 16 << 20;

/// One for each follower that can be behind.
const MAX_FETCHED_RUNS: usize = 4;

pub struct Log {
    initial: RaftState,
    terms: Terms,
    /// The oldest batch that the disk can give back.
    first_on_disk: LogIndex,
    /// Committed, and durable here.
    pub applied: LogIndex,
    last: LogIndex,
    recent: VecDeque<LogEntry>,
    recent_bytes: usize,
    /// Committed batches that were read back.
    fetched: VecDeque<Vec<LogEntry>>,
    /// By the first batch that each is for.
    reads: RefCell<BTreeMap<LogIndex, Read>>,
}

#[derive(Default)]
struct Read {
    is_ordered: bool,
    waiting: VecDeque<GetEntriesContext>,
}

impl Log {
    pub fn new(
        initial: RaftState,
        terms: Terms,
        first_on_disk: LogIndex,
        tail: Vec<LogEntry>,
    ) -> Self {
        let applied = LogIndex(initial.hard_state.commit);
        let (recent, recent_bytes, fetched, reads) = Default::default();
        let mut log = Self {
            initial,
            terms,
            first_on_disk,
            applied,
            last: applied,
            recent,
            recent_bytes,
            fetched,
            reads,
        };
        log.append(&tail);
        log
    }

    pub fn append(&mut self, entries: &[LogEntry]) {
        for entry in entries {
            while let Some(stale) = self.recent.pop_back_if(|it| it.index >= entry.index) {
                self.recent_bytes -= stale.size_bytes();
            }
            self.terms.cut(entry.index);
            self.terms.note(entry.term, entry.index);
            self.last = entry.index;
            self.recent_bytes += entry.size_bytes();
            self.recent.push_back(entry.clone());
        }
    }

    /// Lets go of what is applied, except that it tries to keep what is from `wanted` on.
    pub fn evict(&mut self, wanted: LogIndex) {
        while let Some(old) = self.recent.pop_front_if(|entry| {
            entry.index <= self.applied
                && (entry.index < wanted || self.recent_bytes > MAX_KEPT_BYTES)
        }) {
            self.recent_bytes -= old.size_bytes();
        }
        self.terms.trim(self.applied);
    }

    pub fn note_first_on_disk(&mut self, first: LogIndex) {
        self.first_on_disk = self.first_on_disk.max(first);
    }

    /// Where the reads begin that have not been ordered yet.
    pub fn order_reads(&mut self) -> impl Iterator<Item = LogIndex> + '_ {
        let reads = self.reads.get_mut().iter_mut();
        reads.filter_map(|(&first, read)| {
            (!std::mem::replace(&mut read.is_ordered, true)).then_some(first)
        })
    }

    /// Returns those who waited for them.
    pub fn finish_read(
        &mut self,
        first: LogIndex,
        mut entries: Vec<LogEntry>,
    ) -> VecDeque<GetEntriesContext> {
        // What was not committed when it was read may have been replaced since.
        entries.retain(|entry| {
            entry.index <= self.applied && self.terms.of(entry.index) == Some(entry.term)
        });
        if entries.is_empty() {
            self.note_first_on_disk(first.next());
        } else {
            self.fetched.truncate(MAX_FETCHED_RUNS - 1);
            self.fetched.push_front(entries);
        }
        self.reads.get_mut().remove(&first).unwrap_or_default().waiting
    }

    pub fn forget_fetched(&mut self) {
        self.fetched.clear();
    }

    fn first_in_memory(&self) -> LogIndex {
        self.recent.front().map_or(self.last.next(), |entry| entry.index)
    }

    /// The term of the batch before it has to be known too.
    fn first(&self) -> LogIndex {
        let known = self.terms.first_known().unwrap_or_default();
        self.first_on_disk.min(self.first_in_memory()).max(known.next())
    }
}

fn limited<'a>(
    entries: impl Iterator<Item = &'a LogEntry>,
    end: u64,
    max_bytes: u64,
) -> Vec<Entry> {
    let mut size_bytes = 0;
    let fits = |entry: &&LogEntry| {
        let is_first = size_bytes == 0;
        size_bytes += entry.size_bytes() as u64;
        entry.index.0 < end && (is_first || size_bytes <= max_bytes)
    };
    entries.take_while(fits).cloned().map(to_raft_entry).collect()
}

impl Storage for Log {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(self.initial.clone())
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        context: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let max_bytes = max_size.into().unwrap_or(u64::MAX);
        if low < self.first().0 {
            return Err(StorageError::Compacted.into());
        }
        if let Some(position) = low.checked_sub(self.first_in_memory().0) {
            return Ok(limited(self.recent.range(position as usize..), high, max_bytes));
        }
        assert!(context.can_async(), "only a follower needs what has been applied");
        for run in &self.fetched {
            let rest =
                low.checked_sub(run[0].index.0).and_then(|position| run.get(position as usize..));
            if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
                return Ok(limited(rest.iter(), high, max_bytes));
            }
        }
        let mut reads = self.reads.borrow_mut();
        let waiting = &mut reads.entry(LogIndex(low)).or_default().waiting;
        // Every proposal asks again. Whoever is forgotten here asks with the next heartbeat.
        waiting.truncate(2 * MAX_FETCHED_RUNS);
        waiting.push_front(context);
        Err(StorageError::LogTemporarilyUnavailable.into())
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match self.terms.of(LogIndex(index)) {
            _ if index > self.last.0 => Err(StorageError::Unavailable.into()),
            Some(term) => Ok(term),
            None if self.last == LogIndex(0) => Ok(0),
            None => Err(StorageError::Compacted.into()),
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.first().0)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last.0)
    }

    /// Only says how far a copy will reach at least. The files go their own way.
    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        snapshot.mut_metadata().index = self.applied.0;
        snapshot.mut_metadata().term = self.term(self.applied.0)?;
        Ok(snapshot)
    }
}
