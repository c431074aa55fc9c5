//! An index by correlation id, for queues in which each consumer looks for its own replies.
//!
//! It is what those consumers have learned while passing over messages. The next one begins where
//! they left off, and goes back only for the messages that may be its own.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::{Envelope, MessageId, fingerprint};

use super::lanes::{Lanes, Place};
use super::ready::Cursor;

/// At about 30 bytes each. The messages beyond these are searched.
const MAX_ENTRIES: usize = 2_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clue {
    /// Every consumer has to meet it, so that none overtakes it within its group.
    Grouped,
    Hash(u32),
}

#[derive(Default)]
pub struct Correlations {
    /// For each priority. What one has passed over is in `entries`, or has no clue.
    cursors: BTreeMap<u8, Cursor>,
    /// May also name messages that have gone.
    entries: BTreeSet<(Clue, MessageId)>,
}

impl Clue {
    pub fn of(correlation_id: Option<&str>, envelope: &Envelope) -> Option<Self> {
        envelope.group.map(|_| Self::Grouped).or(correlation_id.map(Self::hash))
    }

    fn hash(correlation_id: &str) -> Self {
        Self::Hash(fingerprint(correlation_id.as_bytes()) as u32)
    }
}

impl Correlations {
    /// Where a consumer of these ids begins in each lane.
    pub fn cursors_for(&self, wanted: &[&str]) -> impl Iterator<Item = (u8, Cursor)> {
        let clues = wanted.iter().map(|id| Clue::hash(id)).chain([Clue::Grouped]);
        let with = |clue| self.entries.range((clue, MessageId(0))..=(clue, MessageId(u64::MAX)));
        let hits: Vec<_> = clues.flat_map(with).map(|entry| entry.1).collect();
        self.cursors.iter().map(move |(&priority, shared)| {
            let mut cursor = shared.clone();
            hits.iter().for_each(|&id| cursor.note_entry(id));
            (priority, cursor)
        })
    }

    pub fn note_entry(&mut self, (priority, id): Place) {
        self.cursors.entry(priority).and_modify(|cursor| cursor.note_entry(id));
    }

    /// Does nothing unless it is the first of its lane that is not indexed.
    pub fn add(&mut self, (priority, id): Place, clue: Option<Clue>, lanes: &Lanes) {
        let cursor = self.cursors.entry(priority).or_default();
        if self.entries.len() < MAX_ENTRIES && cursor.first_unseen(lanes.lane(priority)) == Some(id)
        {
            cursor.pass_over(id);
            self.entries.extend(clue.map(|clue| (clue, id)));
        }
    }

    /// A message that is dropped here and comes back is indexed again.
    pub fn prune(&mut self, lanes: &Lanes) {
        if self.entries.len() as u64 > 2 * lanes.len() + 1024 {
            self.entries.retain(|&(_, id)| lanes.iter().any(|(_, lane)| lane.contains(id)));
        }
    }
}
