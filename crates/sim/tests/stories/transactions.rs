//! Commits that take several turns and batches.

use waybill_model::{Command, Confirm, Envelope, IfUnroutable, Reply, Request, Time};
use waybill_sim::{Fault, Step};

use crate::scenario::{CHANNEL, Client, Scenario, padded};
use crate::shorthand::{TRANSACTION, durable_with, message};

/// A worker has taken one job and made many of it, in a transaction that is open.
fn about_to_commit(count: usize, size_bytes: usize) -> (Scenario, Client) {
    let mut broker = Scenario::with_queue("jobs");
    broker.publish("jobs", "whole");
    let worker = broker.connect();
    broker.request(worker, Request::Get { queue: "jobs".into(), auto_ack: false });
    broker.stage_ack(worker, 1);
    (0..count).for_each(|number| broker.stage(worker, "jobs", &padded(number, size_bytes)));
    (broker, worker)
}

#[test]
fn a_power_cut_at_any_operation_of_a_long_commit_leaves_all_or_nothing() {
    for operations in 0.. {
        let (mut broker, worker) = about_to_commit(1100, 1000);
        broker.machine.plan(Fault::PowerCut, operations);
        let is_answered = broker.request(worker, Request::Commit(TRANSACTION)).is_some();
        broker.crash(Fault::PowerCut);

        let status = broker.status("jobs");
        let found = (status.waiting, status.ledger.entered);
        assert!(found == (1100, 1101) || (found == (1, 1) && !is_answered), "{status:?}");
        if is_answered {
            return assert!(operations > 2);
        }
    }
}

#[test]
fn a_channel_that_closes_during_its_commit_undoes_it() {
    let (mut broker, worker) = about_to_commit(1100, 1);
    broker.paused.push(Step::Resume);
    assert_eq!(broker.request(worker, Request::Commit(TRANSACTION)), None);
    assert_eq!(broker.status("jobs").waiting, 0);
    broker.disconnect(worker);
    broker.resume();

    assert_eq!(broker.contents("jobs"), ["whole again"]);
    broker.crash(Fault::PowerCut);
    assert_eq!(broker.contents("jobs"), ["whole again"]);
}

#[test]
fn a_purge_during_a_commit_takes_none_of_its_messages() {
    let (mut broker, worker) = about_to_commit(1100, 1);
    broker.publish("jobs", "old");
    broker.paused.push(Step::Resume);
    broker.request(worker, Request::Commit(TRANSACTION));
    let purged = broker.ask(Request::PurgeQueue { name: "jobs".into() });
    assert_eq!(purged, Some(Ok(Reply::Removed { messages: 1 })));
    broker.resume();

    broker.restart();
    assert_eq!(broker.contents("jobs").len(), 1100);
}

#[test]
fn not_even_a_transient_dead_letter_shows_a_commit_before_it_is_synced() {
    let (mut broker, worker) = about_to_commit(1, 1);
    broker.declare(durable_with("DLQ", []));
    broker.declare(durable_with("brief", [("x-dead-letter-exchange", "missing".into())]));
    let watcher = broker.consume("DLQ");
    let message =
        message("brief", "", "late", Envelope { expires: Some(Time(0)), ..Envelope::default() });
    let (channel, transaction) = (CHANNEL, Some(TRANSACTION));
    broker.send(
        worker,
        Command::Publish {
            channel,
            message,
            if_unroutable: IfUnroutable::Discard,
            confirm: Confirm::No,
            transaction,
        },
    );
    broker.paused.push(Step::Append);
    broker.request(worker, Request::Commit(TRANSACTION));
    assert!(broker.deliveries(watcher).is_empty());

    broker.resume();
    assert_eq!(broker.deliveries(watcher), ["late"]);
}
