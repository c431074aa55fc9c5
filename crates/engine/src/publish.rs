//! A message's way in: route it, see which of its queues take it, journal it, queue it.

use waybill_model::{Envelope, Error, Event, LogIndex, Message, MessageId, Reason, Removal};

use crate::arguments::Overflow;
use crate::log::record_bytes;
use crate::queue::{Entry, Queue, Warm};
use crate::schedule::Schedule;
use crate::{ChannelKey, Context, Engine, QueueKey};

/// Moving messages waits while this much is on its way to the disk, as publishers do.
const MAX_UNSYNCED_BYTES: u64 = 4 << 20;

/// What became of a message in the queues that did not take it.
#[derive(Default)]
struct Screening {
    full: Vec<QueueKey>,
    /// Some queue has it already, or will at this index.
    repeat_of: Option<LogIndex>,
}

impl Engine {
    #[inline]
    pub(crate) fn publish(
        &mut self,
        channel: ChannelKey,
        message: Message,
        mandatory: bool,
        confirm: bool,
    ) -> Result<(), Error> {
        self.route_from(channel, &message)?;
        let envelope = message.envelope();
        if self.route.may_refuse || envelope.duplicate_id.is_some() {
            return self.publish_screened(channel, message, mandatory, confirm);
        }
        let after = if self.route.queues.is_empty() {
            self.count_unroutable(message, mandatory.then_some(channel))
        } else if self.has_room_for(&message) {
            self.enqueue(message, &envelope, false).1
        } else {
            return self.refuse_for_space(channel, confirm);
        };
        self.accept(channel, after, confirm);
        Ok(())
    }

    /// The longer way, for a message that some of its queues may not take.
    fn publish_screened(
        &mut self,
        channel: ChannelKey,
        message: Message,
        mandatory: bool,
        confirm: bool,
    ) -> Result<(), Error> {
        let size_bytes = message.body().len() as u64;
        if self.route.may_refuse
            && self.route.queues.iter().any(|&key| self.queues[key].refuses(size_bytes))
        {
            // Deliveries are put off, and they may make room.
            self.run_queues();
            self.route_from(channel, &message)?;
        }
        if self.route.queues.is_empty() {
            let after = self.count_unroutable(message, mandatory.then_some(channel));
            self.accept(channel, after, confirm);
            return Ok(());
        }
        let envelope = message.envelope();
        let Screening { full, repeat_of } = self.screen(&envelope, size_bytes);
        let is_taken = !self.route.queues.is_empty();
        if is_taken && !self.has_room_for(&message) {
            return self.refuse_for_space(channel, confirm);
        }
        let mut after = repeat_of.unwrap_or_default();
        if is_taken {
            after = after.max(self.enqueue(message.clone(), &envelope, false).1);
        }
        self.accept(channel, after, confirm && full.is_empty());
        if full.is_empty() {
            return Ok(());
        }

        full.into_iter().for_each(|key| self.turn_away(key, &message));
        let to = &mut self.channels[channel].address;
        if confirm {
            self.outbox.send(to, after, Event::Refused { channel: to.channel });
        } else if mandatory && !is_taken && repeat_of.is_none() {
            self.outbox.send(to, after, Event::Returned { channel: to.channel, message });
        }
        Ok(())
    }

    /// Takes the queues that have seen the message, and those that are full, off its route.
    fn screen(&mut self, envelope: &Envelope, size_bytes: u64) -> Screening {
        let (mut screening, routed) = (Screening::default(), self.route.queues.len());
        self.route.queues.retain(|&key| {
            let queue = &mut self.queues[key];
            let journaled = envelope.persistent && queue.durable_id.is_some();
            if envelope
                .duplicate_id
                .is_some_and(|id| queue.duplicates.has_seen(id, journaled, self.cx.now))
            {
                queue.duplicates.repeats += 1;
                screening.repeat_of = screening.repeat_of.max(Some(queue.duplicates.stored_by));
                return false;
            }
            let is_full = queue.refuses(size_bytes);
            screening.full.extend(is_full.then_some(key));
            !is_full
        });
        if self.route.queues.len() < routed {
            self.route.note_changed(&self.queues);
        }
        screening
    }

    fn turn_away(&mut self, key: QueueKey, message: &Message) {
        let why = match self.queues[key].rules.overflow {
            Overflow::RefuseAndDeadLetter => {
                self.dead_letter(key, message, false, Reason::Overflow)
            }
            Overflow::Refuse | Overflow::DropHead => None,
        };
        let queue = &mut self.queues[key];
        queue.accounts.turn_away(why.unwrap_or(Removal::Dropped));
        self.schedule.add(key, queue);
    }

    #[inline]
    fn accept(&mut self, channel: ChannelKey, after: LogIndex, confirm: bool) {
        let channel = &mut self.channels[channel];
        channel.last_write = channel.last_write.max(after);
        if confirm {
            self.outbox.confirm(&mut channel.address, after);
        }
    }

