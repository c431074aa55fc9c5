//! Where batches are in the logs that the next checkpoint will replay.

use std::collections::VecDeque;

use waybill_model::LogIndex;

/// Looking for a batch costs about this much reading.
const SPACING_BYTES: u64 = 256 << 10;

/// The start of a write. Each log has one at its first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Landmark {
    /// The last batch before it.
    pub follows: LogIndex,
    pub log: u64,
    pub offset: u64,
}

/// In order.
#[derive(Default)]
pub struct Landmarks(VecDeque<Landmark>);

impl Landmarks {
    /// Offers the start of each write in turn.
    pub fn note(&mut self, follows: LogIndex, log: u64, offset: u64) {
        if self.0.back().is_none_or(|last| last.log != log || offset >= last.offset + SPACING_BYTES)
        {
            self.0.push_back(Landmark { follows, log, offset });
        }
    }

    /// The nearest from which reading on reaches this batch.
    pub fn before(&self, index: LogIndex) -> Option<Landmark> {
        let later = self.0.partition_point(|landmark| landmark.follows < index);
        later.checked_sub(1).map(|position| self.0[position])
    }

    pub fn first(&self) -> Landmark {
        *self.0.front().expect("the active log has one")
    }

    pub fn forget_before(&mut self, log: u64) {
        while self.0.pop_front_if(|landmark| landmark.log < log).is_some() {}
    }

    pub fn forget_after(&mut self, log: u64, offset: u64) {
        while self.0.pop_back_if(|it| (it.log, it.offset) > (log, offset)).is_some() {}
    }
}
