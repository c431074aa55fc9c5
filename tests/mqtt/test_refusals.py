"""What the broker will not take, and how it says so in each version. v3 3.3.5-2, 4.8.0-2."""

import pytest

from support import KIB, MIB
from support.client import texts
from support.features import queue_with
from support.mqtt import both_standards, every_version
from support.mqtt.wire import V3_1, V5, Code, Kind, Will, varint

pytestmark = pytest.mark.waybill_only


def assert_refused(mqtt, code, phrase, topic, payload="x", **options):
    """At every QoS. A refused id is free again at once: v5 4.3.3-9."""
    for qos in (0, 1, 2):
        client = mqtt.raw()
        if mqtt.version == V5 and qos:
            answer = client.offer(topic, payload, qos=qos, packet_id=1, **options)
            assert answer.code == code
            client.subscribe(client.id)
            client.publish(client.id, "new", qos=qos, packet_id=1)
            assert client.next().text == "new"
        else:
            client.send(client.wire.publish(topic, payload, qos=qos, **options))
            answer = client.expect_closed(code)
        assert answer is None or (answer.reason and phrase in answer.reason)


def assert_subscription_refused(client, topic_filter, code, phrase=""):
    if client.version == V3_1:
        client.send(client.wire.subscribe((topic_filter, 1)))
        client.expect_closed()
        return
    suback = client.suback((topic_filter, 1))
    assert suback.code == (code if client.version == V5 else 0x80)
    assert client.version != V5 or phrase in suback.reason
    client.ping()


@pytest.mark.parametrize("qos", [1, 2])
@both_standards
def test_message_that_nobody_takes_is_a_success(mqtt, version, topic, qos):
    assert mqtt.raw().offer(topic, "x", qos=qos).code == (version == V5) * Code.NO_SUBSCRIBERS


@pytest.mark.parametrize(
    ("topic", "retain", "code"),
    [
        ("$SYS/broker/version", False, Code.NOT_AUTHORIZED),
        ("$share/g/a", False, Code.BAD_TOPIC),
        ("$queue/", False, Code.BAD_TOPIC),
        pytest.param("$queue/" + "x" * 256, False, Code.BAD_TOPIC, id="long name"),
        ("$queue/a", True, Code.BAD_TOPIC),
    ],
)
@both_standards
def test_reserved_topics(mqtt, topic, retain, code):
    assert_refused(mqtt, code, "", topic, retain=retain)


@pytest.mark.parametrize(("delay", "retain"), [("soon", False), ("1000", True)])
def test_delay_that_cannot_be_honoured(mqtt, topic, delay, retain):
    options = {"retain": retain, "user_properties": ("x-delay", delay)}
    assert_refused(mqtt, Code.IMPLEMENTATION_SPECIFIC, "delay", topic, **options)


def test_schedule_that_repeats(mqtt, topic):
    repeat = ("AMQ_SCHEDULED_REPEAT", "9")
    assert_refused(mqtt, Code.IMPLEMENTATION_SPECIFIC, repeat[0], topic, user_properties=repeat)


def test_payload_that_is_not_the_text_it_claims(mqtt, topic):
    assert_refused(mqtt, Code.BAD_PAYLOAD_FORMAT, "UTF-8", topic, b"\xff", payload_format=1)


@pytest.mark.parametrize(
    ("will", "code"),
    [
        (Will("$SYS/broker/version"), Code.NOT_AUTHORIZED),
        (Will("$share/g/a"), Code.BAD_TOPIC),
        (Will("a", b"\xff", properties={"payload_format": 1}), Code.BAD_PAYLOAD_FORMAT),
    ],
)
def test_will_that_could_not_be_published(mqtt, topic, will, code):
    assert mqtt.socket().connect(topic, will=will).code == code


@both_standards
def test_full_queue(mqtt, channel):
    queue = queue_with(channel, max_length=1, overflow="reject-publish")
    mqtt.publish(f"$queue/{queue}", "fits")
    assert_refused(mqtt, Code.QUOTA_EXCEEDED, "", f"$queue/{queue}")


def test_client_may_ask_for_no_reasons(mqtt):
    """v5 3.1.2-29."""
    client = mqtt.raw(request_problem_information=0)
    assert client.offer("$SYS/a", "x").reason == client.suback(("$queue/+", 1)).reason == ""


@pytest.mark.parametrize("topic_filter", ["$queue/+", "$queue/a/#"])
@every_version
def test_queue_with_a_wildcard(mqtt, topic_filter):
    assert_subscription_refused(mqtt.raw(), topic_filter, Code.BAD_FILTER)


def test_refused_filter_leaves_the_others_of_its_packet(mqtt, topic):
    client, no_local = mqtt.raw(), 0x04
    codes = client.suback((f"$queue/{topic}", no_local), (topic, 1)).codes
    assert codes == [Code.BAD_FILTER, 1]
    mqtt.publish(topic, "x")
    assert texts(client.drain()) == ["x"]


