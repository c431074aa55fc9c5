//! The no-local flag: a consumer never gets a message that its own connection published.
//!
//! Messages do not remember their publisher, so none can be skipped. Instead, whatever could break
//! the promise is refused. Most clients that set the flag never come near that.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::Error;

use crate::{ConsumerKey, QueueKey};

/// A connection that has published to more queues is taken to have published to all.
const MAX_REMEMBERED_QUEUES: usize = 64;

/// One connection's part.
#[derive(Default)]
pub struct NoLocal {
    published_to: BTreeSet<QueueKey>,
    consumers: BTreeMap<QueueKey, BTreeSet<ConsumerKey>>,
}

impl NoLocal {
    #[inline]
    pub fn note_publish(&mut self, queues: &[QueueKey]) -> Result<(), Error> {
        if !self.consumers.is_empty()
            && queues.iter().any(|queue| self.consumers.contains_key(queue))
        {
            return Err(refusal(
                "this connection cannot publish to a queue that it consumes with it",
            ));
        }
        if self.published_to.len() <= MAX_REMEMBERED_QUEUES {
            self.published_to.extend(queues.iter().take(MAX_REMEMBERED_QUEUES + 1));
        }
        Ok(())
    }

    pub fn check_consume(&self, queue: QueueKey, has_messages: bool) -> Result<(), Error> {
        let published =
            self.published_to.contains(&queue) || self.published_to.len() > MAX_REMEMBERED_QUEUES;
        if published && has_messages {
            return Err(refusal("the queue may hold messages that this connection published"));
        }
        Ok(())
    }

    pub fn add_consumer(&mut self, queue: QueueKey, consumer: ConsumerKey) {
        self.consumers.entry(queue).or_default().insert(consumer);
    }

    pub fn remove_consumer(&mut self, queue: QueueKey, consumer: ConsumerKey) {
        if self.consumers.get_mut(&queue).is_some_and(|all| all.remove(&consumer) && all.is_empty())
        {
            self.consumers.remove(&queue);
        }
    }
}

fn refusal(reason: &'static str) -> Error {
    Error::invalid_argument("no-local", reason)
}
