//! Going through a partition record by record, and bringing cold entries into memory.

use std::collections::VecDeque;

use waybill_model::stream::{Entry, Partition, Unbundled, Unbundling};
use waybill_model::{Formats, Message, MessageId};

use crate::load::{Loads, Reader};
use crate::queue::Queue;
use crate::{Context, QueueKey};

/// How many entries a cursor looks up at once.
const LOOKUP_ENTRIES: usize = 64;
const MAX_LOAD_ENTRIES: u64 = 4096;

/// It sees only what is committed and has not expired.
pub struct Cursor {
    pub partition: u32,
    /// All records before this have been passed.
    pub next: u64,
    /// Records are skipped until one has at least this timestamp.
    pub not_before: Option<i64>,
    ahead: VecDeque<Entry>,
    bundle: Option<(Entry, Unbundling)>,
    /// What has been put back.
    held: Option<Record>,
}

pub struct Record {
    pub offset: u64,
    /// Its entry's, which the records of a bundle share.
    pub id: MessageId,
    pub is_from_bundle: bool,
    pub message: Message,
}

pub enum Step {
    Record(Record),
    End,
    /// An entry has to be read first. Pass this to [`Queue::ask_for`].
    Cold(Entry),
    /// The turn has ended before the search did.
    Unfinished,
}

impl Cursor {
    pub fn new(partition: u32, next: u64) -> Self {
        Self { partition, next, not_before: None, ahead: VecDeque::new(), bundle: None, held: None }
    }

    /// The next step gives it again.
    pub fn put_back(&mut self, record: Record) {
        self.next = record.offset;
        self.held = Some(record);
    }

    /// Goes no further than `end`, which lies between entries.
    pub fn step(&mut self, queue: &mut Queue, end: u64, cx: &mut Context) -> Step {
        let bounds = queue.partition(self.partition).bounds();
        let end = end.min(bounds.stable);
        self.next = self.next.max(bounds.start);
        while cx.has_work_left() {
            let found = match self.held.take() {
                Some(record) => Ok((record, i64::MAX)),
                None => self.find(queue, end, cx),
            };
            let (record, timestamp) = match found {
                Ok(found) => found,
                Err(step) => return step,
            };
            if record.offset >= self.next
                && self.not_before.is_none_or(|millis| timestamp >= millis)
            {
                (self.next, self.not_before) = (record.offset + 1, None);
                return Step::Record(record);
            }
            cx.spend_work(1);
        }
        Step::Unfinished
    }

    /// The next record, which may lie before `next`, and its timestamp.
    fn find(
        &mut self,
        queue: &mut Queue,
        end: u64,
        cx: &mut Context,
    ) -> Result<(Record, i64), Step> {
        while cx.has_work_left() {
            if let Some((entry, records)) = &mut self.bundle {
                if let Some(Unbundled { delta, timestamp, message }) = records.next() {
                    cx.spend_work(message.size_bytes() >> 12);
                    let offset = entry.offset + u64::from(delta);
                    return Ok((
                        Record { offset, id: entry.id, is_from_bundle: true, message },
                        timestamp,
                    ));
                }
                self.next = self.next.max(entry.end());
                self.bundle = None;
            }
            let entry = self.entry(queue, end).ok_or(Step::End)?;
            let message = queue.take_entry(entry, cx).ok_or(Step::Cold(entry))?;
            self.ahead.pop_front();
            let newest = newest_of(&message);
            if !is_visible(queue.partition(self.partition), entry, &message, cx)
                || self.not_before.is_some_and(|millis| newest < millis)
            {
                self.next = entry.end();
                cx.spend_work(1);
            } else if message.bundle().is_some() {
                self.bundle = Some((entry, unbundle(&message, cx.formats)));
            } else {
                let Entry { offset, id, .. } = entry;
                return Ok((Record { offset, id, is_from_bundle: false, message }, newest));
            }
        }
        Err(Step::Unfinished)
    }

