//! The messages that may be delivered, and how far each consumer with a selector has looked.

use std::collections::BTreeMap;

use waybill_model::{IdSet, MessageId};

use super::correlations::{Clue, Correlations};
use super::id_line::IdLine;
use super::lanes::{Lanes, Place};
use crate::ConsumerKey;

#[derive(Default)]
pub struct Ready {
    lanes: Lanes,
    cursors: BTreeMap<(ConsumerKey, u8), Cursor>,
    /// No cursor is past this, so a message from here on concerns none.
    furthest: MessageId,
    correlations: Option<Box<Correlations>>,
}

/// One consumer's progress through one lane. It looks at a message once each time that it enters.
#[derive(Clone, Default)]
pub struct Cursor {
    next: MessageId,
    /// Those that have entered behind it.
    missed: IdLine,
}

impl Cursor {
    pub fn first_unseen(&mut self, lane: &IdLine) -> Option<MessageId> {
        while let Some(gone) = self.missed.first().filter(|&id| !lane.contains(id)) {
            self.missed.remove(gone);
        }
        self.missed.first().or_else(|| lane.iter_from(self.next).next())
    }

    pub fn pass_over(&mut self, id: MessageId) {
        self.missed.remove(id);
        self.next = self.next.max(id.next());
    }

    pub fn note_entry(&mut self, id: MessageId) {
        if id < self.next {
            self.missed.insert(id);
        }
    }
}

impl From<Lanes> for Ready {
    fn from(lanes: Lanes) -> Self {
        Self { lanes, ..Self::default() }
    }
}

impl Ready {
    #[inline]
    pub fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    #[inline(always)]
    pub fn insert(&mut self, place @ (priority, id): Place) {
        self.lanes.insert(place);
        if id < self.furthest {
            let cursors = self.cursors.iter_mut().filter(|(key, _)| key.1 == priority);
            cursors.for_each(|(_, cursor)| cursor.note_entry(id));
            self.correlations.iter_mut().for_each(|index| index.note_entry(place));
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, place: Place) {
        self.lanes.remove(place);
    }

    pub fn find_and_remove(&mut self, id: MessageId) -> bool {
        self.lanes.find_and_remove(id).is_some()
    }

    pub fn take_all(&mut self) -> IdSet {
        std::mem::take(&mut self.lanes).to_set()
    }

    /// The first message that the consumer has not passed over.
    pub fn first_unseen(&mut self, consumer: ConsumerKey) -> Option<Place> {
        self.lanes.iter().filter(|(_, lane)| !lane.is_empty()).find_map(|(priority, lane)| {
            let cursor = self.cursors.entry((consumer, priority)).or_default();
            Some((priority, cursor.first_unseen(lane)?))
        })
    }

    /// `place` is what [`Ready::first_unseen`] returned.
    pub fn pass_over(&mut self, consumer: ConsumerKey, (priority, id): Place) {
        let cursor = self.cursors.entry((consumer, priority)).or_default();
        cursor.pass_over(id);
        self.furthest = self.furthest.max(cursor.next);
    }

    /// Lets a new consumer skip what is known to have none of these correlation ids.
    pub fn seek(&mut self, consumer: ConsumerKey, correlation_ids: &[&str]) {
        let cursors = self.correlations.iter().flat_map(|index| index.cursors_for(correlation_ids));
        self.cursors.extend(cursors.map(|(priority, cursor)| ((consumer, priority), cursor)));
    }

    /// For a message that such a consumer is about to pass over.
    pub fn index(&mut self, place: Place, clue: Option<Clue>) {
        self.correlations.get_or_insert_default().add(place, clue, &self.lanes);
    }

    #[inline]
    pub fn prune_index(&mut self) {
        self.correlations.iter_mut().for_each(|index| index.prune(&self.lanes));
    }

    pub fn forget_consumer(&mut self, consumer: ConsumerKey) {
        self.cursors.extract_if((consumer, 0)..=(consumer, u8::MAX), |_, _| true).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use slotmap::SlotMap;
    use waybill_model::Envelope;

    use super::*;

    fn correlation_id(id: MessageId) -> String {
        (id.0 % 500).to_string()
    }

    /// What a new consumer finds, and how many messages it has had to look at.
    fn search(ready: &mut Ready, consumer: ConsumerKey, wanted: &str) -> (Vec<Place>, usize) {
        let (mut found, mut looked_at) = (Vec::new(), 0);
        ready.seek(consumer, &[wanted]);
        while let Some(place) = ready.first_unseen(consumer) {
            looked_at += 1;
            if correlation_id(place.1) == wanted {
                ready.remove(place);
                found.push(place);
            } else {
                ready.index(place, Clue::of(Some(&correlation_id(place.1)), &Envelope::default()));
                ready.pass_over(consumer, place);
            }
        }
        ready.forget_consumer(consumer);
        (found, looked_at)
    }

    #[test]
    fn a_seeker_misses_nothing_and_looks_at_each_other_message_once_between_them_all() {
        let (mut ready, mut random) = (Ready::default(), fastrand::Rng::with_seed(7));
        let consumer = SlotMap::<ConsumerKey, ()>::default().insert(());
        let (mut next, mut in_flight, mut entries, mut looks) = (0, Vec::new(), 0, 0);
        for round in 0..300 {
            let mut entering = in_flight.split_off(random.usize(..=in_flight.len()));
            for _ in 0..if round == 0 { 5000 } else { random.usize(..5) } {
                next += 1;
                entering.push((random.u8(..2), MessageId(next)));
            }
            entries += entering.len();
            entering.into_iter().for_each(|place| ready.insert(place));
            // Another kind of consumer takes so many that the index is pruned.
            for _ in 0..if round == 150 { 4000 } else { 0 } {
                in_flight.extend(ready.lanes().first().inspect(|&place| ready.remove(place)));
            }
            ready.prune_index();

            let wanted = random.u32(..500).to_string();
            let expected =
                ready.lanes().to_set().iter().filter(|&id| correlation_id(id) == wanted).count();
            let (found, looked_at) = search(&mut ready, consumer, &wanted);
            assert_eq!(found.len(), expected, "round {round}");
            looks += looked_at - found.len();
            in_flight.extend(found);
        }
        assert!(looks <= entries, "{looks} looks at {entries} messages");
    }
}
