//! Putting a message into the queues on its route, whoever sends it, and whether there is room to.

use waybill_model::survey::{Manner, Receipt};
use waybill_model::trail::{Deed, Way};
use waybill_model::{Envelope, LogIndex, Message, MessageId};

use crate::log::record_bytes;
use crate::queue::{Backing, Entry, Queue, Warm};
use crate::schedule::{Schedule, Wait};
use crate::{ConnectionKey, Context, Engine, QueueKey};

/// Moving messages waits while this much is on its way to the disk, as publishers do.
const MAX_UNSYNCED_BYTES: u64 = 4 << 20;

/// Who puts a message into its queues.
#[derive(Clone, Copy)]
pub struct Sender {
    pub connection: Option<ConnectionKey>,
    pub receipt: Receipt,
    pub way: Way,
    /// The id that the message has had until now.
    pub former: Option<MessageId>,
}

impl Sender {
    pub const BROKER: Self =
        Self { connection: None, receipt: Receipt::NotNeeded, way: Way::Published, former: None };

    pub fn passing_on(former: MessageId, way: Way) -> Self {
        Self { way, former: Some(former), ..Self::BROKER }
    }

    #[inline]
    pub fn client(connection: ConnectionKey, receipt: Receipt) -> Self {
        Self { connection: Some(connection), receipt, ..Self::BROKER }
    }
}

impl Engine {
    /// Whether all the queues on its route can store it.
    #[inline]
    pub(crate) fn has_room_for(&self, message: &Message) -> bool {
        self.fits_on_disk(message, self.cx.memory.disk_room.new_bytes)
            && self.fits_in_memory(message)
    }

    /// Whether the broker may write a message of its own accord now. One that goes from memory to a
    /// single queue takes no more of it than before.
    pub(crate) fn may_move(&self, message: &Message, was_journaled: bool) -> Result<(), Wait> {
        let needs_no_memory = !was_journaled && self.route.queues.len() == 1;
        let has_room = self.fits_on_disk(message, self.cx.memory.disk_room.moved_bytes)
            && (needs_no_memory || self.fits_in_memory(message));
        match has_room {
            false => Err(Wait::ForRoom),
            true if self.is_ahead_of_disk(message) => Err(Wait::ForDisk),
            true => Ok(()),
        }
    }

    /// Moves and commits have a window of their own, so that publishers cannot crowd them out.
    pub(crate) fn is_ahead_of_disk(&self, message: &Message) -> bool {
        let window_bytes = MAX_UNSYNCED_BYTES.min(self.cx.memory.limit_bytes as u64 / 4);
        // A load has waited behind the spills already. If what it brought had to wait again, it
        // would be spilled again, and two queues could hold each other up for ever.
        (self.is_behind_with_spilling() && !self.loads.has_just_ended)
            || ((message.is_persistent() || !self.streams.by_id.is_empty())
                && self.cx.log.own_unsynced_bytes() > window_bytes)
    }

    #[inline]
    pub(crate) fn fits_on_disk(&self, message: &Message, room_bytes: u64) -> bool {
        let journaled = self.route.journaling(message.is_persistent()).len();
        journaled == 0 || room_bytes >= record_bytes(message.size_bytes(), journaled) as u64
    }

    #[inline]
    fn fits_in_memory(&self, message: &Message) -> bool {
        self.route.journaling(message.is_persistent()).len() == self.route.queues.len()
            || self.cx.memory.can_hold_transient()
    }

    /// Enqueues a message that the caller is about to remove from where it was. If that takes a
    /// record, the message is not seen in its new place before the record is durable.
    pub(crate) fn enqueue_moved(&mut self, message: Message, sender: Sender, was_journaled: bool) {
        // Queues that pass messages to each other must not keep the engine to themselves.
        let id = self
            .store_own(message, sender, |key, queue, entry, cx, schedule| {
                queue.admit(&entry, cx);
                schedule.put_off(key);
            })
            .0;
        if was_journaled {
            self.cx.log.postpone_from(id);
        }
    }

