"""Receive Maximum and Maximum Packet Size, which each side sets for the other."""

import pytest

from support.client import texts
from support.mqtt import both_standards
from support.mqtt.wire import Code, Kind


@pytest.mark.waybill_only
@pytest.mark.parametrize("qos", [1, 2])
def test_client_is_sent_no_more_than_its_receive_maximum(mqtt, topic, qos):
    """v5 3.3.4-9, 4.9.0-1, 4.9.0-2."""
    subscriber = mqtt.raw(receive_maximum=3)
    subscriber.subscribe(topic)
    mqtt.publish(topic, *"abcdef", qos=qos)
    held = subscriber.hold(3)
    assert subscriber.is_quiet()

    subscriber.acknowledge(held[1])
    assert texts(subscriber.hold(1)) == ["d"]
    assert subscriber.is_quiet()


def test_qos_2_counts_until_its_pubcomp(mqtt, topic):
    subscriber = mqtt.raw(receive_maximum=1)
    subscriber.subscribe(topic)
    mqtt.publish(topic, "a", "b", qos=2)
    (first,) = subscriber.hold(1)
    subscriber.answer(Kind.PUBREC, first.packet_id)
    subscriber.expect(Kind.PUBREL)
    assert subscriber.is_quiet()
    subscriber.answer(Kind.PUBCOMP, first.packet_id)
    assert subscriber.next().text == "b"


@pytest.mark.waybill_only
def test_release_from_an_earlier_connection_frees_no_more_than_it_took(mqtt, topic):
    """v5 section 4.9: the quota never rises above the Receive Maximum."""
    subscriber = mqtt.raw(lasting=True)
    subscriber.subscribe(topic)
    mqtt.publish(topic, "old", qos=2)
    (old,) = subscriber.hold(1)
    subscriber.answer(Kind.PUBREC, old.packet_id)
    subscriber.expect(Kind.PUBREL)

    subscriber = mqtt.raw(subscriber.id, lasting=True, receive_maximum=1)
    subscriber.answer(Kind.PUBCOMP, subscriber.expect(Kind.PUBREL).packet_id)
    mqtt.publish(topic, "a", "b", qos=2)
    assert texts(subscriber.hold(1)) == ["a"]
    assert subscriber.is_quiet()


@pytest.mark.parametrize(("qos", "kind"), [(1, Kind.PUBACK), (2, Kind.PUBREC)])
def test_refusal_frees_a_place(mqtt, topic, qos, kind):
    subscriber = mqtt.raw(receive_maximum=1)
    subscriber.subscribe(topic)
    mqtt.publish(topic, "a", "b", qos=qos)
    subscriber.answer(kind, subscriber.hold(1)[0].packet_id, Code.UNSPECIFIED)
    assert subscriber.next().text == "b"


def test_receive_maximum_covers_all_subscriptions_together(mqtt, topic):
    subscriber = mqtt.raw(receive_maximum=2)
    sources = [f"{topic}/own", f"{topic}/shared", f"$queue/{topic}"]
    for topic_filter in (sources[0], f"$share/g/{sources[1]}", sources[2]):
        subscriber.subscribe(topic_filter)
    for source in sources:
        mqtt.publish(source, "a", "b")
    held = subscriber.hold(2)
    assert subscriber.is_quiet()
    subscriber.acknowledge(*held)
    assert sorted(each.topic for each in held + subscriber.take(4)) == sorted(sources * 2)


def test_full_window_holds_up_no_other_packet(mqtt, topic):
    """v5 3.3.4-10, 4.9.0-3."""
    client = mqtt.raw(receive_maximum=1)
    client.subscribe(topic)
    mqtt.publish(topic, "a", "b")
    client.hold(1)
    client.ping()
    assert client.subscribe(f"{topic}/other") == 2
    client.publish(f"{topic}/elsewhere", "out", qos=2)
    assert client.unsubscribe(f"{topic}/other") == [Code.SUCCESS]


def test_qos_0_takes_no_place(mqtt, topic):
    subscriber = mqtt.raw(receive_maximum=1)
    subscriber.subscribe(topic)
    mqtt.publish(topic, *"abc", qos=0)
    mqtt.publish(topic, "d", qos=1)
    assert texts(subscriber.hold(4)) == list("abcd")


@both_standards
def test_broker_has_a_window_of_its_own(new_mqtt, topic):
    mqtt = new_mqtt(mqtt_max_in_flight=3)
    subscriber = mqtt.raw()
    subscriber.subscribe(topic)
    mqtt.publish(topic, *"abcde")
    held = subscriber.hold(3)
    assert subscriber.is_quiet()
    subscriber.acknowledge(*held)
    assert texts(subscriber.drain()) == ["d", "e"]


