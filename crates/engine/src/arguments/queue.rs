use waybill_model::arguments::{CONSUMER_TIMEOUT, NO_LOCAL};
use waybill_model::stream::StreamRules;
use waybill_model::stream::arguments::TYPE as QUEUE_TYPE;
use waybill_model::survey::AlertLimits;
use waybill_model::{Envelope, Error, QueueSpec, Table, Time, Value, Window};

use super::stream::stream_rules;
use super::{
    Arguments, Conflict, MAX_MILLIS, first_conflict, is_request, requested, requested_names,
};
use crate::declare::is_made_by_service;

const PAUSED: &str = "x-paused";

/// RabbitMQ makes every declaration repeat these. The others may be left out, so that a queue can be
/// tuned without a change to each producer that declares it.
const NEVER_OMITTED: [&str; 11] = [
    "x-message-ttl",
    "x-expires",
    "x-max-length",
    "x-max-length-bytes",
    "x-overflow",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-delivery-limit",
    "x-max-priority",
    "x-single-active-consumer",
];

const QUORUM_DELIVERY_LIMIT: i64 = 20;
const DEFAULT_DUPLICATE_WINDOW: Window = Window { millis: 24 * 3_600_000, max_ids: 1_000_000 };
const DEFAULT_MAX_REST_MILLIS: u64 = 3_600_000;

/// What a queue's arguments ask for. `docs/queues.md` describes each.
#[derive(Default)]
pub struct QueueRules {
    pub time_to_live_millis: Option<u64>,
    /// Holds only for as long as the policy does, also for the messages that are there already.
    pub policy_time_to_live_millis: Option<u64>,
    pub unused_millis: Option<u64>,
    pub max_length: Option<u64>,
    pub max_bytes: Option<u64>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<String>,
    pub dead_letter_key: Option<String>,
    /// For room in a target that refuses them, instead of going to the fallback queue.
    pub dead_letters_wait: bool,
    pub delivery_limit: Option<u32>,
    pub returns_matter: bool,
    backoff: Option<Backoff>,
    pub max_in_flight_per_group: Option<u32>,
    pub duplicate_window: Window,
    pub max_priority: u8,
    pub single_active_consumer: bool,
    pub consumer_timeout_millis: Option<u64>,
    /// A message that has come back from a consumer no longer expires.
    pub keeps_returned: bool,
    /// It takes nothing that its owner publishes.
    pub no_local: bool,
    /// Nor what a client of this name does.
    pub deaf_to: Option<String>,
    pub is_quorum: bool,
    pub ignores_policies: bool,
    /// Whom to tell about it.
    pub owner: Option<String>,
    pub traces_transient: bool,
    pub alerts: AlertLimits,
    /// A stream has only these, and the window and the owner.
    pub stream: Option<Box<StreamRules>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Overflow {
    #[default]
    DropHead,
    Refuse,
    RefuseAndDeadLetter,
}

struct Backoff {
    first_millis: u64,
    /// `None` if each rest is longer by the first.
    multiplier: Option<f64>,
    max_millis: u64,
}

impl QueueRules {
    pub fn read(spec: &QueueSpec) -> Result<Self, Error> {
        let mut arguments = Arguments::new(&spec.arguments);
        let (rules, what) = match spec.is_stream() {
            true => (Self::of_stream(&mut arguments, spec)?, "stream argument"),
            false => (Self::of_queue(&mut arguments, spec)?, "queue argument"),
        };
        arguments.refuse_the_rest(what).map(|()| rules)
    }

