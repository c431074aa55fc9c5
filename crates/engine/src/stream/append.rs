//! Entries joining a partition, and the transactions of those who write bundles.

use waybill_model::stream::{Bundle, Chunk, Entry, PartitionChange, key_of, partition_of};
use waybill_model::survey::Receipt;
use waybill_model::{Error, LogIndex, Message, MessageId, WriterId};

use super::UPKEEP_MILLIS;
use crate::arguments::stream::{MAX_CHUNK_BYTES, MAX_CHUNK_MILLIS};
use crate::enqueue::Sender;
use crate::queue::Queue;
use crate::{ChannelKey, Context, Engine};

/// With [`StreamRules::chunk_bytes`](waybill_model::stream::StreamRules), what bounds a search.
const MAX_CHUNK_ENTRIES: u32 = 1024;
const CHUNKS_PER_DOUBLING: usize = 512;

impl Queue {
    /// What the index needs to know of a message. One that is no bundle is like a bundle of one.
    #[inline(never)]
    pub fn placement_of(&mut self, message: &Message, cx: &Context) -> Box<Bundle> {
        let (partitions, stream) = (self.stream_rules().partitions, self.stream_mut());
        if let Some(bundle) = message.bundle() {
            // An operator can move one here from a salvage.
            return Box::new(Bundle { partition: bundle.partition % partitions, ..bundle });
        }
        let by_key = || {
            let view = cx.formats.read_head(message).ok()?;
            Some(partition_of(&key_of(message, &view)?, partitions))
        };
        let partition = if partitions == 1 { Some(0) } else { by_key() }.unwrap_or_else(|| {
            stream.unkeyed = (stream.unkeyed + 1) % partitions;
            stream.unkeyed
        });
        let newest = message.arrived().0 as i64;
        Box::new(Bundle { partition, span: 1, records: 1, newest, writer: None })
    }

    /// Whether somebody is about to read a new entry, so that it is worth keeping in memory.
    pub fn is_followed(&self, cx: &Context) -> bool {
        let stream = self.stream();
        !self.consumers.is_empty()
            || !stream.reads.is_empty()
            || cx.now < stream.last_read.plus_millis(UPKEEP_MILLIS)
            || self.stream_rules().forwarding.is_some()
    }

    #[inline(never)]
    pub fn append(&mut self, id: MessageId, size_bytes: u32, placement: &Bundle, cx: &mut Context) {
        let Bundle { partition: number, span, records, newest, .. } = *placement;
        let partition = self.partition(number);
        let entry = Entry { offset: partition.end(), span, id };
        let joins = partition.last_chunk().is_some_and(|last| {
            self.takes_more(number, last, cx) && last.end > partition.bounds().start
        });
        let piece = Chunk::of(entry, records, size_bytes, newest, cx.now);
        self.index(number, PartitionChange::Appended { piece, joins }, cx);
    }

    /// For a partition's last chunk.
    pub(super) fn takes_more(&self, partition: u32, chunk: &Chunk, cx: &Context) -> bool {
        let (max_bytes, max_millis) = self.chunk_bounds(partition);
        !chunk.is_closed
            && chunk.entries < MAX_CHUNK_ENTRIES
            && chunk.size_bytes < max_bytes
            && cx.now < chunk.opened_at.plus_millis(max_millis)
    }

    /// In bytes and milliseconds. Each chunk takes memory, so small ones grow once there are many.
    pub(super) fn chunk_bounds(&self, partition: u32) -> (u64, u64) {
        let (rules, count) = (self.stream_rules(), self.partition(partition).chunk_count());
        let scaled = |bound: u64, most: u64| {
            (bound.max(1) << (count / CHUNKS_PER_DOUBLING).min(32)).min(most)
        };
        (scaled(rules.chunk_bytes, MAX_CHUNK_BYTES), scaled(rules.chunk_millis, MAX_CHUNK_MILLIS))
    }
}

impl Engine {
    /// Returns the bundle's offset, and the index at which it is durable.
    pub(crate) fn append_bundle(
        &mut self,
        channel: ChannelKey,
        message: Message,
        receipt: Receipt,
    ) -> Result<(u64, LogIndex), Error> {
        self.route_from(channel, &message)?;
        let has_partition = |(key, bundle): &(_, Bundle)| {
            let stream = self.queues[*key].stream.as_ref();
            stream.is_some_and(|stream| (bundle.partition as usize) < stream.partitions.len())
        };
        let found = self.route.queues.first().copied().zip(message.bundle()).filter(has_partition);
        let Some((key, Bundle { partition, records, writer, .. })) = found else {
            let name = String::from_utf8_lossy(message.routing_key());
            return Err(Error::NotFound(self.resource("stream", &name)));
        };
        let (records, is_confirmed) = (u64::from(records), receipt != Receipt::None);
        self.cx.traffic.published += records;
        if !self.has_room_for(&message) {
            self.cx.traffic.refused += records;
            return Err(Error::DiskFull);
        }
        self.cx.traffic.confirmed += if is_confirmed { records } else { 0 };
        let channel = &mut self.channels[channel];
        channel.published += records;
        channel.confirms |= is_confirmed;
        channel.transacts |= writer.is_some();

        let (first, envelope) = (self.queues[key].partition(partition).end(), message.envelope());
        let sender = Sender::client(channel.connection, receipt);
        let (_, after) =
            self.store(message, &envelope, sender, false, |key, queue, entry, cx, schedule| {
                queue.admit(&entry, cx);
                schedule.add(key, queue);
            });
        if let Some(writer) = writer
            && self.streams.writers.entry(writer).or_default().insert((key, partition))
        {
            self.queues[key].index(
                partition,
                PartitionChange::Began { writer, first },
                &mut self.cx,
            );
        }
        Ok((first, after))
    }

    /// Nothing in here seals the batch. Returns the index at which the decision is durable.
    pub(crate) fn conclude_writer(&mut self, writer: WriterId, commits: bool) -> LogIndex {
        let mut after = LogIndex(0);
        for (key, number) in self.streams.writers.remove(&writer).unwrap_or_default() {
            let Some(queue) = self.queues.get_mut(key) else { continue };
            let partition = queue.partition(number);
            let (first, end) = (partition.open_transactions()[&writer], partition.end());
            let change = match commits {
                true => PartitionChange::Committed(writer),
                false => PartitionChange::Aborted { writer, first, end },
            };
            after = queue.index(number, change, &mut self.cx);
            queue.stream_mut().concluded_by = after;
            self.schedule.add(key, queue);
        }
        after
    }
}
