//! Keeping messages within the memory budget, and the disk space that this depends on.
//!
//! Past the budget, the largest holders give up their newest messages. A journaled message is
//! simply dropped; a transient one is spilled. Queues ask for them back as consumers get near.

use std::collections::{BTreeMap, VecDeque};

use waybill_model::{
    ColdRequest, ColdResult, DiskRoom, Event, LogIndex, Message, MessageId, SpillId, Time,
};

use crate::unacked::{Evicted, InFlight};
use crate::{ChannelKey, Engine, LostMessage, QueueKey};

/// What holding a message costs beyond its bytes: its place in a queue, and the allocator's share.
const OVERHEAD_BYTES: usize = 80;

/// Until it is written, a message is taken to need this many times its size, because a write that
/// does not fit wastes the rest of its log. Accepting too much would block the acknowledgements
/// behind it, which alone can free space.
const DISK_SAFETY_FACTOR: u64 = 2;

/// What rounding up to the file system's blocks may add to a spill block.
const SPILL_FILE_BYTES: u64 = 4096;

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

pub struct Memory {
    pub cached_bytes: usize,
    pub limit_bytes: usize,
    /// The limit, or more after an eviction that fell short, so that it is not retried at once.
    evict_above_bytes: usize,
    pub disk_room: DiskRoom,
    spilling_bytes: u64,
    spills_running: u64,
    /// Spills fail, whatever the free space is said to be, as when a quota or the inodes are spent.
    spills_fail: bool,
    last_block: SpillId,
    pub requests: Vec<(LogIndex, ColdRequest)>,
}

impl Memory {
    /// Messages get half of the budget. The rest is for what is on its way in and out.
    pub fn new(budget_bytes: usize) -> Self {
        Self {
            cached_bytes: 0,
            limit_bytes: budget_bytes / 2,
            evict_above_bytes: budget_bytes / 2,
            disk_room: DiskRoom::default(),
            spilling_bytes: 0,
            spills_running: 0,
            spills_fail: false,
            last_block: SpillId(0),
            requests: Vec::new(),
        }
    }

    /// How much is moved between memory and disk in one piece.
    #[inline]
    pub fn block_bytes(&self) -> usize {
        (self.limit_bytes / 128).min(512 << 10)
    }

    #[inline]
    pub fn spend_disk(&mut self, size_bytes: usize) {
        self.disk_room = self.disk_room.less(DISK_SAFETY_FACTOR * size_bytes as u64);
    }

    #[inline]
    pub fn can_hold_transient(&self) -> bool {
        self.cached_bytes <= self.limit_bytes || self.can_spill()
    }

    pub fn can_spill(&self) -> bool {
        self.disk_room.new_bytes > 0 && !self.spills_fail
    }

    pub fn spill(&mut self, messages: Vec<(MessageId, Message)>) -> SpillId {
        let size_bytes: u64 = messages.iter().map(|(_, message)| message.size_bytes() as u64).sum();
        self.spilling_bytes += size_bytes;
        self.spills_running += 1;
        self.disk_room = self.disk_room.less(size_bytes + SPILL_FILE_BYTES);
        self.last_block = self.last_block.next();
        self.requests.push((LogIndex(0), ColdRequest::Spill { block: self.last_block, messages }));
        self.last_block
    }

    pub fn discard(&mut self, block: SpillId) {
        self.requests.push((LogIndex(0), ColdRequest::Discard { block }));
    }
}

#[derive(Clone, Copy)]
enum Holder {
    Queue(QueueKey),
    Channel(ChannelKey),
    Transaction(QueueKey),
}

impl Engine {
    pub fn handle_disk_room(&mut self, room: DiskRoom) {
        let promised_bytes = DISK_SAFETY_FACTOR * self.cx.log.unsynced_bytes
            + self.cx.memory.spilling_bytes
            + SPILL_FILE_BYTES * self.cx.memory.spills_running;
        let could_spill = self.cx.memory.can_spill();
        self.cx.memory.disk_room = room.less(promised_bytes);
        self.cx.log.tracer.set_room(self.cx.memory.disk_room.new_bytes);
        self.schedule.disk_moved();
        if !could_spill {
            self.resume_spilling();
        }
        if self.cx.memory.spills_fail && self.cx.memory.spills_running == 0 {
            self.cx.memory.spills_running += 1;
            self.cx.memory.requests.push((LogIndex(0), ColdRequest::RetrySpills));
        }
        if self.cx.memory.disk_room.new_bytes >= RESUME_ROOM_BYTES
            && self.cx.memory.can_hold_transient()
        {
            while let Some(key) = self.blocked.pop_first() {
                self.outbox.send_to_connection(
                    self.connections[key].id,
                    LogIndex(0),
                    Event::Unblocked,
                );
            }
        }
    }

