//! Every record, stored variant and message option, for the fixture that pins their bytes.

use std::sync::Arc;

use waybill_model::service::ServiceId;
use waybill_model::{
    BindingId, Body, Branch, Change, CopyKey, Death, Doom, DuplicateId, Envelope, ExchangeKind,
    ExchangeSpec, FormatId, GroupId, History, IdSet, Label, Ledger, Locked, Mark, Message,
    MessageBuilder, MessageId, Outcome, QueueId, Reason, Record, Removal, Role, Run, StagingId,
    StoredBinding, Table, Time, Timer, Value, Window,
};

use crate::scenario::durable;

const QUEUE: QueueId = QueueId(1);

/// One for each way to be removed, and one that stays.
const MESSAGES: u64 = 10;

const REASONS: [Reason; 4] =
    [Reason::Rejected, Reason::Expired, Reason::Overflow, Reason::DeliveryLimit];

pub fn every_record() -> Vec<Record> {
    let message = message_with_every_option();
    let bodies = (1..=MESSAGES).map(|id| {
        let message = if id == MESSAGES { message.clone() } else { plain_message() };
        let (part, queues) = (0..message.size_bytes() as u32, [QUEUE].into_iter().collect());
        Record::Body(Body { id: MessageId(id), message, part, queues })
    });
    let record = |change| Record::Change(Box::new(change));
    let before = [every_definition(), every_role()].concat().into_iter().map(record);
    before.chain(bodies).chain(every_change_to_messages().into_iter().map(record)).collect()
}

fn every_definition() -> Vec<Change> {
    use Change::*;
    use ExchangeKind::*;
    let exchange = |kind: ExchangeKind| {
        let arguments = if kind == Direct { every_value() } else { Table::default() };
        let (name, durable, auto_delete, internal) = (kind.name().into(), true, true, false);
        let spec = ExchangeSpec { name, kind, durable, auto_delete, internal, arguments };
        ExchangeDeclared(spec.into())
    };
    let (key, arguments) = (b"a.#".into(), Table::default());
    let binding = Arc::new(StoredBinding { exchange: "topic".into(), key, arguments });
    let bound = |id| Bound { queue: QUEUE, id: BindingId(id), binding: binding.clone() };
    let exchange_bound = |id| ExchangeBound {
        destination: "fanout".into(),
        id: BindingId(id),
        binding: binding.clone(),
    };
    let mut changes = vec![EpochReserved(1), Started];
    changes.extend([Direct, Fanout, Topic, Headers, ConsistentHash, Delayed].map(exchange));
    changes.extend([
        ExchangeDeleted { name: "direct".into() },
        declared(QUEUE, "jobs"),
        declared(QueueId(2), "gone"),
        QueueDeleted { queue: QueueId(2) },
        bound(1),
        bound(2),
        Unbound { queue: QUEUE, id: BindingId(1) },
        exchange_bound(3),
        exchange_bound(4),
        ExchangeUnbound { id: BindingId(3) },
        Paused { queue: QUEUE, paused: true },
        Entries {
            service: ServiceId::MQTT,
            entries: vec![(b"kept".into(), Some(b"value".into())), (b"gone".into(), None)],
        },
    ]);
    changes
}

fn declared(queue: QueueId, name: &str) -> Change {
    Change::QueueDeclared { queue, spec: durable(name).into(), user: "ann".into() }
}

fn every_role() -> Vec<Change> {
    use Outcome::*;
    let lock = |outcome| Locked {
        queue: QUEUE,
        id: MessageId(MESSAGES),
        outcome,
        size_bytes: 4,
        priority: 5,
        returns: 6,
        expires: Some(Time(7)),
        group: Some(GroupId(8)),
    };
    let locked = [Acknowledge, Requeue, Reject, Release].map(lock).into();
    let branch = Branch { name: b"xid".into(), prepared_at: Time(9), locked };
    let roles = [
        Role::Ordinary,
        Role::Retired,
        Role::Preparing,
        Role::Retained,
        Role::Prepared(branch.into()),
    ];
    let became = roles.map(|role| Change::Became { queue: QueueId(3), role });
    [declared(QueueId(3), "branch")].into_iter().chain(became).collect()
}

