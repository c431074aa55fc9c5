"""Answers that go straight to the asking consumer."""

import pytest
from pika.exceptions import ChannelClosedByBroker

from support.client import (
    Consumer,
    channel_error,
    confirming_channel,
    connect,
    get,
    queue_exists,
    send,
    texts,
)
from support.features import HOUR, await_message, properties_with, publish, transactional
from support.waiting import wait_until

REPLY_TO = "amq.rabbitmq.reply-to"


@pytest.fixture
def caller(url):
    with confirming_channel(url) as channel:
        yield Consumer(channel, REPLY_TO, auto_ack=True)


@pytest.fixture
def address_of(channel, queue):
    def address_of(caller):
        publish(caller.channel, queue, "request", reply_to=REPLY_TO)
        return await_message(channel, queue, auto_ack=True).properties.reply_to

    return address_of


def test_request_gets_an_address_and_keeps_its_other_properties(channel, queue, caller, post):
    options = {"correlation_id": "7", "headers": {"a": 1}, "ttl": HOUR, "app_id": "shop"}
    post(queue, "request", reply_to=REPLY_TO, via=caller.channel, **options)

    arrived = get(channel, queue).properties
    assert arrived.reply_to.startswith(f"{REPLY_TO}.")
    options |= {"reply_to": arrived.reply_to, "delivery_mode": arrived.delivery_mode}
    assert vars(arrived) == vars(properties_with(**options))


def test_answers_arrive_in_order_and_are_not_returned(caller, address_of, post):
    address = address_of(caller)
    post(address, *"abc", correlation_id="7", mandatory=True)

    answers = caller.take(3)
    assert texts(answers) == ["a", "b", "c"]
    assert (answers[0].method.exchange, answers[0].method.routing_key) == ("", address)
    assert answers[0].properties.correlation_id == "7"


def test_each_channel_keeps_an_address_of_its_own(channel, caller, address_of):
    other = Consumer(caller.channel.connection.channel(), REPLY_TO, auto_ack=True)
    assert address_of(caller) == address_of(caller)
    send(channel, address_of(other), "other's")
    send(channel, address_of(caller), "caller's")

    assert (caller.next().text, other.next().text) == ("caller's", "other's")


def test_request_and_answer_may_be_parts_of_transactions(url, connection, queue):
    with connect(url) as other:
        caller = Consumer(transactional(other), REPLY_TO, auto_ack=True)
        publish(caller.channel, queue, "request", reply_to=REPLY_TO)
        caller.channel.tx_commit()
        server = transactional(connection)
        address = await_message(server, queue).properties.reply_to
        send(server, address, "rolled back")
        server.tx_rollback()
        send(server, address, "committed")
        server.tx_commit()

        assert caller.next().text == "committed"


@pytest.mark.parametrize("passive", [True, False], ids=["passive", "active"])
def test_declaring_the_name_or_a_live_address_succeeds(channel, caller, address_of, passive):
    for name in (REPLY_TO, address_of(caller)):
        answer = channel.queue_declare(name, passive=passive).method

        assert (answer.queue, answer.message_count, answer.consumer_count) == (name, 0, 1)


def test_name_may_be_declared_before_anybody_consumes(connection):
    assert queue_exists(connection, REPLY_TO)


@pytest.mark.parametrize("leave", ["cancel", "close"])
def test_address_goes_with_its_consumer(connection, channel, caller, address_of, leave):
    address = address_of(caller)
    if leave == "cancel":
        caller.channel.basic_cancel(caller.tag)
    else:
        caller.channel.close()
    wait_until(lambda: not queue_exists(connection, address), "the address is gone")
    publish(channel, address, "confirmed and dropped", mandatory=True)

    with channel_error(404):
        channel.queue_declare(address)


def test_new_consumer_gets_no_answer_that_was_meant_for_the_last(channel, caller, address_of):
    old_address = address_of(caller)
    caller.channel.basic_cancel(caller.tag)
    again = Consumer(caller.channel, REPLY_TO, auto_ack=True)
    new_address = address_of(again)
    send(channel, old_address, "stale")
    send(channel, new_address, "fresh")

    assert again.next().text == "fresh"


def test_nobody_else_may_consume_from_an_address(channel, caller, address_of):
    address = address_of(caller)

    with pytest.raises(ChannelClosedByBroker):
        Consumer(channel, address, auto_ack=True)


def test_consumer_that_acknowledges_is_406(channel):
    with channel_error(406):
        Consumer(channel, REPLY_TO)


def test_second_consumer_on_a_channel_is_406(caller):
    with channel_error(406):
        Consumer(caller.channel, REPLY_TO, auto_ack=True)


def test_request_from_another_channel_than_the_consumers_is_406(connection, channel, queue):
    Consumer(connection.channel(), REPLY_TO, auto_ack=True)

    with channel_error(406):
        publish(channel, queue, "request", reply_to=REPLY_TO)


def test_get_is_404(channel):
    with channel_error(404):
        get(channel, REPLY_TO, auto_ack=True)
