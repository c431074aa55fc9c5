"""What is produced is fetched as it was, at dense offsets."""

import kafka
import pytest

from support import KIB
from support.client import unique
from support.kafka_wire import (
    CODECS,
    EARLIEST,
    HIGHEST_TIMESTAMP,
    PATIENCE_MILLIS,
    Record,
    batch,
    batches_in,
    checked,
    error_of,
    fetch_fields,
    now_millis,
    produce_fields,
    records_in,
)
from support.waiting import PATIENCE_SECONDS

COMPRESSIBLE = [b"%d" % number * 200 for number in range(10)]
# The broker sets a batch's offset and its leader's epoch, which the checksum leaves out.
PLACED_BYTES = 16
AWKWARD = [
    Record(
        b"value", b"key", (("a", b"1"), ("a", b"2"), ("null", None), ("", b"")), 1_500_000_000_000
    ),
    Record(None, b"\0\xff", (("größe", b"\xff"),), 0),
    Record(b"", b"", (), 2**53),
    Record(None, None, (), 7),
]


def test_keys_headers_timestamps_and_nulls_survive_a_stop_and_a_kill(broker, wire, topic, crash):
    for codec in CODECS:
        wire.append(topic, *AWKWARD, codec=codec)
    wire.close()

    broker.stop()
    broker.start()
    records = crash().records(topic)

    assert [record.offset for record in records] == list(range(len(CODECS) * len(AWKWARD)))
    found = [(it.value, it.key, tuple(it.headers), it.timestamp) for it in records]
    assert found == AWKWARD * len(CODECS)


@pytest.mark.parametrize("codec", CODECS)
def test_batch_leaves_as_it_came(wire, topic, new_consumer, codec):
    sent = batch(*COMPRESSIBLE, codec=codec)
    checked(wire.offer(topic, sent))

    assert bytes(wire.fetch(topic).records)[PLACED_BYTES:] == sent[PLACED_BYTES:]
    assert new_consumer().read(topic).values(len(COMPRESSIBLE)) == COMPRESSIBLE


@pytest.mark.parametrize("codec", CODECS)
def test_librdkafka_compresses_as_it_is_told(wire, topic, new_producer, codec):
    new_producer(compression_type=codec).send(topic, *COMPRESSIBLE)

    fetched = wire.fetch(topic)
    assert {each.compression_type for each in batches_in(fetched)} == {CODECS.index(codec)}
    assert [record.value for record in records_in(fetched)] == COMPRESSIBLE


def test_kafka_python_produces_to_a_new_topic_and_consumes_it(broker, closing, group):
    address, topic = f"{broker.host}:{broker.kafka_port}", unique("topic")
    producer = closing(kafka.KafkaProducer(bootstrap_servers=address))
    producer.send(topic, b"value", b"key", [("a", b"1")]).get(PATIENCE_SECONDS)

    options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": PATIENCE_MILLIS}
    consumer = kafka.KafkaConsumer(topic, bootstrap_servers=address, group_id=group, **options)

    record = next(closing(consumer))
    assert (record.value, record.key, record.headers) == (b"value", b"key", [("a", b"1")])


def test_zstd_is_kept_from_clients_that_are_too_old_for_it(wire, topic):
    refused = wire.produce(topic, *COMPRESSIBLE, codec="zstd", version=6)
    wire.append(topic, *COMPRESSIBLE, codec="zstd", version=7)

    assert error_of(refused) == error_of(wire.fetch(topic, version=9))
    assert error_of(refused) == "UNSUPPORTED_COMPRESSION_TYPE"


def test_each_partition_counts_its_own_offsets(wire):
    topic = wire.new_topic(partitions=2)

    firsts = [wire.append(topic, b"a", b"b", partition=number) for number in (0, 1, 1, 0, 0)]

    assert firsts == [0, 0, 2, 2, 4]
    for missing in (2, -1):
        assert error_of(wire.produce(topic, b"", partition=missing)) == "UNKNOWN_TOPIC_OR_PARTITION"
        assert error_of(wire.fetch(topic, partition=missing)) == "UNKNOWN_TOPIC_OR_PARTITION"


