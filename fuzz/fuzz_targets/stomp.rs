//! Arbitrary input through the STOMP decoder, the connection and the real engine. Nothing may
//! panic, and whatever the broker answers must be well-formed.
//!
//! The first byte chooses whether the rest follows a CONNECT, and of which version. A byte 1 in the
//! rest ends a read, so that later frames can meet the deliveries that earlier ones caused.

#![no_main]

use waybill_fuzz::Broker;
use waybill_stomp::codec::{Frame, Verb, Version};
use waybill_stomp::{StompConnection, outgoing_frame_bytes};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, rest)) = data.split_first() else { return };
    let mut broker = Broker::new(&[]);
    let client = broker.connect(StompConnection::new);
    let version = Version::ALL.get(usize::from(choice % 4)).copied();
    if let Some(version) = version {
        let connect = format!("CONNECT\naccept-version:{}\n\n\0", version.name());
        broker.receive(client, connect.as_bytes());
    }
    rest.split(|&byte| byte == 1).for_each(|read| broker.receive(client, read));
    check_answers(&broker.close(client), version.unwrap_or(Version::V1_0));
});

fn check_answers(mut answers: &[u8], version: Version) {
    while !answers.is_empty() {
        let frame = Frame::decode(answers, version).expect("a sound frame").expect("a whole frame");
        assert_eq!(outgoing_frame_bytes(answers), Some(frame.size_bytes));
        answers = &answers[frame.size_bytes..];
        if frame.verb == Verb::Error {
            assert!(answers.is_empty(), "an ERROR is the last frame");
            // The connection and the engine must agree on what is unacknowledged.
            assert!(!frame.body.starts_with(b"unknown delivery tag"));
        }
    }
}
