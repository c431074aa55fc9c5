"""Each mistake gets RabbitMQ's reply code, class id and method id: Spring AMQP decides by them."""

import pytest
from pika.spec import Basic, Channel, Connection, Exchange, Queue

from support import wire
from support.client import Consumer, declare_exchange, declare_queue, send

NAMES = {
    403: "ACCESS_REFUSED",
    404: "NOT_FOUND",
    405: "RESOURCE_LOCKED",
    406: "PRECONDITION_FAILED",
    503: "COMMAND_INVALID",
    504: "CHANNEL_ERROR",
    505: "UNEXPECTED_FRAME",
    530: "NOT_ALLOWED",
}


def assert_blames(close, code, method):
    assert close.reply_code == code
    assert (close.class_id, close.method_id) == divmod(method.INDEX, 65536)
    assert close.reply_text.startswith(f"{NAMES[code]} - ")


def assert_closes_channel(raw, method, code):
    assert_blames(raw.call(method, Channel.Close), code, method)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda _: Queue.Declare(queue="missing", passive=True),
        lambda _: Queue.Bind(queue="missing", exchange="amq.direct"),
        lambda queue: Queue.Bind(queue=queue, exchange="missing"),
        lambda _: Queue.Purge(queue="missing"),
        lambda _: Exchange.Declare(exchange="missing", passive=True),
        lambda _: Basic.Consume(queue="missing"),
        lambda _: Basic.Get(queue="missing"),
    ],
    ids=["queue", "bind-queue", "bind-exchange", "purge", "exchange", "consume", "get"],
)
def test_missing_queue_or_exchange_is_404_and_named(raw, queue, mistake):
    close = raw.call(mistake(queue), Channel.Close)

    assert_blames(close, 404, mistake(queue))
    assert "'missing'" in close.reply_text


def test_publish_to_a_missing_exchange_is_404(raw):
    raw.publish("key", b"lost", exchange="missing")

    assert_blames(raw.expect(Channel.Close), 404, Basic.Publish)


@pytest.mark.waybill_only
def test_error_about_the_longest_name_still_fits_its_reply(raw):
    assert_closes_channel(raw, Queue.Declare(queue="é" * 127, passive=True), 404)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda _: Queue.Declare(queue="amq.mine", durable=True),
        lambda _: Exchange.Declare(exchange="amq.mine"),
        lambda _: Exchange.Declare(exchange=""),
        lambda _: Exchange.Delete(exchange="amq.direct"),
        lambda _: Exchange.Delete(exchange=""),
        lambda queue: Queue.Bind(queue=queue, exchange="", routing_key="key"),
    ],
    ids=["queue", "exchange", "declare-default", "delete", "delete-default", "bind-default"],
)
def test_reserved_name_is_403(raw, queue, mistake):
    assert_closes_channel(raw, mistake(queue), 403)


def test_publish_to_an_internal_exchange_is_403(raw, channel):
    raw.publish("key", b"lost", exchange=declare_exchange(channel, "fanout", internal=True))

    assert_blames(raw.expect(Channel.Close), 403, Basic.Publish)


@pytest.mark.parametrize(("first", "second"), [(True, True), (True, False), (False, True)])
def test_sharing_a_queue_with_an_exclusive_consumer_is_403(raw, channel, queue, first, second):
    Consumer(channel, queue, exclusive=first)

    assert_closes_channel(raw, Basic.Consume(queue=queue, exclusive=second), 403)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda queue: Queue.Declare(queue=queue, durable=True, exclusive=True),
        lambda queue: Queue.Declare(queue=queue, passive=True),
        lambda queue: Queue.Bind(queue=queue, exchange="amq.direct"),
        lambda queue: Queue.Purge(queue=queue),
        lambda queue: Queue.Delete(queue=queue),
        lambda queue: Basic.Consume(queue=queue),
        lambda queue: Basic.Get(queue=queue),
    ],
    ids=["declare", "passive", "bind", "purge", "delete", "consume", "get"],
)
def test_using_another_connections_exclusive_queue_is_405(raw, channel, mistake):
    assert_closes_channel(raw, mistake(declare_queue(channel, exclusive=True)), 405)


@pytest.mark.parametrize(("option", "value"), [("durable", False), ("auto_delete", True)])
def test_redeclaring_a_queue_differently_is_406(raw, queue, option, value):
    method = Queue.Declare(queue=queue, **({"durable": True} | {option: value}))
    close = raw.call(method, Channel.Close)

    assert_blames(close, 406, method)
    assert f"inequivalent arg '{option}'" in close.reply_text


@pytest.mark.parametrize(
    ("option", "value"),
    [("type", "fanout"), ("durable", True), ("auto_delete", True), ("internal", True)],
)
def test_redeclaring_an_exchange_differently_is_406(raw, channel, option, value):
    method = Exchange.Declare(exchange=declare_exchange(channel, "direct"), **{option: value})
    close = raw.call(method, Channel.Close)

    assert_blames(close, 406, method)
    assert f"inequivalent arg '{option}'" in close.reply_text


def test_deleting_a_queue_with_messages_if_empty_is_406(raw, channel, queue):
    send(channel, queue, "keep me")

    assert_closes_channel(raw, Queue.Delete(queue=queue, if_empty=True), 406)


def test_deleting_a_queue_with_a_consumer_if_unused_is_406(raw, channel, queue):
    Consumer(channel, queue)

    assert_closes_channel(raw, Queue.Delete(queue=queue, if_unused=True), 406)


def test_deleting_a_bound_exchange_if_unused_is_406(raw, channel, queue):
    exchange = declare_exchange(channel, "fanout")
    channel.queue_bind(queue, exchange)

    assert_closes_channel(raw, Exchange.Delete(exchange=exchange, if_unused=True), 406)


@pytest.mark.parametrize("settle", [Basic.Ack, Basic.Nack, Basic.Reject])
def test_unknown_delivery_tag_is_406(raw, settle):
    assert_closes_channel(raw, settle(delivery_tag=7), 406)


def test_acknowledging_twice_is_406(raw, channel, queue):
    send(channel, queue, "job")
    raw.consume(queue)
    deliver, _ = raw.read_delivery()
    raw.send(Basic.Ack(deliver.delivery_tag))

    assert_closes_channel(raw, Basic.Ack(deliver.delivery_tag), 406)


def test_reusing_a_consumer_tag_closes_the_connection_with_530(raw, queue):
    consume = Basic.Consume(queue=queue, consumer_tag="twin")
    raw.call(consume, Basic.ConsumeOk)

    assert_blames(raw.call(consume, Connection.Close), 530, consume)


def test_opening_an_open_channel_closes_the_connection_with_504(raw):
    assert_blames(raw.call(Channel.Open(), Connection.Close), 504, Channel.Open)


def test_using_an_unopened_channel_closes_the_connection_with_504(raw):
    assert_blames(raw.call(Basic.Qos(), Connection.Close, channel=9), 504, Basic.Qos)


def test_method_in_the_middle_of_a_message_closes_the_connection_with_505(raw):
    raw.send(Basic.Publish(routing_key="key"))

    assert raw.call(Basic.Qos(), Connection.Close).reply_code == 505


def test_body_without_a_publish_closes_the_connection_with_505(raw):
    raw.write(wire.frame(wire.BODY, raw.channel, b"stray"))

    assert raw.expect(Connection.Close).reply_code == 505
