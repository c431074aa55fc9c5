//! From a `ConsumerInfo` to the queues, bindings and consumers that it stands for.

use std::sync::Arc;

use waybill_model::arguments::{BROWSE, CLAIM, KEEP_GROUPS, PREFETCH, PRIORITY, SELECTOR};
use waybill_model::selector::{CONVERTING_PREFIX, Selector};
use waybill_model::{
    BindingSpec, ChannelId, Command, Consume, DeliveryTag, Effects, QueueSpec, Request, Table,
    Value,
};

use super::OpenWireConnection;
use super::answers::{Awaited, MAIN};
use super::consumers::{Consumer, Part, consumer_of_part};
use crate::calls::{Call, Durable, Terms};
use crate::codec::commands::{ConsumerInfo, RemoveSubscriptionInfo};
use crate::destination::{Source, durable_queue_name};
use crate::fault::Fault;

impl OpenWireConnection {
    pub(super) fn subscribe(
        &mut self,
        info: &ConsumerInfo<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let id = info.consumer.clone().ok_or(Fault::Missing("consumer id"))?;
        if let Some((channel, _)) = self.consumers.named(&id) {
            self.channels.ask(
                channel,
                Request::Barrier,
                Awaited::response_to(info.header),
                effects,
            );
            return Ok(());
        }
        let parts = self.check_consumer(info)?;
        let (channel, prefetch) = (self.channels.open(effects), self.prefetch_of(info.prefetch));
        let browsing = info.is_browser.then_some(parts.len());
        let mut consumer = Consumer { id, parts, browsing, prefetch, ..Consumer::default() };
        consumer.grant(channel, DeliveryTag(prefetch), false, effects);
        // A failure closes the channel, and so is the answer to the last of these.
        for command in self.plan(channel, &consumer, info) {
            self.channels.submit(channel, command, Awaited::Nothing, effects);
        }
        // The messages that are at hand come before the response, so `receiveNoWait` finds them.
        self.channels.ask(channel, Request::Barrier, Awaited::Subscription(info.header), effects);
        self.consumers.insert(channel, consumer);
        Ok(())
    }

    fn check_consumer(&self, info: &ConsumerInfo<'_>) -> Result<Vec<Part>, Fault> {
        let whole = info.destination.as_ref().ok_or(Fault::Missing("destination"))?;
        if info.is_network || info.broker_path.as_ref().is_some_and(|path| !path.is_empty()) {
            return Err(Fault::Unsupported("a network of brokers".into()));
        }
        // By itself, so that it cannot close the parenthesis that no-local puts around it.
        selector_of(info)
            .map(|text| Selector::parse(text, self.limits.max_nesting_depth))
            .transpose()?;

        let mut parts = Vec::new();
        for destination in whole.parts()? {
            let source = destination.to_source()?;
            let (is_topic, is_advisory) =
                (matches!(source, Source::Topics(_)), matches!(source, Source::Advisory { .. }));
            let is_unlike =
                |other: &Part| matches!(other.source, Source::Advisory { .. }) != is_advisory;
            let problem = if info.is_browser
                && !matches!(source, Source::Queue { .. } | Source::TempQueue(_))
            {
                Some("only a queue without a wildcard can be browsed")
            } else if info.subscription.is_some() && !is_topic {
                Some("only a topic can have a durable subscription")
            } else if is_advisory && selector_of(info).is_some() {
                Some("advisories take no selector")
            } else if parts.first().is_some_and(is_unlike) {
                Some("advisories need a consumer of their own")
            } else {
                None
            };
            problem.map_or(Ok(()), |problem| Err(destination.invalid(problem)))?;
            if info.is_retroactive && is_topic && info.subscription.is_none() {
                return Err(Fault::Unsupported("a retroactive consumer".into()));
            }
            parts.push(Part { source, destination: Arc::new(destination) });
        }
        Ok(parts)
    }

