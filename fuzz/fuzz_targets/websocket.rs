//! Arbitrary input through the WebSocket frame decoder. Nothing may panic, and how the input is cut
//! into reads may change nothing.
//!
//! The first byte chooses whether text is allowed, and the size of a read.

#![no_main]

// The decoder is private to the server, and needs nothing else of it.
#[path = "../../crates/server/src/transport/websocket/decoder.rs"]
mod decoder;
#[path = "../../crates/server/src/transport/websocket/utf8.rs"]
mod utf8;

use decoder::{Decoder, Ending, Fault};

/// RFC 6455, section 5.5: a control frame's payload, of which a close frame's code takes two bytes.
const MAX_CONTROL_BYTES: usize = 125;

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    data: Vec<u8>,
    pings: Vec<Vec<u8>>,
    ending: Option<Ending>,
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, wire)) = data.split_first() else { return };
    let (accepts_text, read_bytes) = (choice % 2 == 0, usize::from(choice / 2) + 1);
    let whole = decode(wire, accepts_text, usize::MAX);
    let mut in_pieces = decode(wire, accepts_text, read_bytes);
    if whole.ending == Some(Ending::Fault(Fault::NotUtf8)) {
        // The read that has the bad byte is dropped whole, and a smaller read drops less.
        in_pieces.data.truncate(whole.data.len());
    }
    assert_eq!(in_pieces, whole);

    assert!(whole.pings.iter().all(|ping| ping.len() <= MAX_CONTROL_BYTES));
    if let Some(Ending::Fault(fault)) = whole.ending {
        assert!(fault.code().is_allowed() && 2 + fault.to_string().len() <= MAX_CONTROL_BYTES);
    }
});

fn decode(wire: &[u8], accepts_text: bool, read_bytes: usize) -> Outcome {
    let (mut decoder, mut outcome) = (Decoder::new(accepts_text), Outcome::default());
    for read in wire.to_vec().chunks_mut(read_bytes) {
        let kept = decoder.decode(read, |ping| outcome.pings.push(ping.to_vec()));
        outcome.data.extend_from_slice(&read[..kept]);
    }
    Outcome { ending: decoder.ending(), ..outcome }
}
