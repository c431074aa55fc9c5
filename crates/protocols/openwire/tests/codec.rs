//! What is written can be read in every dialect, and damage is an error. That these are the bytes of
//! the Java client is shown by the tests that use it.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use waybill_openwire::codec::commands::{DataArrayResponse, FromClient, Message};
use waybill_openwire::codec::identifiers::{Destination, MessageId, ProducerId, Xid};
use waybill_openwire::codec::{Codec, Dialect, SIZE_BYTES, VERSIONS};

fn dialects() -> impl Strategy<Value = Dialect> {
    (VERSIONS, any::<bool>(), prop::sample::select(vec![0, 1, 3, 512]))
        .prop_map(|(version, is_tight, cache_size)| Dialect { version, is_tight, cache_size })
}

fn message(queue: u8, text: &str, number: i64) -> Message<'_> {
    let producer = Some(Arc::new(ProducerId { connection: "ID:a".into(), value: 1, session: 2 }));
    Message {
        code: Message::TEXT,
        producer: producer.clone(),
        destination: Some(Arc::new(Destination::new(Destination::QUEUE, queue.to_string()))),
        id: Some(MessageId { producer, producer_sequence: number, ..MessageId::default() }),
        correlation_id: Some(text.into()),
        content: Some(text.as_bytes()),
        ..Message::default()
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), ..Config::default() })]

    #[test]
    fn messages_come_back_through_a_cache_of_any_size(
        dialect in dialects(),
        sent in prop::collection::vec((0..5_u8, any::<String>(), any::<i64>(), 0..64_u32), 1..20),
    ) {
        let (mut sender, mut receiver) = (Codec::new(dialect), Codec::new(dialect));
        for (queue, text, number, shift) in sent {
            let (message, mut frame) = (message(queue, &text, number >> shift), Vec::new());
            sender.encode(&message, &mut frame);
            prop_assert_eq!(&frame[..SIZE_BYTES], ((frame.len() - SIZE_BYTES) as u32).to_be_bytes());
            prop_assert_eq!(receiver.decode(&frame[SIZE_BYTES..]), Ok(message));
        }
    }

    #[test]
    fn a_list_may_have_more_flags_than_there_is_room_for(dialect in dialects(), count in 0..1000) {
        let xid = |format| Some(Xid { format, global: vec![1], branch: vec![2] });
        let list = DataArrayResponse { data: Some((0..count).map(xid).collect()), ..Default::default() };
        let mut frame = Vec::new();
        Codec::new(dialect).encode(&list, &mut frame);
        prop_assert_eq!(Codec::new(dialect).decode(&frame[SIZE_BYTES..]), Ok(list));
    }

    #[test]
    fn a_frame_that_is_cut_short_is_refused(dialect in dialects()) {
        let mut frame = Vec::new();
        Codec::new(dialect).encode(&message(1, "text", 70_000), &mut frame);
        for end in SIZE_BYTES..frame.len() {
            prop_assert!(Codec::new(dialect).decode::<FromClient>(&frame[SIZE_BYTES..end]).is_err());
        }
    }
}
