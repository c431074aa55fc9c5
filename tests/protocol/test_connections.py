"""Logging in, channels, heartbeats and closing."""

import re

import amqp
import pika
import pytest
from pika.spec import Basic, Channel, Connection, Queue

from support import MIB, wire
from support.client import Consumer, send, texts_and_redelivered, unique
from support.raw import RawClient


def py_amqp_connection(url, login_method, password=None):
    parameters = pika.URLParameters(url)
    return amqp.Connection(
        host=f"{parameters.host}:{parameters.port}",
        userid=parameters.credentials.username,
        password=password or parameters.credentials.password,
        login_method=login_method,
    )


@pytest.mark.waybill_only
def test_greeting_names_the_product_and_a_three_part_version(url):
    with RawClient(url) as client:
        properties = client.greet().server_properties

    assert properties["product"] == "Waybill"
    assert re.fullmatch(r"\d+\.\d+\.\d+", properties["version"])


def test_greeting_offers_the_mechanisms_and_capabilities_that_clients_look_for(url):
    with RawClient(url) as client:
        start = client.greet()

    assert {b"PLAIN", b"AMQPLAIN"} <= set(start.mechanisms.split())
    capabilities = start.server_properties["capabilities"]
    assert {name for name, offered in capabilities.items() if offered} >= {
        "authentication_failure_close",
        "basic.nack",
        "connection.blocked",
        "consumer_cancel_notify",
        "consumer_priorities",
        "direct_reply_to",
        "exchange_exchange_bindings",
        "per_consumer_qos",
        "publisher_confirms",
    }


@pytest.mark.parametrize("mechanism", ["PLAIN", "AMQPLAIN"])
def test_py_amqp_logs_in_and_gets_its_message_back(url, mechanism):
    with py_amqp_connection(url, mechanism) as connection:
        channel = connection.channel()
        queue = channel.queue_declare(exclusive=True).queue
        channel.basic_publish_confirm(amqp.Message(b"hello"), routing_key=queue)

        assert channel.basic_get(queue).body == b"hello"


@pytest.mark.parametrize("mechanism", ["PLAIN", "AMQPLAIN"])
def test_wrong_password_is_refused_with_403(url, mechanism):
    with pytest.raises(amqp.AccessRefused) as refusal:
        py_amqp_connection(url, mechanism, password="wrong").connect()

    assert refusal.value.reply_code == 403


def test_unknown_virtual_host_is_refused_with_530(url):
    with RawClient(url.rpartition("/")[0] + "/nowhere") as client:
        client.request_open()
        close = client.expect(Connection.Close)

    assert (close.reply_code, close.class_id, close.method_id) == (530, 10, 40)


def test_unknown_protocol_version_is_answered_with_a_supported_one(url):
    with RawClient(url) as client:
        client.write(b"AMQP\x00\x00\x07\x07")

        assert re.fullmatch(rb"AMQP....", client.read_until_closed())


def test_close_is_answered_and_the_client_may_hang_up_first(raw):
    raw.send(Connection.Close(200, "done", 0, 0), channel=0)
    raw.expect(Connection.CloseOk)

    # amqp091-go reports an end of file right behind close-ok as a lost connection.
    raw.socket.settimeout(0.2)
    with pytest.raises(TimeoutError):
        raw.read_frame()


def test_broker_sends_heartbeats_to_an_idle_client_and_keeps_one_that_answers(url):
    with RawClient(url) as client:
        client.log_in(heartbeat=1)
        # Long enough that a broker which ignored the answers would have hung up.
        for _ in range(8):
            assert client.read_frame() == (wire.HEARTBEAT, 0, b"")
            client.write(wire.frame(wire.HEARTBEAT, 0, b""))

        assert client.declare(unique("queue")).message_count == 0


def test_client_that_misses_its_heartbeats_loses_its_unacknowledged_message(url, channel, queue):
    send(channel, queue, "job")
    with RawClient(url) as silent:
        silent.log_in(heartbeat=1).consume(queue)
        silent.read_delivery()

        heir = Consumer(channel, queue)
        assert texts_and_redelivered(heir.take(1)) == [("job", True)]


@pytest.mark.waybill_only
def test_silent_client_is_dropped_even_while_its_get_waits_for_it_to_read(url, channel, queue):
    send(channel, queue, *[bytes(8 * MIB)] * 4)
    with RawClient(url) as silent:
        silent.log_in(heartbeat=1).consume(queue)
        silent.send(Basic.Get(queue=queue))
        silent.send(Channel.Close(200, "done", 0, 0))

        assert len(Consumer(channel, queue).take(4)) == 4


def test_a_new_secret_is_accepted(raw):
    answer = raw.call(Connection.UpdateSecret("guest", "due"), Connection.UpdateSecretOk, channel=0)

    assert answer == Connection.UpdateSecretOk()


def test_channel_number_can_be_reused_after_an_error(raw):
    raw.call(Queue.Declare(queue=unique("missing"), passive=True), Channel.Close)
    raw.send(Channel.CloseOk())
    raw.call(Channel.Open(), Channel.OpenOk)

    assert raw.declare(unique("queue")).message_count == 0


def test_what_follows_an_error_on_its_channel_is_discarded(raw, queue):
    raw.call(Queue.Declare(queue=unique("missing"), passive=True), Channel.Close)
    raw.publish(queue, b"too late")
    raw.send(Channel.CloseOk())
    raw.call(Channel.Open(), Channel.OpenOk)

    assert raw.declare(queue).message_count == 0


def test_close_that_crosses_the_brokers_own_is_answered(raw):
    raw.call(Queue.Declare(queue=unique("missing"), passive=True), Channel.Close)
    raw.send(Channel.Close(200, "done", 0, 0))

    assert raw.read_method() == Channel.CloseOk()


def test_frames_of_two_channels_may_interleave(raw, channel, queue):
    raw.call(Channel.Open(), Channel.OpenOk, channel=2)
    for number in (1, 2):
        raw.send(Basic.Publish(routing_key=queue), channel=number)
    for number in (2, 1):
        raw.write(wire.header_frame(number, 4))
    for number, piece in [(1, b"le"), (2, b"re"), (1, b"ft"), (2, b"st")]:
        raw.write(wire.frame(wire.BODY, number, piece))

    assert {message.text for message in Consumer(channel, queue).take(2)} == {"left", "rest"}


def test_message_sent_one_byte_at_a_time_arrives_whole(raw, channel, queue):
    for byte in wire.message_frames(raw.channel, Basic.Publish(routing_key=queue), b"drip"):
        raw.write(bytes([byte]))

    assert Consumer(channel, queue).next().text == "drip"


def test_methods_sent_with_no_wait_get_no_reply(raw):
    queue, exchange = unique("queue"), unique("exchange")
    raw.send(pika.spec.Exchange.Declare(exchange=exchange, type="fanout", nowait=True))
    raw.send(Queue.Declare(queue=queue, durable=True, nowait=True))
    raw.send(Queue.Bind(queue=queue, exchange=exchange, nowait=True))
    raw.send(Queue.Purge(queue=queue, nowait=True))
    raw.send(Basic.Consume(queue=queue, consumer_tag="quiet", nowait=True))
    raw.publish("", b"first reply", exchange=exchange)

    deliver, body = raw.read_delivery()
    assert (deliver.consumer_tag, body) == ("quiet", b"first reply")
