"""Each fault gets its standard condition, and ends as little as it can."""

import struct

import pytest
from proton import Described, symbol, ulong

from support import KIB
from support.amqp10_wire import RECEIVER, SASL_HEADER, SENDER, Wire, composite, encode, frame
from support.proton import Peer, durable, refused

VALUE, DATA, PROPERTIES = b"\0\x53\x77", b"\0\x53\x75", b"\0\x53\x73"


@pytest.fixture(scope="module")
def shared_settings():
    return {"max_message_bytes": "256KiB", "max_channels_per_connection": 8}


def nested(depth):
    value = b"\x45"
    for _ in range(depth):
        value = b"\xd0" + struct.pack(">II", len(value) + 4, 1) + value
    return value


FRAMING, DECODING = "amqp:connection:framing-error", "amqp:decode-error"
FOR_THE_CONNECTION = {
    "short frame": (b"\0\0\0\4\2\0\0\0", FRAMING, "shorter"),
    "huge frame": (b"\xff\xff\xff\xff\2\0\0\0", FRAMING, "max-frame-size"),
    "offset outside": (b"\0\0\0\x08\x09\0\0\0", FRAMING, "offset"),
    "offset in the header": (b"\0\0\0\x08\1\0\0\0", FRAMING, "offset"),
    "SASL frame": (frame(b"", kind=1), FRAMING, "type"),
    "no performative": (frame(encode("open")), DECODING, "performative"),
    "unknown performative": (frame(encode(Described(ulong(0x99), []))), DECODING, "performative"),
    "cut list": (frame(b"\0\x53\x14\xc0\x10\x01"), DECODING, ""),
    "endless descriptor": (frame(bytes(100 * KIB)), DECODING, ""),
    "missing field": (frame(encode(composite("detach"))), DECODING, "handle"),
    "wrong type": (frame(encode(Described(ulong(0x16), ["zero"]))), DECODING, "handle"),
    "second open": (frame(encode(composite("open", container="c"))), "amqp:illegal-state", "open"),
    "no session": (frame(encode(composite("end")), channel=3), "amqp:illegal-state", "session"),
    "channel too high": (
        frame(
            encode(composite("begin", next_outgoing=0, incoming_window=1, outgoing_window=1)),
            channel=8,
        ),
        FRAMING,
        "max_channels_per_connection",
    ),
}
FOR_THE_MESSAGE = {
    "no section": (encode("text"), DECODING),
    "cut": (DATA + b"\xb0\xff\xff\xff\xff", DECODING),
    "unknown type": (VALUE + b"\x3f", DECODING),
    "too deep": (VALUE + nested(10_000), DECODING),
    "count without elements": (VALUE + b"\xd0\0\0\0\4\xff\xff\xff\xff", DECODING),
    "odd map": (VALUE + b"\xc1\2\1\x40", DECODING),
    "text as data": (DATA + encode("text"), DECODING),
    "properties after the body": (VALUE + b"\x40" + PROPERTIES + b"\x45", DECODING),
    "two values": (2 * (VALUE + b"\x40"), DECODING),
    "delay that is no number": (
        durable(properties={"x-delay": "soon"}).encode(),
        "amqp:invalid-field",
    ),
    "schedule that repeats": (
        durable(properties={"AMQ_SCHEDULED_DELAY": 1, "AMQ_SCHEDULED_REPEAT": 9}).encode(),
        "amqp:not-implemented",
    ),
}


@pytest.mark.parametrize("case", FOR_THE_CONNECTION)
def test_bad_frame_ends_the_connection(wire, case):
    data, condition, phrase = FOR_THE_CONNECTION[case]

    wire.socket.sendall(data)

    actual, description = wire.expect_error("close")
    assert (actual, phrase in description) == (condition, True), description


@pytest.mark.parametrize("case", FOR_THE_MESSAGE)
def test_bad_message_is_rejected_and_its_link_goes_on(peer, name, case):
    (payload, condition), sender = FOR_THE_MESSAGE[case], peer.sender(name)

    with refused(condition.removeprefix("amqp:")):
        peer.send(sender, payload)
    peer.send(sender, "good")

    assert peer.bodies(name) == ["good"]


def test_array_of_four_billion_nulls_costs_nothing_to_convert(peer, channel, queue):
    peer.send(queue, VALUE + b"\xf0\0\0\0\5\xff\xff\xff\xff\x40")

    _, properties, _ = channel.basic_get(queue, auto_ack=True)

    assert properties.content_type == "application/x-amqp-sections"


