//! Whose turn it is: among queues, and among a queue's consumers.
//!
//! Whatever changes a queue puts it on the schedule, and its turn then does all that follows. A
//! consumer that cannot take a message leaves its queue's rotation, and whatever removes the
//! obstacle puts it back. So a thousand stalled consumers cost a delivery nothing.

use std::collections::{BTreeSet, VecDeque};

use slotmap::SlotMap;
use waybill_model::{Change, Time};

use crate::alarm::Alarm;
use crate::consume::Consumer;
use crate::load::Reader;
use crate::queue::{Backlog, Purpose, Queue};
use crate::{ConsumerKey, Engine, QueueKey};

/// How many queues with unfinished work go on before new input is looked at.
const RESUMED_AT_ONCE: usize = 8;

/// Consumers by priority, and then in order. One that is removed stays here until it is met or the
/// line has to grow.
#[derive(Default)]
pub struct Line(VecDeque<(i64, ConsumerKey)>);

impl Line {
    pub fn join(&mut self, key: ConsumerKey, consumers: &SlotMap<ConsumerKey, Consumer>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|(_, key)| consumers.contains_key(*key));
            self.0.reserve(self.0.len());
        }
        self.insert((consumers[key].priority(), key));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, position: usize) -> Option<ConsumerKey> {
        self.0.get(position).map(|entry| entry.1)
    }

    #[inline]
    pub fn holds_only(&self, key: ConsumerKey) -> bool {
        self.0.len() == 1 && self.get(0) == Some(key)
    }

    pub fn remove(&mut self, position: usize) {
        self.0.remove(position);
    }

    /// Puts a consumer behind the others of its priority.
    #[inline]
    pub fn send_back(&mut self, position: usize) {
        if position + 1 < self.0.len()
            && let Some(entry) = self.0.remove(position)
        {
            self.insert(entry);
        }
    }

    #[inline]
    fn insert(&mut self, entry: (i64, ConsumerKey)) {
        match self.0.back() {
            Some(last) if last.0 < entry.0 => {
                self.0.insert(self.0.partition_point(|other| other.0 >= entry.0), entry);
            }
            _ => self.0.push_back(entry),
        }
    }
}

#[derive(Default)]
pub struct Schedule {
    due: VecDeque<QueueKey>,
    /// They used up a turn, and go on once other input has had its chance.
    unfinished: VecDeque<QueueKey>,
    is_unfinished: BTreeSet<QueueKey>,
    /// They have messages to write, and cannot yet.
    waiting: BTreeSet<(Wait, QueueKey, Reader)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// To catch up with its writes.
    ForDisk,
    /// On the disk, in memory, or in a dead letter's target.
    ForRoom,
}

impl Schedule {
    #[inline]
    pub fn add(&mut self, key: QueueKey, queue: &mut Queue) {
        if !queue.scheduled {
            queue.scheduled = true;
            self.due.push_back(key);
        }
    }

    pub fn put_off(&mut self, key: QueueKey) {
        if self.is_unfinished.insert(key) {
            self.unfinished.push_back(key);
        }
    }

    pub fn is_unfinished(&self, key: QueueKey) -> bool {
        self.is_unfinished.contains(&key)
    }

    pub fn wait(&mut self, wait: Wait, key: QueueKey, reader: Reader) {
        self.waiting.insert((wait, key, reader));
    }

    pub fn waits_for_room(&self, key: QueueKey, reader: Reader) -> bool {
        self.waiting.contains(&(Wait::ForRoom, key, reader))
    }

    /// The disk has got further, or its room has been measured, which happens several times a second.
    pub fn disk_moved(&mut self) {
        while let Some((_, key, _)) = self.waiting.pop_first() {
            self.put_off(key);
        }
    }

    /// It makes no room, and may be of the very message that is waiting for some.
    pub fn spill_ended(&mut self) {
        while let Some(&(Wait::ForDisk, key, _)) = self.waiting.first() {
            self.waiting.pop_first();
            self.put_off(key);
        }
    }

    /// Puts a stalled consumer back into its queue's rotation.
    pub fn wake(&mut self, key: ConsumerKey, consumer: &mut Consumer, queue: &mut Queue) {
        consumer.obstacle = None;
        if consumer.browsing.is_none() {
            queue.rotation.insert((consumer.priority(), key));
        }
        self.add(consumer.queue, queue);
    }
}

impl Engine {
    /// Whether there is work that needs no further input. Call [`Engine::resume`] between inputs.
    pub fn can_resume(&self) -> bool {
        !self.schedule.unfinished.is_empty()
    }

