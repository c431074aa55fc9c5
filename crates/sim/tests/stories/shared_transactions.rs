//! Branches that several connections have joined.

use waybill_model::{BranchStep, Event, Reply, Request};

use crate::scenario::{Client, Scenario, durable};
use crate::shorthand::TRANSACTION;

const DONE: Option<Result<Reply, String>> = Some(Ok(Reply::Done));

fn on_branch(step: BranchStep) -> Request {
    Request::Branch { name: b"xid".into(), step }
}

fn join(broker: &mut Scenario, client: Client) {
    broker.request(client, Request::SurviveErrors);
    let join = Request::Join { transaction: TRANSACTION, branch: Some(b"xid".into()) };
    assert_eq!(broker.request(client, join), DONE);
}

/// One connection has acknowledged an order, and another has sent its payment.
fn joined() -> (Scenario, Client, Client) {
    let mut broker = Scenario::with_queue("orders");
    broker.declare(durable("payments"));
    broker.publish("orders", "order");
    let (reader, writer) = (broker.consume("orders"), broker.connect());
    assert_eq!(broker.deliveries(reader), ["order"]);
    [reader, writer].into_iter().for_each(|client| join(&mut broker, client));
    broker.stage_ack(reader, 1);
    broker.stage(writer, "payments", "payment");
    (broker, reader, writer)
}

#[test]
fn one_member_commits_the_work_of_both() {
    let (mut broker, reader, writer) = joined();
    assert_eq!(broker.request(writer, on_branch(BranchStep::CommitAtOnce)), DONE);

    assert_eq!(
        broker.events(reader),
        [Event::Concluded { transaction: TRANSACTION, is_undone: false }]
    );
    assert_eq!(broker.status("orders").in_flight, 0);
    assert_eq!(broker.contents("payments"), ["payment"]);
}

#[test]
fn the_loss_of_one_member_rolls_back_all_even_for_a_latecomer() {
    let (mut broker, reader, _) = joined();
    broker.disconnect(reader);
    assert_eq!(broker.contents("orders"), ["order again"]);

    let latecomer = broker.connect();
    join(&mut broker, latecomer);
    broker.stage(latecomer, "payments", "fee");
    assert!(broker.request(latecomer, on_branch(BranchStep::Prepare)).unwrap().is_err());
    assert_eq!(broker.status("payments").waiting, 0);
}

#[test]
fn an_acknowledgement_that_cannot_be_honoured_fails_the_commit_and_no_channel() {
    let (mut broker, reader, writer) = joined();
    broker.stage_ack(reader, 7);

    let answer = broker.request(writer, on_branch(BranchStep::CommitAtOnce));
    assert_eq!(answer, Some(Err("unknown delivery tag 7".into())));
    broker.ack(reader, 1);
    assert_eq!((broker.status("orders").in_flight, broker.status("payments").waiting), (0, 0));
}

#[test]
fn a_prepared_delivery_stays_with_its_consumer_only_if_a_member_rolls_it_back() {
    for is_member in [true, false] {
        let (mut broker, reader, writer) = joined();
        assert_eq!(broker.request(writer, on_branch(BranchStep::Prepare)), DONE);
        let decider = if is_member { writer } else { broker.connect() };
        assert_eq!(broker.request(decider, on_branch(BranchStep::Rollback)), DONE);

        let events = broker.events(reader);
        assert_eq!(events[0], Event::Concluded { transaction: TRANSACTION, is_undone: is_member });
        assert_eq!(events.iter().any(|event| matches!(event, Event::Deliver { .. })), !is_member);
        assert_eq!(broker.status("orders").in_flight, 1);
    }
}

#[test]
fn a_branch_that_has_lost_all_its_members_is_not_begun_afresh_until_its_coordinator_knows() {
    let (mut broker, reader, writer) = joined();
    [reader, writer].into_iter().for_each(|client| broker.disconnect(client));

    let latecomer = broker.connect();
    for commits in [false, true] {
        join(&mut broker, latecomer);
        broker.stage(latecomer, "payments", "fee");
        assert_eq!(broker.request(latecomer, on_branch(BranchStep::CommitAtOnce)) == DONE, commits);
        assert_eq!(broker.status("payments").waiting, u64::from(commits));
    }
}