def test_client_that_exceeds_the_brokers_receive_maximum_is_disconnected(new_mqtt, topic):
    """v5 3.3.4-7."""
    mqtt = new_mqtt(mqtt_receive_maximum=2)
    client = mqtt.raw()
    assert client.connack.properties["receive_maximum"] == 2
    client.publish(topic, *"abc", qos=1)
    client.publish(topic, *"abc", qos=2)
    for packet_id in (1, 2):
        client.offer(topic, "unreleased", qos=2, packet_id=packet_id)
    client.publish(topic, "not counted", qos=0)

    client.send(client.wire.publish(topic, "too many", qos=2, packet_id=3))
    assert "mqtt_receive_maximum" in client.expect_closed(Code.RECEIVE_MAXIMUM_EXCEEDED).reason


def test_refused_and_repeated_messages_use_up_no_quota(new_mqtt, topic):
    client = new_mqtt(mqtt_receive_maximum=2).raw()
    for _ in range(3):
        assert client.offer("$SYS/mine", "", qos=2).code == Code.NOT_AUTHORIZED
        assert client.offer(topic, "repeated", qos=2, packet_id=1, dup=True).code < 0x80
    client.publish(topic, "within the quota", qos=2)


@pytest.mark.waybill_only
@pytest.mark.parametrize("qos", [0, 1, 2])
def test_message_above_the_maximum_packet_size_is_passed_over(mqtt, topic, qos):
    """v5 3.1.2-24, 3.1.2-25: it counts as sent, and other subscribers still get it."""
    small = mqtt.raw(lasting=True, maximum_packet_size=100, receive_maximum=1)
    small.subscribe(topic)
    other = mqtt.subscriber(topic)
    room = 100 - len(small.wire.publish(topic, qos=qos))
    payloads = ["x" * (room + 1), "y" * room, "z" * 5000, "last"]
    mqtt.publish(topic, *payloads, qos=qos)

    assert texts(small.take(2)) == [payloads[1], "last"]
    assert texts(other.take(4)) == payloads
    small.disconnect()
    assert mqtt.paho(small.id, lasting=True).drain() == []


@pytest.mark.waybill_only
def test_subscription_id_counts_towards_the_packet_size(mqtt, topic):
    subscriber = mqtt.raw(maximum_packet_size=100)
    subscriber.subscribe(topic, identifier=1)
    room = 100 - len(subscriber.wire.publish(topic, qos=1, subscription_ids=1))
    mqtt.publish(topic, "x" * (room + 1), "y" * room)
    assert texts(subscriber.drain()) == ["y" * room]


@pytest.mark.parametrize("qos", [1, 2])
def test_message_in_flight_that_no_longer_fits_is_passed_over(mqtt, topic, qos):
    subscriber = mqtt.raw(lasting=True)
    subscriber.subscribe(topic)
    mqtt.publish(topic, "x" * 200, "small", qos=qos)
    large, _ = subscriber.hold(2)
    subscriber.drop()
    again = mqtt.raw(subscriber.id, lasting=True, maximum_packet_size=100)
    if qos == 2 and mqtt.broker:
        # The client may have had the message, and would then take the next of its id for a repeat.
        again.answer(Kind.PUBCOMP, again.expect(Kind.PUBREL, large.packet_id).packet_id)
    assert texts(again.drain()) == ["small"]


@pytest.mark.waybill_only
def test_reasons_are_left_out_where_they_do_not_fit(mqtt):
    """v5 3.4.2-2, 3.4.2-3, 3.5.2-2, 3.5.2-3, 3.6.2-2, 3.6.2-3, 3.7.2-2, 3.7.2-3, 3.9.2-1,
    3.9.2-2, 3.11.2-1, 3.11.2-2, 3.14.2-3, 3.14.2-4. The client checks each packet's size."""
    client = mqtt.raw(maximum_packet_size=24)
    for qos in (1, 2):
        assert client.offer("$SYS/mine", "", qos=qos).code == Code.NOT_AUTHORIZED
    assert client.release(9).code == Code.PACKET_ID_NOT_FOUND
    assert client.subscribe("$queue/+") == Code.BAD_FILTER
    assert client.unsubscribe("nothing") == [Code.NO_SUBSCRIPTION]
    client.send(b"\0\0")
    client.expect_closed(Code.MALFORMED, Code.PROTOCOL_ERROR)


def test_reason_is_left_out_of_a_connack_where_it_does_not_fit(mqtt):
    """v5 3.2.2-19, 3.2.2-20."""
    connack = mqtt.socket().connect("c", maximum_packet_size=8, authentication_method="none")
    assert connack.code == Code.BAD_AUTHENTICATION_METHOD
