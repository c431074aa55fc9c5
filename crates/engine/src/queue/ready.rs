//! The messages that may be delivered, and how far each consumer with a selector has looked.

use std::collections::BTreeMap;

use waybill_model::{IdSet, MessageId};

use super::id_line::IdLine;
use super::lanes::{Lanes, Place};
use crate::ConsumerKey;

#[derive(Default)]
pub struct Ready {
    lanes: Lanes,
    cursors: BTreeMap<(ConsumerKey, u8), Cursor>,
    /// No cursor is past this, so a message from here on concerns none.
    furthest: MessageId,
}

/// One consumer's progress through one lane. It looks at a message once each time that it enters.
#[derive(Default)]
struct Cursor {
    next: MessageId,
    /// Those that have entered behind it.
    missed: IdLine,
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
            let passed =
                self.cursors.iter_mut().filter(|(key, c)| key.1 == priority && id < c.next);
            passed.for_each(|(_, cursor)| cursor.missed.insert(id));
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
            while let Some(gone) = cursor.missed.first().filter(|&id| !lane.contains(id)) {
                cursor.missed.remove(gone);
            }
            let id = cursor.missed.first().or_else(|| lane.iter_from(cursor.next).next())?;
            Some((priority, id))
        })
    }

    /// `place` is what [`Ready::first_unseen`] returned.
    pub fn pass_over(&mut self, consumer: ConsumerKey, (priority, id): Place) {
        let cursor = self.cursors.entry((consumer, priority)).or_default();
        cursor.missed.remove(id);
        cursor.next = cursor.next.max(id.next());
        self.furthest = self.furthest.max(cursor.next);
    }

    pub fn forget_consumer(&mut self, consumer: ConsumerKey) {
        self.cursors.extract_if((consumer, 0)..=(consumer, u8::MAX), |_, _| true).for_each(drop);
    }
}
