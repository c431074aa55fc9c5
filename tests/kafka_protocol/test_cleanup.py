"""Compaction and retention, as Kafka's clients ask for them and see them."""

from support import KIB
from support.client import unique
from support.features import HOUR, SOON, takes_at_least
from support.kafka_wire import CODECS, EARLIEST, Record, batches_in, checked, error_of
from support.waiting import wait_until

COMPACTED = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}


def keyed(*words):
    """`a1` is a value of the key `a`, long enough to be compressed, and `a` its tombstone."""
    return [Record(it.encode() * 99 if it[1:] else None, it[:1].encode()) for it in words]


def words_in(wire, topic, **options):
    return {it.offset: (it.value or it.key)[:2].decode() for it in wire.records(topic, **options)}


def await_words(wire, topic, expected):
    wait_until(
        lambda: words_in(wire, topic) == expected,
        lambda: f"{words_in(wire, topic)} becomes {expected}",
    )


def test_compaction_keeps_each_keys_last_record_in_its_place_and_codec(wire, new_consumer, crash):
    topics = {codec: wire.new_topic(COMPACTED) for codec in CODECS}
    marked = Record(b"b1" * 99, b"b", (("a", b"1"),), 12345)
    for codec, topic in topics.items():
        wire.append(topic, *keyed("a1"), marked, *keyed("c1", "d1"), codec=codec)
        wire.append(topic, *keyed("a2", "d2"), codec=codec)
        wire.append(topic, *keyed("a3", "d", "a4"), codec=codec)
    left = {1: "b1", 2: "c1", 7: "d", 8: "a4"}

    for topic in topics.values():
        await_words(wire, topic, left)
    wire = crash()

    consumer = new_consumer(check_crcs=True, fetch_wait_max_ms=10)
    for codec, topic in topics.items():
        records = consumer.read(topic).take(len(left))
        assert [record.offset() for record in records] == list(left)
        assert (records[0].headers(), records[0].timestamp()[1]) == ([("a", b"1")], 12345)
        assert batches_in(wire.fetch(topic))[0].compression_type == CODECS.index(codec)
        assert (wire.offset(topic, EARLIEST), wire.offset(topic)) == (0, 9)


def test_tombstone_goes_after_its_time_and_a_consumer_still_reaches_the_end(wire, new_consumer):
    topic = wire.new_topic(COMPACTED | {"delete.retention.ms": SOON})
    wire.append(topic, *keyed("a1", "b1"))
    wire.append(topic, *keyed("b"))

    await_words(wire, topic, {0: "a1"})

    assert batches_in(wire.fetch(topic, 1))[-1].next_offset == 3
    consumer = new_consumer().read(topic)
    consumer.take(1)
    wire.append(topic, *keyed("c1"))
    assert consumer.take(1)[0].offset() == 3


def test_aborted_or_undecided_record_replaces_nothing(wire):
    topic, writer = wire.new_topic(COMPACTED), wire.new_writer(unique("transactor"))
    wire.append(topic, *keyed("a1", "b1"))
    wire.append(topic, *keyed("a2"), writer=writer)
    writer = wire.conclude(writer, commit=False)
    wire.append(topic, *keyed("c1", "c2"))
    wait_until(lambda: 3 not in words_in(wire, topic), "it has been compacted")

    wire.append(topic, *keyed("b2"), writer=writer)
    assert words_in(wire, topic, committed=True) == {0: "a1", 1: "b1", 4: "c2"}
    wire.conclude(writer, commit=True)

    await_words(wire, topic, {0: "a1", 4: "c2", 5: "b2"})


def test_compacted_topic_needs_keys(wire):
    topic = wire.new_topic(COMPACTED)

    assert error_of(wire.produce(topic, *keyed("a1"), b"keyless")) == "INVALID_RECORD"
    assert wire.offset(topic) == 0


def test_repeat_is_known_after_its_batch_was_compacted_away(wire):
    topic, writer = wire.new_topic(COMPACTED), wire.new_writer()
    wire.append(topic, *keyed("a1"), writer=writer)
    wire.append(topic, *keyed("a2"))
    await_words(wire, topic, {1: "a2"})

    assert wire.append(topic, *keyed("a1"), writer=writer) == 0
    assert words_in(wire, topic) == {1: "a2"}


def test_old_records_go_and_a_consumer_begins_after_them(wire, new_consumer):
    topic = wire.new_topic({"retention.ms": SOON})
    with takes_at_least(SOON):
        wire.append(topic, b"a", b"b")
        wait_until(lambda: wire.offset(topic, EARLIEST) == 2, "they have expired")
    assert error_of(wire.fetch(topic)) == "OFFSET_OUT_OF_RANGE"

    checked(wire.alter(topic, {"retention.ms": HOUR}))
    wire.append(topic, b"c")

    assert [(it.offset(), it.value()) for it in new_consumer().read(topic).take(1)] == [(2, b"c")]


def test_oldest_records_go_when_a_partition_is_too_large(wire):
    topic = wire.new_topic({"segment.bytes": KIB})
    for _ in range(10):
        wire.append(topic, bytes(2 * KIB))

    checked(wire.alter(topic, {"retention.bytes": 9 * KIB}))

    wait_until(lambda: wire.offset(topic, EARLIEST) >= 5, "the oldest have gone")
    assert [record.offset for record in wire.records(topic)][-4:] == [6, 7, 8, 9]
