"""Urgent messages go first."""

from support.client import Consumer, drain, get, texts, waiting_count
from support.features import collect, consumer_with, dead_letters_to, queue_with, reject_next


def test_higher_priority_goes_first_and_equals_keep_their_order(channel, post):
    queue = queue_with(channel, max_priority=255)
    for text, priority in [("e", 0), ("c", 7), ("a", 255), ("f", None), ("d", 7), ("b", 254)]:
        post(queue, text, priority=priority)

    assert texts(Consumer(channel, queue).take(6)) == list("abcdef")


def test_priority_above_the_maximum_counts_as_the_maximum_and_arrives_unchanged(channel, post):
    queue = queue_with(channel, max_priority=3)
    for priority in (2, 3, 9, 4):
        post(queue, "job", priority=priority)

    assert [each.properties.priority for each in drain(channel, queue)] == [3, 9, 4, 2]


def test_plain_queue_does_not_reorder(channel, queue, post):
    post(queue, "first", priority=1)
    post(queue, "second", priority=9)

    assert texts(drain(channel, queue)) == ["first", "second"]


def test_urgent_message_overtakes_the_backlog_of_a_busy_consumer(channel, post):
    queue = queue_with(channel, max_priority=5)
    post(queue, "held", "waiting")
    consumer = consumer_with(channel, queue, prefetch=1)
    held = consumer.next()
    post(queue, "urgent", priority=1)
    consumer.channel.basic_ack(held.tag)

    assert consumer.next().text == "urgent"


def test_requeued_message_returns_to_its_place_within_its_priority(channel, post):
    queue = queue_with(channel, max_priority=5)
    post(queue, "b", "c", priority=2)
    held = get(channel, queue)
    post(queue, "d", priority=1)
    post(queue, "a", priority=3)
    channel.basic_reject(held.tag, requeue=True)

    assert texts(drain(channel, queue)) == list("abcd")


def test_count_and_purge_cover_every_priority(channel, post):
    queue = queue_with(channel, max_priority=5)
    for priority in range(4):
        post(queue, "job", priority=priority)

    assert waiting_count(channel, queue) == channel.queue_purge(queue).method.message_count == 4
    assert get(channel, queue) is None


def test_dead_letter_keeps_its_priority(channel, post):
    dead = queue_with(channel, max_priority=5)
    queue = queue_with(channel, **dead_letters_to(dead))
    post(dead, "plain")
    post(queue, "urgent", priority=5)
    reject_next(channel, queue)

    assert texts(collect(channel, dead, 2)) == ["urgent", "plain"]
