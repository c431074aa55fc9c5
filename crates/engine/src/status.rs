//! A queue's depth, age and ledger.

use waybill_model::{MessageId, QueueStatus, Time};

use crate::{Engine, QueueKey};

impl Engine {
    pub fn queue_status(&self, name: &str) -> Option<QueueStatus> {
        self.queues_by_name.get(name.as_bytes()).map(|&key| self.status_of(key))
    }

    pub(crate) fn status_of(&self, key: QueueKey) -> QueueStatus {
        let queue = &self.queues[key];
        let (backlog, accounts) = (&queue.backlog, &queue.accounts);
        QueueStatus {
            ready: backlog.ready_len(),
            waiting: backlog.len(),
            waiting_bytes: accounts.waiting_bytes(),
            in_flight: accounts.in_flight,
            in_flight_bytes: accounts.in_flight_bytes,
            oldest_age_millis: self.oldest_arrival(key).map(|at| self.cx.now.millis_since(at)),
            consumers: queue.consumers.len() as u64,
            paused: queue.paused,
            ledger: accounts.ledger(),
            duplicates: queue.duplicates.repeats,
        }
    }

    fn oldest_arrival(&self, key: QueueKey) -> Option<Time> {
        let backlog = &self.queues[key].backlog;
        let oldest = backlog.oldest().into_iter().chain(self.oldest_in_flight(key)).min()?;
        let exact = backlog.store.get(oldest).map(|warm| warm.message.envelope().arrived);
        exact.or_else(|| self.cx.log.arrivals.of(oldest))
    }

    /// Looked for when asked, because keeping track would cost every delivery.
    fn oldest_in_flight(&self, key: QueueKey) -> Option<MessageId> {
        let unacked =
            self.channels.values().flat_map(|channel| channel.unacked.iter().map(|(_, d)| d));
        let settled = self.transactions.values().flat_map(|transaction| transaction.deliveries());
        let ours = unacked.chain(settled).filter(|delivery| delivery.queue == key);
        ours.take(self.queues[key].accounts.in_flight as usize).map(|delivery| delivery.id).min()
    }
}
