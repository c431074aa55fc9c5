//! Orders of events that real clients reach only by chance.

mod support;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::{Client, *};
use waybill_amqp091::codec::*;
use waybill_model::*;

const GET: Method = Method::BasicGet { ticket: 0, queue: "jobs", no_ack: false };

fn conversation() -> Vec<u8> {
    let headers =
        encode_table(&Table::from([("nested", Value::List(vec![Value::Null, "x".into()]))]));
    let properties = BasicProperties { headers: Some(RawTable(&headers)), ..Default::default() };
    [
        login(),
        method(1, OPEN_CHANNEL),
        method(1, Method::ConfirmSelect { no_wait: false }),
        publish(1, properties, b"small"),
        publish(1, BasicProperties::default(), b""),
        publish(1, BasicProperties::default(), &[7; 5000]),
        method(1, Method::BasicAck { delivery_tag: 3, multiple: true }),
        method(1, GET),
    ]
    .concat()
}

fn outcome<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Command>, Vec<String>) {
    let mut client = Client::new();
    pieces.into_iter().for_each(|piece| client.send(piece));
    (client.commands(), client.received())
}

#[test]
fn splitting_the_input_at_any_byte_changes_nothing() {
    let bytes = conversation();
    let whole = outcome([&bytes[..]]);
    assert_eq!(whole.0.len(), 7);
    for split in 1..bytes.len() {
        assert_eq!(outcome([&bytes[..split], &bytes[split..]]), whole, "split at {split}");
    }
    assert_eq!(outcome(bytes.chunks(1)), whole);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn spoiled_input_has_the_same_outcome_however_it_is_split(
        spoiled in prop::collection::vec((8..400usize, any::<u8>()), 1..4),
        piece_bytes in 1..50usize,
    ) {
        let mut bytes = conversation();
        spoiled.into_iter().for_each(|(position, byte)| bytes[position] = byte);
        prop_assert_eq!(outcome(bytes.chunks(piece_bytes)), outcome([&bytes[..]]));
    }
}

#[test]
fn a_confirm_that_was_earned_comes_before_the_error_for_the_next_publish() {
    let (mut client, channel) = Client::with_channel();
    client.send(&method(1, Method::ConfirmSelect { no_wait: true }));
    client.reply(channel, Reply::Done);
    let forged = BasicProperties { user_id: Some(b"mallory"), ..Default::default() };
    client.send(&[publish(1, Default::default(), b"good"), publish(1, forged, b"bad")].concat());
    assert!(client.received().is_empty());

    client.event(Event::Confirmed { channel, count: 1 });
    client.reply(channel, Reply::Done);
    assert_eq!(client.received(), ["basic.ack", "channel.close 406"]);
}

#[test]
fn closes_that_cross_leave_the_channel_number_free() {
    let (mut client, channel) = Client::with_channel();
    client.send(&method(1, CLOSE_CHANNEL));
    let error = Error::UnknownDeliveryTag(DeliveryTag(9)).into();
    client.event(Event::ChannelFailed {
        channel,
        during: Operation::Settle(Outcome::Acknowledge),
        error,
    });
    assert_eq!(client.received(), ["channel.close 406", "channel.close-ok"]);

    client.commands();
    client.send(&[method(1, Method::ChannelCloseOk), method(1, OPEN_CHANNEL)].concat());
    assert!(
        matches!(client.commands()[..], [Command::Request { channel: new, .. }] if new != channel)
    );
}

#[test]
fn a_request_behind_a_get_waits_for_its_answer() {
    let (mut client, channel) = Client::with_channel();
    client.send(&[method(1, GET), method(1, CLOSE_CHANNEL)].concat());
    assert_eq!(client.commands().len(), 1);
    assert!(client.connection.is_waiting());

    client.reply(channel, Reply::Empty);
    assert_eq!(client.commands(), [Command::request(channel, Request::CloseChannel)]);
}

#[test]
fn a_connection_is_told_close_ok_only_once_the_engine_has_finished() {
    let (mut client, _) = Client::with_channel();
    client.send(&method(0, Method::ConnectionClose { code: 200, text: b"", class: 0, method: 0 }));
    assert!(client.received().is_empty() && !client.hung_up);

    client.event(Event::Closed);
    assert_eq!(client.received(), ["connection.close-ok"]);
    assert!(client.hung_up);
}

#[test]
fn a_declared_body_holds_no_memory_until_it_comes() {
    let (mut client, _) = Client::with_channel();
    let large = publish(1, Default::default(), &vec![0; 10 << 20]);
    client.send(&large[..5000]);
    assert!((4000..5000).contains(&client.connection.unfinished_bytes()));

    client.send(&large[5000..]);
    assert_eq!(client.connection.unfinished_bytes(), 0);
}

fn failover() -> Interruption {
    Interruption::Failover { why: "the leader changed".into(), elsewhere: Some("b:5672".into()) }
}

#[test]
fn a_failover_closes_at_once_and_answers_nothing_that_is_outstanding() {
    let close = method(0, Method::ConnectionClose { code: 200, text: b"", class: 0, method: 0 });
    let (get, fault) = (method(1, GET), method(9, GET));
    for last in [vec![], get.repeat(2), method(1, CLOSE_CHANNEL), close.clone(), fault] {
        let (mut client, channel) = Client::with_channel();
        client.send(&method(1, Method::ConfirmSelect { no_wait: true }));
        client.reply(channel, Reply::Done);
        client.send(&[publish(1, Default::default(), b"unconfirmed"), last].concat());
        client.commands();

        client.interrupt(failover());
        let text = b"CONNECTION_FORCED - the leader changed; try b:5672";
        assert!(client.effects.output.buffer().windows(text.len()).any(|bytes| bytes == text));
        assert!(client.hung_up && !client.connection.is_waiting());
        client.send(&close);
        client.interrupt(failover());
        assert_eq!(client.received(), ["connection.close 320"]);
        assert_eq!(client.commands(), []);
    }
}

#[test]
fn a_failover_adds_nothing_to_a_close_that_has_been_sent_or_a_client_that_has_said_nothing() {
    let (mut closed, _) = Client::with_channel();
    closed.interrupt(Interruption::Shutdown);
    closed.event(Event::Closed);
    assert_eq!(closed.received(), ["connection.close 320"]);
    for mut client in [closed, Client::new()] {
        client.interrupt(failover());
        assert!(client.received().is_empty() && client.hung_up);
    }
}

#[test]
fn a_node_that_is_unavailable_forces_the_connection_closed() {
    let unavailable = || Refusal::Unavailable { why: "no quorum".into(), elsewhere: None };
    let (mut at_login, mut at_open) = (Client::new(), Client::new());
    (at_login.login_result, at_open.open_result) = (Err(unavailable()), Err(unavailable()));
    at_login.send(&login());
    at_open.send(&login());
    assert_eq!(at_login.received(), ["connection.start", "connection.close 320"]);
    assert_eq!(at_open.received(), ["connection.start", "connection.tune", "connection.close 320"]);
}
