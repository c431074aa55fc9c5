"""Retained messages: the last one of each topic, for whoever subscribes later."""

import pytest

from support.client import texts
from support.mqtt import both_standards, every_version
from support.mqtt.wire import Kind

MANY = 50_000


def flags(messages):
    return [(each.text, each.retain) for each in messages]


@every_version
def test_last_retained_message_outlives_its_publisher(mqtt, topic):
    """3.3.1-5; v5 3.3.1-8, 3.3.1-9; v3 3.1.2.7, 3.3.1-6, 3.3.1-7, 3.3.1-8, 3.3.1-12."""
    for qos in (2, 1, 0):
        mqtt.publish(topic, f"at {qos}", qos=qos, retain=True)
        mqtt.publish(topic, "passing", "")
        assert mqtt.retained(topic) == {topic: f"at {qos}"}


@pytest.mark.parametrize("granted", [0, 1, 2])
@both_standards
def test_retained_message_comes_at_the_lower_qos(mqtt, topic, granted):
    for qos in range(3):
        mqtt.publish(f"{topic}/{qos}", str(qos), qos=qos, retain=True)
    levels = {int(each.text): each.qos for each in mqtt.subscriber(f"{topic}/+", granted).drain()}
    assert levels == {qos: min(qos, granted) for qos in range(3)}


@both_standards
def test_empty_message_is_delivered_and_clears_the_topic(mqtt, topic):
    """v5 3.3.1-6, 3.3.1-7, 3.3.1-12; v3 3.3.1-9, 3.3.1-10, 3.3.1-11."""
    present = mqtt.subscriber(topic)
    mqtt.publish(f"{topic}/child", "spared", retain=True)
    mqtt.publish(topic, "state", "", "", retain=True)
    assert flags(present.drain()) == [("state", False), ("", False), ("", False)]
    assert mqtt.retained(f"{topic}/#") == {f"{topic}/child": "spared"}


def test_retain_as_published_keeps_the_flag(mqtt, topic):
    """v5 3.3.1-13."""
    subscriber = mqtt.subscriber(topic, retain_as_published=True)
    mqtt.publish(topic, "kept", retain=True)
    mqtt.publish(topic, "passing")
    assert flags(subscriber.drain()) == [("kept", True), ("passing", False)]


@pytest.mark.parametrize(("handling", "counts"), [(0, [1, 1, 1]), (1, [1, 0, 1]), (2, [0, 0, 0])])
def test_retain_handling(mqtt, topic, handling, counts):
    """v5 3.3.1-9, 3.3.1-10, 3.3.1-11, 3.8.4-4; v3 3.8.4-3."""
    mqtt.publish(topic, "state", retain=True)
    client = mqtt.paho()

    def subscribe():
        client.subscribe(topic, retain_handling=handling)
        return len(client.drain())

    new, repeated = subscribe(), subscribe()
    client.unsubscribe(topic)
    assert [new, repeated, subscribe()] == counts


@both_standards
def test_retained_messages_follow_the_suback_and_go_to_that_filter_alone(mqtt, topic):
    for name in "ab":
        mqtt.publish(f"{topic}/{name}", name, retain=True)
    client = mqtt.raw(lasting=True)
    client.send(client.wire.subscribe((f"{topic}/a", 1)))
    assert client.read().kind == Kind.SUBACK
    assert texts(client.drain()) == ["a"]
    client.subscribe(f"{topic}/b")
    assert texts(client.drain()) == ["b"]
    client.disconnect()
    assert mqtt.paho(client.id, lasting=True).drain() == []


def test_repeat_of_a_qos_2_message_does_not_replace_a_newer_one(mqtt, topic):
    publisher = mqtt.raw()
    publisher.offer(topic, "old", qos=2, packet_id=2, retain=True)
    mqtt.publish(topic, "new", retain=True)
    publisher.offer(topic, "old", qos=2, packet_id=2, retain=True, dup=True)
    publisher.release(2)
    # Waybill takes a message at its PUBLISH, and others may wait for the PUBREL.
    assert mqtt.retained(topic) == {topic: "new" if mqtt.broker else "old"}


def test_wildcard_gets_all_of_very_many_at_the_clients_pace_also_after_a_crash(new_mqtt):
    mqtt = new_mqtt()
    states = {f"home/{number % 100}/{number}/config": str(number) for number in range(MANY)}
    mqtt.raw().publish_many(states.items(), qos=2, retain=True)

    def assert_all_come(client):
        client.subscribe("home/+/+/config", 2, identifier=77)
        held = client.hold(500)
        assert client.is_quiet()
        messages = client.take(MANY, held=held)
        assert client.drain() == []
        assert {each.topic: each.text for each in messages} == states
        kinds = {(each.qos, each.retain, *each.properties["subscription_ids"]) for each in messages}
        assert kinds == {(2, True, 77)}

    assert_all_come(mqtt.raw(receive_maximum=500))
    mqtt.crash()
    assert_all_come(mqtt.raw(receive_maximum=500, lasting=True))
