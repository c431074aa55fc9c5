//! What waits for a sync, what does not, and what is there afterwards.

use waybill_model::{Command, DeliveryTag, Event, Limits, Outcome, Prefetch, Request, Tags};
use waybill_sim::{Fault, Machine, Reached, Step};

use crate::scenario::{CHANNEL, Scenario, durable, padded};

#[test]
fn nobody_hears_of_a_persistent_message_before_it_is_synced() {
    let mut broker = Scenario::with_queue("jobs");
    let worker = broker.consume("jobs");
    broker.paused.push(Step::Append);
    broker.publish("jobs", "pay");
    assert_eq!((broker.confirms(), broker.events(worker)), (0, vec![]));

    broker.resume();
    assert_eq!(broker.confirms(), 1);
    assert_eq!(broker.deliveries(worker), ["pay"]);
}

#[test]
fn nobody_hears_of_a_durable_queue_before_it_is_synced() {
    let mut broker = Scenario::with_queue("jobs");
    let other = broker.connect();
    broker.paused.push(Step::Append);
    assert_eq!(broker.declare(durable("new")), None);
    assert_eq!(broker.request(other, Request::DeclareQueue(durable("new"))), None);
}

#[test]
fn transient_traffic_does_not_wait_for_somebody_elses_sync() {
    let mut broker = Scenario::with_queue("jobs");
    broker.declare(durable("chat"));
    let (listener, talker) = (broker.consume("chat"), broker.connect());
    broker.paused.push(Step::Append);
    broker.publish("jobs", "pay");

    broker.producer = talker;
    broker.publish_transient("chat", "hello");
    assert_eq!(broker.confirms(), 1);
    assert_eq!(broker.deliveries(listener), ["hello"]);
}

#[test]
fn with_prefetch_one_only_the_close_waits_for_the_acknowledgements() {
    let mut broker = Scenario::with_queue("jobs");
    ["a", "b"].iter().for_each(|body| broker.publish("jobs", body));
    let worker = broker.connect();
    broker.request(worker, Request::SetPrefetch(Prefetch::EachConsumer(1)));
    broker.paused.push(Step::Append);
    broker.subscribe(worker, "jobs");
    broker.ack(worker, 1);
    assert_eq!(broker.deliveries(worker), ["a", "b"]);

    broker.disconnect(worker);
    assert_eq!(broker.events(worker), []);
    broker.resume();
    assert_eq!(broker.events(worker), [Event::Closed]);
    broker.crash(Fault::PowerCut);
    assert_eq!(broker.contents("jobs"), ["b again"]);
}

#[test]
fn what_a_queues_deletion_decides_waits_for_that_deletion() {
    let mut broker = Scenario::with_queue("jobs");
    broker.publish("jobs", "taken");
    let (worker, admin) = (broker.consume("jobs"), broker.connect());
    assert_eq!(broker.confirms(), 1);
    broker.paused.push(Step::Append);
    broker.request(
        admin,
        Request::DeleteQueue { name: "jobs".into(), if_unused: false, if_empty: false },
    );

    broker.publish("jobs", "unroutable");
    broker.ack(worker, 1);
    broker.disconnect(worker);
    assert_eq!(broker.confirms(), 0);
    assert!(!broker.events(worker).contains(&Event::Closed));
    broker.resume();
    assert_eq!((broker.confirms(), broker.events(worker)), (1, vec![Event::Closed]));
}

#[test]
fn a_clean_stop_flags_what_was_delivered_and_a_crash_flags_everything() {
    let mut broker = Scenario::with_queue("jobs");
    ["a", "b"].iter().for_each(|body| broker.publish("jobs", body));
    broker.request(broker.producer, Request::Get { queue: "jobs".into(), auto_ack: false });
    broker.restart();
    assert_eq!(broker.contents("jobs"), ["a again", "b"]);

    broker.crash(Fault::Kill);
    assert_eq!(broker.contents("jobs"), ["a again", "b again"]);
}