    fn of_queue(arguments: &mut Arguments<'_>, spec: &QueueSpec) -> Result<Self, Error> {
        let is_quorum = is_quorum(arguments, spec)?;
        let delivery_limit = arguments.integer("x-delivery-limit", -1..=i32::MAX.into())?;
        let delivery_limit = delivery_limit.or(is_quorum.then_some(QUORUM_DELIVERY_LIMIT));
        let backoff = match (Backoff::exponential(arguments)?, Backoff::linear(arguments)?) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid_argument(
                    "x-retry-delay",
                    "it cannot be used with x-delayed-retry-min",
                ));
            }
            (exponential, linear) => exponential.or(linear),
        };
        let overflows = [
            ("drop-head", Overflow::DropHead),
            ("reject-publish", Overflow::Refuse),
            ("reject-publish-dlx", Overflow::RefuseAndDeadLetter),
        ];
        let strategies = [("at-most-once", false), ("at-least-once", true)];
        let rules = Self {
            time_to_live_millis: arguments.count("x-message-ttl", 0..=MAX_MILLIS)?,
            policy_time_to_live_millis: None,
            unused_millis: arguments.count("x-expires", 1..=MAX_MILLIS)?,
            max_length: arguments.count("x-max-length", 0..=i64::MAX)?,
            max_bytes: arguments.count("x-max-length-bytes", 0..=i64::MAX)?,
            overflow: arguments.choice("x-overflow", &overflows)?.unwrap_or_default(),
            dead_letter_exchange: arguments.name("x-dead-letter-exchange")?,
            dead_letter_key: arguments.name("x-dead-letter-routing-key")?,
            dead_letters_wait: arguments.choice("x-dead-letter-strategy", &strategies)?
                == Some(true),
            returns_matter: delivery_limit.is_some() || backoff.is_some(),
            delivery_limit: delivery_limit.and_then(|limit| limit.try_into().ok()),
            backoff,
            max_in_flight_per_group: (arguments.count("x-group-max-in-flight", 1..=65_535)?)
                .map(|count| count as u32),
            duplicate_window: duplicate_window(arguments)?,
            stream: None,
            max_priority: arguments.count("x-max-priority", 0..=255)?.unwrap_or(0) as u8,
            single_active_consumer: arguments.flag("x-single-active-consumer")?,
            consumer_timeout_millis: arguments.count(CONSUMER_TIMEOUT, 1..=MAX_MILLIS)?,
            keeps_returned: arguments.flag("x-keep-returned")?,
            no_local: arguments.flag(NO_LOCAL)?,
            deaf_to: arguments.name("x-deaf-to")?,
            is_quorum,
            ignores_policies: arguments.flag("x-ignore-policies")?,
            owner: arguments.name("x-owner")?,
            traces_transient: arguments.flag("x-trace")?,
            alerts: AlertLimits {
                age_millis: arguments.count("x-alert-age", 0..=MAX_MILLIS)?,
                depth: arguments.count("x-alert-depth", 0..=i64::MAX)?,
                no_consumers_millis: arguments.count("x-alert-no-consumers", 0..=MAX_MILLIS)?,
            },
        };
        for (name, is_set) in
            [("x-ignore-policies", rules.ignores_policies), ("x-deaf-to", rules.deaf_to.is_some())]
        {
            if is_set && !is_made_by_service(&spec.name) {
                return Err(Error::invalid_argument(name, "it is the broker's own"));
            }
        }
        if rules.no_local && !spec.exclusive {
            return Err(Error::invalid_argument(NO_LOCAL, "it needs an exclusive queue"));
        }
        arguments.require("x-dead-letter-routing-key", "x-dead-letter-exchange")?;
        arguments.flag(PAUSED)?;
        // Duplicate ids are always heeded.
        arguments.flag("x-message-deduplication")?;
        Ok(rules)
    }

    fn of_stream(arguments: &mut Arguments<'_>, spec: &QueueSpec) -> Result<Self, Error> {
        let rules = Self {
            stream: Some(Box::new(stream_rules(arguments, spec)?)),
            duplicate_window: duplicate_window(arguments)?,
            owner: arguments.name("x-owner")?,
            ..Self::default()
        };
        arguments.value(QUEUE_TYPE);
        arguments.flag(PAUSED)?;
        arguments.flag("x-message-deduplication")?;
        Ok(rules)
    }

    /// The last moment at which a message that is due may be delivered.
    #[inline]
    pub fn expiry_of(&self, envelope: &Envelope) -> Option<Time> {
        let Some(millis) = self.time_to_live_millis else { return envelope.expires };
        let by_queue = envelope.arrived.plus_millis(millis);
        Some(envelope.expires.map_or(by_queue, |own| own.min(by_queue)))
    }

    pub fn has_expired(&self, envelope: &Envelope, now: Time) -> bool {
        let by_policy = self.policy_time_to_live_millis.filter(|_| envelope.due.is_none());
        let by_policy = by_policy.map(|millis| envelope.arrived.plus_millis(millis));
        self.expiry_of(envelope).into_iter().chain(by_policy).any(|last| last < now)
    }

    /// A group's messages all have one priority, or they could overtake each other.
    #[inline]
    pub fn priority_of(&self, envelope: &Envelope) -> u8 {
        if envelope.group.is_some() { 0 } else { envelope.priority.min(self.max_priority) }
    }

    /// How long a message rests when it has come back `returns` times.
    pub fn rest_millis(&self, returns: u32) -> Option<u64> {
        let Backoff { first_millis, multiplier, max_millis } = self.backoff.as_ref()?;
        let exponent = i32::try_from(returns - 1).unwrap_or(i32::MAX);
        let factor = multiplier.map_or(returns.into(), |multiplier| multiplier.powi(exponent));
        Some(((*first_millis as f64 * factor) as u64).min(*max_millis))
    }

    #[inline]
    pub fn refuses_when_full(&self) -> bool {
        self.overflow != Overflow::DropHead
    }
}

