//! Store once: the duplicate ids that a queue has seen, with an index to find them by.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use waybill_model::{DuplicateId, LogIndex, RecentIds, Time, Window};

/// An id's lowest bit says whether its message was journaled. One that was not may yet be lost, so
/// it cannot stand in for one that is.
const JOURNALED: u128 = 1;

pub struct Duplicates {
    recent: RecentIds,
    /// The low bits of each id's position in `recent`.
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// The latest batch with an id in it. A repeat's confirm waits for it.
    pub stored_by: LogIndex,
    pub repeats: u64,
    /// How many of its ids the virtual host's total includes.
    pub counted: u64,
}

impl Duplicates {
    pub fn new(mut recent: RecentIds, window: Window) -> Self {
        recent.window = window;
        let (mut index, hasher) = (HashTable::new(), DefaultHashBuilder::default());
        let rehash = |position: &u32| hash(&hasher, recent.get(*position));
        index.reserve(recent.chunks().map(|chunk| chunk.ids.len()).sum(), rehash);
        for chunk in recent.chunks() {
            for (position, &id) in (chunk.first_position..).zip(&chunk.ids) {
                index.insert_unique(hash(&hasher, id), position as u32, rehash);
            }
        }
        Self { recent, index, hasher, stored_by: LogIndex(0), repeats: 0, counted: 0 }
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.index.len() as u64
    }

    #[inline]
    pub fn has_seen(&mut self, id: DuplicateId, journaled: bool, now: Time) -> bool {
        self.forget_outdated(now);
        let wanted = id.0 | JOURNALED;
        let is_it = |position: &u32| {
            let found = self.recent.get(*position).0;
            found == wanted || (!journaled && found | JOURNALED == wanted)
        };
        self.index.find(hash(&self.hasher, id), is_it).is_some()
    }

    /// Returns the id as it is to be stored.
    #[inline]
    pub fn remember(&mut self, id: DuplicateId, journaled: bool, now: Time) -> DuplicateId {
        let id = DuplicateId(id.0 & !JOURNALED | u128::from(journaled));
        let position = self.recent.push(id, now) as u32;
        let rehash = |position: &u32| hash(&self.hasher, self.recent.get(*position));
        self.index.insert_unique(hash(&self.hasher, id), position, rehash);
        id
    }

    #[inline]
    pub fn next_outdated(&self) -> Option<Time> {
        self.recent.next_outdated()
    }

    #[inline]
    pub fn forget_outdated(&mut self, now: Time) {
        while let Some(chunk) = self.recent.pop_outdated(now) {
            for (position, &id) in (chunk.first_position..).zip(&chunk.ids) {
                let entry =
                    self.index.find_entry(hash(&self.hasher, id), |p| *p == position as u32);
                entry.expect("every id is in the index").remove();
            }
            if self.index.is_empty() {
                self.index = HashTable::new();
            }
        }
    }
}

#[inline]
fn hash(hasher: &DefaultHashBuilder, id: DuplicateId) -> u64 {
    hasher.hash_one(id.0 | JOURNALED)
}
