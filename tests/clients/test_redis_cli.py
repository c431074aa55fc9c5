"""redis-cli, in RESP2 and RESP3."""

import pytest

from support.broker import LOOPBACK
from support.programs import output_of
from support.protocols import Mqtt3
from support.protocols.base import Topic
from support.waiting import PATIENCE_SECONDS


@pytest.fixture(params=[[], ["-3"]], ids=["resp2", "resp3"])
def cli(request, spawn, broker):
    address = ["-h", LOOPBACK, "-p", broker.redis_port]
    return lambda *words: spawn("redis-cli", *address, *request.param, *words)


def next_lines(process, count):
    return [process.stdout.readline().decode().strip() for _ in range(count)]


@pytest.mark.parametrize(
    ("subscribe", "name", "publish", "announcement"),
    [
        ("subscribe", "news/uk", "publish", ["message"]),
        ("psubscribe", "news/*", "publish", ["pmessage", "news/*"]),
        ("ssubscribe", "news/uk", "spublish", ["smessage"]),
    ],
    ids=["channel", "pattern", "shard"],
)
def test_subscriber_gets_what_is_published(cli, subscribe, name, publish, announcement):
    subscriber = cli(subscribe, name)
    assert next_lines(subscriber, 3) == [subscribe, name, "1"]

    assert output_of(cli(publish, "news/uk", "rain again")) == b"1\n"

    expected = [*announcement, "news/uk", "rain again"]
    assert next_lines(subscriber, len(expected)) == expected


def test_subscriptions_can_be_listed(cli):
    assert next_lines(cli("subscribe", "news"), 3) == ["subscribe", "news", "1"]

    assert output_of(cli("pubsub", "channels")) == b"news\n"
    assert output_of(cli("pubsub", "numsub", "news", "sport")) == b"news\n1\nsport\n0\n"


def test_binary_input_reaches_another_protocol(cli, broker):
    with Mqtt3(broker) as subscriber:
        subscriber.subscribe(Topic("raw"))

        output_of(cli("-x", "publish", "raw"), bytes(range(256)))

        assert subscriber.receive().body == bytes(range(256))


def test_commands_are_read_from_standard_input(cli):
    assert output_of(cli(), b"ping\necho hello\npublish nobody x\n") == b"PONG\nhello\n0\n"


def test_login_with_a_user_and_a_password(cli):
    assert output_of(cli("--user", "guest", "--pass", "guest", "--no-auth-warning", "ping")) == (
        b"PONG\n"
    )


def test_key_command_is_told_that_this_is_a_message_broker(cli):
    stdout, _ = cli("set", "key", "value").communicate(timeout=PATIENCE_SECONDS)

    assert b"message broker" in stdout
