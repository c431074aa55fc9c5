"""One consumer gets everything, and the others stand by."""

import pytest

from support.client import Consumer, channel_error, get, send, texts, texts_and_redelivered
from support.features import consumer_with, queue_with


@pytest.fixture
def queue(channel):
    return queue_with(channel, single_active_consumer=True)


def test_others_stand_by_even_while_the_oldest_is_busy(channel, queue, post):
    active, standby = consumer_with(channel, queue, prefetch=2), consumer_with(channel, queue)
    post(queue, *"abc")

    assert texts(active.take(2)) == ["a", "b"]
    assert standby.is_starved(waiting=1)
    assert channel.queue_declare(queue, passive=True).method.consumer_count == 2


def test_next_oldest_takes_over_after_a_cancel(channel, queue, post):
    first, second, _ = (consumer_with(channel, queue, auto_ack=True) for _ in range(3))
    first.channel.basic_cancel(first.tag)
    post(queue, "a", "b")

    assert texts(second.take(2)) == ["a", "b"]


def test_heir_of_a_lost_consumer_begins_with_what_that_held(raw, channel, queue, post):
    raw.consume(queue, prefetch=2)
    heir = consumer_with(channel, queue)
    post(queue, *"abc")
    assert [raw.read_delivery()[1] for _ in range(2)] == [b"a", b"b"]
    raw.hang_up()

    assert texts_and_redelivered(heir.take(3)) == [("a", True), ("b", True), ("c", False)]


def test_standby_that_leaves_changes_nothing(channel, queue):
    active, leaving, _ = (consumer_with(channel, queue) for _ in range(3))
    leaving.channel.close()
    send(channel, queue, "a", "b")

    assert texts(active.take(2)) == ["a", "b"]


def test_better_consumer_takes_over_once_the_active_one_has_acknowledged(channel, post):
    queue = queue_with(channel, single_active_consumer=True, queue_type="quorum")
    active = consumer_with(channel, queue)
    post(queue, "a")
    held = active.next()
    better = consumer_with(channel, queue, priority=5)
    post(queue, "b")
    assert better.is_starved(waiting=1)

    active.channel.basic_ack(held.tag)
    assert better.next().text == "b"


def test_get_is_served_beside_the_active_consumer(channel, queue):
    active = consumer_with(channel, queue, prefetch=1)
    send(channel, queue, "a", "b")

    assert (active.next().text, get(channel, queue).text) == ("a", "b")


def test_exclusive_consumer_is_403(channel, queue):
    with channel_error(403):
        Consumer(channel, queue, exclusive=True)


@pytest.mark.waybill_only
def test_active_consumer_gets_every_group(channel, queue, post):
    active, _ = (consumer_with(channel, queue, auto_ack=True) for _ in range(2))
    for group in "abcdefgh":
        post(queue, group, group=group)

    assert texts(active.take(8)) == list("abcdefgh")


@pytest.mark.waybill_only
def test_standby_does_not_get_what_the_active_one_does_not_select(channel, queue, post):
    active = consumer_with(channel, queue, selector="color = 'red'")
    standby = consumer_with(channel, queue)
    for color in ("blue", "red"):
        post(queue, color, headers={"color": color})

    assert active.next().text == "red"
    assert standby.is_starved(waiting=1)
