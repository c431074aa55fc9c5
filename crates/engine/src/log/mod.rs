//! The records that the engine has made and the journal has yet to make durable.

mod gathered;
mod tracer;

use std::collections::VecDeque;

use waybill_model::service::ServiceId;
use waybill_model::stream::PartitionChange;
use waybill_model::{
    Arrivals, Batch, BindingId, Body, Change, DuplicateId, IdSet, LogIndex, Mark, Message,
    MessageId, QueueId, QueueIds, Record, Removal, StagingId, StoredState, Time, Timer, Window,
};

use self::gathered::Gathered;
pub use self::tracer::{Mention, Tracer};

/// A batch is sealed when it passes this size, and a message is cut into parts of this size.
const BATCH_BYTES: usize = 1 << 20;

/// About what a message takes in the journal. With a wide fanout, most of it is the queues' ids.
#[inline]
pub fn record_bytes(message_bytes: usize, queues: usize) -> usize {
    Batch::RECORD_BYTES + message_bytes + 4 * queues
}

pub struct Log {
    open: Batch,
    sealed: VecDeque<Batch>,
    gathered: Gathered,
    pub tracer: Tracer,
    /// The batches that messages wait for and that are not durable yet, oldest first.
    unsynced: VecDeque<Unsynced>,
    /// The disk space that accepted messages have yet to take.
    pub unsynced_bytes: u64,
    /// The part of that which the engine has written of its own accord, by batch.
    own_unsynced: VecDeque<(LogIndex, u64)>,
    pub arrivals: Arrivals,
    /// The latest of those marks that the journal has.
    stored_arrival: Option<(MessageId, Time)>,
    pub messages: u64,
    /// How many changes have been appended. Their index cannot tell: several share one batch.
    pub changes: u64,
    last_body_index: LogIndex,
    last_change_index: LogIndex,

    epoch: u32,
    next_message: MessageId,
    last_queue: QueueId,
    last_binding: BindingId,
}

struct Unsynced {
    index: LogIndex,
    first_message: MessageId,
    size_bytes: u64,
}

impl Log {
    /// Continues a journal that ends at `last`, in a new epoch.
    pub fn new(stored: &StoredState, last: LogIndex, tracer: Tracer) -> Self {
        let epoch = stored.epoch + 1;
        let mut log = Self {
            open: Batch { index: last.next(), ..Batch::default() },
            sealed: VecDeque::new(),
            gathered: Gathered::default(),
            tracer,
            unsynced_bytes: 0,
            own_unsynced: VecDeque::new(),
            arrivals: stored.arrivals.clone(),
            stored_arrival: None,
            unsynced: VecDeque::new(),
            messages: 0,
            changes: 0,
            last_body_index: LogIndex(0),
            last_change_index: LogIndex(0),
            epoch,
            next_message: MessageId::first_of_epoch(epoch),
            last_queue: stored.last_queue,
            last_binding: stored.last_binding,
        };
        log.append(Change::EpochReserved(epoch));
        log
    }

    #[inline]
    pub fn mint_message_id(&mut self) -> MessageId {
        let id = self.next_message;
        self.next_message = id.next();
        if id.epoch() != self.epoch {
            self.epoch = id.epoch();
            self.append(Change::EpochReserved(self.epoch));
        }
        id
    }

    pub fn next_message_id(&self) -> MessageId {
        self.next_message
    }

    pub fn mint_queue_id(&mut self) -> QueueId {
        self.last_queue = self.last_queue.next();
        self.last_queue
    }

    pub fn mint_binding_id(&mut self) -> BindingId {
        self.last_binding = self.last_binding.next();
        self.last_binding
    }

    pub fn append(&mut self, change: Change) {
        // The change may be the deletion of a queue that something gathered names.
        self.flush_gathered();
        self.changes += 1;
        self.last_change_index = self.open.index;
        self.open.push(change);
    }

