//! Compaction by key. First the chunks that are new are read, for the latest offset of each key.
//! Then all up to their end are swept in order, so a tombstone never goes before what it deletes.

use std::iter;

use hashbrown::HashMap;
use waybill_model::stream::{
    Chunk, Cleaned, Compaction, Entry, Unbundled, Unbundling, is_tombstone, key_of,
};
use waybill_model::{DuplicateId, IdSet, Message, MessageId, QueueIds, Removal, Time};

use super::UPKEEP_MILLIS;
use super::cursor::{Cursor, Step, is_visible, newest_of, unbundle};
use crate::load::Reader;
use crate::log::record_bytes;
use crate::queue::{Backing, Queue, Warm};
use crate::schedule::Wait;
use crate::{Context, Engine, QueueKey};

/// With so many keys, a round takes no further chunk.
const MAX_KEYS: usize = 200_000;

pub struct Cleaner {
    stream: QueueKey,
    partition: u32,
    /// Of a chunk.
    end: u64,
    /// By the hash of a key.
    latest: HashMap<u128, u64>,
    /// `None` once the keys are known.
    mapping: Option<Cursor>,
    swept: u64,
    kept: Kept,
    sifting: Option<Sifting>,
}

/// An entry whose records are being gone through, which may take many turns.
struct Sifting {
    id: MessageId,
    message: Message,
    records: Unbundling,
    /// The deltas of those that stay.
    kept: Vec<u32>,
}

/// What is left so far in the chunk that is being swept.
#[derive(Default)]
struct Kept {
    newest: Option<i64>,
    has_tombstones: bool,
}

impl Engine {
    /// Takes the first partition that is worth it.
    pub(super) fn plan_cleaning(&mut self, key: QueueKey) {
        let (queue, cx) = (&mut self.queues[key], &self.cx);
        let Some(rules) = queue.stream_rules().compaction else { return };
        let partitions = queue.stream_rules().partitions;
        let first = self.random.u32(..partitions);
        for partition in (first..partitions).chain(0..first) {
            match queue.dirt_of(partition, rules, cx) {
                Err(later) => {
                    later.into_iter().for_each(|at| queue.stream_mut().ask_for_upkeep(at))
                }
                Ok(_) if self.streams.cleaner.is_some() => {
                    return queue.stream_mut().ask_for_upkeep(cx.now.plus_millis(UPKEEP_MILLIS));
                }
                Ok((from, end)) => {
                    let (latest, kept, mapping) =
                        (HashMap::new(), Kept::default(), Some(Cursor::new(partition, from)));
                    self.streams.cleaner = Some(Cleaner {
                        stream: key,
                        partition,
                        end,
                        latest,
                        mapping,
                        swept: 0,
                        kept,
                        sifting: None,
                    });
                }
            }
        }
    }

    /// For a stream that is going, or has other rules.
    pub(super) fn stop_cleaning(&mut self, key: QueueKey) {
        self.streams.cleaner.take_if(|cleaner| cleaner.stream == key);
    }

    pub(super) fn clean(&mut self, key: QueueKey) {
        let Some(mut cleaner) = self.streams.cleaner.take_if(|cleaner| cleaner.stream == key)
        else {
            return;
        };
        if self.map_keys(&mut cleaner) && self.sweep(&mut cleaner) {
            // Its other partitions may be waiting.
            self.queues[key]
                .stream_mut()
                .ask_for_upkeep(self.cx.now.plus_millis(UPKEEP_MILLIS / 20));
        } else {
            self.streams.cleaner = Some(cleaner);
        }
    }

    /// Returns whether it is done.
    fn map_keys(&mut self, cleaner: &mut Cleaner) -> bool {
        let (queue, cx) = (&mut self.queues[cleaner.stream], &mut self.cx);
        while let Some(cursor) = &mut cleaner.mapping {
            match cursor.step(queue, cleaner.end, cx) {
                Step::Record(record) => {
                    cleaner.latest.extend(
                        key_and_kind(&record.message, cx).map(|(key, _)| (key, record.offset)),
                    );
                    if cleaner.latest.len() == MAX_KEYS {
                        let chunk =
                            queue.partition(cleaner.partition).chunks_from(record.offset).next();
                        cleaner.end = chunk.map_or(cleaner.end, |chunk| chunk.end.min(cleaner.end));
                    }
                    cx.spend_work(1);
                }
                Step::End => cleaner.mapping = None,
                Step::Unfinished => return false,
                Step::Cold(entry) => {
                    queue.ask_for(cleaner.stream, cleaner.partition, entry, &mut self.loads);
                    return false;
                }
            }
        }
        true
    }

