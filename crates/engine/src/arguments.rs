//! The optional arguments of queues, exchanges and consumers.
//!
//! A name that begins with `x-` asks something of the broker, so it is honoured or refused. Any
//! other name is the application's own note, and is kept as it is.

use waybill_model::{Consume, Error, ExchangeSpec, QueueSpec, Table, Value};

const QUEUE_TYPE: &str = "x-queue-type";

/// Advice on where a broker should keep a queue. There is one place for it here, and memory is
/// bounded whatever these say, so each is met as it stands.
const PLACEMENT_HINTS: [&str; 8] = [
    "x-queue-mode",
    "x-queue-version",
    "x-queue-master-locator",
    "x-queue-leader-locator",
    "x-quorum-initial-group-size",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    "x-ha-policy",
];

pub fn check_queue(spec: &QueueSpec) -> Result<(), Error> {
    let is_known = |name: &str| name == QUEUE_TYPE || PLACEMENT_HINTS.contains(&name);
    refuse_requests("queue argument", &spec.arguments, is_known)?;
    let invalid = |reason| Err(Error::InvalidArgument { name: QUEUE_TYPE.into(), reason });
    match spec.arguments.get(QUEUE_TYPE).map(Value::as_text) {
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
    let (what, name) = ("exchange argument", "alternate-exchange");
    if spec.arguments.get(name).is_some() {
        return Err(Error::Unsupported { what, name: name.into() });
    }
    refuse_requests(what, &spec.arguments, |_| false)
}

pub fn check_consumer(consume: &Consume) -> Result<(), Error> {
    if consume.no_local {
        return Err(Error::Unsupported { what: "consumer flag", name: "no-local".into() });
    }
    // Every consumer has the default priority, and some clients spell that out. The other
    // argument is about a failover between mirrors, which a single copy never has.
    let is_met = |name: &str| match name {
        "x-priority" => consume.arguments.get(name).and_then(Value::as_integer) == Some(0),
        _ => name == "x-cancel-on-ha-failover",
    };
    refuse_requests("consumer argument", &consume.arguments, is_met)
}

fn refuse_requests(
    what: &'static str,
    arguments: &Table,
    is_honoured: impl Fn(&str) -> bool,
) -> Result<(), Error> {
    match arguments.iter().find(|(name, _)| name.starts_with("x-") && !is_honoured(name)) {
        Some((name, _)) => Err(Error::Unsupported { what, name: name.into() }),
        None => Ok(()),
    }
}