    /// What its messages take, in the terms of the budget of which they get half.
    pub fn used_budget_bytes(&self) -> usize {
        2 * self.cx.memory.cached_bytes + self.credit.borrowed_bytes()
    }

    /// Other virtual hosts have left it this much of `memory_budget_bytes`.
    pub fn handle_memory_budget(&mut self, budget_bytes: usize) {
        self.credit.resize(budget_bytes);
        self.cx.memory.limit_bytes = budget_bytes / 2;
        self.cx.memory.evict_above_bytes = budget_bytes / 2;
        self.evict_if_over_budget();
    }

    fn resume_spilling(&mut self) {
        if self.cx.memory.can_spill() {
            self.cx.memory.evict_above_bytes = self.cx.memory.limit_bytes;
            self.evict_if_over_budget();
            self.start_loads();
        }
    }

    /// Whether spilling has fallen so far behind that publishers should wait for it.
    pub fn is_behind_with_spilling(&self) -> bool {
        self.cx.memory.spilling_bytes > self.cx.memory.limit_bytes as u64 / 4
    }

    pub fn handle_cold_result(&mut self, result: ColdResult, now: Time) -> Result<(), LostMessage> {
        self.cx.now = now;
        match result {
            ColdResult::Spilled { size_bytes, disk_full } => {
                self.cx.memory.spilling_bytes -= size_bytes;
                self.cx.memory.spills_running -= 1;
                self.schedule.spill_ended();
                if std::mem::replace(&mut self.cx.memory.spills_fail, disk_full) {
                    self.resume_spilling();
                }
            }
            ColdResult::Loaded { ticket, messages, missing } => {
                self.finish_load(ticket, messages, &missing)?;
                self.loads.has_just_ended = true;
            }
        }
        self.finish_input();
        self.loads.has_just_ended = false;
        Ok(())
    }

    #[inline]
    pub(crate) fn evict_if_over_budget(&mut self) {
        if self.cx.memory.cached_bytes > self.cx.memory.evict_above_bytes {
            self.evict();
        } else if self.cx.memory.cached_bytes <= self.cx.memory.limit_bytes {
            self.cx.memory.evict_above_bytes = self.cx.memory.limit_bytes;
        }
    }

    /// Frees an eighth of the limit beyond the excess, so that the search is rare.
    fn evict(&mut self) {
        let step_bytes = self.cx.memory.limit_bytes / 8;
        let target_bytes = self.cx.memory.limit_bytes - step_bytes;
        let queues =
            self.queues.iter().map(|(k, q)| (q.backlog.store.warm_bytes(), Holder::Queue(k)));
        let channels =
            self.channels.iter().map(|(k, c)| (c.unacked.cached_bytes(), Holder::Channel(k)));
        let transactions = self.transactions.iter();
        let transactions = transactions.map(|(k, t)| {
            (t.deliveries().map(InFlight::cached_bytes).sum(), Holder::Transaction(k))
        });
        let mut holders: Vec<_> =
            queues.chain(channels).chain(transactions).filter(|holder| holder.0 > 0).collect();
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.0));

        for (_, holder) in holders {
            let excess_bytes = self.cx.memory.cached_bytes.saturating_sub(target_bytes);
            match holder {
                _ if excess_bytes == 0 => break,
                Holder::Queue(key) => {
                    self.queues[key].backlog.store.evict(excess_bytes, &mut self.cx.memory)
                }
                _ if !self.cx.memory.can_spill() => {}
                Holder::Channel(key) => {
                    let evicted = self.channels[key].unacked.evict();
                    self.spill_in_flight(evicted);
                }
                Holder::Transaction(key) => {
                    let deliveries = self.transactions[key].deliveries_mut();
                    let evicted = deliveries.filter_map(InFlight::evict).collect();
                    self.spill_in_flight(evicted);
                }
            }
        }
        self.cx.memory.evict_above_bytes =
            self.cx.memory.limit_bytes.max(self.cx.memory.cached_bytes + step_bytes);
    }

    fn spill_in_flight(&mut self, evicted: Vec<Evicted>) {
        let mut by_queue = BTreeMap::<QueueKey, Vec<_>>::new();
        for (queue, id, message) in evicted {
            self.cx.memory.cached_bytes -= cost_of(&message);
            by_queue.entry(queue).or_default().push((id, message));
        }
        for (key, mut messages) in by_queue {
            if let Some(queue) = self.queues.get_mut(key) {
                messages.sort_unstable_by_key(|(id, _)| *id);
                queue.backlog.store.spill(messages, &mut self.cx.memory);
            }
        }
    }
}
