//! Messages entering a queue, coming back to it and leaving it, with the counts and the records
//! that go with each. Whatever returns an index returns the one at which the change is durable.

use waybill_model::stream::Bundle;
use waybill_model::trail::Deed;
use waybill_model::{
    Change, Doom, DuplicateId, Envelope, LogIndex, Mark, MessageId, Outcome, QueueId, Reason,
    Removal, Time, Timer,
};

use super::{Purpose, Queue, Warm};
use crate::Context;
use crate::unacked::{InFlight, Kept, Terms};

/// A new message stays in memory only if fewer than this many cold ones are ahead of it.
const MAX_COLD_AHEAD: u64 = 4096;

/// Where messages wait longer, only the first block stays in memory. They arrive among other
/// queues' messages, so each would keep a page of the allocator in use after those have gone.
const SLOW_WAIT_MILLIS: u64 = 2000;

/// A message that is in a queue's store, and what it takes to let it in.
pub struct Entry {
    pub id: MessageId,
    pub journaled: bool,
    pub size_bytes: u32,
    pub duplicate_id: Option<DuplicateId>,
    priority: u8,
    expires: Option<Time>,
    is_fleeting: bool,
    due: Option<Time>,
    /// If it is to join a stream now.
    placement: Option<Box<Bundle>>,
}

impl Queue {
    /// Stores a new message, which nobody can see until it is admitted. A journaled one stays in
    /// memory only if it is near the head, so a deep backlog costs next to nothing.
    #[inline(always)]
    pub fn receive(
        &mut self,
        id: MessageId,
        warm: Warm,
        envelope: &Envelope,
        cx: &mut Context,
    ) -> Entry {
        let due = envelope.due;
        let expires = if due.is_some() { envelope.expires } else { self.rules.expiry_of(envelope) };
        let is_for_stream = self.stream.is_some() && due.is_none();
        // Its readers pass over an entry that has expired, so that its offset stays.
        let expires = expires.filter(|_| !is_for_stream);
        let entry = Entry {
            id,
            journaled: warm.backing.is_journaled(),
            size_bytes: warm.message.body().len() as u32,
            duplicate_id: envelope.duplicate_id,
            priority: self.rules.priority_of(envelope),
            expires,
            is_fleeting: due.is_none() && expires == Some(envelope.arrived),
            due,
            placement: is_for_stream.then(|| self.placement_of(&warm.message, cx)),
        };
        // One with a TTL of 0 has no time to be read again.
        let keep = !warm.backing.is_journaled()
            || entry.is_fleeting
            || (is_for_stream && self.is_followed(cx))
            || (due.is_none() && !is_for_stream && self.is_end_near_head(cx));
        self.backlog.store.push(id, warm, keep, &mut cx.memory);
        entry
    }

    #[inline(always)]
    fn is_end_near_head(&self, cx: &Context) -> bool {
        let store = &self.backlog.store;
        let is_slow =
            || store.fresh_since().is_some_and(|it| cx.now.millis_since(it) > SLOW_WAIT_MILLIS);
        self.backlog.ready.lanes().len() < store.warm_len() + MAX_COLD_AHEAD
            && (store.warm_bytes() < cx.memory.block_bytes()
                || (store.warm_bytes() < self.head_bytes(cx) && !is_slow()))
    }

    /// How much to keep in memory unasked. It is more where consumers are about to take it.
    #[inline]
    pub fn head_bytes(&self, cx: &Context) -> usize {
        cx.memory.block_bytes() * if self.consumers.is_empty() { 1 } else { 16 }
    }

    /// For a message that has been looked at and left waiting.
    pub fn cool_if_crowded(&mut self, id: MessageId, cx: &mut Context) {
        if self.backlog.store.warm_bytes() > self.head_bytes(cx) / 2
            && !self.backlog.fleeting.contains(id)
        {
            self.backlog.store.cool(id, &mut cx.memory);
        }
    }

