//! Who gets which message, and when.

use waybill_host::Input;
use waybill_model::{
    Command, Confirm, Consume, Envelope, Event, FormatId, IfUnroutable, MessageBuilder, Outcome,
    Prefetch, QueueSpec, Removal, Reply, Request, Time, Value,
};
use waybill_sim::Step;

use crate::scenario::{CHANNEL, Client, Scenario, binding, durable, padded};
use crate::shorthand::{durable_with, in_group, message, persistent};

fn with_prefetch(broker: &mut Scenario, prefetch: Prefetch, queues: &[&str]) -> Client {
    let client = broker.connect();
    broker.request(client, Request::SetPrefetch(prefetch));
    queues.iter().for_each(|queue| drop(broker.subscribe(client, queue)));
    client
}

#[test]
fn consumers_take_turns() {
    let mut broker = Scenario::with_queue("jobs");
    let (first, second) = (broker.consume("jobs"), broker.consume("jobs"));
    ["a", "b", "c", "d"].iter().for_each(|body| broker.publish("jobs", body));

    assert_eq!(broker.deliveries(first), ["a", "c"]);
    assert_eq!(broker.deliveries(second), ["b", "d"]);
}

#[test]
fn prefetch_holds_deliveries_back_until_one_is_acknowledged() {
    let mut broker = Scenario::with_queue("jobs");
    let worker = with_prefetch(&mut broker, Prefetch::EachConsumer(2), &["jobs"]);
    ["a", "b", "c", "d"].iter().for_each(|body| broker.publish("jobs", body));
    assert_eq!(broker.deliveries(worker), ["a", "b"]);

    broker.ack(worker, 2);
    assert_eq!(broker.deliveries(worker), ["c"]);
}

#[test]
fn a_requeued_message_goes_back_into_its_place_from_the_journal_and_from_memory() {
    for publish in [Scenario::publish, Scenario::publish_transient] {
        let mut broker = Scenario::with_queue("jobs");
        ["a", "b", "c", "d"].iter().for_each(|body| publish(&mut broker, "jobs", body));
        let worker = with_prefetch(&mut broker, Prefetch::EachConsumer(3), &["jobs"]);
        broker.request(worker, Request::SetPrefetch(Prefetch::EachConsumer(1)));
        broker.settle(worker, 3, Outcome::Requeue);
        broker.settle(worker, 1, Outcome::Requeue);

        assert_eq!(broker.contents("jobs"), ["a again", "c again", "d"]);
    }
}

#[test]
fn spilled_deliveries_go_back_into_their_places() {
    let mut broker = Scenario::with_limits("jobs", |l| l.memory_budget_bytes.value = 16 << 10);
    (0..40).for_each(|n| broker.publish_transient("jobs", &padded(n, 1000)));
    let worker = with_prefetch(&mut broker, Prefetch::EachConsumer(30), &["jobs"]);
    assert_eq!(broker.deliveries(worker).len(), 30);
    assert!(broker.process.host.engine().cached_bytes() <= 8 << 10);
    broker.disconnect(worker);

    let expected = (0..40).map(|n| if n < 30 { format!("{n} again") } else { n.to_string() });
    assert_eq!(broker.contents("jobs"), expected.collect::<Vec<_>>());
}