    /// Returns whether it is done.
    fn sweep(&mut self, cleaner: &mut Cleaner) -> bool {
        let (key, number) = (cleaner.stream, cleaner.partition);
        while self.cx.has_work_left() {
            let queue = &mut self.queues[key];
            let partition = queue.partition(number);
            let from = cleaner.swept.max(partition.bounds().start);
            let Some(chunk) =
                partition.chunks_from(from).next().filter(|it| it.end <= cleaner.end).cloned()
            else {
                return true;
            };
            // What a trim has left in front of the start goes too, or it would count as being there.
            if let Some(entry) = chunk.iter_from(cleaner.swept).next() {
                let begun = cleaner.sifting.take().filter(|it| it.id == entry.id);
                let Some(mut sifting) =
                    begun.or_else(|| queue.begin_sifting(number, entry, &mut self.cx))
                else {
                    queue.ask_for(key, number, entry, &mut self.loads);
                    return false;
                };
                if !cleaner.sift(&mut sifting, entry, &chunk, queue, &mut self.cx) {
                    cleaner.sifting = Some(sifting);
                    return false;
                }
                if let Err(wait) = self.sweep_entry(cleaner, &chunk, entry, &sifting) {
                    cleaner.sifting = Some(sifting);
                    self.schedule.wait(wait, key, Reader::Consumers);
                    return false;
                }
                cleaner.swept = entry.end();
                if chunk.iter_from(entry.end()).next().is_some() {
                    continue;
                }
            }
            cleaner.swept = chunk.end;
            self.queues[key].mark_cleaned(
                number,
                chunk.first,
                std::mem::take(&mut cleaner.kept),
                &mut self.cx,
            );
            self.cx.log.seal_if_large();
        }
        false
    }

    /// If it has to wait, nothing is done.
    fn sweep_entry(
        &mut self,
        cleaner: &mut Cleaner,
        chunk: &Chunk,
        entry: Entry,
        Sifting { message, kept, .. }: &Sifting,
    ) -> Result<(), Wait> {
        let cx = &mut self.cx;
        let records = message.bundle().map_or(1, |bundle| bundle.records as usize);
        cx.spend_work(1);
        if kept.len() == records {
            cleaner.kept.newest = cleaner.kept.newest.max(Some(newest_of(message)));
            return Ok(());
        }

        let thinned = cx
            .formats
            .of(message)
            .ok()
            .filter(|_| !kept.is_empty())
            .map(|it| it.thin(message, kept));
        let mut replacement = None;
        if let Some(thinned) = &thinned {
            self.route.lead_to(cleaner.stream, &self.queues);
            self.may_move(thinned, true)?;
            cleaner.kept.newest = cleaner.kept.newest.max(Some(newest_of(thinned)));
            replacement =
                Some(self.queues[cleaner.stream].store_thinned(entry, thinned, &mut self.cx));
        }
        let (queue, cx) = (&mut self.queues[cleaner.stream], &mut self.cx);
        let mut chunk =
            chunk.rewritten(|other| if other == entry { replacement } else { Some(other) });
        let size_bytes = message.body().len() as u64;
        chunk.records = chunk.records.saturating_sub((records - kept.len()) as u64);
        chunk.size_bytes = chunk.size_bytes.saturating_sub(size_bytes)
            + thinned.map_or(0, |it| it.body().len() as u64);
        queue.replace_chunk(cleaner.partition, chunk, Removal::Compacted, cx);
        let why = replacement.is_none().then_some(Removal::Compacted);
        queue.remove_entries(&IdSet::from_iter([entry.id]), size_bytes, why, cx);
        Ok(())
    }
}

impl Cleaner {
    /// Returns whether it has been through all of them.
    fn sift(
        &mut self,
        sifting: &mut Sifting,
        entry: Entry,
        chunk: &Chunk,
        queue: &Queue,
        cx: &mut Context,
    ) -> bool {
        let tombstone_millis =
            queue.stream_rules().compaction.map_or(u64::MAX, |it| it.tombstone_millis);
        let keeps_tombstones =
            chunk.cleaned.is_none_or(|it| cx.now < it.at.plus_millis(tombstone_millis));
        let start = queue.partition(self.partition).bounds().start;
        while cx.has_work_left() {
            let Some(Unbundled { delta, message, .. }) = sifting.records.next() else {
                return true;
            };
            let offset = entry.offset + u64::from(delta);
            let is_kept = offset >= start
                && key_and_kind(&message, cx).is_none_or(|(key, is_tombstone)| {
                    let is_latest = self.latest.get(&key).is_none_or(|&at| at <= offset);
                    self.kept.has_tombstones |= is_latest && is_tombstone && keeps_tombstones;
                    is_latest && (keeps_tombstones || !is_tombstone)
                });
            sifting.kept.extend(is_kept.then_some(delta));
            cx.spend_work(1 + (message.size_bytes() >> 12));
        }
        false
    }
}

