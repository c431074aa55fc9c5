//! A client's message outside a transaction: route it, see which of its queues take it, and answer.

use std::collections::{BTreeSet, VecDeque};

use smallvec::SmallVec;
use waybill_model::survey::Receipt;
use waybill_model::trail::Rebuff;
use waybill_model::{
    Command, Confirm, Envelope, Error, Event, IfUnroutable, LogIndex, Message, MessageId,
};

use crate::arguments::Overflow;
use crate::client::Channel;
use crate::enqueue::Sender;
use crate::transaction::Demand;
use crate::{ChannelKey, ConnectionKey, Engine, QueueKey};

pub const PREFETCH_COMMANDS: usize = 32;

/// What became of a message in the queues that did not take it.
#[derive(Default)]
struct Screening {
    full: BTreeSet<QueueKey>,
    /// Full too. They store it only in order to dead-letter it.
    dead_on_arrival: BTreeSet<QueueKey>,
    repeated_in: Vec<QueueKey>,
    /// Some queue has it already, or will at this index.
    repeat_of: Option<LogIndex>,
}

/// What became of a message that had a route.
pub struct Offer {
    /// What an answer waits for.
    pub after: LogIndex,
    /// If it was stored.
    pub id: Option<MessageId>,
    pub is_refused: bool,
    is_taken: bool,
}

impl Engine {
    #[inline]
    pub(crate) fn count_publish(&mut self, channel: ChannelKey, confirm: Confirm) {
        let channel = &mut self.channels[channel];
        channel.published += 1;
        channel.confirms |= confirm == Confirm::Yes;
        self.cx.traffic.published += 1;
    }

    #[inline]
    pub(crate) fn sender(&self, channel: ChannelKey, confirm: Confirm) -> Sender {
        let receipt = if confirm == Confirm::Yes { Receipt::Confirm } else { Receipt::None };
        Sender::client(self.channels[channel].connection, receipt)
    }

    #[inline]
    pub(crate) fn publish(
        &mut self,
        channel: ChannelKey,
        message: Message,
        if_unroutable: IfUnroutable,
        confirm: Confirm,
    ) -> Result<(), Error> {
        self.route_as_asked(channel, &message, if_unroutable)?;
        let (envelope, mandatory) = (message.envelope(), if_unroutable == IfUnroutable::Return);
        if self.route.may_refuse || envelope.duplicate_id.is_some() {
            return self.publish_screened(channel, message, if_unroutable, confirm);
        }
        let after = if self.route.queues.is_empty() {
            self.count_unroutable(message, Some(channel), mandatory)
        } else if self.has_room_for(&message) {
            let stored = self.store(
                message,
                &envelope,
                self.sender(channel, confirm),
                false,
                #[inline(always)]
                |key, queue, entry, cx, schedule| {
                    queue.admit(&entry, cx);
                    schedule.add(key, queue);
                },
            );
            stored.1
        } else {
            return self.refuse_for_space(channel, confirm.is_answered());
        };
        self.accept(channel, after, confirm.is_answered());
        Ok(())
    }

    /// Finds a message's route. If it has none, that may make its queue or be an error.
    #[inline(always)]
    pub(crate) fn route_as_asked(
        &mut self,
        channel: ChannelKey,
        message: &Message,
        if_unroutable: IfUnroutable,
    ) -> Result<(), Error> {
        if let Err(error) = self.route_or_create(channel, message, if_unroutable) {
            if matches!(error, Error::NotFound(_)) {
                let sender = self.channels[channel].connection;
                self.trace_without_route(message, Some(sender), Rebuff::NoSuchExchange);
            }
            return Err(error);
        }
        if if_unroutable == IfUnroutable::Fail && self.route.queues.is_empty() {
            self.cx.traffic.unroutable += 1;
            let sender = self.channels[channel].connection;
            self.trace_without_route(message, Some(sender), Rebuff::Unroutable);
            let name = String::from_utf8_lossy(message.routing_key());
            return Err(Error::NotFound(self.resource("queue", &name)));
        }
        Ok(())
    }