def test_pipelined_requests_are_answered_in_order(wire, topic):
    for number in range(30):
        name, acks = "missing" if number % 3 == 2 else topic, (-1, 1)[number % 2]
        wire.send("Produce", **produce_fields(name, batch(b"%d" % number), acks=acks))
    wire.send("Fetch", **fetch_fields(topic))

    offsets = [wire.read().responses[0].partition_responses[0].base_offset for _ in range(30)]

    assert offsets == [it for pair in range(10) for it in (2 * pair, 2 * pair + 1, -1)]
    assert wire.read().responses[0].partitions[0].high_watermark == 20


def test_acks_0_gets_no_answer_and_a_refusal_closes_the_connection(wire, topic):
    wire.send("Produce", **produce_fields(topic, batch(b"unanswered"), acks=0))
    assert wire.append(topic, b"answered") == 1
    assert error_of(wire.offer(topic, batch(b""), acks=2)) == "INVALID_REQUIRED_ACKS"

    wire.send("Produce", **produce_fields("missing", batch(b""), acks=0))

    assert wire.is_closed()


def test_fetch_beyond_either_end_is_out_of_range(wire, topic):
    wire.append(topic, b"a", b"b", b"c")
    checked(wire.delete_records(topic, 1))

    codes = [error_of(wire.fetch(topic, offset)) for offset in (-1, 0, 1, 3, 4)]

    assert [code == "OFFSET_OUT_OF_RANGE" for code in codes] == [True, True, False, False, True]


def test_fetch_keeps_to_its_limits_but_never_gets_stuck(wire):
    topic = wire.new_topic(partitions=2)
    for partition in (0, 1) * 5:
        wire.append(topic, bytes(10 * KIB), partition=partition)
    both = fetch_fields(topic, max_bytes=1)
    both["topics"][0]["partitions"].append({"partition": 1, "partition_max_bytes": 99 * KIB})

    assert len(records_in(wire.fetch(topic, limit=1))) == 1
    assert len(records_in(wire.fetch(topic, limit=25 * KIB))) == 2
    assert len(records_in(wire.fetch(topic, max_bytes=35 * KIB))) == 3
    partitions = wire.call("Fetch", **both).responses[0].partitions
    assert sorted(len(records_in(partition)) for partition in partitions) == [0, 1]


def test_time_lookup_finds_the_first_record_that_is_not_older(wire, topic):
    for times in [(100, 300, 200), (150,), (500, 400)]:
        wire.append(topic, *[Record(bytes(99), timestamp=it) for it in times], codec="gzip")

    found = [wire.look_up(topic, it) for it in (0, 101, 300, 301, HIGHEST_TIMESTAMP)]

    expected = [(0, 100), (1, 300), (1, 300), (4, 500), (4, 500)]
    assert [(it.offset, it.timestamp) for it in found] == expected
    assert (wire.offset(topic, EARLIEST), wire.offset(topic)) == (0, 6)
    checked(wire.delete_records(topic, 2))
    assert (wire.offset(topic, 0), wire.offset(topic, 201)) == (2, 4)


def test_log_append_time_replaces_the_producers_timestamps(wire, new_consumer):
    topic, before = wire.new_topic({"message.timestamp.type": "LogAppendTime"}), now_millis()

    answer = wire.produce(topic, *[Record(bytes(99), timestamp=it) for it in (5, 6)], codec="lz4")

    assert before - 1000 <= answer.log_append_time_ms <= now_millis() + 1000
    records = new_consumer(check_crcs=True).read(topic).take(2)
    assert [record.timestamp() for record in records] == [(2, answer.log_append_time_ms)] * 2
    assert wire.offset(topic, 7) == 0
