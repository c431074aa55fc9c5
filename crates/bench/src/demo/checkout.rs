//! Declares everything, and places orders over AMQP 0-9-1 as a careful publisher does.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use waybill_amqp091::codec::{
    BasicProperties, Method, RawTable, encode_table, write_content, write_method,
};
use waybill_model::{Table, Value};

use super::{PATIENCE, wave};
use crate::BenchError;
use crate::amqp091::declare_queue;
use crate::amqp091::frames::CHANNEL;
use crate::amqp091::session::Session;
use crate::url::BrokerUrl;

const TOPICS: &str = "amq.topic";
const CUSTOMERS: u64 = 40;

static NEXT_ORDER: AtomicU64 = AtomicU64::new(1);

pub fn declare_all(address: SocketAddr) -> Result<(), BenchError> {
    let stream = Table::from([("x-queue-type", "stream".into()), ("x-max-age", "10m".into())]);
    let orders = Table::from([
        ("x-delivery-limit", Value::I64(2)),
        ("x-retry-delay", Value::I64(200)),
        ("x-dead-letter-exchange", "".into()),
        ("x-dead-letter-routing-key", "failed-orders".into()),
    ]);
    let queues = [
        ("failed-orders", Table::from([("x-owner", "the shop".into())]), None),
        ("orders", orders, Some("orders.*")),
        ("order-history", stream.clone(), Some("orders.*")),
        ("readings", stream, Some("sensors.#")),
    ];
    let mut session = open(address)?;
    for (queue, arguments, key) in queues {
        session.call(&declare_queue(queue, false, RawTable(&encode_table(&arguments))))?;
        if let Some(key) = key {
            session.call(&Method::QueueBind {
                ticket: 0,
                queue,
                exchange: TOPICS,
                routing_key: key.as_bytes(),
                no_wait: false,
                arguments: RawTable(&[]),
            })?;
        }
    }
    session.close()
}

pub fn run(address: SocketAddr) -> Result<(), BenchError> {
    declare_all(address)?;
    let mut session = open(address)?;
    session.call(&Method::ConfirmSelect { no_wait: false })?;
    loop {
        let number = NEXT_ORDER.load(Ordering::Relaxed);
        session.handshake.send(&order(number, session.frame_max))?;
        session.expect(|answer| matches!(answer, Method::BasicAck { .. }).then_some(()))?;
        NEXT_ORDER.store(number + 1, Ordering::Relaxed);
        // In a rush they come faster than the warehouse packs them.
        sleep(Duration::from_secs_f64(0.05 - 0.035 * wave(number, 1200)));
    }
}

fn open(address: SocketAddr) -> Result<Session, BenchError> {
    Session::open(&BrokerUrl::parse(&format!("amqp://{address}"), "--port-offset")?, PATIENCE)
}

fn order(number: u64, frame_max: usize) -> Vec<u8> {
    let (id, customer) =
        (format!("order-{number}"), format!("customer-{}", number * 7 % CUSTOMERS));
    // Three of the first lack an address, and then one in a while.
    let is_lacking = matches!(number, 3 | 11 | 24) || number.is_multiple_of(1500);
    let address = (!is_lacking).then(|| format!("Dock {}", 1 + number % 9));
    let body =
        json!({"customer": customer, "cents": 500 + number * 731 % 9500, "address": address});
    let headers = Table::from([("x-group-id", (*customer).into()), ("x-dedup-id", (*id).into())]);
    let headers = encode_table(&headers);
    let properties = BasicProperties {
        content_type: Some(b"application/json"),
        headers: Some(RawTable(&headers)),
        delivery_mode: Some(BasicProperties::PERSISTENT),
        message_id: Some(id.as_bytes()),
        ..BasicProperties::default()
    };
    let publish = Method::BasicPublish {
        ticket: 0,
        exchange: TOPICS.as_bytes(),
        routing_key: b"orders.placed",
        mandatory: false,
        immediate: false,
    };
    let mut frames = Vec::new();
    write_method(&mut frames, CHANNEL, &publish);
    write_content(
        &mut frames,
        CHANNEL,
        &properties.encode(),
        body.to_string().as_bytes(),
        frame_max,
    );
    frames
}
