"""`amq.status.NAME` tells a queue's depth, age and ledger. Every look checks the balance."""

import time

import pytest

from support.client import channel_error, drain, get, send, waiting_count
from support.features import (
    HOUR,
    SOON,
    WAYS_OUT,
    await_status,
    consumer_with,
    let_pass,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    status,
    transactional,
)

pytestmark = pytest.mark.waybill_only


def test_new_queue_answers_with_an_empty_message_of_zeros(channel, queue):
    answer = get(channel, f"amq.status.{queue}", auto_ack=True)

    counts = ["ready", "waiting", "waiting-bytes", "in-flight", "in-flight-bytes", "consumers"]
    zeros = dict.fromkeys([*counts, "entered", *WAYS_OUT, "duplicates"], 0)
    assert answer.body == b""
    assert answer.properties.headers.items() >= (zeros | {"paused": False}).items()
    assert "oldest-age" not in answer.properties.headers


def test_depth_and_bytes_tell_ready_from_waiting_and_in_flight(channel, post):
    queue = queue_with(channel, retry_delay=HOUR)
    post(queue, "r", "ff", "wwww")
    post(queue, "dddddddd", delay=HOUR)
    reject_next(channel, queue, requeue=True)
    consumer_with(channel, queue, prefetch=1).next()

    await_status(channel, queue, ready=1, waiting=3, waiting_bytes=13, consumers=1)
    await_status(channel, queue, in_flight=1, in_flight_bytes=2, entered=4)
    assert waiting_count(channel, queue) == 1


def test_ledger_counts_each_way_out(channel, post):
    queue = queue_with(channel, max_length=5)
    post(queue, "expired", ttl=0)
    await_status(channel, queue, expired=1)
    post(queue, "dropped", "acknowledged", "automatically", "rejected", "purged", "purged")
    channel.basic_ack(get(channel, queue).tag)
    get(channel, queue, auto_ack=True)
    reject_next(channel, queue)
    channel.queue_purge(queue)

    await_status(channel, queue, entered=7, acknowledged=2, rejected=1, dropped=1, purged=2)
    await_status(channel, queue, waiting_bytes=0, in_flight_bytes=0)


def test_dead_letter_that_a_queue_took_counts_as_that_alone(channel, post):
    queue, dead = queue_and_dead_letters(channel, max_length=1)
    post(queue, "expired", ttl=0)
    post(queue, "dropped", "rejected")
    reject_next(channel, queue)

    await_status(channel, queue, dead_lettered=3, expired=0, dropped=0, rejected=0)
    await_status(channel, dead, entered=3, ready=3, waiting_bytes=22)


def test_redelivery_does_not_enter_again(channel, queue, post):
    post(queue, "job")
    for _ in range(3):
        reject_next(channel, queue, requeue=True)

    await_status(channel, queue, entered=1, ready=1, waiting_bytes=3)


def test_open_transaction_leaves_the_ledger_as_it_is(connection, channel, queue, post):
    post(queue, "job")
    tx = transactional(connection)
    tx.basic_ack(get(tx, queue).tag)
    post(queue, "result", via=tx)
    await_status(tx, queue, entered=1, in_flight=1, in_flight_bytes=3, acknowledged=0)

    tx.tx_commit()
    await_status(tx, queue, entered=2, in_flight=0, acknowledged=1)


@pytest.mark.parametrize("state", ["ready", "in flight", "resting"])
def test_age_is_of_the_oldest_message_by_the_brokers_clock(channel, post, state):
    queue = queue_with(channel, retry_delay=HOUR)
    began = time.monotonic()
    post(queue, "old", timestamp=1)
    let_pass(channel, 2 * SOON)
    post(queue, "young")
    if state == "in flight":
        get(channel, queue)
    elif state == "resting":
        reject_next(channel, queue, requeue=True)

    age = status(channel, queue)["oldest-age"]
    assert 2 * SOON - 2 <= age <= (time.monotonic() - began) * 1000 + 102


def test_age_falls_when_the_oldest_message_leaves(channel, queue, post):
    post(queue, "old")
    let_pass(channel, 6 * SOON)
    began = time.monotonic()
    post(queue, "young")
    get(channel, queue, auto_ack=True)

    assert status(channel, queue)["oldest-age"] <= (time.monotonic() - began) * 1000 + 102


def test_delayed_and_departed_messages_have_no_age(channel, queue, post):
    post(queue, "departed")
    post(queue, "delayed", delay=HOUR)
    drain(channel, queue)

    assert "oldest-age" not in status(channel, queue)


def test_asking_does_not_disturb_delivery_tags(channel, queue):
    send(channel, queue, "a", "b")
    get(channel, queue)
    status(channel, queue)
    channel.basic_ack(get(channel, queue).tag, multiple=True)

    await_status(channel, queue, acknowledged=2)


def test_status_of_a_missing_queue_is_404(channel):
    with channel_error(404, "missing"):
        status(channel, "missing")
