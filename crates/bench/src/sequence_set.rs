use std::collections::VecDeque;

/// The sequence numbers seen so far. It costs nothing while they come in order.
#[derive(Clone, Default)]
pub struct SequenceSet {
    first_missing: u64,
    /// Whether each number from `first_missing` to the highest one seen is present.
    window: VecDeque<bool>,
    len: u64,
}

impl SequenceSet {
    /// Returns whether the number is new.
    #[inline]
    pub fn insert(&mut self, sequence: u64) -> bool {
        if sequence == self.first_missing && self.window.is_empty() {
            self.first_missing += 1;
            self.len += 1;
            return true;
        }
        self.insert_out_of_turn(sequence)
    }

    fn insert_out_of_turn(&mut self, sequence: u64) -> bool {
        let Some(offset) = sequence.checked_sub(self.first_missing) else { return false };
        let offset = offset as usize;
        if offset >= self.window.len() {
            self.window.resize(offset + 1, false);
        }
        let is_new = !std::mem::replace(&mut self.window[offset], true);
        self.len += u64::from(is_new);
        while self.window.pop_front_if(|present| *present).is_some() {
            self.first_missing += 1;
        }
        is_new
    }

    /// Inserts every number up to and including `last`.
    pub fn insert_through(&mut self, last: u64) {
        while self.first_missing <= last {
            self.insert(self.first_missing);
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn first_missing(&self) -> u64 {
        self.first_missing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_closes_when_its_number_arrives() {
        let mut set = SequenceSet::default();
        assert_eq!([0, 2, 3, 2].map(|number| set.insert(number)), [true, true, true, false]);
        assert_eq!((set.first_missing(), set.len()), (1, 3));
        assert_eq!([1, 0].map(|number| set.insert(number)), [true, false]);
        assert_eq!((set.first_missing(), set.len()), (4, 4));
    }

    #[test]
    fn a_range_counts_only_what_is_new() {
        let mut set = SequenceSet::default();
        set.insert(2);
        set.insert(9);
        set.insert_through(4);
        assert_eq!((set.first_missing(), set.len()), (5, 6));
    }
}
