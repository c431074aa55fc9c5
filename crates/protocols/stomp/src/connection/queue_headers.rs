//! RabbitMQ's headers that declare a queue.

use waybill_model::arguments::{CONSUMER_TIMEOUT, OF_QUEUES, PRIORITY, SELECTOR};
use waybill_model::{Excerpt, QueueSpec, Request, Table, Value};

use crate::codec::{Head, Text};
use crate::fault::Fault;

/// On a SUBSCRIBE, any other `x-` header is a queue argument.
const NOT_ARGUMENTS: [&str; 8] = [
    "x-queue-name",
    PRIORITY,
    CONSUMER_TIMEOUT,
    SELECTOR,
    "x-stream-offset",
    "x-stream-partition",
    "x-stream-filter",
    "x-stream-match-unfiltered",
];

/// Applications have message headers of these names, which must not declare a queue.
const NOT_ARGUMENTS_ON_SEND: [&str; 2] = ["x-owner", "x-trace"];

/// On a SEND, any other `x-` header is the message's own.
#[inline]
fn is_argument_on_send(name: &str) -> bool {
    name.starts_with("x-") && OF_QUEUES.contains(&name) && !NOT_ARGUMENTS_ON_SEND.contains(&name)
}

/// Whether a header of a SEND is about its queue, and not a part of its message.
#[inline]
pub fn is_declaration(name: &str, is_for_queue: bool) -> Result<bool, Fault> {
    match (is_argument_on_send(name), is_for_queue) {
        (true, false) => Err(Fault::Misplaced(Excerpt::of(name), "only /queue/ declares a queue")),
        (true, true) => Ok(true),
        (false, _) => Ok(is_for_queue && matches!(name, "durable" | "auto-delete" | "exclusive")),
    }
}

#[cold]
pub fn request_for_send(name: &str, head: &Head<'_>) -> Result<Request, Fault> {
    Ok(request(QueueSpec {
        name: name.to_owned(),
        durable: head.flag(&["durable"])?.unwrap_or(true),
        auto_delete: head.flag(&["auto-delete"])?.unwrap_or(false),
        exclusive: head.flag(&["exclusive"])?.unwrap_or(false),
        arguments: arguments(head, is_argument_on_send),
    }))
}

/// What a SUBSCRIBE says of its queue, which is to be `durable` unless it says otherwise.
pub fn spec_for_subscribe(
    name: String,
    durable: bool,
    head: &Head<'_>,
) -> Result<QueueSpec, Fault> {
    Ok(QueueSpec {
        name,
        durable: head.flag(&["durable"])?.unwrap_or(durable),
        auto_delete: head.flag(&["auto-delete"])?.unwrap_or(!durable),
        exclusive: head.flag(&["exclusive"])?.unwrap_or(false),
        arguments: arguments(head, |name| name.starts_with("x-") && !NOT_ARGUMENTS.contains(&name)),
    })
}

/// The first header in which the spec is not that of a queue that is made on its first use.
pub fn peculiarity(spec: &QueueSpec) -> Option<&str> {
    let flags = [
        ("durable", !spec.durable),
        ("auto-delete", spec.auto_delete),
        ("exclusive", spec.exclusive),
    ];
    let flag = flags.into_iter().find(|flag| flag.1).map(|flag| flag.0);
    flag.or(spec.arguments.iter().next().map(|(name, _)| name))
}

/// An existing queue is used as it is, unless the client has asked for something that it must have.
pub fn request(spec: QueueSpec) -> Request {
    match peculiarity(&spec) {
        Some(_) => Request::DeclareQueue(spec),
        None => Request::EnsureQueue(spec),
    }
}

fn arguments(head: &Head<'_>, is_argument: impl Fn(&str) -> bool) -> Table {
    let headers = head.headers.iter().filter(|(name, _)| is_argument(name.spelled()));
    Table(
        headers.map(|(name, value)| (name.decode().into(), typed(name.spelled(), value))).collect(),
    )
}

/// The value that an AMQP client would have given. The engine checks it.
pub fn typed(name: &str, value: Text<'_>) -> Value {
    let text = value.decode();
    let guess = || {
        let flag = || text.to_ascii_lowercase().parse().ok().map(Value::Bool);
        let fraction = || text.parse().ok().filter(|n: &f64| n.is_finite()).map(Value::F64);
        text.parse().ok().map(Value::I64).or_else(flag).or_else(fraction)
    };
    let is_name = matches!(
        name,
        "x-dead-letter-exchange"
            | "x-dead-letter-routing-key"
            | "x-forward-exchange"
            | "x-forward-routing-key"
            | "x-owner"
    );
    guess().filter(|_| !is_name).unwrap_or_else(|| Value::Text(text.to_string()))
}
