"""Bad input gets an exception, or a close with a logged cause, and the broker goes on."""

import contextlib
import random
import struct
import zlib

import pytest

from support import KIB, MIB
from support import openwire as wire
from support.client import unique
from support.openwire import RawOpenWire
from support.protocols import Amqp
from support.protocols.base import Queue
from support.waiting import wait_until

UNKNOWN_CODE = 99
LIST = 12


@pytest.fixture(scope="module")
def shared_settings():
    return {"max_message_bytes": "1MiB", "login_timeout": "1s"}


@pytest.fixture
def client(shared_broker):
    """Afterwards, a connection that was there all along must still be served."""
    with (
        contextlib.closing(RawOpenWire(shared_broker)) as bystander,
        contextlib.closing(RawOpenWire(shared_broker)) as client,
    ):
        bystander.greet().log_in()
        yield client
        assert bystander.call(wire.message(unique("queue"))) is None


@pytest.fixture
def expect_close(shared_broker, client):
    """Returns the frames that came before the end."""
    address = "{}:{}".format(*client.socket.getsockname())

    def is_logged(cause):
        return any(address in it and cause in it for it in shared_broker.stderr.splitlines())

    def expect(cause):
        frames = client.read_to_end()
        wait_until(lambda: is_logged(cause), lambda: f"{cause!r} is in {shared_broker.stderr}")
        return frames

    return expect


def last_words(frames):
    code, rest = frames[-1]
    assert code == wire.CONNECTION_ERROR
    return rest.decode(errors="replace")


def nested_lists(depth):
    return struct.pack(">bi", LIST, 1) * depth + wire.NULL


def compressed_zeros(count):
    return count.to_bytes(4) + zlib.compress(bytes(count), 1)


BAD_GREETINGS = {
    "garbage": (random.Random(0).randbytes(KIB), "max_login_frame_bytes"),
    "http": (b"GET / HTTP/1.1\r\n\r\n", "max_login_frame_bytes"),
    "empty frame": (bytes(5), "malformed frame"),
    "wrong magic": (wire.greeting(magic=b"PassiveQ"), "does not begin with 'ActiveMQ'"),
    "old version": (wire.greeting(version=5), "version 5 is not supported"),
    "no greeting": (wire.login(), "malformed frame"),
    "truncated": (wire.frame(wire.WIRE_FORMAT_INFO, wire.MAGIC), "ends in the middle of a field"),
    "deep options": (wire.greeting(deep=nested_lists(1000)), "nested too deeply"),
    "oversize": (MIB.to_bytes(4) + bytes([wire.WIRE_FORMAT_INFO]), "max_login_frame_bytes"),
}


@pytest.mark.parametrize(("data", "cause"), BAD_GREETINGS.values(), ids=BAD_GREETINGS)
def test_bad_greeting_closes_the_connection(client, expect_close, data, cause):
    client.write(data)

    assert {code for code, _ in expect_close(cause)} <= {wire.WIRE_FORMAT_INFO}


def test_oversize_frame_before_the_login_is_refused_by_its_size(client, expect_close):
    client.greet().write(MIB.to_bytes(4) + bytes([wire.BYTES_MESSAGE]))

    assert "max_login_frame_bytes" in last_words(expect_close("max_login_frame_bytes"))


def test_message_before_the_login_gets_an_exception_and_a_close(client, expect_close):
    assert "expected a ConnectionInfo first" in client.greet().call(wire.message("queue"))

    expect_close("expected a ConnectionInfo first")


BAD_FRAMES = {
    "unknown command": (wire.command(UNKNOWN_CODE, wants_response=False), "command of type 99"),
    "no header": (wire.frame(wire.SESSION_INFO), "ends in the middle of a field"),
    "truncated text": (
        wire.command(wire.CONNECTION_INFO, wire.nested(wire.CONNECTION_ID, wire.text("abc")[:-1])),
        "ends in the middle of a field",
    ),
    "truncated message": (
        wire.frame(wire.BYTES_MESSAGE, wire.message("queue")[5:-1]),
        "ends in the middle of a field",
    ),
    "wrong structure": (
        wire.command(wire.SESSION_INFO, wire.nested(wire.QUEUE, wire.text("queue"))),
        "structure of type 100",
    ),
    "long name": (wire.message("q" * 5000), "longer than 4096 bytes"),
    "oversize message": ((2 * MIB).to_bytes(4) + bytes([wire.BYTES_MESSAGE]), "max_message_bytes"),
    "negative size": (b"\xff" * 4 + bytes([wire.BYTES_MESSAGE]), "max_message_bytes"),
    "oversize command": (MIB.to_bytes(4) + bytes([wire.SESSION_INFO]), "max_header_bytes"),
}


@pytest.mark.parametrize(("data", "cause"), BAD_FRAMES.values(), ids=BAD_FRAMES)
def test_frame_that_cannot_be_read_closes_the_connection(client, expect_close, data, cause):
    client.greet().log_in().write(data)

    assert cause in last_words(expect_close(cause))