    pub fn resume(&mut self, now: Time) {
        self.cx.now = now;
        for _ in 0..RESUMED_AT_ONCE {
            let Some(key) = self.schedule.unfinished.pop_front() else { break };
            self.schedule.is_unfinished.remove(&key);
            self.schedule_queue(key);
        }
        self.finish_input();
    }

    /// The queue may be gone.
    pub(crate) fn schedule_queue(&mut self, key: QueueKey) {
        if let Some(queue) = self.queues.get_mut(key) {
            self.schedule.add(key, queue);
        }
    }

    pub(crate) fn wake_all(&mut self, stalled: Line) {
        for (_, key) in stalled.0 {
            if let Some(consumer) = self.consumers.get_mut(key) {
                self.schedule.wake(key, consumer, &mut self.queues[consumer.queue]);
            }
        }
    }

    /// Gives turns to the scheduled queues until there are none.
    pub(crate) fn run_queues(&mut self) {
        while let Some(key) = self.schedule.due.pop_front() {
            let Some(queue) = self.queues.get_mut(key) else { continue };
            queue.scheduled = false;
            self.cx.begin_turn();
            match queue.purpose {
                Purpose::Transaction => self.write_commit(key),
                _ if self.stage.is_serving() => self.take_turn(key),
                _ => self.answer_gets_empty(key),
            }
            if !self.cx.has_work_left() {
                self.schedule.put_off(key);
            }
            self.cx.log.seal_if_large();
        }
    }

    fn take_turn(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        if queue.purpose != Purpose::Retired && queue.stream.is_some() {
            queue.run_timers(&mut self.cx);
            self.queue_due_messages(key);
            self.send_off_doomed(key);
            if self.take_stream_turn(key) {
                self.schedule_queue(key);
            }
        } else if queue.purpose != Purpose::Retired {
            queue.run_timers(&mut self.cx);
            self.expire_by_policy(key);
            self.queue_due_messages(key);
            // Limits are enforced after deliveries, as they are on what no consumer takes at once.
            if self.queues[key].is_trimming {
                self.trim(key);
            }
            if !self.queues[key].is_trimming && self.deliver(key) {
                // Dead letters must not starve while consumers keep it busy.
                self.send_off_doomed(key);
                return self.schedule.add(key, &mut self.queues[key]);
            }
            let has_expired = self.queues[key].expire_fleeting(&mut self.cx);
            // A message that goes may have held up its group.
            if (self.trim(key) || has_expired) && self.queues[key].backlog.groups.has_fronts() {
                self.schedule.put_off(key);
            }
        }
        self.send_off_doomed(key);
        if self.queues[key].purpose == Purpose::Retained {
            self.feed_subscriptions(key);
        }
        self.end_turn(key);
    }

    fn end_turn(&mut self, key: QueueKey) {
        let (queue, now) = (&mut self.queues[key], self.cx.now);
        if queue.purpose == Purpose::Retired {
            if queue.backlog.doomed.is_empty() {
                self.destroy_queue(key);
            }
            return;
        }
        if queue.unused_deadline().is_some_and(|deadline| deadline <= now) {
            return self.remove_queue(key);
        }
        if let Some(id) = queue.durable_id
            && let Some(ledger) = queue.accounts.report_if_due(now)
        {
            self.cx.log.note(Change::Tallied { queue: id, ledger });
        }
        let (counted, remembered) = (queue.duplicates.counted, queue.duplicates.len());
        self.quotas.duplicate_ids = self.quotas.duplicate_ids - counted + remembered;
        queue.duplicates.counted = remembered;
        // The journal forgets ids only as it is given more, so tell it when there are none.
        if let Some(id) = queue.durable_id.filter(|_| remembered == 0 && counted > 0) {
            let (at, window) = (Time(u64::MAX), queue.rules.duplicate_window);
            self.cx.log.append(Change::Remembered { queue: id, at, window, ids: Vec::new() });
        }
        if std::mem::take(&mut queue.wants_returned)
            && queue.backlog.store.warm_bytes() < queue.head_bytes(&self.cx)
            && let Some(first) = queue.backlog.redelivered.first()
        {
            self.loads.want(key, queue, Reader::Returned, first);
        }
        let Backlog { expiries, store, ready, .. } = &mut queue.backlog;
        ready.prune_index();
        expiries.prune(store.len(), |id| store.contains(id));
        if let Some(at) = queue.next_deadline() {
            self.alarms.set(Alarm::Queue(key), &mut queue.alarm, at);
        }
    }
}
