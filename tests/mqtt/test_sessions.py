"""Sessions: what they keep while their client is away, and when they end."""

import pytest

from support.client import queue_exists, texts
from support.features import await_status, takes_at_least
from support.mqtt import both_standards, every_version
from support.mqtt.wire import FOR_EVER, HOUR_SECONDS, V3_1_1, Code, Will


def will_at_the_end(topic):
    """It shows when a session ends, which is sooner than its delay: v5 3.1.3-9."""
    return Will(topic, properties={"will_delay": HOUR_SECONDS})


@every_version
def test_lasting_session_keeps_subscriptions_and_messages(mqtt, topic):
    """v5 3.1.2-5, 3.1.2-6, 3.1.2-23, 3.2.2-3; v3 3.1.2-4, 3.1.2-5, 3.2.2-2, 3.2.2-3, 4.1.0-1."""
    client = mqtt.paho(lasting=True)
    assert not client.session_present
    client.subscribe(f"{topic}/+")
    client.disconnect()
    mqtt.publish(f"{topic}/a", "one", qos=1)
    mqtt.publish(f"{topic}/b", "two", qos=2)

    client = mqtt.paho(client.id, lasting=True)
    # MQTT 3.1 has no such flag.
    assert client.session_present or mqtt.version < V3_1_1
    mqtt.publish(f"{topic}/c", "three", qos=2)
    assert texts(client.drain()) == ["one", "two", "three"]


@both_standards
def test_session_without_subscriptions_is_present_too(mqtt):
    client = mqtt.paho(lasting=True)
    client.disconnect()
    assert mqtt.paho(client.id, lasting=True).session_present


@every_version
def test_clean_start_discards_the_session(mqtt, topic):
    """v5 3.1.2-4, 3.2.2-2; v3 3.1.2-6, 3.2.2-1."""
    client_id = mqtt.absent_subscriber(topic)
    mqtt.publish(topic, "waiting")
    client = mqtt.paho(client_id)
    mqtt.publish(topic, "later")
    assert not client.session_present
    assert client.drain() == []


@pytest.mark.parametrize("leave", ["disconnect", "drop"])
@both_standards
def test_clean_session_ends_with_its_connection(mqtt, topic, leave):
    """v5 4.1.0-2; v3 3.1.2-6."""
    client = mqtt.raw()
    client.subscribe(topic)
    getattr(client, leave)()
    mqtt.publish(topic, "unwanted")
    again = mqtt.paho(client.id, lasting=True)
    assert not again.session_present
    assert again.drain() == []


def test_clean_start_may_begin_a_lasting_session(mqtt, topic):
    client = mqtt.paho(mqtt.absent_subscriber(f"{topic}/old"), session_expiry=FOR_EVER)
    client.subscribe(f"{topic}/new")
    client.disconnect()
    for name in ("old", "new"):
        mqtt.publish(f"{topic}/{name}", name)
    assert texts(mqtt.paho(client.id, lasting=True).drain()) == ["new"]


def test_session_may_be_resumed_for_one_last_connection(mqtt, topic):
    client_id = mqtt.absent_subscriber(topic)
    mqtt.publish(topic, "waiting")
    client = mqtt.paho(client_id, clean=False)
    assert texts(client.drain()) == ["waiting"]
    client.disconnect()
    assert not mqtt.paho(client_id, lasting=True).session_present


def test_disconnect_can_end_the_session(mqtt):
    client = mqtt.raw(lasting=True)
    client.disconnect(session_expiry=0)
    assert not mqtt.paho(client.id, lasting=True).session_present


def test_session_expires(mqtt, topic):
    """v5 4.1.0-2."""
    watcher = mqtt.subscriber(f"{topic}/will")
    client = mqtt.raw(session_expiry=1, will=will_at_the_end(f"{topic}/will"))
    client.subscribe(topic)
    with takes_at_least(1000 if mqtt.broker else 0):
        client.drop()
        mqtt.publish(topic, "too late")
        watcher.next()
    again = mqtt.paho(client.id, lasting=True)
    assert not again.session_present
    assert again.drain() == []


def test_expiry_counts_only_while_the_client_is_away_and_by_its_last_word(mqtt):
    """v5 4.1.0-1; v3 4.1.0-2."""
    stays, returns, prolongs = (mqtt.raw(session_expiry=1) for _ in range(3))
    shortens = mqtt.raw(lasting=True)
    returns.disconnect()
    returns = mqtt.raw(returns.id, clean=False, session_expiry=1)
    prolongs.disconnect(session_expiry=HOUR_SECONDS)
    shortens.disconnect(session_expiry=1)
    mqtt.let_pass(2)

    stays.disconnect()
    returns.disconnect()
    clients = (stays, returns, prolongs, shortens)
    present = [mqtt.raw(each.id, lasting=True).session_present for each in clients]
    assert present == [True, True, True, False]


