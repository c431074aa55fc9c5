//! Logs that the journal no longer needs, kept under another name for traces.
//!
//! No checkpoint lists them and nothing depends on them, so what goes wrong with one is no error.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use crate::disk::Directory;

/// History takes at most one part in so many of a disk.
const DISK_SHARE: u64 = 16;

/// The space that the histories of several journals on one disk share.
#[derive(Clone, Debug, Default)]
pub struct History {
    limit_bytes: u64,
    shelves: Arc<Mutex<Vec<Weak<Shelf>>>>,
}

/// One journal's history.
pub struct Shelf {
    directory: Directory,
    /// The size of each file, by the number that it had as a log.
    files: Mutex<BTreeMap<u64, u64>>,
}

/// A file that has been taken off its shelf, and is still on the disk.
pub struct Discarded {
    pub shelf: Arc<Shelf>,
    pub name: String,
}

pub fn history_name(number: u64) -> String {
    format!("{number:010}.history")
}

pub fn parse_history_name(name: &str) -> Option<u64> {
    name.strip_suffix(".history")?.parse().ok().filter(|&number| history_name(number) == name)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}

impl History {
    /// With 0, none is kept.
    pub fn within(limit_bytes: u64) -> Self {
        Self { limit_bytes, ..Self::default() }
    }

    /// The same history, as a disk of this size can afford it.
    pub(crate) fn on_disk_of(&self, total_bytes: u64) -> Self {
        Self { limit_bytes: self.limit_bytes.min(total_bytes / DISK_SHARE), ..self.clone() }
    }

    pub(crate) fn add_shelf(&self, directory: Directory) -> Arc<Shelf> {
        let shelf = Arc::new(Shelf { directory, files: Mutex::default() });
        let mut shelves = lock(&self.shelves);
        shelves.retain(|shelf| shelf.strong_count() > 0);
        shelves.push(Arc::downgrade(&shelf));
        shelf
    }

    pub(crate) fn can_hold(&self, size_bytes: u64) -> bool {
        size_bytes <= self.limit_bytes
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.shelves().iter().map(|shelf| shelf.size_bytes()).sum()
    }

    pub(crate) fn take_excess(&self) -> Option<Discarded> {
        (self.size_bytes() > self.limit_bytes).then(|| self.take_oldest())?
    }

    /// From the journal that has the most, so that a busy one does not crowd out the others.
    pub(crate) fn take_oldest(&self) -> Option<Discarded> {
        let shelf = self.shelves().into_iter().max_by_key(|shelf| shelf.size_bytes())?;
        let (number, _) = lock(&shelf.files).pop_first()?;
        Some(Discarded { shelf, name: history_name(number) })
    }

    fn shelves(&self) -> Vec<Arc<Shelf>> {
        lock(&self.shelves).iter().filter_map(Weak::upgrade).collect()
    }
}

impl Shelf {
    pub fn add(&self, number: u64, size_bytes: u64) {
        // An empty one still has to count, or it would never be the one to go.
        lock(&self.files).insert(number, size_bytes.max(1));
    }

    pub fn has(&self, number: u64) -> bool {
        lock(&self.files).contains_key(&number)
    }

    pub fn files(&self) -> BTreeMap<u64, u64> {
        lock(&self.files).clone()
    }

    fn size_bytes(&self) -> u64 {
        lock(&self.files).values().sum()
    }
}

impl Discarded {
    pub fn remove(self) {
        // If it stays, the next start finds it and tries again.
        let _ = self.shelf.directory.remove(&self.name);
    }
}

impl std::fmt::Debug for Shelf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.directory.path_of(""))
    }
}