    /// Appends a change that no answer has to wait for.
    pub fn note(&mut self, change: Change) {
        self.open.push(change);
    }

    /// Appends a change for each slice of `ids`, in as many batches as that takes.
    pub fn append_sliced(&mut self, ids: IdSet, mut change: impl FnMut(IdSet) -> Change) {
        for slice in ids.into_slices(Change::MAX_IDS_BYTES) {
            if !slice.is_empty() {
                self.seal_if_large();
                self.append(change(slice));
            }
        }
    }

    /// Returns the index of the batch that decides whether the message exists.
    #[inline]
    pub fn append_message(
        &mut self,
        id: MessageId,
        message: &Message,
        queues: QueueIds,
    ) -> LogIndex {
        let (mut start, size) = (0, message.size_bytes());
        self.seal_if_large();
        while size - start > BATCH_BYTES {
            self.push_body(id, message, start..start + BATCH_BYTES, QueueIds::default());
            self.seal();
            start += BATCH_BYTES;
        }
        if self.stored_arrival != self.arrivals.latest() {
            self.stored_arrival = self.arrivals.latest();
            self.stored_arrival
                .inspect(|&(first, at)| self.open.push(Change::Arrived { first, at }));
        }
        let size_bytes = record_bytes(size, queues.len()) as u64;
        self.push_body(id, message, start..size, queues);

        let index = self.open.index;
        match self.unsynced.back_mut() {
            Some(batch) if batch.index == index => batch.size_bytes += size_bytes,
            _ => self.unsynced.push_back(Unsynced { index, first_message: id, size_bytes }),
        }
        self.unsynced_bytes += size_bytes;
        self.messages += 1;
        self.last_body_index = index;
        index
    }

    // What follows goes into the open batch and never seals it, so it is applied together with
    // whatever came just before. Some return that batch's index.

    #[inline]
    pub fn remove(
        &mut self,
        queue: QueueId,
        why: Removal,
        id: MessageId,
        size_bytes: u32,
    ) -> LogIndex {
        self.gathered.removed.entry((queue, why)).or_default().add(id, size_bytes);
        self.grow(size_of_val(&id))
    }

    pub fn mark(&mut self, queue: QueueId, mark: Mark, id: MessageId) -> LogIndex {
        self.gathered.marked.entry((queue, mark)).or_default().push(id);
        self.grow(size_of_val(&id))
    }

    pub fn time(&mut self, queue: QueueId, timer: Timer, entry: (Time, MessageId), now: Time) {
        self.gathered.timed.entry((queue, timer)).or_default().push(entry);
        self.gathered.now = self.gathered.now.max(now);
        self.grow(size_of_val(&entry));
    }

    pub fn remember(
        &mut self,
        queue: QueueId,
        id: DuplicateId,
        window: Window,
        now: Time,
    ) -> LogIndex {
        self.gathered.remembered.entry(queue).or_insert((window, Vec::new())).1.push(id);
        self.gathered.now = self.gathered.now.max(now);
        self.grow(size_of_val(&id))
    }

    pub fn set_entry(
        &mut self,
        service: ServiceId,
        key: Vec<u8>,
        value: Option<Vec<u8>>,
    ) -> LogIndex {
        let size_bytes = key.len() + value.as_ref().map_or(0, Vec::len) + 4;
        self.gathered.entries.entry(service).or_default().insert(key, value);
        self.grow(size_bytes)
    }

    pub fn index(&mut self, queue: QueueId, partition: u32, change: PartitionChange) -> LogIndex {
        let changes = self.gathered.indexed.entry((queue, partition)).or_default();
        if changes.last_mut().is_some_and(|last| last.absorb(&change)) {
            return self.grow(4);
        }
        let size_bytes = change.size_hint_bytes();
        changes.push(change);
        self.grow(size_bytes)
    }

    pub fn set_delayed_size(&mut self, queue: QueueId, size_bytes: u64) {
        self.gathered.delayed_sizes.insert(queue, size_bytes);
        self.grow(1);
    }

