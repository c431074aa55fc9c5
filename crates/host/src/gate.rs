use std::collections::VecDeque;

use waybill_model::LogIndex;

/// Holds things back until the log index that each waits for is durable. Things that wait for the
/// same index come out in the order in which they went in.
pub struct Gate<T> {
    durable: LogIndex,
    /// One list for each index after `durable`, up to the highest that anything waits for.
    waiting: VecDeque<Vec<T>>,
}

impl<T> Gate<T> {
    pub fn new(durable: LogIndex) -> Self {
        Self { durable, waiting: VecDeque::new() }
    }

    pub fn durable(&self) -> LogIndex {
        self.durable
    }

    #[inline]
    pub fn lets_through(&self, index: LogIndex) -> bool {
        index <= self.durable
    }

    pub fn is_waiting_for(&self, index: LogIndex) -> bool {
        self.durable.0 + self.waiting.len() as u64 >= index.0
    }

    /// `index` must not be durable yet.
    #[inline]
    pub fn hold(&mut self, index: LogIndex, item: T) {
        let position = (index.0 - self.durable.0 - 1) as usize;
        if self.waiting.len() <= position {
            self.waiting.resize_with(position + 1, Vec::new);
        }
        self.waiting[position].push(item);
    }

    /// Moves on by one index and returns what waited for it. `None` once `durable` is reached.
    pub fn open_towards(&mut self, durable: LogIndex) -> Option<Vec<T>> {
        (self.durable < durable).then(|| {
            self.durable = self.durable.next();
            self.waiting.pop_front().unwrap_or_default()
        })
    }
}
