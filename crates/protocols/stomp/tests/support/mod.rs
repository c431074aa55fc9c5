//! A connection without a socket or an engine. The test plays both.

#![allow(dead_code, reason = "each test file uses a part")]

use std::sync::Arc;

use bytes::Buf;
use waybill_model::*;
use waybill_stomp::{StompConnection, StompFormat};

pub const CHANNEL: ChannelId = ChannelId(1);
pub const NOW: Time = Time(1000);
pub const FORMATS: Formats = Formats(&[&StompFormat]);

pub struct Client {
    connection: StompConnection,
    effects: Effects,
    unparsed: Vec<u8>,
    pub hung_up: bool,
    pub open_result: Result<(), Refusal>,
}

impl Client {
    pub fn new(limits: Limits) -> Self {
        let address = ([127, 0, 0, 1], 0).into();
        let connection = StompConnection::new(Setup {
            id: ConnectionId(1),
            peer: address,
            local: address,
            nonce: 7,
            limits: Arc::new(limits),
            formats: FORMATS,
        });
        Self {
            connection,
            effects: Effects::default(),
            unparsed: Vec::new(),
            hung_up: false,
            open_result: Ok(()),
        }
    }

    pub fn connected(version: &str) -> Self {
        let mut client = Self::new(Limits::DEFAULT);
        client.send(format!("CONNECT\naccept-version:{version}\n\n\0"));
        client.commands().iter().for_each(|_| client.reply());
        assert!(client.received().starts_with("CONNECTED"));
        client
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.unparsed.extend_from_slice(bytes.as_ref());
        loop {
            let taken = self.connection.handle_bytes(&self.unparsed, NOW, &mut self.effects);
            self.unparsed.drain(..taken);
            match self.effects.actions.pop() {
                Some(Action::Login(_)) => {
                    self.connection.handle_login(Ok("guest"), &mut self.effects)
                }
                Some(Action::Open { .. }) => {
                    self.connection.handle_open(self.open_result.clone(), &mut self.effects)
                }
                Some(Action::Close | Action::Release) => self.hung_up = true,
                Some(_) => {}
                None => return,
            }
        }
    }

    pub fn event(&mut self, event: Event) {
        self.connection.handle_event(event, NOW, &mut self.effects);
        self.send("");
    }

    pub fn interrupt(&mut self, why: Interruption) {
        self.connection.handle_interruption(why, &mut self.effects);
        self.send("");
    }

    pub fn reply(&mut self) {
        self.event(Event::Reply { channel: CHANNEL, reply: Reply::Done.into() });
    }

    /// To the first subscription.
    pub fn deliver(&mut self, tag: u64, message: Message) {
        let (id, tag) = (MessageId(tag), DeliveryTag(tag));
        let delivery =
            Delivery { tag, id, redelivered: false, returns: 0, returns_matter: false, message };
        self.event(Event::Deliver { channel: CHANNEL, consumer: ConsumerId(1), delivery });
    }

    pub fn commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.effects.commands)
    }

    pub fn received_bytes(&mut self) -> Vec<u8> {
        let output = &mut self.effects.output;
        output.copy_to_bytes(output.remaining()).into()
    }

    pub fn received(&mut self) -> String {
        String::from_utf8(self.received_bytes()).unwrap()
    }

    pub fn unfinished_bytes(&self) -> usize {
        self.connection.unfinished_bytes()
    }
}

/// The message that this SEND makes.
pub fn published(version: &str, frame: impl AsRef<[u8]>) -> Message {
    let mut client = Client::connected(version);
    client.send(frame);
    match client.commands().pop() {
        Some(Command::Publish { message, .. }) => message,
        other => panic!("expected a publish, got {other:?}"),
    }
}
