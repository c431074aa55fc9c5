"""What `kill -9` leaves of sessions, retained messages and wills."""

import pytest

from support.client import confirming_channel, texts
from support.features import await_status, takes_at_least
from support.mqtt import both_standards
from support.mqtt.wire import HOUR_SECONDS, Will


@pytest.fixture
def mqtt(new_mqtt):
    return new_mqtt()


@both_standards
def test_lasting_session_keeps_its_subscriptions_and_messages(mqtt):
    client, clean = mqtt.paho(lasting=True), mqtt.subscriber("#")
    for topic_filter in ("a/+", "gone", "$share/g/shared", "$queue/jobs"):
        client.subscribe(topic_filter)
    client.unsubscribe("gone")
    client.disconnect()
    mqtt.publish("a/1", "one", qos=1)
    mqtt.publish("a/2", "two", qos=2)
    mqtt.crash()
    mqtt.crash()

    assert not mqtt.paho(clean.id, lasting=True).session_present
    client = mqtt.paho(client.id, lasting=True)
    assert client.session_present
    assert [(each.text, each.qos) for each in client.drain()] == [("one", 1), ("two", 2)]
    for topic in ("gone", "a/3", "shared", "$queue/jobs"):
        mqtt.publish(topic, topic)
    assert texts(client.drain()) == ["a/3", "shared", "$queue/jobs"]


def test_options_and_properties_are_kept(mqtt):
    client = mqtt.paho(lasting=True)
    client.subscribe("a", 2, identifier=1)
    client.subscribe("a", 1, identifier=9, no_local=True, retain_as_published=True)
    mqtt.crash()
    properties = {"user_properties": [("b", "1"), ("a", "2")], "correlation_data": b"\xff"}
    mqtt.publish("a", "theirs", qos=2, retain=True, **properties)
    mqtt.crash()

    client = mqtt.paho(client.id, lasting=True)
    client.publish("a", "own")
    (message,) = client.drain()
    assert (message.qos, message.retain) == (1, True)
    assert message.properties == properties | {"subscription_ids": [9]}


@both_standards
def test_qos_1_in_flight_keeps_its_id_and_what_was_acknowledged_stays_gone(mqtt):
    client = mqtt.raw(lasting=True)
    client.subscribe("a")
    mqtt.publish("a", *"abc")
    first, *held = client.hold(3)
    client.acknowledge(first)
    # This has to wait for the disk, and so does whatever came before it.
    client.publish("$queue/barrier", "x")
    mqtt.crash()
    resent = [(m.text, m.packet_id, m.dup) for m in mqtt.raw(client.id, lasting=True).drain()]
    assert resent == [(each.text, each.packet_id, True) for each in held]


def test_waiting_qos_0_is_lost_and_counted(mqtt):
    client_id = mqtt.absent_subscriber("a")
    mqtt.publish("a", "lost", qos=0)
    mqtt.publish("a", "kept", qos=1)
    # A crash may forget the last second of transient traffic.
    mqtt.broker.stop()
    with confirming_channel(mqtt.broker.start().url) as channel:
        await_status(channel, f"amq.mqtt.{client_id}", waiting=1, lost=1)
    assert texts(mqtt.paho(client_id, lasting=True).drain()) == ["kept"]


def test_ended_sessions_stay_ended(mqtt):
    cleaned, ended = mqtt.absent_subscriber("a"), mqtt.raw(lasting=True)
    mqtt.raw(cleaned)
    ended.disconnect(session_expiry=0)
    mqtt.crash()
    assert not any(mqtt.raw(each, lasting=True).session_present for each in (cleaned, ended.id))


def test_timers_go_on_and_a_connected_sessions_starts_at_the_restart(mqtt):
    away, connected = mqtt.raw(session_expiry=2), mqtt.raw(session_expiry=2)
    forgotten = mqtt.raw(session_expiry=1, will=Will("end", properties={"will_delay": 60}))
    watcher = mqtt.absent_subscriber("end")
    mqtt.publish("brief", "x", retain=True, message_expiry=2)
    away.disconnect()
    mqtt.let_pass(1)
    mqtt.crash()
    assert mqtt.paho(watcher, lasting=True).next().text == "gone"
    present = [mqtt.raw(c.id, lasting=True).session_present for c in (connected, away, forgotten)]
    assert present == [True, False, False]
    assert mqtt.retained("brief") == {}


@both_standards
def test_retained_messages_are_kept_replaced_and_cleared(mqtt):
    for qos in (0, 1, 2):
        mqtt.publish(f"kept/{qos}", "kept", qos=qos, retain=True)
        mqtt.publish(f"replaced/{qos}", "old", qos=2 - qos, retain=True)
        mqtt.publish(f"cleared/{qos}", "old", qos=2 - qos, retain=True)
    mqtt.crash()
    for qos in (0, 1, 2):
        mqtt.publish(f"replaced/{qos}", "new", qos=qos, retain=True)
        mqtt.publish(f"cleared/{qos}", "", qos=qos, retain=True)
    mqtt.crash()
    left = {"kept": "kept", "replaced": "new"}
    assert mqtt.retained("#") == {f"{name}/{qos}": left[name] for name in left for qos in (0, 1, 2)}


@pytest.mark.parametrize("lasting", [False, True])
@both_standards
def test_will_is_published_once_after_the_restart(mqtt, lasting):
    watcher = mqtt.absent_subscriber("will")
    mqtt.raw(lasting=lasting, will=Will("will", "discarded")).disconnect()
    mqtt.raw(lasting=lasting, will=Will("will", "before", qos=2)).drop()
    mqtt.raw(lasting=lasting, will=Will("will", "after", qos=2, retain=True))
    mqtt.crash()
    mqtt.crash()
    assert texts(mqtt.paho(watcher, lasting=True).drain()) == ["before", "after"]
    assert mqtt.retained("will") == {"will": "after"}


def test_delayed_will_waits_after_the_restart(mqtt):
    watcher = mqtt.absent_subscriber("will")
    returns = mqtt.raw(
        lasting=True, will=Will("will", "no", properties={"will_delay": HOUR_SECONDS})
    )
    mqtt.raw(lasting=True, will=Will("will", "yes", properties={"will_delay": 1}))
    with takes_at_least(1000):
        mqtt.crash()
        mqtt.raw(returns.id, lasting=True).disconnect(session_expiry=0)
        watcher = mqtt.paho(watcher, lasting=True)
        assert watcher.next().text == "yes"
    assert watcher.drain() == []
