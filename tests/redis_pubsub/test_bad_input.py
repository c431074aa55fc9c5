"""Input past a limit, or meant for something else, is refused by name and harms nobody."""

import pytest

from support import MIB
from support.resp import RawRedis, array, connect, hear, listen

PUBLISH = b"*3\r\n$7\r\nPUBLISH\r\n"


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (PUBLISH + b"$1\r\na\r\n$134217729\r\n", "max_message_bytes"),
        (PUBLISH + b"$131073\r\n", "max_header_bytes"),
        (b"*2\r\n$4\r\nECHO\r\n$9223372036854775807\r\n", "max_header_bytes"),
        (b"*9223372036854775807\r\n", "max_message_bytes"),
        (b"x" * 140_000, "max_header_bytes"),
        (b"*" + b"1" * 30, "invalid multibulk length"),
        (b"*1\r\n$4\r\nPINGPONG", "expected CRLF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_comes_at_once_and_closes_only_that_connection(shared_broker, data, complaint):
    with connect(shared_broker) as client, RawRedis(shared_broker.redis_port) as raw:
        subscriber = listen(client, subscribe=["bystander"])
        answer = raw.send(data).until_closed().decode()

        assert answer.startswith("-ERR Protocol error: ")
        assert complaint in answer
        client.publish("bystander", "x")
        assert hear(subscriber, 1) == [("message", "bystander", "x")]


@pytest.mark.parametrize(
    "data",
    [PUBLISH + b"$1\r\na\r\n$70000\r\n", b"*10000\r\n", b"x" * 70_000],
    ids=["bulk", "array", "line"],
)
def test_little_is_read_before_a_login(new_broker, data):
    broker = new_broker(allow_guest="false", user="ann", password="secret").start()
    with RawRedis(broker.redis_port) as raw:
        assert b"max_login_frame_bytes" in raw.send(data).until_closed()


def test_first_command_of_a_guest_may_be_larger_than_the_memory_budget(new_broker):
    broker = new_broker(memory_budget_bytes="16MiB").start()
    with RawRedis(broker.redis_port) as raw:
        raw.send(array("PUBLISH", "a", bytes(20 * MIB))).expect(b":0\r\n")


def test_names_have_limits_and_the_connection_goes_on(raw):
    longest = "x" * 65_535

    for words in (["PUBLISH", longest + "x", "x"], ["SUBSCRIBE", "a", longest + "x"]):
        assert "the limit is 65535" in raw.send(array(*words)).line()
    for words in (["PSUBSCRIBE"], ["PUBSUB", "CHANNELS"], ["CLIENT", "SETNAME"]):
        complaint = raw.send(array(*words, "*" * 1025)).line()
        assert "1024 bytes" in complaint
        assert "x-filter-syntax" not in complaint
    raw.send(array("PUBLISH", longest, "x")).expect(b":0\r\n")
    raw.send(array("SUBSCRIBE", longest)).expect(array("subscribe", longest, 1))


def test_subscribing_stops_at_the_limit_and_keeps_what_was_confirmed(new_broker):
    broker = new_broker(max_bindings=1).start()
    with RawRedis(broker.redis_port) as raw, connect(broker) as client:
        raw.send("SUBSCRIBE a b c").expect(array("subscribe", "a", 1))

        assert "max_bindings" in raw.line()
        assert (client.publish("b", "x"), client.publish("a", "x")) == (0, 1)
        raw.expect(array("message", "a", "x"))


def test_connection_past_the_limit_is_told_the_setting(new_broker):
    broker = new_broker(max_connections_per_user=1).start()
    with RawRedis(broker.redis_port) as first, RawRedis(broker.redis_port) as second:
        first.send("PING").expect(b"+PONG\r\n")

        assert b"max_connections_per_user" in second.send("PING").until_closed()


@pytest.mark.parametrize("start", ["POST / HTTP/1.1", "INFO / HTTP/1.1\r\nHost: localhost"])
def test_web_page_cannot_publish(broker, raw, start):
    with connect(broker) as client:
        subscriber = listen(client, subscribe=["a"])
        raw.send(f"{start}\r\n\r\nPUBLISH a forged").until_closed()
        client.publish("a", "real")

        assert hear(subscriber, 1) == [("message", "a", "real")]
    assert "HTTP request" in broker.stderr


@pytest.mark.parametrize(
    "start",
    [b"PROXY TCP4 192.0.2.7 192.0.2.8 1 6379\r", b"\x16\x03\x01\x02\0\x01", b"GET / HTTP/1.0\r"],
    ids=["proxy", "tls", "http"],
)
def test_another_protocol_is_not_read_on(broker, raw, start):
    with connect(broker) as client:
        subscriber = listen(client, subscribe=["a"])
        assert b"the first line" in raw.send(start + b"\nPUBLISH a forged\n").until_closed()
        client.publish("a", "real")

        assert hear(subscriber, 1) == [("message", "a", "real")]


def test_unknown_line_after_a_command_is_only_refused(raw):
    raw.send("PING\r\nSET a b").expect(b"+PONG\r\n")

    assert "unknown command" in raw.line()
    raw.send("PING").expect(b"+PONG\r\n")


def test_clients_words_cannot_forge_a_reply(raw):
    assert r"'a\r\n+OK'" in raw.send(array("a\r\n+OK")).line()
    raw.send("PING").expect(b"+PONG\r\n")


def test_long_replies_to_short_commands_wait_for_their_reader(broker, raw):
    count, before = 5000, broker.memory_bytes("VmHWM")
    reply = raw.send("COMMAND\r\nECHO end").input
    size = sum(map(len, iter(reply.readline, b"end\r\n"))) - len(b"$3\r\n")

    assert len(raw.send(b"COMMAND\n" * count + b"QUIT\n").until_closed()) == count * size + 5
    assert broker.memory_bytes("VmHWM") - before < count * size / 2


def test_copies_for_many_patterns_wait_for_their_reader(broker, raw):
    patterns = [f"[a{number}]" for number in range(500)]
    payloads = [b"%d" % number * 10_000 for number in range(10)]
    raw.send(array("PSUBSCRIBE", *patterns))
    raw.expect(b"".join(array("psubscribe", it, count) for count, it in enumerate(patterns, 1)))
    before = broker.memory_bytes("VmHWM")
    with connect(broker) as client:
        assert all(client.publish("a", payload) == len(patterns) for payload in payloads)

    raw.send("PUNSUBSCRIBE [a0]")
    for payload in payloads:
        # Each has nine lines.
        copies = {b"".join(raw.input.readline() for _ in range(9)) for _ in patterns}
        assert copies == {array("pmessage", pattern, "a", payload) for pattern in patterns}
    raw.expect(array("punsubscribe", "[a0]", len(patterns) - 1))
    assert broker.memory_bytes("VmHWM") - before < 10 * MIB


def test_long_unsubscribe_waits_for_its_reader(broker, raw):
    count, reply = 700_000, array("unsubscribe", "", 0)
    raw.send("PING").expect(b"+PONG\r\n")
    before = broker.memory_bytes("VmHWM")
    raw.send(b"*%d\r\n$11\r\nUNSUBSCRIBE\r\n" % (count + 1) + b"$0\r\n\r\n" * count)
    raw.expect(reply)
    with RawRedis(broker.redis_port) as other:
        # Each of these lets one slice through, if there is a reader for it.
        for _ in range(count // 512):
            other.send("PUBSUB NUMPAT").expect(b":0\r\n")
    # The command's own words take two thirds of this, so there is no room for the replies too.
    assert broker.memory_bytes("VmHWM") - before < count * len(reply)

    raw.expect(reply * (count - 1))
    raw.send("PING").expect(b"+PONG\r\n")
