"""Bad input ends its own connection or channel, within the limits, and nobody else notices."""

import contextlib
import random
import socket
import struct

import pytest
from pika.spec import Basic, Channel, Connection, Queue

from support import GIB, KIB, wire
from support.raw import RawClient

pytestmark = pytest.mark.usefixtures("bystander")

DEPTH = 10_000
NESTS = pytest.mark.parametrize("nest", [wire.nested_tables, wire.nested_arrays])
FRAME_ERROR = 501


@pytest.fixture
def broker(new_broker):
    return new_broker(login_timeout="2s").start()


@pytest.fixture
def stranger(broker):
    """Connected, but not logged in."""
    with RawClient(broker.url) as client:
        yield client


def refusal(client):
    close = client.read_method()
    assert isinstance(close, Channel.Close | Connection.Close), close
    return close


def send_and_await_hang_up(client, data):
    # The broker may hang up before it has read everything.
    with contextlib.suppress(OSError):
        client.write(data)
        client.socket.shutdown(socket.SHUT_WR)
    return client.read_until_closed()


def test_message_cut_off_at_any_byte_is_not_enqueued(url, raw):
    raw.declare("orders")
    message = wire.message_frames(1, Basic.Publish(routing_key="orders"), b"never finished")
    for length in range(1, len(message)):
        with RawClient(url) as client:
            send_and_await_hang_up(client.log_in(), message[:length])

    assert raw.declare("orders").message_count == 0


def test_method_shorter_than_its_fields_closes_the_connection(url):
    payload = wire.queue_declare_frame(1, "orders", wire.table({b"key": b"t\x01"}))[7:-1]
    for length in range(len(payload)):
        with RawClient(url) as client:
            client.log_in().write(wire.frame(wire.METHOD, 1, payload[:length]))

            assert client.expect(Connection.Close).reply_code in {501, 502}


@pytest.mark.parametrize(
    "frame",
    [wire.method_frame(1, Basic.Qos())[:-1] + b"\x00", wire.frame(9, 1, b"")],
    ids=["wrong-end-byte", "unknown-type"],
)
def test_malformed_frame_closes_the_connection_with_501(raw, frame):
    raw.write(frame)

    assert raw.expect(Connection.Close).reply_code == FRAME_ERROR


def test_body_longer_than_declared_closes_the_connection(raw):
    raw.send(Basic.Publish(routing_key="orders"))
    raw.write(wire.header_frame(1, 3) + wire.frame(wire.BODY, 1, b"more than three"))

    assert raw.expect(Connection.Close).reply_code in {501, 505}


def test_frame_declared_as_2_gib_is_refused_before_login(growth_mib, stranger):
    stranger.greet()
    stranger.write(wire.FRAME_PREFIX.pack(wire.METHOD, 0, 2 * GIB))

    assert b"max_login_frame_bytes" in stranger.read_until_closed()
    assert growth_mib() < 32


def test_frame_declared_as_2_gib_is_refused_after_login(growth_mib, raw):
    raw.write(wire.FRAME_PREFIX.pack(wire.METHOD, 1, 2 * GIB))

    assert raw.expect(Connection.Close).reply_code == FRAME_ERROR
    assert growth_mib() < 32


@pytest.mark.parametrize("size", [2 * GIB, 2**64 - 1])
def test_huge_declared_body_is_refused_before_any_of_it_is_sent(growth_mib, raw, size):
    raw.send(Basic.Publish(routing_key="orders"))
    raw.write(wire.header_frame(1, size))

    close = raw.expect(Channel.Close)
    assert close.reply_code == 406
    assert "max_message_bytes" in close.reply_text
    assert growth_mib() < 32


def test_table_declared_as_2_gib_closes_the_connection(growth_mib, raw):
    raw.write(wire.queue_declare_frame(1, "orders", struct.pack(">I", 2 * GIB)))

    assert raw.expect(Connection.Close).reply_code in {501, 502}
    assert growth_mib() < 32


