"""What is too large, too many or too much for the disk is refused, and the client goes on."""

import pytest

from kafka_protocol.samples import join_fields
from support import KIB
from support.client import unique
from support.kafka_wire import OK, Record, Wire, checked, error_of

TOO_LARGE = "MESSAGE_SIZE_TOO_LARGE"


@pytest.fixture(scope="module")
def shared_settings():
    return {
        "max_message_bytes": "64KiB",
        "max_header_bytes": "8KiB",
        "kafka_max_inflated_bytes": "256KiB",
    }


@pytest.mark.parametrize(
    ("records", "codec", "limit"),
    [
        ([bytes(40 * KIB)] * 2, "none", "max_message_bytes"),
        ([bytes(65 * KIB)], "gzip", "max_message_bytes"),
        ([bytes(60 * KIB)] * 5, "zstd", "kafka_max_inflated_bytes"),
        ([Record(b"", bytes(9 * KIB))], "none", "max_header_bytes"),
        ([Record(b"", None, (("a", bytes(9 * KIB)),))], "lz4", "max_header_bytes"),
    ],
    ids=["batch", "value", "inflated", "key", "header"],
)
def test_refusal_names_its_limit(wire, topic, records, codec, limit):
    refused = wire.produce(topic, *records, codec=codec)

    assert (error_of(refused), limit in refused.error_message) == (TOO_LARGE, True), refused
    assert wire.append(topic, *[bytes(60 * KIB)] * 4, codec="snappy") == 0


def test_topics_own_limit_counts_a_batch_as_it_is_sent(wire):
    topic = wire.new_topic({"max.message.bytes": KIB})

    assert "max.message.bytes" in wire.produce(topic, bytes(KIB)).error_message
    assert wire.append(topic, bytes(KIB), codec="gzip") == 0


def test_groups_and_producers_cannot_outgrow_max_topology_bytes(new_broker, closing):
    wire = closing(Wire(new_broker(max_topology_bytes="64KiB").start()))
    topic = wire.new_topic()
    checked(wire.commit_offset("early", topic, 1))
    attempts = [
        lambda: wire.commit_offset(unique("group"), topic, 1, "x" * 4000),
        lambda: wire.init(unique("transactor")),
        lambda: wire.produce(topic, b"", writer=wire.new_writer()),
    ]

    for attempt in attempts:
        assert any(error_of(attempt()) != OK for _ in range(200))

    assert error_of(wire.call("JoinGroup", **join_fields("late"))) == "GROUP_MAX_SIZE_REACHED"
    assert error_of(wire.produce(topic, b"")) == OK
    assert error_of(wire.commit_offset("early", topic, 2)) == OK


def test_full_disk_refuses_records_and_serves_consumers(new_broker, closing, group):
    def restart(**settings):
        broker.kill()
        broker.settings = settings
        return closing(Wire(broker.start()))

    broker = new_broker().start()
    wire = closing(Wire(broker))
    topic, writer, open_one = wire.new_topic(), wire.new_writer(), wire.new_writer("transactor")
    wire.append(topic, b"before", writer=writer)
    wire.append(topic, b"undecided", writer=open_one)

    wire = restart(disk_reserve_bytes="1000000GiB")

    refused = wire.produce(topic, b"during", writer=writer, sequence=1)
    assert (error_of(refused), "disk" in refused.error_message) == ("KAFKA_STORAGE_ERROR", True)
    assert wire.append(topic, b"before", writer=writer) == 0
    wire.conclude(open_one, commit=True)
    assert wire.values(topic, committed=True) == [b"before", b"undecided"]
    checked(wire.commit_offset(group, topic, 1))
    checked(wire.delete_records(topic, 1))
    assert restart().append(topic, b"during", writer=writer, sequence=1) == 2
