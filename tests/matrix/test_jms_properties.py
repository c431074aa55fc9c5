"""The types of JMS property, and what only JMS says of a message, between protocols."""

import struct

import pytest

from support import wire
from support.bridge.jms import TRANSACTED, Jms, url_of
from support.bridge.values import Byte, Char, Float, Long, Short
from support.client import declare_queue
from support.features import dead_letters_to, queue_with, reject_next
from support.protocols import WITH_PROPERTIES, Amqp, OpenWire
from support.protocols.base import Message, Queue
from support.protocols.routes import each
from support.raw import RawClient

OTHERS = [row for row in WITH_PROPERTIES if row is not OpenWire]
AWKWARD = "a\0b é 🚚"

# Each value, and its text.
PROPERTIES = {
    "boolean": (True, "true"),
    "byte": (Byte(-1), "-1"),
    "short": (Short(-300), "-300"),
    "int": (70_000, "70000"),
    "long": (Long(1), "1"),
    "float": (Float(0.5), "0.5"),
    "double": (0.1, "0.1"),
    "char": (Char("é"), "é"),
    "string": ("東京", "東京"),
}
VALUES = {name: value for name, (value, _) in PROPERTIES.items()}

# pika chooses a number's type by itself, so these are in AMQP's own encoding.
AMQP_FIELDS = {
    "i8": (b"b\xff", Byte(-1)),
    "u8": (b"B\xff", Short(255)),
    "i16": (b"s\xff\xff", Short(-1)),
    "u16": (b"u\xff\xff", 65_535),
    "i32": (b"I\xff\xff\xff\xff", -1),
    "u32": (b"i\xff\xff\xff\xff", Long(2**32 - 1)),
    "i64": (b"l" + bytes(8), Long(0)),
    "f32": (b"f" + struct.pack(">f", 0.5), Float(0.5)),
    "f64": (b"d" + struct.pack(">d", 0.1), 0.1),
    "timestamp": (b"T" + (7).to_bytes(8), Long(7000)),
    "decimal": (b"D\x02" + (1205).to_bytes(4), "12.05"),
}
ONLY_HEADERS = b"\x20\0"


def with_types(values, names):
    return {name: (type(values[name]), values[name]) for name in names}


@pytest.fixture
def queue(channel):
    return declare_queue(channel)


def test_properties_keep_their_types_within_jms(jms, queue):
    jms.send(f"queue://{queue}", jms.message("", VALUES))
    jms.listen(f"queue://{queue}")

    assert with_types(jms.receive().properties, VALUES) == with_types(VALUES, VALUES)


@each("consumer", OTHERS)
def test_each_type_of_property_reaches_another_protocol(connect, jms, queue, consumer):
    jms.send(f"queue://{queue}", jms.message("", VALUES))
    receiver = connect(consumer)
    receiver.subscribe(Queue(queue))

    headers = receiver.receive().headers

    for name, (value, text) in PROPERTIES.items():
        assert headers[name] == (value if consumer.has_typed_headers else text)


def test_each_number_of_amqp_gets_a_type_that_holds_it(shared_broker, jms, queue):
    table = wire.table({name.encode(): field for name, (field, _) in AMQP_FIELDS.items()})
    jms.listen(f"queue://{queue}")

    with RawClient(shared_broker.url) as client:
        client.log_in().publish(queue, b"", properties=ONLY_HEADERS + table)
        properties = jms.receive().properties

    expected = {name: value for name, (_, value) in AMQP_FIELDS.items()}
    assert with_types(properties, expected) == with_types(expected, expected)


@pytest.mark.parametrize(("producer", "consumer"), [(Amqp, OpenWire), (OpenWire, Amqp)])
def test_nul_and_emoji_cross_in_properties(connect, queue, producer, consumer):
    headers = {"text": AWKWARD, "list": [AWKWARD], "table": {"text": AWKWARD}}
    connect(producer).send(
        Queue(queue), Message(headers=headers, correlation_id="🚚", type=AWKWARD)
    )
    receiver = connect(consumer)
    receiver.subscribe(Queue(queue))

    delivery = receiver.receive()

    assert {name: delivery.headers[name] for name in headers} == headers
    assert (delivery.correlation_id, delivery.type) == ("🚚", AWKWARD)


def test_priority_is_at_most_9_and_an_id_gets_one_prefix(connect, jms, queue):
    connect(Amqp).send(Queue(queue), Message(priority=200, message_id="ID:7"))
    jms.listen(f"queue://{queue}")

    received = jms.receive()

    assert (received.priority, received.message_id) == (9, "ID:7")


def test_messages_without_an_id_get_one_each(connect, jms, queue):
    connect(Amqp).send(Queue(queue), Message(), Message())
    jms.listen(f"queue://{queue}")

    assert jms.receive().message_id != jms.receive().message_id


@each("consumer", WITH_PROPERTIES)
def test_poison_message_tells_the_cause_that_the_client_gave(
    shared_broker, connect, channel, queue, consumer
):
    source = queue_with(channel, **dead_letters_to(queue))
    connect(Amqp).send(Queue(source), Message(b"poison"))
    url = f"{url_of(shared_broker)}?jms.redeliveryPolicy.maximumRedeliveries=0"
    with Jms(url) as jms:
        session = jms.new_session(TRANSACTED)
        session.createConsumer(session.createQueue(source)).receive()
        session.rollback()

    mourner = connect(consumer)
    mourner.subscribe(Queue(queue))

    delivery = mourner.receive()
    name = "dlqDeliveryFailureCause" if consumer is OpenWire else "x-last-death-cause"
    assert delivery.body == b"poison"
    assert "RedeliveryPolicy" in delivery.headers[name]
    assert delivery.headers["x-first-death-queue"] == source


def test_what_amqp_rejects_has_a_cause_and_an_origin_for_jms(channel, jms, queue):
    source = queue_with(channel, **dead_letters_to(queue))
    sent = jms.send(f"queue://{source}", {"amount": 5})

    reject_next(channel, source)

    jms.listen(f"queue://{queue}")
    received = jms.receive()
    assert (received.body, received.message_id) == ({"amount": 5}, sent.getJMSMessageID())
    assert received.properties["dlqDeliveryFailureCause"] == "rejected"
    assert received.message.getOriginalDestination().toString() == f"queue://{source}"


@each("requester", OTHERS)
def test_jms_replies_to_the_destination_that_it_is_given(connect, jms, queue, requester):
    client = connect(requester)
    jms.listen(f"queue://{queue}")

    for way in requester.private_replies:
        client.send(Queue(queue), Message(reply_to=client.open_private_replies(way)))
        jms.producer.send(jms.receive().message.getJMSReplyTo(), jms.message(way))

        assert client.receive().body == way.encode()
