//! Messages that the engine takes as a run end as they would one by one.

use waybill_host::Input;
use waybill_model::{
    Command, Confirm, DeliveryTag, Envelope, Event, IfUnroutable, MessageBuilder, Prefetch,
    QueueSpec, QueueStatus, Request, Value,
};
use waybill_sim::{FORMAT, Fault};

use crate::scenario::{CHANNEL, Scenario, binding, durable, padded};
use crate::shorthand::{durable_with, in_group};

const DURABLE: [&str; 4] = ["plain", "ranked", "short", "brief"];

#[test]
fn a_burst_has_the_same_outcome_whether_or_not_it_is_in_runs() {
    for seed in 0..12 {
        // This command does nothing, and ends a run.
        let shun = || Command::Shun { channel: CHANNEL, tag: DeliveryTag(0) };
        let apart = burst(seed).flat_map(|publish| [publish, shun()]).collect();

        assert_eq!(outcome(burst(seed).collect()), outcome(apart), "seed {seed}");
    }
}

fn burst(seed: u64) -> impl Iterator<Item = Command> {
    let (mut random, mut style) = (fastrand::Rng::with_seed(seed), 0);
    (0..400).map(move |number| {
        if random.u8(..) < 32 {
            style = random.u8(..);
        }
        let has = |bit: u8| style >> bit & 1 == 1;
        let usual = if has(0) && has(1) && has(2) { in_group("a") } else { Envelope::default() };
        let envelope = Envelope { persistent: has(3), priority: has(4).into(), ..usual };
        let (exchange, key) = if has(5) { ("", DURABLE[0]) } else { ("amq.fanout", "") };
        let message = MessageBuilder::default()
            .begin(FORMAT, exchange.as_bytes(), key.as_bytes())
            .head(envelope, b"")
            .body(padded(number, random.usize(..200)).as_bytes())
            .finish();
        let (if_unroutable, confirm) = (IfUnroutable::Return, Confirm::from(has(6)));
        Command::Publish { channel: CHANNEL, message, if_unroutable, confirm, transaction: None }
    })
}

/// What the clients hear, what the queues count, and what they hold after a power cut.
fn outcome(commands: Vec<Command>) -> ([Vec<Event>; 2], [QueueStatus; 4], [Vec<String>; 4]) {
    let mut broker = Scenario::with_queue("plain");
    broker.declare(durable_with("ranked", [("x-max-priority", Value::I64(1))]));
    broker.declare(durable_with("short", [("x-max-length", Value::I64(50))]));
    broker.declare(durable_with("brief", [("x-message-ttl", Value::I64(60_000))]));
    broker.declare(QueueSpec { durable: false, ..durable("passing") });
    let consumer = broker.connect();
    broker.request(consumer, Request::SetPrefetch(Prefetch::EachConsumer(30)));
    for queue in DURABLE.into_iter().chain(["passing"]) {
        broker.request(broker.producer, Request::Bind(binding("amq.fanout", queue)));
        broker.subscribe(consumer, queue);
    }

    broker.input(broker.producer, Input { commands, ..Input::default() });

    let heard = [broker.producer, consumer].map(|client| broker.events(client));
    assert!(heard.iter().all(|events| !events.is_empty()));
    let counted = DURABLE.map(|queue| broker.status(queue));
    broker.crash(Fault::PowerCut);
    (heard, counted, DURABLE.map(|queue| broker.contents(queue)))
}
