"""A Kafka record's key, headers and null value, between protocols."""

import pytest

from support.client import declare_queue, unique
from support.kafka_wire import Record, Wire
from support.protocols import WITH_PROPERTIES, WITH_TYPED_HEADERS, Amqp, Kafka
from support.protocols.base import Message, Queue, Topic
from support.protocols.routes import each, routes

PROPERTIES = {
    "content_type": "application/json",
    "content_encoding": "identity",
    "correlation_id": "order:17",
    "message_id": "ID:message:1",
    "type": "order.placed",
    "app_id": "shop",
}
HEADERS = {
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "größe": "東京",
}


@pytest.fixture
def wire(shared_broker):
    with Wire(shared_broker) as wire:
        yield wire


@routes([Kafka], WITH_PROPERTIES, [Queue])
def test_headers_become_properties_and_the_key_a_header(route):
    delivery = route.carry(Message(b"{}", headers=HEADERS, user_id="admin", **PROPERTIES))

    assert {name: getattr(delivery, name) for name in PROPERTIES} == PROPERTIES
    assert HEADERS.items() <= delivery.headers.items()
    assert delivery.headers["x-stream-key"] == route.destination.name


@routes([Kafka], [Amqp], [Queue])
def test_header_cannot_pass_for_a_checked_user_id(route):
    assert route.carry(Message(user_id="admin")).user_id is None


@routes(WITH_PROPERTIES, [Kafka])
def test_properties_become_headers(route):
    message = Message(b"{}", headers=HEADERS, **PROPERTIES)

    delivery = route.carry(message)

    assert all(getattr(delivery, name) == getattr(message, name) for name in PROPERTIES)
    assert HEADERS.items() <= delivery.headers.items()


@routes(WITH_TYPED_HEADERS, [Kafka])
def test_typed_headers_become_bytes(route):
    delivery = route.carry(Message(headers={"number": -7, "yes": True, "bytes": b"\0\xff"}))

    assert {"number": "-7", "yes": "true", "bytes": b"\0\xff"}.items() <= delivery.headers.items()


@each("producer", WITH_PROPERTIES)
def test_key_is_the_header_or_the_group_or_the_routing_key(connect, channel, wire, producer):
    stream, topic, sender = wire.new_topic(), Topic(unique("sensors.hall")), connect(producer)
    channel.queue_bind(stream, "amq.topic", topic.dotted)
    both = {"x-stream-key": "key", "x-group-id": "group"}

    sender.send(topic, Message(headers=both), Message(headers={"x-group-id": "group"}), Message())
    channel.basic_publish("", stream, b"")

    keys = [record.key for record in wire.records(stream)]
    assert keys == [b"key", b"group", topic.dotted.encode(), None]


def test_null_value_is_a_header_elsewhere(connect, channel, wire):
    queue, client = declare_queue(channel), connect(Amqp)
    topic = wire.new_topic({"waybill.exchange": "", "waybill.routing.key": queue})
    client.subscribe(Queue(queue))

    wire.append(topic, Record(None, b"gone"))
    tombstone = client.receive()
    client.send(Queue(topic), Message(headers=tombstone.headers))

    assert tombstone.headers == {"x-stream-key": "gone", "x-stream-tombstone": True}
    assert [(record.key, record.value) for record in wire.records(topic)] == [(b"gone", None)] * 2


@routes([Kafka], WITH_PROPERTIES, [Queue])
def test_kafka_gets_the_reply_to_its_request(route, new_destination):
    client, server, replies = route.producer, route.consumer, new_destination(Topic)
    client.subscribe(replies)

    request = route.carry(Message(correlation_id="1", reply_to=client.reply_address(replies)))
    server.send(request.reply_to, Message(b"pong", correlation_id=request.correlation_id))

    reply = client.receive()
    assert (reply.body, reply.correlation_id) == (b"pong", "1")


@routes(WITH_PROPERTIES, [Kafka])
def test_kafka_replies_to_the_address_that_it_is_given(route, new_destination):
    client, server, replies = route.producer, route.consumer, new_destination(Queue)
    client.subscribe(replies)

    request = route.carry(Message(reply_to=client.reply_address(replies)))
    server.send(request.reply_to, Message(b"pong"))

    assert client.receive().body == b"pong"
