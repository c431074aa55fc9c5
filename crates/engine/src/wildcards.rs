//! Consuming every queue whose name matches a pattern, also those that are yet to be made.

use std::collections::BTreeMap;

use waybill_model::topic::{Filter, Syntax};
use waybill_model::{Access, Consume, Error, Operation};

use crate::arguments::ConsumerRules;
use crate::queue::Purpose;
use crate::quota::weight;
use crate::{ChannelKey, Engine, QueueKey};

#[derive(Default)]
pub struct Wildcards {
    by_channel: BTreeMap<ChannelKey, Vec<Wildcard>>,
    /// A queue may be made in the middle of anything, so it is consumed afterwards.
    new_queues: Vec<QueueKey>,
}

struct Wildcard {
    names: Filter,
    /// With the id of the latest consumer.
    consume: Consume,
    weight: u64,
}

impl Wildcards {
    pub fn note_queue(&mut self, key: QueueKey) {
        self.new_queues.extend((!self.by_channel.is_empty()).then_some(key));
    }
}

impl Engine {
    pub(crate) fn consume_matching(
        &mut self,
        channel: ChannelKey,
        consume: Consume,
    ) -> Result<(), Error> {
        ConsumerRules::read(&consume, &self.config.limits)?;
        let weight = weight(consume.queue.len() + consume.tag.len(), &consume.arguments, 0);
        self.check_room_for_definition(weight, false)?;
        self.consume_new_queues();

        let names = Filter { syntax: Syntax::Amqp, key: consume.queue.clone().into() };
        let mut wildcard = Wildcard { names, consume, weight };
        for queue in self.queues_named(None).collect::<Vec<_>>() {
            self.consume_if_matching(channel, &mut wildcard, queue)?;
        }
        self.quotas.topology_bytes += weight;
        self.wildcards.by_channel.entry(channel).or_default().push(wildcard);
        Ok(())
    }

    /// Returns whether there were any.
    #[inline]
    pub(crate) fn consume_new_queues(&mut self) -> bool {
        if self.wildcards.new_queues.is_empty() {
            return false;
        }
        let Wildcards { mut by_channel, new_queues } = std::mem::take(&mut self.wildcards);
        let mut failures = Vec::new();
        for (&channel, wildcards) in &mut by_channel {
            let consumed = wildcards.iter_mut().try_for_each(|wildcard| {
                new_queues
                    .iter()
                    .try_for_each(|&it| self.consume_if_matching(channel, wildcard, it))
            });
            failures.extend(consumed.err().map(|error| (channel, error)));
        }
        self.wildcards.by_channel = by_channel;
        for (channel, error) in failures {
            self.fail_channel(channel, Operation::Waiting, error);
        }
        true
    }

    pub(crate) fn forget_wildcards(&mut self, channel: ChannelKey) {
        let wildcards = self.wildcards.by_channel.remove(&channel).unwrap_or_default();
        self.quotas.topology_bytes -= wildcards.iter().map(|it| it.weight).sum::<u64>();
    }

    fn consume_if_matching(
        &mut self,
        channel: ChannelKey,
        wildcard: &mut Wildcard,
        key: QueueKey,
    ) -> Result<(), Error> {
        let rights = &self.connections[self.channels[channel].connection].rights;
        let Some(queue) = self.queues.get(key).filter(|queue| {
            let is_private = queue.is_subscription
                || queue.owner.is_some()
                || queue.exclusive_consumer.is_some();
            queue.purpose == Purpose::Ordinary
                && !is_private
                && wildcard.names.matches(queue.spec.name.as_bytes())
                && rights.allow(Access::Read, &queue.spec.name)
        }) else {
            return Ok(());
        };
        let consume = &mut wildcard.consume;
        (consume.queue, consume.consumer) = (queue.spec.name.clone(), consume.consumer.next());
        self.consume(channel, consume)
    }
}
