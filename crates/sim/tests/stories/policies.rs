//! Policies that come and go while a queue has a backlog on disk.

use waybill_model::{AppliesTo, Envelope, Pattern, Policy, Removal, Reply, Request, Value};
use waybill_sim::Fault;

use crate::scenario::{Scenario, durable, padded};
use crate::shorthand::{durable_with, persistent};

fn set_policy<const N: usize>(broker: &mut Scenario, definition: [(&str, Value); N]) {
    let policy = Policy {
        name: "jobs".into(),
        pattern: Pattern::new("^jobs$").unwrap(),
        applies_to: AppliesTo::Queues,
        priority: 0,
        definition: definition.into(),
    };
    assert_eq!(broker.ask(Request::SetPolicy(policy)), Some(Ok(Reply::Done)));
}

fn publish_now(broker: &mut Scenario, count: usize) {
    let envelope = Envelope { arrived: broker.process.now, ..persistent() };
    (0..count).for_each(|number| broker.publish_as("jobs", &padded(number, 1000), envelope));
}

#[test]
fn a_new_time_to_live_takes_the_messages_that_are_older_and_then_the_rest_on_time() {
    let mut broker = Scenario::with_queue("jobs");
    publish_now(&mut broker, 1500);
    broker.pass_seconds(10);
    publish_now(&mut broker, 1500);
    broker.restart();

    set_policy(&mut broker, [("message-ttl", Value::I64(5000))]);
    assert_eq!(broker.status("jobs").ledger.removed(Removal::Expired), 1500);

    broker.crash(Fault::PowerCut);
    broker.pass_seconds(4);
    assert_eq!(broker.status("jobs").waiting, 1500);
    broker.pass_seconds(2);
    assert_eq!(broker.status("jobs").waiting, 0);
}

#[test]
fn clearing_a_time_to_live_saves_the_messages_that_entered_under_it() {
    let mut broker = Scenario::with_queue("jobs");
    set_policy(&mut broker, [("message-ttl", Value::I64(2000))]);
    publish_now(&mut broker, 2);

    broker.ask(Request::ClearPolicy { name: "jobs".into() });
    broker.pass_seconds(5);

    assert_eq!(broker.contents("jobs"), ["0", "1"]);
}

#[test]
fn the_stricter_length_limit_holds_and_the_excess_goes_where_the_policy_says() {
    let mut broker = Scenario::with_queue("dead");
    broker.declare(durable_with("jobs", [("x-max-length", Value::I64(3))]));
    publish_now(&mut broker, 3);
    let (exchange, key) = ("dead-letter-exchange", "dead-letter-routing-key");

    set_policy(&mut broker, [("max-length", Value::I64(9))]);
    assert_eq!(broker.status("jobs").waiting, 3);
    set_policy(
        &mut broker,
        [("max-length", Value::I64(1)), (exchange, "".into()), (key, "dead".into())],
    );

    assert_eq!(broker.contents("dead"), ["0", "1"]);
}

#[test]
fn a_queue_is_declared_again_with_its_own_arguments_and_not_its_policys() {
    let mut broker = Scenario::with_queue("jobs");
    set_policy(&mut broker, [("max-length", Value::I64(1))]);

    assert!(broker.declare(durable("jobs")).unwrap().is_ok());
}