    /// The longer way, for a message that some of its queues may not take.
    fn publish_screened(
        &mut self,
        channel: ChannelKey,
        message: Message,
        if_unroutable: IfUnroutable,
        confirm: Confirm,
    ) -> Result<(), Error> {
        let (sender, confirm) = (self.sender(channel, confirm), confirm.is_answered());
        let mandatory = if_unroutable == IfUnroutable::Return;
        if self.make_room_for(&message) {
            self.route_as_asked(channel, &message, if_unroutable)?;
        }
        if self.route.queues.is_empty() {
            let after = self.count_unroutable(message, Some(channel), mandatory);
            self.accept(channel, after, confirm);
            return Ok(());
        }
        if self.channels[channel].publishes_to_all_or_none {
            self.check_room_in_all(&message, self.channels[channel].connection, &Demand::new())?;
        }
        let offer = self.offer(&message, sender, false)?;
        let Some(Offer { after, is_refused, is_taken, .. }) = offer else {
            return self.refuse_for_space(channel, confirm);
        };
        self.accept(channel, after, confirm && !is_refused);

        let Channel { address: to, fails_on_refusal, .. } = &mut self.channels[channel];
        if is_refused && confirm && *fails_on_refusal {
            return Err(Error::Refused);
        } else if is_refused && confirm {
            self.outbox.send(to, after, Event::Refused { channel: to.channel });
        } else if mandatory && !is_taken {
            self.outbox.send(to, after, Event::Returned { channel: to.channel, message });
        }
        Ok(())
    }

    /// Deliveries are put off, and they may make room in a full queue. Returns whether they have
    /// been made, after which the route has to be found again.
    pub(crate) fn make_room_for(&mut self, message: &Message) -> bool {
        let refuses = |&key| self.queues[key].refuses(1, message.body().len() as u64);
        let is_tight = self.route.may_refuse && self.route.queues.iter().any(refuses);
        if is_tight {
            self.run_queues();
        }
        is_tight
    }

    /// Stores a message in those queues on its route that take it. `None` if there is no room.
    pub(crate) fn offer(
        &mut self,
        message: &Message,
        sender: Sender,
        awaits_sync: bool,
    ) -> Result<Option<Offer>, Error> {
        let (envelope, size_bytes) = (message.envelope(), message.body().len() as u64);
        let Screening { full, dead_on_arrival, repeated_in, repeat_of } =
            self.screen(&envelope, size_bytes)?;
        let mut offer = Offer {
            after: repeat_of.unwrap_or_default(),
            id: None,
            is_refused: !(full.is_empty() && dead_on_arrival.is_empty()),
            is_taken: repeat_of.is_some() || self.route.queues.len() > dead_on_arrival.len(),
        };
        if !self.route.queues.is_empty() {
            if !self.has_room_for(message) {
                return Ok(None);
            }
            let (id, after) = self.store(
                message.clone(),
                &envelope,
                sender,
                awaits_sync,
                |key, queue, entry, cx, schedule| {
                    if dead_on_arrival.contains(&key) {
                        queue.admit_dead(entry, cx)
                    } else {
                        queue.admit(&entry, cx)
                    }
                    schedule.add(key, queue);
                },
            );
            (offer.id, offer.after) = (Some(id), offer.after.max(after));
        }
        self.cx.traffic.refused += u64::from(offer.is_refused);
        let refusals = full.iter().map(|&key| (key, Rebuff::QueueFull));
        let repeats = repeated_in.into_iter().map(|key| (key, Rebuff::Repeat));
        self.trace_turned_away((offer.id, message), sender.connection, refusals.chain(repeats));
        for key in full {
            self.queues[key].accounts.turn_away();
            self.schedule_queue(key);
        }
        Ok(Some(offer))
    }

