//! Messages in the order of a time that each has, at a few bytes for each.
//!
//! New entries gather in a heap. When there are enough, they are sorted and packed into a run, which
//! never changes again, so clones share it. The earliest entry is at the head of the heap or of a run.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{MessageId, Time};

const RUN_ENTRIES: usize = 1024;

/// How many entries beyond twice the wanted ones are not worth looking for.
const SLACK_ENTRIES: u64 = 256;

pub type Entry = (Time, MessageId);

/// Entries in order, each as two varints: its differences from the one before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    len: u32,
    bytes: Arc<[u8]>,
}

#[derive(Clone, Debug, Default)]
pub struct Timetable {
    recent: BinaryHeap<Reverse<Entry>>,
    runs: BinaryHeap<Reverse<Cursor>>,
    len: u64,
}

/// What is left of a run: `head`, and the bytes from `offset`.
#[derive(Clone, Debug)]
struct Cursor {
    head: Entry,
    offset: usize,
    popped: u32,
    run: Run,
}

impl Run {
    pub fn of(mut entries: Vec<Entry>) -> Self {
        entries.sort_unstable();
        let (mut bytes, mut last) = (Vec::with_capacity(4 * entries.len() + 16), Entry::default());
        for &(time, id) in &entries {
            let step = (time.0 - last.0.0, id.0.wrapping_sub(last.1.0) as i64);
            bytes = postcard::to_extend(&step, bytes).expect("a vector grows");
            last = (time, id);
        }
        Self { len: entries.len() as u32, bytes: bytes.into() }
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry> + '_ {
        let (mut last, mut offset) = (Entry::default(), 0);
        std::iter::from_fn(move || {
            (last, offset) = self.entry_after(last, offset)?;
            Some(last)
        })
    }

    fn entry_after(&self, last: Entry, offset: usize) -> Option<(Entry, usize)> {
        let ((millis, step), rest) = postcard::take_from_bytes(&self.bytes[offset..]).ok()?;
        let entry = (last.0.plus_millis(millis), MessageId(last.1.0.wrapping_add_signed(step)));
        Some((entry, self.bytes.len() - rest.len()))
    }
}

impl Timetable {
    #[inline]
    pub fn insert(&mut self, time: Time, id: MessageId) {
        self.recent.push(Reverse((time, id)));
        self.len += 1;
        if self.recent.len() >= RUN_ENTRIES {
            let entries: Vec<_> = self.recent.drain().map(|entry| entry.0).collect();
            self.len -= entries.len() as u64;
            self.insert_run(&Run::of(entries));
        }
    }

    pub fn insert_run(&mut self, run: &Run) {
        if (run.len as usize) < RUN_ENTRIES / 4 {
            run.iter().for_each(|(time, id)| self.insert(time, id));
        } else if let Some((head, offset)) = run.entry_after(Entry::default(), 0) {
            self.len += u64::from(run.len);
            self.runs.push(Reverse(Cursor { head, offset, popped: 0, run: run.clone() }));
        }
    }

    #[inline]
    pub fn first_time(&self) -> Option<Time> {
        self.first().map(|entry| entry.0)
    }

    /// Takes the earliest entry if its time has come.
    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<Entry> {
        let first = self.first().filter(|entry| entry.0 <= now)?;
        self.len -= 1;
        if let Some(mut top) = self.runs.peek_mut().filter(|top| top.0.head == first) {
            let cursor = &mut top.0;
            match cursor.run.entry_after(cursor.head, cursor.offset) {
                Some(next) => {
                    ((cursor.head, cursor.offset), cursor.popped) = (next, cursor.popped + 1)
                }
                None => drop(PeekMut::pop(top)),
            }
        } else {
            self.recent.pop();
        }
        if self.len == 0 {
            *self = Self::default();
        }
        Some(first)
    }

    /// Entries are not removed when their messages go. Call this with a bound on how many are still
    /// wanted: once most are not, it drops them and any repeats.
    #[inline]
    pub fn prune(&mut self, wanted_at_most: u64, is_wanted: impl Fn(MessageId) -> bool) {
        if wanted_at_most == 0 && self.len > 0 {
            *self = Self::default();
        } else if self.len > 2 * wanted_at_most + SLACK_ENTRIES {
            let mut entries: Vec<_> = self.iter().filter(|entry| is_wanted(entry.1)).collect();
            entries.sort_unstable_by_key(|&(time, id)| (id, time));
            entries.dedup_by_key(|entry| entry.1);
            *self = Self::default();
            entries.into_iter().for_each(|(time, id)| self.insert(time, id));
        }
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = Entry> + '_ {
        let packed = self.runs.iter().flat_map(|cursor| cursor.0.entries());
        self.recent.iter().map(|entry| entry.0).chain(packed)
    }

    /// The runs that rebuild it.
    pub fn to_runs(&self) -> impl Iterator<Item = Run> + '_ {
        let recent = Run::of(self.recent.iter().map(|entry| entry.0).collect());
        let packed = self.runs.iter().map(|Reverse(cursor)| match cursor.popped {
            0 => cursor.run.clone(),
            _ => Run::of(cursor.entries().collect()),
        });
        packed.chain((recent.len > 0).then_some(recent))
    }

    #[inline]
    fn first(&self) -> Option<Entry> {
        let packed = self.runs.peek().map(|cursor| cursor.0.head);
        self.recent.peek().map(|entry| entry.0).into_iter().chain(packed).min()
    }
}

impl PartialEq for Timetable {
    fn eq(&self, other: &Self) -> bool {
        Run::of(self.iter().collect()) == Run::of(other.iter().collect())
    }
}

impl Cursor {
    fn entries(&self) -> impl Iterator<Item = Entry> + '_ {
        self.run.iter().skip(self.popped as usize)
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        self.head.cmp(&other.head)
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head
    }
}

impl Eq for Cursor {}

#[cfg(test)]
mod tests {
    use super::*;

    fn scattered(count: u64) -> (Timetable, Vec<Entry>) {
        let mut entries: Vec<_> =
            (0..count).map(|n| (Time(n * 7919 % 100_000), MessageId((1 << 40) + n))).collect();
        let mut table = Timetable::default();
        entries.iter().for_each(|&(time, id)| table.insert(time, id));
        entries.sort_unstable();
        (table, entries)
    }

    fn drain(table: &mut Timetable, now: Time) -> Vec<Entry> {
        std::iter::from_fn(|| table.pop_due(now)).collect()
    }

    #[test]
    fn gives_up_its_entries_in_order_and_none_early() {
        let (mut table, entries) = scattered(5000);
        let (early, late) = entries.split_at(entries.partition_point(|e| e.0 <= Time(40_000)));
        assert_eq!(drain(&mut table, Time(40_000)), early);

        let mut rebuilt = Timetable::default();
        table.to_runs().for_each(|run| rebuilt.insert_run(&run));
        assert_eq!(drain(&mut rebuilt, Time(u64::MAX)), late);
    }

    #[test]
    fn a_scattered_entry_takes_four_bytes() {
        let (table, _) = scattered(100_000);
        assert!(table.to_runs().map(|run| run.size_bytes()).sum::<usize>() <= 400_000);
    }

    #[test]
    fn pruning_keeps_each_wanted_key_once() {
        let (mut table, mut entries) = scattered(5000);
        entries.retain(|entry| entry.1.0 % 10 == 0);
        table.insert(entries[0].0, entries[0].1);
        table.prune(500, |id| id.0 % 10 == 0);
        assert_eq!(drain(&mut table, Time(u64::MAX)), entries);
    }
}
