//! What a real socket cannot show: every way to split the input, and a disk that is slow or full.

mod support;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::{Broker, command};
use waybill_host::Input;
use waybill_model::topic::{Filter, Syntax};
use waybill_model::*;

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

/// Another client has bound a durable queue to the channel `orders`.
fn broker_with_a_durable_queue() -> Broker {
    let (mut broker, other) = (Broker::new(Limits::DEFAULT), ConnectionId(1));
    let queue = QueueSpec { name: "q".into(), durable: true, ..QueueSpec::default() };
    let binding = Filter::with_slashes(Syntax::Exact, b"orders").binding_to("q");
    let requests = [Request::OpenChannel, Request::DeclareQueue(queue), Request::Bind(binding)];
    let commands = requests.map(|request| Command::request(ChannelId(0), request)).into();
    broker.host.handle_connect(other, Client::in_process("guest"), Rights::ALL);
    broker.host.handle_input(other, Input { commands, ..Input::default() });
    broker.send("");
    broker
}

#[test]
fn replies_wait_in_order_for_the_disk() {
    for (input, before, after) in [
        ("PUBLISH orders 1\nPING\nPUBLISH other 2\n", "", ":1\r\n+PONG\r\n:0\r\n"),
        ("MULTI\nPUBLISH orders 1\nEXEC\nPING\n", "+OK\r\n+QUEUED\r\n", "*1\r\n:1\r\n+PONG\r\n"),
        ("PUBLISH orders 1\n*x\r\n", "", ":1\r\n-ERR Protocol error: invalid multibulk length\r\n"),
    ] {
        let mut broker = broker_with_a_durable_queue();
        broker.is_disk_stuck = true;
        assert_eq!(text(broker.send(input)), before);
        broker.is_disk_stuck = false;
        assert_eq!(text(broker.send("")), after);
    }
}

#[test]
fn a_publisher_cannot_run_ever_further_ahead_of_the_disk() {
    let mut broker = broker_with_a_durable_queue();
    broker.is_disk_stuck = true;
    broker.send("PUBLISH orders 1\n".repeat(20_000));
    assert!(broker.connection.is_waiting() && !broker.unparsed.is_empty());

    broker.is_disk_stuck = false;
    assert_eq!(text(broker.send("")), ":1\r\n".repeat(20_000));
}

#[test]
fn a_full_disk_refuses_publishes_and_the_connection_goes_on() {
    let mut broker = broker_with_a_durable_queue();
    broker.host.handle_disk_room(DiskRoom { new_bytes: 0, moved_bytes: 0 });
    assert!(text(broker.send("PUBLISH orders 1\n")).starts_with("-ERR the broker's disk is full"));
    let replies = text(broker.send("MULTI\nPUBLISH orders 1\nEXEC\n"));
    assert!(replies.contains("-EXECABORT") && replies.contains("disk is full"), "{replies}");

    broker.host.handle_disk_room(DiskRoom { new_bytes: u64::MAX, moved_bytes: u64::MAX });
    assert_eq!(text(broker.send("PUBLISH orders 1\n")), ":1\r\n");
}

#[test]
fn a_payload_is_held_only_as_it_arrives() {
    let mut broker = Broker::new(Limits::DEFAULT);
    broker.send("*3\r\n$7\r\nPUBLISH\r\n$1\r\na\r\n$100000000\r\n");
    let for_the_head = broker.connection.unfinished_bytes();
    broker.send([0; 5000]);
    assert!(for_the_head < 100 && broker.unparsed.is_empty());
    assert_eq!(broker.connection.unfinished_bytes(), for_the_head + 5000);
}

#[test]
fn leaving_gives_back_all_the_memory_that_subscribing_took() {
    let mut limits = Limits::DEFAULT;
    limits.max_topology_bytes.value = 8000;
    let mut broker = Broker::new(limits);
    for leave in ["RESET\n", "UNSUBSCRIBE\nSUNSUBSCRIBE\nPUNSUBSCRIBE\n"].repeat(100) {
        let replies =
            text(broker.send(format!("SUBSCRIBE a\nSSUBSCRIBE a\nPSUBSCRIBE a/*\n{leave}")));
        assert!(!replies.contains("-ERR"), "{replies}");
    }
}

#[test]
fn a_short_command_makes_a_short_call() {
    let mut broker = Broker::new(Limits::DEFAULT);
    broker.send(format!("PING\nCLIENT SETINFO lib-name {}\n", "x".repeat(1024)));
    broker.call_bytes.clear();
    broker.send("SELECT 1\nHELLO 3\nCLIENT SETNAME a\nRESET\n");
    assert!(broker.call_bytes.iter().max().is_some_and(|bytes| *bytes < 10));
}

#[test]
fn long_names_go_to_the_service_a_few_at_a_time() {
    let mut broker = Broker::new(Limits::DEFAULT);
    let names: Vec<_> = (0..20).map(|number| format!("{number:050000}")).collect();
    broker.send("HELLO 3\n");
    let replies = text(broker.send(command(&[&["SUBSCRIBE".to_owned()], &names[..10]].concat())));
    assert!(replies.ends_with(":10\r\n"));

    let publishes: String = names.iter().map(|name| format!("PUBLISH {name} x\n")).collect();
    let replies = text(broker.send(format!("MULTI\n{publishes}EXEC\nUNSUBSCRIBE\n")));
    assert!(replies.contains(&format!("*20\r\n{}{}", ":1\r\n".repeat(10), ":0\r\n".repeat(10))));
    assert!(replies.ends_with(":0\r\n"));
    assert!(broker.call_bytes.iter().all(|bytes| *bytes < 128 << 10));
}