def test_bodies_that_are_declared_and_never_sent_reserve_no_memory(growth_mib, raw):
    for channel in range(2, 200):
        raw.call(Channel.Open(), Channel.OpenOk, channel=channel)
        raw.send(Basic.Publish(routing_key="orders"), channel=channel)
        raw.write(wire.header_frame(channel, GIB // 10) + wire.frame(wire.BODY, channel, b"x"))
    raw.call(Basic.Qos(), Basic.QosOk)

    assert growth_mib() < 32


@NESTS
def test_deep_nesting_is_refused_before_login(stranger, nest):
    start_ok = wire.start_ok_frame(nest(DEPTH))
    assert len(start_ok) < 64 * KIB, "the frame's size must not be the reason"
    stranger.greet()
    stranger.write(start_ok)

    assert "max_nesting_depth" in refusal(stranger).reply_text


@NESTS
def test_deep_nesting_is_refused_in_arguments(raw, nest):
    raw.write(wire.queue_declare_frame(1, "orders", nest(DEPTH)))

    assert "max_nesting_depth" in refusal(raw).reply_text


@NESTS
def test_deep_nesting_is_refused_in_headers(raw, nest):
    raw.declare("orders")
    raw.publish("orders", b"body", properties=wire.headers_property(nest(DEPTH)))

    assert "max_nesting_depth" in refusal(raw).reply_text


def test_random_bytes_are_answered_with_the_protocol_header(url):
    for seed in range(50):
        with RawClient(url) as client:
            client.write(random.Random(seed).randbytes(8))

            assert client.read_until_closed() == wire.PROTOCOL_HEADER


@pytest.mark.parametrize("stage", [RawClient.greet, RawClient.log_in])
def test_random_bytes_close_the_connection_with_a_reason(url, bystander, stage):
    for seed in range(50):
        with RawClient(url) as client:
            stage(client)
            client.write(random.Random(seed).randbytes(2000))

            assert client.expect(Connection.Close).reply_code >= FRAME_ERROR
        bystander()


def test_valid_session_with_random_bytes_changed_harms_nobody(url, bystander, growth_mib):
    headers = wire.headers_property(wire.table({b"list": b"A" + wire.sized(b"t\x01V")}))
    methods = [
        Queue.Declare(queue="victim", durable=True, arguments={"x-queue-type": "classic"}),
        Queue.Bind(queue="victim", exchange="amq.topic", routing_key="a.#"),
        Basic.Qos(prefetch_count=5),
        Basic.Consume(queue="victim", consumer_tag="tag"),
    ]
    session = b"".join(wire.method_frame(1, method) for method in methods)
    session += wire.message_frames(1, Basic.Publish(0, "amq.topic", "a.b"), b"body", headers)
    session += wire.method_frame(1, Basic.Nack(0, multiple=True, requeue=False))

    for seed in range(1000):
        chance = random.Random(seed)
        mutated = bytearray(session)
        for _ in range(chance.randint(1, 3)):
            mutated[chance.randrange(len(mutated))] = chance.randrange(256)
        with RawClient(url) as client:
            assert b"INTERNAL_ERROR" not in send_and_await_hang_up(client.log_in(), mutated)

    bystander()
    assert growth_mib() < 64


def test_random_bytes_on_the_http_port_leave_it_working(broker):
    for seed in range(20):
        with RawClient(f"amqp://127.0.0.1:{broker.http_port}") as client:
            send_and_await_hang_up(client, random.Random(seed).randbytes(2000))

    assert broker.http_status("/health/ready") == 200


@pytest.mark.parametrize(
    "stall",
    [
        lambda client: None,
        lambda client: client.write(b"AMQ"),
        RawClient.greet,
        RawClient.authenticate,
    ],
    ids=["silent", "half-a-header", "greeted", "authenticated"],
)
def test_connections_that_never_finish_logging_in_are_closed(url, bystander, stall):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(RawClient(url)) for _ in range(200)]
        for client in clients:
            stall(client)
        bystander()

        for client in clients:
            client.read_until_closed()
            with pytest.raises(ConnectionError):
                client.read_frame()


def test_client_that_ignores_the_brokers_close_is_hung_up_on(raw):
    raw.call(Channel.Open(), Connection.Close)

    assert raw.read_until_closed() == b""
