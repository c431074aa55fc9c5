use waybill_model::{Envelope, Error, QueueSpec, Table, Time, Value, Window};

use super::{Arguments, Conflict, MAX_MILLIS, first_conflict, is_request, requested};

const QUEUE_TYPE: &str = "x-queue-type";
const PAUSED: &str = "x-paused";

const QUORUM_DELIVERY_LIMIT: i64 = 20;
const DEFAULT_DUPLICATE_WINDOW: Window = Window { millis: 24 * 3_600_000, max_ids: 1_000_000 };
const DEFAULT_MAX_REST_MILLIS: u64 = 3_600_000;

/// What a queue's arguments ask for. `docs/queues.md` describes each.
#[derive(Default)]
pub struct QueueRules {
    pub time_to_live_millis: Option<u64>,
    pub unused_millis: Option<u64>,
    pub max_length: Option<u64>,
    pub max_bytes: Option<u64>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<String>,
    pub dead_letter_key: Option<String>,
    pub delivery_limit: Option<u32>,
    pub returns_matter: bool,
    backoff: Option<Backoff>,
    pub max_in_flight_per_group: Option<u32>,
    pub duplicate_window: Window,
    max_priority: u8,
    pub single_active_consumer: bool,
    pub consumer_timeout_millis: Option<u64>,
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
    multiplier: f64,
    max_millis: u64,
}

impl QueueRules {
    pub fn read(spec: &QueueSpec) -> Result<Self, Error> {
        let mut arguments = Arguments::new(&spec.arguments);
        let is_quorum = is_quorum(&mut arguments, spec)?;
        let delivery_limit = arguments.integer("x-delivery-limit", -1..=i32::MAX.into())?;
        let delivery_limit = delivery_limit.or(is_quorum.then_some(QUORUM_DELIVERY_LIMIT));
        let backoff = Backoff::read(&mut arguments)?;
        let overflows = [
            ("drop-head", Overflow::DropHead),
            ("reject-publish", Overflow::Refuse),
            ("reject-publish-dlx", Overflow::RefuseAndDeadLetter),
        ];
        let rules = Self {
            time_to_live_millis: arguments.count("x-message-ttl", 0..=MAX_MILLIS)?,
            unused_millis: arguments.count("x-expires", 1..=MAX_MILLIS)?,
            max_length: arguments.count("x-max-length", 0..=i64::MAX)?,
            max_bytes: arguments.count("x-max-length-bytes", 0..=i64::MAX)?,
            overflow: arguments.choice("x-overflow", &overflows)?.unwrap_or_default(),
            dead_letter_exchange: arguments.name("x-dead-letter-exchange")?,
            dead_letter_key: arguments.name("x-dead-letter-routing-key")?,
            returns_matter: delivery_limit.is_some() || backoff.is_some(),
            delivery_limit: delivery_limit.and_then(|limit| limit.try_into().ok()),
            backoff,
            max_in_flight_per_group: (arguments.count("x-group-max-in-flight", 1..=65_535)?)
                .map(|count| count as u32),
            duplicate_window: Window {
                millis: (arguments.count("x-dedup-window", 1..=MAX_MILLIS)?)
                    .unwrap_or(DEFAULT_DUPLICATE_WINDOW.millis),
                max_ids: (arguments.count("x-dedup-max-ids", 1..=100_000_000)?)
                    .unwrap_or(DEFAULT_DUPLICATE_WINDOW.max_ids),
            },
            max_priority: arguments.count("x-max-priority", 0..=255)?.unwrap_or(0) as u8,
            single_active_consumer: arguments.flag("x-single-active-consumer")?,
            consumer_timeout_millis: arguments.count("x-consumer-timeout", 1..=MAX_MILLIS)?,
        };
        arguments.require("x-dead-letter-routing-key", "x-dead-letter-exchange")?;
        arguments.flag(PAUSED)?;
        // Dead letters are moved exactly once, and duplicate ids are always heeded.
        arguments
            .choice("x-dead-letter-strategy", &[("at-most-once", ()), ("at-least-once", ())])?;
        arguments.flag("x-message-deduplication")?;
        arguments.refuse_the_rest("queue argument").map(|()| rules)
    }

    /// The last moment at which a message that is due may be delivered.
    #[inline]
    pub fn expiry_of(&self, envelope: &Envelope) -> Option<Time> {
        let Some(millis) = self.time_to_live_millis else { return envelope.expires };
        let by_queue = envelope.arrived.plus_millis(millis);
        Some(envelope.expires.map_or(by_queue, |own| own.min(by_queue)))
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
        Some(((*first_millis as f64 * multiplier.powi(exponent)) as u64).min(*max_millis))
    }

    #[inline]
    pub fn refuses_when_full(&self) -> bool {
        self.overflow != Overflow::DropHead
    }
}

impl Backoff {
    fn read(arguments: &mut Arguments<'_>) -> Result<Option<Self>, Error> {
        arguments.require("x-retry-multiplier", "x-retry-delay")?;
        arguments.require("x-retry-max-delay", "x-retry-delay")?;
        let first_millis = arguments.count("x-retry-delay", 0..=MAX_MILLIS)?.unwrap_or(0);
        let in_range = |value: &Value| value.as_number().filter(|n| (1.0..=1000.0).contains(n));
        let multiplier =
            arguments.parse("x-retry-multiplier", format_args!("from 1 to 1000"), in_range)?;
        let max_millis = arguments.count("x-retry-max-delay", first_millis as i64..=MAX_MILLIS)?;
        Ok((first_millis > 0).then(|| Self {
            first_millis,
            multiplier: multiplier.unwrap_or(2.0),
            max_millis: max_millis.unwrap_or(DEFAULT_MAX_REST_MILLIS.max(first_millis)),
        }))
    }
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

/// A declaration that names no type agrees with any.
pub fn queue_conflict<'a>(received: &'a Table, current: &'a Table) -> Option<Conflict<'a>> {
    let classic = Table::from([(QUEUE_TYPE, "classic".into())]);
    let typed = if requested(current, QUEUE_TYPE).is_some() { current } else { &classic };
    let named = requested(received, QUEUE_TYPE).map(|_| QUEUE_TYPE);
    first_conflict(named, received, typed).or_else(|| {
        let set = |table: &'a Table| {
            table.iter().filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)))
        };
        let names = set(received).chain(set(current)).map(|(name, _)| name);
        let names = names.filter(|name| is_request(name) && ![QUEUE_TYPE, PAUSED].contains(name));
        first_conflict(names, received, current)
    })
}
