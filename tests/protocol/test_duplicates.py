"""A repeat of a duplicate id is confirmed and not stored."""

import pytest
from pika.exceptions import NackError

from support.client import bound_queue, channel_error, declare_exchange, drain, texts, waiting_count
from support.features import (
    SOON,
    await_status,
    collect,
    declare_with,
    encoded_properties,
    publish,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    store,
    takes_at_least,
    transactional,
)
from support.raw import Confirms
from support.waiting import wait_until

pytestmark = pytest.mark.waybill_only


def test_repeat_is_confirmed_counted_and_not_stored(channel, queue, post):
    post(queue, "first", "repeat", dedup="1", mandatory=True)
    post(queue, "other", dedup="2")

    await_status(channel, queue, entered=2, duplicates=1)
    assert texts(drain(channel, queue)) == ["first", "other"]


def test_every_pipelined_repeat_is_confirmed(raw, channel, queue):
    raw.select_confirms()
    raw.publish(queue, *[b"same"] * 100, properties=encoded_properties(dedup="1", delivery_mode=2))
    Confirms().await_count(raw, 100)

    assert waiting_count(channel, queue) == 1


@pytest.mark.parametrize("name", ["x-dedup-id", "_AMQ_DUPL_ID", "x-deduplication-header"])
@pytest.mark.parametrize("value", ["id", b"\xff\x00", 0], ids=repr)
def test_id_is_a_string_bytes_or_an_integer(channel, queue, name, value):
    publish(channel, queue, "first", headers={name: value})
    publish(channel, queue, "repeat", dedup=value)

    assert [each.properties.headers for each in drain(channel, queue)] == [{name: value}]


def test_argument_of_rabbitmqs_plugin_is_accepted(channel):
    queue = queue_with(channel, message_deduplication=True)
    publish(channel, queue, "first", "repeat", headers={"x-deduplication-header": "1"})

    assert texts(drain(channel, queue)) == ["first"]


def test_long_ids_that_differ_only_at_the_end_are_distinct(channel, queue):
    for last in "aab":
        publish(channel, queue, last, dedup="x" * 5000 + last)

    assert texts(drain(channel, queue)) == ["a", "b"]


def test_null_id_is_no_id(channel, queue):
    publish(channel, queue, "one", "two", headers={"x-dedup-id": None})

    assert waiting_count(channel, queue) == 2


@pytest.mark.parametrize("remove", [drain, reject_next, lambda c, queue: c.queue_purge(queue)])
def test_id_outlasts_its_message(channel, queue, post, remove):
    post(queue, "first", dedup="1")
    remove(channel, queue)
    post(queue, "repeat", dedup="1")

    assert drain(channel, queue) == []


def test_each_queue_remembers_by_itself(channel, post):
    exchange = declare_exchange(channel, "fanout")
    early = bound_queue(channel, exchange, "")
    post("", "first", dedup="1", exchange=exchange)
    late = bound_queue(channel, exchange, "")
    post("", "repeat", dedup="1", exchange=exchange)

    assert [texts(drain(channel, queue)) for queue in (early, late)] == [["first"], ["repeat"]]


def test_queue_declared_again_inherits_no_id(channel, queue, post):
    post(queue, "first", dedup="1")
    channel.queue_delete(queue)
    declare_with(channel, queue)
    post(queue, "new", dedup="1")

    assert texts(drain(channel, queue)) == ["new"]


def test_id_is_forgotten_after_the_window_however_often_it_is_repeated(channel, post):
    queue = queue_with(channel, dedup_window=2 * SOON)

    with takes_at_least(2 * SOON):
        wait_until(
            lambda: post(queue, "again", dedup="1") or waiting_count(channel, queue) == 2,
            "a repeat is stored",
        )


def test_id_is_forgotten_once_enough_newer_ones_have_come(channel, post):
    queue = queue_with(channel, dedup_max_ids=128)
    for number in range(128):
        post(queue, "first", dedup=number)
    post(queue, "remembered", dedup=0)
    for number in range(128, 131):
        post(queue, "first", dedup=number)
    post(queue, "remembered", dedup=3)
    post(queue, "forgotten", dedup=0)

    assert texts(drain(channel, queue)) == ["first"] * 131 + ["forgotten"]


def test_refused_message_does_not_spend_its_id(channel, post):
    queue = queue_with(channel, max_length=1, overflow="reject-publish")
    post(queue, "filler")
    with pytest.raises(NackError):
        post(queue, "refused", dedup="1")
    drain(channel, queue)
    post(queue, "retried", dedup="1")

    assert texts(drain(channel, queue)) == ["retried"]


@pytest.mark.parametrize("overflow", ["drop-head", "reject-publish"])
def test_repeat_needs_no_room(connection, channel, post, overflow):
    queue = queue_with(channel, max_length=1, overflow=overflow)
    post(queue, "first", "repeat", dedup="1")
    tx = transactional(connection)
    post(queue, "repeat", dedup="1", via=tx)
    tx.tx_commit()

    assert texts(drain(channel, queue)) == ["first"]


def test_rolled_back_message_does_not_spend_its_id(connection, channel, queue, post):
    tx = transactional(connection)
    post(queue, "rolled back", dedup="1", via=tx)
    tx.tx_rollback()
    post(queue, "retried", dedup="1")

    assert texts(drain(channel, queue)) == ["retried"]


def test_failed_commit_does_not_spend_its_ids(connection, channel, queue, post):
    tx = transactional(connection)
    post(queue, "failed", dedup="1", via=tx)
    post(queue_with(channel, max_length=0, overflow="reject-publish"), "refused", via=tx)
    with channel_error(406):
        tx.tx_commit()
    post(queue, "retried", dedup="1")

    assert texts(drain(channel, queue)) == ["retried"]


def test_first_commit_gets_the_id_and_stores_it_once(connection, channel, queue, post):
    slow, quick = transactional(connection), transactional(connection)
    post(queue, "slow", dedup="1", via=slow)
    post(queue, "slow's other", via=slow)
    post(queue, "quick", "quick's repeat", dedup="1", via=quick)
    quick.tx_commit()
    slow.tx_commit()

    assert texts(drain(channel, queue)) == ["quick", "slow's other"]


def test_transient_message_does_not_keep_out_a_persistent_one(channel, queue):
    publish(channel, queue, "transient", dedup="1")
    store(channel, queue, "persistent", "repeat", dedup="1")
    publish(channel, queue, "repeat", dedup="1")

    assert texts(drain(channel, queue)) == ["transient", "persistent"]


def test_delayed_message_spends_its_id_at_once_and_is_not_its_own_repeat(channel, queue, post):
    post(queue, "delayed", dedup="1", delay=SOON)
    post(queue, "repeat", dedup="1")

    assert texts(collect(channel, queue, 1)) == ["delayed"]


def test_dead_letter_is_not_taken_for_a_repeat(channel, post):
    queue, dead = queue_and_dead_letters(channel)
    post(dead, "published", dedup="1")
    post(queue, "dead", dedup="1")
    reject_next(channel, queue)

    assert texts(collect(channel, dead, 2)) == ["published", "dead"]