fn every_change_to_messages() -> Vec<Change> {
    use Change::*;
    use Removal::*;
    let (queue, ids) = (QUEUE, |id| IdSet::from_iter([MessageId(id)]));
    let removals =
        [Acknowledged, Rejected, Expired, Purged, Damaged, Dropped, DeadLettered, Lost, Withdrawn];
    let removed = |(why, id)| Removed { queue, why, ids: ids(id), size_bytes: 4 };
    let mut changes: Vec<_> = removals.into_iter().zip(1..).map(removed).collect();

    let dooms = [Doom::Purged].into_iter().chain(REASONS.map(Doom::Dead)).map(Mark::Doomed);
    let marks = [Mark::Priority(5), Mark::Returns(6)].into_iter().chain(dooms);
    changes.extend(marks.map(|mark| Marked { queue, mark, ids: ids(MESSAGES) }));
    let run = Run::of(vec![(Time(300), MessageId(MESSAGES)), (Time(400), MessageId(2))]);
    let timers = [Timer::Expiry, Timer::Delay, Timer::Rest, Timer::GroupRest];
    changes.extend(timers.map(|timer| Timed { queue, timer, run: run.clone(), now: Time(200) }));

    let window = Window { millis: 1000, max_ids: 10 };
    let withheld = |staging| Withheld {
        queue,
        staging: StagingId(staging),
        ids: ids(MESSAGES),
        size_bytes: 4,
    };
    let mut ledger = Ledger::default();
    ledger.entered = 3;
    ledger.count_removed(Expired, 2);
    changes.extend([
        Remembered { queue, at: Time(100), window, ids: vec![DuplicateId::of(b"transfer-1")] },
        withheld(1),
        withheld(2),
        Decided { queue, staging: StagingId(1) },
        Tallied { queue, ledger },
        Arrived { first: MessageId(1), at: Time(100) },
        DelayedSize { queue, size_bytes: 4 },
        Redelivered { queue, ids: ids(MESSAGES) },
        Stopped,
    ]);
    changes
}

fn plain_message() -> Message {
    MessageBuilder::default()
        .begin(FormatId::AMQP_0_9_1, b"", b"jobs")
        .head(Envelope { persistent: true, ..Envelope::default() }, b"head")
        .body(b"body")
        .finish()
}

fn message_with_every_option() -> Message {
    let death = |reason| Death {
        queue: "old".into(),
        reason,
        count: 1,
        at: Time(50),
        exchange: b"topic".into(),
        routing_keys: vec![b"a.b".into()],
        time_to_live_millis: Some(20),
    };
    let mut history = History::new(death(Reason::Rejected));
    REASONS.into_iter().for_each(|reason| history.add(death(reason)));
    let envelope = Envelope {
        persistent: true,
        priority: 5,
        arrived: Time(100),
        expires: Some(Time(400)),
        due: Some(Time(300)),
        group: Some(GroupId::of(b"account-1")),
        duplicate_id: Some(DuplicateId::of(b"transfer-1")),
        ..Envelope::default()
    };
    MessageBuilder::default()
        .begin(FormatId::AMQP_0_9_1, b"topic", b"a.b")
        .copy_key(CopyKey { key: b"cc", blind: false })
        .copy_key(CopyKey { key: b"bcc", blind: true })
        .history(&history)
        .label(Label(9))
        .head(envelope, b"head")
        .body(b"body")
        .finish()
}

fn every_value() -> Table {
    use Value::*;
    let integers = [I8(-1), U8(2), I16(-3), U16(4), I32(-5), U32(6), I64(-7), Timestamp(8)];
    let others = [Null, Bool(true), F32(0.5), F64(0.25), Decimal { scale: 2, digits: 314 }];
    let nested = [("text", Text("t".into())), ("bytes", Bytes(vec![1]))];
    [("a", List(integers.into())), ("b", List(others.into())), ("c", Table(nested.into()))].into()
}
