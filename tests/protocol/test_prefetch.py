"""How many unacknowledged messages a consumer or a channel may hold."""

import pytest

from support.client import Consumer, declare_queue, get, send, texts


@pytest.fixture
def backlog(channel, queue):
    """A queue that holds 0 to 9."""
    send(channel, queue, *"0123456789")
    return queue


def test_consumer_holds_no_more_than_its_prefetch(channel, backlog):
    channel.basic_qos(prefetch_count=3)
    consumer = Consumer(channel, backlog)

    assert texts(consumer.take(3)) == ["0", "1", "2"]
    assert consumer.is_starved(waiting=7)


@pytest.mark.parametrize("settle", ["basic_ack", "basic_nack", "basic_reject"])
def test_settling_a_message_makes_room_for_one_more(channel, backlog, settle):
    channel.basic_qos(prefetch_count=2)
    consumer = Consumer(channel, backlog)
    options = {} if settle == "basic_ack" else {"requeue": False}
    getattr(channel, settle)(consumer.take(2)[0].tag, **options)

    assert consumer.next().text == "2"
    assert consumer.is_starved(waiting=7)


def test_each_consumer_of_a_channel_has_a_prefetch_of_its_own(channel, backlog):
    channel.basic_qos(prefetch_count=2)
    first, second = Consumer(channel, backlog), Consumer(channel, backlog)

    assert texts(first.take(2) + second.take(2)) == ["0", "1", "2", "3"]
    assert first.is_starved(waiting=6)


def test_global_prefetch_is_shared_by_a_channels_consumers(channel, backlog):
    other_queue = declare_queue(channel)
    send(channel, other_queue, "other")
    channel.basic_qos(prefetch_count=3, global_qos=True)
    first = Consumer(channel, backlog)
    held = first.take(3)
    second = Consumer(channel, other_queue)
    assert second.is_starved(waiting=1)

    channel.queue_purge(backlog)
    channel.basic_ack(held[0].tag)
    assert second.next().text == "other"


def test_global_prefetch_does_not_reach_other_channels(connection, channel, backlog):
    channel.basic_qos(prefetch_count=1, global_qos=True)
    Consumer(channel, backlog).next()

    assert texts(Consumer(connection.channel(), backlog).take(9)) == list("123456789")


@pytest.mark.parametrize(
    "global_qos",
    [
        pytest.param(True, id="global"),
        pytest.param(False, id="own", marks=pytest.mark.waybill_only),
    ],
)
class TestChangingPrefetchWhileAConsumerRuns:
    """Celery does this as its pool grows and shrinks."""

    def test_raising_it_delivers_more_at_once(self, channel, backlog, global_qos):
        channel.basic_qos(prefetch_count=1, global_qos=global_qos)
        consumer = Consumer(channel, backlog)
        consumer.next()
        channel.basic_qos(prefetch_count=4, global_qos=global_qos)

        assert texts(consumer.take(3)) == ["1", "2", "3"]
        assert consumer.is_starved(waiting=6)

    def test_lowering_it_delivers_nothing_until_below_it(self, channel, backlog, global_qos):
        channel.basic_qos(prefetch_count=3, global_qos=global_qos)
        consumer = Consumer(channel, backlog)
        _, second, third = consumer.take(3)
        channel.basic_qos(prefetch_count=1, global_qos=global_qos)
        channel.basic_ack(second.tag, multiple=True)
        assert consumer.is_starved(waiting=7)

        channel.basic_ack(third.tag)
        assert consumer.next().text == "3"
        assert consumer.is_starved(waiting=6)


def test_prefetch_does_not_limit_automatic_acknowledgement(channel, backlog):
    channel.basic_qos(prefetch_count=1)

    assert texts(Consumer(channel, backlog, auto_ack=True).take(10)) == list("0123456789")


def test_prefetch_does_not_limit_get(channel, backlog):
    channel.basic_qos(prefetch_count=1)

    assert texts(get(channel, backlog) for _ in range(3)) == ["0", "1", "2"]
