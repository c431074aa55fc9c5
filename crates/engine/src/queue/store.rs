//! Where the bytes of a queue's waiting messages are. A message is warm, in memory, or cold: just
//! an id, with its bytes in the journal or in a spill block. The store knows nothing of order.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use waybill_model::{ColdRequest, IdSet, Message, MessageId, Time};

use super::spilled::Spilled;
use crate::memory::{Memory, cost_of, trim};
use crate::unacked::Kept;

/// The most ids to ask for in one load, however small their messages are.
pub const MAX_IDS_PER_LOAD: usize = 4096;

#[derive(Clone)]
pub struct Warm {
    pub message: Message,
    pub backing: Backing,
}

/// What the journal has of a message. A whole word, as a byte beside padding is slow to copy.
#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
pub enum Backing {
    Nothing,
    /// It may depend on a record, though on none for this queue.
    Elsewhere,
    Journal,
}

impl Backing {
    #[inline]
    pub fn new(journaled: bool, may_have_record: bool) -> Self {
        match (journaled, may_have_record) {
            (true, _) => Self::Journal,
            (false, true) => Self::Elsewhere,
            (false, false) => Self::Nothing,
        }
    }

    /// For this queue.
    #[inline]
    pub fn is_journaled(self) -> bool {
        self == Self::Journal
    }

    /// Whether the message must not be seen before its record is durable.
    #[inline]
    pub fn awaits_sync(self) -> bool {
        self != Self::Nothing
    }
}

#[derive(Default)]
pub struct Store {
    /// Warm since they arrived, in order. Most leave from the front; the others leave a gap.
    fresh: VecDeque<(MessageId, Option<Warm>)>,
    /// Warm again, after a load or a delivery.
    recalled: FxHashMap<MessageId, Warm>,
    warm_len: usize,
    warm_bytes: usize,
    cold: IdSet,
    cold_len: u64,
    /// Also has the spilled copies of messages that are in flight.
    spilled: Spilled,
}

