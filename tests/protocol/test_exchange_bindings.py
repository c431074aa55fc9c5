"""Exchanges that are bound to exchanges."""

import itertools

import pytest
from pika.exceptions import UnroutableError
from pika.spec import Channel, Exchange

from support.client import (
    bound_queue,
    channel_error,
    declare_exchange,
    drain,
    exchange_exists,
    publish_keys,
    texts,
)
from support.features import publish


def fanouts(channel, count, **options):
    return [declare_exchange(channel, "fanout", **options) for _ in range(count)]


def test_message_must_match_at_each_step_and_keeps_its_first_exchange(channel, post):
    source = declare_exchange(channel, "topic")
    destination = declare_exchange(channel, "direct", internal=True)
    channel.exchange_bind(destination, source, "a.*")
    queue = bound_queue(channel, destination, "a.b", "c")
    for key in ("a.a", "a.b", "c"):
        post(key, key, exchange=source)

    assert [(each.text, each.method.exchange) for each in drain(channel, queue)] == [
        ("a.b", source)
    ]


def test_binding_leads_one_way(channel):
    source, destination = fanouts(channel, 2)
    channel.exchange_bind(destination, source)
    queue = bound_queue(channel, source, "")
    publish_keys(channel, destination, "upstream")

    assert drain(channel, queue) == []


def test_queue_gets_one_copy_through_any_number_of_ways_and_cycles(channel, queue):
    exchanges = fanouts(channel, 4)
    for destination, source in itertools.product(exchanges, repeat=2):
        channel.exchange_bind(destination, source)
        channel.queue_bind(queue, source)
    publish_keys(channel, exchanges[0], "once")

    assert texts(drain(channel, queue)) == ["once"]


def test_long_chain_is_followed_to_its_end(channel):
    exchanges = fanouts(channel, 100)
    for source, destination in itertools.pairwise(exchanges):
        channel.exchange_bind(destination, source)
    queue = bound_queue(channel, exchanges[-1], "")
    publish_keys(channel, exchanges[0], "far")

    assert texts(drain(channel, queue)) == ["far"]


def test_queue_and_exchange_of_one_name_are_different_destinations(channel, queue):
    (source,) = fanouts(channel, 1)
    channel.exchange_declare(queue, "fanout")
    behind = bound_queue(channel, queue, "")
    channel.exchange_bind(queue, source)
    channel.queue_bind(queue, source, "")
    channel.queue_unbind(queue, source, "")
    publish_keys(channel, source, "news")

    assert (drain(channel, queue), texts(drain(channel, behind))) == ([], ["news"])


def test_one_unbind_undoes_a_binding_made_twice(channel):
    source, destination = fanouts(channel, 2)
    queue = bound_queue(channel, destination, "")
    for _ in range(2):
        channel.exchange_bind(destination, source, "key")
    channel.exchange_unbind(destination, source, "key")
    publish_keys(channel, source, "unheard")

    assert drain(channel, queue) == []


@pytest.mark.parametrize("end", [0, 1], ids=["source", "destination"])
def test_exchange_declared_again_inherits_no_binding(channel, end):
    source, destination = ends = fanouts(channel, 2)
    channel.exchange_bind(destination, source)
    channel.exchange_delete(ends[end])
    channel.exchange_declare(ends[end], "fanout")
    queue = bound_queue(channel, destination, "")
    publish_keys(channel, source, "unheard")

    assert drain(channel, queue) == []


def test_message_that_reaches_only_exchanges_is_unroutable(channel):
    source, destination = fanouts(channel, 2)
    channel.exchange_bind(destination, source)

    with pytest.raises(UnroutableError):
        publish(channel, "", "lost", exchange=source, mandatory=True)


def test_unbind_auto_deletes_only_the_source(connection, channel):
    source, destination = ends = fanouts(channel, 2, auto_delete=True)
    channel.exchange_bind(destination, source)
    channel.exchange_unbind(destination, source)

    assert [exchange_exists(connection, end) for end in ends] == [False, True]


def test_auto_deletion_runs_up_a_chain(connection, channel):
    source, destination = ends = fanouts(channel, 2, auto_delete=True)
    channel.exchange_bind(destination, source)
    channel.queue_delete(bound_queue(channel, destination, ""))

    assert [exchange_exists(connection, end) for end in ends] == [False, False]


def test_only_the_source_counts_as_used(channel):
    source, first, second = fanouts(channel, 3)
    for destination in (first, second):
        channel.exchange_bind(destination, source)
    channel.exchange_delete(first, if_unused=True)

    with channel_error(406):
        channel.exchange_delete(source, if_unused=True)


@pytest.mark.parametrize("end", ["source", "destination"])
@pytest.mark.parametrize(
    ("method", "name", "code"),
    [(Exchange.Bind, "missing", 404), (Exchange.Bind, "", 403), (Exchange.Unbind, "", 403)],
)
def test_missing_or_default_exchange_is_refused(raw, end, method, name, code):
    ends = {"source": "amq.direct", "destination": "amq.topic"} | {end: name}
    close = raw.call(method(**ends), Channel.Close)

    assert close.reply_code == code
    assert (close.class_id, close.method_id) == divmod(method.INDEX, 65536)


@pytest.mark.parametrize("ends", [("missing", "amq.direct"), ("amq.direct", "missing")], ids=str)
def test_unbinding_a_missing_exchange_succeeds(channel, ends):
    assert channel.exchange_unbind(*ends).method == Exchange.UnbindOk()
