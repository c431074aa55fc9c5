//! What the three workers share: which segments there are, and how much space is left.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, RwLock, RwLockReadGuard};

use crate::disk::Directory;
use crate::format::{BLOCK_BYTES, Index, Salt};
use crate::history::{Discarded, History, Shelf, history_name};
use crate::landmarks::Landmarks;
use crate::segment::{BALLAST, Segment, SegmentName};
use crate::{Error, Options};

pub struct Shared {
    pub directory: Directory,
    pub min_segment_bytes: u64,
    pub max_segment_bytes: u64,
    pub reserve_bytes: u64,
    pub history: History,
    pub shelf: Arc<Shelf>,
    catalog: Mutex<Catalog>,
    tail: RwLock<Tail>,
}

/// Changes whenever a replica cuts off batches that were never committed.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tail(u64);

pub struct Catalog {
    /// Oldest first. The writer adds at the end and the keeper replaces before it. The last is
    /// the active log.
    pub entries: Vec<Entry>,
    pub active_index: Index,
    pub landmarks: Landmarks,
    /// Logs that have been dropped, and are not history yet.
    pub leaving: BTreeSet<u64>,
    /// Scratch files that are ready to become logs, and their sizes.
    pub spares: Vec<(String, u64)>,
    pub checkpoint_bytes: u64,
    random: fastrand::Rng,
}

#[derive(Clone)]
pub struct Entry {
    pub segment: Segment,
    /// Held by whoever reads the file, so that it is not taken from under them.
    pub pin: Arc<()>,
}

impl From<Segment> for Entry {
    fn from(segment: Segment) -> Self {
        Self { segment, pin: Arc::default() }
    }
}

impl Catalog {
    /// The segments that a checkpoint which replays from log `number` has to list.
    pub fn before_log(&self, number: u64) -> Vec<Segment> {
        let segments = self.entries.iter().map(|entry| entry.segment);
        segments.take_while(|segment| !segment.name.is_log_from(number)).collect()
    }

    pub fn active(&mut self) -> &mut Segment {
        &mut self.entries.last_mut().expect("there is always an active log").segment
    }

    pub fn position(&self, name: SegmentName) -> Option<usize> {
        self.entries.iter().position(|entry| entry.segment.name == name)
    }
}

impl Shared {
    pub fn new(directory: Directory, options: &Options) -> Result<Self, Error> {
        // The active log and a compaction cannot be reclaimed, so keep them a small part of a disk.
        let total_bytes = directory.space()?.total_bytes;
        let fitting_bytes = (total_bytes / 32).next_multiple_of(BLOCK_BYTES);
        let catalog = Catalog {
            entries: Vec::new(),
            active_index: Index::default(),
            landmarks: Landmarks::default(),
            leaving: BTreeSet::new(),
            spares: Vec::new(),
            checkpoint_bytes: 0,
            random: fastrand::Rng::with_seed(options.seed),
        };
        Ok(Self {
            history: options.history.on_disk_of(total_bytes),
            shelf: options.history.add_shelf(directory.clone()),
            directory,
            min_segment_bytes: options.min_segment_bytes,
            max_segment_bytes: fitting_bytes
                .clamp(options.min_segment_bytes, options.max_segment_bytes),
            reserve_bytes: options.reserve_bytes,
            catalog: Mutex::new(catalog),
            tail: RwLock::default(),
        })
    }