impl Backoff {
    /// RabbitMQ's. Its other types tell a reject from a nack, and here both count alike.
    fn linear(arguments: &mut Arguments<'_>) -> Result<Option<Self>, Error> {
        arguments.require("x-delayed-retry-min", "x-delayed-retry-type")?;
        arguments.require("x-delayed-retry-max", "x-delayed-retry-min")?;
        let is_on = arguments
            .choice("x-delayed-retry-type", &[("all", true), ("disabled", false)])?
            == Some(true);
        if is_on {
            arguments.require("x-delayed-retry-type", "x-delayed-retry-min")?;
        }
        let first_millis = arguments.count("x-delayed-retry-min", 1..=MAX_MILLIS)?.unwrap_or(1);
        let max_millis =
            arguments.count("x-delayed-retry-max", first_millis as i64..=MAX_MILLIS)?;
        Ok(is_on.then(|| Self {
            first_millis,
            multiplier: None,
            max_millis: max_millis.unwrap_or(first_millis),
        }))
    }

    fn exponential(arguments: &mut Arguments<'_>) -> Result<Option<Self>, Error> {
        arguments.require("x-retry-multiplier", "x-retry-delay")?;
        arguments.require("x-retry-max-delay", "x-retry-delay")?;
        let first_millis = arguments.count("x-retry-delay", 0..=MAX_MILLIS)?.unwrap_or(0);
        let in_range = |value: &Value| value.as_number().filter(|n| (1.0..=1000.0).contains(n));
        let multiplier =
            arguments.parse("x-retry-multiplier", format_args!("from 1 to 1000"), in_range)?;
        let max_millis = arguments.count("x-retry-max-delay", first_millis as i64..=MAX_MILLIS)?;
        Ok((first_millis > 0).then(|| Self {
            first_millis,
            multiplier: multiplier.or(Some(2.0)),
            max_millis: max_millis.unwrap_or(DEFAULT_MAX_REST_MILLIS.max(first_millis)),
        }))
    }
}

fn duplicate_window(arguments: &mut Arguments<'_>) -> Result<Window, Error> {
    let millis = arguments.count("x-dedup-window", 1..=MAX_MILLIS)?;
    let max_ids = arguments.count("x-dedup-max-ids", 1..=100_000_000)?;
    Ok(Window {
        millis: millis.unwrap_or(DEFAULT_DUPLICATE_WINDOW.millis),
        max_ids: max_ids.unwrap_or(DEFAULT_DUPLICATE_WINDOW.max_ids),
    })
}

fn is_quorum(arguments: &mut Arguments<'_>, spec: &QueueSpec) -> Result<bool, Error> {
    match arguments.text(QUEUE_TYPE)? {
        None | Some("classic") => Ok(false),
        Some("quorum") if spec.durable && !spec.auto_delete => Ok(true),
        Some("quorum") => Err(Error::invalid_argument(
            QUEUE_TYPE,
            "a quorum queue is durable, not exclusive and not auto-delete",
        )),
        Some(other) => Err(Error::Unsupported { what: QUEUE_TYPE, name: other.into() }),
    }
}

/// The state that a declaration asks the queue to be in, if any.
pub fn paused(arguments: &Table) -> Option<bool> {
    match arguments.get(PAUSED) {
        Some(Value::Bool(paused)) => Some(*paused),
        _ => None,
    }
}

pub fn queue_conflict<'a>(received: &'a Table, current: &'a Table) -> Option<Conflict<'a>> {
    let classic = Table::from([(QUEUE_TYPE, "classic".into())]);
    let typed = if requested(current, QUEUE_TYPE).is_some() { current } else { &classic };
    let named = requested_names(received).filter(|name| is_request(name) && *name != PAUSED);
    named.chain(NEVER_OMITTED).find_map(|name| {
        first_conflict([name], received, if name == QUEUE_TYPE { typed } else { current })
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use waybill_model::arguments::OF_QUEUES;

    use super::*;

    #[test]
    fn the_protocols_know_of_every_argument_that_is_read() {
        let spec = QueueSpec { durable: true, ..QueueSpec::default() };
        let mut arguments = Arguments::new(&spec.arguments);
        QueueRules::of_queue(&mut arguments, &spec).unwrap();
        QueueRules::of_stream(&mut arguments, &spec).unwrap();
        assert_eq!(BTreeSet::from_iter(&arguments.read), BTreeSet::from_iter(OF_QUEUES));
    }
}
