//! A client's side of one connection, with the test playing the engine.

use std::sync::Arc;

use bytes::Buf;
use waybill_amqp091::codec::*;
use waybill_amqp091::{AmqpConnection, AmqpFormat};
use waybill_model::*;

pub const OPEN_CHANNEL: Method = Method::ChannelOpen { reserved: b"" };
pub const CLOSE_CHANNEL: Method =
    Method::ChannelClose { code: 200, text: b"", class: 0, method: 0 };

pub struct Client {
    pub connection: AmqpConnection,
    pub effects: Effects,
    unparsed: Vec<u8>,
    pub hung_up: bool,
    pub login_result: Result<&'static str, Refusal>,
    pub open_result: Result<(), Refusal>,
}

pub fn method(channel: u16, method: Method<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_method(&mut bytes, channel, &method);
    bytes
}

pub fn publish(channel: u16, properties: BasicProperties<'_>, body: &[u8]) -> Vec<u8> {
    let (exchange, routing_key) = (&b""[..], &b"jobs"[..]);
    let publish = Method::BasicPublish {
        ticket: 0,
        exchange,
        routing_key,
        mandatory: false,
        immediate: false,
    };
    let mut bytes = method(channel, publish);
    write_content(&mut bytes, channel, &properties.encode(), body, 4096);
    bytes
}

pub fn login() -> Vec<u8> {
    let (properties, response) = (RawTable(&[]), Long(b"\0guest\0guest"));
    [
        PROTOCOL_HEADER.to_vec(),
        method(
            0,
            Method::ConnectionStartOk { properties, mechanism: "PLAIN", response, locale: b"" },
        ),
        method(0, Method::ConnectionTuneOk { channel_max: 0, frame_max: 4096, heartbeat: 0 }),
        method(0, Method::ConnectionOpen { virtual_host: "/", reserved: b"", insist: false }),
    ]
    .concat()
}

impl Client {
    pub fn new() -> Self {
        let connection =
            AmqpConnection::new(Arc::new(Limits::DEFAULT), Formats(&[&AmqpFormat]), 60, 0);
        Self {
            connection,
            effects: Effects::default(),
            unparsed: Vec::new(),
            hung_up: false,
            login_result: Ok("guest"),
            open_result: Ok(()),
        }
    }

    /// Logged in, with channel 1 open.
    pub fn with_channel() -> (Self, ChannelId) {
        let mut client = Self::new();
        client.send(&[login(), method(1, OPEN_CHANNEL)].concat());
        let [Command::Request { channel, .. }] = client.commands()[..] else {
            panic!("no channel")
        };
        client.reply(channel, Reply::Done);
        client.received();
        (client, channel)
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.unparsed.extend_from_slice(bytes);
        loop {
            let taken = self.connection.handle_bytes(&self.unparsed, Time(0), &mut self.effects);
            self.unparsed.drain(..taken);
            if self.effects.actions.is_empty() {
                return;
            }
            for action in std::mem::take(&mut self.effects.actions) {
                match action {
                    Action::Login(_) => {
                        self.connection.handle_login(self.login_result.clone(), &mut self.effects)
                    }
                    Action::Open { .. } => {
                        self.connection.handle_open(self.open_result.clone(), &mut self.effects)
                    }
                    Action::Close | Action::Release => self.hung_up = true,
                    _ => {}
                }
            }
        }
    }

    pub fn event(&mut self, event: Event) {
        self.connection.handle_event(event, Time(0), &mut self.effects);
        self.send(&[]);
    }

    pub fn interrupt(&mut self, why: Interruption) {
        self.connection.handle_interruption(why, &mut self.effects);
        self.send(&[]);
    }

    pub fn reply(&mut self, channel: ChannelId, reply: Reply) {
        self.event(Event::Reply { channel, reply: reply.into() });
    }

    pub fn commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.effects.commands)
    }

    /// The methods that the broker has sent since the last look. A close shows its code.
    pub fn received(&mut self) -> Vec<String> {
        let bytes = self.effects.output.copy_to_bytes(self.effects.output.remaining());
        let (mut rest, mut names) = (&bytes[..], Vec::new());
        while let Some(frame) = Frame::decode(rest, u32::MAX).unwrap() {
            rest = &rest[frame.size_bytes()..];
            if frame.kind == FrameKind::Method {
                names.push(match Method::decode(frame.payload).unwrap() {
                    close @ (Method::ChannelClose { code, .. }
                    | Method::ConnectionClose { code, .. }) => {
                        format!("{} {code}", close.name())
                    }
                    other => other.name().to_owned(),
                });
            }
        }
        names
    }
}
