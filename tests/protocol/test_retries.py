"""Delivery counts, delivery limits, and the rests between deliveries."""

import pytest
from pika.spec import Basic

from support import wire
from support.client import Consumer, drain, get, send, texts, texts_and_redelivered
from support.features import (
    HOUR,
    SOON,
    await_message,
    await_status,
    collect,
    deaths,
    header,
    let_pass,
    publish,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    store,
    takes_at_least,
    texts_and_reasons,
    transactional,
)
from support.raw import RawClient

waybill_only = pytest.mark.waybill_only

WAYS_BACK = {
    "nack": lambda channel, tag: channel.basic_nack(tag, requeue=True),
    "reject": lambda channel, tag: channel.basic_reject(tag, requeue=True),
    "recover": lambda channel, _: channel.basic_recover(requeue=True),
    "close": lambda channel, _: channel.close(),
}


def count_of(message):
    return header(message, "x-delivery-count")


@pytest.mark.parametrize("way", WAYS_BACK)
def test_count_rises_each_time_that_a_message_comes_back(connection, channel, post, way):
    queue = queue_with(channel, queue_type="quorum")
    post(queue, "job")
    counts = []
    for _ in range(3):
        worker = connection.channel()
        message = await_message(worker, queue)
        counts.append(count_of(message))
        WAYS_BACK[way](worker, message.tag)

    assert counts == [None, 1, 2]


def test_count_rises_only_for_what_a_lost_consumer_held(raw, channel, post):
    queue = queue_with(channel, queue_type="quorum")
    post(queue, "held", "waiting")
    raw.consume(queue, prefetch=1)
    raw.read_delivery()
    raw.hang_up()

    counts = {each.text: count_of(each) for each in collect(channel, queue, 2)}
    assert counts == {"held": 1, "waiting": None}


def test_count_is_a_long_that_replaces_the_publishers_own(raw, channel):
    queue = queue_with(channel, queue_type="quorum")
    publish(channel, queue, "job", headers={"x-delivery-count": 7})
    reject_next(channel, queue, requeue=True)
    raw.consume(queue)
    raw.expect(Basic.Deliver)

    headers = wire.table({b"x-delivery-count": b"l" + (1).to_bytes(8)})
    assert raw.read_content().properties == wire.headers_property(headers)


def test_plain_queue_adds_no_count_and_has_no_limit(channel, queue):
    send(channel, queue, "job")
    for _ in range(30):
        reject_next(channel, queue, requeue=True)

    assert get(channel, queue).properties.headers is None


@waybill_only
@pytest.mark.parametrize("argument", ["delivery_limit", "retry_delay"])
def test_limit_or_delay_brings_the_count_to_any_queue(channel, post, argument):
    queue = queue_with(channel, **{argument: 5})
    post(queue, "job", headers={"own": "kept"})
    reject_next(channel, queue, requeue=True)

    assert await_message(channel, queue).properties.headers == {
        "own": "kept",
        "x-delivery-count": 1,
    }


@pytest.mark.parametrize(
    ("arguments", "deliveries"),
    [({"delivery_limit": 0}, 1), ({"delivery_limit": 2}, 3), ({}, 21)],
    ids=["0", "2", "default"],
)
def test_message_is_dead_once_its_count_is_above_the_limit(channel, post, arguments, deliveries):
    queue, dead = queue_and_dead_letters(channel, queue_type="quorum", **arguments)
    post(queue, "poison")
    for _ in range(deliveries):
        reject_next(channel, queue, requeue=True)

    letter = await_message(channel, dead)
    assert (deaths(letter), count_of(letter)) == ([(queue, "delivery_limit", 1)], None)
    assert get(channel, queue) is None


def test_limit_of_minus_one_is_none(channel):
    queue = queue_with(channel, queue_type="quorum", delivery_limit=-1)
    send(channel, queue, "job")
    for _ in range(25):
        reject_next(channel, queue, requeue=True)

    assert count_of(await_message(channel, queue)) == 25


def test_message_that_kills_its_consumers_is_dead_in_the_end(url, channel, post):
    queue, dead = queue_and_dead_letters(channel, queue_type="quorum", delivery_limit=1)
    post(queue, "poison")
    for _ in range(2):
        with RawClient(url) as victim:
            victim.log_in().consume(queue)
            victim.read_delivery()

    assert texts_and_reasons(collect(channel, dead, 1)) == [("poison", "delivery_limit")]


