"""What a publisher hears back."""

import pika
import pytest
from pika.exceptions import UnroutableError
from pika.spec import Basic, Channel

from support import wire
from support.client import declare_exchange, drain, texts, unique, waiting_count
from support.raw import Confirms


def test_every_pipelined_publish_is_confirmed_exactly_once(raw, channel, queue):
    raw.select_confirms()
    for _ in range(300):
        raw.publish(queue, b"persistent", properties=wire.PERSISTENT_PROPERTIES)
        raw.publish(queue, b"transient")
        raw.publish("nowhere", b"unroutable")

    confirms = Confirms()
    confirms.await_count(raw, 900)
    assert confirms.tags == set(range(1, 901))
    assert texts(drain(channel, queue)) == ["persistent", "transient"] * 300


def test_confirms_are_numbered_from_the_first_select(raw, queue):
    raw.publish(queue, b"not counted")
    raw.select_confirms()
    raw.publish(queue, b"first")
    assert raw.expect(Basic.Ack).delivery_tag == 1

    raw.select_confirms()
    raw.publish(queue, b"second")
    assert raw.expect(Basic.Ack).delivery_tag == 2


def test_reopened_channel_numbers_its_confirms_afresh(raw, queue):
    raw.select_confirms()
    raw.publish(queue, b"old channel")
    raw.expect(Basic.Ack)
    raw.call(Channel.Close(200, "done", 0, 0), Channel.CloseOk)

    raw.call(Channel.Open(), Channel.OpenOk)
    raw.select_confirms()
    raw.publish(queue, b"new channel")
    assert raw.expect(Basic.Ack).delivery_tag == 1


def test_unroutable_mandatory_message_comes_back_whole_with_312(channel):
    exchange = declare_exchange(channel, "direct")
    properties = pika.BasicProperties(headers={"spring_returned_message_correlation": "7"})
    body = b"spans frames " * 30_000

    with pytest.raises(UnroutableError) as caught:
        channel.basic_publish(exchange, "key", body, properties, mandatory=True)

    (returned,) = caught.value.messages
    assert returned.method == Basic.Return(312, "NO_ROUTE", exchange, "key")
    assert (vars(returned.properties), returned.body) == (vars(properties), body)


def test_return_comes_before_its_confirm(raw):
    raw.select_confirms()
    raw.publish(unique("nowhere"), b"lost", mandatory=True)

    raw.expect(Basic.Return)
    assert raw.read_content().body == b"lost"
    assert raw.expect(Basic.Ack).delivery_tag == 1


def test_only_mandatory_messages_are_returned(raw):
    raw.publish(unique("nowhere"), b"dropped")
    raw.publish(unique("nowhere"), b"returned", mandatory=True)

    raw.expect(Basic.Return)
    assert raw.read_content().body == b"returned"


def test_routed_mandatory_message_is_not_returned(channel, queue):
    channel.basic_publish("", queue, "kept", mandatory=True)

    assert waiting_count(channel, queue) == 1