impl Store {
    pub fn of_journaled(ids: IdSet) -> Self {
        Self { cold_len: ids.len(), cold: ids, ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.warm_len as u64 + self.cold_len
    }

    #[inline]
    pub fn warm_len(&self) -> u64 {
        self.warm_len as u64
    }

    #[inline]
    pub fn warm_bytes(&self) -> usize {
        self.warm_bytes
    }

    /// The arrival of the first message that has been warm ever since.
    #[inline]
    pub fn fresh_since(&self) -> Option<Time> {
        Some(self.fresh.front()?.1.as_ref()?.message.arrived())
    }

    pub fn contains(&self, id: MessageId) -> bool {
        self.is_cold(id) || self.get(id).is_some()
    }

    #[inline]
    pub fn is_cold(&self, id: MessageId) -> bool {
        self.cold_len > 0 && self.cold.contains(id)
    }

    pub fn is_journaled(&self, id: MessageId) -> bool {
        self.get(id).map_or_else(|| !self.spilled.contains(id), |warm| warm.backing.is_journaled())
    }

    /// Those of `ids`, which are here, that are journaled.
    pub fn journaled_among(&self, mut ids: IdSet) -> IdSet {
        ids -= self.spilled.ids();
        ids -= &self.warm_ids(|warm| !warm.backing.is_journaled()).into_iter().collect();
        ids
    }

    /// `None` if it is cold.
    #[inline(always)]
    pub fn get(&self, id: MessageId) -> Option<&Warm> {
        match self.fresh.front() {
            Some((first, warm)) if *first == id => warm.as_ref(),
            _ => self.recalled.get(&id).or_else(|| self.fresh[self.fresh_position(id)?].1.as_ref()),
        }
    }

    /// Adds a message with a new id. A transient one stays in memory whatever `keep` says.
    #[inline(always)]
    pub fn push(&mut self, id: MessageId, warm: Warm, keep: bool, memory: &mut Memory) {
        if warm.backing.is_journaled() && !keep {
            return self.make_cold(id);
        }
        self.charge(&warm, memory);
        self.fresh.push_back((id, Some(warm)));
    }

    /// Adds a message that has been in flight.
    pub fn put_back(&mut self, id: MessageId, kept: Kept, memory: &mut Memory) {
        match kept {
            Kept::Memory(message) => self.recall(id, message, false, memory),
            Kept::Journal | Kept::Spill => self.make_cold(id),
            Kept::Store | Kept::StoreAndJournal | Kept::Stream => {}
        }
    }

    /// `None` if it is cold, and then it stays.
    #[inline(always)]
    pub fn take(&mut self, id: MessageId, memory: &mut Memory) -> Option<Warm> {
        let warm = match self.fresh.front_mut() {
            Some((first, warm)) if *first == id => warm.take(),
            _ => self.take_from_within(id),
        }?;
        self.warm_len -= 1;
        self.warm_bytes -= cost_of(&warm.message);
        memory.cached_bytes -= cost_of(&warm.message);
        while self.fresh.pop_front_if(|first| first.1.is_none()).is_some() {}
        trim(&mut self.fresh);
        Some(warm)
    }

    fn take_from_within(&mut self, id: MessageId) -> Option<Warm> {
        if let Some(warm) = self.recalled.remove(&id) {
            if self.recalled.capacity() > 64.max(8 * self.recalled.len()) {
                self.recalled.shrink_to(2 * self.recalled.len());
            }
            return Some(warm);
        }
        let position = self.fresh_position(id)?;
        let warm = self.fresh[position].1.take();
        if self.fresh.len() > 2 * self.warm_len + 16 {
            self.fresh.retain(|slot| slot.1.is_some());
        }
        warm
    }

    /// Removes messages, warm or cold.
    pub fn discard(&mut self, ids: &IdSet, memory: &mut Memory) {
        let is_few = ids.len() < self.warm_len();
        let candidates = if is_few { ids.iter().collect() } else { self.warm_ids(|_| true) };
        for id in candidates.into_iter().filter(|&id| ids.contains(id)) {
            self.take(id, memory);
        }
        self.cold -= ids;
        self.cold_len = self.cold.len();
        self.spilled.forget_all(ids, memory);
    }

    /// Drops a journaled message from memory.
    pub fn cool(&mut self, id: MessageId, memory: &mut Memory) {
        if self.get(id).is_some_and(|warm| warm.backing.is_journaled()) {
            self.take(id, memory);
            self.make_cold(id);
        }
    }

    /// The same, if it has been read back.
    pub fn cool_if_recalled(&mut self, id: MessageId, memory: &mut Memory) {
        if self.recalled.contains_key(&id) {
            self.cool(id, memory);
        }
    }

    /// For a stream, whose newest entries are the ones in demand. All are journaled.
    pub fn cool_oldest(&mut self, keep_bytes: usize, memory: &mut Memory) {
        while self.warm_bytes > keep_bytes
            && let Some(&(id, Some(_))) = self.fresh.front()
        {
            self.take(id, memory);
            self.make_cold(id);
        }
    }

    /// The request that brings in the first of `wanted`, which are in order, that are cold.
    pub fn load_of(
        &self,
        wanted: impl Iterator<Item = MessageId>,
        ticket: u64,
        max_bytes: usize,
    ) -> Option<ColdRequest> {
        let mut cold = wanted.take(2 * MAX_IDS_PER_LOAD).filter(|&id| self.is_cold(id)).peekable();
        if let Some((block, holds)) = self.spilled.block_of(*cold.peek()?) {
            let ids = cold.filter(|&id| holds.contains(id)).collect();
            return Some(ColdRequest::Unspill { ticket, block, ids });
        }
        let candidates = cold.take(MAX_IDS_PER_LOAD.min(max_bytes / 64 + 1));
        let ids = candidates.filter(|&id| !self.spilled.contains(id)).collect();
        Some(ColdRequest::Load { ticket, ids, max_bytes })
    }

    /// Takes those of `messages`, which are in order, that are still here and cold.
    pub fn take_loaded(&mut self, mut messages: Vec<(MessageId, Message)>, memory: &mut Memory) {
        messages.retain(|(id, _)| self.is_cold(*id));
        let ids: IdSet = messages.iter().map(|(id, _)| *id).collect();
        self.recalled.reserve(messages.len());
        for (id, message) in messages {
            self.recall(id, message, !self.spilled.contains(id), memory);
        }
        self.cold -= &ids;
        self.cold_len -= ids.len();
        self.spilled.forget_all(&ids, memory);
    }

    /// Makes the newest messages cold, until `bytes` are freed or none is warm. While the disk is
    /// full, only journaled ones can go.
    pub fn evict(&mut self, bytes: usize, memory: &mut Memory) {
        let (keep_bytes, can_spill) = (self.warm_bytes.saturating_sub(bytes), memory.can_spill());
        let mut candidates = self.warm_ids(|warm| warm.backing.is_journaled() || can_spill);
        let (mut transient, mut evicted) = (Vec::new(), Vec::new());
        while self.warm_bytes > keep_bytes
            && let Some(id) = candidates.pop()
        {
            while self.fresh.pop_back_if(|last| last.1.is_none()).is_some() {}
            let warm = self.take(id, memory).expect("it was just listed");
            transient.extend((!warm.backing.is_journaled()).then_some((id, warm.message)));
            evicted.push(id);
        }
        self.cold_len += evicted.len() as u64;
        self.cold |= &evicted.into_iter().rev().collect();
        transient.reverse();
        self.spill(transient, memory);
    }

    /// `messages` are in order.
    pub fn spill(&mut self, messages: Vec<(MessageId, Message)>, memory: &mut Memory) {
        self.spilled.add(messages, memory);
    }

    /// A message in flight no longer needs its spilled copy.
    pub fn forget_spilled(&mut self, id: MessageId, memory: &mut Memory) {
        self.spilled.forget(id, memory);
    }

    /// Gives up everything, also the copies of messages in flight.
    pub fn release(self, memory: &mut Memory) {
        memory.cached_bytes -= self.warm_bytes;
        self.spilled.release(memory);
    }

    /// In order.
    fn warm_ids(&self, is_meant: impl Fn(&Warm) -> bool) -> Vec<MessageId> {
        let fresh = self.fresh.iter().filter_map(|(id, warm)| Some((id, warm.as_ref()?)));
        let meant = fresh.chain(&self.recalled).filter(|(_, warm)| is_meant(warm));
        let mut ids: Vec<_> = meant.map(|(id, _)| *id).collect();
        ids.sort();
        ids
    }

    #[inline]
    fn fresh_position(&self, id: MessageId) -> Option<usize> {
        match self.fresh.back()?.0 == id {
            true => Some(self.fresh.len() - 1),
            false => self.fresh.binary_search_by_key(&id, |slot| slot.0).ok(),
        }
    }

    fn recall(&mut self, id: MessageId, message: Message, journaled: bool, memory: &mut Memory) {
        let warm = Warm { message, backing: Backing::new(journaled, true) };
        self.charge(&warm, memory);
        self.recalled.insert(id, warm);
    }

    #[inline]
    fn make_cold(&mut self, id: MessageId) {
        self.cold.insert(id);
        self.cold_len += 1;
    }

    #[inline]
    fn charge(&mut self, warm: &Warm, memory: &mut Memory) {
        self.warm_len += 1;
        self.warm_bytes += cost_of(&warm.message);
        memory.cached_bytes += cost_of(&warm.message);
    }
}
