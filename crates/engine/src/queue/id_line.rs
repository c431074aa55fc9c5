//! An ordered set of ids that is quick at its two ends and small however long it gets.

use std::collections::VecDeque;
use std::ops::Range;

use waybill_model::{IdSet, MessageId};

use crate::memory::trim;

const MAX_RUNS: usize = 512;

/// A refill stops here even if the ids are all in one run.
const MAX_REFILL_IDS: usize = 16_384;

/// The lowest ids are runs of consecutive ones, and the rest a compressed set. There is a run unless
/// the line is empty.
#[derive(Clone, Default)]
pub struct IdLine {
    runs: VecDeque<Range<u64>>,
    rest: IdSet,
    len: u64,
}

impl From<IdSet> for IdLine {
    fn from(ids: IdSet) -> Self {
        let mut line = Self { runs: VecDeque::new(), len: ids.len(), rest: ids };
        line.refill();
        line
    }
}

impl IdLine {
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn first(&self) -> Option<MessageId> {
        self.runs.front().map(|run| MessageId(run.start))
    }

    pub fn contains(&self, id: MessageId) -> bool {
        match self.runs.get(self.position(id)) {
            Some(run) => run.contains(&id.0),
            None => self.rest.contains(id),
        }
    }

    pub fn iter_from(&self, first: MessageId) -> impl Iterator<Item = MessageId> + '_ {
        let runs = self.runs.range(self.position(first)..);
        runs.flat_map(move |run| run.start.max(first.0)..run.end)
            .map(MessageId)
            .chain(self.rest.iter_from(first))
    }

    pub fn size_hint_bytes(&self) -> usize {
        size_of::<Self>() + self.runs.len() * size_of::<Range<u64>>() + self.rest.encoded_bytes()
    }

    pub fn to_set(&self) -> IdSet {
        let mut ids = self.rest.clone();
        self.runs.iter().for_each(|run| ids.insert_run(run.clone()));
        ids
    }

    #[inline(always)]
    pub fn insert(&mut self, id: MessageId) {
        match self.runs.back_mut() {
            Some(last) if last.end == id.0 && self.rest.is_empty() => {
                last.end += 1;
                self.len += 1;
            }
            _ => self.insert_anywhere(id),
        }
    }

    fn insert_anywhere(&mut self, id: MessageId) {
        let position = self.position(id);
        let has_room = self.runs.len() < MAX_RUNS && self.rest.is_empty();
        match self.runs.get_mut(position) {
            Some(run) if run.contains(&id.0) => return,
            Some(run) if run.start == id.0 + 1 => run.start = id.0,
            None if !has_room => return self.len += u64::from(self.rest.insert(id)),
            _ => match position.checked_sub(1).map(|before| &mut self.runs[before]) {
                Some(before) if before.end == id.0 => before.end += 1,
                _ => self.insert_run(position, id.0..id.0 + 1),
            },
        }
        self.len += 1;
    }

    /// Returns whether it was there.
    #[inline(always)]
    pub fn remove(&mut self, id: MessageId) -> bool {
        match self.runs.front_mut() {
            Some(first) if first.start == id.0 && first.end > id.0 + 1 => {
                first.start += 1;
                self.len -= 1;
                true
            }
            Some(_) => self.remove_anywhere(id),
            None => false,
        }
    }

    fn remove_anywhere(&mut self, id: MessageId) -> bool {
        let position = self.position(id);
        let was_there = match self.runs.get_mut(position) {
            None => self.rest.remove(id),
            Some(run) if !run.contains(&id.0) => false,
            Some(run) => {
                let (below, above) = (run.start..id.0, id.0 + 1..run.end);
                match (below.is_empty(), above.is_empty()) {
                    (true, true) => drop(self.runs.remove(position)),
                    (true, false) => *run = above,
                    (false, true) => *run = below,
                    (false, false) => {
                        *run = below;
                        self.insert_run(position + 1, above);
                    }
                }
                true
            }
        };
        self.len -= u64::from(was_there);
        if self.runs.is_empty() {
            self.refill();
        }
        was_there
    }

    /// Of the first run that ends above `id`.
    #[inline]
    fn position(&self, id: MessageId) -> usize {
        match (self.runs.front(), self.runs.back()) {
            (Some(first), _) if id.0 < first.end => 0,
            (_, Some(last)) if id.0 >= last.end => self.runs.len(),
            _ => self.runs.partition_point(|run| run.end <= id.0),
        }
    }

    fn insert_run(&mut self, position: usize, run: Range<u64>) {
        self.runs.insert(position, run);
        if self.runs.len() > MAX_RUNS
            && let Some(last) = self.runs.pop_back()
        {
            self.rest.insert_run(last);
        }
    }

    fn refill(&mut self) {
        if self.rest.is_empty() {
            return trim(&mut self.runs);
        }
        for MessageId(id) in self.rest.iter().take(MAX_REFILL_IDS) {
            let has_room = self.runs.len() < MAX_RUNS / 2;
            match self.runs.back_mut() {
                Some(last) if last.end == id => last.end += 1,
                _ if has_room => self.runs.push_back(id..id + 1),
                _ => break,
            }
        }
        if let Some(last) = self.runs.back() {
            self.rest.remove_through(MessageId(last.end - 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn behaves_as_an_ordered_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut line, mut expected) = (IdLine::default(), BTreeSet::new());
        for step in 0..200_000 {
            // Phases of growth and of decline take it past its runs and back.
            let grows = random.u8(..10) < if step / 20_000 % 2 == 0 { 7 } else { 2 };
            let id = match random.u8(..3) {
                0 if grows => expected.last().map_or(MessageId(0), |id: &MessageId| id.next()),
                0 | 1 if !grows => expected.first().copied().unwrap_or_default(),
                _ => MessageId(random.u64(..20_000)),
            };
            assert_eq!(line.contains(id), expected.contains(&id));
            assert!(line.iter_from(id).take(3).eq(expected.range(id..).take(3).copied()));
            if grows {
                line.insert(id);
                expected.insert(id);
            } else {
                assert_eq!(line.remove(id), expected.remove(&id));
            }
            assert_eq!(
                (line.first(), line.len()),
                (expected.first().copied(), expected.len() as u64)
            );
        }
        assert!(line.to_set().iter().eq(expected));
    }
}
