"""A second connection with the same client id ends the first."""

import contextlib

import pytest

from support.client import texts, unique
from support.mqtt import both_standards, every_version
from support.mqtt.wire import V3_1_1, V5, Code, Kind, Will


@pytest.mark.waybill_only
@every_version
def test_old_connection_is_told_and_closed(mqtt):
    """v5 3.1.4-3; v3 3.1.4-2."""
    old = mqtt.raw()
    new = mqtt.paho(old.id)
    old.expect_closed(Code.TAKEN_OVER)
    assert new.drain() == []


@both_standards
def test_new_connection_gets_the_subscriptions_and_what_was_in_flight(mqtt, topic):
    old = mqtt.raw(lasting=True)
    old.subscribe(topic)
    mqtt.publish(topic, "in flight")
    (held,) = old.hold(1)

    new = mqtt.raw(old.id, lasting=True)
    mqtt.publish(topic, "later")
    assert new.session_present
    resent, later = new.drain()
    assert (resent.text, resent.packet_id, resent.dup) == ("in flight", held.packet_id, True)
    assert later.text == "later"
    assert Kind.PUBLISH not in [each.kind for each in old.until_closed()]


@pytest.mark.parametrize("old_lasts", [False, True])
@both_standards
def test_clean_takeover_inherits_nothing(mqtt, topic, old_lasts):
    """v5 3.1.4-4; v3 3.1.4-3."""
    old = mqtt.raw(lasting=old_lasts)
    old.subscribe(topic)
    mqtt.publish(topic, "in flight")
    old.hold(1)

    new = mqtt.paho(old.id)
    mqtt.publish(topic, "later")
    assert not new.session_present
    assert new.drain() == []


@pytest.mark.parametrize("version", [V3_1_1])
def test_clean_session_is_not_resumed_by_a_takeover(mqtt, topic):
    """v3 3.1.2-6."""
    old = mqtt.raw()
    old.subscribe(topic)
    new = mqtt.paho(old.id, lasting=True)
    mqtt.publish(topic, "unwanted")
    assert not new.session_present
    assert new.drain() == []


@pytest.mark.parametrize("last_words", ["none", "disconnect", "unsubscribe", "garbage"])
@pytest.mark.parametrize("old_lasts", [False, True])
@both_standards
def test_old_connections_clean_up_cannot_touch_the_new_session(mqtt, topic, old_lasts, last_words):
    old = mqtt.raw(lasting=old_lasts)
    old.subscribe(topic)
    new = mqtt.raw(old.id, lasting=True, will=Will(f"{topic}/will"))
    new.subscribe(topic)
    watcher = mqtt.subscriber(f"{topic}/will")

    ending = {"session_expiry": 0} if old.version == V5 else {}
    words = {
        "none": b"",
        "disconnect": old.wire.disconnect(**ending),
        "unsubscribe": old.wire.unsubscribe(topic),
        "garbage": b"\0\0",
    }
    old.send(words[last_words])
    old.drop()

    mqtt.publish(topic, "while here")
    assert texts(new.drain()) == ["while here"]
    assert watcher.drain() == []
    new.drop()
    assert watcher.next().text == "gone"
    mqtt.publish(topic, "while away")
    assert texts(mqtt.paho(old.id, lasting=True).drain()) == ["while away"]


@both_standards
def test_client_that_reconnects_as_it_leaves_keeps_its_new_subscription(mqtt, topic):
    client, publisher = mqtt.raw(), mqtt.raw()
    for number in range(30):
        old, client = client, mqtt.socket()
        client.send(client.wire.connect(topic), client.wire.subscribe((topic, 1)))
        old.close()
        client.expect(Kind.CONNACK)
        client.expect(Kind.SUBACK)
        publisher.publish(topic, str(number))
        assert client.next().text == str(number)


@both_standards
def test_one_of_many_rivals_is_left(mqtt):
    client_id, rivals = unique("c"), [mqtt.socket() for _ in range(12)]
    for rival in rivals:
        rival.send(rival.wire.connect(client_id))
    for rival in rivals:
        with contextlib.suppress(ConnectionError):
            rival.expect(Kind.CONNACK)

    served = []
    for rival in rivals:
        with contextlib.suppress(ConnectionError):
            rival.send(rival.wire.unsubscribe("nothing"))
            served.append(rival.read().kind == Kind.UNSUBACK)
    assert sum(served) == 1


@pytest.mark.parametrize(("first", "second"), [(V3_1_1, V5), (V5, V3_1_1)])
def test_session_passes_between_versions(mqtt, topic, first, second):
    old = mqtt.raw(version=first, lasting=True)
    old.subscribe(topic)
    mqtt.publish(topic, "in flight", content_type="text/plain")
    old.hold(1)
    new = mqtt.paho(old.id, version=second, lasting=True)
    assert new.session_present
    assert texts(new.drain()) == ["in flight"]
