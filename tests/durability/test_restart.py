"""What survives a restart: a persistent message in a durable queue, and nothing else."""

import random

import pika
import pytest
from pika.spec import Queue

from support import MIB
from support.client import (
    PERSISTENT,
    confirming_channel,
    declare_exchange,
    declare_queue,
    drain,
    exchange_exists,
    get,
    publish_keys,
    queue_exists,
    send,
    texts,
    texts_and_redelivered,
)


def test_persistent_messages_survive_in_order_and_transient_ones_do_not(restart, channel, queue):
    send(channel, queue, "first", properties=PERSISTENT)
    send(channel, queue, "transient")
    send(channel, queue, "second", properties=PERSISTENT)

    assert texts(drain(restart(), queue)) == ["first", "second"]


def test_message_keeps_its_properties_exchange_and_key(restart, channel, queue):
    sent = pika.BasicProperties(delivery_mode=2, message_id="7", headers={"path": [1, {"a": None}]})
    channel.queue_bind(queue, "amq.topic", "orders.*")
    channel.basic_publish("amq.topic", "orders.new", "body", sent)

    message = get(restart(), queue)
    assert (message.method.exchange, message.method.routing_key) == ("amq.topic", "orders.new")
    assert vars(message.properties) == vars(sent)


def test_large_bodies_survive_between_small_ones(restart, channel, queue):
    sizes = [0, 40 * MIB, 10, 5 * MIB + 1, 10]
    bodies = [random.Random(size).randbytes(size) for size in sizes]
    send(channel, queue, *bodies, properties=PERSISTENT)

    survivors = [message.body for message in drain(restart(), queue)]
    assert [len(body) for body in survivors] == sizes
    assert all(survivor == body for survivor, body in zip(survivors, bodies, strict=True))


def test_only_durable_queues_and_exchanges_survive(restart, channel):
    queues = [declare_queue(channel, durable=durable) for durable in (True, False)]
    exchanges = [declare_exchange(channel, "direct", durable=durable) for durable in (True, False)]
    send(channel, queues[1], "persistent, in a transient queue", properties=PERSISTENT)

    connection = restart().connection
    assert [queue_exists(connection, queue) for queue in queues] == [True, False]
    assert [exchange_exists(connection, exchange) for exchange in exchanges] == [True, False]


def test_exclusive_queue_does_not_survive_even_if_durable(restart, raw):
    queue = raw.call(Queue.Declare(durable=True, exclusive=True), Queue.DeclareOk).queue

    assert not queue_exists(restart().connection, queue)


def test_bindings_and_unbindings_survive(restart, channel, queue):
    exchange = declare_exchange(channel, "topic", durable=True)
    channel.queue_bind(queue, exchange, "kept.#")
    channel.queue_bind(queue, exchange, "removed.#")
    channel.queue_unbind(queue, exchange, "removed.#")

    channel = restart()
    publish_keys(channel, exchange, "removed.a", "kept.a")
    assert texts(drain(channel, queue)) == ["kept.a"]


def test_purges_and_deletions_survive(restart, channel):
    purged, deleted, recreated = (declare_queue(channel) for _ in range(3))
    exchange = declare_exchange(channel, "direct", durable=True)
    for queue in (purged, deleted, recreated):
        send(channel, queue, "old", properties=PERSISTENT)
    channel.queue_purge(purged)
    channel.queue_delete(deleted)
    channel.queue_delete(recreated)
    channel.queue_declare(recreated, durable=True)
    channel.exchange_delete(exchange)

    channel = restart()
    assert drain(channel, purged) == drain(channel, recreated) == []
    assert not queue_exists(channel.connection, deleted)
    assert not exchange_exists(channel.connection, exchange)


def test_settling_is_durable_once_the_channels_close_is_answered(restart, channel, queue):
    send(channel, queue, "auto", "kept", "acked", "rejected", "waiting", properties=PERSISTENT)
    get(channel, queue, auto_ack=True)
    _, acked, rejected = (get(channel, queue) for _ in range(3))
    channel.basic_ack(acked.tag)
    channel.basic_reject(rejected.tag, requeue=False)
    channel.close()

    assert texts(drain(restart(), queue)) == ["kept", "waiting"]


def test_message_settled_in_one_queue_survives_in_the_other(restart, channel):
    settled, untouched = declare_queue(channel), declare_queue(channel)
    for queue in (settled, untouched):
        channel.queue_bind(queue, "amq.fanout")
    channel.basic_publish("amq.fanout", "", "shared", PERSISTENT)
    channel.basic_ack(get(channel, settled).tag)
    channel.close()

    channel = restart()
    assert (texts(drain(channel, settled)), texts(drain(channel, untouched))) == ([], ["shared"])


def test_new_messages_queue_behind_those_of_earlier_runs(restart, channel, queue):
    for run in ("1", "2", "3"):
        send(channel, queue, run, properties=PERSISTENT)
        channel = restart()

    assert texts(drain(channel, queue)) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("ending", "waiting_is_flagged"), [("stop", False), ("kill", True)], ids=["sigterm", "kill"]
)
def test_redelivered_flags_every_message_that_may_have_been_delivered(
    broker, channel, queue, ending, waiting_is_flagged
):
    send(channel, queue, "requeued", "in flight", "waiting", properties=PERSISTENT)
    requeued, _ = get(channel, queue), get(channel, queue)
    channel.basic_reject(requeued.tag, requeue=True)
    getattr(broker, ending)()

    with confirming_channel(broker.start().url) as channel:
        assert texts_and_redelivered(drain(channel, queue)) == [
            ("requeued", True),
            ("in flight", True),
            ("waiting", waiting_is_flagged),
        ]
