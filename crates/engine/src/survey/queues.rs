//! A queue's depth, age, ledger and use.

use std::collections::BTreeSet;

use slotmap::SecondaryMap;
use waybill_model::survey::{QueueSurvey, Usage};
use waybill_model::{MessageId, QueueStatus, Time};

use crate::queue::Purpose;
use crate::unacked::InFlight;
use crate::{Engine, QueueKey};

impl Engine {
    pub fn queue_status(&self, name: &str) -> Option<QueueStatus> {
        self.queues_by_name.get(name.as_bytes()).map(|&key| self.status_of(key))
    }

    /// All of them, or only the one with this name. In no order.
    pub fn survey_queues(&self, name: Option<&str>, now: Time) -> Vec<QueueSurvey> {
        // The iterator cannot tell its length, and growing would copy every survey.
        let mut surveys = Vec::with_capacity(if name.is_some() { 1 } else { self.queues.len() });
        surveys.extend(self.each_surveyed(name, now).map(|(_, survey)| survey));
        surveys
    }

    pub fn survey_usage(&self, name: Option<&str>, now: Time) -> Vec<Usage> {
        let usage = |(key, survey): (QueueKey, QueueSurvey)| {
            let queue = &self.queues[key];
            let (rules, habits) = (&queue.rules, &queue.habits);
            let has_limit = rules.max_length.is_some() || rules.max_bytes.is_some();
            Usage {
                queue: survey,
                habits: habits.publishing.clone(),
                consumers: self.consumers_of(key).collect(),
                visitors: habits.visitors.clone(),
                requeued: habits.requeued,
                settled_in_transactions: habits.settled_in_transactions,
                has_single_active_consumer: queue.has_single_active_consumer(),
                has_priorities: rules.max_priority > 0,
                max_in_flight_per_group: rules.max_in_flight_per_group,
                drops_when_full: has_limit
                    && !rules.refuses_when_full()
                    && rules.dead_letter_exchange.is_none(),
                expires_when_unused: rules.unused_millis.is_some(),
            }
        };
        self.each_surveyed(name, now).map(usage).collect()
    }

    pub(crate) fn status_of(&self, key: QueueKey) -> QueueStatus {
        let in_flight = self.in_flight().filter(|delivery| delivery.queue == key);
        let in_flight = in_flight.take(self.queues[key].accounts.in_flight as usize);
        self.status(key, in_flight.map(|delivery| delivery.id).min(), self.cx.now)
    }

    /// The ordinary queues, or the one with this name.
    pub(crate) fn queues_named(&self, name: Option<&str>) -> impl Iterator<Item = QueueKey> {
        let one = name.and_then(|name| self.queues_by_name.get(name.as_bytes()).copied());
        let all = name.is_none().then(|| self.queues.keys()).into_iter().flatten();
        all.chain(one).filter(|&key| {
            matches!(self.queues[key].purpose, Purpose::Ordinary | Purpose::Temporary)
        })
    }

    fn each_surveyed(
        &self,
        name: Option<&str>,
        now: Time,
    ) -> impl Iterator<Item = (QueueKey, QueueSurvey)> {
        let mut oldest = SecondaryMap::<QueueKey, MessageId>::new();
        for delivery in self.in_flight() {
            if let Some(entry) = oldest.entry(delivery.queue) {
                entry.and_modify(|id| *id = delivery.id.min(*id)).or_insert(delivery.id);
            }
        }
        let ends = self.dead_letter_queues();
        self.queues_named(name)
            .map(move |key| (key, self.survey(key, oldest.get(key).copied(), &ends, now)))
    }

    fn survey(
        &self,
        key: QueueKey,
        oldest_in_flight: Option<MessageId>,
        dead_letter_queues: &BTreeSet<QueueKey>,
        now: Time,
    ) -> QueueSurvey {
        let queue = &self.queues[key];
        let rules = &queue.rules;
        QueueSurvey {
            spec: queue.spec.clone(),
            status: self.status(key, oldest_in_flight, now),
            delivered: queue.accounts.delivered,
            redelivered: queue.accounts.redelivered,
            cached_bytes: queue.backlog.store.warm_bytes() as u64,
            exclusive_to: queue.owner.map(|owner| self.connections[owner].id),
            is_subscription: queue.is_subscription,
            is_dead_letter_queue: dead_letter_queues.contains(&key),
            last_consumed: if queue.consumers.is_empty() { queue.last_consumed } else { now },
            policy: queue.policy.clone(),
            owner: self.policies.owners.get(&queue.spec.name).or(rules.owner.as_ref()).cloned(),
            dead_letter_exchange: rules.dead_letter_exchange.clone(),
            dead_letter_key: rules.dead_letter_key.clone(),
            alerts: rules.alerts,
        }
    }

    fn status(&self, key: QueueKey, oldest_in_flight: Option<MessageId>, now: Time) -> QueueStatus {
        let queue = &self.queues[key];
        let (backlog, accounts) = (&queue.backlog, &queue.accounts);
        let arrival = backlog.oldest().into_iter().chain(oldest_in_flight).min().and_then(|id| {
            let exact = backlog.store.get(id).map(|warm| warm.message.arrived());
            exact.or_else(|| self.cx.log.arrivals.of(id))
        });
        let (records, stream) = (queue.records(), queue.stream.as_ref());
        QueueStatus {
            ready: backlog.ready_len() + records,
            waiting: backlog.len() + records,
            waiting_bytes: accounts.waiting_bytes(),
            in_flight: accounts.in_flight,
            in_flight_bytes: accounts.in_flight_bytes,
            oldest_age_millis: arrival.filter(|_| stream.is_none()).map(|at| now.millis_since(at)),
            consumers: queue.consumers.len() as u64,
            paused: queue.paused,
            ledger: stream.map_or_else(|| accounts.ledger(), |it| it.ledger(accounts.ledger())),
            duplicates: queue.duplicates.repeats,
        }
    }

    /// Gone through when asked, because keeping track of the oldest would cost every delivery.
    fn in_flight(&self) -> impl Iterator<Item = &InFlight> {
        let unacked =
            self.channels.values().flat_map(|channel| channel.unacked.iter().map(|(_, d)| d));
        unacked.chain(self.transactions.values().flat_map(|transaction| transaction.deliveries()))
    }
}
