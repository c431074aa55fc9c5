//! How long queues and exchanges live, and how many there may be.

use waybill_model::{Consume, Event, ExchangeKind, ExchangeSpec, QueueSpec, Request, Table};
use waybill_sim::Step;

use crate::scenario::{Scenario, binding, durable};

#[test]
fn an_exclusive_queue_is_locked_to_others_and_ends_with_its_connection() {
    let mut broker = Scenario::with_queue("jobs");
    broker.declare(QueueSpec { exclusive: true, ..durable("mine") });
    let other = broker.connect();
    assert!(broker.subscribe(other, "mine").unwrap().unwrap_err().contains("locked"));

    broker.disconnect(broker.producer);
    assert!(!broker.has_queue("mine"));
}

#[test]
fn an_auto_delete_queue_ends_with_its_last_consumer_but_not_with_the_broker() {
    let mut broker = Scenario::with_queue("jobs");
    broker.declare(QueueSpec { auto_delete: true, ..durable("feed") });
    broker.consume("feed");
    broker.restart();

    let (first, second) = (broker.consume("feed"), broker.consume("feed"));
    broker.disconnect(first);
    assert!(broker.has_queue("feed"));
    broker.disconnect(second);
    assert!(!broker.has_queue("feed"));
}

#[test]
fn a_close_waits_for_the_exchange_that_its_exclusive_queue_takes_along() {
    let mut broker = Scenario::with_queue("jobs");
    let (client, name) = (broker.producer, String::from("replies"));
    let exchange = ExchangeSpec {
        name: name.clone(),
        kind: ExchangeKind::Fanout,
        durable: true,
        auto_delete: true,
        internal: false,
        arguments: Table::default(),
    };
    broker.request(client, Request::DeclareExchange(exchange));
    broker.declare(QueueSpec { exclusive: true, ..durable("mine") });
    let binding = binding(&name, "mine");
    broker.request(client, Request::Bind(binding));

    broker.paused.push(Step::Append);
    broker.disconnect(client);
    assert_eq!(broker.events(client), []);
    broker.resume();
    assert_eq!(broker.events(client), [Event::Closed]);
}

#[test]
fn a_queue_past_the_limit_is_refused_with_the_settings_name_also_after_a_restart() {
    let mut broker = Scenario::with_limits("jobs", |limits| limits.max_queues_per_user.value = 1);
    broker.restart();
    let refusal = broker.declare(durable("more")).unwrap().unwrap_err();
    assert!(refusal.contains("the limit is 1 (setting max_queues_per_user)"), "{refusal}");
}

#[test]
fn a_reply_address_takes_answers_without_the_disk_and_ends_with_its_consumer() {
    let (mut broker, address) = (Scenario::with_queue("jobs"), "amq.rabbitmq.reply-to.1");
    let caller = broker.connect();
    let consume = Consume { queue: address.into(), auto_ack: true, ..Consume::default() };
    broker.paused.push(Step::Append);
    broker.request(caller, Request::ConsumeReplies(consume));
    broker.publish(address, "answer");
    assert_eq!(broker.deliveries(caller), ["answer"]);

    broker.disconnect(caller);
    assert!(!broker.has_queue(address));
}
