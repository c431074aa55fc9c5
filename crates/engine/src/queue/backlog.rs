//! A queue's waiting messages, in the order of their ids.
//!
//! Each is either in the window, with its bytes, or cold: just an id, with its bytes in the
//! journal or in a spill block. The two may interleave. The head is the lowest id in either.

use std::collections::VecDeque;

use waybill_model::{ColdRequest, IdSet, Message, MessageId, StoredQueue};

use super::spilled::Spilled;
use crate::memory::{Memory, cost_of, trim};
use crate::unacked::{InFlight, Kept};

/// The most ids to ask for in one load, however small their messages are.
const MAX_IDS_PER_LOAD: usize = 4096;

pub struct Waiting {
    pub id: MessageId,
    /// For this queue.
    pub journaled: bool,
    /// It may be journaled, if only for another queue, and so must be durable before it is seen.
    pub awaits_sync: bool,
    pub redelivered: bool,
    pub message: Message,
}

#[derive(Default)]
pub struct Backlog {
    window: VecDeque<Waiting>,
    window_bytes: usize,
    cold: Cold,
    /// The cold messages that have been delivered before.
    cold_redelivered: IdSet,
    /// Also has the spilled copies of messages that are in flight.
    spilled: Spilled,
    /// The size of the waiting messages that are journaled, cold or not.
    journaled_bytes: u64,
}

/// A set of ids that knows its size and its lowest member, which every delivery asks for.
#[derive(Default)]
struct Cold {
    ids: IdSet,
    len: u64,
    first: Option<MessageId>,
}

impl Cold {
    fn new(ids: IdSet) -> Self {
        Self { len: ids.len(), first: ids.first(), ids }
    }

    #[inline]
    fn insert(&mut self, id: MessageId) {
        self.ids.insert(id);
        self.len += 1;
        self.first = Some(self.first.map_or(id, |first| first.min(id)));
    }

    fn remove_all(&mut self, ids: &IdSet) {
        self.ids -= ids;
        self.len -= ids.len();
        self.first = self.ids.first();
    }
}

