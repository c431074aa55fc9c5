//! Orders of events that real clients reach only by chance.

mod support;

use support::{Client, *};
use waybill_model::*;
use waybill_stomp::outgoing_frame_bytes;

fn job() -> Message {
    published("1.2", "SEND\ndestination:/queue/jobs\n\nresize\0")
}

fn subscribed(mode: &str) -> Client {
    let mut client = Client::connected("1.2");
    client.send(format!("SUBSCRIBE\nid:0\ndestination:/amq/queue/jobs\nack:{mode}\n\n\0"));
    client.reply();
    client.commands();
    client
}

fn settle(tag: u64, outcome: Outcome) -> Command {
    let tags = Tags::One(DeliveryTag(tag));
    Command::Settle { channel: CHANNEL, tags, outcome, transaction: None }
}

fn fail(client: &mut Client, during: Operation) {
    client.event(Event::ChannelFailed { channel: CHANNEL, during, error: Error::DiskFull.into() });
    client.event(Event::Closed);
}

#[test]
fn a_delivery_that_crosses_an_unsubscribe_goes_back_unseen_and_uncounted() {
    let mut client = subscribed("client");
    client.deliver(1, job());
    client.received();
    client.send("UNSUBSCRIBE\nid:0\nreceipt:gone\n\n\0");
    client.deliver(2, job());
    client.reply();

    let cancel = Command::request(CHANNEL, Request::Cancel(ConsumerId(1)));
    let sync = Command::request(CHANNEL, Request::Sync);
    assert_eq!(
        client.commands(),
        [cancel, settle(1, Outcome::Requeue), settle(2, Outcome::Release), sync]
    );
    assert_eq!(client.received(), "");
    client.reply();
    assert_eq!(client.received(), "RECEIPT\nreceipt-id:gone\n\n\0");
}

#[test]
fn a_delivery_that_needs_no_ack_still_goes_out_to_a_client_that_is_leaving() {
    for goodbye in ["UNSUBSCRIBE\nid:0\n\n\0", "DISCONNECT\n\n\0"] {
        let mut client = subscribed("auto");
        client.send(goodbye);
        client.deliver(1, job());
        assert!(client.received().ends_with("\n\nresize\0"));
    }
}

#[test]
fn the_receipt_of_an_ack_waits_for_a_sync() {
    let mut client = subscribed("client-individual");
    client.deliver(1, job());
    client.received();
    client.send("ACK\nid:1-1\nreceipt:done\n\n\0");
    assert_eq!(
        client.commands(),
        [settle(1, Outcome::Acknowledge), Command::request(CHANNEL, Request::Sync)]
    );
    assert_eq!(client.received(), "");
    client.reply();
    assert_eq!(client.received(), "RECEIPT\nreceipt-id:done\n\n\0");
}

#[test]
fn no_receipt_follows_a_refusal_and_the_earlier_fault_is_the_one_reported() {
    let mut client = Client::connected("1.2");
    (1..=3).for_each(|n| client.send(format!("SEND\ndestination:a\nreceipt:{n}\n\n\0")));
    client.send("NONSENSE\n");
    client.event(Event::Confirmed { channel: CHANNEL, count: 1 });
    fail(&mut client, Operation::Publish);

    let received = client.received();
    assert!(received.starts_with("RECEIPT\nreceipt-id:1\n\n\0ERROR\n"), "{received}");
    assert!(received.contains("space is freed\nreceipt-id:2\n"), "{received}");
    assert!(!received.contains("receipt-id:3"), "{received}");
}

#[test]
fn a_frame_is_not_blamed_for_the_one_before_it() {
    for transaction in ["", "transaction:t\n"] {
        let mut client = Client::connected("1.2");
        client.send(format!("BEGIN\ntransaction:t\n\n\0SEND\ndestination:a\n{transaction}\n\0"));
        client.send(format!("SEND\ndestination:a\nreceipt:innocent\n{transaction}\n\0"));
        fail(&mut client, Operation::Publish);
        let received = client.received();
        assert!(received.starts_with("ERROR") && !received.contains("innocent"), "{received}");
    }
}

#[test]
fn a_disconnect_gets_no_receipt_if_an_earlier_frame_fails() {
    let mut client = Client::connected("1.2");
    client.send("SEND\ndestination:a\n\n\0DISCONNECT\nreceipt:bye\n\n\0");
    fail(&mut client, Operation::Publish);
    let received = client.received();
    assert!(received.starts_with("ERROR") && !received.contains("bye"), "{received}");
}

#[test]
fn nothing_overtakes_a_commit() {
    let mut client = Client::connected("1.2");
    client.send("BEGIN\ntransaction:t\n\n\0COMMIT\ntransaction:t\n\n\0DISCONNECT\n\n\0");
    assert_eq!(client.commands(), [Command::request(CHANNEL, Request::Commit(TransactionId(1)))]);
    client.reply();
    assert_eq!(client.commands(), [Command::Close]);
}

#[test]
fn only_the_bytes_that_have_come_are_held() {
    let mut client = Client::connected("1.2");
    client.send("SEND\ndestination:a\ncontent-length:100000000\n\n12345");
    assert_eq!(client.unfinished_bytes(), 5);
}

#[test]
fn an_outgoing_frame_is_measured_from_its_head() {
    let mut client = subscribed("auto");
    client.deliver(1, job());
    let frame = client.received().into_bytes();
    let head_bytes = frame.len() - b"resize\0".len();
    assert_eq!(outgoing_frame_bytes(&frame[..head_bytes]), Some(frame.len()));
    assert_eq!(outgoing_frame_bytes(&frame[..head_bytes - 1]), None);
    assert_eq!(outgoing_frame_bytes(b"\nRECEIPT"), Some(1));
    assert_eq!(outgoing_frame_bytes(b"RECEIPT\nreceipt-id:1\n\n\0\n"), Some(23));
}

#[test]
fn a_failover_is_an_error_at_once_and_no_receipt_is_given() {
    let (why, elsewhere) = ("the leader changed".into(), Some("b:61613".into()));
    let failover = Interruption::Failover { why, elsewhere };
    for last in [
        "",
        "SEND\ndestination:/queue/jobs\n\nunfinished",
        "BEGIN\ntransaction:t\n\n\0COMMIT\ntransaction:t\nreceipt:2\n\n\0",
        "DISCONNECT\nreceipt:2\n\n\0",
        "SEND\nreceipt:2\n\nno destination\0",
    ] {
        let mut client = Client::connected("1.2");
        client.send(format!("SEND\ndestination:/queue/jobs\nreceipt:1\n\n\0{last}"));
        client.commands();

        client.interrupt(failover.clone());
        let error = client.received();
        assert!(error.starts_with("ERROR\n") && !error.contains("receipt"), "{error}");
        assert!(error.ends_with("\n\nthe leader changed; try b:61613\0") && client.hung_up);
        client.interrupt(failover.clone());
        assert_eq!((client.received().as_str(), client.commands()), ("", vec![]));
    }
}

#[test]
fn a_node_that_is_unavailable_answers_connect_with_an_error() {
    let mut client = Client::new(Limits::DEFAULT);
    client.open_result = Err(Refusal::Unavailable { why: "no quorum".into(), elsewhere: None });
    client.send("CONNECT\naccept-version:1.2\n\n\0");
    assert!(client.received().starts_with("ERROR\nmessage:no quorum\n") && client.hung_up);
}
