"""The three qualities of service, from the publisher and to the subscriber."""

import pytest

from support.client import texts
from support.mqtt import both_standards, every_version
from support.mqtt.wire import V5, Code, Kind

QOS = [0, 1, 2]


@pytest.mark.parametrize("granted", QOS)
@every_version
def test_message_comes_at_the_lower_of_the_two_levels(mqtt, topic, granted):
    """3.3.4-1, 4.5.0-1; v5 3.8.4-7, 3.8.4-8; v3 3.8.4-5, 3.8.4-6."""
    subscriber, publisher = mqtt.subscriber(topic, granted), mqtt.paho()
    for qos in QOS:
        publisher.publish(topic, str(qos), qos=qos)
        message = subscriber.next()
        assert (message.topic, message.text, message.qos) == (topic, str(qos), min(qos, granted))
        assert not message.dup
        assert not message.retain
    assert subscriber.drain() == []


@pytest.mark.parametrize("qos", QOS)
@both_standards
def test_order_is_kept(mqtt, topic, qos):
    """4.6.0-5, 4.6.0-6."""
    subscribers = [mqtt.subscriber(topic), mqtt.subscriber(f"{topic}/#")]
    numbers = [str(number) for number in range(200)]
    mqtt.publish(topic, *numbers, qos=qos)
    for subscriber in subscribers:
        assert texts(subscriber.take(200)) == numbers


