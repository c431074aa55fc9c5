//! The duplicate ids that a queue remembers, oldest first.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{DuplicateId, Time};

/// A chunk covers at most this part of a window, which is how late an id may be forgotten.
const CHUNKS_PER_WINDOW: u64 = 128;
const MAX_CHUNK_IDS: u64 = 8192;

/// An id is remembered until it is this old, or this many newer ones have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub millis: u64,
    pub max_ids: u64,
}

/// Ids come and go in chunks, which clones share, so a snapshot copies next to nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecentIds {
    pub window: Window,
    chunks: VecDeque<Arc<Chunk>>,
    next_position: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    /// Counts every id that was ever pushed.
    pub first_position: u64,
    oldest: Time,
    pub newest: Time,
    pub ids: Vec<DuplicateId>,
}

impl RecentIds {
    /// Returns the id's position.
    #[inline]
    pub fn push(&mut self, id: DuplicateId, at: Time) -> u64 {
        let Window { millis, max_ids } = self.window;
        let has_room = |chunk: &Arc<Chunk>| {
            (chunk.ids.len() as u64) < (max_ids / CHUNKS_PER_WINDOW).min(MAX_CHUNK_IDS)
                && at <= chunk.oldest.plus_millis(millis / CHUNKS_PER_WINDOW)
        };
        let first_position = self.next_position;
        if let Some(chunk) = self.chunks.back_mut().filter(|chunk| has_room(chunk)) {
            let chunk = Arc::make_mut(chunk);
            chunk.newest = chunk.newest.max(at);
            chunk.ids.push(id);
        } else {
            self.chunks
                .back_mut()
                .and_then(Arc::get_mut)
                .into_iter()
                .for_each(|full| full.ids.shrink_to_fit());
            let chunk = Chunk { first_position, oldest: at, newest: at, ids: vec![id] };
            self.chunks.push_back(Arc::new(chunk));
        }
        self.next_position += 1;
        first_position
    }

    /// The id whose position has these low 32 bits. It must not have been forgotten.
    pub fn get(&self, position: u32) -> DuplicateId {
        let oldest = self.chunks[0].first_position;
        let position = oldest + u64::from(position.wrapping_sub(oldest as u32));
        let later = self.chunks.partition_point(|chunk| chunk.first_position <= position);
        let chunk = &self.chunks[later - 1];
        chunk.ids[(position - chunk.first_position) as usize]
    }

    /// Takes out the oldest chunk if all of it is outside the window.
    #[inline]
    pub fn pop_outdated(&mut self, now: Time) -> Option<Arc<Chunk>> {
        let Window { millis, max_ids } = self.window;
        self.chunks.pop_front_if(|chunk| {
            let newer = self.next_position - chunk.first_position - chunk.ids.len() as u64;
            newer >= max_ids || now >= chunk.newest.plus_millis(millis)
        })
    }

    /// When the oldest chunk will be too old.
    pub fn next_outdated(&self) -> Option<Time> {
        self.chunks.front().map(|chunk| chunk.newest.plus_millis(self.window.millis))
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.chunks.iter().map(|chunk| &**chunk)
    }
}
