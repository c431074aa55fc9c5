"""The properties of a message in MQTT 5, and topic aliases."""

import pytest

from support.client import texts
from support.mqtt.wire import V3_1_1, Code

PROPERTIES = {
    "payload_format": 1,
    "content_type": "text/é",
    "response_topic": "a.b/c",
    "correlation_data": b"\0\xff",
    "user_properties": [("z", "1"), ("a", ""), ("z", "1"), ("", "日本"), ("z", "0")],
}


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_properties_arrive_unaltered(mqtt, topic, qos):
    """v5 3.3.2-4, 3.3.2-15, 3.3.2-16, 3.3.2-17, 3.3.2-18, 3.3.2-20."""
    new, old = mqtt.subscriber(topic), mqtt.paho(version=V3_1_1)
    old.subscribe(topic)
    mqtt.publish(topic, "body", qos=qos, retain=True, **PROPERTIES)
    assert new.next().properties == mqtt.subscriber(topic).next().properties == PROPERTIES
    assert old.next().text == "body"


def test_request_gets_its_response(mqtt, topic):
    service, caller = mqtt.subscriber(topic), mqtt.subscriber(f"{topic}/replies")
    caller.publish(topic, "ping", response_topic=f"{topic}/replies", correlation_data=b"7")
    request = service.next().properties
    service.publish(request["response_topic"], "pong", correlation_data=request["correlation_data"])
    response = caller.next()
    assert (response.text, response.properties) == ("pong", {"correlation_data": b"7"})


def test_client_may_use_and_change_every_alias(mqtt, topic):
    """v5 3.1.2-27, 3.3.2-12: a subscriber that allows no alias sees none."""
    subscriber, publisher = mqtt.subscriber(f"{topic}/+"), mqtt.raw()
    aliases = range(1, publisher.connack.properties["topic_alias_maximum"] + 1)
    for alias in aliases:
        publisher.publish(f"{topic}/old", "set", topic_alias=alias)
        publisher.publish(f"{topic}/{alias}", "set", topic_alias=alias)
    subscriber.drain()
    for alias in aliases:
        publisher.publish("", "used", topic_alias=alias)
    received = [(each.topic, each.properties) for each in subscriber.drain()]
    assert received == [(f"{topic}/{alias}", {}) for alias in aliases]


def test_alias_ends_with_its_connection(mqtt, topic):
    """v5 3.3.2-7."""
    client = mqtt.raw(lasting=True)
    client.publish(topic, "set", topic_alias=1)
    client = mqtt.raw(client.id, lasting=True)
    client.send(client.wire.publish("", "used", topic_alias=1))
    client.expect_closed(Code.PROTOCOL_ERROR, Code.BAD_TOPIC_ALIAS)


@pytest.mark.waybill_only
def test_broker_uses_no_more_aliases_than_allowed_and_sets_them_anew(mqtt, topic):
    """v5 3.1.2-26, 3.3.2-7, 3.3.2-11."""
    subscriber = mqtt.raw(lasting=True, topic_alias_maximum=2)
    subscriber.subscribe(f"{topic}/+")
    topics = [f"{topic}/{name}" for name in "aabbccabca"]
    mqtt.raw().publish_many((each, "x") for each in topics)
    held = subscriber.hold(len(topics))
    assert [each.topic for each in held] == topics
    assert held[1].properties["only_alias"]

    subscriber.acknowledge(held[0])
    subscriber.drop()
    again = mqtt.raw(subscriber.id, lasting=True, topic_alias_maximum=1)
    assert [each.topic for each in again.drain()] == topics[1:]


def test_message_that_is_passed_over_sets_no_alias(mqtt, topic):
    subscriber = mqtt.raw(topic_alias_maximum=5, maximum_packet_size=100)
    subscriber.subscribe(topic)
    mqtt.publish(topic, "x" * 200, "small")
    assert texts(subscriber.drain()) == ["small"]


@pytest.mark.parametrize("most", [0, 2])
def test_number_of_aliases_is_a_setting(new_mqtt, most):
    """v5 3.2.2-17, 3.2.2-18."""
    mqtt = new_mqtt(mqtt_max_topic_aliases=most)
    client = mqtt.raw(topic_alias_maximum=100)
    assert client.connack.properties.get("topic_alias_maximum", 0) == most
    client.subscribe("+")
    mqtt.raw().publish_many((name, "x") for name in "abcd")
    assert max(each.properties.get("topic_alias", 0) for each in client.take(4)) == most
    client.send(client.wire.publish("a", topic_alias=most + 1))
    assert "mqtt_max_topic_aliases" in client.expect_closed(Code.BAD_TOPIC_ALIAS).reason