def test_unknown_command_that_wants_a_response_gets_one_first(client, expect_close):
    assert "command of type 99" in client.greet().log_in().call(wire.command(UNKNOWN_CODE))

    expect_close("command of type 99")


@pytest.mark.parametrize("index", [16, -2])
@pytest.mark.parametrize("is_new", [False, True], ids=["read", "written"])
def test_index_beyond_the_cache_closes_the_connection(client, expect_close, index, is_new):
    value = wire.nested(wire.CONNECTION_ID, wire.text("id")) if is_new else b""
    cached = struct.pack(">?h", is_new, index) + value

    client.greet(CacheEnabled=True, CacheSize=16)
    client.write(wire.command(wire.CONNECTION_INFO, cached, bytes(10)))

    assert f"entry {index} of the marshalling cache" in last_words(
        expect_close("marshalling cache")
    )


def new_entry(index, value):
    return struct.pack(">?h", True, index) + value


def session_cached_at(index, name_bytes):
    session = wire.nested(wire.SESSION_ID, wire.text("s" * name_bytes), bytes(8))
    return wire.command(wire.SESSION_INFO, new_entry(index, session))


@pytest.fixture
def caching(client):
    """Logged in with a cache of no stated size, which has 16,383 entries."""
    connection = wire.nested(wire.CONNECTION_ID, wire.text(unique("ID:caching")))
    client.greet(CacheEnabled=True)
    client.write(wire.command(wire.CONNECTION_INFO, new_entry(0, connection), bytes(10)))
    assert [client.read()[0], client.read()[0]] == [wire.BROKER_INFO, wire.RESPONSE]
    return client


def test_cache_that_outgrows_its_bytes_closes_the_connection(caching, expect_close):
    for index in range(512):
        assert caching.call(session_cached_at(index, 4 * KIB)) is None

    assert "marshalling cache past" in caching.call(session_cached_at(512, 1))
    expect_close("marshalling cache past")


@pytest.mark.parametrize(("entries", "name_bytes"), [(16_383, 100), (16, 4 * KIB)])
def test_cache_holds_ordinary_ids_and_counts_none_that_is_replaced(caching, entries, name_bytes):
    for number in range(max(entries, 1024)):
        assert caching.call(session_cached_at(number % entries, name_bytes)) is None


BAD_MESSAGES = {
    "deep properties": (
        {"properties": wire.primitive_map({"a": nested_lists(10_000)})},
        "max_nesting_depth",
    ),
    "truncated properties": ({"properties": (2**31 - 1).to_bytes(4)}, "middle of a field"),
    "unknown type of property": (
        {"properties": wire.primitive_map({"a": b"\x63"})},
        "unknown type 99",
    ),
    "large properties": ({"properties": bytes(200 * KIB)}, "max_header_bytes"),
    "large body": ({"content": bytes(MIB + 1)}, "max_message_bytes"),
    "damaged compression": ({"content": b"not deflated", "compressed": True}, "is damaged"),
}


@pytest.mark.parametrize(("fields", "cause"), BAD_MESSAGES.values(), ids=BAD_MESSAGES)
def test_bad_message_gets_an_exception_and_its_connection_goes_on(client, fields, cause):
    queue = unique("queue")

    assert cause in client.greet().log_in().call(wire.message(queue, **fields))
    assert client.call(wire.message(queue)) is None


def test_zip_bomb_is_refused_without_being_held_in_memory(shared_broker, client):
    bomb = wire.message("queue", compressed_zeros(128 * MIB), compressed=True)
    peak_bytes = shared_broker.memory_bytes("VmHWM")

    assert "max_message_bytes" in client.greet().log_in().call(bomb)
    assert shared_broker.memory_bytes("VmHWM") < peak_bytes + 32 * MIB
    assert client.call(wire.message("queue", compressed_zeros(MIB), compressed=True)) is None


def test_deeply_nested_body_reaches_another_protocol_as_its_bytes(shared_broker, client):
    queue, body = unique("queue"), wire.primitive_map({"a": nested_lists(100_000)})

    assert client.greet().log_in().call(wire.message(queue, body, code=wire.MAP_MESSAGE)) is None

    with Amqp(shared_broker) as consumer:
        consumer.subscribe(Queue(queue))
        assert consumer.receive().body == body


@pytest.mark.parametrize("data", [b"", wire.greeting()], ids=["at once", "after the greeting"])
def test_silence_before_the_login_ends_at_the_timeout(client, expect_close, data):
    client.write(data)

    expect_close("login_timeout")


def test_silence_after_the_login_ends_at_the_agreed_time(client, expect_close):
    client.greet(MaxInactivityDuration=300).log_in()

    assert wire.KEEP_ALIVE_INFO in [code for code, _ in expect_close("heartbeat")]
