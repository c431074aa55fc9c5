//! The one kind of queue.

mod backlog;
mod spilled;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::{Change, Ledger, LogIndex, MessageId, QueueId, QueueSpec, Removal};

pub use self::backlog::{Backlog, Waiting};
use crate::bind::{BindingName, Variant};
use crate::deliver::Line;
use crate::log::Log;
use crate::memory::Memory;
use crate::quota::UserKey;
use crate::{ConnectionKey, ConsumerKey};

pub struct Queue {
    pub spec: Arc<QueueSpec>,
    /// Its id in the journal, if it is durable.
    pub durable_id: Option<QueueId>,
    pub declared_by: UserKey,
    /// The only connection that may use it, if it is exclusive.
    pub owner: Option<ConnectionKey>,
    pub bindings: BTreeMap<BindingName, Vec<Variant>>,

    pub backlog: Backlog,
    pub in_flight: u64,
    pub ledger: Ledger,

    pub consumers: BTreeSet<ConsumerKey>,
    pub exclusively_consumed: bool,
    pub gets: Vec<ConsumerKey>,
    /// The consumers and gets that are not known to be stalled, next in turn first.
    pub rotation: Line,
    pub scheduled: bool,
    /// A load is wanted or under way.
    pub loading: bool,
}

impl Queue {
    pub fn new(spec: Arc<QueueSpec>, durable_id: Option<QueueId>, declared_by: UserKey) -> Self {
        Self {
            spec,
            durable_id,
            declared_by,
            owner: None,
            bindings: BTreeMap::new(),
            backlog: Backlog::default(),
            in_flight: 0,
            ledger: Ledger::default(),
            consumers: BTreeSet::new(),
            exclusively_consumed: false,
            gets: Vec::new(),
            rotation: Line::default(),
            scheduled: false,
            loading: false,
        }
    }

    /// A journaled message stays in memory only if it is near the head, so a deep backlog costs
    /// next to nothing. The head is longer where consumers are about to take it.
    #[inline]
    pub fn enqueue(&mut self, waiting: Waiting, memory: &mut Memory) {
        let head_blocks = if self.consumers.is_empty() { 1 } else { 16 };
        let near_head =
            self.backlog.journaled_bytes() < (head_blocks * memory.block_bytes()) as u64;
        self.ledger.entered += 1;
        self.backlog.push(waiting, near_head, memory);
    }

    /// Records that a message has left for good. Returns the index at which that is durable.
    #[inline]
    pub fn count_out(
        &mut self,
        id: MessageId,
        journaled: bool,
        size_bytes: usize,
        why: Removal,
        log: &mut Log,
    ) -> LogIndex {
        self.ledger.count_removed(why, 1);
        match self.durable_id {
            Some(queue) if journaled => log.append_removal(queue, why, id, size_bytes),
            _ => LogIndex(0),
        }
    }

    /// Removes the waiting messages, and returns how many there were.
    pub fn purge(&mut self, memory: &mut Memory, log: &mut Log) -> u64 {
        let (purged, why) = (self.backlog.len(), Removal::Purged);
        self.ledger.count_removed(why, purged);
        let (ids, mut size_bytes) = self.backlog.clear(memory);
        if let Some(queue) = self.durable_id {
            // Sizes are not kept for each message, so the first slice carries them all.
            log.append_sliced(ids, |ids| Change::Removed {
                queue,
                why,
                ids,
                size_bytes: std::mem::take(&mut size_bytes),
            });
        }
        purged
    }
}