@pytest.mark.parametrize("size", [0, 1, 100, 127, 128, 16_383, 16_384, 70_000, 2_097_152])
@both_standards
def test_payload_is_any_bytes(mqtt, topic, size):
    subscriber = mqtt.subscriber(topic)
    payload = (bytes(range(256)) * (size // 256 + 1))[:size]
    mqtt.publish(topic, payload)
    assert subscriber.next().payload == payload


@both_standards
def test_qos_0_has_no_packet_id_and_no_answer(mqtt, topic):
    """3.3.4-1, 4.3.1-1; v5 2.2.1-2; v3 2.3.1-5."""
    subscriber, publisher = mqtt.raw(), mqtt.raw()
    subscriber.subscribe(topic)
    publisher.send(publisher.wire.publish(topic, b"\0\1ab"))
    assert subscriber.next().payload == b"\0\1ab"
    assert publisher.is_quiet()


@pytest.mark.parametrize(("qos", "kind"), [(1, Kind.PUBACK), (2, Kind.PUBREC)])
@both_standards
def test_answers_come_in_the_order_of_the_messages(mqtt, topic, qos, kind):
    """4.6.0-2, 4.6.0-3; v5 4.3.2-4, 4.3.3-8. Only every other one has to wait for the disk."""
    mqtt.absent_subscriber(f"{topic}/1")
    publisher, ids = mqtt.raw(), [65_535, 7, 300, 1, 256, 2]
    publisher.send(
        *(
            publisher.wire.publish(f"{topic}/{(place + 1) % 2}", qos=qos, packet_id=packet_id)
            for place, packet_id in enumerate(ids)
        )
    )
    assert [publisher.expect(kind).packet_id for _ in ids] == ids


@both_standards
def test_packet_id_is_free_again_after_its_puback(mqtt, topic):
    """3.3.1-3; v5 4.3.2-2, 4.3.2-5; v3 4.3.2-2. The publisher's DUP is not passed on."""
    subscriber, publisher = mqtt.subscriber(topic), mqtt.raw()
    publisher.offer(topic, "first", packet_id=7)
    publisher.offer(topic, "second", packet_id=7, dup=True)
    received = [(each.text, each.dup) for each in subscriber.drain()]
    assert received == [("first", False), ("second", False)]


@pytest.mark.waybill_only
@every_version
def test_repeat_before_the_release_is_answered_and_not_delivered(mqtt, topic):
    """v5 4.3.3-10, 4.3.3-11, 4.3.3-12; v3 4.3.3-2."""
    subscriber, publisher = mqtt.subscriber(topic), mqtt.raw()
    for dup in (False, True, False):
        assert publisher.offer(topic, "once", qos=2, packet_id=7, dup=dup).code == 0
    assert publisher.release(7).code == 0
    publisher.publish(topic, "new", qos=2, packet_id=7)
    assert texts(subscriber.drain()) == ["once", "new"]


@both_standards
def test_whole_handshakes_in_one_write(mqtt, topic):
    subscriber, publisher = mqtt.subscriber(topic), mqtt.raw()
    wire, release = publisher.wire, publisher.wire.answer(Kind.PUBREL, 1)
    once, twice = wire.publish(topic, "a", qos=2), wire.publish(topic, "b", qos=2)
    publisher.send(once, once, release, twice, release)
    kinds = [publisher.read().kind for _ in range(5)]
    assert kinds == [Kind.PUBREC, Kind.PUBREC, Kind.PUBCOMP, Kind.PUBREC, Kind.PUBCOMP]
    assert texts(subscriber.drain()) == ["a", "b"]


@both_standards
def test_packet_ids_of_different_clients_are_unrelated(mqtt, topic):
    subscriber, first, second = mqtt.subscriber(topic), mqtt.raw(), mqtt.raw()
    first.offer(topic, "first", qos=2, packet_id=1)
    second.offer(topic, "second", qos=2, packet_id=1)
    first.release(1)
    second.release(1)
    assert texts(subscriber.drain()) == ["first", "second"]


@both_standards
def test_packet_ids_of_the_two_directions_are_unrelated(mqtt, topic):
    client = mqtt.raw()
    client.subscribe(topic)
    mqtt.publish(topic, "inbound", qos=2)
    (held,) = client.hold(1)
    client.publish(topic, "outbound", qos=2, packet_id=held.packet_id)
    client.acknowledge(held)
    assert texts(client.drain()) == ["outbound"]


@both_standards
def test_release_of_an_unknown_id_is_completed(mqtt, version):
    """v5 4.3.3-11: a client that missed its PUBCOMP must be able to finish."""
    code = mqtt.raw().release(9).code
    assert code == (Code.PACKET_ID_NOT_FOUND if version == V5 and mqtt.broker else 0)


@pytest.mark.parametrize("qos", [1, 2])
@both_standards
def test_messages_in_flight_have_ids_of_their_own(mqtt, topic, qos):
    """4.3.2-1, 4.3.3-1; v5 2.2.1-4, 4.3.3-2; v3 2.3.1-4."""
    subscriber = mqtt.raw()
    subscriber.subscribe(topic)
    mqtt.publish(topic, *"abcdefghij", qos=qos)
    held = subscriber.hold(10)
    assert not any(each.dup for each in held)
    subscriber.acknowledge(*held[::2])
    mqtt.publish(topic, *"klmno", qos=qos)
    in_flight = held[1::2] + subscriber.hold(5)
    assert len({each.packet_id for each in in_flight}) == 10


@both_standards
def test_releases_come_in_the_order_of_the_receipts(mqtt, topic):
    """4.6.0-4; v5 4.3.3-4."""
    subscriber = mqtt.raw()
    subscriber.subscribe(topic)
    mqtt.publish(topic, *"abcde", qos=2)
    ids = [each.packet_id for each in subscriber.hold(5)]
    assert subscriber.is_quiet()
    subscriber.send(*(subscriber.wire.answer(Kind.PUBREC, each) for each in ids))
    assert [subscriber.expect(Kind.PUBREL).packet_id for _ in ids] == ids


def test_answers_may_have_a_reason_and_properties(mqtt, topic):
    subscriber = mqtt.raw(lasting=True)
    subscriber.subscribe(topic)
    mqtt.publish(topic, "a", "b", "c")
    first, second, third = subscriber.hold(3)
    subscriber.answer(Kind.PUBACK, first.packet_id, Code.SUCCESS)
    subscriber.answer(Kind.PUBACK, second.packet_id, Code.NO_SUBSCRIBERS)
    subscriber.answer(Kind.PUBACK, third.packet_id, reason_string="ok", user_properties=("a", "b"))
    subscriber.disconnect(reason_string="bye", user_properties=("a", "b"))
    assert mqtt.paho(subscriber.id, lasting=True).drain() == []


@pytest.mark.parametrize("kind", [Kind.PUBACK, Kind.PUBREC, Kind.PUBCOMP], ids=lambda k: k.name)
@both_standards
def test_answer_to_an_unknown_id_settles_nothing(mqtt, topic, kind):
    subscriber = mqtt.raw(lasting=True)
    subscriber.subscribe(topic)
    mqtt.publish(topic, "kept")
    (held,) = subscriber.hold(1)
    subscriber.answer(kind, held.packet_id % 65_535 + 1)
    subscriber.drop()
    assert texts(mqtt.paho(subscriber.id, lasting=True).drain()) == ["kept"]


@pytest.mark.parametrize(("qos", "kind"), [(1, Kind.PUBCOMP), (1, Kind.PUBREC), (2, Kind.PUBACK)])
def test_answer_of_the_wrong_kind_settles_nothing(mqtt, topic, qos, kind):
    """v5 4.3.2-3, 4.3.3-3."""
    subscriber = mqtt.raw(lasting=True)
    subscriber.subscribe(topic)
    mqtt.publish(topic, "kept", qos=qos)
    subscriber.answer(kind, subscriber.hold(1)[0].packet_id)
    subscriber.drop()
    assert texts(mqtt.paho(subscriber.id, lasting=True).drain()) == ["kept"]
