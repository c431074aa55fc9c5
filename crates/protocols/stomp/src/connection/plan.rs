//! From the headers of a SUBSCRIBE to the queue, the binding and the consumer that it stands for.

use waybill_model::arguments::{
    BROWSE, CLAIM, CONSUMER_TIMEOUT, NO_LOCAL, PREFETCH, PRIORITY, SELECTOR,
};
use waybill_model::selector::{CONVERTING_PREFIX, Selector};
use waybill_model::topic::{Filter, Syntax};
use waybill_model::{
    BindingSpec, Consume, ConsumerId, Excerpt, Limits, QueueSpec, Request, Value, fingerprint, jms,
    topic,
};

use super::subscriptions::AckMode;
use super::{StompConnection, queue_headers, values};
use crate::codec::Head;
use crate::destination::{self, Destination};
use crate::fault::Fault;

/// ActiveMQ's name for a durable subscription, its misspelling of old, and Artemis's two.
pub const DURABLE_NAME: &[&str] = &[
    "activemq.subscriptionName",
    "activemq.subcriptionName",
    "durable-subscription-name",
    "durable-subscriber-name",
];

/// RabbitMQ's flag for one.
pub const DURABLE: &[&str] = &["durable", "persistent"];

const QUEUE_NAME: &str = "x-queue-name";

#[derive(Default)]
pub struct Plan {
    /// What has to succeed before the consumer can begin.
    pub before: Vec<Request>,
    pub consume: Consume,
    /// What may be done only if the consumer has been let in.
    pub after: Option<Request>,
    pub browses: bool,
    /// The queue is a durable subscription's, and may be removed by an UNSUBSCRIBE.
    pub is_durable: bool,
}

impl StompConnection {
    pub(super) fn plan(
        &self,
        head: &Head<'_>,
        destination: &Destination<'_>,
        (consumer, id): (ConsumerId, &str),
        mode: AckMode,
    ) -> Result<Plan, Fault> {
        let mut plan = Plan::for_consumer(head, consumer, mode, &self.limits)?;
        id.clone_into(&mut plan.consume.tag);
        match destination {
            Destination::Queue(name) => plan.take_from_queue(name, true, head)?,
            Destination::ExistingQueue(name) => plan.take_from_queue(name, false, head)?,
            Destination::ReplyQueue(name) => plan.take_from_queue(name, false, head)?,
            Destination::TempQueue(name) => {
                let name = destination::temp_queue_name(self.nonce, name);
                plan.take_from_queue(&name, false, head)?;
            }
            Destination::TempTopic(name) => {
                let key = destination::temp_topic_key(self.nonce, name);
                self.plan_binding(&mut plan, head, id, topic::EXCHANGE, key.into())?;
            }
            Destination::Topic(pattern) if pattern.starts_with(jms::ADVISORY_PREFIX) => {
                let reason = "ActiveMQ's advisory messages are not supported";
                return Err(Fault::InvalidDestination(Excerpt::of(pattern), reason));
            }
            Destination::Topic(pattern) => {
                let key = jms::binding_key(pattern);
                self.plan_binding(&mut plan, head, id, topic::EXCHANGE, key)?;
            }
            Destination::Exchange { name, key } => {
                self.plan_binding(&mut plan, head, id, name, key.as_bytes().into())?;
            }
        }
        Ok(plan)
    }

