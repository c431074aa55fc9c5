//! Arbitrary input through the AMQP 0-9-1 decoder, the connection and the real engine. Nothing may
//! panic, and whatever the broker answers must be well-formed.
//!
//! The first byte chooses how deep the rest goes: raw bytes from the start, raw bytes after login,
//! or payloads that are framed here, so that the fuzzer need not find the lengths. Those come one
//! in each read, or all in one, which takes whole messages the short way and in runs.

#![no_main]

use waybill_amqp091::AmqpConnection;
use waybill_amqp091::codec::{
    Frame, FrameKind, Long, Method, PROTOCOL_HEADER, RawTable, write_method,
};
use waybill_fuzz::Broker;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((depth, rest)) = data.split_first() else { return };
    let mut broker = Broker::new(&[]);
    let client = broker.connect(|setup| AmqpConnection::new(setup.limits, setup.formats, 0, 0));
    match depth % 4 {
        0 => broker.receive(client, &[PROTOCOL_HEADER, rest].concat()),
        1 => broker.receive(client, &[&login()[..], rest].concat()),
        2 => {
            broker.receive(client, &login());
            framed(rest).for_each(|frame| broker.receive(client, &frame));
        }
        _ => broker.receive(client, &[login(), framed(rest).flatten().collect()].concat()),
    }
    check_answers(&broker.close(client));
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

fn check_answers(mut rest: &[u8]) {
    while !rest.is_empty() {
        let frame = Frame::decode(rest, u32::MAX).expect("a sound frame").expect("a whole frame");
        if frame.kind == FrameKind::Method {
            let method = Method::decode(frame.payload).expect("a sound method");
            assert!(!matches!(method, Method::ConnectionClose { code: 541, .. }), "{method:?}");
        }
        rest = &rest[frame.size_bytes()..];
    }
}