    /// Returns the index that an answer waits for.
    pub(crate) fn count_unroutable(
        &mut self,
        message: Message,
        return_to: Option<ChannelKey>,
    ) -> LogIndex {
        self.unroutable += 1;
        // A crash must not bring back a binding or a queue that should have taken it.
        let after =
            if message.is_persistent() { self.cx.log.last_change_index() } else { LogIndex(0) };
        if let Some(channel) = return_to {
            let to = &mut self.channels[channel].address;
            self.outbox.send(to, after, Event::Returned { channel: to.channel, message });
        }
        after
    }

    /// Whether all the queues on its route can store it.
    #[inline]
    pub(crate) fn has_room_for(&self, message: &Message) -> bool {
        self.fits(message, self.cx.memory.disk_room.new_bytes)
    }

    /// Whether the broker may write a message of its own accord now.
    pub(crate) fn may_move(&self, message: &Message) -> bool {
        self.fits(message, self.cx.memory.disk_room.moved_bytes) && !self.is_ahead_of_disk(message)
    }

    pub(crate) fn is_ahead_of_disk(&self, message: &Message) -> bool {
        self.is_behind_with_spilling()
            || (message.is_persistent()
                && self.cx.log.unsynced_bytes
                    > MAX_UNSYNCED_BYTES.min(self.cx.memory.limit_bytes as u64 / 4))
    }

    #[inline]
    fn fits(&self, message: &Message, room_bytes: u64) -> bool {
        let journaled = if message.is_persistent() { self.route.durable.len() } else { 0 };
        (journaled == 0 || room_bytes >= record_bytes(message.size_bytes(), journaled) as u64)
            && (journaled == self.route.queues.len() || self.cx.memory.can_hold_transient())
    }

    /// Enqueues a message that the caller is about to remove from where it was. If that takes a
    /// record, the message is not seen in its new place before the record is durable.
    pub(crate) fn enqueue_moved(&mut self, message: Message, was_journaled: bool) {
        let envelope = message.envelope();
        self.cx.spend_work(self.route.queues.len());
        let (id, _) = self.enqueue(message, &envelope, was_journaled);
        if was_journaled {
            self.cx.log.postpone_from(id);
        }
    }

    #[inline]
    fn enqueue(
        &mut self,
        message: Message,
        envelope: &Envelope,
        awaits_sync: bool,
    ) -> (MessageId, LogIndex) {
        self.store(message, envelope, awaits_sync, |key, queue, entry, cx, schedule| {
            queue.admit(&entry, cx);
            schedule.add(key, queue);
        })
    }

    /// Gives a message an id, journals it if need be, and puts it in the store of each queue on its
    /// route. Returns the id, and the index that makes the message safe.
    #[inline]
    pub(crate) fn store(
        &mut self,
        message: Message,
        envelope: &Envelope,
        awaits_sync: bool,
        mut stored: impl FnMut(QueueKey, &mut Queue, Entry, &mut Context, &mut Schedule),
    ) -> (MessageId, LogIndex) {
        let (route, cx) = (&self.route, &mut self.cx);
        let id = cx.log.mint_message_id();
        cx.log.arrivals.note(id, cx.now);
        let is_journaled = envelope.persistent && !route.durable.is_empty();
        let mut after = LogIndex(0);
        if is_journaled {
            after = cx.log.append_message(id, &message, route.durable.clone());
            cx.memory.spend_disk(record_bytes(message.size_bytes(), route.durable.len()));
        }
        self.copies_this_input += route.queues.len();
        // `repeat_n` hands out the original last, which saves the usual single queue a clone.
        let copies = std::iter::repeat_n(message, route.queues.len());
        for (&key, message) in route.queues.iter().zip(copies) {
            let queue = &mut self.queues[key];
            let journaled = is_journaled && queue.durable_id.is_some();
            let warm = Warm { message, journaled, awaits_sync: awaits_sync || is_journaled };
            let entry = queue.receive(id, warm, envelope, cx);
            stored(key, queue, entry, cx, &mut self.schedule);
        }
        (id, after)
    }

    /// A publisher without confirms has no other way to hear of a refusal than an error.
    #[cold]
    pub(crate) fn refuse_for_space(
        &mut self,
        channel: ChannelKey,
        confirm: bool,
    ) -> Result<(), Error> {
        let channel = &mut self.channels[channel];
        let to = &mut channel.address;
        if self.blocked.insert(channel.connection) {
            self.outbox.send_to_connection(to.connection, LogIndex(0), Event::Blocked);
        }
        if !confirm {
            return Err(Error::DiskFull);
        }
        self.outbox.send(to, LogIndex(0), Event::Refused { channel: to.channel });
        Ok(())
    }
}
