"""Bad input gets an error code or a logged close, and takes no memory that was not sent."""

import gzip
import sys
from pathlib import Path

import lz4.frame
import pytest
import zstandard

from kafka_protocol.batches import (
    ATTRIBUTES,
    GOOD,
    LAST_DELTA,
    LENGTH,
    MAGIC,
    RECORDS,
    changed,
    holding,
    record,
    sealed,
    varint,
)
from kafka_protocol.samples import REQUESTS, Samples
from support import GIB, KIB, MIB
from support.kafka_wire import (
    CODECS,
    OK,
    TOPIC_RESOURCE,
    Record,
    batch,
    checked,
    encode,
    error_of,
    fetch_fields,
    framed,
    records_in,
)
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")

INVALID = "INVALID_RECORD"
HUGE = 2**31 - 1
ALLOWED_GROWTH_BYTES = 48 * MIB


@pytest.fixture(scope="module")
def shared_settings():
    return {"kafka_max_inflated_bytes": "4MiB"}


@pytest.fixture(autouse=True)
def broker_stays_small_and_serves(broker, wire, topic):
    wire.append(topic, b"before")
    # The kernel then counts the peak anew.
    Path(f"/proc/{broker.process.pid}/clear_refs").write_text("5")
    before_bytes = broker.memory_bytes("VmHWM")
    yield
    assert broker.memory_bytes("VmHWM") - before_bytes < ALLOWED_GROWTH_BYTES
    assert wire.append(topic, b"after") == 1


BAD_BATCHES = {
    "null": (None, INVALID),
    "cut in its header": (GOOD[:40], INVALID),
    "cut in its record": (GOOD[:-1], INVALID),
    "two in one": (GOOD + GOOD, INVALID),
    "lying length": (changed(GOOD, LENGTH, HUGE.to_bytes(4)), INVALID),
    "flipped bit": (GOOD[:-2] + b"?\0", "CORRUPT_MESSAGE"),
    "old format": (changed(GOOD, MAGIC, b"\1"), "UNSUPPORTED_FOR_MESSAGE_FORMAT"),
    "unknown codec": (sealed(changed(GOOD, ATTRIBUTES, b"\0\7")), "UNSUPPORTED_COMPRESSION_TYPE"),
    "control batch": (sealed(changed(GOOD, ATTRIBUTES, b"\0\x20")), INVALID),
    "transaction of nobody": (sealed(changed(GOOD, ATTRIBUTES, b"\0\x10")), INVALID),
    "lying last offset": (sealed(changed(GOOD, LAST_DELTA, HUGE.to_bytes(4))), INVALID),
    "no records": (holding(b"", count=0), INVALID),
    "lying count": (holding(GOOD[RECORDS:], count=HUGE), INVALID),
    "repeated offset": (holding(GOOD[RECORDS:] * 2, count=2), INVALID),
    "uncounted record": (holding(GOOD[RECORDS:] * 2), INVALID),
    "lying record": (holding(varint(HUGE) + bytes(9)), "MESSAGE_SIZE_TOO_LARGE"),
    "lying key": (holding(record(HUGE, b"key")), INVALID),
    "negative value": (holding(record(-1, -2, 0)), INVALID),
    "lying header count": (holding(record(-1, -1, HUGE)), INVALID),
    "nameless header": (holding(record(-1, -1, 1, -1, -1)), INVALID),
    "endless varint": (holding(b"\xff" * 99), INVALID),
    **{f"not {codec}": (holding(b"\x7fnoise" * 9, codec=codec), INVALID) for codec in CODECS[1:]},
}


@pytest.mark.parametrize("name", BAD_BATCHES)
def test_bad_batch_is_refused_and_the_connection_goes_on(wire, topic, name):
    records, error = BAD_BATCHES[name]

    assert error_of(wire.offer(topic, records)) == error


def bomb(codec, front):
    """Many zeros follow the front. Snappy cannot shrink them enough, so it only claims 1 GiB."""
    match codec:
        case "gzip":
            return gzip.compress(front + bytes(64 * MIB))
        case "lz4":
            return lz4.frame.compress(
                front + bytes(64 * MIB), block_size=lz4.frame.BLOCKSIZE_MAX4MB
            )
        case "zstd":
            return zstandard.compress(front) + zstandard.compress(bytes(MIB)) * 1024
    return b"\x80\x80\x80\x80\x04" + bytes([(len(front) - 1) << 2]) + front


def many_small_records():
    values = [Record(bytes(64 * KIB), timestamp=0)] * 80
    return batch(*values, codec="zstd")


