//! What traces and backups cost the journal, and what they get from it.

use waybill_journal::Cut;
use waybill_model::Limits;
use waybill_sim::{Folder, Machine};

use crate::scenario::{HISTORY_BYTES, Scenario, durable, padded};

fn churn(broker: &mut Scenario, messages: u64) {
    broker.declare(durable("churn"));
    let worker = broker.consume("churn");
    for tag in 1..=messages {
        broker.publish("churn", &padded(tag, 3000));
        broker.ack(worker, tag);
    }
    broker.disconnect(worker);
    broker.pass_seconds(4);
}

#[test]
fn deliveries_wait_a_second_for_a_write_of_their_own() {
    let mut broker = Scenario::with_queue("jobs");
    (0..10).for_each(|number| broker.publish("jobs", &number.to_string()));
    let before = broker.process.host.durable_index();

    let worker = broker.consume("jobs");
    assert_eq!(broker.deliveries(worker).len(), 10);
    assert!(!broker.process.host.has_unhurried_records());
    assert_eq!(broker.process.host.durable_index(), before);
    broker.pass_seconds(5);
    assert_eq!(broker.process.host.durable_index(), before.next());
}

#[test]
fn history_keeps_within_its_bound_and_gives_way_to_messages() {
    let mut broker = Scenario::with_queue("jobs");
    churn(&mut broker, 60);
    broker.restart();
    assert_eq!(broker.files(".history").len() as u64, HISTORY_BYTES / (32 << 10));

    // As much as the reserve, so without the history's space there would be no room.
    broker.machine.fill(1 << 20);
    broker.pass_seconds(1);
    assert_eq!(broker.files(".history"), [""; 0]);
    broker.publish("jobs", &padded("large", 40_000));
    assert_eq!(broker.confirms(), 1);
}

#[test]
fn a_cut_is_of_its_moment_whatever_the_journal_does_before_it_is_read() {
    let mut broker = Scenario::with_queue("jobs");
    broker.publish("jobs", "in a pack");
    churn(&mut broker, 20);
    broker.publish("jobs", "in the active log");
    let cut = broker.process.archive().cut(false).unwrap().unwrap();

    let worker = broker.consume("jobs");
    (1..=2).for_each(|tag| broker.ack(worker, tag));
    broker.publish("jobs", "too late");
    churn(&mut broker, 60);

    let mut restored = Scenario::start(copy_of(cut), Limits::DEFAULT, 1).unwrap();
    assert_eq!(restored.contents("jobs"), ["in a pack again", "in the active log again"]);
}

fn copy_of(mut cut: Cut) -> Machine {
    let machine = Machine::new(0, 1 << 30);
    while let Some(file) = cut.next_file().unwrap() {
        let bytes = file.read(0, file.size_bytes as usize).unwrap();
        machine.disk(Folder::Journal).create(&file.name).unwrap().write_at(&bytes, 0).unwrap();
    }
    machine
}
