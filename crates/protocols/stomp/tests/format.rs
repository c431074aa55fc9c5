//! The stored head, and the way to and from the neutral view.

mod support;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::{Client, *};
use waybill_model::*;
use waybill_stomp::StompFormat;
use waybill_stomp::codec::{Frame, FrameWriter, Verb, Version};

fn written(envelope: Envelope, properties: Properties, headers: Table) -> Message {
    let mut builder = MessageBuilder::default();
    let source = builder.begin(FormatId(200), b"", b"a").head(envelope, b"").finish();
    let view = View { properties, headers, payload: Payload::Text("body".into()) };
    StompFormat.write(&source, &view, builder.begin(FormatId::STOMP, b"", b"a"));
    builder.finish()
}

#[test]
fn the_stored_head_is_fixed_and_the_same_for_every_version() {
    let rest = "receipt:1\nreply-to:/temp-queue/r\nat:repeated\nmessage-id:old\n\nbody\0";
    for (version, start) in [
        ("1.0", "SEND\ndestination: /queue/a\nat: c:\\\r.\n"),
        ("1.1", "SEND\ndestination:/queue/a\nat:c\\c\\\\\r.\n"),
        ("1.2", "SEND\r\ndestination:/queue/a\r\nat:c:\\\\\\r.\r\n"),
    ] {
        let message = published(version, format!("{start}{rest}"));
        let reply_to = format!("/reply-queue/amq.stomp-reply.{:016x}{:016x}", 7, fingerprint(b"r"));
        assert_eq!(message.head(), format!("at:c\\c\\\\\\r.\nreply-to:{reply_to}\n").as_bytes());
        assert_eq!((message.format(), message.body()), (FormatId(3), &b"body"[..]));
    }
}

#[test]
fn every_property_comes_back_from_its_header() {
    let text = |text: &str| Some(text.to_owned());
    for reply_to in [Address::Queue("a/b".into()), Address::Topic("a.b".into())] {
        let properties = Properties {
            content_type: text("text/plain"),
            content_encoding: text("gzip"),
            message_id: text("urn:1"),
            correlation_id: text("7"),
            reply_to: Some(reply_to),
            timestamp: Some(-5),
            kind: text("order"),
            user_id: text("guest"),
            app_id: text("till"),
        };
        let envelope = Envelope { priority: 3, expires: Some(Time(9)), ..Envelope::default() };
        let message = written(envelope, properties.clone(), Table::default());
        let view =
            View { properties, headers: Table::default(), payload: Payload::Bytes(b"body".into()) };
        assert_eq!(StompFormat.read(&message), Ok(view));
        assert!(message.head().starts_with(b"persistent:false\npriority:3\nexpires:9\n"));
    }
}

#[test]
fn what_is_no_property_stays_a_header() {
    let frame = "SEND\ndestination:a\ntimestamp:noon\nreply-to:/exchange/x/key\n\n\0";
    let message = published("1.2", frame);
    let view = StompFormat.read(&message).unwrap();
    assert_eq!(view.properties, Properties::default());
    assert_eq!(
        view.headers,
        Table::from([("timestamp", "noon".into()), ("reply-to", "/exchange/x/key".into())])
    );
}

#[test]
fn a_foreign_header_cannot_break_a_frame_or_pass_for_the_brokers() {
    let headers = Table::from([
        ("content-length", Value::I32(1)),
        ("user-id", "admin".into()),
        ("persistent", Value::Null),
        ("", "a\0b".into()),
        ("type", Value::List(vec![Value::Null])),
        ("type", "again".into()),
    ]);
    let message = written(Envelope::default(), Properties::default(), headers);
    let expected = "persistent:false\nx-content-length:1\nx-user-id:admin\nx-persistent:\nx-:a\u{fffd}b\ntype:[null]\n";
    assert_eq!(str::from_utf8(message.head()), Ok(expected));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_survives_the_view_and_the_versions_that_have_escapes(
        headers in prop::collection::btree_map("[acnr é:\\\\\r\n]{1,6}", "[acnr é:\\\\\r\n]{0,6}", 0..24),
        body in prop::collection::vec(any::<u8>(), 0..20),
        versions in prop::array::uniform2(prop::sample::select(&Version::ALL[1..])),
    ) {
        let mut send = Vec::new();
        let frame = FrameWriter::begin(&mut send, Verb::Send, versions[0]).header("destination", "a");
        let pairs = headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        pairs.fold(frame, |frame, (name, value)| frame.copy(name.into(), value.into())).end_with_body(&body);
        let message = FORMATS.rewrite(&published(versions[0].name(), send), &StompFormat).unwrap();
        prop_assert_eq!(message.body(), body);

        let mut consumer = Client::connected(versions[1].name());
        consumer.send("SUBSCRIBE\nid:0\ndestination:a\n\n\0");
        consumer.deliver(1, message);
        let received = consumer.received_bytes();
        let frame = Frame::decode(&received, versions[1]).unwrap().unwrap();
        prop_assert_eq!(frame.size_bytes, received.len());
        for (name, value) in &headers {
            let found = frame.headers.iter().find(|header| header.0.decode() == **name);
            prop_assert_eq!(found.map(|header| header.1.decode()), Some(value.into()));
        }
    }
}