def zstd_with_a_window_of_1_gib():
    last_raw_block = (len(GOOD[RECORDS:]) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\0" + bytes([20 << 3]) + last_raw_block + GOOD[RECORDS:]


@pytest.mark.parametrize("codec", CODECS[1:])
@pytest.mark.parametrize("front", [varint(GIB), GOOD[RECORDS:]], ids=["inside", "after"])
def test_decompression_bomb_in_or_after_a_record_is_refused(wire, topic, codec, front):
    refused = wire.offer(topic, holding(bomb(codec, front), codec=codec))

    assert error_of(refused) in ("MESSAGE_SIZE_TOO_LARGE", INVALID)
    assert refused.error_message


def test_bomb_of_many_records_or_a_huge_window_is_refused(wire, topic):
    assert "kafka_max_inflated_bytes" in wire.offer(topic, many_small_records()).error_message
    assert (
        error_of(wire.offer(topic, holding(zstd_with_a_window_of_1_gib(), codec="zstd"))) == INVALID
    )


def head(api, version):
    """Of a request whose version is not flexible."""
    return encode(api, version)[:15]


BAD_FRAMES = {
    "empty": (framed(b""), "shorter than its header"),
    "negative size": (b"\xff\xff\xff\xff" + head("Metadata", 1), "too large"),
    "huge size": (HUGE.to_bytes(4) + head("Produce", 7), "max_message_bytes"),
    "http": (b"GET / HTTP/1.1\r\n\r\n", "not Kafka"),
    "lying client id": (framed(head("Metadata", 1)[:8] + b"\x7f\xff"), "header of a request"),
    "lying count": (framed(head("Metadata", 1) + HUGE.to_bytes(4)), "Metadata (version 1)"),
    "lying compact count": (
        framed(head("Metadata", 12) + b"\0\xff\xff\xff\xff\x07"),
        "Metadata (version 12)",
    ),
    "lying tags": (framed(head("Fetch", 12) + b"\xff\xff\xff\xff\x07"), "Fetch (version 12)"),
    "lying string": (framed(head("Heartbeat", 0) + b"\x7f\xffgroup"), "Heartbeat (version 0)"),
    "not UTF-8": (
        framed(head("DeleteGroups", 0) + b"\0\0\0\1\0\1\xff"),
        "DeleteGroups (version 0)",
    ),
}


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_bad_frame_closes_its_connection_and_the_log_says_why(broker, topic, new_wire, name):
    (frame, complaint), client, logged = BAD_FRAMES[name], new_wire(), len(broker.stderr)
    client.describe(topic)

    client.socket.sendall(frame)

    assert client.is_closed()
    wait_until(lambda: complaint in broker.stderr[logged:], f"the log says {complaint!r}")


def test_every_request_that_is_cut_short_closes_its_connection(wire, new_wire):
    samples = Samples(wire)
    samples.member = {"group_id": "group", "member_id": "member", "generation_id": 1}
    for api in set(REQUESTS) - {"DescribeGroups"}:
        request = encode(api, **getattr(samples, api)())
        with new_wire() as client:
            client.socket.sendall(framed(request[: (len(request) + 15) // 2]))
            assert client.is_closed(), api


def test_sizes_that_are_only_announced_take_no_memory(topic, new_wire):
    for client in [new_wire() for _ in range(50)]:
        client.describe(topic)
        client.socket.sendall((16 * MIB).to_bytes(4) + head("Produce", 7))

    assert error_of(new_wire().describe(topic)) == OK


def test_large_request_needs_a_login_first(broker, new_wire):
    client = new_wire()

    client.socket.sendall(MIB.to_bytes(4) + head("SaslAuthenticate", 1))

    assert client.is_closed()
    wait_until(lambda: "max_login_frame_bytes" in broker.stderr, "the log says why")


@pytest.fixture
def large_topic(wire, channel):
    topic = wire.new_topic()
    channel.basic_publish("", topic, bytes(MIB))
    return topic


def test_client_that_never_reads_is_sent_no_more(wire, new_wire, large_topic):
    deaf = new_wire()

    for _ in range(300):
        deaf.send("Fetch", **fetch_fields(large_topic))

    for _ in range(100):
        wire.describe(large_topic)
    assert len(records_in(deaf.read().responses[0].partitions[0])) == 1


def test_producer_that_never_reads_is_no_longer_heard(new_wire):
    deaf, partitions = new_wire(), [{"index": -1, "records": None}] * 1000
    request = framed(
        encode("Produce", acks=1, topic_data=[{"name": "t", "partition_data": partitions}])
    )
    deaf.socket.settimeout(1)

    def send_for_long():
        for _ in range(64 * MIB // len(request)):
            deaf.socket.sendall(request)

    with pytest.raises(TimeoutError):
        send_for_long()


def test_naming_a_partition_many_times_does_not_multiply_its_records(new_wire, large_topic):
    fields = fetch_fields(large_topic, max_bytes=HUGE, limit=HUGE)
    fields["topics"][0]["partitions"] *= 300
    client = new_wire()

    partitions = client.call("Fetch", **fields).responses[0].partitions

    assert 0 < sum(len(partition.records or b"") for partition in partitions) < 64 * MIB


def repeating_requests(topic, group, count):
    resource = {"resource_type": TOPIC_RESOURCE, "resource_name": topic, "configuration_keys": None}
    new_topic = {"name": "new", "num_partitions": 1, "replication_factor": 1}
    reassignment = {"name": "!" * 200, "partitions": [{"partition_index": 0}] * count}
    partitions = [{"name": topic, "partition_indexes": [0] * count}]
    return {
        "Metadata": {"topics": [{"name": topic}] * count},
        "DescribeTopicPartitions": {"topics": [{"name": topic}] * count, "cursor": None},
        "DescribeConfigs": {"resources": [resource] * count},
        "CreateTopics": {"topics": [new_topic] * count, "validate_only": True},
        "OffsetFetch": {"group_id": group, "topics": partitions},
        "AlterPartitionReassignments": {"topics": [reassignment]},
    }


@pytest.mark.parametrize("api", repeating_requests("", "", 0))
def test_naming_something_many_times_does_not_multiply_the_answer(wire, new_wire, group, api):
    topic, client = wire.new_topic(partitions=100), new_wire()
    checked(wire.commit_offset(group, topic, 0, "x" * 4096))

    client.send(api, **repeating_requests(topic, group, 5000)[api])

    assert len(client.read_frame()) < MIB
