"""Where sessions meet queues, refusals and restarts."""

import pytest

from support.client import connect, drain, texts, unique, waiting_count
from support.features import await_status, publish, queue_with
from support.mqtt import both_standards, version_3
from support.mqtt.wire import Code, Kind

pytestmark = pytest.mark.waybill_only


def test_qos_2_message_stays_in_its_queue_until_it_is_sent(mqtt, channel, topic):
    queue, client = queue_with(channel), mqtt.raw(lasting=True, receive_maximum=1)
    client.subscribe(topic)
    mqtt.publish(topic, "fills the window")
    client.hold(1)
    client.subscribe(f"$queue/{queue}")
    publish(channel, queue, "job")
    client.drop()
    mqtt.raw(client.id).disconnect()

    assert texts(drain(channel, queue)) == ["job"]


def test_group_stays_with_the_session_that_has_its_qos_2_message(mqtt, channel):
    queue = queue_with(channel)
    workers = [mqtt.raw(lasting=True) for _ in range(2)]
    for worker in workers:
        worker.subscribe(f"$queue/{queue}")
    publish(channel, queue, "0", "1", "2", "3", group="account")

    assert texts(workers[0].hold(4)) == ["0", "1", "2", "3"]
    assert workers[1].is_quiet()


@both_standards
def test_refused_qos_2_message_has_reached_nobody(mqtt, channel, topic):
    full = queue_with(channel, max_length=0, overflow="reject-publish")
    channel.queue_bind(full, "amq.topic", topic)
    reader, name = mqtt.subscriber(topic), unique("c")
    for _ in range(2):
        client = mqtt.raw(name, lasting=True)
        client.send(client.wire.publish(topic, "x", qos=2, packet_id=7, retain=True))
        client.drop()

    assert reader.drain() == []
    assert mqtt.retained(topic) == {}


@version_3
@pytest.mark.parametrize("qos", [1, 2])
def test_nothing_overtakes_a_refused_message_in_mqtt_3(mqtt, channel, qos):
    queue = queue_with(channel, max_length_bytes=5, overflow="reject-publish")
    client, topic = mqtt.raw(lasting=True), f"$queue/{queue}"
    client.send(
        client.wire.publish(topic, "too large", qos=qos, packet_id=1),
        client.wire.publish(topic, "fits", qos=qos, packet_id=2),
    )
    client.expect_closed()

    assert waiting_count(channel, queue) == 0


@pytest.mark.parametrize("character", ["\n", "\x01", "\x7f", "\x85", "\ufffe"])
def test_character_that_a_subscriber_may_refuse_is_refused(mqtt, topic, character):
    """v5 section 5.4.9."""
    client = mqtt.raw()
    client.send(client.wire.publish(topic + character, "x"))
    assert "control character" in client.expect_closed(0x81).reason


def test_another_sessions_queue_cannot_be_named(mqtt, topic):
    name, client = f"$queue/amq.mqtt.{mqtt.absent_subscriber(topic)}", mqtt.raw()
    assert client.subscribe(name) == Code.BAD_FILTER
    assert client.offer(name, "x").code == 0x90


def test_reply_to_a_queue_that_has_gone_is_said_to_reach_nobody(mqtt):
    assert mqtt.raw().offer("$queue/amq.gen-gone", "x").code == 0x10


@pytest.mark.parametrize("source", ["$queue/jobs", "$SYS/#"])
def test_group_of_what_is_no_topic_is_refused(mqtt, source):
    assert mqtt.raw().subscribe(f"$share/g/{source}") == Code.BAD_FILTER


def test_session_resumes_while_its_queue_is_in_exclusive_use(mqtt, channel):
    queue = queue_with(channel)
    name = mqtt.absent_subscriber(f"$queue/{queue}", 1)
    rival = channel.basic_consume(queue, lambda *_: None, exclusive=True)
    client = mqtt.raw(name, lasting=True)
    assert client.session_present

    channel.basic_cancel(rival)
    publish(channel, queue, "job")
    assert client.next().text == "job"


def test_filter_that_a_packet_repeats_gets_its_retained_message_once(mqtt, topic):
    mqtt.publish(topic, "x", retain=True)
    client = mqtt.raw()
    client.suback(*[(topic, 1)] * 50)
    assert texts(client.drain()) == ["x"]


def test_unreleased_messages_count_against_the_limit_on_memory(new_mqtt):
    client = new_mqtt(max_topology_bytes="64KiB").raw(lasting=True)
    answers = (client.offer("a", "", qos=2) for _ in range(1000))
    assert "max_topology_bytes" in next(each for each in answers if each.code >= 0x80).reason


def test_mqtt_max_subscriptions(new_mqtt):
    client = new_mqtt(mqtt_max_subscriptions=2).raw()
    answer = client.suback(("a", 1), ("b", 1), ("c", 1), ("a", 2))
    assert answer.codes == [1, 1, Code.QUOTA_EXCEEDED, 2]
    assert "mqtt_max_subscriptions" in answer.reason


def test_aliased_topics_are_bounded_together(mqtt):
    client = mqtt.raw()
    client.send(*(client.wire.publish("a" * 60_000, "", topic_alias=n) for n in (1, 2, 3)))
    assert "max_header_bytes" in client.expect_closed(0x95).reason


def test_copies_for_an_old_subscription_do_not_pass_for_a_new_ones(new_mqtt):
    mqtt = new_mqtt()
    for number in range(4):
        mqtt.publish(f"old/{number}", "x", retain=True)
    client = mqtt.raw(lasting=True, receive_maximum=1)
    client.subscribe("old/#", 1)
    client.hold(1)
    client.unsubscribe("old/#")
    mqtt.crash()

    client = mqtt.raw(client.id, lasting=True)
    client.subscribe("new")
    assert [each.topic for each in client.drain()] == ["old/0"]


def test_after_a_crash_only_the_message_in_flight_outlives_its_time(new_mqtt):
    mqtt = new_mqtt()
    client = mqtt.raw(lasting=True, receive_maximum=1)
    client.subscribe("a")
    mqtt.publish("a", "sent", "waiting", "waiting", qos=2, message_expiry=2)
    sent = client.expect(Kind.PUBLISH)
    mqtt.crash()

    with connect(mqtt.broker.url) as connection:
        await_status(connection.channel(), f"amq.mqtt.{client.id}", expired=2, waiting=1)
    again = mqtt.raw(client.id, lasting=True).next()
    assert (again.text, again.packet_id) == ("sent", sent.packet_id)


def test_client_id_is_bounded(mqtt):
    assert mqtt.socket().connect("c" * 9000).code == 0x85
