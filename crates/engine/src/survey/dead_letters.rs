//! Which queues hold dead letters, as far as the topology tells.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::{Envelope, FormatId, MessageBuilder};

use crate::dead_letter::{Exit, FALLBACK_EXIT, FALLBACK_QUEUE, exit_of};
use crate::exchange::{Routed, Target};
use crate::queue::Queue;
use crate::{Engine, ExchangeKey, QueueKey};

impl Engine {
    /// The queues that dead letters can reach, and from which they go no further. That leaves out
    /// both halves of a retry loop, but no queue that a policy for all has led back to itself.
    pub(crate) fn dead_letter_queues(&self) -> BTreeSet<QueueKey> {
        let ways: BTreeSet<_> = self
            .queues
            .values()
            .filter_map(|it| exit_of(&it.rules))
            .chain([FALLBACK_EXIT])
            .collect();
        let reached: BTreeMap<_, _> = ways.into_iter().map(|it| (it, self.reach_by(it))).collect();
        let is_end = |key: &QueueKey| {
            let queue = &self.queues[*key];
            let stays = exit_of(&queue.rules)
                .is_none_or(|exit| reached[&exit].contains(key) && !self.is_meant_to_retry(queue));
            !queue.is_subscription && (stays || queue.spec.name == FALLBACK_QUEUE)
        };
        reached.values().flatten().copied().filter(is_end).collect()
    }

    /// For a queue whose dead letters come back to it.
    fn is_meant_to_retry(&self, queue: &Queue) -> bool {
        queue.spec.arguments.get("x-dead-letter-exchange").is_some() || self.delays_letters(queue)
    }

    fn reach_by(&self, (exchange, key): Exit<'_>) -> BTreeSet<QueueKey> {
        let mut reached = Vec::new();
        match (self.exchange(exchange), key) {
            (Err(_), Some(key)) if exchange.is_empty() => {
                reached.extend(self.queues_by_name.get(key.as_bytes()));
            }
            (Err(_), _) => {}
            (Ok(exchange), Some(key)) if self.exchanges[exchange].goes_by_key() => {
                let mut builder = MessageBuilder::default();
                builder.begin(FormatId(0), b"", key.as_bytes());
                let sample = builder.head(Envelope::default(), b"").finish();
                self.route_through(exchange, &Routed::new(&sample, self.cx.formats), &mut reached);
            }
            (Ok(exchange), _) => self.reach_all_from(exchange, &mut reached),
        }
        reached.into_iter().collect()
    }

    fn reach_all_from(&self, first: ExchangeKey, queues: &mut Vec<QueueKey>) {
        let (mut pending, mut visited) = (vec![first], BTreeSet::from([first]));
        while let Some(key) = pending.pop() {
            let exchange = &self.exchanges[key];
            let alternate = exchange.alternate.as_ref().and_then(|name| self.exchange(name).ok());
            for target in exchange.targets().into_iter().chain(alternate.map(Target::Exchange)) {
                match target {
                    Target::Queue(queue) => queues.push(queue),
                    Target::Exchange(next) => pending.extend(visited.insert(next).then_some(next)),
                }
            }
        }
    }
}
