//! The STOMP 1.2 client, without heart-beats. A subscription creates its queue, and nothing in the
//! protocol removes one.

pub mod frames;
mod publisher;
mod subscriber;

use waybill_stomp::codec::Verb;

use crate::broker::Broker;
use crate::link::Handshake;
use crate::url::BrokerUrl;
use crate::workload::{Route, Workload};
use crate::{AckMode, BenchError};
use frames::{begin, next_frame, unexpected};
use publisher::StompPublisher;
use subscriber::StompSubscriber;

pub struct StompBroker<'a> {
    url: &'a BrokerUrl,
    workload: &'a Workload,
}

impl<'a> StompBroker<'a> {
    pub fn new(url: &'a BrokerUrl, workload: &'a Workload) -> Self {
        Self { url, workload }
    }

    fn open(&self) -> Result<Handshake, BenchError> {
        let url = self.url;
        let mut handshake = Handshake::connect(&url.host, url.port, self.workload.timeout)?;
        let mut request = Vec::new();
        begin(&mut request, Verb::Connect)
            .header("accept-version", "1.2")
            .header("host", &url.virtual_host)
            .header("login", &url.user)
            .header("passcode", &url.password)
            .header("heart-beat", "0,0")
            .end();
        self.call(&mut handshake, &request, Verb::Connected)?;
        Ok(handshake)
    }

    fn call(
        &self,
        handshake: &mut Handshake,
        request: &[u8],
        reply: Verb,
    ) -> Result<(), BenchError> {
        handshake.send(request)?;
        handshake.receive(|input| {
            let mut rest = input;
            match next_frame(&mut rest)? {
                None => Ok(None),
                Some(frame) if frame.verb == reply => Ok(Some(((), input.len() - rest.len()))),
                Some(frame) if frame.verb == Verb::Message => {
                    Err(BenchError::NameTaken(self.workload.destination.clone()))
                }
                Some(frame) => Err(unexpected(&frame)),
            }
        })
    }

    fn subscribe(&self) -> Vec<u8> {
        let Workload { destination: name, route, topics, prefetch, body_bytes, .. } = self.workload;
        let prefix = if *route == Route::Topic { "/topic/" } else { "/queue/" };
        let wildcard = if topics.is_some() { ".*" } else { "" };
        let mode = match self.workload.ack_mode {
            AckMode::Auto => "auto",
            AckMode::Client => "client",
            AckMode::ClientIndividual => "client-individual",
        };
        let mut request = Vec::new();
        let mut frame = begin(&mut request, Verb::Subscribe)
            .header("id", "0")
            .joined("destination", &[prefix, name, wildcard])
            .header("ack", mode)
            .header("receipt", "subscribed");
        if self.workload.ack_mode != AckMode::Auto {
            let count = u64::from(*prefetch);
            frame = frame.number("prefetch-count", count).number("activemq.prefetchSize", count);
            // Artemis would take that for a number of bytes.
            frame = frame.number("consumer-window-size", count * (*body_bytes as u64 + 1024));
        }
        if let Some(queue_type) = self.workload.queue_type {
            frame = frame.header("x-queue-type", queue_type.name());
        }
        frame.end();
        request
    }
}

impl Broker for StompBroker<'_> {
    type Publisher = StompPublisher;
    type Subscriber = StompSubscriber;

    fn connect_publisher(&self) -> Result<(Handshake, StompPublisher), BenchError> {
        Ok((self.open()?, StompPublisher::new(self.workload)))
    }

    fn connect_subscriber(&self, _queue: &str) -> Result<(Handshake, StompSubscriber), BenchError> {
        let mut handshake = self.open()?;
        self.call(&mut handshake, &self.subscribe(), Verb::Receipt)?;
        Ok((handshake, StompSubscriber::new(self.workload.ack_mode, self.workload.ack_every)))
    }
}