    fn plan(
        &self,
        channel: ChannelId,
        consumer: &Consumer,
        info: &ConsumerInfo<'_>,
    ) -> Vec<Command> {
        if matches!(consumer.parts[0].source, Source::Advisory { .. }) {
            return vec![Call::Watch.on(channel, None)];
        }
        let consume = |position, queue: &str, arguments| Consume {
            consumer: consumer_of_part(position),
            tag: format!("{}:{}", consumer.id.session, consumer.id.value),
            queue: queue.to_owned(),
            auto_ack: info.is_browser,
            arguments,
            ..Consume::default()
        };
        // All its topics feed one queue, so that a message which several match comes once.
        let subscription = match &info.subscription {
            Some(name) => durable_queue_name(&self.identity.client_id, name),
            None => format!("jms-subscription.{:016x}.{channel}", self.nonce),
        };
        let (mut requests, mut bindings, mut first_topic) = (Vec::new(), Vec::new(), None);
        for (position, part) in consumer.parts.iter().enumerate() {
            let from_queue =
                |name| consume(position, name, queue_arguments(info, consumer.prefetch));
            match &part.source {
                Source::Queue { name, .. } | Source::TempQueue(name) => {
                    requests.extend(part.source.declarations());
                    requests.push(Request::Consume(from_queue(name)));
                }
                Source::Queues(pattern) => {
                    requests.push(Request::ConsumeMatching(from_queue(pattern)))
                }
                Source::Topics(filter) => {
                    first_topic.get_or_insert(position);
                    bindings
                        .push(self.with_condition(filter.clone().binding_to(&subscription), info));
                }
                Source::Advisory { .. } => {}
            }
        }
        if let Some(position) = first_topic {
            let consume = consume(position, &subscription, shown_prefetch(consumer.prefetch));
            if let (Some(_), Some(destination)) = (&info.subscription, &info.destination) {
                let (topic, selector) =
                    (destination.name.clone(), selector_of(info).map(str::to_owned));
                let durable = Durable {
                    terms: Terms { topic, selector, no_local: info.no_local },
                    bindings,
                    consume,
                };
                return vec![Call::Subscribe(durable.into()).on(channel, None)];
            }
            let mut spec =
                QueueSpec { name: subscription, auto_delete: true, ..QueueSpec::default() };
            if info.max_pending > 0 {
                spec.arguments.0.push(("x-max-length".into(), Value::I32(info.max_pending)));
            }
            // The queue goes with its consumer, also if a binding is refused.
            requests.extend([Request::DeclareSubscription(spec), Request::Consume(consume)]);
            requests.extend(bindings.into_iter().map(Request::Bind));
        }
        requests.into_iter().map(|request| Command::request(channel, request)).collect()
    }

    /// On the binding, so that the subscription's queue takes only what is wanted.
    fn with_condition(&self, mut binding: BindingSpec, info: &ConsumerInfo<'_>) -> BindingSpec {
        let mut condition = selector_of(info).map(str::to_owned);
        if info.no_local {
            // A message's id begins with its connection's, which stays the same through a failover.
            let own = self
                .identity
                .connection_id
                .replace('!', "!!")
                .replace('%', "!%")
                .replace('_', "!_")
                .replace('\'', "''");
            let foreign =
                format!("(JMSMessageID IS NULL OR JMSMessageID NOT LIKE '{own}:%' ESCAPE '!')");
            condition = Some(
                match condition.as_deref().map(|text| (text.strip_prefix(CONVERTING_PREFIX), text))
                {
                    None => foreign,
                    Some((None, text)) => format!("{foreign} AND ({text})"),
                    Some((Some(text), _)) => format!("{CONVERTING_PREFIX}{foreign} AND ({text})"),
                },
            );
        }
        binding.arguments.0.extend(condition.map(|text| (SELECTOR.into(), Value::Text(text))));
        binding
    }

    pub(super) fn unsubscribe(
        &mut self,
        info: &RemoveSubscriptionInfo<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let name = info.subscription.as_deref().ok_or(Fault::Missing("subscription name"))?;
        let queue =
            durable_queue_name(info.client_id.as_deref().unwrap_or(&self.identity.client_id), name);
        self.channels.submit(
            MAIN,
            Call::Unsubscribe { queue }.on(MAIN, None),
            Awaited::response_to(info.header),
            effects,
        );
        Ok(())
    }
}

fn selector_of<'a>(info: &'a ConsumerInfo<'_>) -> Option<&'a str> {
    info.selector.as_deref().filter(|text| !text.trim().is_empty())
}

/// For operators to see. It is credit that holds the consumer back, and a pull is for one message.
fn shown_prefetch(prefetch: u64) -> Table {
    Table::from([(PREFETCH, Value::I64(prefetch.max(1) as i64))])
}

fn queue_arguments(info: &ConsumerInfo<'_>, prefetch: u64) -> Table {
    let mut arguments = shown_prefetch(prefetch);
    let mut add = |name: &str, value| arguments.0.push((name.to_owned(), value));
    selector_of(info).inspect(|&text| add(SELECTOR, text.into()));
    if info.is_browser {
        add(BROWSE, Value::Bool(true));
    } else {
        add(PRIORITY, Value::I8(info.priority));
        add(CLAIM, Value::Bool(info.is_exclusive));
        add(KEEP_GROUPS, Value::Bool(true));
    }
    arguments
}
