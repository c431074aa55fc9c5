//! Dead letters, and other messages that the broker moves, while they cannot go on.

use waybill_model::{Envelope, Outcome, Request, Time, Value};
use waybill_sim::{Fault, Reached, Step};

use crate::scenario::{Scenario, padded};
use crate::shorthand::{durable_with, persistent};

/// `jobs` has a live message, and a rejected one that has yet to be read from the disk.
fn with_dead_letter_on_its_way() -> Scenario {
    let mut broker = Scenario::with_queue("dead");
    let to = [("x-dead-letter-exchange", "".into()), ("x-dead-letter-routing-key", "dead".into())];
    broker.declare(durable_with("jobs", to));
    ["poison", "live"].iter().for_each(|body| broker.publish("jobs", body));
    let worker = broker.connect();
    broker.request(worker, Request::Get { queue: "jobs".into(), auto_ack: false });
    broker.paused.push(Step::ServeCold);
    broker.settle(worker, 1, Outcome::Reject);
    assert_eq!(broker.status("dead").waiting, 0);
    broker
}

#[test]
fn a_purge_spares_a_dead_letter_that_is_on_its_way() {
    let mut broker = with_dead_letter_on_its_way();
    broker.ask(Request::PurgeQueue { name: "jobs".into() });
    broker.crash(Fault::PowerCut);

    assert_eq!(broker.contents("dead"), ["poison"]);
    assert_eq!(broker.status("jobs").waiting, 0);
}

#[test]
fn a_dead_letter_outlasts_the_deletion_of_its_queue_and_a_crash() {
    let mut broker = with_dead_letter_on_its_way();
    broker.ask(Request::DeleteQueue { name: "jobs".into(), if_unused: false, if_empty: false });
    broker.crash(Fault::PowerCut);

    assert!(!broker.has_queue("jobs"));
    assert_eq!(broker.contents("dead"), ["poison"]);
}

#[test]
fn what_has_no_room_to_go_to_is_not_read_over_and_over() {
    let mut broker = Scenario::with_limits("other", |l| l.memory_budget_bytes.value = 32 << 10);
    broker.declare(durable_with("jobs", [("x-dead-letter-exchange", Value::from("missing"))]));
    // Each is larger than the memory for messages, so it is evicted as soon as it has been read.
    let (body, soon) = (padded("large", 20_000), Some(Time(1500)));
    broker.publish_as("jobs", &body, Envelope { due: soon, ..persistent() });
    broker.publish_as("jobs", &body, Envelope { expires: soon, ..persistent() });
    broker.machine.fill(0);
    broker.pass_seconds(3);
    assert!(broker.process.tally.count(Reached::ColdLoad) < 20);

    broker.machine.remove_filling();
    broker.pass_seconds(1);
    assert_eq!((broker.status("jobs").ready, broker.status("DLQ").ready), (1, 1));
}

#[test]
fn queues_that_move_spilled_messages_do_not_hold_each_other_up() {
    let mut broker = Scenario::with_limits("DLQ", |l| l.memory_budget_bytes.value = 32 << 10);
    for queue in ["left", "right", "middle"] {
        broker.declare(durable_with(queue, [("x-dead-letter-exchange", Value::from("missing"))]));
        let envelope = Envelope { expires: Some(Time(500)), ..Envelope::default() };
        (0..3).for_each(|_| broker.publish_as(queue, &padded("large", 20_000), envelope));
    }
    broker.pass_seconds(1);

    assert_eq!(broker.status("DLQ").ready, 9);
}
