//! Arbitrary input through the RESP reader, the connection, the service and the real engine. Nothing
//! may panic or be left waiting, and whatever the broker answers must be well-formed.
//!
//! The first byte chooses how deep the rest goes: raw bytes without a login, raw bytes with one, or
//! lines of words that are framed here, so that the fuzzer need not find the lengths.

#![no_main]

#[path = "../../crates/protocols/resp/tests/support/mod.rs"]
mod support;

use support::{Broker, command};
use waybill_model::{Connection, Limits};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((depth, rest)) = data.split_first() else { return };
    let mut limits = Limits::DEFAULT;
    (limits.max_bindings.value, limits.max_transaction_entries.value) = (20, 5);
    let mut broker = Broker::new(limits);
    broker.admits_unnamed = depth % 3 > 0;
    let answers = if depth % 3 < 2 { broker.send(rest) } else { broker.send(framed(rest)) };

    assert!(!broker.connection.is_waiting());
    assert!(broker.has_hung_up || broker.unparsed.len() < 32, "only a length may be left");
    let mut rest = &answers[..];
    while !rest.is_empty() {
        rest = after_value(rest).expect("a whole and sound value");
    }
});

fn framed(data: &[u8]) -> Vec<u8> {
    let frame = |line: &[u8]| command(&line.split(|byte| *byte == b' ').collect::<Vec<_>>());
    data.split(|byte| *byte == b'\n').flat_map(frame).collect()
}

fn after_value(answers: &[u8]) -> Option<&[u8]> {
    let (marker, rest) = answers.split_first()?;
    let (line, rest) = rest.split_at(rest.iter().position(|byte| b"\r\n".contains(byte))?);
    let rest = rest.strip_prefix(b"\r\n")?;
    let number = str::from_utf8(line).ok()?.parse::<i64>().ok();
    match (marker, number) {
        (b'+' | b'-' | b'_', _) | (b':', Some(_)) | (b'$', Some(-1)) => Some(rest),
        (b'$' | b'=', Some(length)) => rest.get(length as usize..)?.strip_prefix(b"\r\n"),
        (b'*' | b'~' | b'>', Some(count)) => (0..count).try_fold(rest, |rest, _| after_value(rest)),
        (b'%', Some(pairs)) => (0..2 * pairs).try_fold(rest, |rest, _| after_value(rest)),
        _ => None,
    }
}