    /// An error unless every queue on its route would take it, after the messages and bytes that are
    /// `ahead` of it. The full ones count it.
    pub(crate) fn check_room_in_all(
        &mut self,
        message: &Message,
        sender: ConnectionKey,
        ahead: &Demand,
    ) -> Result<(), Error> {
        let (envelope, mut full) = (message.envelope(), Vec::new());
        for &key in &self.route.queues {
            let queue = &mut self.queues[key];
            let journaled = queue.journals(envelope.persistent);
            let (messages, size_bytes) = ahead.get(&key).copied().unwrap_or_default();
            if queue.refuses(messages + 1, size_bytes + message.body().len() as u64)
                && !envelope
                    .duplicate_id
                    .is_some_and(|id| queue.duplicates.has_seen(id, journaled, self.cx.now))
            {
                queue.accounts.turn_away();
                self.schedule.add(key, queue);
                full.push((key, Rebuff::QueueFull));
            }
        }
        let result = if full.is_empty() { Ok(()) } else { Err(Error::Refused) };
        self.trace_turned_away((None, message), Some(sender), full);
        let has_room = self.route.queues.is_empty() || self.has_room_for(message);
        result.and(if has_room { Ok(()) } else { Err(Error::DiskFull) })
    }

    /// Takes the queues that will not store the message off its route.
    fn screen(&mut self, envelope: &Envelope, size_bytes: u64) -> Result<Screening, Error> {
        let (mut screening, routed) = (Screening::default(), self.route.queues.len());
        self.route.queues.retain(|&key| {
            let queue = &mut self.queues[key];
            let journaled = queue.journals(envelope.persistent);
            if envelope
                .duplicate_id
                .is_some_and(|id| queue.duplicates.has_seen(id, journaled, self.cx.now))
            {
                queue.duplicates.repeats += 1;
                screening.repeated_in.push(key);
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

    /// Looking an id up among a million is one long wait for memory. Publishers repeat their address,
    /// so the waits for the next few can be had at once.
    pub(crate) fn prefetch_duplicate_ids(&self, upcoming: &VecDeque<Command>) {
        let [queue] = self.route.queues[..] else { return };
        let Some(queue) = self.queues.get(queue).filter(|queue| queue.duplicates.len() > 0) else {
            return;
        };
        let ids = upcoming.iter().take(PREFETCH_COMMANDS).filter_map(|command| match command {
            Command::Publish { message, .. } => message.envelope().duplicate_id,
            _ => None,
        });
        queue.duplicates.prefetch(&ids.collect::<SmallVec<[_; PREFETCH_COMMANDS]>>());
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
    pub(crate) fn accept(&mut self, channel: ChannelKey, after: LogIndex, confirm: bool) {
        let channel = &mut self.channels[channel];
        channel.last_write = channel.last_write.max(after);
        if confirm {
            self.cx.traffic.confirmed += 1;
            self.outbox.confirm(&mut channel.address, after);
        }
    }

    /// Returns the index that an answer waits for.
    pub(crate) fn count_unroutable(
        &mut self,
        message: Message,
        channel: Option<ChannelKey>,
        is_returned: bool,
    ) -> LogIndex {
        let sender = channel.map(|channel| self.channels[channel].connection);
        self.trace_without_route(&message, sender, Rebuff::Unroutable);
        self.cx.traffic.unroutable += 1;
        // A crash must not bring back a binding or a queue that should have taken it.
        let after =
            if message.is_persistent() { self.cx.log.last_change_index() } else { LogIndex(0) };
        if let Some(channel) = channel.filter(|_| is_returned) {
            let to = &mut self.channels[channel].address;
            self.outbox.send(to, after, Event::Returned { channel: to.channel, message });
        }
        after
    }

    /// A publisher without confirms has no other way to hear of a refusal than an error.
    #[cold]
    pub(crate) fn refuse_for_space(
        &mut self,
        channel: ChannelKey,
        confirm: bool,
    ) -> Result<(), Error> {
        self.cx.traffic.refused += 1;
        let channel = &mut self.channels[channel];
        let to = &mut channel.address;
        if self.blocked.insert(channel.connection) {
            self.outbox.send_to_connection(to.connection, LogIndex(0), Event::Blocked);
        }
        if !confirm || channel.fails_on_refusal {
            return Err(Error::DiskFull);
        }
        self.outbox.send(to, LogIndex(0), Event::Refused { channel: to.channel });
        Ok(())
    }
}
