//! However the input is cut into reads, the commands and the answers are the same.

mod support;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::Client;
use waybill_model::*;

fn conversation(version: &str) -> Vec<u8> {
    [
        &format!("\r\nCONNECT\r\naccept-version:{version}\r\npasscode:a:b\\\r\n\r\n\0\n"),
        "SUBSCRIBE\nid:a\\cb\ndestination:/topic/a.>\nselector:n > 1\nreceipt:1\n\n\0",
        "SEND\ndestination:/queue/a\nnote:\\\\\\n\\cé\nnote:later\n\nup to the NUL\0\n\n",
        "BEGIN\ntransaction:t\n\n\n\0",
        "SEND\r\ndestination:b\r\ntransaction:t\r\ncontent-length:5\r\n\r\n\0\n\n\0\0\0\r\n",
        "SEND\ndestination:/topic/\nreply-to:/temp-queue/r\nreceipt:2\n\n\0",
        "COMMIT\ntransaction:t\n\n\0",
    ]
    .concat()
    .into()
}

fn outcome<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Command>, String) {
    let mut limits = Limits::DEFAULT;
    (limits.max_header_bytes.value, limits.max_message_bytes.value) = (100, 40);
    let mut client = Client::new(limits);
    pieces.into_iter().for_each(|piece| client.send(piece));
    client.event(Event::Closed);
    (client.commands(), client.received())
}

#[test]
fn splitting_the_input_at_any_byte_changes_nothing() {
    for version in ["1.0", "1.1", "1.2"] {
        let bytes = conversation(version);
        let whole = outcome([&bytes[..]]);
        assert_eq!(whole.0.iter().filter(|command| command.has_message()).count(), 3);
        assert!(!whole.1.contains("ERROR"), "{}", whole.1);
        for split in 1..bytes.len() {
            assert_eq!(outcome([&bytes[..split], &bytes[split..]]), whole, "split at {split}");
        }
        assert_eq!(outcome(bytes.chunks(1)), whole);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn spoiled_input_has_the_same_outcome_however_it_is_split(
        version in prop::sample::select(&["1.0", "1.1", "1.2"][..]),
        spoiled in prop::collection::vec(
            (any::<prop::sample::Index>(), prop::sample::select(&b"\0\n\r:\\9x\xff"[..])),
            1..4,
        ),
        piece_bytes in 1..50usize,
    ) {
        let mut bytes = conversation(version);
        spoiled.into_iter().for_each(|(position, byte)| *position.get_mut(&mut bytes) = byte);
        prop_assert_eq!(outcome(bytes.chunks(piece_bytes)), outcome([&bytes[..]]));
    }
}