#[test]
fn little_output_is_made_at_a_time_before_a_login() {
    let mut broker = Broker::new(Limits::DEFAULT);
    broker.admits_unnamed = false;
    assert_eq!(text(broker.send("PING\n".repeat(3000))).matches("-NOAUTH").count(), 3000);
    assert!(broker.peak_output_bytes < 5 << 10);
}

/// Commands in both forms, and now and then bytes that are neither.
fn piece() -> impl Strategy<Value = Vec<u8>> {
    let known = prop::sample::select(
        &[
            "PUBLISH a/b hello",
            "SPUBLISH a/b 0123456789012345678901234567890123456789",
            "SUBSCRIBE a/b c",
            "PSUBSCRIBE a*",
            "SSUBSCRIBE a/b",
            "UNSUBSCRIBE",
            "PUNSUBSCRIBE a*",
            "HELLO 3",
            "AUTH guest secret",
            "PING",
            "ECHO \"a\\x41\\n\"",
            "MULTI",
            "EXEC",
            "RESET",
            "PUBSUB CHANNELS",
            "CLIENT LIST",
            "SET key value",
        ][..],
    );
    let array = known.clone().prop_map(|line| command(&line.split(' ').collect::<Vec<_>>()));
    prop_oneof![
        8 => array,
        8 => known.prop_map(|line| format!("{line}\r\n").into_bytes()),
        1 => "[*$0-2a\"\r\n-]{1,30}".prop_map(String::into_bytes),
    ]
}

/// RESP3 lets a message come before or after a reply, so the two are kept apart.
fn outcome(pieces: &[&[u8]], admits_unnamed: bool) -> (Vec<String>, Vec<String>, bool) {
    let mut limits = Limits::DEFAULT;
    (limits.max_login_frame_bytes.value, limits.max_header_bytes.value) = (60, 70);
    let mut broker = Broker::new(limits);
    broker.admits_unnamed = admits_unnamed;
    let output = text(pieces.iter().flat_map(|piece| broker.send(piece)).collect());

    let (mut replies, mut messages, mut lines) = (Vec::new(), Vec::new(), output.lines());
    while let Some(line) = lines.next() {
        match line.strip_prefix('>') {
            Some(count) if lines.clone().nth(1).is_some_and(|kind| kind.ends_with("message")) => {
                messages.push(lines.by_ref().take(2 * count.parse::<usize>().unwrap()).collect());
            }
            _ => replies.push(line.to_owned()),
        }
    }
    (replies, messages, broker.has_hung_up)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 96, ..ProptestConfig::default() })]

    #[test]
    fn splitting_the_input_at_any_byte_changes_nothing(
        pieces in prop::collection::vec(piece(), 1..14),
        admits_unnamed in prop::bool::weighted(0.8),
    ) {
        let input = pieces.concat();
        let whole = outcome(&[&input], admits_unnamed);
        for at in 1..input.len() {
            prop_assert_eq!(&outcome(&[&input[..at], &input[at..]], admits_unnamed), &whole, "at {}", at);
        }
        prop_assert_eq!(outcome(&input.chunks(1).collect::<Vec<_>>(), admits_unnamed), whole);
    }
}

#[test]
fn a_failover_closes_at_once_with_an_error_only_for_a_command_that_is_waiting() {
    let failover = Interruption::Failover { why: "the leader changed".into(), elsewhere: None };
    let error = "-TRYAGAIN the command may or may not have taken effect: the leader changed\r\n";
    for (input, expected) in [
        ("PING\n", ""),
        ("SUBSCRIBE news\n", ""),
        ("PUBLISH orders 1\nPUBLISH orders 2\nPING\n", error),
        ("MULTI\nPUBLISH orders 1\nEXEC\n", error),
        ("PUBLISH orders 1\nQUIT\n", error),
        ("PUBLISH orders 1\n*x\r\n", error),
    ] {
        let mut broker = broker_with_a_durable_queue();
        broker.is_disk_stuck = true;
        broker.send(input);
        assert_eq!(text(broker.interrupt(failover.clone())), expected, "{input}");
        assert!(broker.has_hung_up && !broker.connection.is_waiting());

        broker.is_disk_stuck = false;
        assert_eq!((broker.interrupt(failover.clone()), broker.send("PING\n")), (vec![], vec![]));
    }
}

#[test]
fn a_node_that_is_unavailable_says_to_try_again_and_closes() {
    let refusal =
        Refusal::Unavailable { why: "no quorum".into(), elsewhere: Some("b:6379".into()) };
    let (mut at_login, mut at_open) = (Broker::new(Limits::DEFAULT), Broker::new(Limits::DEFAULT));
    (at_login.login_refusal, at_open.open_refusal) = (Some(refusal.clone()), Some(refusal));
    for mut broker in [at_login, at_open] {
        assert_eq!(text(broker.send("PUBLISH a 1\nPING\n")), "-TRYAGAIN no quorum; try b:6379\r\n");
        assert!(broker.has_hung_up);
    }
}
