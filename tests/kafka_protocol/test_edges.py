"""Rare orders of events, and what only one client minds."""

import uuid

import lz4.frame
import pytest
from confluent_kafka import TopicPartition

from kafka_protocol.batches import GOOD, holding, record
from kafka_protocol.samples import join_fields
from support import MIB
from support.features import browse
from support.kafka_wire import OK, Wire, batch, checked, error_of, fetch_fields, produce_fields
from support.waiting import wait_until


def test_librdkafka_moves_past_many_aborted_transactions(wire, topic, new_consumer):
    consumer, writer = new_consumer().read(topic), wire.new_writer("aborter")

    def position():
        assert consumer.poll(0.01) is None
        return consumer.position([TopicPartition(topic, 0)])[0].offset

    for end in range(1, 15):
        wire.append(topic, b"aborted", writer=writer)
        writer = wire.conclude(writer, commit=False)
        wait_until(lambda end=end: position() == end, "the consumer has passed it")
    wire.append(topic, b"kept")

    assert consumer.values(1) == [b"kept"]


def test_librdkafka_leaves_no_member_behind_when_it_subscribes_anew(
    wire, topic, group, new_consumer
):
    def members():
        return wire.call("DescribeGroups", 5, groups=[group]).groups[0].members

    consumer = new_consumer(group_id=group, session_timeout_ms=300_000)
    wire.append(topic, b"a")
    consumer.subscribe([wire.new_topic()])
    wait_until(lambda: consumer.poll(0.01) or members(), "it is joining")
    consumer.subscribe([topic])

    assert consumer.values(1) == [b"a"]
    assert len(members()) == 1


def test_static_member_whose_id_a_crash_has_undone_may_join_again(wire, group, crash):
    fields = join_fields(group, group_instance_id="one")

    def claim(joined):
        ids = {"member_id": joined.member_id, "generation_id": joined.generation_id}
        return ids | {"group_id": group, "group_instance_id": "one"}

    checked(wire.call("SyncGroup", **claim(checked(wire.call("JoinGroup", **fields)))))
    changed = fields | {"protocols": [{"name": "another", "metadata": b""}]}
    successor = claim(checked(wire.call("JoinGroup", **changed)))
    wire = crash()

    assert error_of(wire.call("SyncGroup", **successor)) == "UNKNOWN_MEMBER_ID"
    assert error_of(wire.call("JoinGroup", **changed)) == OK


def test_start_inside_an_undecided_batch_shows_none_of_it(url, wire, topic, channel):
    writer = wire.new_writer("cut")
    wire.append(topic, *[b"undecided"] * 6, writer=writer)
    checked(wire.delete_records(topic, 2))

    assert browse(url, topic) == []
    wire.conclude(writer, commit=True)
    assert len(browse(url, topic)) == 4


def test_request_that_inflates_to_much_is_checked_in_turns_and_in_order(wire):
    topic, large = wire.new_topic(partitions=6), batch(bytes(9 * MIB), codec="zstd")
    parts = [{"index": it, "records": GOOD[:-1] if it == 3 else large} for it in range(6)]
    wire.send("Produce", acks=-1, topic_data=[{"name": topic, "partition_data": parts}])
    wire.send("Produce", **produce_fields(topic, GOOD, partition=5))

    first, second = (wire.read().responses[0].partition_responses for _ in range(2))
    assert [error_of(it) for it in first] == [OK, OK, OK, "INVALID_RECORD", OK, OK]
    assert second[0].base_offset == 1
    assert [wire.offset(topic, partition=it) for it in range(6)] == [1, 1, 1, 0, 1, 2]


@pytest.mark.parametrize(
    ("topic_name", "transactional_id", "error"),
    [("t" * 30_000, None, "INVALID_TOPIC"), ("t", "i" * 30_000, "INVALID_REQUEST")],
    ids=["topic", "transactional id"],
)
def test_long_name_is_refused_before_it_is_copied(wire, topic_name, transactional_id, error):
    assert error_of(wire.offer(topic_name, GOOD, transactional_id=transactional_id)) == error


@pytest.mark.parametrize(
    "records",
    [
        holding(record(b"\x81\x80\x80\x80\x80\0", -1, 0)),
        holding(
            lz4.frame.compress(record(-1, 200_000, bytes(200_000), 0), block_linked=True),
            codec="lz4",
        ),
    ],
    ids=["padded length", "linked blocks"],
)
def test_batch_that_java_could_not_read_is_refused(wire, topic, records):
    assert error_of(wire.offer(topic, records)) == "INVALID_RECORD"


def test_topic_id_of_other_data_leads_nowhere(wire, topic):
    def fetch(topic_id):
        fields = fetch_fields(topic)
        fields["topics"][0]["topic_id"] = topic_id
        return error_of(wire.call("Fetch", 13, **fields).responses[0].partitions[0])

    own = wire.describe(topic).topic_id

    assert (fetch(own), fetch(uuid.UUID(int=own.int ^ 1 << 100))) == (OK, "UNKNOWN_TOPIC_ID")


def test_producers_leave_room_for_groups(new_broker, closing):
    wire = closing(Wire(new_broker(max_topology_bytes="64KiB").start()))
    topic = wire.new_topic()

    errors = {error_of(wire.produce(topic, b"", writer=wire.new_writer())) for _ in range(150)}

    assert errors == {OK, "POLICY_VIOLATION"}
    checked(wire.commit_offset("late", topic, 1))