    #[inline(always)]
    pub fn admit(&mut self, entry: &Entry, cx: &mut Context) {
        let Entry { id, journaled, size_bytes, priority, .. } = *entry;
        let stored_as = self.stored_as(journaled);
        self.accounts.enter(journaled, size_bytes);
        if let Some(due) = entry.due {
            self.delay(id, due, journaled, cx);
            self.resize_delayed(journaled, |bytes| bytes + u64::from(size_bytes), cx);
        } else if let Some(placement) = &entry.placement {
            self.append(id, size_bytes, placement, cx);
        } else {
            self.backlog.ready.insert((priority, id));
            if let Some(queue) = stored_as.filter(|_| priority > 0) {
                cx.log.mark(queue, Mark::Priority(priority), id);
            }
        }
        if let Some(expires) = entry.expires {
            if entry.is_fleeting {
                self.backlog.fleeting.insert(id)
            } else {
                self.backlog.expiries.insert(expires, id)
            }
            stored_as.inspect(|&queue| cx.log.time(queue, Timer::Expiry, (expires, id), cx.now));
        }
        if let Some(duplicate_id) = entry.duplicate_id {
            let remembered = self.duplicates.remember(duplicate_id, journaled, cx.now);
            if let Some(queue) = stored_as {
                let window = self.rules.duplicate_window;
                self.duplicates.stored_by = cx.log.remember(queue, remembered, window, cx.now);
            }
        }
    }

    /// For a message that a full queue refuses and dead-letters.
    pub fn admit_dead(&mut self, entry: Entry, cx: &mut Context) {
        self.admit(&Entry { duplicate_id: None, ..entry }, cx);
        self.backlog.withdraw(entry.id);
        self.doom(entry.id, Doom::Dead(Reason::Overflow), cx);
    }

    fn resize_delayed(
        &mut self,
        journaled: bool,
        resize: impl FnOnce(u64) -> u64,
        cx: &mut Context,
    ) {
        let (stored_as, bytes) =
            (self.stored_as(journaled), &mut self.accounts.delayed_bytes[usize::from(journaled)]);
        let before = std::mem::replace(bytes, resize(*bytes));
        stored_as
            .filter(|_| *bytes != before)
            .inspect(|&queue| cx.log.set_delayed_size(queue, *bytes));
    }

    pub(super) fn delay(&mut self, id: MessageId, due: Time, journaled: bool, cx: &mut Context) {
        self.backlog.delayed.insert(id);
        self.backlog.delays.insert(due, id);
        if let Some(queue) = self.stored_as(journaled) {
            cx.log.time(queue, Timer::Delay, (due, id), cx.now);
        }
    }

    #[inline(always)]
    pub fn settle(&mut self, delivery: InFlight, outcome: Outcome, cx: &mut Context) -> LogIndex {
        if matches!(delivery.kept, Kept::Stream) {
            return LogIndex(0);
        }
        let InFlight { id, size_bytes, .. } = delivery;
        let group = delivery.group();
        self.accounts.land(size_bytes);
        let removal = match outcome {
            Outcome::Acknowledge | Outcome::Sent => Some(Removal::Acknowledged),
            Outcome::Move => Some(Removal::Moved),
            Outcome::Discard => Some(Removal::Discarded),
            Outcome::Reject if self.rules.dead_letter_exchange.is_none() => Some(Removal::Rejected),
            Outcome::Reject
            | Outcome::Invalid
            | Outcome::Poison
            | Outcome::Expire
            | Outcome::Requeue
            | Outcome::Release
            | Outcome::Unseen => None,
        };
        let index = if let Some(why) = removal {
            if matches!(delivery.kept, Kept::Spill) {
                self.backlog.store.forget_spilled(id, &mut cx.memory);
            }
            let deed = if outcome == Outcome::Sent { Deed::Sent } else { Deed::Left(why) };
            self.trace(id, delivery.is_journaled(), deed, cx);
            self.count_out(id, delivery.is_journaled(), size_bytes, why, cx)
        } else {
            self.take_back(delivery, outcome, cx)
        };
        if let Some(group) = group {
            self.backlog.groups.settle(group, &mut self.backlog.ready);
        }
        index
    }

