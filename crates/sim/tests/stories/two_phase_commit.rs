//! Prepared transactions.

use waybill_model::{BranchStep, Command, Confirm, Consume, IfUnroutable, Reply, Request, Value};
use waybill_sim::{Fault, Step};

use crate::scenario::{CHANNEL, Client, Scenario, durable, padded};
use crate::shorthand::{TRANSACTION, durable_with, in_group, message};

const DONE: Option<Result<Reply, String>> = Some(Ok(Reply::Done));

fn prepare() -> Request {
    Request::Prepare { transaction: TRANSACTION, branch: b"xid".into() }
}

fn commit() -> Request {
    Request::CommitPrepared { branch: b"xid".into() }
}

fn rollback() -> Request {
    Request::Branch { name: b"xid".into(), step: BranchStep::Rollback }
}

fn is_listed(broker: &mut Scenario) -> bool {
    matches!(broker.ask(Request::ListPrepared), Some(Ok(Reply::Prepared(all))) if all.len() == 1)
}

/// A worker has acknowledged an order and published two payments, in a transaction that is open.
fn about_to_prepare() -> (Scenario, Client) {
    let mut broker = Scenario::with_limits("orders", |l| l.memory_budget_bytes.value = 32 << 10);
    broker.declare(durable("payments"));
    broker.publish_as("orders", "order", in_group("ann"));
    let worker = broker.consume("orders");
    broker.stage_ack(worker, 1);
    // Large enough for a batch each.
    ["debit", "credit"]
        .iter()
        .for_each(|body| broker.stage(worker, "payments", &padded(body, 5000)));
    (broker, worker)
}

fn prepared() -> Scenario {
    let (mut broker, worker) = about_to_prepare();
    assert_eq!(broker.request(worker, prepare()), DONE);
    broker.disconnect(worker);
    broker
}

fn is_committed(broker: &mut Scenario) -> bool {
    let (orders, payments) = (broker.contents("orders"), broker.contents("payments"));
    assert_eq!((orders.len(), payments.len()), if orders.is_empty() { (0, 2) } else { (1, 0) });
    orders.is_empty()
}

/// Runs `story` with a power cut at each of its disk operations in turn.
fn at_every_operation(story: impl Fn(u64) -> bool) {
    assert!((0..).take_while(|&operations| story(operations)).count() > 1);
}

/// Returns whether the power was cut during the request, and whether that was answered.
fn cut_power_in(
    broker: &mut Scenario,
    client: Client,
    request: Request,
    operations: u64,
) -> (bool, bool) {
    broker.machine.plan(Fault::PowerCut, operations);
    let is_answered = broker.request(client, request) == DONE;
    let was_cut = broker.exit.is_some();
    broker.crash(Fault::PowerCut);
    (was_cut, is_answered)
}

#[test]
fn a_prepare_is_answered_only_once_it_is_synced() {
    let (mut broker, worker) = about_to_prepare();
    broker.paused.push(Step::Append);
    assert_eq!(broker.request(worker, prepare()), None);
}

#[test]
fn a_branch_outlasts_crashes_and_compaction_and_then_commits() {
    let mut broker = prepared();
    broker.crash(Fault::PowerCut);
    broker.declare(durable("noise"));
    let worker = broker.consume("noise");
    for tag in 1..=30 {
        broker.publish("noise", &padded(tag, 3000));
        broker.deliveries(worker);
        broker.ack(worker, tag);
    }
    broker.pass_seconds(4);
    assert!(!broker.files(".pack").is_empty());
    broker.crash(Fault::PowerCut);

    assert!(is_listed(&mut broker));
    assert_eq!(broker.status("payments").ledger.entered, 0);
    assert_eq!(broker.ask(commit()), DONE);
    assert_eq!(broker.contents("payments"), ["debit", "credit"]);
    assert!(broker.contents("orders").is_empty());
}

#[test]
fn a_locked_message_holds_up_its_group_until_the_rollback_returns_it() {
    let mut broker = prepared();
    broker.publish_as("orders", "next", in_group("ann"));
    broker.publish_as("orders", "other", in_group("bob"));
    broker.restart();
    let worker = broker.consume("orders");
    assert_eq!(broker.deliveries(worker), ["other"]);

    assert_eq!(broker.ask(rollback()), DONE);
    assert_eq!(broker.deliveries(worker), ["order again", "next"]);
    assert!(broker.contents("payments").is_empty());
}

