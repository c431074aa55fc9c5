"""What was in flight is sent again when a session is resumed, and at no other time."""

import pytest

from support.client import texts
from support.mqtt import both_standards, every_version
from support.mqtt.wire import V3_1, Code, Kind


def identities(messages):
    return [(each.text, each.qos, each.packet_id) for each in messages]


@pytest.fixture
def subscriber(mqtt, topic):
    client = mqtt.raw(lasting=True)
    client.subscribe(topic)
    return client


def reconnect(mqtt, client, **options):
    client.drop()
    client = mqtt.raw(client.id, lasting=True, **options)
    assert client.session_present or client.version == V3_1
    return client


@pytest.mark.parametrize("qos", [1, 2])
@every_version
def test_unacknowledged_messages_come_again_with_their_ids_in_order(mqtt, topic, subscriber, qos):
    """3.3.1-1, 4.4.0-1, 4.6.0-1; v5 4.3.2-3, 4.3.3-3."""
    mqtt.publish(topic, *"abcdef", qos=qos)
    held = subscriber.hold(6)
    subscriber.acknowledge(held.pop(3), held.pop(0))

    for _ in range(2):
        subscriber = reconnect(mqtt, subscriber)
        resent = subscriber.hold(4)
        assert identities(resent) == identities(held)
        assert all(each.dup for each in resent)
    subscriber.acknowledge(*resent)
    assert reconnect(mqtt, subscriber).drain() == []


@both_standards
def test_resent_messages_come_before_those_that_waited(mqtt, topic, subscriber):
    """3.3.1-3: only the ones that were sent before are flagged."""
    mqtt.publish(topic, "a", qos=2)
    mqtt.publish(topic, "b", qos=1)
    subscriber.hold(2)
    subscriber.drop()
    mqtt.publish(topic, "c", "d")

    messages = mqtt.raw(subscriber.id, lasting=True).drain()
    assert texts(messages) == list("abcd")
    assert [each.dup for each in messages] == [True, True, False, False]


@every_version
def test_release_is_sent_again_in_place_of_the_message(mqtt, topic, subscriber):
    """4.4.0-1, 4.6.0-4; v5 4.3.3-5, 4.3.3-6; v3 4.3.3-1."""
    mqtt.publish(topic, *"abc", qos=2)
    *received, unanswered = subscriber.hold(3)
    for message in received:
        subscriber.answer(Kind.PUBREC, message.packet_id)
        subscriber.expect(Kind.PUBREL, message.packet_id)

    subscriber = reconnect(mqtt, subscriber)
    for message in received:
        subscriber.expect(Kind.PUBREL, message.packet_id)
        subscriber.answer(Kind.PUBCOMP, message.packet_id)
    assert identities(subscriber.drain()) == identities([unanswered])
    assert reconnect(mqtt, subscriber).is_quiet()


@both_standards
def test_id_that_awaits_its_pubcomp_is_not_given_to_a_new_message(mqtt, topic, subscriber):
    """v5 2.2.1-4; v3 2.3.1-3, 2.3.1-4."""
    mqtt.publish(topic, "old", qos=2)
    (old,) = subscriber.hold(1)
    subscriber.answer(Kind.PUBREC, old.packet_id)
    subscriber.expect(Kind.PUBREL)
    subscriber = reconnect(mqtt, subscriber)
    mqtt.publish(topic, *"abcde", qos=2)
    assert old.packet_id not in [each.packet_id for each in subscriber.hold(5)]


@every_version
def test_publisher_finishes_its_handshake_on_a_new_connection(mqtt, topic):
    """v5 4.3.3-10; v3 4.3.3-2."""
    watcher, publisher = mqtt.subscriber(topic), mqtt.raw(lasting=True)
    publisher.offer(topic, "repeated", qos=2, packet_id=1)
    publisher.offer(topic, "released", qos=2, packet_id=2)

    publisher = reconnect(mqtt, publisher)
    publisher.offer(topic, "repeated", qos=2, packet_id=1, dup=True)
    assert publisher.release(1).code == publisher.release(2).code == 0
    assert texts(watcher.drain()) == ["repeated", "released"]


