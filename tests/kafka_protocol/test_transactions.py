"""A transaction's records and offsets count together or not at all."""

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from kafka_protocol.samples import join_fields
from support.client import unique
from support.features import SOON, let_pass
from support.kafka_wire import HIGHEST_TIMESTAMP, OK, Record, checked, error_of
from support.waiting import PATIENCE_SECONDS, wait_until

FENCED = "PRODUCER_FENCED"
OLD_EPOCH = "INVALID_PRODUCER_EPOCH"
# The last version of each in which one epoch lasts for many transactions.
OLD_PRODUCE, OLD_END = 11, 4

either_way = pytest.mark.parametrize("commit", [True, False], ids=["commit", "abort"])


@pytest.fixture
def writer(wire):
    return wire.new_writer(unique("transactor"))


def committed_values(wire, topic):
    return wire.values(topic, committed=True)


@either_way
def test_open_transaction_holds_back_all_that_follows_it(wire, topic, writer, commit):
    wire.append(topic, b"before")
    wire.append(topic, b"inside", writer=writer)
    wire.append(topic, b"after")
    fetched = wire.fetch(topic, committed=True)
    assert (fetched.last_stable_offset, fetched.high_watermark) == (1, 3)
    assert (wire.offset(topic, committed=True), committed_values(wire, topic)) == (1, [b"before"])

    wire.conclude(writer, commit=commit)

    assert committed_values(wire, topic) == [b"before", *[b"inside"] * commit, b"after"]
    assert wire.values(topic) == [b"before", b"inside", b"after"]
    assert wire.offset(topic, committed=True) == wire.offset(topic) == 3


def test_interleaved_transactions_end_apart(wire, topic):
    writers = {name: wire.new_writer(unique("transactor")) for name in (b"kept", b"dropped")}
    for sequence in range(2):
        for name, writer in writers.items():
            wire.append(topic, name, writer=writer, sequence=sequence)

    wire.conclude(writers[b"kept"], commit=True)
    assert committed_values(wire, topic) == [b"kept"]
    wire.conclude(writers[b"dropped"], commit=False)

    assert committed_values(wire, topic) == [b"kept"] * 2


def test_new_instance_fences_the_old_and_aborts_what_it_had_begun(wire, topic, group, writer):
    wire.append(topic, b"zombie", writer=writer)

    heir = wire.new_writer(writer.transactional_id)

    assert error_of(wire.produce(topic, b"late", writer=writer, sequence=1)) == OLD_EPOCH
    assert error_of(wire.commit_offset_in(writer, group, topic, 1)) == OLD_EPOCH
    assert error_of(wire.enlist(writer, topic)) == FENCED
    for commit in (True, False):
        assert error_of(wire.end(writer, commit=commit)) == FENCED
    assert error_of(wire.end(writer, commit=True, version=1)) == OLD_EPOCH
    again = wire.call("InitProducerId", transaction_timeout_ms=1000, **writer.fields)
    assert error_of(again) == FENCED
    wire.append(topic, b"heir", writer=heir)
    wire.conclude(heir, commit=True)
    assert committed_values(wire, topic) == [b"heir"]


def test_transaction_that_outlasts_its_timeout_is_aborted(wire, topic):
    writer = wire.new_writer(unique("transactor"), timeout_millis=SOON)
    wire.append(topic, b"slow", writer=writer)
    wire.append(topic, b"after")

    assert wait_until(lambda: committed_values(wire, topic), "it is aborted") == [b"after"]
    assert error_of(wire.end(writer, commit=True)) in (FENCED, OLD_EPOCH, "INVALID_TXN_STATE")


@pytest.mark.parametrize("timeout_millis", [0, -1, 900_001])
def test_timeout_beyond_the_limits_is_refused(wire, timeout_millis):
    assert (
        error_of(wire.init(unique("transactor"), timeout_millis)) == "INVALID_TRANSACTION_TIMEOUT"
    )


