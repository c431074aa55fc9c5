//! What queues' counts were when somebody last looked. Nobody looking, nothing is read or kept.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use waybill_model::survey::QueueSurvey;
use waybill_model::{QueueSpec, Removal, Time};
use waybill_server::VirtualHost;

use super::{RATE_MILLIS, Reading};

/// Long enough for a monitor that asks every minute, and then gets that minute's rates.
const KEPT_MILLIS: u64 = 90_000;

/// Over less time, a queue that gets its messages in bursts would seem idle.
const LEAST_MILLIS: u64 = 900;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct QueueCounts {
    pub ready: u64,
    pub waiting: u64,
    pub in_flight: u64,
    pub entered: u64,
    pub delivered: u64,
    pub redelivered: u64,
    pub acknowledged: u64,
}

#[derive(Default)]
pub struct QueueHistory(Mutex<HashMap<Key, Seen>>);

#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// The address of its declaration, which a new queue of the same name does not share. Each
    /// entry's `Weak` keeps that address from being used again.
    Here(usize),
    /// Its host's folder and its name, as each answer from another node is a new copy.
    Elsewhere(Box<(String, String)>),
}

struct Seen {
    _queue: Weak<QueueSpec>,
    later: Reading<QueueCounts>,
    earlier: Reading<QueueCounts>,
}

impl From<&QueueSurvey> for QueueCounts {
    fn from(queue: &QueueSurvey) -> Self {
        let status = &queue.status;
        Self {
            ready: status.ready,
            waiting: status.waiting,
            in_flight: status.in_flight,
            entered: status.ledger.entered,
            delivered: queue.delivered,
            redelivered: queue.redelivered,
            acknowledged: status.ledger.removed(Removal::Acknowledged),
        }
    }
}

impl QueueHistory {
    /// Returns the reading of `at`, and an earlier one. That is `None` for a queue that has had
    /// messages and has not been seen lately, as its rates are unknown.
    pub fn note(
        &self,
        host: &VirtualHost,
        queue: &QueueSurvey,
        at: Time,
    ) -> Option<[Reading<QueueCounts>; 2]> {
        let present = Reading { at, counts: QueueCounts::from(queue) };
        let key = match host.is_led_here() {
            true => Key::Here(Arc::as_ptr(&queue.spec).addr()),
            false => Key::Elsewhere((host.folder().into(), queue.spec.name.clone()).into()),
        };
        let mut all = self.seen();
        let seen = all.entry(key).or_insert_with(|| Seen {
            _queue: Arc::downgrade(&queue.spec),
            later: present,
            earlier: present,
        });
        // Its counts have begun again, in a new queue or on a new leader.
        let (now, then) = (present.counts, seen.later.counts);
        if at > seen.later.at && (now.entered < then.entered || now.delivered < then.delivered) {
            (seen.earlier, seen.later) = (present, present);
        }
        if at.0.abs_diff(seen.later.at.0) >= RATE_MILLIS {
            (seen.earlier, seen.later) = (seen.later, present);
        }
        let is_known = at.millis_since(seen.earlier.at) >= LEAST_MILLIS
            || present.counts == QueueCounts::default();
        is_known.then_some([present, seen.earlier])
    }

    pub fn forget_the_unseen(&self, now: Time) {
        let mut all = self.seen();
        all.retain(|_, seen| now.0.abs_diff(seen.later.at.0) < KEPT_MILLIS);
        all.shrink_to_fit();
    }

    fn seen(&self) -> MutexGuard<'_, HashMap<Key, Seen>> {
        self.0.lock().expect("nothing panics while it is held")
    }
}
