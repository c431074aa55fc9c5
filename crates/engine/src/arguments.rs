//! The optional arguments of queues, exchanges and consumers.
//!
//! A name that begins with `x-` asks something of the broker, so it is honoured or refused, unless
//! its value is null or false. Any other name is the application's own note, and is kept as it is.

use waybill_model::{Error, ExchangeSpec, QueueSpec, Table, Value};

const QUEUE_TYPE: &str = "x-queue-type";

/// Advice on where a broker should keep a queue. There is one place for it here, and memory is
/// bounded whatever these say, so each is met as it stands.
const PLACEMENT_HINTS: [&str; 12] = [
    "x-queue-mode",
    "x-queue-version",
    "x-queue-master-locator",
    "x-queue-leader-locator",
    "x-quorum-initial-group-size",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    "x-quorum-target-group-size",
    "x-initial-cluster-size",
    "x-ha-policy",
    "x-cancel-on-ha-failover",
    "x-member-placement-tag",
];

pub fn check_queue(spec: &QueueSpec) -> Result<(), Error> {
    refuse_requests("queue argument", &spec.arguments, |name| name == QUEUE_TYPE)?;
    let invalid = |reason| Err(Error::InvalidArgument { name: QUEUE_TYPE.into(), reason });
    match spec.arguments.get(QUEUE_TYPE).filter(|value| **value != Value::Null).map(Value::as_text)
    {
        None | Some(Some("classic")) => Ok(()),
        Some(Some("quorum")) if spec.durable && !spec.auto_delete => Ok(()),
        Some(Some("quorum")) => {
            invalid("a quorum queue is durable, not exclusive and not auto-delete")
        }
        Some(Some(other)) => Err(Error::Unsupported { what: QUEUE_TYPE, name: other.into() }),
        Some(None) => invalid("expected a string"),
    }
}

/// The argument in which two declarations of a queue contradict each other, and its two values.
pub fn queue_conflict<'a>(
    received: &'a Table,
    current: &'a Table,
) -> Option<(&'static str, &'a str, &'a str)> {
    let received = received.get(QUEUE_TYPE)?.as_text()?;
    let current = current.get(QUEUE_TYPE).and_then(Value::as_text).unwrap_or("classic");
    (received != current).then_some((QUEUE_TYPE, received, current))
}

pub fn check_exchange(spec: &ExchangeSpec) -> Result<(), Error> {
    refuse_requests("exchange argument", &spec.arguments, |_| false)
}

pub fn check_consumer(arguments: &Table) -> Result<(), Error> {
    // Every consumer has the default priority, and some clients spell that out.
    let is_default = |name: &str| {
        name == "x-priority" && arguments.get(name).and_then(Value::as_integer) == Some(0)
    };
    refuse_requests("consumer argument", arguments, is_default)
}

fn refuse_requests(
    what: &'static str,
    arguments: &Table,
    is_honoured: impl Fn(&str) -> bool,
) -> Result<(), Error> {
    let is_unmet_request = |(name, value): &(&str, &Value)| {
        (name.starts_with("x-") || *name == "alternate-exchange")
            && !matches!(value, Value::Null | Value::Bool(false))
            && !PLACEMENT_HINTS.contains(name)
            && !is_honoured(name)
    };
    match arguments.iter().find(is_unmet_request) {
        Some((name, _)) => Err(Error::Unsupported { what, name: name.into() }),
        None => Ok(()),
    }
}
