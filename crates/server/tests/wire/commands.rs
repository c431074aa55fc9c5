//! From a connection to its host.

use waybill_host::Input;
use waybill_model::service::{Call, ServiceId};
use waybill_model::stream::{Goal, Read, StreamName, Want};
use waybill_model::*;

use crate::examples::*;
use crate::{encode, pin, pin_as, pin_variants};

const TRANSACTION: TransactionId = TransactionId(3);

fn consume() -> Consume {
    Consume {
        consumer: ConsumerId(2),
        tag: "t".into(),
        queue: "q".into(),
        auto_ack: true,
        auto_ack_transient: false,
        exclusive: true,
        no_local: false,
        only: Some([MessageId(5)].into_iter().collect()),
        arguments: arguments(),
    }
}

fn read() -> Read {
    let want = Want { stream: StreamName::Id(QueueId(2)), partition: 3, goal: Goal::Bounds };
    Read { wants: vec![want], only_committed: true, max_bytes: 4, min_bytes: 5, wait_millis: 6 }
}

fn rights() -> Rights {
    let topic = TopicPermissions { write: pattern("^tw"), read: pattern("^tr") };
    let scope = TopicScope { access: Access::Write, exchange: pattern("^y"), key: pattern("^k") };
    Rights::new(Permissions {
        configure: pattern(""),
        write: pattern(".*"),
        read: pattern("^r"),
        topics: [("x".into(), topic)].into(),
        topic_scopes: vec![scope],
    })
}

#[test]
fn commands_keep_their_bytes() {
    let (channel, transaction, tag) = (CHANNEL, Some(TRANSACTION), DeliveryTag(4));
    let (if_unroutable, confirm) = (IfUnroutable::Fail, Confirm::Yes);
    let call = Call { service: ServiceId::MQTT, body: b"call".into(), message: Some(message()) };
    pin_variants([
        Command::Publish { channel, message: message(), if_unroutable, confirm, transaction },
        Command::Settle { channel, tags: Tags::One(tag), outcome: Outcome::Reject, transaction },
        Command::request(channel, Request::Sync),
        Command::Call { channel, call: call.into() },
        Command::Close,
        Command::Credit { channel, through: tag, drains: true },
        Command::Condemn { channel, tags: Tags::All, cause: "why".into() },
        Command::Denounce { channel, tags: Tags::All, cause: "why".into() },
        Command::Shun { channel, tag },
    ]);
    pin(Input {
        commands: vec![Command::Close],
        size_bytes: 2,
        credit_bytes: 300,
        arrived: Time(5),
    });

    pin_variants([Confirm::No, Confirm::Yes, Confirm::Silently]);
    pin_variants([
        IfUnroutable::Discard,
        IfUnroutable::Return,
        IfUnroutable::CreateQueue,
        IfUnroutable::Fail,
    ]);
    pin_variants([Tags::One(tag), Tags::Through(tag), Tags::All]);
    use Outcome::*;
    pin_variants([
        Acknowledge,
        Requeue,
        Reject,
        Release,
        Move,
        Discard,
        Sent,
        Unseen,
        Expire,
        Poison,
        Invalid,
    ]);
}