impl Backlog {
    pub fn restore(stored: &StoredQueue) -> Self {
        Self {
            cold: Cold::new(stored.messages.clone()),
            cold_redelivered: stored.redelivered.clone(),
            journaled_bytes: stored.size_bytes,
            ..Self::default()
        }
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.window.len() as u64 + self.cold.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn cached_bytes(&self) -> usize {
        self.window_bytes
    }

    #[inline]
    pub fn journaled_bytes(&self) -> u64 {
        self.journaled_bytes
    }

    pub fn is_cold(&self, id: MessageId) -> bool {
        self.cold.ids.contains(id)
    }

    /// Adds a message with a new id. A transient one stays in memory whatever `keep` says.
    #[inline]
    pub fn push(&mut self, waiting: Waiting, keep: bool, memory: &mut Memory) {
        if waiting.journaled {
            self.journaled_bytes += waiting.message.size_bytes() as u64;
            if !keep {
                return self.cold.insert(waiting.id);
            }
        }
        self.charge(&waiting, memory);
        self.window.push_back(waiting);
    }

    /// Takes the head. `None` if it is cold, or if there is none.
    #[inline]
    pub fn pop(&mut self, memory: &mut Memory) -> Option<Waiting> {
        let first_cold = self.cold.first;
        let head = self.window.pop_front_if(|head| first_cold.is_none_or(|cold| head.id < cold))?;
        self.refund(&head, memory);
        if head.journaled {
            self.journaled_bytes =
                self.journaled_bytes.saturating_sub(head.message.size_bytes() as u64);
        }
        trim(&mut self.window);
        Some(head)
    }

    /// Puts deliveries back into their places.
    pub fn requeue(&mut self, deliveries: Vec<InFlight>, memory: &mut Memory) {
        let mut warm = Vec::new();
        for InFlight { id, size_bytes, kept, .. } in deliveries {
            if matches!(kept, Kept::Journal) {
                self.journaled_bytes += u64::from(size_bytes);
            }
            match kept {
                Kept::Memory(message) => {
                    let (journaled, awaits_sync) = (false, message.is_persistent());
                    warm.push(Waiting { id, journaled, awaits_sync, redelivered: true, message });
                }
                Kept::Journal | Kept::Spill => self.make_cold(id, true),
            }
        }
        warm.sort_unstable_by_key(|waiting| waiting.id);
        self.merge(warm, memory);
    }

    /// Whether to load more while there are still messages to deliver. `popped` stands for the
    /// next ones' size: loading a huge message early would only get it evicted.
    #[inline]
    pub fn should_read_ahead(&self, popped: &Waiting, memory: &Memory) -> bool {
        self.cold.len > 0
            && self.window_bytes.max(popped.message.size_bytes()) < memory.block_bytes()
            && memory.cached_bytes < memory.limit_bytes / 2
    }

    /// The request that brings in the first cold messages.
    pub fn next_load(&self, ticket: u64, max_bytes: usize) -> Option<ColdRequest> {
        if let Some(block) = self.spilled.block_of(self.cold.first?) {
            return Some(ColdRequest::Unspill { ticket, block });
        }
        let candidates = self.cold.ids.iter().take(MAX_IDS_PER_LOAD.min(max_bytes / 64 + 1));
        let ids = candidates.filter(|&id| !self.spilled.contains(id)).collect();
        Some(ColdRequest::Load { ticket, ids, max_bytes })
    }

    /// Takes those of `messages`, which are in order, that are still waiting and cold.
    pub fn take_loaded(&mut self, messages: Vec<(MessageId, Message)>, memory: &mut Memory) {
        let loaded: Vec<_> = messages
            .into_iter()
            .filter(|(id, _)| self.is_cold(*id))
            .map(|(id, message)| Waiting {
                id,
                journaled: !self.spilled.contains(id),
                awaits_sync: message.is_persistent(),
                redelivered: self.cold_redelivered.contains(id),
                message,
            })
            .collect();
        let ids: IdSet = loaded.iter().map(|waiting| waiting.id).collect();
        self.cold.remove_all(&ids);
        self.cold_redelivered -= &ids;
        self.spilled.forget_all(&ids, memory);
        self.merge(loaded, memory);
    }

    /// Makes the newest messages cold, until `bytes` are freed or the window is empty. While the
    /// disk is full, only journaled ones can go.
    pub fn evict(&mut self, bytes: usize, memory: &mut Memory) {
        let keep_bytes = self.window_bytes.saturating_sub(bytes);
        let mut transient = Vec::new();
        let can_spill = memory.can_spill();
        while self.window_bytes > keep_bytes
            && let Some(waiting) = self.window.pop_back()
        {
            if waiting.journaled || can_spill {
                self.refund(&waiting, memory);
                self.make_cold(waiting.id, waiting.redelivered);
            }
            if !waiting.journaled {
                transient.push(waiting);
            }
        }
        let transient = transient.into_iter().rev();
        if can_spill {
            self.spill(transient.map(|waiting| (waiting.id, waiting.message)).collect(), memory);
        } else {
            self.window.extend(transient);
        }
        trim(&mut self.window);
    }

    /// `messages` are in order.
    pub fn spill(&mut self, messages: Vec<(MessageId, Message)>, memory: &mut Memory) {
        self.spilled.add(messages, memory);
    }

    /// A message in flight no longer needs its spilled copy.
    pub fn forget_spilled(&mut self, id: MessageId, memory: &mut Memory) {
        self.spilled.forget(id, memory);
    }

    /// Removes every waiting message. Returns the journaled ones' ids and total size.
    pub fn clear(&mut self, memory: &mut Memory) -> (IdSet, u64) {
        let Self { window, window_bytes, cold, mut spilled, journaled_bytes, .. } =
            std::mem::take(self);
        memory.cached_bytes -= window_bytes;
        let mut journaled = cold.ids.clone();
        journaled -= spilled.ids();
        journaled |= &window.iter().filter(|w| w.journaled).map(|w| w.id).collect();
        spilled.forget_all(&cold.ids, memory);
        self.spilled = spilled;
        (journaled, journaled_bytes)
    }

    /// Gives up everything, also the copies of messages in flight.
    pub fn release(self, memory: &mut Memory) {
        memory.cached_bytes -= self.window_bytes;
        self.spilled.release(memory);
    }

    /// The journaled messages that have been delivered before.
    pub fn journaled_redelivered(&self) -> IdSet {
        let mut ids = self.cold_redelivered.clone();
        ids -= self.spilled.ids();
        ids |= &self.window.iter().filter(|w| w.journaled && w.redelivered).map(|w| w.id).collect();
        ids
    }

    fn make_cold(&mut self, id: MessageId, redelivered: bool) {
        self.cold.insert(id);
        if redelivered {
            self.cold_redelivered.insert(id);
        }
    }

    /// Adds messages, which are in order, to the window. They nearly always belong at one end.
    fn merge(&mut self, mut incoming: Vec<Waiting>, memory: &mut Memory) {
        let (Some(first), Some(last)) = (incoming.first(), incoming.last()) else { return };
        let start = self.window.partition_point(|waiting| waiting.id < first.id);
        let end = self.window.partition_point(|waiting| waiting.id < last.id);
        incoming.iter().for_each(|waiting| self.charge(waiting, memory));
        if start < end {
            incoming.extend(self.window.drain(start..end));
            incoming.sort_by_key(|waiting| waiting.id);
        }
        // Rotating takes the shorter way round, so it costs the distance to the nearer end.
        let behind = self.window.len() - start;
        self.window.rotate_left(start);
        self.window.extend(incoming);
        self.window.rotate_left(behind);
    }

    #[inline]
    fn charge(&mut self, waiting: &Waiting, memory: &mut Memory) {
        self.window_bytes += cost_of(&waiting.message);
        memory.cached_bytes += cost_of(&waiting.message);
    }

    #[inline]
    fn refund(&mut self, waiting: &Waiting, memory: &mut Memory) {
        self.window_bytes -= cost_of(&waiting.message);
        memory.cached_bytes -= cost_of(&waiting.message);
    }
}
