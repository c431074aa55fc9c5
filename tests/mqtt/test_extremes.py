"""Very large, very slow and very many."""

import random

from support import KIB, MIB
from support.client import unique
from support.mqtt import both_standards, every_version
from support.mqtt.wire import Kind, Will


@every_version
def test_input_may_arrive_byte_by_byte(mqtt, topic):
    client, pacer = mqtt.socket(), mqtt.raw()
    wire = client.wire
    conversation = {
        Kind.CONNACK: wire.connect(unique("c"), will=Will("a"), user="guest", password="guest"),
        Kind.SUBACK: wire.subscribe((topic, 1)),
        Kind.PUBREC: wire.publish(topic, "x" * 130, qos=2),
        Kind.PUBCOMP: wire.answer(Kind.PUBREL, 1),
    }
    for answer, data in conversation.items():
        for byte in data:
            client.send(bytes([byte]))
            # This gives the broker the time to read each byte by itself.
            pacer.ping()
        assert client.expect(answer).code < 0x80
    assert client.next().text == "x" * 130


def test_large_message_is_queued_and_retained_through_a_crash(new_mqtt):
    mqtt, payload = new_mqtt(), random.Random(0).randbytes(20 * MIB)
    client_id = mqtt.absent_subscriber("large")
    mqtt.raw().publish("large", payload, qos=2, retain=True)
    mqtt.crash()
    client = mqtt.raw(client_id, lasting=True)
    client.subscribe("large")
    assert [each.payload == payload for each in client.take(2)] == [True, True]


@both_standards
def test_subscriber_that_does_not_read_slows_nobody_and_loses_nothing(new_mqtt):
    mqtt = new_mqtt(memory_budget_bytes="8MiB")
    slow, fast, publisher = mqtt.raw(), mqtt.raw(), mqtt.raw()
    slow.subscribe("flood", 0)
    fast.subscribe("flood", 0)
    payloads = [number.to_bytes(4) * (16 * KIB) for number in range(500)]
    for payload in payloads:
        publisher.publish("flood", payload)
        assert fast.next().payload == payload
    assert all(slow.next().payload == payload for payload in payloads)


def test_packet_ids_wrap_around_one_that_is_still_in_flight(new_mqtt):
    """v5 2.2.1-4."""
    mqtt, count = new_mqtt(), 66_000
    subscriber = mqtt.raw()
    subscriber.subscribe("a")
    mqtt.raw().publish_many(("a", str(number)) for number in range(count + 1))
    (held,) = subscriber.hold(1)
    messages = subscriber.take(count)
    assert [int(each.text) for each in messages] == list(range(1, count + 1))
    assert held.packet_id not in {each.packet_id for each in messages}
