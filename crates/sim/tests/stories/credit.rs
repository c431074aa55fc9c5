//! Consumers that go by credit, and give back what nobody has seen.

use waybill_model::{Command, DeliveryTag, Event, Outcome};
use waybill_sim::Step;

use crate::scenario::{CHANNEL, Client, Scenario};

fn grant(broker: &mut Scenario, client: Client, through: u64, drains: bool) {
    broker
        .send(client, Command::Credit { channel: CHANNEL, through: DeliveryTag(through), drains });
}

fn without_credit(broker: &mut Scenario) -> Client {
    let client = broker.connect();
    grant(broker, client, 0, false);
    broker.subscribe(client, "jobs");
    client
}

#[test]
fn credit_that_a_drain_does_not_use_lapses() {
    let mut broker = Scenario::with_queue("jobs");
    let worker = without_credit(&mut broker);
    grant(&mut broker, worker, 1, true);
    broker.publish("jobs", "late");
    assert_eq!(broker.events(worker), [Event::Drained { channel: CHANNEL }]);

    grant(&mut broker, worker, 1, false);
    broker.publish("jobs", "later");
    assert_eq!(broker.deliveries(worker), ["late"]);
}

#[test]
fn a_drain_waits_for_a_message_that_is_on_disk() {
    let mut broker = Scenario::with_queue("jobs");
    broker.publish("jobs", "cold");
    broker.restart();
    broker.paused.push(Step::ServeCold);
    let worker = without_credit(&mut broker);
    grant(&mut broker, worker, 5, true);
    assert_eq!(broker.events(worker), []);

    broker.resume();
    assert!(matches!(broker.events(worker)[..], [Event::Deliver { .. }, Event::Drained { .. }]));
}

#[test]
fn an_unseen_message_goes_back_with_the_past_that_it_had() {
    let mut broker = Scenario::with_queue("jobs");
    ["seen", "unseen"].into_iter().for_each(|body| broker.publish("jobs", body));
    let worker = without_credit(&mut broker);
    grant(&mut broker, worker, 1, false);
    broker.settle(worker, 1, Outcome::Release);
    grant(&mut broker, worker, 3, false);
    [2, 3].into_iter().for_each(|tag| broker.settle(worker, tag, Outcome::Unseen));

    assert_eq!(broker.contents("jobs"), ["seen again", "unseen"]);
}