def test_older_client_must_add_a_partition_before_it_writes_to_it(wire, topic, writer):
    assert (
        error_of(wire.produce(topic, b"", writer=writer, version=OLD_PRODUCE))
        == "INVALID_TXN_STATE"
    )
    assert error_of(wire.end(writer, commit=True, version=OLD_END)) == "INVALID_TXN_STATE"
    assert error_of(wire.enlist(writer, "missing")) == "UNKNOWN_TOPIC_OR_PARTITION"

    checked(wire.enlist(writer, topic))

    assert wire.append(topic, b"", writer=writer, version=OLD_PRODUCE) == 0


def test_writer_cannot_use_another_ones_transactional_id(wire, topic, writer):
    impostor = wire.new_writer()._replace(transactional_id=writer.transactional_id)

    assert error_of(wire.produce(topic, b"", writer=impostor)) == "INVALID_PRODUCER_ID_MAPPING"
    assert error_of(wire.end(impostor, commit=False)) == "INVALID_PRODUCER_ID_MAPPING"


@either_way
def test_offsets_count_only_with_their_transaction(wire, topic, group, writer, commit):
    checked(wire.commit_offset(group, topic, 1))
    checked(wire.commit_offset_in(writer, group, topic, 2))
    assert wire.committed(group, topic).committed_offset == 1
    assert error_of(wire.committed(group, topic, require_stable=True)) == "UNSTABLE_OFFSET_COMMIT"

    wire.conclude(writer, commit=commit)

    assert wire.committed(group, topic, require_stable=True).committed_offset == (
        2 if commit else 1
    )


def test_member_of_an_old_generation_cannot_commit_in_a_transaction(wire, topic, group, writer):
    joined = checked(wire.call("JoinGroup", **wire.invitation(**join_fields(group))))
    claim = {"member_id": joined.member_id, "generation_id": joined.generation_id - 1}

    assert error_of(wire.commit_offset_in(writer, group, topic, 1, **claim)) == "ILLEGAL_GENERATION"


@either_way
def test_open_transaction_outlives_a_kill_and_so_does_its_end(wire, group, writer, crash, commit):
    topics = [wire.new_topic(), wire.new_topic()]
    wire.append(topics[0], b"before", writer=writer)
    checked(wire.commit_offset_in(writer, group, topics[0], 7))

    wire = crash()
    assert committed_values(wire, topics[0]) == []
    wire.append(topics[1], b"after", writer=writer)
    following = wire.conclude(writer, commit=commit)
    wire = crash()

    assert wire.conclude(writer, commit=commit) == following
    found = [committed_values(wire, topic) for topic in topics]
    assert found == ([[b"before"], [b"after"]] if commit else [[], []])
    assert [wire.offset(topic, committed=True) for topic in topics] == [1, 1]
    assert wire.committed(group, topics[0]).committed_offset == (7 if commit else -1)


def test_timeout_still_runs_after_a_kill(wire, topic, crash):
    wire.append(topic, b"left", writer=wire.new_writer(unique("transactor"), timeout_millis=500))

    wire = crash()

    wait_until(lambda: wire.offset(topic, committed=True) == 1, "it is aborted")
    assert committed_values(wire, topic) == []


def test_time_lookup_with_no_match_answers_minus_1_and_never_passes_the_last_stable_offset(
    wire, topic, writer
):
    def found(timestamp, **options):
        answer = checked(wire.look_up(topic, timestamp, **options))
        return answer.offset, answer.timestamp

    assert found(0) == found(HIGHEST_TIMESTAMP) == (-1, -1)
    wire.append(topic, Record(b"stable", timestamp=100))
    wire.append(topic, Record(b"undecided", timestamp=200), writer=writer)
    wire.append(topic, Record(b"behind it", timestamp=300))

    assert [found(it) for it in (100, 101, 201, 301)] == [(0, 100), (1, 200), (2, 300), (-1, -1)]
    assert [found(it, committed=True) for it in (100, 101, 201)] == [(0, 100), (-1, -1), (-1, -1)]
    assert found(HIGHEST_TIMESTAMP, committed=True)[0] < 1
    wire.conclude(writer, commit=True)
    assert [found(it, committed=True) for it in (101, 301)] == [(1, 200), (-1, -1)]


