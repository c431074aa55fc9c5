//! Arbitrary input through the AMQP 0-9-1 decoder, the connection and the real engine. Nothing may
//! panic, and whatever the broker answers must be well-formed.
//!
//! The first byte chooses how deep the rest goes: raw bytes from the start, raw bytes after login,
//! or payloads that are framed here, so that the fuzzer need not find the lengths.

#![no_main]

use std::sync::Arc;

use bytes::Buf;
use waybill_amqp091::codec::{
    Frame, FrameKind, Long, Method, PROTOCOL_HEADER, RawTable, write_method,
};
use waybill_amqp091::{AmqpConnection, AmqpFormat};
use waybill_host::{Config, Host, Input};
use waybill_model::{
    Action, Command, Connection, ConnectionId, DiskRoom, Effects, Format, Formats, Limits,
    LogIndex, StoredState, Time,
};

const ID: ConnectionId = ConnectionId(1);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((depth, rest)) = data.split_first() else { return };
    let mut broker = Broker::new();
    match depth % 3 {
        0 => broker.receive(&[PROTOCOL_HEADER, rest].concat()),
        1 => broker.receive(&[&login()[..], rest].concat()),
        _ => {
            broker.receive(&login());
            framed(rest).for_each(|frame| broker.receive(&frame));
        }
    }
    broker.effects.commands.push(Command::Close);
    broker.receive(&[]);
    check_answers(&mut broker.effects);
});

fn login() -> Vec<u8> {
    let mut bytes = PROTOCOL_HEADER.to_vec();
    let (properties, response) = (RawTable(&[]), Long(b"\0guest\0guest"));
    let start = Method::ConnectionStartOk { properties, mechanism: "PLAIN", response, locale: b"" };
    let tune = Method::ConnectionTuneOk { channel_max: 0, frame_max: 4096, heartbeat: 0 };
    let open = Method::ConnectionOpen { virtual_host: "/", reserved: b"", insist: false };
    [start, tune, open].iter().for_each(|method| write_method(&mut bytes, 0, method));
    (1..=2).for_each(|n| write_method(&mut bytes, n, &Method::ChannelOpen { reserved: b"" }));
    bytes
}

/// Reads pieces of one byte for the type and the channel, one for the length, and a payload.
fn framed(mut data: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let (&[selector, length], rest) = data.split_first_chunk()?;
        let (payload, rest) = rest.split_at_checked(length.into())?;
        data = rest;
        let start = [1 + selector % 3, 0, selector / 3 % 3, 0, 0, 0, length];
        Some([&start, payload, &[0xce]].concat())
    })
}

/// One connection and one host, on a disk that syncs at once.
struct Broker {
    connection: AmqpConnection,
    host: Host,
    effects: Effects,
    unparsed: Vec<u8>,
    /// A millisecond passes with each step.
    now: Time,
}

impl Broker {
    fn new() -> Self {
        let limits = Arc::new(Limits::DEFAULT);
        let formats = Formats(&[&AmqpFormat]);
        let config = Config { virtual_host: "/".into(), limits: limits.clone(), formats, services: &[], seed: 0 };
        let mut host = Host::start(config, StoredState::default(), LogIndex(0), Time(0));
        host.handle_disk_room(DiskRoom { new_bytes: u64::MAX, moved_bytes: u64::MAX });
        let connection = AmqpConnection::new(limits, formats, 0, 0);
        Self { connection, host, effects: Effects::default(), unparsed: Vec::new(), now: Time(0) }
    }

    fn receive(&mut self, bytes: &[u8]) {
        self.unparsed.extend_from_slice(bytes);
        while self.step() {}
    }

    fn step(&mut self) -> bool {
        let Self { connection, host, effects, unparsed, now } = self;
        *now = now.plus_millis(1);
        let taken = connection.handle_bytes(unparsed, *now, effects);
        unparsed.drain(..taken);
        let actions = std::mem::take(&mut effects.actions);
        for action in &actions {
            match action {
                Action::Login(_) => connection.handle_login(Ok("guest"), effects),
                Action::Open { .. } => {
                    host.handle_connect(ID, "guest");
                    connection.handle_open(Ok(()), effects);
                }
                _ => {}
            }
        }

        let commands = std::mem::take(&mut effects.commands);
        for command in &commands {
            if let Command::Publish { message, .. } = command {
                AmqpFormat.read(message).expect("what was accepted can be read");
            }
        }
        host.handle_input(
            ID,
            Input { commands, credit_bytes: 1 << 20, size_bytes: 0, arrived: *now },
        );
        host.resume(*now);
        let work = host.poll();
        let busy = !(actions.is_empty() && work.mail.is_empty() && work.batches.is_empty());
        work.batches.last().inspect(|batch| host.handle_durable(batch.index));
        for event in work.mail.into_iter().flat_map(|(_, mail)| mail.events) {
            connection.handle_event(event, Time(0), effects);
        }
        busy
    }
}

fn check_answers(effects: &mut Effects) {
    let answers = effects.output.copy_to_bytes(effects.output.remaining());
    let mut rest = &answers[..];
    while !rest.is_empty() {
        let frame = Frame::decode(rest, u32::MAX).expect("a sound frame").expect("a whole frame");
        if frame.kind == FrameKind::Method {
            let method = Method::decode(frame.payload).expect("a sound method");
            assert!(!matches!(method, Method::ConnectionClose { code: 541, .. }), "{method:?}");
        }
        rest = &rest[frame.size_bytes()..];
    }
}
