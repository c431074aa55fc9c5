"""The arguments that other protocols' subscriptions are made of, as an AMQP client can use them."""

import pytest

from support.client import (
    channel_error,
    confirming_channel,
    declare_queue,
    drain,
    get,
    publish_keys,
    texts,
)
from support.features import let_pass, publish, queue_with, x_arguments

pytestmark = pytest.mark.waybill_only

KEYS = ["a.b", "a.*", "a.+", "a.b.c", "ab", "$a.b"]


def subscribed(channel, key, **arguments):
    queue = declare_queue(channel)
    channel.queue_bind(queue, "amq.topic", key, x_arguments(**arguments))
    return queue


@pytest.mark.parametrize(
    ("syntax", "key", "expected"),
    [
        ("amqp", "a.*", ["a.b", "a.*", "a.+"]),
        ("amqp", "*.b", ["a.b", "$a.b"]),
        ("mqtt", "a.*", ["a.*"]),
        ("mqtt", "+.b", ["a.b"]),
        ("exact", "a.+", ["a.+"]),
        ("glob", "a*b*", ["a.b", "a.b.c", "ab"]),
    ],
)
def test_key_is_read_in_its_syntax(channel, syntax, key, expected):
    queue = subscribed(channel, key, filter_syntax=syntax)
    publish_keys(channel, "amq.topic", *KEYS)

    assert texts(drain(channel, queue)) == expected


def test_binding_takes_only_what_its_selector_matches(channel):
    queue = subscribed(channel, "orders", selector="amount > 100")
    for amount in (50, 150, 70, 170):
        publish(channel, "orders", str(amount), exchange="amq.topic", headers={"amount": amount})

    assert texts(drain(channel, queue)) == ["150", "170"]


@pytest.mark.parametrize(
    ("key", "arguments", "phrase"),
    [
        ("a", {"filter_syntax": "regex"}, "x-filter-syntax"),
        ("a", {"selector": "amount >"}, "x-selector"),
        ("a", {"selector": 7}, "x-selector"),
    ],
)
def test_bad_argument_of_a_binding_is_refused(channel, key, arguments, phrase):
    with channel_error(406, phrase):
        subscribed(channel, key, **arguments)


def test_no_local_queue_takes_only_other_connections_messages(url, channel):
    queue = channel.queue_declare("", exclusive=True, arguments={"x-no-local": True}).method.queue
    publish(channel, queue, "own")
    with confirming_channel(url) as other:
        publish(other, queue, "foreign")

    assert texts(drain(channel, queue)) == ["foreign"]


def test_no_local_needs_an_exclusive_queue(channel):
    with channel_error(406, "x-no-local"):
        queue_with(channel, no_local=True)


def test_returned_message_outlives_its_time_if_the_queue_keeps_it(channel, post):
    queue = queue_with(channel, keep_returned=True)
    post(queue, "seen", "unseen", ttl=1500)
    channel.basic_nack(get(channel, queue).method.delivery_tag)
    let_pass(channel, 1600)

    assert texts(drain(channel, queue)) == ["seen"]