#[test]
fn a_failed_sync_confirms_nothing_and_its_cached_pages_are_not_built_upon() {
    let mut broker = Scenario::with_queue("jobs");
    broker.machine.plan(Fault::FailedSync, 0);
    broker.publish("jobs", "doubtful");
    assert_eq!(broker.confirms(), 0);
    assert!(broker.exit.as_ref().unwrap().to_string().starts_with("syncing"));

    broker.crash(Fault::FailedSync);
    broker.publish("jobs", "sure");
    broker.crash(Fault::PowerCut);
    assert_eq!(broker.contents("jobs").last().unwrap(), "sure again");
}

#[test]
fn a_checkpoint_between_the_parts_of_a_large_message_keeps_them() {
    let mut broker = Scenario::with_queue("jobs");
    broker.publish("jobs", &padded("large", 3 << 20));
    assert!(broker.process.tally.count(Reached::Checkpoint) > 1);
    broker.restart();
    assert_eq!(broker.contents("jobs"), ["large"]);
}

/// Leaves one message behind and passes twenty through, so that logs are rolled, recycled and
/// compacted. Returns how many were confirmed.
fn short_workload(broker: &mut Scenario) -> u64 {
    broker.declare(durable("jobs"));
    let worker = broker.consume("jobs");
    for number in 0..=20 {
        broker.publish("jobs", &padded(number, 2000));
        if number > 0 {
            let (tags, outcome) = (Tags::One(DeliveryTag(number + 1)), Outcome::Acknowledge);
            broker.send(
                worker,
                Command::Settle { channel: CHANNEL, tags, outcome, transaction: None },
            );
        }
        broker.pass_seconds(u32::from(number % 4 == 0));
    }
    broker.confirms()
}

#[test]
fn a_power_cut_at_any_operation_loses_nothing_confirmed() {
    for (operation, luck) in (0..).flat_map(|operation| (0..3).map(move |luck| (operation, luck))) {
        let machine = Machine::new(3 * operation + luck, 1 << 30);
        machine.plan(Fault::PowerCut, operation);
        let mut started = Scenario::start(machine.clone(), Limits::DEFAULT, 0).ok();
        let confirmed = started.as_mut().map_or(0, short_workload);
        if machine.struck().is_none() {
            let tally = started.unwrap().process.tally;
            assert!(tally.count(Reached::Recycle) > 0 && tally.count(Reached::Compaction) > 0);
            return;
        }

        machine.restart_after(Fault::PowerCut);
        let mut broker = Scenario::start(machine, Limits::DEFAULT, 1).unwrap();
        let found = broker.contents("jobs");
        // The first is never acknowledged. Of the others, one may be unconfirmed and one just done.
        let number = |body: &String| body.trim_end_matches(" again").parse::<u64>().unwrap();
        let found: Vec<_> = found.iter().map(number).collect();
        assert!(confirmed == 0 || found.first() == Some(&0), "cut at {operation}: {found:?}");
        let is_recent = |&number: &u64| number == 0 || number.abs_diff(confirmed) <= 1;
        assert!(found.iter().all(is_recent), "cut at {operation}: {found:?} of {confirmed}");
    }
}

#[test]
fn a_power_cut_at_any_operation_keeps_a_whole_backlog() {
    for operation in 0.. {
        let mut broker = Scenario::with_queue("jobs");
        broker.machine.plan(Fault::PowerCut, operation);
        (0..16).for_each(|number| broker.publish("jobs", &padded(number, 5000)));
        let (confirmed, was_cut) = (broker.confirms() as usize, broker.exit.is_some());

        broker.crash(Fault::PowerCut);
        let found = broker.contents("jobs");
        assert!(found.len() >= confirmed, "cut at {operation}: {found:?} of {confirmed}");
        assert!(found.iter().zip(0..).all(|(body, n)| *body == format!("{n} again")), "{found:?}");
        if !was_cut {
            return;
        }
    }
}
