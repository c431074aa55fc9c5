"""Exchanges, bindings and routing."""

import pytest

from support.client import (
    bound_queue,
    declare_exchange,
    drain,
    exchange_exists,
    get,
    publish_keys,
    texts,
    unique,
)

CELERY_DELAY_KEY = ".".join(["0"] * 27 + ["1", "tasks"])
KEYS = ["", "a", "b", "a.b", "a.c", "b.a", "a.b.c", "a.b.b.c", "a..c", "ab"]


@pytest.mark.parametrize("kind", ["direct", "fanout", "topic"])
def test_built_in_exchange_is_durable_and_routes(channel, kind):
    exchange = f"amq.{kind}"
    channel.exchange_declare(exchange, kind, durable=True)
    queue = bound_queue(channel, exchange, "key")
    publish_keys(channel, exchange, "key")

    message = get(channel, queue)
    assert (message.method.exchange, message.method.routing_key) == (exchange, "key")


def test_direct_exchange_takes_wildcards_and_case_literally(channel):
    exchange = declare_exchange(channel, "direct")
    queue = bound_queue(channel, exchange, "a.*", "#", "b")
    publish_keys(channel, exchange, "a.b", "B", "a.*", "#", "b")

    assert texts(drain(channel, queue)) == ["a.*", "#", "b"]


def test_fanout_exchange_ignores_keys(channel):
    exchange = declare_exchange(channel, "fanout")
    queues = [bound_queue(channel, exchange, key) for key in ("a", "b")]
    publish_keys(channel, exchange, "c")

    assert [texts(drain(channel, queue)) for queue in queues] == [["c"], ["c"]]


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("", [""]),
        ("a.b", ["a.b"]),
        ("#", KEYS),
        ("#.#", KEYS),
        ("*", ["a", "b", "ab"]),
        ("a.*", ["a.b", "a.c"]),
        ("a.#", ["a", "a.b", "a.c", "a.b.c", "a.b.b.c", "a..c"]),
        ("#.a", ["a", "b.a"]),
        ("a.*.c", ["a.b.c", "a..c"]),
        ("a.#.c", ["a.c", "a.b.c", "a.b.b.c", "a..c"]),
        ("#.b.#", ["b", "a.b", "b.a", "a.b.c", "a.b.b.c"]),
        ("*.*.*.#", ["a.b.c", "a.b.b.c", "a..c"]),
        ("a*", []),
    ],
)
def test_topic_pattern_matches(channel, pattern, matches):
    exchange = declare_exchange(channel, "topic")
    queue = bound_queue(channel, exchange, pattern)
    publish_keys(channel, exchange, *KEYS)

    assert texts(drain(channel, queue)) == matches


def test_topic_key_may_have_29_words(channel):
    exchange = declare_exchange(channel, "topic")
    queue = bound_queue(channel, exchange, "*." * 27 + "1.#")
    publish_keys(channel, exchange, CELERY_DELAY_KEY.replace("1", "0"), CELERY_DELAY_KEY)

    assert texts(drain(channel, queue)) == [CELERY_DELAY_KEY]


@pytest.mark.parametrize("kind", ["fanout", "topic"])
def test_queue_matched_by_several_bindings_gets_one_copy(channel, kind):
    exchange = declare_exchange(channel, kind)
    queue = bound_queue(channel, exchange, "a.b", "a.*", "#")
    publish_keys(channel, exchange, "a.b")

    assert texts(drain(channel, queue)) == ["a.b"]


@pytest.mark.parametrize("kind", ["direct", "fanout", "topic"])
def test_one_unbind_undoes_a_binding_made_twice(channel, kind):
    exchange = declare_exchange(channel, kind)
    queue = bound_queue(channel, exchange, "key", "key")
    channel.basic_publish(exchange, "key", "before")
    channel.queue_unbind(queue, exchange, "key")
    channel.basic_publish(exchange, "key", "after")

    assert texts(drain(channel, queue)) == ["before"]


@pytest.mark.parametrize("kind", ["direct", "fanout", "topic"])
def test_unbind_leaves_the_queues_other_bindings(channel, kind):
    exchange = declare_exchange(channel, kind)
    queue = bound_queue(channel, exchange, "kept", "removed")
    channel.queue_unbind(queue, exchange, "removed")
    channel.queue_unbind(queue, exchange, "never bound")
    publish_keys(channel, exchange, "kept")

    assert texts(drain(channel, queue)) == ["kept"]


def test_exchange_declared_again_inherits_no_binding(channel):
    exchange = declare_exchange(channel, "fanout")
    queue = bound_queue(channel, exchange, "")
    channel.exchange_delete(exchange)
    channel.exchange_declare(exchange, "fanout")
    publish_keys(channel, exchange, "unheard")

    assert drain(channel, queue) == []


def test_deleting_a_missing_exchange_succeeds(channel):
    assert channel.exchange_delete(unique("missing")).method.NAME == "Exchange.DeleteOk"


def test_auto_delete_exchange_goes_with_its_last_binding(connection, channel):
    exchange = declare_exchange(channel, "direct", auto_delete=True)
    first, last = (bound_queue(channel, exchange, "key") for _ in range(2))
    channel.queue_unbind(first, exchange, "key")
    assert exchange_exists(connection, exchange)

    channel.queue_delete(last)
    assert not exchange_exists(connection, exchange)
