"""A paused queue takes messages and delivers none."""

import pytest

from support.client import Consumer, channel_error, get, texts
from support.features import (
    SOON,
    await_status,
    collect,
    declare_with,
    queue_and_dead_letters,
    queue_with,
    status,
)

pytestmark = pytest.mark.waybill_only


def test_consumer_waits_until_the_queue_goes_on(channel, queue, post):
    consumer = Consumer(channel, queue)
    declare_with(channel, queue, paused=True)
    post(queue, "a", "b")
    assert consumer.is_starved(waiting=2)

    declare_with(channel, queue, paused=False)
    assert texts(consumer.take(2)) == ["a", "b"]


def test_queue_may_begin_paused_and_answers_a_get_with_empty(channel, post):
    queue = queue_with(channel, paused=True)
    post(queue, "job")

    assert get(channel, queue) is None
    await_status(channel, queue, paused=True, ready=1)


@pytest.mark.parametrize("arguments", [{}, {"paused": None}], ids=["absent", "null"])
def test_declaring_without_the_argument_changes_nothing(channel, arguments):
    queue = queue_with(channel, paused=True)
    declare_with(channel, queue, **arguments)

    assert status(channel, queue)["paused"] is True


def test_pausing_needs_the_queues_usual_arguments(connection, channel):
    queue = queue_with(channel, max_length=5)
    with channel_error(406, "x-max-length"):
        declare_with(connection.channel(), queue, paused=True)
    assert status(channel, queue)["paused"] is False

    declare_with(channel, queue, max_length=5, paused=True)
    assert status(channel, queue)["paused"] is True


def test_deliveries_in_flight_can_still_be_settled(channel, queue, post):
    post(queue, "acknowledged", "returned")
    consumer = Consumer(channel, queue)
    acknowledged, returned = consumer.take(2)
    declare_with(channel, queue, paused=True)
    channel.basic_ack(acknowledged.tag)
    channel.basic_reject(returned.tag, requeue=True)

    assert consumer.is_starved(waiting=1)


def test_messages_still_fall_due_and_expire(channel, post):
    queue, dead = queue_and_dead_letters(channel, paused=True)
    Consumer(channel, queue)
    post(queue, "at once", ttl=0)
    post(queue, "later", delay=SOON, ttl=SOON)

    assert texts(collect(channel, dead, 2)) == ["at once", "later"]
