"""Topics and their configs."""

import pytest
from confluent_kafka import TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

from support.client import unique
from support.features import declare_with
from support.kafka import client_settings
from support.kafka_wire import EARLIEST, OK, TOPIC_RESOURCE, Wire, checked, error_of
from support.waiting import PATIENCE_SECONDS

MISSING = "UNKNOWN_TOPIC_OR_PARTITION"
INVALID_TOPIC = "INVALID_TOPIC"
SET_FOR_TOPIC = 1
REFUSED_CONFIGS = {
    "no.such.config": "1",
    "remote.storage.enable": "true",
    "compression.type": "gzip",
    "cleanup.policy": "shred",
    "retention.ms": "soon",
    "retention.bytes": "-2",
    "segment.bytes": "4294967296",
    "min.cleanable.dirty.ratio": "1.5",
    "min.insync.replicas": "2",
    "max.message.bytes": "2147483647",
    "message.timestamp.type": "Sundial",
    "unclean.leader.election.enable": "true",
}


def result_of(futures):
    (future,) = futures.values()
    return future.result(PATIENCE_SECONDS)


def own_configs(wire, topic):
    resource = {"resource_type": TOPIC_RESOURCE, "resource_name": topic, "configuration_keys": None}
    configs = checked(wire.call("DescribeConfigs", resources=[resource]).results[0]).configs
    return {it.name: it.value for it in configs if it.config_source == SET_FOR_TOPIC}


def test_librdkafka_manages_a_topic_from_its_creation_to_its_end(broker, wire):
    admin, topic = AdminClient(client_settings(broker)), unique("topic")
    configs = {"cleanup.policy": "compact", "retention.ms": "60000"}
    changes = [
        ConfigEntry("cleanup.policy", "delete", incremental_operation=AlterConfigOpType.APPEND),
        ConfigEntry("retention.ms", None, incremental_operation=AlterConfigOpType.DELETE),
    ]

    result_of(admin.create_topics([NewTopic(topic, 2, config=configs)]))
    result_of(admin.create_partitions([NewPartitions(topic, 3)]))
    resource = ConfigResource("topic", topic, incremental_configs=changes)
    result_of(admin.incremental_alter_configs([resource]))

    described = result_of(admin.describe_topics(TopicCollection([topic])))
    assert [(it.id, it.leader.id) for it in described.partitions] == [(0, 0), (1, 0), (2, 0)]
    shown = result_of(admin.describe_configs([ConfigResource("topic", topic)]))
    assert shown["cleanup.policy"].value == "compact,delete"
    assert (shown["retention.ms"].value, shown["retention.ms"].is_default) == ("604800000", True)
    assert result_of(admin.delete_records([TopicPartition(topic, 2, 0)])).low_watermark == 0
    result_of(admin.delete_topics([topic]))
    assert error_of(wire.describe(topic)) == MISSING


@pytest.mark.parametrize(("name", "value"), REFUSED_CONFIGS.items())
def test_config_that_cannot_be_kept_is_refused_by_name(wire, topic, name, value):
    configs, other = {"segment.ms": 1000, name: value}, unique("topic")

    for answer in (wire.create(other, configs), wire.alter(topic, configs)):
        assert error_of(answer) == "INVALID_CONFIG"
        assert name in answer.error_message

    assert (error_of(wire.describe(other)), own_configs(wire, topic)) == (MISSING, {})


def test_topic_that_cannot_be_made_is_refused(wire, topic, queue):
    for name in ["", ".", "a b", "größe", "x" * 250, "amq.mine", queue]:
        assert error_of(wire.create(name)) == INVALID_TOPIC, name
    assert error_of(wire.create(topic)) == "TOPIC_ALREADY_EXISTS"
    assert error_of(wire.create("new", partitions=0)) == "INVALID_PARTITIONS"
    assert error_of(wire.create("new", replicas=2)) == "INVALID_REPLICATION_FACTOR"
    assert "max_partitions" in wire.create("new", partitions=2**31 - 1).error_message
    assert error_of(wire.create("new", validate_only=True)) == OK
    assert error_of(wire.describe("new")) == MISSING