    /// The next entry that begins before `end`.
    fn entry(&mut self, queue: &Queue, end: u64) -> Option<Entry> {
        while self.ahead.pop_front_if(|entry| entry.end() <= self.next).is_some() {}
        // What retention or compaction has removed since is no longer in the store.
        if self.ahead.front().is_none_or(|entry| !queue.backlog.store.contains(entry.id)) {
            let partition = queue.partition(self.partition);
            if let Some(millis) = self.not_before {
                self.next = partition.skip_older(self.next, millis).min(end).max(self.next);
            }
            self.ahead = partition.entries_from(self.next).take(LOOKUP_ENTRIES).collect();
        }
        // A trim can put the start, and so `end`, inside an entry that is still undecided.
        let entry = self.ahead.front().copied().filter(|entry| entry.offset.max(self.next) < end);
        if entry.is_none() {
            self.next = self.next.max(end);
        }
        entry
    }
}

impl Queue {
    /// `None` if it is cold. One that was read for this is not kept.
    pub(super) fn take_entry(&mut self, entry: Entry, cx: &mut Context) -> Option<Message> {
        let message = self.backlog.store.get(entry.id)?.message.clone();
        self.backlog.store.cool_if_recalled(entry.id, &mut cx.memory);
        Some(message)
    }

    pub(super) fn ask_for(
        &mut self,
        key: QueueKey,
        partition: u32,
        entry: Entry,
        loads: &mut Loads,
    ) {
        loads.want(key, self, Reader::Stream { partition, offset: entry.offset }, entry.id);
    }

    /// The cold entries at which loads of `block_bytes` each would begin, to cover so many blocks.
    pub(super) fn blocks_ahead(
        &self,
        partition: u32,
        offset: u64,
        blocks: usize,
        block_bytes: usize,
    ) -> Vec<Entry> {
        let partition = self.partition(partition);
        let per_block = entries_in(partition, offset, block_bytes).max(1);
        let firsts = partition.entries_from(offset).step_by(per_block).take(blocks);
        firsts.filter(|entry| self.backlog.store.is_cold(entry.id)).collect()
    }

    /// The entry at `offset` and about `max_bytes` of those after it, in the order of their ids.
    pub fn entries_to_load(&self, partition: u32, offset: u64, max_bytes: usize) -> Vec<MessageId> {
        let partition = self.partition(partition);
        let entries =
            partition.entries_from(offset).take(entries_in(partition, offset, max_bytes) + 1);
        let mut ids: Vec<_> = entries.map(|entry| entry.id).collect();
        // A commit or a compaction puts ids out of order, and the one that is needed must not be cut off.
        let first = ids.first().copied();
        ids.retain(|&id| Some(id) >= first);
        ids.sort_unstable();
        ids
    }
}

/// About how many of the entries from `offset` on fit into that size.
fn entries_in(partition: &Partition, offset: u64, size_bytes: usize) -> usize {
    let Some(chunk) = partition.chunks_from(offset).next() else { return 0 };
    let count = size_bytes as u64 * u64::from(chunk.entries) / chunk.size_bytes.max(1);
    count.min(MAX_LOAD_ENTRIES) as usize
}

pub fn is_visible(partition: &Partition, entry: Entry, message: &Message, cx: &Context) -> bool {
    let writer = message.bundle().and_then(|bundle| bundle.writer);
    !has_expired(message, cx)
        && !writer.is_some_and(|writer| partition.is_aborted(writer, entry.offset))
}

pub fn has_expired(message: &Message, cx: &Context) -> bool {
    message.has_options() && message.envelope().expires.is_some_and(|last| last < cx.now)
}

pub fn newest_of(message: &Message) -> i64 {
    message.bundle().map_or_else(|| message.arrived().0 as i64, |bundle| bundle.newest)
}

pub fn unbundle(message: &Message, formats: Formats) -> Unbundling {
    formats.of(message).expect("a bundle is in a format that this program wrote").unbundle(message)
}
