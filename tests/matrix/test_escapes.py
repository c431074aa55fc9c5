"""The table "What cannot be spelled" of docs/protocols.md. Typed headers are with properties."""

import redis

from support import KIB
from support.broker import LOOPBACK
from support.client import declare_queue, unique
from support.protocols import WITH_TEXT_HEADERS, Amqp, Mqtt3, Mqtt5, OpenWire, Redis, Stomp
from support.protocols.base import Below, Message, Queue, Topic
from support.protocols.routes import each, pairs, routes

LONG = "x" * 300
MQTT = [Mqtt3, Mqtt5]


@routes([Amqp], [*WITH_TEXT_HEADERS, OpenWire])
def test_binary_correlation_id_is_hex_except_in_mqtt(route, consumer):
    delivery = route.carry(Message(correlation_id=b"\x00\xff"))

    assert delivery.correlation_id == (b"\x00\xff" if consumer is Mqtt5 else "hex:00ff")


@routes(WITH_TEXT_HEADERS, [Amqp])
def test_long_property_becomes_an_amqp_header(route):
    reply_to = route.producer.reply_address(Topic(LONG))
    names = ["correlation_id", "content_type", "content_encoding", "message_id", "type", "app_id"]

    delivery = route.carry(Message(reply_to=reply_to, **dict.fromkeys(names, LONG)))

    for name in names:
        assert getattr(delivery, name) is None
        assert delivery.headers[f"x-{name.replace('_', '-')}"] == LONG
    assert (delivery.reply_to, delivery.headers["x-reply-to"]) == (None, f"amq.topic/{LONG}")


@routes(WITH_TEXT_HEADERS, [Amqp])
def test_property_of_255_bytes_still_fits_amqp(route):
    assert route.carry(Message(correlation_id=LONG[:255])).correlation_id == LONG[:255]


@pairs([Mqtt3, Mqtt5, Stomp, OpenWire, Redis], [Amqp])
def test_long_routing_key_is_cut_and_kept_in_a_header(connect, producer, consumer):
    root = unique("root")
    receiver = connect(consumer)
    receiver.subscribe(Below(root))

    connect(producer).send(Topic(f"{root}.{LONG}"), Message())

    delivery = receiver.receive()
    assert delivery.topic == f"{root}.{LONG}"[:255]
    assert delivery.headers["x-routing-key"] == f"{root}.{LONG}"


@routes([*WITH_TEXT_HEADERS, OpenWire], [Amqp])
def test_long_header_name_is_cut(route):
    assert route.carry(Message(headers={LONG: "value"})).headers[LONG[:255]] == "value"


@routes([*WITH_TEXT_HEADERS, OpenWire], [Amqp])
def test_headers_beyond_an_amqp_frame_are_left_out_and_counted(route):
    # In all, more than 124 KiB and less than the default `max_header_bytes`.
    headers = dict.fromkeys(["h1", "h2", "h3"], "x" * (42 * KIB))

    delivery = route.carry(Message(b"body", headers=headers))

    assert len(headers.items() & delivery.headers.items()) == 2
    assert delivery.headers["x-headers-omitted"] == 1


@pairs([Amqp, Redis], MQTT)
def test_topic_that_mqtt_forbids_is_escaped(connect, producer, consumer):
    root = unique("root")
    sender, receiver = connect(producer), connect(consumer)
    receiver.subscribe(Below(root))

    for level, escaped in {"c++": "c%2B%2B", "no#1": "no%231", "a\0\tb": "a%00%09b"}.items():
        sender.send(Topic(f"{root}.{level}"), Message())

        assert receiver.receive().topic == f"{root}/{escaped}"


@each("consumer", MQTT)
def test_topic_that_is_not_utf8_is_escaped_for_mqtt(connect, channel, shared_broker, consumer):
    root = unique("root")
    receiver = connect(consumer)
    receiver.subscribe(Below(root))

    channel.basic_publish("amq.topic", f"{root}.".encode() + b"\xff", b"")
    with redis.Redis(LOOPBACK, shared_broker.redis_port) as client:
        client.publish(f"{root}/".encode() + b"\xfe", b"")

    assert [receiver.receive().topic for _ in range(2)] == [f"{root}/%FF", f"{root}/%FE"]


@pairs([Amqp, Redis], MQTT)
def test_empty_topic_is_a_percent_sign_in_mqtt(connect, producer, consumer):
    receiver = connect(consumer)
    receiver.subscribe("#")

    connect(producer).send(Topic(""), Message())

    assert receiver.receive().topic == "%"


@routes([Amqp, Stomp, OpenWire], [Mqtt5])
def test_long_property_is_cut_for_mqtt_between_characters(route):
    delivery = route.carry(Message(headers={"ascii": "x" * 70_000}))
    assert delivery.headers["ascii"] == "x" * 65_535

    delivery = route.carry(Message(headers={"accents": "é" * 35_000}))
    assert delivery.headers["accents"] == "é" * 32_767


@routes([Amqp, Stomp], [Mqtt5])
def test_control_character_in_a_property_is_replaced_for_mqtt(route):
    delivery = route.carry(Message(content_type="a\x01b", headers={"two\x7f": "first\nsecond"}))

    assert delivery.content_type == "a\ufffdb"
    assert delivery.headers["two\ufffd"] == "first\ufffdsecond"


@routes([Amqp, OpenWire], [Stomp])
def test_line_ends_and_nul_in_a_header_cannot_break_a_stomp_frame(route):
    headers = {"trace": "first\r\nsecond", "nul": "a\0b", "content-length": "1", "ack": "forged"}

    delivery = route.carry(Message(b"whole body", headers=headers))

    assert delivery.headers["trace"] == "first\r\nsecond"
    assert route.carry(Message(b"next")).body == b"next"


@routes([Mqtt5, Stomp], [OpenWire], [Queue])
def test_header_that_is_too_long_for_openwire_becomes_a_property(route):
    long = "x" * (40 * KIB)

    delivery = route.carry(Message(correlation_id=long, type=long))

    assert (delivery.correlation_id, delivery.type) == (None, None)
    assert (delivery.headers["x-correlation-id"], delivery.headers["x-type"]) == (long, long)


@each("producer")
def test_mqtt_worker_learns_the_topic_from_a_user_property(connect, channel, producer):
    queue, topic = declare_queue(channel), Topic(unique("sensors.hall"))
    channel.queue_bind(queue, "amq.topic", topic.dotted)
    connect(producer).send(topic, Message())

    worker = connect(Mqtt5)
    worker.subscribe(Queue(queue))

    delivery = worker.receive()
    assert (delivery.topic, delivery.headers["x-topic"]) == (f"$queue/{queue}", topic.slashed)
