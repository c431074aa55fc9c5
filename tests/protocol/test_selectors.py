"""A consumer with `x-selector` gets only what matches. The grammar has unit tests of its own."""

import pytest

from support.client import channel_error, drain, get, texts, texts_and_redelivered
from support.features import SOON, consumer_with, publish, queue_with, reject_next, status

pytestmark = pytest.mark.waybill_only

ORDERS = {
    "a": {"headers": {"region": "eu-west", "amount": 5, "rush": True}, "correlation_id": "call-1"},
    "b": {"headers": {"region": "us", "amount": 2**40, "rush": False}, "priority": 7},
    "c": {"headers": {"region": None, "amount": "5"}, "type": "refund"},
    "d": {"delivery_mode": 2},
}


@pytest.fixture
def post_colors(post):
    """Each body is a color and a number."""

    def post_colors(queue, names, **options):
        for name in names.split():
            post(queue, name, headers={"color": name[:-1]}, **options)

    return post_colors


def wanting(channel, queue, color, **options):
    return consumer_with(channel, queue, selector=f"color = '{color}'", **options)


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("region = 'us'", "b"),
        ("region <> 'us'", "a"),
        ("NOT (region = 'us')", "a"),
        ("region IS NULL", "cd"),
        ("region LIKE 'eu-%' or region in ('us', 'ca')", "ab"),
        ("amount * 2 BETWEEN 9.5 AND 10", "a"),
        ("amount > 4294967296 AND NOT rush", "b"),
        (" ", "abcd"),
        ("missing = 1 OR rush", "a"),
        ("JMSCorrelationID = 'call-1'", "a"),
        ("JMSPriority > 5", "b"),
        ("JMSType = 'refund'", "c"),
        ("JMSDeliveryMode = 'PERSISTENT'", "d"),
    ],
)
def test_selector_takes_its_matches_and_leaves_the_rest_untouched(
    channel, queue, selector, matches
):
    for text, options in ORDERS.items():
        publish(channel, queue, text, **options)

    assert texts(consumer_with(channel, queue, selector=selector).take(len(matches))) == [*matches]
    rest = [(text, False) for text in ORDERS if text not in matches]
    assert texts_and_redelivered(drain(channel, queue)) == rest


def test_each_consumer_gets_its_own_in_order_from_backlog_and_newcomers(
    channel, queue, post_colors
):
    post_colors(queue, "green1 red1 blue1 red2")
    red, blue = wanting(channel, queue, "red"), wanting(channel, queue, "blue")
    post_colors(queue, "blue2 green2 red3")

    assert texts(red.take(3) + blue.take(2)) == ["red1", "red2", "red3", "blue1", "blue2"]
    assert red.is_starved(waiting=2)


def test_busy_consumers_matches_wait_for_it_and_hold_up_nobody(channel, queue, post_colors):
    red, blue = wanting(channel, queue, "red", prefetch=1), wanting(channel, queue, "blue")
    post_colors(queue, "red1 red2 blue1")
    assert blue.next().text == "blue1"

    red.channel.basic_ack(red.next().tag)
    assert red.next().text == "red2"


def test_selector_sees_a_message_that_returns_behind_it(channel, queue, post_colors):
    post_colors(queue, "red1 blue1 red2")
    held = get(channel, queue)
    red = wanting(channel, queue, "red")
    assert red.next().text == "red2"

    channel.basic_reject(held.tag, requeue=True)
    assert red.next().text == "red1"


def test_selector_sees_messages_that_fall_due_or_end_their_rest(channel, post_colors):
    queue = queue_with(channel, retry_delay=SOON)
    red = wanting(channel, queue, "red")
    post_colors(queue, "blue1 red1", delay=SOON)
    red.channel.basic_reject(red.next().tag, requeue=True)

    assert texts_and_redelivered(red.take(1)) == [("red1", True)]


@pytest.mark.parametrize("selector", ["JMSRedelivered", "JMSXDeliveryCount = 2"])
def test_message_may_match_only_once_it_has_come_back(channel, queue, post, selector):
    second_line = consumer_with(channel, queue, selector=selector)
    post(queue, "hard", "easy")
    reject_next(channel, queue, requeue=True)

    assert second_line.next().text == "hard"
    assert second_line.is_starved(waiting=1)


def test_selector_keeps_to_priorities(channel, post_colors):
    queue = queue_with(channel, max_priority=5)
    post_colors(queue, "red3 blue1 red4")
    post_colors(queue, "blue2 red1", priority=5)
    red = wanting(channel, queue, "red", prefetch=1)
    arrived = [red.next()]
    post_colors(queue, "red2", priority=3)
    for _ in range(3):
        red.channel.basic_ack(arrived[-1].tag)
        arrived.append(red.next())

    assert texts(arrived) == ["red1", "red2", "red3", "red4"]


def test_selector_goes_on_after_a_purge(channel, queue, post_colors):
    red = wanting(channel, queue, "red")
    post_colors(queue, "blue1 blue2")
    channel.queue_purge(queue)
    post_colors(queue, "red1")

    assert red.next().text == "red1"


@pytest.mark.parametrize("selector", ["color =", "color = 'open", "(a = 1", "a LIKE 5", 7])
def test_bad_selector_is_406_and_leaves_no_consumer(channel, queue, selector):
    with channel_error(406, "x-selector"):
        consumer_with(channel, queue, selector=selector)

    assert status(channel, queue)["consumers"] == 0


def test_deeply_nested_selector_is_406(channel, queue):
    with channel_error(406, "x-selector"):
        consumer_with(channel, queue, selector="(" * 20_000 + "a" + ")" * 20_000)