    /// A subscription to a topic or an exchange is a queue that is bound to it.
    fn plan_binding(
        &self,
        plan: &mut Plan,
        head: &Head<'_>,
        id: &str,
        exchange: &str,
        key: Vec<u8>,
    ) -> Result<(), Fault> {
        if plan.browses {
            return Err(misplaced("browser", "only a queue can be browsed"));
        }
        let lasting = self.durable_queue(head, id)?;
        plan.is_durable = lasting.is_some();
        plan.consume.exclusive = head.any_of(DURABLE_NAME).is_some();
        let chosen = chosen_queue(head)?;
        let (is_chosen, is_private) = (chosen.is_some(), chosen.is_none() && lasting.is_none());
        let name = lasting.or(chosen).unwrap_or_else(|| {
            format!("stomp-subscription.{:016x}.{}", self.nonce, plan.consume.consumer)
        });

        let mut spec = queue_headers::spec_for_subscribe(name.clone(), plan.is_durable, head)?;
        if is_private {
            spec = QueueSpec { exclusive: true, auto_delete: true, ..spec };
        }
        if spec.exclusive && std::mem::take(&mut plan.consume.no_local) {
            spec.arguments.0.push((NO_LOCAL.into(), Value::Bool(true)));
        }
        if exchange != topic::EXCHANGE {
            // So that a wrong name leaves no queue behind.
            plan.before.push(Request::InspectExchange { name: exchange.to_owned() });
        }
        plan.before.push(if is_private {
            Request::DeclareSubscription(spec)
        } else {
            queue_headers::request(spec)
        });

        let binding = Filter { syntax: Syntax::Amqp, key }.binding_to(&name);
        let mut binding = BindingSpec { exchange: exchange.to_owned(), ..binding };
        // On the binding, so that the queue takes only what matches. The consumer keeps it too if
        // the client has named the queue, which other bindings may feed.
        let arguments = &mut plan.consume.arguments;
        binding.arguments.0.extend(arguments.0.iter().find(|entry| entry.0 == SELECTOR).cloned());
        arguments.0.retain(|entry| is_chosen || entry.0 != SELECTOR);
        if exchange != topic::EXCHANGE && !binding.arguments.0.is_empty() {
            return Err(misplaced("selector", "it needs a queue or a topic"));
        }
        // A queue that the client has named may have other bindings, which are not this one's to end.
        let bind = if is_chosen { Request::Bind(binding) } else { Request::Rebind(binding) };
        if plan.consume.exclusive {
            // A client that is turned away must not change what the subscriber gets.
            plan.after = Some(bind);
        } else {
            plan.before.push(bind);
        }
        plan.consume.queue = name;
        Ok(())
    }

    /// The queue of the durable subscription that a SUBSCRIBE or an UNSUBSCRIBE names, if any.
    /// ActiveMQ knows one by its client's id and its name, RabbitMQ by its destination and its id.
    pub(super) fn durable_queue(&self, head: &Head<'_>, id: &str) -> Result<Option<String>, Fault> {
        let name = head.any_of(DURABLE_NAME);
        if name.is_none() && head.flag(DURABLE)? != Some(true) {
            return Ok(None);
        }
        Ok(Some(match (chosen_queue(head)?, name, &self.client_id) {
            (Some(chosen), ..) => chosen,
            (None, Some((_, name)), Some(client)) => durable_queue_name(client, &name.decode()),
            (None, Some((header, _)), None) => {
                return Err(misplaced(header, "CONNECT had no client-id"));
            }
            (None, None, _) => durable_queue_name(&head.require("destination")?.decode(), id),
        }))
    }
}

impl Plan {
    fn for_consumer(
        head: &Head<'_>,
        consumer: ConsumerId,
        mode: AckMode,
        limits: &Limits,
    ) -> Result<Self, Fault> {
        let mut plan = Self::default();
        let Self { consume, browses, .. } = &mut plan;
        for (name, value) in head.headers.iter() {
            let name = name.spelled();
            let mut add = |name: &str, value| consume.arguments.0.push((name.to_owned(), value));
            match name {
                "selector" | SELECTOR if !value.spelled().trim().is_empty() => {
                    let text = value.decode();
                    let text = text.strip_prefix(CONVERTING_PREFIX).unwrap_or(&text);
                    // Checked here too, so that a bad one leaves no queue behind.
                    Selector::parse(text, limits.max_nesting_depth)?;
                    add(SELECTOR, Value::Text(format!("{CONVERTING_PREFIX}{text}")));
                }
                "prefetch-count" | "activemq.prefetchSize" => {
                    add(PREFETCH, Value::U32(values::number(name, value, "a count")?));
                }
                PRIORITY | "activemq.priority" => {
                    add(PRIORITY, Value::I64(values::number(name, value, "an integer")?));
                }
                "x-stream-offset" => add(name, stream_start(&value.decode())),
                "x-stream-partition" => {
                    add(name, Value::U32(values::number(name, value, "a number")?))
                }
                "x-stream-filter" => {
                    add(name, Value::List(value.decode().split(',').map(Value::from).collect()))
                }
                "x-stream-match-unfiltered" => add(name, Value::Bool(values::flag(name, value)?)),
                CONSUMER_TIMEOUT => add(name, queue_headers::typed(name, value)),
                "browser" | "activemq.browser" => {
                    *browses = values::flag(name, value)?;
                    add(BROWSE, Value::Bool(*browses));
                }
                "activemq.exclusive" => add(CLAIM, Value::Bool(values::flag(name, value)?)),
                "no-local" | "activemq.noLocal" => consume.no_local = values::flag(name, value)?,
                // It chooses one of ActiveMQ's threads, and no consumer here holds up another.
                "activemq.dispatchAsync" => {}
                _ if DURABLE_NAME.contains(&name) => {}
                _ if (name == "transformation" || name.starts_with("activemq."))
                    && values::flag(name, value).unwrap_or(true) =>
                {
                    return Err(Fault::Unsupported(Excerpt::of(name)));
                }
                _ => {}
            }
        }
        (consume.consumer, consume.auto_ack) = (consumer, *browses || mode == AckMode::Auto);
        Ok(plan)
    }

