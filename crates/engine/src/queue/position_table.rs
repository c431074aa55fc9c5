//! A hash table of 32-bit positions, for millions of entries that are each used about once.
//!
//! Every use misses the cache, so it keeps a position beside its hash and misses only once. A general
//! table misses twice, and has to look each key up again when it grows.

const MIN_SLOTS: usize = 16;

/// A slot is a hash above a position, or 0. Collisions go to the next free slot.
#[derive(Default)]
pub struct PositionTable {
    slots: Vec<u64>,
    len: usize,
}

impl PositionTable {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The positions that were inserted with this hash, and rarely others.
    #[inline]
    pub fn find(&self, hash: u32) -> impl Iterator<Item = u32> + '_ {
        let wanted = slot_of(hash, 0);
        let slots = self.probe(wanted).map(|index| self.slots[index]).take_while(|&slot| slot != 0);
        slots.filter(move |slot| slot >> 32 == wanted >> 32).map(|slot| slot as u32)
    }

    #[inline]
    pub fn insert(&mut self, hash: u32, position: u32) {
        if 8 * self.len >= 5 * self.slots.len() {
            self.resize(MIN_SLOTS.max(2 * self.slots.len()));
        }
        self.place(slot_of(hash, position));
        self.len += 1;
    }

    /// Reads the slots that are about to be needed, in a loop so short that the misses overlap.
    pub fn prefetch(&self, hashes: impl Iterator<Item = u32>) {
        let slots = hashes.filter_map(|hash| self.slots.get(self.home(slot_of(hash, 0))));
        std::hint::black_box(slots.fold(0, |all, slot| all | slot));
    }

    /// Each must be there.
    pub fn remove_all(&mut self, entries: &[(u32, u32)]) {
        for entries in entries.chunks(64) {
            self.prefetch(entries.iter().map(|entry| entry.0));
            entries.iter().for_each(|&(hash, position)| self.remove(slot_of(hash, position)));
        }
        if self.len == 0 {
            self.slots = Vec::new();
        } else if 16 * self.len < self.slots.len() {
            self.resize(MIN_SLOTS.max((4 * self.len).next_power_of_two()));
        }
    }

    /// Moves later entries up into the gap, so that no search ends early.
    fn remove(&mut self, slot: u64) {
        let mut gap =
            self.probe(slot).find(|&index| self.slots[index] == slot).expect("it is there");
        let (mask, mut index) = (self.slots.len() - 1, gap);
        loop {
            index = (index + 1) & mask;
            let later = self.slots[index];
            if later == 0 {
                break;
            }
            if index.wrapping_sub(self.home(later)) & mask >= index.wrapping_sub(gap) & mask {
                (self.slots[gap], gap) = (later, index);
            }
        }
        self.slots[gap] = 0;
        self.len -= 1;
    }

    fn resize(&mut self, slots: usize) {
        let old = std::mem::replace(&mut self.slots, vec![0; slots]);
        old.into_iter().filter(|&slot| slot != 0).for_each(|slot| self.place(slot));
    }

    #[inline]
    fn place(&mut self, slot: u64) {
        let free =
            self.probe(slot).find(|&index| self.slots[index] == 0).expect("it is never full");
        self.slots[free] = slot;
    }

    #[inline]
    fn probe(&self, slot: u64) -> impl Iterator<Item = usize> + use<> {
        let (home, slots) = (self.home(slot), self.slots.len());
        (home..home + slots).map(move |index| index & (slots - 1))
    }

    /// By the hash's high bits, so that a resize goes through both tables in order.
    #[inline]
    fn home(&self, slot: u64) -> usize {
        (((slot >> 32) * self.slots.len() as u64) >> 32) as usize
    }
}

#[inline]
fn slot_of(hash: u32, position: u32) -> u64 {
    u64::from(hash | 1) << 32 | u64::from(position)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_is_in_it_through_collisions_growth_and_removals() {
        let mut random = fastrand::Rng::with_seed(1);
        // Few hashes, and at both ends, make long runs that wrap around.
        let mut hash = || random.u32(..300).wrapping_sub(150) << 22;
        let entries: Vec<_> = (0..3000).map(|position| (hash(), position)).collect();
        let mut table = PositionTable::default();
        entries.iter().for_each(|&(hash, position)| table.insert(hash, position));
        for gone in entries.chunks(500) {
            table.remove_all(gone);
            for &(hash, position) in &entries {
                assert_eq!(table.find(hash).any(|found| found == position), position > gone[499].1);
            }
        }
        assert_eq!((table.len(), table.slots.len()), (0, 0));
    }
}
