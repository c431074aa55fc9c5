"""Where a message goes that matches no binding."""

import pytest
from pika.exceptions import UnroutableError

from support.client import (
    bound_queue,
    channel_error,
    declare_exchange,
    drain,
    publish_keys,
    texts,
    unique,
)
from support.features import publish


def falling_back_to(channel, alternate):
    return declare_exchange(channel, "direct", arguments={"alternate-exchange": alternate})


def test_alternate_gets_only_what_matches_no_binding(channel, post):
    alternate = declare_exchange(channel, "fanout", internal=True)
    exchange = falling_back_to(channel, alternate)
    matched, rest = bound_queue(channel, exchange, "known"), bound_queue(channel, alternate, "")
    for key in ("known", "unknown"):
        post(key, key, exchange=exchange, mandatory=True)

    assert texts(drain(channel, matched)) == ["known"]
    assert [(each.text, each.method.exchange) for each in drain(channel, rest)] == [
        ("unknown", exchange)
    ]


def test_alternate_may_have_an_alternate(channel):
    last = declare_exchange(channel, "fanout")
    queue = bound_queue(channel, last, "")
    publish_keys(channel, falling_back_to(channel, falling_back_to(channel, last)), "far")

    assert texts(drain(channel, queue)) == ["far"]


def test_message_is_returned_until_the_alternate_exists_and_has_a_route(channel):
    alternate = unique("alternate")
    exchange = falling_back_to(channel, alternate)
    for _ in range(2):
        with pytest.raises(UnroutableError):
            publish(channel, "key", "returned", exchange=exchange, mandatory=True)
        channel.exchange_declare(alternate, "direct")
    queue = bound_queue(channel, alternate, "key")
    publish(channel, "key", "routed", exchange=exchange, mandatory=True)

    assert texts(drain(channel, queue)) == ["routed"]


def test_cycle_of_alternates_ends_in_a_return(channel):
    first = unique("exchange")
    arguments = {"alternate-exchange": falling_back_to(channel, first)}
    channel.exchange_declare(first, "direct", arguments=arguments)

    with pytest.raises(UnroutableError):
        publish(channel, "key", "returned", exchange=first, mandatory=True)


def test_binding_to_an_exchange_is_a_match_even_if_it_leads_nowhere(channel):
    alternate = declare_exchange(channel, "fanout")
    exchange, queue = falling_back_to(channel, alternate), bound_queue(channel, alternate, "")
    channel.exchange_bind(declare_exchange(channel, "fanout"), exchange, "key")
    publish_keys(channel, exchange, "key")

    assert drain(channel, queue) == []


def test_exchange_further_down_uses_its_alternate_though_a_queue_was_found(channel):
    source, alternate = declare_exchange(channel, "fanout"), declare_exchange(channel, "fanout")
    channel.exchange_bind(falling_back_to(channel, alternate), source)
    queues = [bound_queue(channel, exchange, "") for exchange in (source, alternate)]
    publish_keys(channel, source, "key")

    assert [texts(drain(channel, queue)) for queue in queues] == [["key"], ["key"]]


def test_alternate_that_is_no_name_is_406(channel):
    with channel_error(406, "alternate-exchange"):
        falling_back_to(channel, 1)


@pytest.mark.parametrize("arguments", [{}, {"alternate-exchange": "other"}], ids=["none", "other"])
def test_redeclaring_with_another_alternate_is_406(channel, arguments):
    exchange = falling_back_to(channel, "first")

    with channel_error(406, "inequivalent arg 'alternate-exchange'"):
        channel.exchange_declare(exchange, "direct", arguments=arguments)
