//! The AMQP 0-9-1 client: one channel on each connection, and no heartbeats.

pub mod frames;
mod publisher;
pub mod session;
mod subscriber;

use waybill_amqp091::codec::{Method, RawTable, encode_table};
use waybill_model::Table;

use crate::BenchError;
use crate::broker::Broker;
use crate::link::Handshake;
use crate::url::BrokerUrl;
use crate::workload::{Route, Workload};
use publisher::AmqpPublisher;
use session::Session;
use subscriber::AmqpSubscriber;

const NO_ARGUMENTS: RawTable<'_> = RawTable(&[]);
/// Where brokers keep the topics of their other protocols.
const TOPIC_EXCHANGE: &str = "amq.topic";

pub struct AmqpBroker<'a> {
    url: &'a BrokerUrl,
    workload: &'a Workload,
}

impl<'a> AmqpBroker<'a> {
    pub fn new(url: &'a BrokerUrl, workload: &'a Workload) -> Self {
        Self { url, workload }
    }

    fn open(&self) -> Result<Session, BenchError> {
        Session::open(self.url, self.workload.timeout)
    }

    /// The exchange that the run creates, if any.
    fn exchange(&self) -> Option<&str> {
        (self.workload.route == Route::FanoutExchange).then_some(&self.workload.destination)
    }

    /// The exchange and the key that the queues are bound with.
    fn binding(&self) -> Option<(&str, String)> {
        let name = &self.workload.destination;
        match (self.workload.route, self.workload.topics) {
            (Route::Queue, _) => None,
            (Route::FanoutExchange, _) => Some((name, String::new())),
            (Route::Topic, None) => Some((TOPIC_EXCHANGE, name.clone())),
            (Route::Topic, Some(_)) => Some((TOPIC_EXCHANGE, format!("{name}.*"))),
        }
    }

    fn queue_arguments(&self) -> Vec<u8> {
        let Some(queue_type) = self.workload.queue_type else { return Vec::new() };
        encode_table(&Table::from([("x-queue-type", queue_type.name().into())]))
    }
}

impl Broker for AmqpBroker<'_> {
    type Publisher = AmqpPublisher;
    type Subscriber = AmqpSubscriber;

    fn create_queues(&self) -> Result<(), BenchError> {
        let mut session = self.open()?;
        let exchange_probe = self.exchange().map(|name| (name, declare_exchange(name, true)));
        let queues = self.workload.queues.iter();
        let queue_probes = queues.map(|name| (&**name, declare_queue(name, true, NO_ARGUMENTS)));
        for (name, probe) in queue_probes.chain(exchange_probe) {
            if session.finds(&probe)? {
                session.close()?;
                return Err(BenchError::NameTaken(name.to_owned()));
            }
        }

        if let Some(exchange) = self.exchange() {
            session.call(&declare_exchange(exchange, false))?;
        }
        for queue in &self.workload.queues {
            session.call(&declare_queue(queue, false, RawTable(&self.queue_arguments())))?;
            if let Some((exchange, key)) = self.binding() {
                session.call(&Method::QueueBind {
                    ticket: 0,
                    queue,
                    exchange,
                    routing_key: key.as_bytes(),
                    no_wait: false,
                    arguments: NO_ARGUMENTS,
                })?;
            }
        }
        session.close()
    }

    fn remove_queues(&self) -> Result<(), BenchError> {
        let mut session = self.open()?;
        let (ticket, if_unused, if_empty, no_wait) = (0, false, false, false);
        for queue in &self.workload.queues {
            session.call(&Method::QueueDelete { ticket, queue, if_unused, if_empty, no_wait })?;
        }
        if let Some(exchange) = self.exchange() {
            session.call(&Method::ExchangeDelete { ticket, exchange, if_unused, no_wait })?;
        }
        session.close()
    }

    fn queue_depths(&self) -> Result<Vec<u64>, BenchError> {
        let mut session = self.open()?;
        let mut depths = Vec::new();
        for queue in &self.workload.queues {
            session.send(&declare_queue(queue, true, NO_ARGUMENTS))?;
            depths.push(session.expect(|reply| match reply {
                Method::QueueDeclareOk { messages, .. } => Some(messages.into()),
                _ => None,
            })?);
        }
        session.close()?;
        Ok(depths)
    }

    fn connect_publisher(&self) -> Result<(Handshake, AmqpPublisher), BenchError> {
        let mut session = self.open()?;
        if self.workload.confirms_in_flight.is_some() {
            session.call(&Method::ConfirmSelect { no_wait: false })?;
        }
        Ok((session.handshake, AmqpPublisher::new(self.workload, session.frame_max)))
    }

    fn connect_subscriber(&self, queue: &str) -> Result<(Handshake, AmqpSubscriber), BenchError> {
        let mut session = self.open()?;
        let prefetch_count = self.workload.prefetch;
        session.call(&Method::BasicQos { prefetch_size: 0, prefetch_count, global: false })?;
        session.call(&Method::BasicConsume {
            ticket: 0,
            queue,
            consumer_tag: subscriber::CONSUMER_TAG,
            no_local: false,
            no_ack: false,
            exclusive: false,
            no_wait: false,
            arguments: NO_ARGUMENTS,
        })?;
        Ok((session.handshake, AmqpSubscriber::new(self.workload.ack_every)))
    }
}

/// Durable, because RabbitMQ 4 deprecates shared queues that are not.
pub fn declare_queue<'a>(queue: &'a str, passive: bool, arguments: RawTable<'a>) -> Method<'a> {
    Method::QueueDeclare {
        ticket: 0,
        queue,
        passive,
        durable: true,
        exclusive: false,
        auto_delete: false,
        no_wait: false,
        arguments,
    }
}

fn declare_exchange(exchange: &str, passive: bool) -> Method<'_> {
    Method::ExchangeDeclare {
        ticket: 0,
        exchange,
        kind: "fanout",
        passive,
        durable: true,
        auto_delete: false,
        internal: false,
        no_wait: false,
        arguments: NO_ARGUMENTS,
    }
}
