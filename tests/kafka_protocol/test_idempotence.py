"""A producer numbers its records, so that each is stored once and in order."""

import pytest

from support.kafka_wire import batch, error_of, produce_fields

OUT_OF_ORDER = "OUT_OF_ORDER_SEQUENCE_NUMBER"
LAST_SEQUENCE = 2**31 - 1


@pytest.fixture
def writer(wire):
    return wire.new_writer()


def test_each_of_the_last_five_batches_may_be_repeated(wire, topic, writer):
    def send(number):
        return wire.produce(topic, b"a", b"b", writer=writer, sequence=2 * number)

    offsets = [send(number).base_offset for number in range(6)]

    assert [send(number).base_offset for number in range(1, 6)] == offsets[1:] == [2, 4, 6, 8, 10]
    assert error_of(send(0)) in (OUT_OF_ORDER, "DUPLICATE_SEQUENCE_NUMBER")
    assert wire.offset(topic) == 12


def test_repeat_that_comes_before_the_first_answer_gets_the_same(wire, topic, writer):
    for _ in range(3):
        wire.send("Produce", **produce_fields(topic, batch(b"once", writer=writer)))

    assert [wire.read().responses[0].partition_responses[0].base_offset for _ in range(3)] == [
        0
    ] * 3
    assert wire.values(topic) == [b"once"]


def test_gap_and_overlap_are_refused_until_the_right_batch_comes(wire, topic, writer):
    wire.append(topic, b"0", b"1", writer=writer)

    assert error_of(wire.produce(topic, b"3", writer=writer, sequence=3)) == OUT_OF_ORDER
    assert error_of(wire.produce(topic, b"1", b"2", writer=writer, sequence=1)) == OUT_OF_ORDER
    assert wire.append(topic, b"2", writer=writer, sequence=2) == 2


def test_batch_cannot_overtake_one_that_was_refused_for_its_size(wire, writer):
    topic = wire.new_topic({"max.message.bytes": 200})
    wire.append(topic, b"0", writer=writer)

    refused = wire.produce(topic, bytes(200), writer=writer, sequence=1)

    assert error_of(refused) == "MESSAGE_SIZE_TOO_LARGE"
    assert error_of(wire.produce(topic, b"2", writer=writer, sequence=2)) == OUT_OF_ORDER


def test_new_epoch_begins_at_0_and_ends_the_old_one(wire, topic, writer):
    wire.append(topic, b"old", writer=writer)
    newer = writer._replace(epoch=1)

    assert error_of(wire.produce(topic, b"gap", writer=newer, sequence=1)) == OUT_OF_ORDER
    wire.append(topic, b"new", writer=newer)

    late = wire.produce(topic, b"late", writer=writer, sequence=1)
    assert error_of(late) == "INVALID_PRODUCER_EPOCH"
    assert wire.values(topic) == [b"old", b"new"]


def test_producers_and_partitions_count_apart(wire):
    topic, writers = wire.new_topic(partitions=2), [wire.new_writer(), wire.new_writer()]

    offsets = [wire.append(topic, b"", writer=it, partition=n) for it in writers for n in (0, 1)]

    assert offsets == [0, 0, 1, 1]


def test_sequence_numbers_wrap_around(wire, topic, writer):
    wire.append(topic, b"last", b"first", writer=writer, sequence=LAST_SEQUENCE)

    assert wire.append(topic, b"second", writer=writer, sequence=1) == 2


def test_numbers_and_ids_survive_a_kill(wire, topic, writer, crash):
    wire.append(topic, b"0", writer=writer)
    wire.append(topic, b"1", writer=writer, sequence=1)
    unused = wire.new_writer()

    wire = crash()

    assert wire.append(topic, b"1", writer=writer, sequence=1) == 1
    assert error_of(wire.produce(topic, b"3", writer=writer, sequence=3)) == OUT_OF_ORDER
    assert wire.append(topic, b"2", writer=writer, sequence=2) == 2
    assert wire.new_writer().id > unused.id