def test_maps_as_keys_of_maps_cost_nothing_to_convert(peer, channel, queue):
    value = encode('"')
    for _ in range(50):
        value = b"\xd1" + struct.pack(">II", len(value) + 5, 2) + value + b"\x40"
    peer.send(queue, VALUE + value)

    assert channel.basic_get(queue, auto_ack=True)[2] == VALUE + value


def test_dispositions_that_go_over_the_same_deliveries_without_end_are_stopped(peer, name):
    peer.send(name, "m")
    message, transaction = peer.take(peer.receiver(name)), peer.declare()
    state = Described(ulong(0x34), [transaction, composite("accepted")])
    assert message.body == "m"

    peer.socket.sendall(
        100 * frame(encode(composite("disposition", role=RECEIVER, first=0, state=state)))
    )

    assert "keep naming" in peer.await_end(peer.connection).description


def test_what_came_before_a_bad_frame_is_kept_and_answered(peer, wire, name):
    wire.attach(SENDER, name)

    wire.transfer(durable("kept").encode())
    wire.socket.sendall(frame(b"\xff"))

    assert wire.expect("disposition").state.kind == "accepted"
    assert wire.expect_error("close")[0] == DECODING
    assert peer.bodies(name) == ["kept"]


@pytest.mark.parametrize("fault", ["handle-in-use", "unattached-handle"])
def test_wrong_handle_ends_only_the_session(wire, name, fault):
    wire.attach(SENDER, name)

    if fault == "handle-in-use":
        wire.send("attach", name="again", handle=0, role=SENDER)
    else:
        wire.transfer(b"", handle=5)

    assert wire.expect_error("end")[0] == f"amqp:session:{fault}"
    wire.send("end")
    wire.send("begin", next_outgoing=0, incoming_window=1, outgoing_window=1)
    wire.expect("begin")


def endless_delivery(wire):
    wire.transfer(b"", more=True)
    for _ in range(5):
        wire.send("transfer", bytes(100 * KIB), handle=0, more=True)


@pytest.mark.parametrize(
    ("role", "misdeed", "condition"),
    [
        (RECEIVER, lambda wire: wire.transfer(b""), "illegal-state"),
        (SENDER, lambda wire: wire.send("transfer", handle=0), "invalid-field"),
        (SENDER, lambda wire: [wire.transfer(b"", more=True) for _ in "12"], "invalid-field"),
        (
            RECEIVER,
            lambda wire: wire.flow(handle=0, properties={symbol("txn-id"): b"1"}),
            "not-implemented",
        ),
        (SENDER, endless_delivery, "link:message-size-exceeded"),
    ],
    ids=["from a receiver", "no id", "two at once", "acquiring", "endless"],
)
def test_bad_transfer_ends_only_the_link(wire, name, role, misdeed, condition):
    wire.attach(role, name)

    misdeed(wire)

    assert wire.expect_error("detach")[0] == f"amqp:{condition}"
    assert wire.attach(SENDER, name, name="next", handle=1).target


def test_other_message_format_is_refused_by_name(wire, name):
    wire.attach(SENDER, name)

    wire.transfer(durable("batch").encode(), format=0x80013700)

    assert "message-format 0x80013700" in wire.expect("disposition").state.error.description


def test_message_above_the_limit_names_the_setting(peer, name):
    sender = peer.sender(name)
    peer.send(sender, durable(bytes(256 * KIB)))

    with refused("link:message-size-exceeded", "max_message_bytes"):
        peer.send(sender, durable(bytes(256 * KIB + 1)))


def test_links_are_limited(broker, name):
    with Peer(broker) as peer:
        links = [peer.sender(name) for _ in range(7)]
        with refused("resource-limit-exceeded", "max_channels_per_connection"):
            links += [peer.sender(name) for _ in range(2)]

        peer.send(links[0], "still works")


def test_large_frame_before_the_login_is_not_read(broker):
    with Wire(broker) as wire:
        wire.greet(SASL_HEADER)
        wire.expect("mechanisms")
        wire.socket.sendall(struct.pack(">IBBH", 100 * KIB, 2, 1, 0))

        with pytest.raises(ConnectionError):
            wire.read()
    assert "max_login_frame_bytes" in broker.stderr