impl Queue {
    /// `None` if the entry is cold.
    fn begin_sifting(&mut self, partition: u32, entry: Entry, cx: &mut Context) -> Option<Sifting> {
        let message = self.take_entry(entry, cx)?;
        let records: Unbundling = match message.bundle() {
            _ if !is_visible(self.partition(partition), entry, &message, cx) => {
                Box::new(iter::empty())
            }
            None => Box::new(iter::once(Unbundled {
                delta: 0,
                timestamp: newest_of(&message),
                message: message.clone(),
            })),
            Some(_) => unbundle(&message, cx.formats),
        };
        Some(Sifting { id: entry.id, message, records: Box::new(records.fuse()), kept: Vec::new() })
    }

    /// The offsets whose keys a round would go by, or else when to look again if nothing changes.
    fn dirt_of(
        &self,
        number: u32,
        rules: Compaction,
        cx: &Context,
    ) -> Result<(u64, u64), Option<Time>> {
        let partition = self.partition(number);
        let bounds = partition.bounds();
        let limit = bounds.stable.min(partition.forwarded().unwrap_or(u64::MAX));
        let (mut dirty, mut end, mut later) = (None, 0, Vec::new());
        let (mut dirty_bytes, mut all_bytes) = (0, 0);
        for chunk in partition.chunks_from(bounds.start).take_while(|chunk| chunk.end <= limit) {
            let mut ripe_at = chunk.extended_at.plus_millis(rules.min_lag_millis);
            if chunk.end == bounds.end && self.takes_more(number, chunk, cx) {
                ripe_at = ripe_at.max(chunk.opened_at.plus_millis(self.chunk_bounds(number).1));
            }
            match chunk.cleaned {
                None if ripe_at > cx.now => {
                    later.push(ripe_at);
                    break;
                }
                None => {
                    (dirty, dirty_bytes) = (dirty.or(Some(chunk)), dirty_bytes + chunk.size_bytes)
                }
                Some(cleaned) => later.extend(
                    cleaned.has_tombstones.then(|| cleaned.at.plus_millis(rules.tombstone_millis)),
                ),
            }
            (end, all_bytes) = (chunk.end, all_bytes + chunk.size_bytes);
        }
        later.extend(
            dirty.zip(rules.max_lag_millis).map(|(chunk, lag)| chunk.opened_at.plus_millis(lag)),
        );
        let later = later.into_iter().min();
        let is_worth_it =
            dirty.is_some() && dirty_bytes as f64 >= rules.dirty_ratio * all_bytes as f64;
        match is_worth_it || later.is_some_and(|at| at <= cx.now) {
            true => Ok((dirty.map_or(end, |chunk| chunk.first), end)),
            false => Err(later),
        }
    }

    fn store_thinned(&mut self, original: Entry, message: &Message, cx: &mut Context) -> Entry {
        let (id, size_bytes) = (cx.log.mint_message_id(), record_bytes(message.size_bytes(), 1));
        cx.log.append_message(id, message, QueueIds::One(self.stream_id()));
        cx.log.count_as_own(size_bytes as u64);
        cx.memory.spend_disk(size_bytes);
        let warm = Warm { message: message.clone(), backing: Backing::Journal };
        self.backlog.store.push(id, warm, false, &mut cx.memory);
        self.accounts.enter(true, message.body().len() as u32);
        Entry { id, ..original }
    }

    fn mark_cleaned(&mut self, partition: u32, first: u64, kept: Kept, cx: &mut Context) {
        let Some(old) =
            self.partition(partition).chunks_from(first).next().filter(|it| it.first == first)
        else {
            return;
        };
        let (mut chunk, at) =
            (old.rewritten(Some), old.cleaned.map_or(cx.now, |cleaned| cleaned.at));
        chunk.cleaned = Some(Cleaned { at, has_tombstones: kept.has_tombstones });
        chunk.newest = kept.newest.unwrap_or(chunk.newest);
        if chunk != *old {
            self.replace_chunk(partition, chunk, Removal::Compacted, cx);
        }
    }
}

/// The hash of its key, if it has one, and whether it is a tombstone.
fn key_and_kind(record: &Message, cx: &Context) -> Option<(u128, bool)> {
    let view = cx.formats.read_head(record).ok()?;
    Some((DuplicateId::of(&key_of(record, &view)?).0, is_tombstone(&view)))
}
