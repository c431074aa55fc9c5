"""A publish that looks like the one before it is still read for what it is."""

import pytest

from support.mqtt import both_standards
from support.mqtt.wire import Code, Kind, Writer


@both_standards
def test_each_keeps_its_own_topic_level_and_payload(mqtt, topic, version):
    subscriber, publisher = mqtt.subscriber(f"{topic}/#", 1), mqtt.raw()
    sent = [
        (f"{topic}/{level}", qos, text)
        for level, qos in [("a", 0), ("b", 0), ("b", 1), ("b", 0)]
        for text in ("first", "", "large" * 1000, "after the large", "last")
    ]

    publisher.send(
        *(
            Writer(version).publish(name, text, qos=qos, packet_id=number)
            for number, (name, qos, text) in enumerate(sent, 1)
        )
    )

    assert [(it.topic, it.qos, it.text) for it in subscriber.take(len(sent))] == sent
    for number in range(11, 16):
        publisher.expect(Kind.PUBACK, number)


def test_properties_are_neither_lost_nor_inherited(mqtt, topic, version):
    subscriber, sent = mqtt.subscriber(topic), [{}, {}, {"content_type": "text/csv"}, {}, {}]

    mqtt.raw().send(*(Writer(version).publish(topic, "x", **each) for each in sent))

    assert [it.properties for it in subscriber.take(len(sent))] == sent


@pytest.mark.waybill_only
@pytest.mark.parametrize("bad", [{"packet_id": 0}, {"payload": b"x" * 1025}])
def test_it_is_checked_like_the_first(new_mqtt, version, bad):
    publisher = new_mqtt(max_message_bytes=1024).raw()
    publisher.publish("a", "good")

    publisher.send(Writer(version).publish("a", qos=1, **bad))

    publisher.expect_closed(Code.MALFORMED, Code.PROTOCOL_ERROR, Code.TOO_LARGE)