@either_way
def test_late_or_repeated_end_cannot_touch_the_next_transaction(wire, topic, writer, commit):
    wire.append(topic, b"first", writer=writer)
    following = wire.conclude(writer, commit=commit)
    assert wire.conclude(writer, commit=commit) == following
    assert error_of(wire.end(writer, commit=not commit)) != OK
    wire.append(topic, b"second", writer=following)

    for late in (True, False):
        wire.end(writer, commit=late)
    assert error_of(wire.produce(topic, b"late", writer=writer, sequence=1)) == OLD_EPOCH

    assert wire.offset(topic, committed=True) == 1
    wire.conclude(following, commit=not commit)
    assert committed_values(wire, topic) == [b"first" if commit else b"second"]


@either_way
@pytest.mark.parametrize("version", [0, OLD_END])
def test_late_end_on_an_older_connection_cannot_touch_the_next_transaction(
    channel, wire, new_wire, topic, writer, commit, version
):
    checked(wire.enlist(writer, topic))
    wire.append(topic, b"first", writer=writer, version=OLD_PRODUCE)
    # The broker tells the order of connections by its clock.
    let_pass(channel, 2)
    newer = new_wire()
    for _ in range(2):
        checked(newer.end(writer, commit=commit, version=version))
    checked(newer.enlist(writer, topic))
    newer.append(topic, b"second", writer=writer, sequence=1, version=OLD_PRODUCE)

    wire.send("EndTxn", version, committed=commit, **writer.fields)

    assert wire.is_closed()
    assert newer.offset(topic, committed=True) == 1
    checked(newer.end(writer, commit=not commit, version=version))
    assert committed_values(newer, topic) == [b"first" if commit else b"second"]


def test_librdkafka_transforms_each_record_once(wire, group, new_producer, new_consumer):
    source, sink, name = wire.new_topic(), wire.new_topic(), unique("transactor")
    wire.append(source, b"a", b"b")
    consumer, zombie = new_consumer(group_id=group), new_producer(transactional_id=name)
    consumer.subscribe([source])

    def transform(producer, record):
        producer.begin_transaction()
        producer.send(sink, record.value().upper())
        done = [TopicPartition(source, 0, record.offset() + 1)]
        producer.send_offsets_to_transaction(done, consumer.consumer_group_metadata())

    zombie.init_transactions(PATIENCE_SECONDS)
    first, second = consumer.take(2)
    for end in (zombie.abort_transaction, zombie.commit_transaction):
        transform(zombie, first)
        end(PATIENCE_SECONDS)
    transform(zombie, second)
    heir = new_producer(transactional_id=name)
    heir.init_transactions(PATIENCE_SECONDS)
    with pytest.raises(KafkaException) as caught:
        zombie.commit_transaction(PATIENCE_SECONDS)
    assert caught.value.args[0].code() == KafkaError._FENCED
    assert wire.committed(group, source).committed_offset == 1
    transform(heir, second)
    heir.commit_transaction(PATIENCE_SECONDS)

    records = new_consumer(isolation_level="read_committed").read(sink).take(2)
    assert [(it.offset(), it.value()) for it in records] == [(1, b"A"), (3, b"B")]
    assert wire.committed(group, source).committed_offset == 2


def test_operator_sees_an_open_transaction(wire, topic, writer):
    wire.append(topic, b"before")
    wire.append(topic, b"a", b"b", writer=writer)
    name, partitions = writer.transactional_id, [{"name": topic, "partition_indexes": [0]}]

    (state,) = wire.call("DescribeTransactions", transactional_ids=[name]).transaction_states
    listed = wire.call("ListTransactions", state_filters=["Ongoing"]).transaction_states
    (active,) = (
        wire.call("DescribeProducers", topics=partitions).topics[0].partitions[0].active_producers
    )

    assert (state.transaction_state, state.topics) == ("Ongoing", [(topic, [0])])
    assert (name, writer.id, "Ongoing") in listed
    assert (active.producer_id, active.last_sequence, active.current_txn_start_offset) == (
        writer.id,
        1,
        1,
    )
