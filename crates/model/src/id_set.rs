use std::ops::{BitAndAssign, BitOrAssign, Range, RangeInclusive, SubAssign};

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::MessageId;

/// A compressed ordered set of message ids: one bit each where they are dense, two bytes where
/// they are sparse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IdSet(RoaringTreemap);

impl IdSet {
    pub fn insert(&mut self, id: MessageId) -> bool {
        self.0.insert(id.0)
    }

    pub fn insert_run(&mut self, ids: Range<u64>) {
        self.0.insert_range(ids);
    }

    pub fn remove(&mut self, id: MessageId) -> bool {
        self.0.remove(id.0)
    }

    pub fn contains(&self, id: MessageId) -> bool {
        self.0.contains(id.0)
    }

    pub fn first(&self) -> Option<MessageId> {
        self.0.min().map(MessageId)
    }

    pub fn last(&self) -> Option<MessageId> {
        self.0.max().map(MessageId)
    }

    pub fn encoded_bytes(&self) -> usize {
        self.0.serialized_size()
    }

    pub fn len(&self) -> u64 {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count_within(&self, range: RangeInclusive<MessageId>) -> u64 {
        self.0.range_cardinality(range.start().0..=range.end().0)
    }

    pub fn iter(&self) -> impl Iterator<Item = MessageId> + '_ {
        self.0.iter().map(MessageId)
    }

    pub fn iter_from(&self, first: MessageId) -> impl Iterator<Item = MessageId> + '_ {
        self.0.bitmaps().flat_map(move |(high, lows)| {
            let base = u64::from(high) << 32;
            let lows = u32::try_from(first.0.saturating_sub(base)).map(|low| lows.range(low..));
            lows.into_iter().flatten().map(move |low| MessageId(base | u64::from(low)))
        })
    }

    /// Removes `last` and every id below it.
    pub fn remove_through(&mut self, last: MessageId) {
        self.0.remove_range(..=last.0);
    }

    /// Turns consecutive ids into runs, which is worth doing before the set is stored.
    pub fn compress(&mut self) {
        self.0.optimize();
    }

    /// Cuts the set into pieces that each encode to about `max_bytes` at most.
    pub fn into_slices(mut self, max_bytes: usize) -> Vec<Self> {
        self.compress();
        let middle = self.len() / 2;
        if self.encoded_bytes() <= max_bytes || middle == 0 {
            return vec![self];
        }
        let cut = self.0.select(middle).expect("the middle is within the set");
        let mut upper = self.clone();
        upper.0.remove_range(..cut);
        self.0.remove_range(cut..);
        let mut slices = self.into_slices(max_bytes);
        slices.extend(upper.into_slices(max_bytes));
        slices
    }
}

impl FromIterator<MessageId> for IdSet {
    /// Inserts consecutive ids as one range, since they nearly always come in order.
    fn from_iter<I: IntoIterator<Item = MessageId>>(ids: I) -> Self {
        let mut set = RoaringTreemap::new();
        let mut ids = ids.into_iter().map(|id| id.0).peekable();
        while let Some(first) = ids.next() {
            let mut last = first;
            while let Some(next) = ids.next_if(|&id| id.checked_sub(1) == Some(last)) {
                last = next;
            }
            if first == last {
                set.insert(first);
            } else {
                set.insert_range(first..=last);
            }
        }
        Self(set)
    }
}

impl BitOrAssign<&Self> for IdSet {
    fn bitor_assign(&mut self, other: &Self) {
        self.0 |= &other.0;
    }
}

impl BitAndAssign<&Self> for IdSet {
    fn bitand_assign(&mut self, other: &Self) {
        self.0 &= &other.0;
    }
}

impl SubAssign<&Self> for IdSet {
    fn sub_assign(&mut self, other: &Self) {
        self.0 -= &other.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collects_runs_gaps_and_repeats_in_any_order() {
        let set: IdSet = [7, 8, 9, 3, 9, 1 << 40, 4].map(MessageId).into_iter().collect();
        assert_eq!(set.iter().collect::<Vec<_>>(), [3, 4, 7, 8, 9, 1 << 40].map(MessageId));
    }

    #[test]
    fn slices_are_small_and_add_up_to_the_whole() {
        let whole: IdSet = (0..50_000).map(|n| MessageId(n * 100)).collect();
        let slices = whole.clone().into_slices(10_000);
        assert!(slices.iter().all(|slice| slice.encoded_bytes() <= 10_000));
        assert!(slices.iter().flat_map(IdSet::iter).eq(whole.iter()));
    }
}
