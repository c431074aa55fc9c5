//! A message's way in: route it, see which of its queues take it, journal it, queue it.

use std::collections::BTreeSet;

use waybill_model::{Envelope, Error, Event, LogIndex, Message, MessageId};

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
    full: BTreeSet<QueueKey>,
    /// Full too. They store it only in order to dead-letter it.
    dead_on_arrival: BTreeSet<QueueKey>,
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
            let stored = self.store(
                message,
                &envelope,
                false,
                #[inline(always)]
                |key, queue, entry, cx, schedule| {
                    queue.admit(&entry, cx);
                    schedule.add(key, queue);
                },
            );
            stored.1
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
            && self.route.queues.iter().any(|&key| self.queues[key].refuses(1, size_bytes))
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
        let Screening { full, dead_on_arrival, repeat_of } = self.screen(&envelope, size_bytes)?;
        let is_refused = !(full.is_empty() && dead_on_arrival.is_empty());
        let is_taken = repeat_of.is_some() || self.route.queues.len() > dead_on_arrival.len();
        let mut after = repeat_of.unwrap_or_default();
        if !self.route.queues.is_empty() {
            if !self.has_room_for(&message) {
                return self.refuse_for_space(channel, confirm);
            }
            let stored =
                self.store(message.clone(), &envelope, false, |key, queue, entry, cx, schedule| {
                    if dead_on_arrival.contains(&key) {
                        queue.admit_dead(entry, cx)
                    } else {
                        queue.admit(&entry, cx)
                    }
                    schedule.add(key, queue);
                });
            after = after.max(stored.1);
        }
        for key in full {
            self.queues[key].accounts.turn_away();
            self.schedule_queue(key);
        }
        self.accept(channel, after, confirm && !is_refused);

        let to = &mut self.channels[channel].address;
        if is_refused && confirm {
            self.outbox.send(to, after, Event::Refused { channel: to.channel });
        } else if mandatory && !is_taken {
            self.outbox.send(to, after, Event::Returned { channel: to.channel, message });
        }
        Ok(())
    }

    /// Takes the queues that will not store the message off its route.
    fn screen(&mut self, envelope: &Envelope, size_bytes: u64) -> Result<Screening, Error> {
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
            if !queue.refuses(1, size_bytes) {
                return true;
            }
            let passes_on = queue.rules.overflow == Overflow::RefuseAndDeadLetter
                && queue.rules.dead_letter_exchange.is_some();
            if passes_on {
                screening.dead_on_arrival.insert(key)
            } else {
                screening.full.insert(key)
            };
            passes_on
        });
        if self.route.queues.len() < routed {
            self.route.note_changed(&self.queues);
        }
        self.check_room_for_duplicate_id(envelope).map(|()| screening)
    }

    /// For each queue on the route.
    pub(crate) fn check_room_for_duplicate_id(&self, envelope: &Envelope) -> Result<(), Error> {
        let (limit, queues) =
            (self.config.limits.max_duplicate_ids, self.route.queues.len() as u64);
        if envelope.duplicate_id.is_some()
            && queues > 0
            && !limit.allows(self.quotas.duplicate_ids + queues)
        {
            return Err(Error::TooMany { what: "remembered duplicate ids", limit });
        }
        Ok(())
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
        self.fits_on_disk(message, self.cx.memory.disk_room.new_bytes)
            && self.fits_in_memory(message)
    }

    /// Whether the broker may write a message of its own accord now. One that goes from memory to a
    /// single queue takes no more of it than before.
    pub(crate) fn may_move(&self, message: &Message, was_journaled: bool) -> bool {
        let needs_no_memory = !was_journaled && self.route.queues.len() == 1;
        self.fits_on_disk(message, self.cx.memory.disk_room.moved_bytes)
            && (needs_no_memory || self.fits_in_memory(message))
            && !self.is_ahead_of_disk(message)
    }

    /// Moves and commits have a window of their own, so that publishers cannot crowd them out.
    pub(crate) fn is_ahead_of_disk(&self, message: &Message) -> bool {
        let window_bytes = MAX_UNSYNCED_BYTES.min(self.cx.memory.limit_bytes as u64 / 4);
        self.is_behind_with_spilling()
            || (message.is_persistent() && self.cx.log.own_unsynced_bytes() > window_bytes)
    }

    #[inline]
    fn fits_on_disk(&self, message: &Message, room_bytes: u64) -> bool {
        let journaled = if message.is_persistent() { self.route.durable.len() } else { 0 };
        journaled == 0 || room_bytes >= record_bytes(message.size_bytes(), journaled) as u64
    }

    #[inline]
    fn fits_in_memory(&self, message: &Message) -> bool {
        (message.is_persistent() && self.route.durable.len() == self.route.queues.len())
            || self.cx.memory.can_hold_transient()
    }

    /// Enqueues a message that the caller is about to remove from where it was. If that takes a
    /// record, the message is not seen in its new place before the record is durable.
    pub(crate) fn enqueue_moved(&mut self, message: Message, was_journaled: bool) {
        // Queues that pass messages to each other must not keep the engine to themselves.
        let id = self
            .store_own(message, was_journaled, |key, queue, entry, cx, schedule| {
                queue.admit(&entry, cx);
                schedule.put_off(key);
            })
            .0;
        if was_journaled {
            self.cx.log.postpone_from(id);
        }
    }

    /// Stores a message that no publisher's window accounts for.
    pub(crate) fn store_own(
        &mut self,
        message: Message,
        awaits_sync: bool,
        stored: impl FnMut(QueueKey, &mut Queue, Entry, &mut Context, &mut Schedule),
    ) -> (MessageId, LogIndex) {
        let (envelope, before_bytes) = (message.envelope(), self.cx.log.unsynced_bytes);
        self.cx.spend_work(self.route.queues.len());
        let result = self.store(message, &envelope, awaits_sync, stored);
        self.cx.log.count_as_own(self.cx.log.unsynced_bytes - before_bytes);
        result
    }

    /// Gives a message an id, journals it if need be, and puts it in the store of each queue on its
    /// route. Returns the id, and the index that makes the message safe.
    #[inline(always)]
    fn store(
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
