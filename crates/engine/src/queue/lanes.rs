//! Ids in the order of delivery: by priority, and within a priority by age.

use waybill_model::{IdSet, MessageId};

use super::id_line::IdLine;

/// A message and its priority.
pub type Place = (u8, MessageId);

/// A queue without priorities has one lane.
#[derive(Clone, Default)]
pub struct Lanes {
    by_priority: Vec<IdLine>,
    len: u64,
}

impl Lanes {
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub fn first(&self) -> Option<Place> {
        self.iter().find_map(|(priority, lane)| Some((priority, lane.first()?)))
    }

    pub fn oldest(&self) -> Option<MessageId> {
        self.by_priority.iter().filter_map(IdLine::first).min()
    }

    /// The highest priority first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u8, &IdLine)> {
        self.by_priority.iter().enumerate().rev().map(|(priority, lane)| (priority as u8, lane))
    }

    /// It must have had a message.
    pub fn lane(&self, priority: u8) -> &IdLine {
        &self.by_priority[usize::from(priority)]
    }

    /// `first`, and what follows it in its lane.
    pub fn iter_from(&self, first: MessageId) -> impl Iterator<Item = MessageId> + '_ {
        let lane = self.by_priority.iter().find(|lane| lane.contains(first));
        lane.into_iter().flat_map(move |lane| lane.iter_from(first))
    }

    pub fn size_hint_bytes(&self) -> usize {
        self.by_priority.iter().map(IdLine::size_hint_bytes).sum()
    }

    #[must_use]
    pub fn among(&self, ids: &IdSet) -> Self {
        let mut kept = Self::default();
        for (priority, lane) in self.iter() {
            kept.insert_all(priority, ids.iter().filter(|&id| lane.contains(id)).collect());
        }
        kept
    }

    pub fn to_set(&self) -> IdSet {
        let mut ids = IdSet::default();
        self.by_priority.iter().for_each(|lane| ids |= &lane.to_set());
        ids
    }

    #[inline(always)]
    pub fn insert(&mut self, (priority, id): Place) {
        self.change(priority, |lane| lane.insert(id));
    }

    pub fn insert_all(&mut self, priority: u8, mut ids: IdSet) {
        self.change(priority, |lane| {
            ids |= &lane.to_set();
            *lane = ids.into();
        });
    }

    #[inline(always)]
    pub fn remove(&mut self, (priority, id): Place) {
        self.len -= u64::from(self.by_priority[usize::from(priority)].remove(id));
    }

    /// Returns the priority that it had, if it was there.
    pub fn find_and_remove(&mut self, id: MessageId) -> Option<u8> {
        let priority = self.by_priority.iter_mut().position(|lane| lane.remove(id))?;
        self.len -= 1;
        Some(priority as u8)
    }

    #[inline(always)]
    fn change(&mut self, priority: u8, change: impl FnOnce(&mut IdLine)) {
        let priority = usize::from(priority);
        if self.by_priority.len() <= priority {
            self.by_priority.reserve_exact(priority + 1 - self.by_priority.len());
            self.by_priority.resize_with(priority + 1, IdLine::default);
        }
        let lane = &mut self.by_priority[priority];
        self.len -= lane.len();
        change(lane);
        self.len += lane.len();
    }
}
