"""A bad argument or header is refused by name, and a queue's arguments never change."""

import pytest
from pika.spec import Queue

from support import wire
from support.client import Consumer, channel_error, declare_queue, queue_exists, unique
from support.features import (
    HOUR,
    await_status,
    declare_with,
    publish,
    queue_with,
    reject_next,
    status,
    store,
)

waybill_only = pytest.mark.waybill_only

YEAR = 366 * 24 * HOUR


def cases(shared, own):
    """Names with each of their values. Those in `own` are for Waybill alone."""
    return [
        pytest.param(name, value, marks=marks, id=f"{name}={value!r}")
        for table, marks in [(shared, ()), (own, waybill_only)]
        for name, values in table.items()
        for value in values
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    cases(
        {
            "x-message-ttl": [-1, "5", True, 101 * YEAR],
            "x-expires": [0, -1, "5", 101 * YEAR],
            "x-max-length": [-1, "5"],
            "x-max-length-bytes": [-1, "5"],
            "x-overflow": ["drop-tail", 1],
            "x-dead-letter-exchange": [1],
            "x-dead-letter-routing-key": ["without an exchange"],
            "x-max-priority": [-1, 256, "5"],
            "x-single-active-consumer": ["true", 1],
        },
        {
            "x-dead-letter-exchange": ["x" * 256],
            "x-delivery-limit": [-2, "5"],
            "x-dead-letter-strategy": ["exactly-once", 1],
            "x-delayed-retry-type": ["failed", 1],
            "x-retry-delay": [-1, "5", 101 * YEAR],
            "x-retry-multiplier": [0, 1001, "2"],
            "x-retry-max-delay": [-1, "5"],
            "x-group-max-in-flight": [0, -1, "1"],
            "x-dedup-window": [-1, "5"],
            "x-dedup-max-ids": [-1, "5"],
            "x-consumer-timeout": [-1, "5"],
            "x-paused": ["true", 1],
        },
    ),
)
def test_bad_queue_argument_is_406(connection, channel, name, value):
    queue = unique("queue")
    with channel_error(406, name):
        channel.queue_declare(queue, durable=True, arguments={name: value})

    assert not queue_exists(connection, queue)


@pytest.mark.parametrize(
    ("name", "value"),
    cases({"x-priority": ["1", True]}, {"x-browse": ["true", 1], "x-consumer-timeout": [-1, "5"]}),
)
def test_bad_consumer_argument_is_406(channel, queue, name, value):
    with channel_error(406, name):
        Consumer(channel, queue, auto_ack=True, arguments={name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    cases(
        {},
        {
            "x-group-id": [True, ["a"]],
            "JMSXGroupID": [{"a": 1}],
            "x-dedup-id": ["", b"", True],
            "_AMQ_DUPL_ID": [["a"]],
            "x-delay": ["soon", True, 101 * YEAR],
            "AMQ_SCHEDULED_DELAY": [[1]],
            "x-opt-delivery-time": ["tomorrow", True],
            "AMQ_SCHEDULED_TIME": ["tomorrow"],
            "AMQ_SCHEDULED_CRON": ["0 * * * *"],
            "AMQ_SCHEDULED_PERIOD": [1000],
            "AMQ_SCHEDULED_REPEAT": [9, "9"],
            "AMQ_SCHEDULER_ACTION": ["REMOVEALL"],
        },
    ),
)
def test_bad_header_is_406(connection, channel, queue, name, value):
    with channel_error(406, name):
        publish(channel, queue, "job", headers={name: value})

    assert status(connection.channel(), queue)["entered"] == 0


@waybill_only
def test_times_may_be_100_years(channel):
    century = 100 * 365 * 24 * HOUR
    times = ["message_ttl", "expires", "retry_delay", "dedup_window", "consumer_timeout"]
    queue = queue_with(channel, retry_multiplier=1000, **dict.fromkeys(times, century))
    store(channel, queue, "delayed", delay=century, ttl=century, dedup="1")
    store(channel, queue, "resting", ttl=century)
    reject_next(channel, queue, requeue=True)

    await_status(channel, queue, ready=0, waiting=2)


SHARED = {
    "x-message-ttl": [(HOUR, 2 * HOUR), (HOUR, None), (None, HOUR)],
    "x-expires": [(HOUR, 2 * HOUR)],
    "x-max-length": [(1, 2)],
    "x-max-length-bytes": [(1, 2)],
    "x-overflow": [("reject-publish", "drop-head")],
    "x-dead-letter-exchange": [("a", "b")],
    "x-dead-letter-routing-key": [("a", "b"), ("a", None)],
    "x-max-priority": [(1, 2)],
    "x-single-active-consumer": [(True, None)],
}
OWN = {
    "x-delivery-limit": [(1, 2), (1, None)],
    "x-dead-letter-strategy": [("at-least-once", "at-most-once")],
    "x-retry-delay": [(1, 2)],
    "x-retry-multiplier": [(3, 4)],
    "x-retry-max-delay": [(10, 20)],
    "x-group-max-in-flight": [(1, 2)],
    "x-dedup-window": [(HOUR, 2 * HOUR)],
    "x-dedup-max-ids": [(1, 2)],
    "x-consumer-timeout": [(HOUR, 2 * HOUR)],
}


@pytest.mark.parametrize(("name", "values"), cases(SHARED, OWN))
def test_queue_may_be_declared_again_only_with_the_same_argument(channel, name, values):
    needed = {"x-dead-letter-exchange": ""} | ({"x-retry-delay": 1} if "retry" in name else {})
    first, second = (needed | ({} if value is None else {name: value}) for value in values)
    queue = declare_queue(channel, arguments=first)
    channel.queue_declare(queue, durable=True, arguments=dict(reversed(first.items())))

    with channel_error(406, f"inequivalent arg '{name}'"):
        channel.queue_declare(queue, durable=True, arguments=second)


@waybill_only
def test_argument_that_rabbitmq_does_not_compare_may_be_left_out_and_still_holds(channel):
    queue = queue_with(channel, retry_delay=HOUR, group_max_in_flight=1, consumer_timeout=HOUR)
    declare_with(channel, queue)
    store(channel, queue, "resting")
    reject_next(channel, queue, requeue=True)

    await_status(channel, queue, ready=0, waiting=1)


@pytest.mark.parametrize(("letter", "width"), [(b"b", 1), (b"s", 2), (b"l", 8)])
def test_number_of_another_width_is_the_same_argument(raw, channel, letter, width):
    queue = queue_with(channel, max_length=5)
    arguments = wire.table({b"x-max-length": letter + (5).to_bytes(width)})
    raw.write(wire.queue_declare_frame(raw.channel, queue, arguments))

    assert raw.expect(Queue.DeclareOk).queue == queue
