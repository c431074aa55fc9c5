//! An operator moves messages, while the power fails and other clients go on.

use waybill_host::Input;
use waybill_model::{Consume, Event, Move, Moved, Removal, Reply, Request, Table, Value};
use waybill_sim::{Fault, Step};

use crate::scenario::{Client, Scenario, durable, padded};
use crate::shorthand::{TRANSACTION, in_group};

/// `dead` has this many messages, and an operator has seen them all.
fn having_browsed(count: usize) -> (Scenario, Client, Request) {
    let mut broker = Scenario::with_queue("dead");
    (0..count).for_each(|number| broker.publish("dead", &padded(number, 1000)));
    browse(broker, count)
}

fn browse(mut broker: Scenario, count: usize) -> (Scenario, Client, Request) {
    broker.declare(durable("jobs"));
    let arguments = Table::from([("x-browse", Value::Bool(true))]);
    let browse = Consume { queue: "dead".into(), auto_ack: true, arguments, ..Consume::default() };
    let (operator, mut messages) = (broker.consume_as(browse), Vec::new());
    while messages.len() < count {
        let events = broker.events(operator);
        let credit_bytes = events.iter().map(Event::credit_bytes).sum();
        broker.input(operator, Input { credit_bytes, ..Input::default() });
        for event in events {
            if let Event::Deliver { delivery, .. } = event {
                let to = Some(("jobs".into(), delivery.message.clone()));
                messages.push(Moved { id: delivery.id, message: delivery.message, to });
            }
        }
    }
    let wanted = Move {
        transaction: TRANSACTION,
        queue: "dead".into(),
        messages,
        is_replay: false,
        reason: None,
    };
    (broker, operator, Request::Move(wanted))
}

#[test]
fn a_power_cut_at_any_operation_of_a_move_leaves_all_messages_in_one_queue() {
    for operations in 0.. {
        let (mut broker, operator, wanted) = having_browsed(200);
        broker.request(operator, wanted);
        broker.machine.plan(Fault::PowerCut, operations);
        let is_answered = broker.request(operator, Request::Commit(TRANSACTION)).is_some();
        broker.crash(Fault::PowerCut);

        let (dead, jobs) = (broker.status("dead"), broker.status("jobs"));
        let found = (dead.waiting, dead.ledger.removed(Removal::Moved), jobs.ledger.entered);
        assert!(found == (0, 200, 200) || (found == (200, 0, 0) && !is_answered), "{found:?}");
        if is_answered {
            return assert!(operations > 1);
        }
    }
}

#[test]
fn a_message_that_a_consumer_has_taken_meanwhile_is_not_moved_too() {
    let (mut broker, operator, wanted) = having_browsed(3);
    broker.ask(Request::Get { queue: "dead".into(), auto_ack: true });

    assert_eq!(broker.request(operator, wanted), Some(Ok(Reply::Removed { messages: 2 })));
    broker.request(operator, Request::Commit(TRANSACTION));

    assert_eq!(broker.contents("jobs"), ["1", "2"]);
}

#[test]
fn a_move_whose_target_is_deleted_leaves_its_messages_where_they_were() {
    let (mut broker, operator, wanted) = having_browsed(2);
    broker.request(operator, wanted);
    broker.ask(Request::DeleteQueue { name: "jobs".into(), if_unused: false, if_empty: false });

    assert!(broker.request(operator, Request::Commit(TRANSACTION)).unwrap().is_err());

    assert_eq!(broker.contents("dead"), ["0 again", "1 again"]);
}

#[test]
fn so_does_one_whose_target_is_deleted_halfway_through_its_commit() {
    let (mut broker, operator, wanted) = having_browsed(1100);
    broker.request(operator, wanted);
    broker.paused.push(Step::Resume);
    assert_eq!(broker.request(operator, Request::Commit(TRANSACTION)), None);
    broker.ask(Request::DeleteQueue { name: "jobs".into(), if_unused: false, if_empty: false });
    broker.resume();
    broker.crash(Fault::PowerCut);

    assert_eq!(broker.status("dead").waiting, 1100);
}

#[test]
fn a_group_waits_for_a_move_that_has_its_first_message_and_may_yet_fail() {
    for (has_failed, expected) in [(true, &["first again", "second"][..]), (false, &["second"])] {
        let mut broker = Scenario::with_queue("dead");
        broker.publish_as("dead", "first", in_group("ann"));
        let (mut broker, operator, wanted) = browse(broker, 1);
        broker.request(operator, wanted);
        broker.publish_as("dead", "second", in_group("ann"));
        let consumer = broker.consume("dead");
        assert_eq!(broker.deliveries(consumer), [""; 0]);

        if has_failed {
            broker.disconnect(operator);
        } else {
            broker.request(operator, Request::Commit(TRANSACTION));
        }

        assert_eq!(broker.deliveries(consumer), expected);
    }
}
