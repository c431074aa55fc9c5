//! Branches that were rolled back before their coordinator knew. A join looks like a start, so without
//! this a latecomer would begin one afresh, and its part would commit alone.

use std::collections::{BTreeSet, VecDeque};

use waybill_model::fingerprint;

const REMEMBERED: usize = 1 << 16;

#[derive(Default)]
pub struct LostBranches {
    marks: BTreeSet<u64>,
    oldest_first: VecDeque<u64>,
}

impl LostBranches {
    pub fn add(&mut self, user: &str, name: &[u8]) {
        let mark = mark_of(user, name);
        if self.oldest_first.len() == REMEMBERED {
            self.oldest_first.pop_front().map(|oldest| self.marks.remove(&oldest));
        }
        self.oldest_first.extend(self.marks.insert(mark).then_some(mark));
    }

    /// Returns whether it was lost.
    pub fn remove(&mut self, user: &str, name: &[u8]) -> bool {
        !self.marks.is_empty() && self.marks.remove(&mark_of(user, name))
    }
}

/// Two that are alike cost a rollback, and no more.
fn mark_of(user: &str, name: &[u8]) -> u64 {
    fingerprint(user.as_bytes()).rotate_left(1) ^ fingerprint(name)
}
