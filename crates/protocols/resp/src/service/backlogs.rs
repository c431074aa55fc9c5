//! Closes the subscribers that have fallen too far behind, before they fill the disk for everybody.
//!
//! Other protocols' publishes do not pass through the service, so it has to go and look. A length
//! limit on the queue would not do: that refuses publishers, or drops messages and fences unseen.

use std::collections::BTreeMap;

use waybill_model::service::Desk;
use waybill_model::{Limit, Time};

use super::client::Client;

const ROUND_INTERVAL_MILLIS: u64 = 500;

/// A round is made in steps, so that it holds up no client.
const CLIENTS_PER_STEP: usize = 1024;

pub struct Backlogs {
    limit: Limit,
    /// `None` while nobody has a queue.
    next_step: Option<Time>,
    next_client: u64,
    /// Whether this round has met a queue, or one has been made since it began.
    has_queues: bool,
}

impl Backlogs {
    pub fn new(limit: Limit) -> Self {
        Self { limit, next_step: None, next_client: 0, has_queues: false }
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.next_step
    }

    /// Somebody is about to have a queue.
    pub fn watch(&mut self, now: Time) {
        self.has_queues = true;
        self.next_step.get_or_insert(now.plus_millis(ROUND_INTERVAL_MILLIS));
    }

    pub fn handle_time(&mut self, clients: &BTreeMap<u64, Client>, desk: &mut dyn Desk) {
        let now = desk.now();
        if self.next_step.is_none_or(|due| now < due) {
            return;
        }
        let mut rest = clients.range(self.next_client..);
        rest.by_ref().take(CLIENTS_PER_STEP).for_each(|(_, client)| self.check(client, desk));
        (self.next_client, self.next_step) = match rest.next() {
            Some((&id, _)) => (id, Some(now)),
            None if std::mem::take(&mut self.has_queues) => {
                (0, Some(now.plus_millis(ROUND_INTERVAL_MILLIS)))
            }
            None => (0, None),
        };
    }

    fn check(&mut self, client: &Client, desk: &mut dyn Desk) {
        let Some(queue) = client.queue() else { return };
        self.has_queues = true;
        let (_, bytes) = desk.backlog(queue);
        if !self.limit.allows(bytes) {
            let cause = format!("this subscriber is {bytes} bytes behind: {}", self.limit);
            desk.notify(client.caller, Vec::new());
            desk.dismiss(client.caller, cause.into());
        }
    }
}
