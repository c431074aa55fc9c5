//! A disk that fills up, and space that comes back.

use waybill_model::Event;

use crate::scenario::{CHANNEL, Scenario, padded};

#[test]
fn a_full_disk_refuses_publishes_takes_acknowledgements_and_resumes_by_itself() {
    let mut broker = Scenario::with_queue("jobs");
    broker.publish("jobs", "old");
    let (producer, worker) = (broker.producer, broker.consume("jobs"));
    assert_eq!((broker.confirms(), broker.deliveries(worker).len()), (1, 1));
    broker.machine.fill(0);
    broker.pass_seconds(1);

    broker.publish("jobs", "refused");
    assert_eq!(broker.events(producer), [Event::Blocked, Event::Refused { channel: CHANNEL }]);
    broker.ack(worker, 1);
    broker.disconnect(worker);
    assert_eq!(broker.events(worker), [Event::Closed]);

    broker.machine.remove_filling();
    broker.pass_seconds(1);
    assert_eq!(broker.events(producer), [Event::Unblocked]);
    broker.publish("jobs", "new");
    assert_eq!(broker.contents("jobs"), ["new"]);
}

#[test]
fn on_a_full_disk_a_consumer_cannot_pull_a_spilled_backlog_into_memory() {
    let mut broker = Scenario::with_limits("jobs", |l| l.memory_budget_bytes.value = 64 << 10);
    (0..200).for_each(|number| broker.publish_transient("jobs", &padded(number, 1000)));
    broker.machine.fill(0);
    broker.pass_seconds(1);

    let hoarder = broker.consume("jobs");
    let early = broker.deliveries(hoarder).len();
    assert!(broker.process.host.engine().cached_bytes() < 40 << 10);

    broker.machine.remove_filling();
    broker.pass_seconds(1);
    assert_eq!(early + broker.deliveries(hoarder).len(), 200);
}

#[test]
fn one_forgotten_message_pins_no_log() {
    let mut broker = Scenario::with_queue("jobs");
    let worker = broker.consume("jobs");
    (0..30).for_each(|number| broker.publish("jobs", &padded(number, 3000)));
    (2..=30).for_each(|tag| broker.ack(worker, tag));
    broker.pass_seconds(4);
    assert_eq!((broker.files(".log").len(), broker.files(".pack").len()), (1, 1));

    broker.restart();
    assert_eq!(broker.contents("jobs"), ["0 again"]);
}