#[test]
fn requests_keep_their_bytes() {
    let (name, branch) = (|| "q".to_owned(), || b"xid".to_vec());
    let moved = Moved { id: MessageId(5), message: message(), to: Some(("r".into(), message())) };
    let (transaction, messages, reason) = (TRANSACTION, vec![moved], Some("why".into()));
    pin_variants([
        Request::OpenChannel,
        Request::CloseChannel,
        Request::Barrier,
        Request::Sync,
        Request::FailOnRefusal,
        Request::DeclareExchange(exchange()),
        Request::InspectExchange { name: name() },
        Request::DeleteExchange { name: name(), if_unused: true },
        Request::DeclareQueue(queue()),
        Request::EnsureQueue(queue()),
        Request::DeclareSubscription(queue()),
        Request::InspectQueue { name: name() },
        Request::QueueStatus { name: name() },
        Request::PurgeQueue { name: name() },
        Request::DeleteQueue { name: name(), if_unused: true, if_empty: false },
        Request::Bind(binding()),
        Request::Rebind(binding()),
        Request::Unbind(binding()),
        Request::Consume(consume()),
        Request::ConsumeReplies(consume()),
        Request::Cancel(ConsumerId(2)),
        Request::Get { queue: name(), auto_ack: true },
        Request::SetPrefetch(Prefetch::WholeChannel(200)),
        Request::Recover,
        Request::Commit(transaction),
        Request::Rollback(transaction),
        Request::Prepare { transaction, branch: branch() },
        Request::CommitPrepared { branch: branch() },
        Request::ListPrepared,
        Request::Move(Move { transaction, queue: name(), messages, is_replay: false, reason }),
        Request::SetPaused { queue: name(), paused: true },
        Request::SetOwner { queue: name(), owner: Some("ann".into()) },
        Request::SetPolicy(policy()),
        Request::ClearPolicy { name: name() },
        Request::SurviveErrors,
        Request::Join { transaction, branch: Some(branch()) },
        Request::Branch { name: branch(), step: BranchStep::Forget },
        Request::DeclareReplies { name: name() },
        Request::ConsumeMatching(consume()),
        Request::RequireDurability,
        Request::ReleaseReserved { queue: name() },
        Request::Read(read()),
        Request::RefuseSingly,
        Request::OutlineQueue { name: name() },
        Request::PublishToAllOrFail,
    ]);
    use BranchStep::*;
    pin_variants([Prepare, CommitAtOnce, Rollback, Overrule { commits: true }, Forget, Abandon]);
    pin_variants([Prefetch::EachConsumer(2), Prefetch::WholeChannel(3)]);
    pin_variants([Destination::Queue(name()), Destination::Exchange(name())]);
    pin_variants([StreamName::Name("q".into()), StreamName::Id(QueueId(2))]);
    pin_variants([Goal::Bounds, Goal::Entries { from: 300, max_bytes: 4 }, Goal::Time(Some(-5))]);
}

#[test]
fn declarations_keep_their_bytes() {
    use {AppliesTo::*, ExchangeKind::*};
    pin_variants([Direct, Fanout, Topic, Headers, ConsistentHash, Delayed]);
    pin_variants([All, Exchanges, Queues, ClassicQueues, QuorumQueues, Streams]);
    pin_variants([
        Value::Null,
        Value::Bool(true),
        Value::I8(-2),
        Value::U8(200),
        Value::I16(-300),
        Value::U16(300),
        Value::I32(-4),
        Value::U32(4),
        Value::I64(-5),
        Value::F32(0.5),
        Value::F64(0.25),
        Value::Decimal { scale: 2, digits: 314 },
        Value::Timestamp(6),
        Value::Text("é".into()),
        Value::Bytes(vec![0xFF]),
        Value::List(vec![Value::Null]),
        Value::Table(arguments()),
        Value::Char('é'),
    ]);
}

#[test]
fn clients_and_their_rights_keep_their_bytes() {
    pin(Client::clone(&client()));
    pin_as(
        "Client/IPv6",
        &Client { address: "[2001:db8::1]:80".parse().unwrap(), ..Client::clone(&client()) },
    );
    pin(rights());
    pin_as("Rights/all", &Rights::ALL);
    pin_variants([Access::Configure, Access::Write, Access::Read]);
}

#[test]
fn patterns_are_compiled_again_where_they_arrive() {
    let arrived: Rights = postcard::from_bytes(&encode(&rights())).unwrap();
    assert!(arrived.allow(Access::Read, "reports") && !arrived.allow(Access::Read, "orders"));
    assert!(postcard::from_bytes::<Pattern>(&encode(&"(")).is_err());
}
