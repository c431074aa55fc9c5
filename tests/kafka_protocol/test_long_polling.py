"""A fetch waits for records, and for no longer than it must."""

import pytest

from support import KIB
from support.client import unique
from support.features import HOUR, SOON, takes_at_least
from support.kafka_wire import checked, error_of, fetch_fields, records_in
from support.waiting import wait_until


@pytest.fixture
def poll(wire, new_wire, topic):
    """Begins a fetch that would wait for an hour, and returns what awaits its answer."""

    def poll(**options):
        poller = new_wire()
        poller.describe(topic)
        poller.send("Fetch", **fetch_fields(topic, max_wait_ms=HOUR, **{"min_bytes": 1} | options))
        wire.describe(topic)
        return lambda: poller.read().responses[0].partitions[0]

    return poll


def values_in(partition):
    return [record.value for record in records_in(checked(partition))]


def test_fetch_ends_empty_when_its_time_is_up(wire, topic):
    with takes_at_least(SOON):
        assert values_in(wire.fetch(topic, max_wait_ms=SOON, min_bytes=1)) == []


def test_record_wakes_every_fetch(wire, topic, poll):
    answers = [poll() for _ in range(3)]

    wire.append(topic, b"news")

    assert [values_in(answer()) for answer in answers] == [[b"news"]] * 3


def test_message_of_another_protocol_wakes_a_fetch(channel, topic, poll):
    answer = poll()

    channel.basic_publish("", topic, b"news")

    assert values_in(answer()) == [b"news"]


def test_fetch_waits_for_its_least_bytes(wire, topic, poll):
    answer = poll(min_bytes=KIB)

    wire.append(topic, b"small")
    wire.append(topic, bytes(KIB))

    assert values_in(answer()) == [b"small", bytes(KIB)]


def test_too_few_bytes_are_given_when_the_time_is_up(wire, topic):
    wire.append(topic, b"small")

    with takes_at_least(SOON):
        assert values_in(wire.fetch(topic, max_wait_ms=SOON, min_bytes=KIB)) == [b"small"]


def test_commit_wakes_a_fetch_that_reads_only_what_is_committed(wire, topic, poll):
    writer, answer = wire.new_writer(unique("transactor")), poll(committed=True)
    wire.append(topic, b"news", writer=writer)

    wire.conclude(writer, commit=True)

    assert values_in(answer()) == [b"news"]


def test_error_is_not_waited_for(poll):
    assert error_of(poll(offset=1)()) == "OFFSET_OUT_OF_RANGE"


def test_deleting_the_topic_ends_a_fetch(wire, topic, poll):
    answer = poll()

    checked(wire.call("DeleteTopics", topics=[{"name": topic}]).responses[0])

    assert error_of(answer()) == "UNKNOWN_TOPIC_OR_PARTITION"


@pytest.mark.parametrize("fetches", [1, 2])
def test_client_that_leaves_amid_a_fetch_is_forgotten(api, topic, new_wire, fetches):
    def ports():
        return {connection["peer_port"] for connection in api.get("connections")}

    poller = new_wire()
    port = poller.socket.getsockname()[1]
    for _ in range(fetches):
        poller.send("Fetch", **fetch_fields(topic, max_wait_ms=HOUR, min_bytes=1))
    wait_until(lambda: port in ports(), "the connection is listed")

    poller.close()

    wait_until(lambda: port not in ports(), "the connection is gone")
