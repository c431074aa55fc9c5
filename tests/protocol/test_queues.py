"""Declaring, purging and deleting queues, and how long each kind lives."""

import pytest
from pika.spec import Queue

from support.client import (
    Consumer,
    confirming_channel,
    declare_queue,
    drain,
    get,
    queue_exists,
    send,
    texts,
    unique,
    waiting_count,
)
from support.waiting import wait_until


def test_redeclaring_a_queue_keeps_its_messages(channel, queue):
    send(channel, queue, "one", "two")

    assert channel.queue_declare(queue, durable=True).method.message_count == 2


def test_passive_declare_counts_consumers_and_only_waiting_messages(channel, queue):
    send(channel, queue, "in flight", "waiting", "waiting too")
    channel.basic_qos(prefetch_count=1)
    Consumer(channel, queue).next()

    state = channel.queue_declare(queue, passive=True).method
    assert (state.message_count, state.consumer_count) == (2, 1)


def test_passive_declare_creates_nothing(connection):
    queue = unique("missing")

    assert [queue_exists(connection, queue) for _ in range(2)] == [False, False]


def test_server_named_queues_get_distinct_names(channel):
    names = {channel.queue_declare("", exclusive=True).method.queue for _ in range(20)}

    assert len(names) == 20
    assert all(name.startswith("amq.gen-") for name in names)


def test_empty_name_means_the_queue_last_declared_on_the_channel(channel):
    queue = channel.queue_declare("", exclusive=True).method.queue
    channel.queue_bind("", "amq.direct", queue)
    channel.basic_publish("amq.direct", queue, "found")

    assert get(channel, "").text == "found"


def test_transient_shared_queue_outlives_its_connection(url, channel):
    with confirming_channel(url) as other:
        queue = declare_queue(other, durable=False)
        send(other, queue, "still here")

    assert texts(drain(channel, queue)) == ["still here"]


def test_exclusive_queue_outlives_its_channel_but_not_its_connection(url, connection):
    with confirming_channel(url) as owner:
        queue = declare_queue(owner, exclusive=True)
        owner.close()
        assert waiting_count(owner.connection.channel(), queue) == 0

    wait_until(lambda: not queue_exists(connection, queue), "the exclusive queue is gone")


def test_exclusive_queue_goes_when_its_owners_socket_drops(raw, connection):
    queue = raw.call(Queue.Declare(exclusive=True), Queue.DeclareOk).queue
    assert queue_exists(connection, queue)
    raw.hang_up()

    wait_until(lambda: not queue_exists(connection, queue), "the exclusive queue is gone")


def test_anyone_may_publish_to_an_exclusive_queue(url, channel):
    queue = declare_queue(channel, exclusive=True)
    with confirming_channel(url) as stranger:
        send(stranger, queue, "reply")

    assert texts(drain(channel, queue)) == ["reply"]


def test_auto_delete_queue_goes_with_its_last_consumer(connection, channel):
    queue = declare_queue(channel, auto_delete=True)
    first, last = Consumer(channel, queue), Consumer(connection.channel(), queue)
    channel.basic_cancel(first.tag)
    assert queue_exists(connection, queue)
    last.channel.close()

    wait_until(lambda: not queue_exists(connection, queue), "the auto-delete queue is gone")


def test_auto_delete_queue_stays_until_it_has_had_a_consumer(url, connection):
    with confirming_channel(url) as other:
        queue = declare_queue(other, auto_delete=True)
        send(other, queue, "fetched, not consumed")
        drain(other, queue)

    assert queue_exists(connection, queue)


def test_purge_counts_waiting_messages_and_spares_those_in_flight(channel, queue):
    send(channel, queue, "in flight", "waiting", "waiting too")
    held = get(channel, queue)

    assert channel.queue_purge(queue).method.message_count == 2
    channel.basic_reject(held.tag, requeue=True)
    assert texts(drain(channel, queue)) == ["in flight"]


def test_delete_counts_the_messages_it_discards(connection, channel, queue):
    send(channel, queue, "one", "two")

    assert channel.queue_delete(queue).method.message_count == 2
    assert not queue_exists(connection, queue)


def test_deleting_a_missing_queue_succeeds(channel):
    assert channel.queue_delete(unique("missing")).method.message_count == 0


def test_queue_declared_again_inherits_no_message_or_binding(channel, queue):
    channel.queue_bind(queue, "amq.direct", queue)
    send(channel, queue, "in flight", "waiting")
    held = get(channel, queue)
    channel.queue_delete(queue)

    channel.queue_declare(queue, durable=True)
    channel.basic_reject(held.tag, requeue=True)
    channel.basic_publish("amq.direct", queue, "through the old binding")
    assert drain(channel, queue) == []


@pytest.mark.parametrize(
    "arguments",
    [
        {"x-queue-type": "classic"},
        {"x-queue-type": "quorum"},
        {"x-queue-mode": "lazy"},
        pytest.param({"x-queue-master-locator": "min-masters"}, marks=pytest.mark.waybill_only),
    ],
    ids=str,
)
def test_arguments_that_only_tune_rabbitmq_are_accepted(channel, arguments):
    queue = declare_queue(channel, arguments=arguments)
    send(channel, queue, "works")

    assert texts(drain(channel, queue)) == ["works"]
