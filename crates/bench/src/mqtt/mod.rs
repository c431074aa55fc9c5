//! The MQTT 3.1.1 and 5 client. A workload's queue is a subscription to its topic, which is shared
//! if it has several consumers.

pub mod packets;
mod publisher;
mod session;
mod subscriber;

use std::cell::Cell;

use crate::BenchError;
use crate::broker::Broker;
use crate::link::Handshake;
use crate::url::BrokerUrl;
use crate::workload::{Workload, random_name};
use publisher::MqttPublisher;
use session::Session;
use subscriber::MqttSubscriber;

pub use publisher::{MAX_BODY_BYTES, MAX_IN_FLIGHT};

pub struct MqttBroker<'a> {
    url: &'a BrokerUrl,
    workload: &'a Workload,
    /// Random even with --queue, because a client id that is in use would take a session over.
    client_prefix: String,
    clients: Cell<u32>,
}

impl<'a> MqttBroker<'a> {
    pub fn new(url: &'a BrokerUrl, workload: &'a Workload) -> Self {
        Self { url, workload, client_prefix: random_name(), clients: Cell::new(0) }
    }

    fn open(&self, client: u32, is_lasting: bool) -> Result<Session, BenchError> {
        let client_id = format!("{}n{client}", self.client_prefix);
        Session::open(self.url, self.workload, &client_id, is_lasting)
    }

    fn open_next(&self) -> Result<Session, BenchError> {
        let session = self.open(self.clients.get(), self.workload.persistent)?;
        self.clients.update(|count| count + 1);
        Ok(session)
    }

    fn filter(&self, queue: &str) -> String {
        let topic = &self.workload.destination;
        let wildcard = if self.workload.topics.is_some() { "/+" } else { "" };
        match self.workload.consumers_per_queue {
            1 => format!("{topic}{wildcard}"),
            _ => format!("$share/{queue}/{topic}{wildcard}"),
        }
    }
}

impl Broker for MqttBroker<'_> {
    type Publisher = MqttPublisher;
    type Subscriber = MqttSubscriber;

    /// A clean start discards the session that has its client id [MQTT-3.1.2-4].
    fn end_sessions(&self) -> Result<(), BenchError> {
        let lasting = if self.workload.persistent { self.clients.get() } else { 0 };
        (0..lasting).try_for_each(|client| self.open(client, false)?.close())
    }

    fn connect_publisher(&self) -> Result<(Handshake, MqttPublisher), BenchError> {
        let session = self.open_next()?;
        Ok((session.handshake, MqttPublisher::new(self.workload, session.receive_maximum)))
    }

    fn connect_subscriber(&self, queue: &str) -> Result<(Handshake, MqttSubscriber), BenchError> {
        let mut session = self.open_next()?;
        session.subscribe(&self.filter(queue), self.workload.qos)?;
        Ok((session.handshake, MqttSubscriber::new(self.workload.mqtt_version)))
    }
}
