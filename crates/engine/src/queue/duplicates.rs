//! Store once: the duplicate ids that a queue has seen, with an index to find them by.

use std::hash::BuildHasher;

use hashbrown::DefaultHashBuilder;
use waybill_model::{DuplicateId, LogIndex, RecentIds, Time, Window};

use super::position_table::PositionTable;

/// An id's lowest bit says whether its message was journaled. One that was not may yet be lost, so
/// it cannot stand in for one that is.
const JOURNALED: u128 = 1;

pub struct Duplicates {
    recent: RecentIds,
    /// The low bits of each id's position in `recent`.
    index: PositionTable,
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
        let (mut index, hasher) = (PositionTable::default(), DefaultHashBuilder::default());
        for chunk in recent.chunks() {
            for (position, &id) in (chunk.first_position..).zip(&chunk.ids) {
                index.insert(hash(&hasher, id), position as u32);
            }
        }
        Self { recent, index, hasher, stored_by: LogIndex(0), repeats: 0, counted: 0 }
    }

    pub fn set_window(&mut self, window: Window) {
        self.recent.window = window;
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.index.len() as u64
    }

    #[inline]
    pub fn has_seen(&mut self, id: DuplicateId, journaled: bool, now: Time) -> bool {
        self.forget_outdated(now);
        let wanted = id.0 | JOURNALED;
        let is_it = |position| {
            let found = self.recent.get(position).0;
            found == wanted || (!journaled && found | JOURNALED == wanted)
        };
        self.index.find(hash(&self.hasher, id)).any(is_it)
    }

    pub fn prefetch(&self, ids: &[DuplicateId]) {
        self.index.prefetch(ids.iter().map(|&id| hash(&self.hasher, id)));
    }

    /// Returns the id as it is to be stored.
    #[inline]
    pub fn remember(&mut self, id: DuplicateId, journaled: bool, now: Time) -> DuplicateId {
        let id = DuplicateId(id.0 & !JOURNALED | u128::from(journaled));
        let position = self.recent.push(id, now) as u32;
        self.index.insert(hash(&self.hasher, id), position);
        id
    }

    #[inline]
    pub fn next_outdated(&self) -> Option<Time> {
        self.recent.next_outdated()
    }

    #[inline]
    pub fn forget_outdated(&mut self, now: Time) {
        while let Some(chunk) = self.recent.pop_outdated(now) {
            let entries = chunk.ids.iter().zip(chunk.first_position..);
            let entries: Vec<_> =
                entries.map(|(&id, position)| (hash(&self.hasher, id), position as u32)).collect();
            self.index.remove_all(&entries);
        }
    }
}

#[inline]
fn hash(hasher: &DefaultHashBuilder, id: DuplicateId) -> u32 {
    (hasher.hash_one(id.0 | JOURNALED) >> 32) as u32
}
