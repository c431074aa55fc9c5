//! Keeping messages within the memory budget, and the disk space that this depends on.
//!
//! Past the budget, the largest holders give up their newest messages. A journaled message is
//! simply dropped; a transient one is spilled. Queues ask for them back as consumers get near.

use std::collections::{BTreeMap, VecDeque};

use slotmap::{Key, KeyData};
use waybill_model::{
    ColdRequest, ColdResult, Event, LogIndex, Message, MessageId, Quoted, SpillId, Time,
};

use crate::queue::Queue;
use crate::{ChannelKey, Engine, QueueKey};

/// What holding a message costs beyond its bytes: its place in a queue, and the allocator's share.
const OVERHEAD_BYTES: usize = 80;

/// Until it is written, a message is taken to need this many times its size, because a write that
/// does not fit wastes the rest of its log. Accepting too much would block the acknowledgements
/// behind it, which alone can free space.
const DISK_SAFETY_FACTOR: u64 = 2;

/// What rounding up to the file system's blocks may add to a spill block.
const SPILL_FILE_BYTES: u64 = 4096;

const MAX_LOADS_AT_ONCE: usize = 8;

/// Publishers hear that the disk has room again only when it has this much, so as not to flap.
const RESUME_ROOM_BYTES: u64 = 1 << 20;

#[inline]
pub fn cost_of(message: &Message) -> usize {
    message.size_bytes() + OVERHEAD_BYTES
}

/// Gives back most of the capacity that a burst left behind.
#[inline]
pub fn trim<T>(deque: &mut VecDeque<T>) {
    if deque.capacity() > 64 && deque.len() < deque.capacity() / 8 {
        deque.shrink_to(2 * deque.len());
    }
}

/// The journal does not have a message that a queue holds. Serving on would skip it.
#[derive(Debug, thiserror::Error)]
#[error("message {id} of queue {} is missing from the journal", Quoted(queue))]
pub struct LostMessage {
    queue: String,
    id: MessageId,
}

pub struct Memory {
    pub cached_bytes: usize,
    pub limit_bytes: usize,
    /// The limit, or more after an eviction that fell short, so that it is not retried at once.
    evict_above_bytes: usize,
    disk_room_bytes: u64,
    spilling_bytes: u64,
    spills_running: u64,
    /// Spills fail, whatever the free space is said to be, as when a quota or the inodes are spent.
    spills_fail: bool,
    last_block: SpillId,
    loads_running: usize,
    loads_wanted: VecDeque<QueueKey>,
    /// Wanted too, but waiting for an acknowledgement, for memory or for the disk to have room.
    loads_put_off: Vec<QueueKey>,
    pub requests: Vec<(LogIndex, ColdRequest)>,
}

impl Memory {
    /// Messages get half of the budget. The rest is for what is on its way in and out.
    pub fn new(budget_bytes: usize) -> Self {
        Self {
            cached_bytes: 0,
            limit_bytes: budget_bytes / 2,
            evict_above_bytes: budget_bytes / 2,
            disk_room_bytes: 0,
            spilling_bytes: 0,
            spills_running: 0,
            spills_fail: false,
            last_block: SpillId(0),
            loads_running: 0,
            loads_wanted: VecDeque::new(),
            loads_put_off: Vec::new(),
            requests: Vec::new(),
        }
    }

    /// How much is moved between memory and disk in one piece.
    #[inline]
    pub fn block_bytes(&self) -> usize {
        (self.limit_bytes / 128).min(512 << 10)
    }

    #[inline]
    pub fn disk_has_room_for(&self, size_bytes: usize) -> bool {
        self.disk_room_bytes >= size_bytes as u64
    }

    #[inline]
    pub fn spend_disk(&mut self, size_bytes: usize) {
        let on_disk_bytes = DISK_SAFETY_FACTOR * size_bytes as u64;
        self.disk_room_bytes = self.disk_room_bytes.saturating_sub(on_disk_bytes);
    }

    #[inline]
    pub fn can_hold_transient(&self) -> bool {
        self.cached_bytes <= self.limit_bytes || self.can_spill()
    }

    pub fn can_spill(&self) -> bool {
        self.disk_room_bytes > 0 && !self.spills_fail
    }

    pub fn spill(&mut self, messages: Vec<(MessageId, Message)>) -> SpillId {
        let size_bytes: u64 = messages.iter().map(|(_, message)| message.size_bytes() as u64).sum();
        self.spilling_bytes += size_bytes;
        self.spills_running += 1;
        self.disk_room_bytes = self.disk_room_bytes.saturating_sub(size_bytes + SPILL_FILE_BYTES);
        self.last_block = self.last_block.next();
        self.requests.push((LogIndex(0), ColdRequest::Spill { block: self.last_block, messages }));
        self.last_block
    }

    pub fn discard(&mut self, block: SpillId) {
        self.requests.push((LogIndex(0), ColdRequest::Discard { block }));
    }

    #[inline]
    pub fn want_load(&mut self, key: QueueKey, queue: &mut Queue) {
        if !queue.loading {
            queue.loading = true;
            self.loads_wanted.push_back(key);
        }
    }
}

#[derive(Clone, Copy)]
enum Holder {
    Queue(QueueKey),
    Channel(ChannelKey),
}