    fn take_from_queue(
        &mut self,
        name: &str,
        may_declare: bool,
        head: &Head<'_>,
    ) -> Result<(), Fault> {
        let other_name = head.any_of(&[QUEUE_NAME]).filter(|(_, other)| other.decode() != name);
        if let Some((header, _)) = head.any_of(DURABLE_NAME).or(other_name) {
            return Err(misplaced(header, "it needs a topic or an exchange"));
        }
        self.consume.queue = name.to_owned();
        let spec = queue_headers::spec_for_subscribe(name.to_owned(), true, head)?;
        if !may_declare {
            let refuse = |header| Err(misplaced(header, "this destination declares no queue"));
            return queue_headers::peculiarity(&spec).map_or(Ok(()), refuse);
        }
        self.before.push(queue_headers::request(spec));
        if let Some(pattern) = jms::virtual_topic(name) {
            let filter = Filter { syntax: Syntax::Amqp, key: jms::binding_key(pattern) };
            self.before.push(Request::Bind(filter.binding_to(name)));
        } else if jms::has_wildcard(name) {
            let reason = "a queue's name has no wildcards";
            return Err(Fault::InvalidDestination(Excerpt::of(name), reason));
        }
        Ok(())
    }
}

/// RabbitMQ spells an offset `offset=N`, and a time `timestamp=SECONDS`. The engine checks the rest.
fn stream_start(text: &str) -> Value {
    match text.split_once('=').map(|(name, digits)| (name, digits.parse::<i64>())) {
        Some(("offset", Ok(offset))) => Value::I64(offset),
        Some(("timestamp", Ok(seconds))) => Value::Timestamp(seconds.saturating_mul(1000)),
        _ => text.into(),
    }
}

fn chosen_queue(head: &Head<'_>) -> Result<Option<String>, Fault> {
    let name = head.headers.get(QUEUE_NAME).filter(|name| !name.spelled().is_empty());
    Ok(name.map(|name| values::id(QUEUE_NAME, name)).transpose()?.map(Into::into))
}

/// Readable, and with a fingerprint that keeps `a.b` and `c` apart from `a` and `b.c`. Stored
/// queues have these names, so the rule never changes.
fn durable_queue_name(scope: &str, name: &str) -> String {
    let fingerprint = fingerprint(format!("{scope}\0{name}").as_bytes());
    let [scope, name] = [scope, name].map(|text| &text[..text.floor_char_boundary(100)]);
    format!("stomp-durable.{scope}.{name}.{fingerprint:016x}")
}

fn misplaced(header: &str, reason: &'static str) -> Fault {
    Fault::Misplaced(Excerpt::of(header), reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_durable_subscription_is_fixed() {
        assert_eq!(
            durable_queue_name("till", "prices"),
            "stomp-durable.till.prices.fbe4a982083a6148"
        );
    }
}
