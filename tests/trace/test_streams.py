"""A record's trace: in a stream, and inside a Kafka batch."""

import os

import pytest

from support import MIB
from support.api import Api
from support.client import Consumer, connect, unique
from support.features import await_message, publish, queue_with, store
from support.kafka_wire import Record, Wire, checked
from support.traces import event, only, story, traced
from support.waiting import wait_until

COMPACTED = {"cleanup.policy": "compact", "segment.bytes": 1, "min.cleanable.dirty.ratio": 0}


@pytest.fixture
def broker(shared_broker):
    return shared_broker


@pytest.fixture
def kafka(broker):
    with Wire(broker) as kafka:
        yield kafka


@pytest.fixture
def name():
    return unique("payment")


def named(name, key=None, header="message-id"):
    return Record(b"x", key, [(header, name.encode())])


def test_a_message_stays_stored_whoever_reads_it(api, url, channel, name):
    stream = queue_with(channel, queue_type="stream")
    publish(channel, stream, "first")
    publish(channel, stream, "transient", message_id=name)
    with connect(url) as connection:
        reading = connection.channel()
        reader = Consumer(reading, stream, arguments={"x-stream-offset": 1})
        reading.basic_ack(reader.next().tag)
        Consumer(reading, stream, arguments={"x-stream-offset": 1}).next()

    message = only(api, name)

    assert story(api, name) == ("published stored", "stored")
    assert message["summary"].startswith(f"Kept in stream '{stream}'")
    assert "at offset 1 of partition 0" in event(message, "stored")["text"]
    listed = api.get("queues", "/", stream, "messages")["items"][1]
    assert only(api, listed["trace_id"]) == message


def test_each_way_out_of_a_stream_is_told(api, channel):
    streams = {
        "expired": queue_with(channel, queue_type="stream", max_age=1),
        "dropped": queue_with(channel, queue_type="stream", max_length_bytes=1),
        "compacted": queue_with(
            channel, queue_type="stream", compact=True, stream_max_segment_size_bytes=1
        ),
    }
    for stream in streams.values():
        store(channel, stream, "old", message_id=stream, group="key")
        store(channel, stream, "new", group="key")

    for end, stream in streams.items():
        wait_until(lambda: api.get("ledger", "/", stream)[end], f"it is {end}")  # noqa: B023
        assert story(api, stream) == (f"published stored {end}", end)
        assert f"stream '{stream}'" in only(api, stream)["summary"]


def test_a_message_past_its_own_ttl_is_expired_though_it_keeps_its_offset(api, channel, name):
    store(channel, queue_with(channel, queue_type="stream"), "x", message_id=name, ttl=1)

    wait_until(lambda: only(api, name)["state"] != "stored", "it expires")

    assert story(api, name) == ("published stored expired", "expired")


@pytest.mark.parametrize("header", ["message-id", "correlation-id", "ce_id", None])
def test_a_record_is_found_in_a_compressed_batch(api, kafka, name, header):
    topic = kafka.new_topic(partitions=2)
    record = named(name, header=header) if header else Record(b"x", name.encode())
    kafka.append(topic, b"earlier", partition=1)
    kafka.append(topic, named(f"{name}0"), record, name.encode(), partition=1, codec="gzip")

    message = only(api, name)

    assert story(api, name) == ("published stored", "stored")
    assert event(message, "published")["client"]["protocol"] == "Kafka"
    assert event(message, "published")["text"].endswith("in a batch of 3.")
    assert "at offset 2 of partition 1" in event(message, "stored")["text"]


def test_a_record_is_found_at_the_end_of_a_batch_that_is_written_in_parts(api, kafka, name):
    topic = kafka.new_topic({"max.message.bytes": 8 * MIB})
    kafka.append(topic, os.urandom(3 * MIB), named(name), named(name))

    assert "that match: 2." in event(only(api, name), "published")["text"]


def test_only_its_own_forwarded_copy_is_followed(api, kafka, channel, queue, name):
    channel.queue_bind(queue, "amq.direct", queue)
    topic = kafka.new_topic({"waybill.exchange": "amq.direct", "waybill.routing.key": queue})
    kafka.append(topic, named(name), named(f"{name}-other"))
    await_message(channel, queue, auto_ack=True)

    wait_until(lambda: api.get("queues", "/", queue)["messages"], "the other is forwarded")

    assert story(api, name) == ("published stored forwarded delivered", "stored")
    assert story(api, f"{name}-other") == ("published stored forwarded", "waiting")
    [copy] = api.get("queues", "/", queue, "messages")["items"]
    assert only(api, copy["trace_id"])["message_id"] == f"{name}-other"


def test_a_kafka_transaction_decides_what_its_records_are(api, kafka, name):
    topic, writer = kafka.new_topic(), kafka.new_writer(unique("writer"))
    for commit in (False, True):
        kafka.append(topic, named(name), writer=writer)
        assert traced(api, name)[-1]["state"] == "uncommitted"
        writer = kafka.conclude(writer, commit=commit)

    assert [message["state"] for message in traced(api, name)] == ["rolled back", "stored"]


def test_deleting_records_ends_only_those_before_the_offset(api, kafka, name):
    topic = kafka.new_topic()
    kafka.append(topic, named(name), named(f"{name}-kept"))

    checked(kafka.delete_records(topic, 1))

    assert story(api, name) == ("published stored purged", "purged")
    assert story(api, f"{name}-kept") == ("published stored", "stored")


def test_compaction_parts_the_records_of_a_batch_also_across_a_restart(new_broker):
    broker = new_broker().start()
    api = Api(broker)
    with Wire(broker) as kafka:
        topic = kafka.new_topic(COMPACTED)
        kafka.append(topic, named("old", b"a"), named("kept", b"b"), named("new", b"a"))
    wait_until(lambda: api.get("ledger", "/", topic)["compacted"], "it is compacted")

    broker.stop()
    broker.start()

    assert story(api, "old") == ("published stored compacted", "compacted")
    assert story(api, "kept") == ("published stored restart", "stored")