@waybill_only
def test_each_queue_counts_for_itself(channel, post):
    queues = [queue_with(channel, delivery_limit=5) for _ in range(2)]
    for queue in queues:
        channel.queue_bind(queue, "amq.fanout")
    post("", "shared", exchange="amq.fanout")
    reject_next(channel, queues[0], requeue=True)

    assert [count_of(get(channel, queue)) for queue in queues] == [1, None]


@waybill_only
def test_only_a_committed_requeue_counts(connection, channel, post):
    queue = queue_with(channel, delivery_limit=5)
    post(queue, "job")
    tx = transactional(connection)
    tag = reject_next(tx, queue, requeue=True).tag
    tx.tx_rollback()
    tx.basic_reject(tag, requeue=True)
    tx.tx_commit()

    assert count_of(await_message(channel, queue)) == 1


@waybill_only
@pytest.mark.parametrize(
    ("arguments", "rests"),
    [
        ({}, [20, 40, 80]),
        ({"retry_multiplier": 3}, [20, 60, 180]),
        # Without the cap, the third rest would outlast the test.
        ({"retry_multiplier": 1000, "retry_max_delay": 50}, [20, 50, 50]),
        ({"retry_multiplier": 1}, [20] * 12),
    ],
    ids=["default", "tripled", "capped", "constant"],
)
def test_rest_grows_with_the_count(channel, arguments, rests):
    queue = queue_with(channel, retry_delay=20, **arguments)
    store(channel, queue, "job")
    consumer = Consumer(channel, queue)
    message = consumer.next()
    for rest in rests:
        with takes_at_least(rest):
            channel.basic_nack(message.tag, requeue=True)
            message = consumer.next()

    assert count_of(message) == len(rests)


@waybill_only
def test_rabbitmqs_delayed_retry_adds_its_minimum_each_time_up_to_its_maximum(channel):
    queue = queue_with(
        channel, delayed_retry_type="all", delayed_retry_min=20, delayed_retry_max=50
    )
    store(channel, queue, "job")
    consumer = Consumer(channel, queue)
    message = consumer.next()
    for rest in (20, 40, 50, 50):
        with takes_at_least(rest):
            channel.basic_nack(message.tag, requeue=True)
            message = consumer.next()


@waybill_only
def test_disabled_delayed_retry_gives_no_rest(channel):
    queue = queue_with(channel, delayed_retry_type="disabled", delayed_retry_min=HOUR)
    store(channel, queue, "job")
    reject_next(channel, queue, requeue=True)

    assert await_message(channel, queue).text == "job"


@waybill_only
@pytest.mark.parametrize("way", WAYS_BACK)
def test_others_go_past_a_resting_message(connection, channel, post, way):
    queue = queue_with(channel, retry_delay=HOUR)
    post(queue, "resting", "next")
    worker = connection.channel()
    WAYS_BACK[way](worker, get(worker, queue).tag)
    await_status(channel, queue, in_flight=0, waiting=2, ready=1)

    assert texts(drain(channel, queue)) == ["next"]


@waybill_only
def test_rested_message_returns_to_its_place(channel, post):
    queue = queue_with(channel, retry_delay=SOON)
    post(queue, "rested", "next")
    reject_next(channel, queue, requeue=True)

    assert texts_and_redelivered(collect(channel, queue, 2)) == [("rested", True), ("next", False)]


@waybill_only
def test_message_past_its_limit_does_not_rest_first(channel, post):
    queue, dead = queue_and_dead_letters(channel, retry_delay=HOUR, delivery_limit=0)
    post(queue, "poison")
    reject_next(channel, queue, requeue=True)

    assert await_message(channel, dead).text == "poison"


@waybill_only
def test_purged_message_does_not_return_from_its_rest(channel, post):
    queue = queue_with(channel, retry_delay=SOON)
    post(queue, "purged")
    reject_next(channel, queue, requeue=True)
    assert channel.queue_purge(queue).method.message_count == 1
    let_pass(channel, SOON)

    assert drain(channel, queue) == []
