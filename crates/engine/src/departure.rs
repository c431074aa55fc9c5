//! Messages that leave their place without a consumer: they fall due, or are doomed.
//!
//! One that goes on elsewhere is written again under a new id, in the same batch as its removal.

use waybill_model::trail::Way;
use waybill_model::{Doom, Envelope, MessageId, Reason, Removal};

use crate::enqueue::Sender;
use crate::load::Reader;
use crate::queue::{Purpose, Warm};
use crate::{Engine, QueueKey};

impl Engine {
    /// Moves what has fallen due to the end of the queue.
    #[inline]
    pub(crate) fn queue_due_messages(&mut self, key: QueueKey) {
        while self.cx.has_work_left()
            && let Some(id) = self.queues[key].backlog.first_due(self.cx.now)
            && let Some(Warm { message, backing }) = self.read(key, id, Reader::FallingDue)
        {
            let journaled = backing.is_journaled();
            self.route.lead_to(key, &self.queues);
            if let Err(wait) = self.may_move(&message, journaled) {
                return self.schedule.wait(wait, key, Reader::FallingDue);
            }
            // Its duplicate id has been spent on this very message.
            let envelope = Envelope {
                arrived: self.cx.now,
                due: None,
                duplicate_id: None,
                ..message.envelope()
            };
            let sender = Sender::passing_on(id, Way::FellDue);
            self.enqueue_moved(message.with_envelope(envelope), sender, journaled);
            let queue = &mut self.queues[key];
            queue.backlog.delayed.remove(id);
            queue.depart(id, Removal::Withdrawn, &mut self.cx);
        }
    }

    /// A policy may come and go, so its TTL is in no timetable. Messages outlive it oldest first.
    #[inline]
    pub(crate) fn expire_by_policy(&mut self, key: QueueKey) {
        let (queue, cx) = (&mut self.queues[key], &mut self.cx);
        queue.policy_expiry = None;
        let Some(millis) = queue.rules.policy_time_to_live_millis else { return };
        while cx.has_work_left()
            && let Some(id) = queue.oldest_that_can_expire()
        {
            let exact = queue.backlog.store.get(id).map(|warm| warm.message.arrived());
            let earliest = exact.or_else(|| cx.log.arrivals.of(id)).unwrap_or_default();
            if earliest.plus_millis(millis) >= cx.now {
                queue.policy_expiry = Some(earliest.plus_millis(millis + 1));
                return;
            }
            if exact.is_none() {
                return self.loads.want(key, queue, Reader::Expiry, id);
            }
            queue.backlog.withdraw(id);
            queue.doom(id, Doom::Dead(Reason::Expired), cx);
            cx.spend_work(1);
        }
    }

    /// Dooms the head of a queue that is past a length limit and makes room that way. Returns
    /// whether it has.
    #[inline]
    pub(crate) fn trim(&mut self, key: QueueKey) -> bool {
        let mut has_trimmed = false;
        self.queues[key].is_trimming = false;
        while let queue = &mut self.queues[key]
            && let (is_too_long, is_too_large) = queue.excess()
            && (is_too_long || is_too_large)
            && let Some(head) = queue.backlog.head()
        {
            if !self.cx.has_work_left() {
                queue.is_trimming = true;
                break;
            }
            // The doomed count towards the size until they have gone, so for that limit they go
            // one by one. Reading the head ahead keeps that from being one load each.
            if !is_too_long && !queue.backlog.doomed.is_empty() {
                if self.send_off_doomed(key) {
                    continue;
                }
                break;
            }
            let is_ready = queue.backlog.ready.lanes().first().is_some_and(|first| first.1 == head);
            if !is_too_long && is_ready && queue.backlog.store.is_cold(head) {
                queue.is_trimming = true;
                self.loads.want(key, queue, Reader::Consumers, head);
                break;
            }
            queue.backlog.withdraw(head);
            queue.doom(head, Doom::Dead(Reason::Overflow), &mut self.cx);
            self.cx.spend_work(1);
            has_trimmed = true;
        }
        has_trimmed
    }

    /// Returns whether none is left.
    #[inline]
    pub(crate) fn send_off_doomed(&mut self, key: QueueKey) -> bool {
        while let Some((doom, id)) = self.queues[key].backlog.first_doomed() {
            let may_go_on = self.cx.has_work_left();
            let Some(warm) = may_go_on.then(|| self.read(key, id, Reader::Doomed)).flatten() else {
                return false;
            };
            let why = match doom {
                Doom::Purged => Ok(Removal::Purged),
                Doom::Received => Ok(Removal::Acknowledged),
                Doom::Dead(reason) => {
                    self.dead_letter(key, id, &warm.message, warm.backing.is_journaled(), reason)
                }
            };
            let Ok(why) = why.map_err(|wait| self.schedule.wait(wait, key, Reader::Doomed)) else {
                return false;
            };
            if self.queues[key].purpose == Purpose::Retained {
                self.forget_retained(warm.message.routing_key(), Some(id));
            }
            let queue = &mut self.queues[key];
            queue.backlog.remove_doomed(doom, id);
            queue.depart(id, why, &mut self.cx);
            self.cx.spend_work(1);
        }
        true
    }

    /// A waiting message, if it is warm. Otherwise it is asked for.
    pub(crate) fn read(&mut self, key: QueueKey, id: MessageId, reader: Reader) -> Option<Warm> {
        let queue = &mut self.queues[key];
        let warm = queue.backlog.store.get(id).cloned();
        // What has no room to go to would be read, evicted and read again without end.
        if warm.is_none() && !self.schedule.waits_for_room(key, reader) {
            self.loads.want(key, queue, reader, id);
        }
        warm
    }
}