    #[inline(never)]
    fn take_back(&mut self, delivery: InFlight, outcome: Outcome, cx: &mut Context) -> LogIndex {
        let journaled = delivery.is_journaled();
        let InFlight { id, size_bytes, priority, redelivered, kept, terms, .. } = delivery;
        let Terms { mut returns, expires, group, .. } =
            terms.map(|terms| *terms).unwrap_or_default();
        let expires = expires.filter(|_| !self.rules.keeps_returned);
        self.accounts.wait_again(journaled, size_bytes);
        self.backlog.store.put_back(id, kept, &mut cx.memory);

        let is_counted = outcome == Outcome::Requeue;
        self.habits.requeued += u64::from(is_counted);
        returns = returns.saturating_add(is_counted.into());
        let death = match outcome {
            Outcome::Reject | Outcome::Invalid => Some(Reason::Rejected),
            Outcome::Poison => Some(Reason::DeliveryLimit),
            Outcome::Expire => Some(Reason::Expired),
            _ if self.rules.delivery_limit.is_some_and(|limit| returns > limit) => {
                Some(Reason::DeliveryLimit)
            }
            _ => expires.filter(|expires| *expires < cx.now).map(|_| Reason::Expired),
        };
        if death != Some(Reason::Rejected) {
            self.trace(id, journaled, Deed::Returned, cx);
        }
        if let Some(reason) = death {
            let index = self.doom(id, Doom::Dead(reason), cx);
            self.released_by = self.released_by.max(index);
            return index;
        }

        let (stored_as, backlog) = (self.stored_as(journaled), &mut self.backlog);
        self.wants_returned |= journaled;
        if redelivered || outcome != Outcome::Unseen {
            backlog.redelivered.insert(id);
        }
        if returns > 0 {
            backlog.returns.entry(returns).or_default().insert(id);
        }
        expires.inspect(|&expires| backlog.expiries.insert(expires, id));
        // The clock drops fractions of a millisecond, and a rest must not be short.
        let rest = is_counted.then(|| self.rules.rest_millis(returns)).flatten();
        let rests_until = rest.map(|millis| cx.now.plus_millis(millis + 1));
        match (group, rests_until) {
            (Some(group), _) => {
                rests_until.inspect(|&until| backlog.groups.rest(id, until));
                backlog.groups.park(group, id, &mut backlog.ready);
            }
            (None, Some(until)) => {
                backlog.resting.insert((priority, id));
                backlog.rests.insert(until, id);
            }
            (None, None) => backlog.ready.insert((priority, id)),
        }

        let Some(queue) = stored_as.filter(|_| is_counted) else { return LogIndex(0) };
        if let Some(until) = rests_until {
            let timer = if group.is_some() { Timer::GroupRest } else { Timer::Rest };
            cx.log.time(queue, timer, (until, id), cx.now);
        }
        self.counted_by = cx.log.mark(queue, Mark::Returns(returns), id);
        self.counted_by
    }

    /// The message must be in the store and in no set.
    pub fn doom(&mut self, id: MessageId, doom: Doom, cx: &mut Context) -> LogIndex {
        self.backlog.doomed.entry(doom).or_default().insert(id);
        let journaled = self.backlog.store.is_journaled(id);
        self.trace(id, journaled, Deed::Doomed(doom), cx);
        self.stored_as(journaled)
            .map_or(LogIndex(0), |queue| cx.log.mark(queue, Mark::Doomed(doom), id))
    }

    /// Removes a warm message that has been taken out of its set.
    pub fn depart(&mut self, id: MessageId, why: Removal, cx: &mut Context) {
        let backlog = &mut self.backlog;
        let Warm { message, backing } =
            backlog.store.take(id, &mut cx.memory).expect("it has been read");
        let journaled = backing.is_journaled();
        backlog.take_past(id);
        let Envelope { group, due, .. } = message.envelope();
        if let Some(group) = group {
            backlog.groups.forget(group, id, &mut backlog.ready);
        }
        let size_bytes = message.body().len() as u32;
        if due.is_some() {
            self.resize_delayed(journaled, |bytes| bytes.saturating_sub(size_bytes.into()), cx);
        }
        self.accounts.stop_waiting(journaled, size_bytes);
        self.trace(id, journaled, Deed::Left(why), cx);
        self.count_out(id, journaled, size_bytes, why, cx);
    }

