"""Properties, headers and bodies arrive as they were sent."""

import random
import struct
import time

import pika
import pytest
from pika.spec import Basic

from support import MIB, wire
from support.client import PERSISTENT, Consumer, channel_error, drain, get, send, texts
from support.raw import RawClient
from support.waiting import wait_until

PROPERTIES = {
    "content_type": "application/json",
    "content_encoding": "gzip",
    "headers": {"traceparent": "00-abc-01", "retries": [1, None, {"nested": True}]},
    "delivery_mode": 2,
    "priority": 7,
    "correlation_id": "call-1",
    "reply_to": "replies",
    "expiration": "600000",
    "message_id": "message-1",
    "timestamp": 1_700_000_000,
    "type": "order.placed",
    "user_id": "guest",
    "app_id": "shop",
    "cluster_id": "east",
}

# RabbitMQ's letters, which differ from the specification's.
FIELD_VALUES = {
    "boolean": b"t\x01",
    "signed-8": b"b\xff",
    "unsigned-8": b"B\xff",
    "signed-16": b"s\x80\x01",
    "unsigned-16": b"u\xff\xfe",
    "signed-32": b"I\x80\x00\x00\x01",
    "unsigned-32": b"i\xff\xff\xff\xfe",
    "signed-64": b"l" + struct.pack(">q", -(2**60)),
    "float": b"f" + struct.pack(">f", 1.5),
    "double": b"d" + struct.pack(">d", -2.25),
    "decimal": b"D\x02" + struct.pack(">I", 314),
    "string": b"S" + wire.sized("žluťoučký".encode()),
    "string-that-is-not-utf8": b"S" + wire.sized(b"\xff\x00\xfe"),
    "bytes": b"x" + wire.sized(bytes(range(256))),
    "timestamp": b"T" + struct.pack(">Q", 1_700_000_000),
    "void": b"V",
    "array": b"A" + wire.sized(b"V" + b"t\x00" + b"A" + wire.sized(b"")),
    "table": b"F" + wire.table({b"z": b"V", b"a": b"F" + wire.table({})}),
}
FRAME_BODY_BYTES = wire.FRAME_MAX_BYTES - wire.FRAME_OVERHEAD_BYTES


@pytest.mark.parametrize("names", [[], *([name] for name in PROPERTIES), PROPERTIES], ids="+".join)
def test_properties_arrive_unchanged(channel, queue, names):
    sent = pika.BasicProperties(**{name: PROPERTIES[name] for name in names})
    send(channel, queue, "body", properties=sent)

    assert vars(get(channel, queue).properties) == vars(sent)


@pytest.mark.parametrize("kind", FIELD_VALUES)
def test_header_value_arrives_byte_for_byte(raw, queue, kind):
    # The second field can be found only if the first one's length was understood.
    headers = wire.table({b"first": FIELD_VALUES[kind], b"second": b"t\x01"})
    raw.publish(queue, b"body", properties=wire.headers_property(headers))
    raw.consume(queue)
    raw.expect(Basic.Deliver)

    assert raw.read_content() == (wire.headers_property(headers), b"body")


def test_py_amqps_letter_for_a_long_integer_arrives_as_the_one_that_all_clients_read(raw, queue):
    def headers(letter):
        number = letter + struct.pack(">q", 1_700_000_000_000)
        return wire.headers_property(wire.table({b"all": b"A" + wire.sized(number), b"at": number}))

    raw.publish(queue, b"body", properties=headers(b"L"))
    raw.consume(queue)
    raw.expect(Basic.Deliver)

    assert raw.read_content().properties == headers(b"l")


@pytest.mark.parametrize("properties", [None, PERSISTENT], ids=["transient", "persistent"])
@pytest.mark.parametrize(
    "size", [0, 1, FRAME_BODY_BYTES, FRAME_BODY_BYTES + 1, 2 * FRAME_BODY_BYTES, 40 * MIB]
)
def test_body_arrives_whole_and_in_its_place(channel, queue, size, properties):
    bodies = [b"before", random.Random(size).randbytes(size), b"after"]
    send(channel, queue, *bodies, properties=properties)

    arrived = Consumer(channel, queue).take(3)
    assert [len(message.body) for message in arrived] == [len(body) for body in bodies]
    assert all(message.body == body for message, body in zip(arrived, bodies, strict=True))


def test_body_is_cut_to_the_consumers_own_frame_size(url, channel, queue):
    frame_max = 8192
    body = random.Random(0).randbytes(100_000)
    send(channel, queue, body)

    with RawClient(url) as consumer:
        consumer.log_in(frame_max=frame_max).consume(queue)
        consumer.expect(Basic.Deliver)
        assert consumer.read_frame()[0] == wire.HEADER
        arrived = b""
        while len(arrived) < len(body):
            _, _, piece = consumer.read_frame()
            assert len(piece) + wire.FRAME_OVERHEAD_BYTES <= frame_max
            arrived += piece

    assert arrived == body


def test_expired_message_is_never_delivered_even_behind_a_live_one(channel, queue):
    send(channel, queue, "patient", properties=pika.BasicProperties(expiration="600000"))
    send(channel, queue, "hasty", properties=pika.BasicProperties(expiration="20"))
    expired_by = time.monotonic() + 0.1
    send(channel, queue, "timeless")
    wait_until(lambda: time.monotonic() > expired_by, "the short expiration has passed")

    assert texts(drain(channel, queue)) == ["patient", "timeless"]


@pytest.mark.parametrize("expiration", ["soon", "-1"])
def test_expiration_that_is_no_duration_is_406(channel, queue, expiration):
    with channel_error(406, "expiration"):
        send(channel, queue, "body", properties=pika.BasicProperties(expiration=expiration))


def test_user_id_of_somebody_else_is_406(channel, queue):
    with channel_error(406, "mallory", "guest"):
        send(channel, queue, "forged", properties=pika.BasicProperties(user_id="mallory"))