    pub fn withhold(&mut self, queue: QueueId, staging: StagingId, id: MessageId, size_bytes: u32) {
        self.gathered.withheld.entry((queue, staging)).or_default().add(id, size_bytes);
        self.grow(size_of_val(&id));
    }

    /// Makes the messages from `first` on wait for the open batch, which must not be empty.
    pub fn postpone_from(&mut self, first: MessageId) {
        let (index, mut size_bytes) = (self.open.index, 0);
        while let Some(later) = self.unsynced.pop_back_if(|batch| batch.first_message >= first) {
            size_bytes += later.size_bytes;
        }
        match self.unsynced.back_mut() {
            Some(batch) if batch.index == index => batch.size_bytes += size_bytes,
            _ => self.unsynced.push_back(Unsynced { index, first_message: first, size_bytes }),
        }
    }

    /// The index that a message waits for: 0 if it is durable already.
    #[inline]
    pub fn index_of(&self, id: MessageId) -> LogIndex {
        match self.unsynced.partition_point(|batch| batch.first_message <= id) {
            0 => LogIndex(0),
            later => self.unsynced[later - 1].index,
        }
    }

    pub fn count_as_own(&mut self, size_bytes: u64) {
        match self.own_unsynced.back_mut() {
            Some((index, bytes)) if *index == self.open.index => *bytes += size_bytes,
            _ => self.own_unsynced.push_back((self.open.index, size_bytes)),
        }
    }

    pub fn own_unsynced_bytes(&self) -> u64 {
        self.own_unsynced.iter().map(|batch| batch.1).sum()
    }

    pub fn mark_durable(&mut self, index: LogIndex) {
        self.tracer.mark_durable(index);
        while self.own_unsynced.pop_front_if(|batch| batch.0 <= index).is_some() {}
        while let Some(synced) = self.unsynced.pop_front_if(|batch| batch.index <= index) {
            self.unsynced_bytes -= synced.size_bytes;
        }
    }

    pub fn open_index(&self) -> LogIndex {
        self.open.index
    }

    pub fn last_body_index(&self) -> LogIndex {
        self.last_body_index
    }

    pub fn last_change_index(&self) -> LogIndex {
        self.last_change_index
    }

    pub fn has_open_records(&self) -> bool {
        self.open.size_bytes > 0
    }

    #[inline]
    pub fn is_large(&self) -> bool {
        self.open.size_bytes + self.tracer.pending_bytes() >= BATCH_BYTES
    }

    /// Call only between records that need not be applied together.
    #[inline]
    pub fn seal_if_large(&mut self) {
        if self.is_large() {
            self.flush_trail();
            self.seal();
        }
    }

    pub fn seal(&mut self) {
        if self.has_open_records() {
            self.flush_gathered();
            self.flush_trail();
            let next = Batch { index: self.open.index.next(), ..Batch::default() };
            self.sealed.push_back(std::mem::replace(&mut self.open, next));
        }
    }

    pub fn flush_trail(&mut self) {
        self.tracer.drain_into(&mut self.open);
    }

    pub fn take_sealed(&mut self) -> Option<Batch> {
        self.sealed.pop_front()
    }

    #[inline]
    fn push_body(
        &mut self,
        id: MessageId,
        message: &Message,
        part: std::ops::Range<usize>,
        queues: QueueIds,
    ) {
        self.open.size_bytes += record_bytes(part.len(), queues.len());
        let part = part.start as u32..part.end as u32;
        self.open.records.push(Record::Body(Body { id, message: message.clone(), part, queues }));
    }

    #[inline]
    fn grow(&mut self, size_bytes: usize) -> LogIndex {
        self.open.size_bytes += size_bytes;
        self.open.index
    }

    fn flush_gathered(&mut self) {
        self.gathered.drain(|change| self.open.push(change));
    }
}
