//! A queue's accounts: entered = waiting + in flight + removed.

use serde::{Deserialize, Serialize};

/// Why a message left its queue. Stored by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Removal {
    Acknowledged,
    Rejected,
    Expired,
    Purged,
    /// Given up by `waybill check --salvage`.
    Damaged,
    /// Pushed out of a full queue, or refused by one.
    Dropped,
    /// Another queue took it.
    DeadLettered,
    /// It was transient, and the broker restarted.
    Lost,
    /// It is taken off the count of those that entered: its commit failed, or it has fallen due
    /// and entered again under a new id.
    Withdrawn,
    /// An operator moved or replayed it to another queue.
    Moved,
    /// An operator threw it away, with a reason.
    Discarded,
    /// Its stream has a later record with the same key.
    Compacted,
}

impl Removal {
    /// Those that a ledger counts.
    pub const COUNTED: [(Self, &str); 11] = [
        (Self::Acknowledged, "acknowledged"),
        (Self::Rejected, "rejected"),
        (Self::Expired, "expired"),
        (Self::Dropped, "dropped"),
        (Self::DeadLettered, "dead-lettered"),
        (Self::Moved, "moved"),
        (Self::Discarded, "discarded"),
        (Self::Purged, "purged"),
        (Self::Damaged, "damaged"),
        (Self::Lost, "lost"),
        (Self::Compacted, "compacted"),
    ];
}

/// How many messages entered a queue, and how many left for each reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub entered: u64,
    /// Indexed by [`Removal`], so that a new reason needs no new format.
    removed: Vec<u64>,
}

impl Ledger {
    #[inline]
    pub fn count_removed(&mut self, why: Removal, messages: u64) {
        if why == Removal::Withdrawn {
            self.entered = self.entered.saturating_sub(messages);
        } else {
            *self.slot(why as usize) += messages;
        }
    }

    pub fn removed(&self, why: Removal) -> u64 {
        self.removed.get(why as usize).copied().unwrap_or(0)
    }

    pub fn total_removed(&self) -> u64 {
        self.removed.iter().sum()
    }

    #[must_use]
    pub fn plus(&self, other: &Self) -> Self {
        let mut sum = Self { entered: self.entered + other.entered, ..self.clone() };
        other.removed.iter().enumerate().for_each(|(why, count)| *sum.slot(why) += count);
        sum
    }

    #[inline]
    fn slot(&mut self, why: usize) -> &mut u64 {
        if self.removed.len() <= why {
            self.removed.resize(why + 1, 0);
        }
        &mut self.removed[why]
    }
}

/// What a client needs in order to keep within a queue's rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueOutline {
    pub ready: u64,
    pub in_flight: u64,
    pub consumers: u64,
    pub max_length: Option<u64>,
    pub delivery_limit: Option<u32>,
    /// If its dead letters are sent straight to one.
    pub dead_letter_queue: Option<String>,
}

/// A queue's figures at one moment. Sizes are those of bodies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueStatus {
    /// The waiting messages that are not delayed, resting or on their way out.
    pub ready: u64,
    pub waiting: u64,
    pub waiting_bytes: u64,
    pub in_flight: u64,
    pub in_flight_bytes: u64,
    /// Of the oldest message that is ready, resting or in flight.
    pub oldest_age_millis: Option<u64>,
    pub consumers: u64,
    pub paused: bool,
    pub ledger: Ledger,
    /// The repeats that have not been stored since the start.
    pub duplicates: u64,
}