def test_ordinary_queue_is_no_topic(wire, channel, queue):
    deleted = wire.call("DeleteTopics", topics=[{"name": queue}]).responses[0]
    answers = [wire.describe(queue, creating=True), wire.produce(queue, b""), deleted]

    assert {error_of(answer) for answer in answers} == {INVALID_TOPIC}
    assert error_of(wire.fetch(queue)) != OK
    assert queue not in [it.name for it in wire.call("Metadata", topics=None).topics]
    assert channel.queue_declare(queue, passive=True).method.message_count == 0


def test_stream_of_another_protocol_is_a_topic(wire, channel):
    name = unique("stream")
    declare_with(channel, name, queue_type="stream", partitions=3, max_age="1h")

    assert len(wire.describe(name).partitions) == 3
    assert own_configs(wire, name) == {"retention.ms": "3600000"}


def test_partitions_configs_and_the_start_survive_a_kill(wire, crash):
    topic, deleted = wire.new_topic({"segment.ms": 1000}), wire.new_topic()
    wire.append(topic, b"a", b"b")
    checked(wire.alter(topic, {"retention.bytes": 10**9}))
    checked(wire.delete_records(topic, 1))
    wire.call("CreatePartitions", topics=[{"name": topic, "count": 2, "assignments": None}])
    wire.call("DeleteTopics", topics=[{"name": deleted}])
    before = wire.call("Metadata", topics=[{"name": topic}])

    wire = crash()

    assert wire.call("Metadata", topics=[{"name": topic}]) == before
    assert own_configs(wire, topic) == {"segment.ms": "1000", "retention.bytes": "1000000000"}
    assert (wire.values(topic), wire.append(topic, b"", partition=1)) == ([b"b"], 0)
    assert error_of(wire.describe(deleted)) == MISSING


def test_partitions_cannot_be_taken_away(wire):
    topics = [{"name": wire.new_topic(partitions=2), "count": 1, "assignments": None}]

    assert error_of(wire.call("CreatePartitions", topics=topics).results[0]) == "INVALID_PARTITIONS"


def test_records_are_deleted_up_to_the_end_and_offsets_go_on(wire, topic):
    wire.append(topic, b"a", b"b", b"c")

    assert error_of(wire.delete_records(topic, 4)) == "OFFSET_OUT_OF_RANGE"
    assert [wire.delete_records(topic, it).low_watermark for it in (2, 1, -1)] == [2, 2, 3]
    assert (wire.offset(topic, EARLIEST), wire.append(topic, b"d")) == (3, 3)


def test_topic_that_is_made_again_is_another(wire, topic):
    wire.append(topic, b"old")
    old_id = wire.describe(topic).topic_id

    checked(wire.call("DeleteTopics", topics=[{"name": None, "topic_id": old_id}]).responses[0])

    assert checked(wire.create(topic)).topic_id != old_id
    assert wire.append(topic, b"new") == 0
    by_id = [{"topic_id": old_id, "partitions": [{"partition": 0}]}]
    assert (
        error_of(wire.call("Fetch", 17, topics=by_id).responses[0].partitions[0])
        == "UNKNOWN_TOPIC_ID"
    )


def test_first_use_makes_a_topic_as_the_settings_say(new_broker, closing):
    settings = {"kafka_partitions": 3, "advertised_host": "localhost", "kafka_advertised_port": 19}
    making = closing(Wire(new_broker(**settings).start()))
    refusing = closing(Wire(new_broker(kafka_creates_topics="false").start()))

    assert error_of(making.describe("new")) == MISSING
    assert len(making.describe("new", creating=True).partitions) == 3
    assert error_of(refusing.describe("new", creating=True)) == MISSING
    assert making.call("Metadata").brokers == [(0, "localhost", 19, None)]
    coordinator = making.call("FindCoordinator", key="group")
    assert (coordinator.node_id, coordinator.host, coordinator.port) == (0, "localhost", 19)
