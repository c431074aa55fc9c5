"""Messages that wait unseen until their time."""

import time
from datetime import UTC, datetime

import pytest
from pika.exceptions import UnroutableError

from support.client import (
    Consumer,
    bound_queue,
    channel_error,
    declare_exchange,
    declare_queue,
    drain,
    get,
    send,
    texts,
)
from support.features import (
    HOUR,
    SOON,
    await_message,
    await_status,
    collect,
    deaths,
    declare_with,
    let_pass,
    publish,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    takes_at_least,
    transactional,
)

pytestmark = pytest.mark.waybill_only


def delayed_exchange(channel, kind):
    return declare_exchange(channel, "x-delayed-message", arguments={"x-delayed-type": kind})


@pytest.mark.parametrize("name", ["x-delay", "AMQ_SCHEDULED_DELAY"])
@pytest.mark.parametrize("value", [SOON, str(SOON)], ids=["number", "digits"])
def test_message_arrives_unchanged_after_its_delay(channel, queue, post, name, value):
    consumer = Consumer(channel, queue)
    with takes_at_least(SOON):
        post(queue, "later", headers={name: value})
        message = consumer.next()

    assert (message.properties.headers, message.method.redelivered) == ({name: value}, False)
    assert (message.method.exchange, message.method.routing_key) == ("", queue)


@pytest.mark.parametrize("value", [0, "0", ""], ids=repr)
def test_schedule_that_does_not_repeat_is_accepted(channel, queue, post, value):
    post(queue, "once", headers={"AMQ_SCHEDULED_REPEAT": value})

    assert Consumer(channel, queue).next().text == "once"


def test_message_arrives_at_its_delivery_time(channel, queue, post):
    due = int(time.time() * 1000) + 2 * SOON
    post(queue, "later", headers={"x-opt-delivery-time": due})
    Consumer(channel, queue).next()

    assert time.time() * 1000 >= due


def test_delivery_time_may_be_a_timestamp(channel, queue):
    for year in (2020, datetime.now(UTC).year + 2):
        due = datetime(year, 1, 1, tzinfo=UTC)
        publish(channel, queue, str(year), headers={"x-opt-delivery-time": due})

    assert texts(drain(channel, queue)) == ["2020"]


@pytest.mark.parametrize(
    "headers",
    [{"x-delay": 0}, {"x-delay": -HOUR}, {"x-delay": None}, {"x-opt-delivery-time": 1}],
    ids=str,
)
def test_time_that_has_come_is_no_delay(channel, queue, headers):
    publish(channel, queue, "first", headers=headers)
    send(channel, queue, "second")

    assert texts(drain(channel, queue)) == ["first", "second"]


def test_delayed_message_waits_unseen(channel, queue, post):
    post(queue, "later", delay=2**32 + 1)
    post(queue, "now")

    assert texts(drain(channel, queue)) == ["now"]
    await_status(channel, queue, ready=0, waiting=1, entered=2)


def test_due_message_goes_to_the_end_of_the_queue(connection, channel, queue, post):
    tx = transactional(connection)
    post(queue, "delayed", delay=4 * SOON, via=tx)
    post(queue, "before", via=tx)
    tx.tx_commit()
    await_status(channel, queue, ready=2)
    post(queue, "after")

    assert texts(drain(channel, queue)) == ["before", "delayed", "after"]
    await_status(channel, queue, entered=3, acknowledged=3)


def test_messages_fall_due_by_time_and_then_in_their_order(channel, queue, post):
    now = int(time.time() * 1000)
    post(queue, "never", delay=HOUR)
    post(queue, "c", "d", headers={"x-opt-delivery-time": now + 12 * SOON})
    post(queue, "a", "b", headers={"x-opt-delivery-time": now + 10 * SOON})

    assert texts(collect(channel, queue, 4)) == ["a", "b", "c", "d"]


@pytest.mark.parametrize("where", ["queue", "message"])
def test_ttl_starts_when_the_message_falls_due(channel, post, where):
    arguments, ttl = ({"message_ttl": SOON}, None) if where == "queue" else ({}, SOON)
    queue, dead = queue_and_dead_letters(channel, **arguments)

    with takes_at_least(3 * SOON):
        post(queue, "job", delay=2 * SOON, ttl=ttl)
        await_message(channel, dead)