    pub fn catalog(&self) -> MutexGuard<'_, Catalog> {
        self.catalog.lock().expect("a panic ends the process")
    }

    pub fn new_salt(&self) -> Salt {
        Salt::draw(&mut self.catalog().random)
    }

    pub fn tail(&self) -> Tail {
        *self.keep_tail()
    }

    /// No tail is cut off while this is held.
    pub fn keep_tail(&self) -> RwLockReadGuard<'_, Tail> {
        self.tail.read().expect("a panic ends the process")
    }

    /// For a reader that has noted where things are, which holds only as long as `tail` does.
    pub fn unless_cut<T>(
        &self,
        tail: Tail,
        read: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let kept = self.keep_tail();
        if *kept == tail { read() } else { Err(Error::TailCut) }
    }

    /// Runs `cut` while nobody reads.
    pub fn cut_tail<T>(&self, cut: impl FnOnce() -> T) -> T {
        let mut tail = self.tail.write().expect("a panic ends the process");
        tail.0 += 1;
        cut()
    }

    /// The most live data that one compaction copies.
    pub fn max_pack_bytes(&self) -> u64 {
        self.max_segment_bytes / 2
    }

    /// The free space beyond what is kept back for acknowledgements, a checkpoint and a
    /// compaction. Negative once that is being used.
    pub fn surplus_bytes(&self) -> Result<i64, Error> {
        let available_bytes = self.directory.space()?.available_bytes;
        let kept_bytes =
            self.reserve_bytes + self.max_pack_bytes() + 2 * self.catalog().checkpoint_bytes;
        Ok(available_bytes.min(i64::MAX as u64 / 2) as i64 - kept_bytes.min(i64::MAX as u64) as i64)
    }

    /// The most live data that a compaction has space for, with the checkpoint that follows it.
    pub fn affordable_pack_bytes(&self) -> Result<u64, Error> {
        let overhead_bytes = 2 * self.catalog().checkpoint_bytes + 4 * BLOCK_BYTES;
        Ok(self.directory.space()?.available_bytes.saturating_sub(overhead_bytes))
    }

    /// Fails as a full disk does, unless a new log leaves the keeper the space to work in. Freeing
    /// space takes some, so a disk that the logs had filled to the last byte would stay full.
    pub fn ensure_space_for_log(&self, size_bytes: u64) -> Result<(), Error> {
        if self.affordable_pack_bytes()? < size_bytes + self.min_segment_bytes / 2 {
            let (path, cause) = (self.directory.path_of(""), ErrorKind::StorageFull.into());
            return Err(Error::Io { action: "add a log to", path, cause });
        }
        Ok(())
    }

    /// Makes a log into history. Returns false, and leaves it as it is, if it is not to be kept.
    pub fn shelve(&self, number: u64, size_bytes: u64) -> Result<bool, Error> {
        if !self.history.can_hold(size_bytes) || self.is_tight_for_history()? {
            return Ok(false);
        }
        match self.directory.rename(&SegmentName::Log(number).to_string(), &history_name(number)) {
            Err(error) if error.is_disk_full() => return Ok(false),
            renamed => renamed?,
        }
        self.shelf.add(number, size_bytes);
        Ok(true)
    }

    /// Gives up history well before messages come to need its space.
    pub fn yield_history(&self) -> Result<(), Error> {
        while self.history.size_bytes() > 0 && self.is_tight_for_history()? {
            self.remove_oldest_history();
        }
        Ok(())
    }

    /// The margin is enough for the spares and the ballast, which are made only where there is room.
    fn is_tight_for_history(&self) -> Result<bool, Error> {
        Ok(self.surplus_bytes()? < 4 * self.max_segment_bytes as i64)
    }

    /// Returns whether there was any.
    fn remove_oldest_history(&self) -> bool {
        self.history.take_oldest().map(Discarded::remove).is_some()
    }

    /// Returns whether there were any.
    pub fn remove_spares(&self) -> Result<bool, Error> {
        let spares = std::mem::take(&mut self.catalog().spares);
        for (name, _) in &spares {
            self.directory.remove(name)?;
        }
        Ok(!spares.is_empty())
    }

    /// Runs `work`, and again with history, spares and ballast given up if the disk is full.
    /// `None` if it still is.
    pub fn even_if_full<T>(
        &self,
        mut work: impl FnMut() -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        loop {
            match work() {
                Err(error) if error.is_disk_full() => {
                    if !self.remove_oldest_history()
                        && !self.remove_spares()?
                        && !self.directory.remove(BALLAST)?
                    {
                        return Ok(None);
                    }
                }
                result => return result.map(Some),
            }
        }
    }
}