#[test]
fn a_queue_whose_messages_wait_long_keeps_no_more_of_them_in_memory() {
    // A block is then 4 KiB, and the head of a queue with consumers 64 KiB.
    let mut broker = Scenario::with_limits("jobs", |l| l.memory_budget_bytes.value = 1 << 20);
    let worker = with_prefetch(&mut broker, Prefetch::EachConsumer(1), &["jobs"]);
    let publish = |broker: &mut Scenario, numbers: std::ops::Range<u32>| {
        let envelope = Envelope { arrived: broker.process.now, ..persistent() };
        numbers.for_each(|n| broker.publish_as("jobs", &padded(n, 1000), envelope));
        broker.process.host.engine().cached_bytes()
    };

    let while_quick = publish(&mut broker, 0..20);
    assert!(while_quick > 19_000);
    broker.pass_seconds(3);
    assert_eq!(publish(&mut broker, 20..40), while_quick);

    (1..40).for_each(|tag| broker.ack(worker, tag));
    assert_eq!(broker.deliveries(worker), (0..40).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn queues_that_share_a_channels_prefetch_take_turns() {
    let mut broker = Scenario::with_queue("left");
    broker.declare(durable("right"));
    (0..9).for_each(|_| ["left", "right"].iter().for_each(|queue| broker.publish(queue, queue)));
    let worker = with_prefetch(&mut broker, Prefetch::WholeChannel(1), &["left", "right"]);
    (1..9).for_each(|tag| broker.ack(worker, tag));

    let deliveries = broker.deliveries(worker);
    assert_eq!(deliveries.iter().filter(|body| *body == "right").count(), 4, "{deliveries:?}");
}

#[test]
fn queues_that_share_a_connections_credit_take_turns() {
    let mut broker = Scenario::with_queue("left");
    broker.declare(durable("right"));
    for queue in ["left", "right"].repeat(12) {
        broker.publish_transient(queue, &padded(queue, 200 << 10));
    }
    let reader = with_prefetch(&mut broker, Prefetch::EachConsumer(0), &["left", "right"]);
    let credit_bytes = broker.events(reader)[0].credit_bytes();
    (0..8).for_each(|_| broker.input(reader, Input { credit_bytes, ..Input::default() }));

    let in_flight = |queue| broker.process.host.engine().queue_status(queue).unwrap().in_flight;
    assert_eq!((in_flight("left"), in_flight("right")), (3 + 4, 4));
}

#[test]
fn an_expired_message_is_counted_and_not_delivered() {
    let mut broker = Scenario::with_queue("jobs");
    let until = |millis| Envelope { expires: Some(Time(millis)), ..Envelope::default() };
    broker.publish_as("jobs", "stale", until(500));
    broker.publish_as("jobs", "fresh", until(5000));
    broker.pass_seconds(1);

    assert_eq!(broker.contents("jobs"), ["fresh"]);
    let counts = broker.process.host.engine().queue_status("jobs").unwrap();
    assert_eq!(counts.ledger.removed(Removal::Expired), 1);
}

#[test]
fn a_channel_gets_no_more_than_it_may_leave_unacknowledged() {
    let mut broker = Scenario::with_limits("jobs", |l| l.max_unacknowledged_per_channel.value = 2);
    ["a", "b", "c"].iter().for_each(|body| broker.publish("jobs", body));
    assert_eq!(broker.contents("jobs"), ["a", "b"]);
}

#[test]
fn a_flood_to_a_wide_fanout_takes_turns_with_other_clients_and_keeps_its_order() {
    let mut broker = Scenario::with_queue("jobs");
    for name in (0..500).map(|n| format!("copy-{n}")) {
        broker.declare(QueueSpec { name: name.clone(), ..QueueSpec::default() });
        let binding = binding("amq.fanout", &name);
        broker.request(broker.producer, Request::Bind(binding));
    }
    let flood = |numbers: std::ops::Range<u32>| Input {
        commands: Vec::from_iter(numbers.map(|n| {
            let mut builder = MessageBuilder::default();
            builder.begin(FormatId::AMQP_0_9_1, b"amq.fanout", b"").head(Envelope::default(), b"");
            let message = builder.body(n.to_string().as_bytes()).finish();
            Command::Publish {
                channel: CHANNEL,
                message,
                if_unroutable: IfUnroutable::Discard,
                confirm: Confirm::Yes,
                transaction: None,
            }
        })),
        ..Input::default()
    };

    broker.paused.push(Step::Resume);
    broker.input(broker.producer, flood(0..200));
    broker.input(broker.producer, flood(200..210));
    let confirmed = broker.confirms();
    let other = broker.connect();
    assert!(confirmed < 200);
    assert_eq!(broker.request(other, Request::Barrier), Some(Ok(Reply::Done)));

    broker.resume();
    assert_eq!(confirmed + broker.confirms(), 210);
    assert_eq!(broker.contents("copy-499"), Vec::from_iter((0..210).map(|n| n.to_string())));
}

#[test]
fn a_group_that_a_lesser_consumer_has_freed_goes_on_with_the_better_one() {
    let mut broker = Scenario::with_queue("jobs");
    for color in ["blue", "red"] {
        let (message, channel) = (message("jobs", color, color, in_group("ann")), CHANNEL);
        let publish = Command::Publish {
            channel,
            message,
            if_unroutable: IfUnroutable::Discard,
            confirm: Confirm::Yes,
            transaction: None,
        };
        broker.send(broker.producer, publish);
    }
    let jobs = || Consume { queue: "jobs".into(), ..Consume::default() };
    let arguments = [("x-priority", Value::I64(1)), ("x-selector", "color = 'red'".into())].into();
    let better = broker.consume_as(Consume { arguments, ..jobs() });
    let lesser = broker.consume_as(Consume { auto_ack: true, ..jobs() });

    assert_eq!(broker.deliveries(lesser), ["blue"]);
    assert_eq!(broker.deliveries(better), ["red"]);
}

#[test]
fn a_delivery_that_is_held_too_long_closes_its_channel_and_comes_again() {
    let mut broker = Scenario::with_queue("other");
    broker.declare(durable_with("jobs", [("x-consumer-timeout", Value::I64(1500))]));
    broker.publish("jobs", "slow");
    let (first, second) = (broker.consume("jobs"), broker.consume("jobs"));
    broker.pass_seconds(1);
    assert_eq!((broker.deliveries(first).len(), broker.deliveries(second).len()), (1, 0));

    broker.pass_seconds(1);
    assert!(matches!(broker.events(first)[..], [Event::ChannelFailed { .. }]));
    assert_eq!(broker.deliveries(second), ["slow again"]);
}

#[test]
fn a_group_goes_on_when_its_first_message_has_a_ttl_of_0_and_nobody_wants_it() {
    let mut broker = Scenario::with_queue("jobs");
    let arguments = [("x-selector", "color = 'red'".into())].into();
    let worker =
        broker.consume_as(Consume { queue: "jobs".into(), arguments, ..Consume::default() });
    let commands = [("blue", Some(Time(0))), ("red", None)].map(|(color, expires)| {
        let message = message("jobs", color, color, Envelope { expires, ..in_group("ann") });
        Command::Publish {
            channel: CHANNEL,
            message,
            if_unroutable: IfUnroutable::Discard,
            confirm: Confirm::Yes,
            transaction: None,
        }
    });
    broker.input(broker.producer, Input { commands: commands.into(), ..Input::default() });

    assert_eq!(broker.deliveries(worker), ["red"]);
}

#[test]
fn a_ttl_of_0_reaches_a_ready_consumer_although_the_queue_is_short_of_memory() {
    let mut broker = Scenario::with_limits("jobs", |l| l.memory_budget_bytes.value = 32 << 10);
    broker.publish_transient("jobs", &padded("unwanted", 5000));
    let arguments = [("x-selector", "JMSDeliveryMode = 'PERSISTENT'".into())].into();
    let worker =
        broker.consume_as(Consume { queue: "jobs".into(), arguments, ..Consume::default() });
    broker.publish_as("jobs", "now", Envelope { expires: Some(Time(0)), ..persistent() });

    assert_eq!(broker.deliveries(worker), ["now"]);
}