def test_due_message_keeps_its_priority(channel, post):
    queue = queue_with(channel, max_priority=5)
    post(queue, "plain")
    post(queue, "urgent", priority=5, delay=SOON)

    assert texts(collect(channel, queue, 2)) == ["urgent", "plain"]


def test_requeued_or_dead_message_is_not_delayed_again(channel, post):
    queue, dead = queue_and_dead_letters(channel)
    post(queue, "job", delay=SOON)
    reject_next(channel, queue, requeue=True)
    channel.basic_reject(get(channel, queue).tag, requeue=False)
    await_status(channel, queue, dead_lettered=1)

    assert get(channel, dead).text == "job"


def test_delayed_message_exchange_delays_a_dead_letter_again(channel, post):
    exchange = delayed_exchange(channel, "fanout")
    queue, dead = (
        queue_with(channel, dead_letter_exchange=exchange),
        bound_queue(channel, exchange, ""),
    )
    post(queue, "job", delay=SOON)
    held = await_message(channel, queue)

    with takes_at_least(SOON):
        channel.basic_reject(held.tag, requeue=False)
        assert deaths(await_message(channel, dead)) == [(queue, "rejected", 1)]


def test_purge_takes_delayed_messages_from_one_queue_only(channel, queue, post):
    other = declare_queue(channel)
    post(queue, "shared", delay=2 * SOON, headers={"CC": [other]})
    assert channel.queue_purge(queue).method.message_count == 1

    assert await_message(channel, other).text == "shared"
    await_status(channel, queue, waiting=0, purged=1)


def test_queue_declared_again_inherits_no_delayed_message(channel, queue, post):
    post(queue, "old", delay=SOON)
    channel.queue_delete(queue)
    declare_with(channel, queue)
    post(queue, "new", delay=SOON)

    assert texts(collect(channel, queue, 1)) == ["new"]


def test_queue_with_a_delayed_message_is_not_empty(channel, queue):
    publish(channel, queue, "later", delay=HOUR)

    with channel_error(406):
        channel.queue_delete(queue, if_empty=True)


def test_delayed_message_of_a_transaction_waits_for_the_commit(connection, channel, queue, post):
    tx = transactional(connection)
    post(queue, "later", delay=1, via=tx)
    let_pass(channel, SOON)
    assert get(channel, queue) is None

    tx.tx_commit()
    assert await_message(channel, queue).text == "later"


@pytest.mark.parametrize(
    ("kind", "matches"),
    [("direct", ["a.*"]), ("topic", ["a.*", "a.b"]), ("fanout", ["a.*", "a.b", "c"])],
)
def test_delayed_message_exchange_routes_as_its_type(channel, kind, matches):
    exchange = delayed_exchange(channel, kind)
    queue = bound_queue(channel, exchange, "a.*")
    with takes_at_least(SOON):
        for key in ("a.*", "a.b", "c"):
            publish(channel, key, key, exchange=exchange, delay=SOON)

        assert texts(collect(channel, queue, len(matches))) == matches


@pytest.mark.parametrize("name", ["x-delay", "AMQ_SCHEDULED_DELAY"])
@pytest.mark.parametrize("value", [SOON, str(SOON)], ids=["number", "digits"])
def test_dead_letter_is_delayed_again_however_its_delay_is_spelled(channel, post, name, value):
    exchange = delayed_exchange(channel, "fanout")
    queue = queue_with(channel, dead_letter_exchange=exchange)
    channel.queue_bind(queue, exchange)
    consumer = Consumer(channel, queue)
    post(queue, "again", headers={name: value})
    tag = consumer.next().tag

    with takes_at_least(SOON):
        channel.basic_reject(tag, requeue=False)
        consumer.next()


def test_delayed_message_exchange_routes_at_once(channel):
    exchange = delayed_exchange(channel, "direct")
    with pytest.raises(UnroutableError):
        publish(channel, "key", "returned", exchange=exchange, delay=SOON, mandatory=True)
    early = bound_queue(channel, exchange, "key")
    publish(channel, "key", "routed", exchange=exchange, delay=SOON, mandatory=True)
    late = bound_queue(channel, exchange, "key")

    assert (texts(collect(channel, early, 1)), drain(channel, late)) == (["routed"], [])


@pytest.mark.parametrize("kind", [None, 7, "missing", "x-delayed-message"])
def test_delayed_message_exchange_needs_a_real_type(channel, kind):
    with channel_error(406, "x-delayed-type"):
        delayed_exchange(channel, kind)
