//! From a host to a connection.

use waybill_host::Mail;
use waybill_model::stream::{Miss, Slice};
use waybill_model::*;

use crate::examples::*;
use crate::{pin, pin_variants};

fn delivery() -> Delivery {
    let (tag, id, message) = (DeliveryTag(4), MessageId(1 << 40), message());
    Delivery { tag, id, redelivered: true, returns: 3, returns_matter: false, message }
}

#[test]
fn events_keep_their_bytes() {
    let (channel, consumer) = (CHANNEL, ConsumerId(2));
    pin_variants([
        Event::Deliver { channel, consumer, delivery: delivery() },
        Event::Confirmed { channel, count: 300 },
        Event::Refused { channel },
        Event::Returned { channel, message: message() },
        Event::Reply { channel, reply: Reply::Empty.into() },
        Event::Notice { channel, body: b"notice".into() },
        Event::Cancelled { channel, consumer },
        Event::ChannelFailed { channel, during: Operation::Call, error: Error::DiskFull.into() },
        Event::Blocked,
        Event::Unblocked,
        Event::Closed,
        Event::Failed { channel, error: Error::DiskFull.into() },
        Event::Drained { channel },
        Event::Concluded { transaction: TransactionId(3), is_undone: true },
    ]);
    pin(Mail { events: vec![Event::Closed], absorbed_bytes: 300 });
    use Operation::*;
    pin_variants([Publish, Settle(Outcome::Reject), Request, Call, Waiting]);
}

#[test]
fn replies_keep_their_bytes() {
    let slice = Slice { bounds: BOUNDS, entries: vec![(4, message())], next: 5 };
    pin_variants([
        Reply::Done,
        Reply::Queue { name: "q".into(), waiting: 2, consumers: 3 },
        Reply::Removed { messages: 4 },
        Reply::Got { delivery: delivery(), still_waiting: 5 },
        Reply::Empty,
        Reply::Status(status().into()),
        Reply::Prepared(vec![(b"xid".into(), Time(6))]),
        Reply::Slices(vec![Ok(slice), Err(Miss::Forbidden)]),
        Reply::Outline(Box::new(QueueOutline {
            ready: 1,
            in_flight: 2,
            consumers: 3,
            max_length: Some(4),
            delivery_limit: Some(5),
            dead_letter_queue: Some("q".into()),
        })),
    ]);
    pin_variants([Miss::NoStream, Miss::NoPartition, Miss::Forbidden, Miss::OutOfRange(BOUNDS)]);
}

#[test]
fn errors_keep_their_bytes() {
    let it = || Resource { kind: "queue", name: "q".into(), virtual_host: "/".into() };
    let (access, limit) = (Access::Read, Limit { setting: "max_bindings", value: 9 });
    pin_variants([
        Error::NotFound(it()),
        Error::Locked(it()),
        Error::AccessRefused { access, resource: it().into(), user: "ann".into() },
        Error::TopicRefused {
            access,
            topic: "a".into(),
            exchange: it().into(),
            user: "ann".into(),
        },
        Error::InExclusiveUse(it()),
        Error::ReservedName(it()),
        Error::DefaultExchange,
        Error::SystemExchange(it()),
        Error::InternalExchange(it()),
        Error::Inequivalent {
            resource: it().into(),
            property: "p".into(),
            received: "r".into(),
            current: "c".into(),
        },
        Error::InUse(it()),
        Error::NotEmpty(it()),
        Error::invalid_argument("k", "why"),
        Error::Unsupported { what: "argument", name: "k".into() },
        Error::UnknownDeliveryTag(DeliveryTag(4)),
        Error::TooMany { what: "bindings", limit },
        Error::DiskFull,
        Error::QueueFull(it()),
        Error::Refused,
        Error::Abandoned,
        Error::Branch { name: b"xid".into(), problem: BranchProblem::Busy },
        Error::ConsumerTimeout(DeliveryTag(4)),
        Error::NotDurable(it()),
        Error::NotForStreams { operation: "basic.get", resource: it().into() },
    ]);
    use BranchProblem::*;
    pin_variants([Unknown, Exists, Busy, Foreign, Committed, RolledBack]);
}
