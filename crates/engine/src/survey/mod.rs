//! Copies of the engine's state, for operators. None of this changes anything.

mod dead_letters;
mod queues;

use waybill_model::stream::Partition;
use waybill_model::survey::{
    ChannelSurvey, ConsumerSurvey, ExchangeSurvey, PartitionSurvey, StreamSurvey, StreamsSurvey,
    Totals,
};

use crate::{Engine, QueueKey};

impl Engine {
    pub fn survey_totals(&self) -> Totals {
        let mut totals = Totals {
            connections: self.connections.len() as u64,
            channels: self.channels.len() as u64,
            exchanges: self.exchanges.len() as u64,
            cached_bytes: self.cx.memory.cached_bytes as u64,
            disk_room: self.cx.memory.disk_room,
            traffic: self.cx.traffic,
            next_message: self.cx.log.next_message_id(),
            ..Totals::default()
        };
        for queue in self.queues_named(None).map(|key| &self.queues[key]) {
            totals.queues += 1;
            totals.consumers += queue.consumers.len() as u64;
            totals.ready += queue.backlog.ready_len();
            totals.waiting += queue.backlog.len();
            totals.in_flight += queue.accounts.in_flight;
        }
        totals
    }

    pub fn survey_streams(&self) -> StreamsSurvey {
        let survey = |it: &Partition| PartitionSurvey {
            bounds: it.bounds(),
            records: it.records(),
            size_bytes: it.size_bytes(),
            forwarded: it.forwarded(),
        };
        let streams = self.streams.by_id.iter().map(|(&id, &key)| {
            let queue = &self.queues[key];
            let partitions =
                queue.stream.iter().flat_map(|it| &it.partitions).map(survey).collect();
            StreamSurvey { id, spec: queue.spec.clone(), partitions }
        });
        StreamsSurvey { streams: streams.collect(), groups: self.services.survey_groups() }
    }

    /// Without the default exchange.
    pub fn survey_exchanges(&self) -> Vec<ExchangeSurvey> {
        let exchanges = self.exchanges.values();
        exchanges
            .map(|it| ExchangeSurvey { spec: it.spec.clone(), policy: it.policy.clone() })
            .collect()
    }

    pub fn survey_exchange(&self, name: &str) -> Option<ExchangeSurvey> {
        let exchange = &self.exchanges[*self.exchanges_by_name.get(name.as_bytes())?];
        Some(ExchangeSurvey { spec: exchange.spec.clone(), policy: exchange.policy.clone() })
    }

    pub fn survey_channels(&self) -> Vec<ChannelSurvey> {
        let survey = self.channels.values().map(|channel| ChannelSurvey {
            connection: channel.address.connection,
            client: self.connections[channel.connection].client.clone(),
            id: channel.address.channel,
            consumers: channel.consumers.len() as u64,
            unacknowledged: channel.unacked.len() as u64,
            prefetch_each: channel.prefetch_each,
            prefetch_whole: channel.prefetch_whole,
            published: channel.published,
            delivered: channel.last_tag.0,
            confirms: channel.confirms,
            transacts: channel.transacts,
        });
        survey.collect()
    }

    /// Of all queues, or of the one with this name. Browsers are left out.
    pub fn survey_consumers(&self, queue: Option<&str>) -> Vec<ConsumerSurvey> {
        self.queues_named(queue).flat_map(|key| self.consumers_of(key)).collect()
    }

    fn consumers_of(&self, key: QueueKey) -> impl Iterator<Item = ConsumerSurvey> {
        let queue = &self.queues[key];
        queue.consumers.values().map(move |&key| {
            let consumer = &self.consumers[key];
            let channel = &self.channels[consumer.channel];
            ConsumerSurvey {
                connection: channel.address.connection,
                client: self.connections[channel.connection].client.clone(),
                channel: channel.address.channel,
                queue: queue.spec.clone(),
                tag: consumer.tag.to_string(),
                settling: consumer.settling(),
                exclusive: queue.exclusive_consumer.is_some(),
                priority: consumer.priority(),
                has_selector: consumer.selector.is_some(),
                prefetch: consumer.prefetch.unwrap_or(channel.prefetch_each),
                unacknowledged: consumer.prefetched,
                is_active: !queue.has_single_active_consumer()
                    || queue.active_consumer == Some(key),
            }
        })
    }
}
