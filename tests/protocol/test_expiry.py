"""Messages that wait too long, and queues that nobody uses."""

import pytest
from pika.exceptions import NackError, UnroutableError

from support.client import Consumer, drain, get, queue_exists, texts, waiting_count
from support.features import (
    HOUR,
    SOON,
    await_message,
    collect,
    consumer_with,
    dead_letters_to,
    deaths,
    declare_with,
    let_pass,
    publish,
    queue_and_dead_letters,
    queue_with,
    takes_at_least,
    texts_and_reasons,
)
from support.waiting import wait_until

waybill_only = pytest.mark.waybill_only

# Long enough that a busy machine renews the queue in time.
UNUSED = 600


def await_deletion(channel, queue):
    """Watches by publishing, since a declaration would keep the queue alive."""

    def is_gone():
        try:
            publish(channel, queue, "anybody there?", mandatory=True)
        except (UnroutableError, NackError):
            return True
        return False

    wait_until(is_gone, "the queue is deleted")


@pytest.mark.parametrize(
    ("queue_ttl", "own_ttl"), [(SOON, None), (None, SOON), (SOON, HOUR), (HOUR, SOON)]
)
def test_message_expires_at_the_sooner_of_its_ttls(channel, post, queue_ttl, own_ttl):
    arguments = {"message_ttl": queue_ttl} if queue_ttl else {}
    queue, dead = queue_and_dead_letters(channel, **arguments)
    with takes_at_least(SOON):
        post(queue, "job", ttl=own_ttl)
        letter = await_message(channel, dead)

    assert deaths(letter) == [(queue, "expired", 1)]
    assert get(channel, queue) is None


def test_messages_expire_in_their_order(channel, post):
    queue, dead = queue_and_dead_letters(channel, message_ttl=SOON)
    sent = [str(number) for number in range(50)]
    post(queue, *sent)

    assert texts(collect(channel, dead, 50)) == sent


def test_expired_message_leaves_the_count_though_nobody_reads(channel, post):
    queue = queue_with(channel, message_ttl=SOON)
    post(queue, "job")

    wait_until(lambda: waiting_count(channel, queue) == 0, "it has expired")


def test_each_queue_expires_its_own_copy(channel, queue, post):
    hasty, dead = queue_and_dead_letters(channel, message_ttl=SOON)
    post(queue, "shared", headers={"CC": [hasty]})
    await_message(channel, dead)

    assert texts(drain(channel, queue)) == ["shared"]


def test_ttl_may_be_beyond_32_bits(channel):
    queue = queue_with(channel, message_ttl=2**32 + 1, expires=2**32 + 1)
    publish(channel, queue, "job", ttl=2**32 + 1)
    let_pass(channel, 10)

    assert texts(drain(channel, queue)) == ["job"]


@waybill_only
def test_short_ttl_behind_a_long_one_expires_on_time(channel, post):
    queue, dead = queue_and_dead_letters(channel)
    post(queue, "patient", ttl=HOUR)
    post(queue, "timeless")
    post(queue, "hasty", ttl=SOON)

    assert await_message(channel, dead).text == "hasty"
    assert waiting_count(channel, queue) == 2


@waybill_only
def test_low_priority_message_expires_behind_a_high_one(channel, post):
    queue, dead = queue_and_dead_letters(channel, max_priority=5)
    post(queue, "urgent", priority=5)
    post(queue, "hasty", priority=1, ttl=SOON)

    assert await_message(channel, dead).text == "hasty"


def test_message_in_flight_expires_only_if_it_comes_back(channel, post):
    queue, dead = queue_and_dead_letters(channel, message_ttl=4 * SOON)
    consumer = Consumer(channel, queue)
    post(queue, "acknowledged", "returned")
    acknowledged, returned = consumer.take(2)
    let_pass(channel, 5 * SOON)
    assert get(channel, dead) is None

    channel.basic_ack(acknowledged.tag)
    channel.basic_reject(returned.tag, requeue=True)
    assert texts_and_reasons(collect(channel, dead, 1)) == [("returned", "expired")]
    assert consumer.is_starved(waiting=0)


@pytest.mark.parametrize("where", ["queue", "message"])
def test_ttl_of_zero_reaches_only_a_consumer_that_is_ready(channel, post, where):
    arguments, ttl = ({"message_ttl": 0}, None) if where == "queue" else ({}, 0)
    queue, dead = queue_and_dead_letters(channel, **arguments)
    post(queue, "too early", ttl=ttl)
    assert await_message(channel, dead).text == "too early"

    consumer = consumer_with(channel, queue, prefetch=1)
    post(queue, "taken", "no room", ttl=ttl)
    assert (consumer.next().text, await_message(channel, dead).text) == ("taken", "no room")


@pytest.mark.parametrize("where", ["queue", "message"])
def test_ttl_of_zero_does_not_wait_for_a_get(channel, post, where):
    arguments, ttl = ({"message_ttl": 0}, None) if where == "queue" else ({}, 0)
    queue, _ = queue_and_dead_letters(channel, **arguments)
    for _ in range(50):
        post(queue, "job", ttl=ttl)

        assert get(channel, queue) is None


def test_dead_letter_gets_the_whole_ttl_of_its_new_queue(channel, post):
    second, dead = queue_and_dead_letters(channel, message_ttl=SOON)
    first = queue_with(channel, message_ttl=SOON, **dead_letters_to(second))

    with takes_at_least(2 * SOON):
        post(first, "job")
        await_message(channel, dead)


def test_unused_queue_is_deleted_with_its_messages_though_it_is_published_to(channel):
    with takes_at_least(2 * SOON):
        queue, dead = queue_and_dead_letters(channel, expires=2 * SOON)
        await_deletion(channel, queue)

    assert not queue_exists(channel.connection, queue)
    assert drain(channel, dead) == []


@pytest.mark.parametrize(
    "use",
    [get, waiting_count, lambda channel, queue: declare_with(channel, queue, expires=UNUSED)],
    ids=["get", "passive", "declare"],
)
def test_using_a_queue_starts_its_time_afresh(channel, use):
    queue = queue_with(channel, expires=UNUSED)
    let_pass(channel, SOON)

    with takes_at_least(UNUSED):
        use(channel, queue)
        await_deletion(channel, queue)


def test_queues_time_runs_only_once_its_last_consumer_has_left(channel):
    queue = queue_with(channel, expires=UNUSED)
    consumer = Consumer(channel, queue)
    let_pass(channel, UNUSED + SOON)

    with takes_at_least(UNUSED):
        channel.basic_cancel(consumer.tag)
        await_deletion(channel, queue)
