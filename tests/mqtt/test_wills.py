"""A will is published when its client goes without saying goodbye."""

import pytest

from support.client import texts
from support.features import takes_at_least
from support.mqtt import both_standards, every_version
from support.mqtt.wire import HOUR_SECONDS, Code, Will


def delayed(topic, text, seconds):
    return Will(topic, text, properties={"will_delay": seconds})


@pytest.mark.parametrize("qos", [0, 1, 2])
@every_version
def test_will_is_published_once_when_the_connection_breaks(mqtt, topic, qos):
    """3.1.2-8, 3.1.2-10; v5 3.1.2-7, 3.1.2-14; v3 3.1.2-9, 3.1.2-12, 3.1.2-16."""
    watcher = mqtt.subscriber(topic)
    client = mqtt.paho(lasting=True, will=Will(topic, b"\0\xff", qos))
    assert watcher.drain() == []
    client.close()
    will = watcher.next()
    assert (will.payload, will.qos, will.retain) == (b"\0\xff", qos, False)

    mqtt.raw(client.id, lasting=True).drop()
    mqtt.raw(client.id).drop()
    assert watcher.drain() == []
    assert mqtt.retained(topic) == {}


@every_version
def test_disconnect_discards_the_will(mqtt, topic):
    """3.1.2-10, 3.14.4-3."""
    watcher, client = mqtt.subscriber(topic), mqtt.paho(lasting=True, will=Will(topic))
    client.disconnect()
    mqtt.paho(client.id).disconnect()
    assert watcher.drain() == []


@both_standards
def test_nothing_after_a_disconnect_is_heeded(mqtt, topic):
    """3.14.4-1, 3.14.4-2."""
    watcher, client = mqtt.subscriber(topic), mqtt.raw(will=Will(topic))
    client.send(client.wire.disconnect(), client.wire.publish(topic, "late"))
    client.expect_closed()
    assert watcher.drain() == []


@pytest.mark.parametrize(
    "code", [Code.WITH_WILL, pytest.param(0x80, marks=pytest.mark.waybill_only)]
)
def test_disconnect_with_any_other_reason_keeps_the_will(mqtt, topic, code):
    watcher = mqtt.subscriber(topic)
    mqtt.raw(will=Will(topic)).disconnect(code)
    assert watcher.next().text == "gone"


@pytest.mark.parametrize("data", [b"\0\0", b"\xe1\0"], ids=["garbage", "malformed DISCONNECT"])
@both_standards
def test_protocol_error_publishes_the_will_after_earlier_messages(mqtt, topic, data):
    watcher, client = mqtt.subscriber(topic), mqtt.raw(will=Will(topic))
    client.send(client.wire.publish(topic, "last words", qos=1), data)
    assert texts(watcher.take(2)) == ["last words", "gone"]


@pytest.mark.waybill_only
@pytest.mark.parametrize("lasting", [False, True])
@both_standards
def test_takeover_publishes_the_old_will_before_the_new_client_speaks(mqtt, topic, lasting):
    old = mqtt.raw(lasting=lasting, will=Will(topic, "offline", retain=True))
    watcher = mqtt.subscriber(topic)
    mqtt.paho(old.id, lasting=lasting).publish(topic, "online", retain=True)
    assert texts(watcher.drain()) == ["offline", "online"]
    assert mqtt.retained(topic) == {topic: "online"}


@pytest.mark.parametrize("text", ["offline", ""])
@both_standards
def test_retained_will_replaces_or_clears_the_topic(mqtt, topic, text):
    """v5 3.1.2-15; v3 3.1.2-17."""
    mqtt.publish(topic, "online", retain=True)
    mqtt.raw(will=Will(topic, text, retain=True)).drop()
    assert mqtt.retained(topic) == ({topic: text} if text else {})


def test_will_has_its_properties_except_the_delay(mqtt, topic):
    """v5 3.1.3-10."""
    properties = {
        "payload_format": 1,
        "content_type": "text/plain",
        "response_topic": "a/b",
        "correlation_data": b"\xff",
        "user_properties": [("z", "1"), ("a", "2"), ("z", "0")],
    }
    watcher = mqtt.subscriber(topic)
    mqtt.paho(will=Will(topic, properties=properties | {"will_delay": 0})).close()
    assert watcher.next().properties == properties


@pytest.mark.waybill_only
def test_will_waits_for_its_delay_unless_the_client_returns(mqtt, topic):
    """v5 3.1.2-8, 3.1.3-9. Its expiry counts from when it is published."""
    watcher = mqtt.subscriber(topic)
    returns, replaced = (mqtt.raw(lasting=True, will=delayed(topic, "no", 2)) for _ in range(2))
    returns.drop()
    mqtt.raw(returns.id, lasting=True)
    mqtt.raw(replaced.id, lasting=True)

    will = Will(topic, "yes", properties={"will_delay": 2, "message_expiry": 2})
    with takes_at_least(2000):
        mqtt.raw(lasting=True, will=will).drop()
        assert watcher.next().text == "yes"
    assert watcher.drain() == []


@pytest.mark.waybill_only
@pytest.mark.parametrize("end", ["no expiry", "clean start", "clean takeover"])
def test_end_of_the_session_cuts_the_delay_short(mqtt, topic, end):
    watcher = mqtt.subscriber(topic)
    client = mqtt.raw(lasting=end != "no expiry", will=delayed(topic, "now", HOUR_SECONDS))
    if end != "clean takeover":
        client.drop()
    if end != "no expiry":
        assert watcher.drain() == []
        mqtt.raw(client.id)
    assert watcher.next().text == "now"


@both_standards
def test_lasting_session_gets_its_own_will(mqtt, topic):
    client = mqtt.raw(lasting=True, will=Will(topic))
    client.subscribe(topic)
    client.drop()
    assert texts(mqtt.paho(client.id, lasting=True).drain()) == ["gone"]
