"""Routing by headers."""

import pytest
from pika.spec import Basic

from support import wire
from support.client import channel_error, declare_exchange, declare_queue, drain, texts
from support.features import publish

MESSAGES = {
    "none": None,
    "a": {"a": 1},
    "b": {"b": "two"},
    "ab": {"a": 1, "b": "two", "extra": True},
    "wrong": {"a": 2, "b": "TWO"},
    "x": {"x-c": 3},
    "ax": {"a": 1, "x-c": 3},
}


@pytest.fixture
def exchange(channel):
    return declare_exchange(channel, "headers")


def publish_all(channel, exchange):
    for text, headers in MESSAGES.items():
        publish(channel, "ignored", text, exchange=exchange, headers=headers)


@pytest.mark.parametrize(
    ("arguments", "matches"),
    [
        ({"a": 1, "b": "two"}, ["ab"]),
        ({"x-match": "all", "a": 1, "b": "two"}, ["ab"]),
        ({"x-match": "any", "a": 1, "b": "two"}, ["a", "b", "ab", "ax"]),
        ({"x-match": "all", "a": 1, "x-c": 3}, ["a", "ab", "ax"]),
        ({"x-match": "any", "b": "two", "x-c": 3}, ["b", "ab"]),
        ({"x-match": "all-with-x", "a": 1, "x-c": 3}, ["ax"]),
        ({"x-match": "any-with-x", "b": "two", "x-c": 3}, ["b", "ab", "x", "ax"]),
        ({"b": None}, ["b", "ab", "wrong"]),
        ({}, list(MESSAGES)),
        ({"x-match": "any"}, []),
    ],
    ids=str,
)
def test_binding_matches(channel, exchange, queue, arguments, matches):
    channel.queue_bind(queue, exchange, "key", arguments)
    publish_all(channel, exchange)

    assert texts(drain(channel, queue)) == matches


def test_numbers_are_compared_by_value_whatever_their_width(raw, channel, exchange, queue):
    channel.queue_bind(queue, exchange, arguments={"n": 1})
    widths = {b"b": 1, b"B": 1, b"s": 2, b"u": 2, b"I": 4, b"i": 4, b"l": 8, b"t": 1}
    raw.select_confirms()
    for letter, width in widths.items():
        headers = wire.headers_property(wire.table({b"n": letter + (1).to_bytes(width)}))
        raw.publish("", letter, exchange=exchange, properties=headers)
        raw.expect(Basic.Ack)

    assert texts(drain(channel, queue)) == list("bBsuIil")


@pytest.mark.parametrize(
    ("bound", "same", "different"),
    [("1", b"1", 1), ([1, "a"], [1, "a"], [1]), ({"k": 1}, {"k": 1}, {"k": 2}), (None, None, ...)],
    ids=["string", "array", "table", "null"],
)
def test_other_values_are_compared_whole(channel, exchange, queue, bound, same, different):
    channel.queue_bind(queue, exchange, arguments={"v": bound})
    publish(channel, "", "same", exchange=exchange, headers={"v": same})
    headers = {} if different is ... else {"v": different}
    publish(channel, "", "different", exchange=exchange, headers=headers)

    assert texts(drain(channel, queue)) == ["same"]


def test_bindings_give_one_copy_and_are_told_apart_by_their_arguments(channel, exchange, queue):
    for arguments in ({"a": 1}, {"b": "two"}, {"extra": True}):
        channel.queue_bind(queue, exchange, "", arguments)
    channel.queue_unbind(queue, exchange, "", {"a": 1})
    publish_all(channel, exchange)

    assert texts(drain(channel, queue)) == ["b", "ab"]


@pytest.mark.parametrize("name", ["amq.headers", "amq.match"])
def test_built_in_exchange_is_durable_and_routes(channel, name):
    channel.exchange_declare(name, "headers", durable=True)
    queue = declare_queue(channel, exclusive=True)
    channel.queue_bind(queue, name, arguments={"a": 2})
    publish_all(channel, name)

    assert texts(drain(channel, queue)) == ["wrong"]


@pytest.mark.parametrize("value", ["some", 1])
def test_unknown_x_match_is_406(channel, exchange, queue, value):
    with channel_error(406, "x-match"):
        channel.queue_bind(queue, exchange, arguments={"x-match": value})
