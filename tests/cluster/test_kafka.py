"""Kafka's clients find the leader from any node, and go on when another takes its place."""

import contextlib

import pytest
from confluent_kafka import TopicPartition

from support.client import confirming_channel, texts
from support.features import collect
from support.kafka import Consumer, Producer
from support.kafka_wire import Wire, checked, error_of
from support.waiting import PATIENCE_SECONDS, wait_until


@pytest.fixture
def closing():
    with contextlib.ExitStack() as stack:
        yield lambda client: stack.enter_context(contextlib.closing(client))


def view_from(node, topic):
    """By Kafka's ports: the leader, the replicas, those in sync, and the coordinators."""
    with contextlib.suppress(ConnectionError), Wire(node) as wire:
        metadata = wire.call("Metadata", topics=[{"name": topic}])
        ports = {it.node_id: it.port for it in metadata.brokers}
        (partition,) = metadata.topics[0].partitions
        found = [wire.call("FindCoordinator", key="a", key_type=kind).port for kind in (0, 1)]
        return {
            "leaders": {ports.get(partition.leader_id), ports.get(metadata.controller_id), *found},
            "in sync": {ports.get(it) for it in partition.isr_nodes},
            "replicas": sorted(partition.replica_nodes),
            "ids": (metadata.cluster_id, metadata.topics[0].topic_id),
        }
    return {}


def await_agreement(cluster, topic):
    ports = {node.kafka_port for node in cluster.awake}
    expected = {"leaders": {cluster.leader().kafka_port}, "in sync": ports}
    for node in cluster.awake:
        wait_until(
            lambda node=node: expected.items() <= view_from(node, topic).items(),
            lambda node=node: f"{view_from(node, topic)} has {expected}",
        )
    first, *others = (view_from(node, topic) for node in cluster.awake)
    assert all(other == first for other in others)
    return first


def test_every_node_names_the_leader_and_knows_what_the_last_one_knew(cluster, closing):
    leader, (near, far) = cluster.leader(), cluster.followers()
    wire = closing(Wire(near))
    topic = wire.new_topic({"min.insync.replicas": 2}, replicas=3)
    numbered, transactor = wire.new_writer(), wire.new_writer("transactor")
    wire.append(topic, b"once", writer=numbered)
    wire.append(topic, b"undecided", writer=transactor)
    checked(wire.commit_offset_in(transactor, "group", topic, 1))
    before = await_agreement(cluster, topic)

    leader.kill()

    assert wire.is_closed()
    after = await_agreement(cluster, topic)
    assert (after["ids"], after["replicas"]) == (before["ids"], before["replicas"])
    wire = closing(Wire(far))
    assert wire.append(topic, b"once", writer=numbered) == 0
    assert wire.values(topic, committed=True) == [b"once"]
    assert error_of(wire.committed("group", topic, require_stable=True)) == "UNSTABLE_OFFSET_COMMIT"
    wire.conclude(transactor, commit=True)
    assert wire.values(topic, committed=True) == [b"once", b"undecided"]
    assert wire.committed("group", topic).committed_offset == 1
    assert wire.new_writer().id > transactor.id
    leader.start()
    assert await_agreement(cluster, topic)["in sync"] == before["in sync"]


def test_producers_and_a_group_go_on_through_a_failover(cluster, closing):
    leader, (near, far) = cluster.leader(), cluster.followers()
    with confirming_channel(near.url) as channel, Wire(near) as wire:
        channel.queue_declare("jobs", durable=True)
        source = wire.new_topic()
        sink = wire.new_topic({"waybill.exchange": "", "waybill.routing.key": "jobs"})
    values, revoked, reports = [b"%d" % number for number in range(300)], [], []
    producer = closing(Producer(near, enable_idempotence=True, batch_num_messages=3, linger_ms=0))
    transactor = closing(Producer(near, transactional_id="transactor"))
    consumer = closing(Consumer(far, group_id="group"))
    consumer.subscribe([source], on_revoke=lambda _, partitions: revoked.extend(partitions))
    producer.send(source, values[0])
    transactor.init_transactions(PATIENCE_SECONDS)
    transactor.begin_transaction()
    transactor.send(sink, b"before")
    taken = consumer.values(1)

    for value in values[1:]:
        producer.produce(source, value, on_delivery=lambda error, _: reports.append(error))
    wait_until(lambda: reports, "some are acknowledged", pause=producer.poll)
    leader.kill()

    assert (producer.flush(PATIENCE_SECONDS), set(reports)) == (0, {None})
    assert taken + consumer.values(len(values) - 1) == values
    transactor.send(sink, b"after")
    done = [TopicPartition(source, 0, len(values))]
    transactor.send_offsets_to_transaction(done, consumer.consumer_group_metadata())
    transactor.commit_transaction(PATIENCE_SECONDS)
    assert revoked == []
    with confirming_channel(far.url) as channel, Wire(far) as wire:
        assert texts(collect(channel, "jobs", 2)) == ["before", "after"]
        assert (
            wire.offset(source) == wire.committed("group", source).committed_offset == len(values)
        )