impl Engine {
    /// The disk can take `bytes` more before it is down to its reserve.
    pub fn handle_disk_room(&mut self, bytes: u64) {
        let promised_bytes = DISK_SAFETY_FACTOR * self.log.unsynced_bytes()
            + self.memory.spilling_bytes
            + SPILL_FILE_BYTES * self.memory.spills_running;
        let could_spill = self.memory.can_spill();
        self.memory.disk_room_bytes = bytes.saturating_sub(promised_bytes);
        if !could_spill {
            self.resume_spilling();
        }
        if self.memory.spills_fail && self.memory.spills_running == 0 {
            self.memory.spills_running += 1;
            self.memory.requests.push((LogIndex(0), ColdRequest::RetrySpills));
        }
        if self.memory.disk_room_bytes >= RESUME_ROOM_BYTES && self.memory.can_hold_transient() {
            while let Some(key) = self.blocked.pop_first() {
                self.outbox.send_to_connection(
                    self.connections[key].id,
                    LogIndex(0),
                    Event::Unblocked,
                );
            }
        }
    }

    fn resume_spilling(&mut self) {
        if self.memory.can_spill() {
            self.memory.evict_above_bytes = self.memory.limit_bytes;
            self.evict_if_over_budget();
            self.start_loads();
        }
    }

    /// Whether spilling has fallen so far behind that publishers should wait for it.
    pub fn is_behind_with_spilling(&self) -> bool {
        self.memory.spilling_bytes > self.memory.limit_bytes as u64 / 4
    }

    pub fn handle_cold_result(&mut self, result: ColdResult, now: Time) -> Result<(), LostMessage> {
        self.now = now;
        match result {
            ColdResult::Spilled { size_bytes, disk_full } => {
                self.memory.spilling_bytes -= size_bytes;
                self.memory.spills_running -= 1;
                if std::mem::replace(&mut self.memory.spills_fail, disk_full) {
                    self.resume_spilling();
                }
            }
            ColdResult::Loaded { ticket, messages, missing } => {
                self.memory.loads_running -= 1;
                let key = QueueKey::from(KeyData::from_ffi(ticket));
                if let Some(queue) = self.queues.get_mut(key) {
                    if let Some(id) = missing.into_iter().find(|&id| queue.backlog.is_cold(id)) {
                        return Err(LostMessage { queue: queue.spec.name.clone(), id });
                    }
                    queue.loading = false;
                    queue.backlog.take_loaded(messages, &mut self.memory);
                    self.schedule.add(key, queue);
                }
            }
        }
        self.finish_turn();
        Ok(())
    }

    pub(crate) fn start_loads(&mut self) {
        let memory = &mut self.memory;
        memory.loads_wanted.extend(memory.loads_put_off.drain(..));
        while memory.loads_running < MAX_LOADS_AT_ONCE
            && let Some(key) = memory.loads_wanted.pop_front()
        {
            let Some(queue) = self.queues.get_mut(key) else { continue };
            // With many consumers, whole blocks for each would evict one another.
            let share_bytes = memory.limit_bytes / 4 / self.consumers.len().max(1);
            let max_bytes = share_bytes.min(memory.block_bytes());
            let Some(request) = queue.backlog.next_load(key.data().as_ffi(), max_bytes) else {
                queue.loading = false;
                continue;
            };
            let after = match &request {
                // On a full disk, what is delivered cannot be spilled again. A consumer that does
                // not acknowledge would pull its whole backlog into memory.
                ColdRequest::Unspill { .. }
                    if queue.in_flight > 0 && !memory.can_hold_transient() =>
                {
                    memory.loads_put_off.push(key);
                    continue;
                }
                ColdRequest::Load { ids, .. } => ids.last().map(|&id| self.log.index_of(id)),
                _ => None,
            };
            memory.requests.push((after.unwrap_or_default(), request));
            memory.loads_running += 1;
        }
    }

    #[inline]
    pub(crate) fn evict_if_over_budget(&mut self) {
        if self.memory.cached_bytes > self.memory.evict_above_bytes {
            self.evict();
        } else if self.memory.cached_bytes <= self.memory.limit_bytes {
            self.memory.evict_above_bytes = self.memory.limit_bytes;
        }
    }

    /// Frees an eighth of the limit beyond the excess, so that the search is rare.
    fn evict(&mut self) {
        let step_bytes = self.memory.limit_bytes / 8;
        let target_bytes = self.memory.limit_bytes - step_bytes;
        let queues = self.queues.iter().map(|(k, q)| (q.backlog.cached_bytes(), Holder::Queue(k)));
        let channels =
            self.channels.iter().map(|(k, c)| (c.unacked.cached_bytes(), Holder::Channel(k)));
        let mut holders: Vec<_> = queues.chain(channels).filter(|holder| holder.0 > 0).collect();
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.0));

        for (_, holder) in holders {
            let excess_bytes = self.memory.cached_bytes.saturating_sub(target_bytes);
            match holder {
                _ if excess_bytes == 0 => break,
                Holder::Queue(key) => {
                    self.queues[key].backlog.evict(excess_bytes, &mut self.memory)
                }
                Holder::Channel(key) if self.memory.can_spill() => self.spill_unacked(key),
                Holder::Channel(_) => {}
            }
        }
        self.memory.evict_above_bytes =
            self.memory.limit_bytes.max(self.memory.cached_bytes + step_bytes);
    }

    fn spill_unacked(&mut self, channel: ChannelKey) {
        let mut by_queue = BTreeMap::<QueueKey, Vec<_>>::new();
        self.channels[channel].unacked.evict(|queue, id, message| {
            self.memory.cached_bytes -= cost_of(&message);
            by_queue.entry(queue).or_default().push((id, message));
        });
        for (key, mut messages) in by_queue {
            if let Some(queue) = self.queues.get_mut(key) {
                messages.sort_unstable_by_key(|(id, _)| *id);
                queue.backlog.spill(messages, &mut self.memory);
            }
        }
    }
}