    /// Records that a message has left for good.
    #[inline(always)]
    pub fn count_out(
        &mut self,
        id: MessageId,
        journaled: bool,
        size_bytes: u32,
        why: Removal,
        cx: &mut Context,
    ) -> LogIndex {
        self.accounts.remove(journaled, why, 1);
        cx.traffic.acknowledged += u64::from(why == Removal::Acknowledged);
        self.stored_as(journaled)
            .map_or(LogIndex(0), |queue| cx.log.remove(queue, why, id, size_bytes))
    }

    /// Removes the live messages, and returns how many there were.
    pub fn purge(&mut self, cx: &mut Context) -> u64 {
        let backlog = &mut self.backlog;
        let mut ids = backlog.withdraw_all();
        let (purged, journaled) = (ids.len(), backlog.store.journaled_among(ids.clone()));
        // The size of a queue that is going no longer matters.
        if !backlog.doomed.is_empty() && self.purpose != Purpose::Retired {
            // Only the total size is known, and not the dead letters' part of it. So these have to
            // be read and leave one by one too.
            ids |= &backlog.doomed.remove(&Doom::Purged).unwrap_or_default().to_set();
            backlog.doomed.extend((!ids.is_empty()).then(|| (Doom::Purged, ids.into())));
            if let Some(queue) = self.durable_id {
                let mark = Mark::Doomed(Doom::Purged);
                cx.log.append_sliced(journaled, |ids| Change::Marked { queue, mark, ids });
            }
            return purged;
        }

        backlog.store.discard(&ids, &mut cx.memory);
        (backlog.redelivered, backlog.returns) = Default::default();
        let (why, mut size_bytes) = (Removal::Purged, self.accounts.stop_all_waiting());
        [false, true].into_iter().for_each(|journaled| self.resize_delayed(journaled, |_| 0, cx));
        self.accounts.remove(true, why, journaled.len());
        self.accounts.remove(false, why, purged - journaled.len());
        if let Some(queue) = self.durable_id {
            // The first slice carries the size of them all.
            cx.log.append_sliced(journaled, |ids| Change::Removed {
                queue,
                why,
                ids,
                size_bytes: std::mem::take(&mut size_bytes),
            });
        }
        purged
    }

    /// Ends the rests that are over and dooms what has expired, while there is work left in the turn.
    pub fn run_timers(&mut self, cx: &mut Context) {
        while cx.has_work_left()
            && self.backlog.expiries.first_time().is_some_and(|last| last < cx.now)
            && let Some((_, id)) = self.backlog.expiries.pop_due(cx.now)
        {
            cx.spend_work(1);
            if !self.outlives_its_time(id) && self.backlog.withdraw(id) {
                self.doom(id, Doom::Dead(Reason::Expired), cx);
            }
        }
        let backlog = &mut self.backlog;
        while cx.has_work_left()
            && let Some((_, id)) = backlog.rests.pop_due(cx.now)
        {
            cx.spend_work(1);
            if let Some(priority) = backlog.resting.find_and_remove(id) {
                backlog.ready.insert((priority, id));
            }
        }
        while cx.has_work_left() && backlog.groups.end_rest(cx.now, &mut backlog.ready) {
            cx.spend_work(1);
        }
        self.duplicates.forget_outdated(cx.now);
    }

    pub(super) fn outlives_its_time(&self, id: MessageId) -> bool {
        self.rules.keeps_returned && self.backlog.past_of(id).1 > 0
    }

    pub fn oldest_that_can_expire(&self) -> Option<MessageId> {
        let oldest = self.backlog.oldest()?;
        let mut ids = [oldest].into_iter().chain(self.backlog.ready.lanes().iter_from(oldest));
        ids.find(|&id| !self.outlives_its_time(id))
    }

    /// Call after a round of deliveries. Returns whether there were any.
    #[inline]
    pub fn expire_fleeting(&mut self, cx: &mut Context) -> bool {
        let mut has_expired = false;
        while let Some(id) = self.backlog.fleeting.first() {
            self.backlog.fleeting.remove(id);
            if self.backlog.withdraw(id) {
                self.doom(id, Doom::Dead(Reason::Expired), cx);
                has_expired = true;
            }
        }
        has_expired
    }

    /// The queue's id, if records are to be made about such a message.
    #[inline]
    pub fn stored_as(&self, journaled: bool) -> Option<QueueId> {
        self.durable_id.filter(|_| journaled)
    }
}