#[test]
fn a_selector_does_not_overtake_in_a_group_whose_last_message_was_locked() {
    for is_rolled_back_first in [true, false] {
        let mut broker = Scenario::with_queue("jobs");
        for (color, body) in [("blue", "first"), ("red", "second"), ("red", "third")] {
            let publish = Command::Publish {
                channel: CHANNEL,
                message: message("jobs", color, body, in_group("ann")),
                if_unroutable: IfUnroutable::Discard,
                confirm: Confirm::Yes,
                transaction: None,
            };
            broker.send(broker.producer, publish);
        }
        let worker = broker.consume("jobs");
        broker.stage_ack(worker, 3);
        assert_eq!(broker.request(worker, prepare()), DONE);
        broker.crash(Fault::Kill);

        if is_rolled_back_first {
            assert_eq!(broker.ask(rollback()), DONE);
        }
        let arguments = [("x-selector", "color = 'red'".into())].into();
        let picky =
            broker.consume_as(Consume { queue: "jobs".into(), arguments, ..Consume::default() });
        if !is_rolled_back_first {
            assert_eq!(broker.ask(rollback()), DONE);
        }
        assert!(broker.deliveries(picky).is_empty());

        broker.disconnect(picky);
        let worker = broker.consume("jobs");
        assert_eq!(broker.deliveries(worker), ["first again", "second again", "third again"]);
    }
}

#[test]
fn a_power_cut_in_a_prepare_leaves_the_whole_branch_or_none() {
    at_every_operation(|operations| {
        let (mut broker, worker) = about_to_prepare();
        let (was_cut, is_answered) = cut_power_in(&mut broker, worker, prepare(), operations);
        let is_prepared = is_listed(&mut broker);
        assert!(is_prepared || !is_answered);
        assert_eq!(broker.ask(commit()) == DONE, is_prepared);
        assert_eq!(is_committed(&mut broker), is_prepared);
        was_cut
    });
}

#[test]
fn a_power_cut_in_a_decision_leaves_the_branch_or_its_whole_outcome() {
    for (decision, commits) in [(commit as fn() -> Request, true), (rollback, false)] {
        at_every_operation(|operations| {
            let mut broker = prepared();
            let manager = broker.connect();
            let (was_cut, is_answered) = cut_power_in(&mut broker, manager, decision(), operations);
            if is_listed(&mut broker) {
                assert!(!is_answered, "a finished branch is back");
                assert_eq!(broker.ask(decision()), DONE);
            }
            assert_eq!(is_committed(&mut broker), commits);
            was_cut
        });
    }
}

#[test]
fn a_name_is_taken_from_the_prepare_to_the_decision() {
    let mut broker = prepared();
    assert!(broker.ask(prepare()).unwrap().unwrap_err().contains("already"));
    assert_eq!(broker.ask(commit()), DONE);
    assert!(broker.ask(rollback()).unwrap().unwrap_err().contains("not a prepared transaction"));
    assert_eq!(broker.ask(prepare()), DONE);
}

#[test]
fn a_prepared_commit_waits_for_a_full_disk_and_goes_on_without_its_channel() {
    let mut broker = prepared();
    broker.machine.fill(0);
    broker.pass_seconds(1);
    let manager = broker.connect();
    assert_eq!(broker.request(manager, commit()), None);
    broker.disconnect(manager);

    broker.machine.remove_filling();
    broker.pass_seconds(1);
    assert!(!is_listed(&mut broker) && is_committed(&mut broker));
}

#[test]
fn a_prepared_commit_may_take_a_queue_past_its_limit() {
    let mut broker = Scenario::with_queue("orders");
    let limit = [("x-max-length", Value::I64(1)), ("x-overflow", "reject-publish".into())];
    broker.declare(durable_with("payments", limit));
    let worker = broker.connect();
    broker.stage(worker, "payments", "promised");
    assert_eq!(broker.request(worker, prepare()), DONE);
    broker.publish("payments", "plain");

    assert_eq!(broker.ask(commit()), DONE);
    assert_eq!(broker.contents("payments"), ["plain", "promised"]);
}

#[test]
fn an_operators_decision_and_the_memory_of_it_are_one_step() {
    let on_branch = |step| Request::Branch { name: b"xid".into(), step };
    for (commits, verdict) in
        [(true, "committed by an operator"), (false, "rolled back by an operator")]
    {
        at_every_operation(|operations| {
            let mut broker = prepared();
            let (operator, overrule) =
                (broker.connect(), on_branch(BranchStep::Overrule { commits }));
            let (was_cut, is_answered) = cut_power_in(&mut broker, operator, overrule, operations);
            assert!(is_listed(&mut broker));

            match broker.ask(if commits { rollback() } else { commit() }).unwrap() {
                Ok(_) => assert!(!is_answered && is_committed(&mut broker) != commits),
                Err(error) => {
                    assert!(error.contains(verdict), "{error}");
                    assert_eq!(broker.ask(on_branch(BranchStep::Forget)), DONE);
                    broker.crash(Fault::PowerCut);
                    assert!(!is_listed(&mut broker) && is_committed(&mut broker) == commits);
                }
            }
            was_cut
        });
    }
}