def test_longest_session_is_a_setting(new_mqtt, topic):
    mqtt = new_mqtt(mqtt_max_session_seconds=1)
    watcher = mqtt.subscriber(topic)
    old = mqtt.raw(version=V3_1_1, lasting=True)
    old.disconnect()
    prolongs = mqtt.raw(session_expiry=1)
    prolongs.disconnect(session_expiry=FOR_EVER)
    new = mqtt.raw(session_expiry=FOR_EVER, will=will_at_the_end(topic))
    assert new.connack.properties["session_expiry"] == 1
    new.drop()
    watcher.next()
    assert not any(mqtt.raw(each.id, lasting=True).session_present for each in (old, prolongs, new))


@pytest.mark.waybill_only
@both_standards
def test_qos_0_waits_for_an_absent_client_too(mqtt, topic):
    client_id = mqtt.absent_subscriber(topic)
    for qos in (0, 1, 0):
        mqtt.publish(topic, str(qos), qos=qos)
    assert [each.qos for each in mqtt.paho(client_id, lasting=True).drain()] == [0, 1, 0]


def test_session_is_a_queue_that_goes_with_it(mqtt, topic, connection, channel):
    client_id = mqtt.absent_subscriber(topic)
    queue = f"amq.mqtt.{client_id}"
    mqtt.publish(topic, *"abc")
    await_status(channel, queue, waiting=3)

    client = mqtt.raw(client_id, lasting=True)
    client.acknowledge(client.hold(3)[0])
    await_status(channel, queue, waiting=0, in_flight=2, acknowledged=1)
    client.disconnect(session_expiry=0)
    assert not queue_exists(connection, queue)


def test_waiting_messages_go_with_their_subscription(mqtt, topic, channel):
    client = mqtt.raw(lasting=True, receive_maximum=1)
    client.subscribe(f"{topic}/dropped")
    client.subscribe(f"{topic}/kept")
    mqtt.publish(f"{topic}/dropped", "in flight", "waiting", "waiting too")
    mqtt.publish(f"{topic}/kept", "kept")
    held = client.hold(1)
    assert client.unsubscribe(f"{topic}/dropped") == [Code.SUCCESS]
    client.acknowledge(*held)

    assert client.next().text == "kept"
    await_status(channel, f"amq.mqtt.{client.id}", waiting=0, acknowledged=2, rejected=2)


@pytest.mark.waybill_only
def test_message_expires_while_it_waits_and_shows_what_is_left(mqtt, topic):
    """v5 3.3.2-5, 3.3.2-6. So does a retained one."""
    client_id = mqtt.absent_subscriber(f"{topic}/+")
    for name, options in {"brief": {"message_expiry": 1}, "long": {"message_expiry": 100}}.items():
        mqtt.publish(f"{topic}/{name}", name, retain=True, **options)
    mqtt.publish(f"{topic}/timeless", "timeless", retain=True)
    mqtt.let_pass(2)

    for client in (mqtt.paho(client_id, lasting=True), mqtt.subscriber(f"{topic}/+")):
        left = {each.text: each.properties.get("message_expiry") for each in client.drain()}
        assert left.keys() == {"long", "timeless"}
        assert 80 <= left["long"] <= 98
        assert left["timeless"] is None


@pytest.mark.waybill_only
def test_message_that_is_on_its_way_does_not_expire(mqtt, topic):
    """v5 3.3.2-5, 4.3.3-7, 4.3.3-13."""
    subscriber, publisher = mqtt.raw(lasting=True), mqtt.raw()
    subscriber.subscribe(topic)
    publisher.offer(topic, "exactly once", qos=2, packet_id=1, message_expiry=1)
    publisher.offer(topic, "at least once", qos=1, message_expiry=1)
    held = subscriber.hold(2)
    subscriber.drop()
    mqtt.let_pass(2)

    assert publisher.release(1).code == Code.SUCCESS
    resent = mqtt.raw(subscriber.id, lasting=True).drain()
    assert [(m.text, m.packet_id) for m in resent] == [(m.text, m.packet_id) for m in held]


@pytest.mark.parametrize("seconds", [60, FOR_EVER])
def test_message_that_did_not_wait_has_its_whole_expiry(mqtt, topic, seconds):
    subscriber = mqtt.subscriber(topic)
    mqtt.publish(topic, "fresh", message_expiry=seconds)
    assert seconds - 5 <= subscriber.next().properties["message_expiry"] <= seconds