    /// Stores a message that no publisher's window accounts for. Even a transient one is not seen
    /// before the earlier ones are durable, as it may stem from a commit that is not.
    pub(crate) fn store_own(
        &mut self,
        message: Message,
        sender: Sender,
        stored: impl FnMut(QueueKey, &mut Queue, Entry, &mut Context, &mut Schedule),
    ) -> (MessageId, LogIndex) {
        let (envelope, before_bytes) = (message.envelope(), self.cx.log.unsynced_bytes);
        self.cx.spend_work(self.route.queues.len());
        let result = self.store(message, &envelope, sender, true, stored);
        self.cx.log.count_as_own(self.cx.log.unsynced_bytes - before_bytes);
        result
    }

    /// Gives a message an id, and journals it if a queue on its route needs that. Returns the id,
    /// and the index that makes the message safe: 0 if it is not journaled.
    #[inline(always)]
    pub(crate) fn record(
        &mut self,
        message: &Message,
        is_persistent: bool,
    ) -> (MessageId, LogIndex) {
        let (journaling, cx) = (self.route.journaling(is_persistent), &mut self.cx);
        let id = cx.log.mint_message_id();
        cx.log.arrivals.note(id, cx.now);
        self.copies_this_input += self.route.queues.len();
        if journaling.is_empty() {
            return (id, LogIndex(0));
        }
        cx.memory.spend_disk(record_bytes(message.size_bytes(), journaling.len()));
        (id, cx.log.append_message(id, message, journaling.clone()))
    }

    /// [Records](Self::record) a message, and puts it in the store of each queue on its route.
    #[inline(always)]
    pub(crate) fn store(
        &mut self,
        message: Message,
        envelope: &Envelope,
        sender: Sender,
        awaits_sync: bool,
        mut stored: impl FnMut(QueueKey, &mut Queue, Entry, &mut Context, &mut Schedule),
    ) -> (MessageId, LogIndex) {
        let (id, after) = self.record(&message, envelope.persistent);
        let (route, cx, is_journaled) = (&self.route, &mut self.cx, after > LogIndex(0));
        let mut connection = sender.connection.map(|key| &mut self.connections[key]);
        let (way, since) = (sender.way, sender.former.map_or(0, |former| id.0 - former.0));
        let manner = Manner {
            receipt: sender.receipt,
            is_persistent: envelope.persistent,
            has_duplicate_id: envelope.duplicate_id.is_some(),
            has_group: envelope.group.is_some(),
        };
        // `repeat_n` hands out the original last, which saves the usual single queue a clone.
        let copies = std::iter::repeat_n(message, route.queues.len());
        for (&key, message) in route.queues.iter().zip(copies) {
            let queue = &mut self.queues[key];
            let journaled = queue.journals(envelope.persistent);
            if queue.begin_step(journaled, cx) {
                let tracer = &mut cx.log.tracer;
                if !is_journaled {
                    tracer.add_head(id, &message);
                }
                let by =
                    connection.as_mut().map(|it| tracer.name_client(&mut it.mention, &it.client));
                tracer.add(
                    &mut queue.mention,
                    id,
                    Deed::Entered { by, way, since, journaled },
                    cx.now,
                );
            }
            let warm =
                Warm { message, backing: Backing::new(journaled, awaits_sync || is_journaled) };
            // A delayed message was noted as it came, and an operator who moves one is not its publisher.
            if way != Way::FellDue {
                let publisher = connection.as_ref().filter(|_| way != Way::MovedInTransaction);
                queue.habits.note_messages(1, manner, publisher.map(|it| &it.client), cx.now);
            }
            let entry = queue.receive(id, warm, envelope, cx);
            stored(key, queue, entry, cx, &mut self.schedule);
        }
        (id, after)
    }
}
