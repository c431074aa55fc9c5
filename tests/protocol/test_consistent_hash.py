"""Each message goes to the one destination that its key's hash picks."""

from collections import Counter

import pytest
from pika.exceptions import UnroutableError

from support.client import (
    bound_queue,
    channel_error,
    declare_exchange,
    declare_queue,
    drain,
    publish_keys,
    texts,
    waiting_count,
)
from support.features import publish

waybill_only = pytest.mark.waybill_only

KEYS = [f"key-{number}" for number in range(200)]


def hash_exchange(channel, arguments=None):
    return declare_exchange(channel, "x-consistent-hash", arguments=arguments)


@pytest.fixture
def exchange(channel):
    return hash_exchange(channel)


def placement(channel, exchange, queues):
    """The queue of each key."""
    publish_keys(channel, exchange, *KEYS)
    arrived = [(text, queue) for queue in queues for text in texts(drain(channel, queue))]
    assert sorted(text for text, _ in arrived) == sorted(KEYS)
    return dict(arrived)


def test_each_key_always_goes_to_the_same_one_of_the_queues(channel, exchange):
    queues = [bound_queue(channel, exchange, "10") for _ in range(3)]
    first = placement(channel, exchange, queues)

    assert set(first.values()) == set(queues)
    assert placement(channel, exchange, queues) == first


def test_heavier_queue_gets_more_keys(channel, exchange):
    light, heavy = (bound_queue(channel, exchange, weight) for weight in ("1", "20"))
    shares = Counter(placement(channel, exchange, [light, heavy]).values())

    assert shares[heavy] > 4 * shares[light]


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({"hash-header": "account"}, lambda number: {"headers": {"account": f"a{number}"}}),
        ({"hash-header": "account"}, lambda number: {"headers": {"account": number}}),
        ({"hash-property": "message_id"}, lambda number: {"message_id": str(number)}),
        ({"hash-property": "correlation_id"}, lambda number: {"correlation_id": str(number)}),
        ({"hash-property": "timestamp"}, lambda number: {"timestamp": number + 1}),
    ],
    ids=["header", "integer-header", "message_id", "correlation_id", "timestamp"],
)
def test_header_or_property_may_stand_in_for_the_key(channel, arguments, options):
    exchange = hash_exchange(channel, arguments)
    queues = [bound_queue(channel, exchange, "10") for _ in range(2)]
    for number in range(30):
        for key in ("one", f"other-{number}"):
            publish(channel, key, str(number), exchange=exchange, **options(number))

    assert [set(Counter(texts(drain(channel, each))).values()) for each in queues] == [{2}, {2}]


@pytest.mark.parametrize(
    "arguments", [{"hash-header": "h"}, {"hash-property": "message_id"}], ids=str
)
def test_messages_that_lack_the_value_all_go_to_one_queue(channel, arguments):
    exchange = hash_exchange(channel, arguments)
    queues = [bound_queue(channel, exchange, "1") for _ in range(2)]
    publish_keys(channel, exchange, *KEYS[:20])

    assert sorted(waiting_count(channel, queue) for queue in queues) == [0, 20]


def test_destination_may_be_an_exchange(channel, exchange):
    inner = declare_exchange(channel, "fanout")
    channel.exchange_bind(inner, exchange, "1")
    queues = [bound_queue(channel, inner, ""), bound_queue(channel, exchange, "1")]

    assert set(placement(channel, exchange, queues).values()) == set(queues)


def test_message_is_unroutable_once_the_last_queue_has_gone(channel, exchange):
    channel.queue_delete(bound_queue(channel, exchange, "1"))

    with pytest.raises(UnroutableError):
        publish(channel, "key", "lost", exchange=exchange, mandatory=True)


@waybill_only
def test_adding_or_removing_a_queue_moves_only_its_own_keys(channel, exchange):
    queues = [bound_queue(channel, exchange, "1") for _ in range(3)]
    before = placement(channel, exchange, queues)
    queues.append(bound_queue(channel, exchange, "1"))
    added = placement(channel, exchange, queues)
    channel.queue_unbind(queues[0], exchange, "1")
    removed = placement(channel, exchange, queues)

    assert {added[key] for key in KEYS if added[key] != before[key]} == {queues[3]}
    assert {added[key] for key in KEYS if added[key] != removed[key]} == {queues[0]}


@waybill_only
def test_choice_depends_only_on_names_and_the_larger_of_two_weights(channel):
    a, b = declare_queue(channel), declare_queue(channel)
    placements = []
    for bindings in ([(a, 1000000), (b, 600000)], [(b, 1), (b, 600000), (a, 1000000), (a, 900000)]):
        exchange = hash_exchange(channel)
        for queue, weight in bindings:
            channel.queue_bind(queue, exchange, str(weight))
        placements.append(placement(channel, exchange, [a, b]))

    assert placements[0] == placements[1]


@pytest.mark.parametrize(
    "weight", ["", "heavy", "0", "-1", "1.5", pytest.param("1000001", marks=waybill_only)]
)
def test_bad_weight_is_406(channel, exchange, queue, weight):
    with channel_error(406):
        channel.queue_bind(queue, exchange, weight)


@pytest.mark.parametrize(
    "arguments",
    [
        {"hash-property": "type"},
        {"hash-header": "account", "hash-property": "message_id"},
        pytest.param({"hash-header": 1}, marks=waybill_only),
    ],
    ids=str,
)
def test_bad_source_of_the_hash_is_406(channel, arguments):
    with channel_error(406):
        hash_exchange(channel, arguments)