@both_standards
def test_clean_start_forgets_the_publishers_ids(mqtt, topic):
    watcher, publisher = mqtt.subscriber(topic), mqtt.raw(lasting=True)
    publisher.offer(topic, "old", qos=2, packet_id=1)
    publisher.drop()
    mqtt.raw(publisher.id).publish(topic, "new", qos=2, packet_id=1)
    assert texts(watcher.drain())[-1:] == ["new"]


def test_nothing_is_sent_again_while_the_connection_lasts(mqtt, topic, subscriber):
    """v5 4.4.0-1."""
    mqtt.publish(topic, "a", qos=1)
    mqtt.publish(topic, "b", qos=2)
    subscriber.hold(2)
    subscriber.subscribe(topic)
    mqtt.let_pass(1)
    assert subscriber.is_quiet()


@pytest.mark.parametrize(("qos", "kind"), [(1, Kind.PUBACK), (2, Kind.PUBREC)])
def test_message_that_the_client_refused_is_not_sent_again(mqtt, topic, subscriber, qos, kind):
    """v5 4.3.3-4, 4.4.0-2."""
    mqtt.publish(topic, "unwelcome", qos=qos)
    subscriber.answer(kind, subscriber.hold(1)[0].packet_id, Code.UNSPECIFIED)
    assert subscriber.is_quiet()
    subscriber = reconnect(mqtt, subscriber)
    assert subscriber.drain() == []
    assert subscriber.is_quiet()


@both_standards
def test_qos_0_is_never_sent_again(mqtt, topic, subscriber):
    mqtt.publish(topic, "once", qos=0)
    subscriber.hold(1)
    assert reconnect(mqtt, subscriber).drain() == []


@pytest.mark.parametrize("change", ["unsubscribe", "lower the QoS"])
@pytest.mark.parametrize("qos", [1, 2])
@both_standards
def test_delivery_is_completed_as_it_began(mqtt, topic, subscriber, qos, change):
    """3.10.4-3."""
    mqtt.publish(topic, "begun", qos=qos)
    held = subscriber.hold(1)
    if change == "unsubscribe":
        subscriber.unsubscribe(topic)
    else:
        subscriber.subscribe(topic, 0)
    assert identities(reconnect(mqtt, subscriber).drain()) == identities(held)


def test_resent_message_keeps_its_flags_and_properties(mqtt, topic):
    mqtt.publish(topic, "state", retain=True, content_type="text/plain")
    subscriber = mqtt.raw(lasting=True)
    subscriber.subscribe(topic, identifier=5)
    subscriber.hold(1)
    (resent,) = reconnect(mqtt, subscriber).drain()
    assert resent.retain
    assert resent.properties == {"content_type": "text/plain", "subscription_ids": [5]}


@pytest.mark.waybill_only
@pytest.mark.parametrize("qos", [1, 2])
def test_resending_obeys_the_new_connections_receive_maximum(mqtt, topic, subscriber, qos):
    """v5 3.3.4-9, 4.9.0-1."""
    mqtt.publish(topic, *"abcde", qos=qos)
    held = subscriber.hold(5)
    subscriber = reconnect(mqtt, subscriber, receive_maximum=2)
    first = subscriber.hold(2)
    assert subscriber.is_quiet()
    subscriber.acknowledge(*first)
    assert identities(first + subscriber.take(3)) == identities(held)


@pytest.mark.waybill_only
def test_message_may_be_answered_before_it_is_sent_again(mqtt, topic, subscriber):
    mqtt.publish(topic, *"abc")
    held = subscriber.hold(3)
    subscriber = reconnect(mqtt, subscriber, receive_maximum=1)
    subscriber.hold(1)
    subscriber.acknowledge(held[2], held[0])
    # The broker may take the early answer or send the message again, but must lose nothing.
    assert identities(subscriber.drain()) in (identities(held[1:2]), identities(held[1:]))