@every_version
def test_max_bindings(new_mqtt):
    client = new_mqtt(max_bindings=2).raw()
    assert client.suback(("a", 1), ("b", 1), ("a", 2)).codes == [1, 1, 2]
    assert_subscription_refused(client, "c", Code.QUOTA_EXCEEDED, "max_bindings")


def test_max_connections_per_user(new_mqtt):
    mqtt = new_mqtt(max_connections_per_user=1)
    first, connack = mqtt.raw(), mqtt.socket().connect("second")
    assert connack.code == Code.QUOTA_EXCEEDED
    assert "max_connections_per_user" in connack.reason
    first.ping()


@both_standards
def test_max_retained_messages(new_mqtt):
    mqtt = new_mqtt(max_retained_messages=1)
    watcher = mqtt.subscriber("b")
    mqtt.publish("a", "first", "replaced", retain=True)
    assert_refused(mqtt, Code.QUOTA_EXCEEDED, "max_retained_messages", "b", retain=True)
    assert watcher.drain() == []
    mqtt.publish("a", "", retain=True)
    mqtt.publish("b", "room", retain=True)
    assert mqtt.retained("#") == {"b": "room"}


@both_standards
def test_max_message_bytes(new_mqtt):
    mqtt = new_mqtt(max_message_bytes=1000)
    watcher, client = mqtt.subscriber("a"), mqtt.raw()
    client.publish("a", "x" * 1000)
    client.send(client.wire.publish("a", "x" * 1001, qos=1))
    disconnect = client.expect_closed(Code.TOO_LARGE)
    assert disconnect is None or "max_message_bytes" in disconnect.reason
    assert texts(watcher.drain()) == ["x" * 1000]


def test_max_header_bytes(new_mqtt):
    mqtt, large = new_mqtt(max_header_bytes="4KiB"), "x" * 5 * KIB
    wire = mqtt.raw().wire
    mqtt.publish("a", large, user_properties=("a", "x" * 3 * KIB))
    for data in (wire.publish("a", user_properties=("a", large)), wire.subscribe((large, 0))):
        client = mqtt.raw()
        client.send(data)
        assert "max_header_bytes" in client.expect_closed(Code.TOO_LARGE).reason


@both_standards
def test_huge_packet_is_refused_by_its_length_alone(mqtt):
    """v5 3.2.2-15."""
    client, stranger = mqtt.raw(), mqtt.socket()
    client.send(bytes([Kind.PUBLISH << 4]) + varint(255 * MIB))
    client.expect_closed(Code.TOO_LARGE)
    stranger.send(bytes([Kind.CONNECT << 4]) + varint(MIB) + stranger.wire.connect()[2:])
    assert all(each.code for each in stranger.until_closed())


@both_standards
def test_full_disk(new_mqtt):
    mqtt = new_mqtt()
    client_id = mqtt.absent_subscriber("a")
    mqtt.publish("a", "before")
    mqtt.broker.settings["disk_reserve_bytes"] = "1000000GiB"
    mqtt.crash()
    assert_refused(mqtt, Code.QUOTA_EXCEEDED, "disk", "a", retain=True)
    assert mqtt.raw(client_id, lasting=True).next().text == "before"


def test_max_queues_per_user(new_mqtt):
    client = new_mqtt(max_queues_per_user=2).raw()
    assert client.suback(("$queue/a", 1), ("$share/g/a", 1)).codes == [1, 1]
    for topic_filter in ("$queue/b", "$share/g/b"):
        assert_subscription_refused(client, topic_filter, Code.QUOTA_EXCEEDED, "max_queues")
    assert client.offer("$queue/a", "x").code == Code.SUCCESS
    client.next()
    client.send(client.wire.publish("$queue/b", "x", qos=1, packet_id=9))
    assert "max_queues_per_user" in client.expect_closed(Code.QUOTA_EXCEEDED).reason


def test_max_topology_bytes_is_given_back(new_mqtt):
    mqtt = new_mqtt(max_topology_bytes="64KiB")

    def fill():
        client = mqtt.raw("filler")
        count = next(n for n in range(1000) if client.subscribe(f"{n}/a/b") == Code.QUOTA_EXCEEDED)
        client.disconnect()
        return count

    assert fill() == fill() > 10


@pytest.mark.parametrize("retain", [False, True])
def test_full_queue_that_is_bound_to_a_topic_ends_no_qos_0_publisher(mqtt, channel, topic, retain):
    queue = queue_with(channel, max_length=0, overflow="reject-publish")
    channel.queue_bind(queue, "amq.topic", topic.replace("/", "."))
    client = mqtt.raw()
    client.subscribe(topic)
    client.publish(topic, "x", qos=0, retain=retain)

    assert texts(client.drain()) == ["x"]
