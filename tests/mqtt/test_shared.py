"""`$share/GROUP/FILTER` and `$queue/NAME`: each message goes to one of several clients."""

import pytest

from support.client import Consumer, bound_queue, queue_exists, texts
from support.features import await_status, collect, publish, queue_and_dead_letters, store
from support.mqtt import both_standards, every_version
from support.mqtt.wire import Code, Kind, Will


@pytest.fixture(params=["share", pytest.param("queue", marks=pytest.mark.waybill_only)])
def route(request, topic):
    """A topic, and the filter that shares its messages."""
    is_share = request.param == "share"
    return (topic, f"$share/g/{topic}") if is_share else (f"$queue/{topic}",) * 2


def member(mqtt, topic_filter, qos=2, **options):
    client = mqtt.raw(**options)
    assert client.subscribe(topic_filter, qos) == qos
    return client


@every_version
def test_each_message_goes_to_one_member_at_its_own_qos(mqtt, route):
    """v5 4.8.2-3."""
    topic, shared = route
    members = [mqtt.subscriber(shared, qos) for qos in (1, 2)]
    numbers = [f"{number:02}" for number in range(20)]
    mqtt.publish(topic, *numbers, qos=2)
    first, second = (each.drain() for each in members)
    assert sorted(texts(first + second)) == numbers
    assert {(each.topic, each.qos) for each in first} == {(topic, 1)}
    assert {(each.topic, each.qos) for each in second} == {(topic, 2)}


@pytest.mark.waybill_only
def test_every_group_gets_a_copy_and_no_retained_message(mqtt, topic):
    mqtt.publish(topic, "retained", retain=True)
    client = mqtt.paho()
    for number, group in enumerate([f"a/{topic}", f"b/{topic}", f"a/{topic}/#"], 1):
        client.subscribe(f"$share/{group}", identifier=number)
    client.subscribe(topic, identifier=4, retain_handling=2)
    mqtt.publish(topic, "live")
    received = sorted((*each.properties["subscription_ids"], each.text) for each in client.take(4))
    assert received == [(number, "live") for number in (1, 2, 3, 4)]
    assert client.drain() == []


def test_member_that_unsubscribes_gets_no_more_and_finishes_what_it_has(mqtt, route):
    topic, shared = route
    leaves = member(mqtt, shared)
    mqtt.publish(topic, "begun", qos=2)
    held = leaves.hold(1)
    stays = mqtt.subscriber(shared)
    assert leaves.unsubscribe(shared) == [Code.SUCCESS]
    leaves.acknowledge(*held)
    mqtt.publish(topic, *"abc")
    assert texts(stays.drain()) == list("abc")
    assert leaves.drain() == []


@pytest.mark.waybill_only
@pytest.mark.parametrize("lasting", [False, True])
@both_standards
def test_unacknowledged_qos_1_goes_to_another_member(mqtt, route, lasting):
    topic, shared = route
    first = member(mqtt, shared, lasting=lasting)
    mqtt.publish(topic, "job")
    first.hold(1)
    second = mqtt.subscriber(shared)
    first.drop()
    assert second.next().text == "job"
    assert mqtt.paho(first.id, lasting=lasting).drain() == []


@pytest.mark.parametrize("returns", [True, False], ids=["resumed", "discarded"])
@both_standards
def test_qos_2_belongs_to_the_session_that_it_was_sent_to(mqtt, route, returns):
    """v5 4.8.2-4, 4.8.2-5."""
    topic, shared = route
    first = member(mqtt, shared, lasting=True)
    mqtt.publish(topic, "job", qos=2)
    (held,) = first.hold(1)
    second = mqtt.subscriber(shared)
    first.drop()
    resent = [(m.topic, m.packet_id, m.dup) for m in mqtt.raw(first.id, lasting=returns).drain()]
    assert resent == ([(topic, held.packet_id, True)] if returns else [])
    assert second.drain() == []


def test_qos_2_goes_to_no_other_member_when_a_clean_session_ends(mqtt, topic):
    """v5 4.8.2-5."""
    first = member(mqtt, f"$share/g/{topic}")
    mqtt.publish(topic, "job", qos=2)
    first.hold(1)
    second = mqtt.subscriber(f"$share/g/{topic}")
    first.drop()
    assert second.drain() == []


@pytest.mark.parametrize(("qos", "kind"), [(1, Kind.PUBACK), (2, Kind.PUBREC)])
def test_refused_message_goes_to_no_other_member(mqtt, route, qos, kind):
    """v5 4.8.2-6."""
    topic, shared = route
    first = member(mqtt, shared)
    mqtt.publish(topic, "job", qos=qos)
    (held,) = first.hold(1)
    second = mqtt.subscriber(shared)
    first.answer(kind, held.packet_id, Code.UNSPECIFIED)
    first.disconnect()
    assert second.drain() == []


def test_group_is_a_queue_that_goes_with_its_last_session(mqtt, topic, connection, channel):
    queue = f"amq.mqtt-share.g/{topic}"
    first, second = (mqtt.absent_subscriber(f"$share/g/{topic}") for _ in range(2))
    mqtt.publish(topic, "a", "b")
    mqtt.paho(first)
    await_status(channel, queue, waiting=2)
    client = mqtt.raw(second, lasting=True)
    assert texts(client.take(2)) == ["a", "b"]
    client.disconnect(session_expiry=0)
    assert not queue_exists(connection, queue)


@every_version
def test_publish_creates_a_durable_queue_for_any_consumer(mqtt, topic, channel):
    name = f"{topic}.a/b"
    for qos in (0, 1, 2):
        mqtt.publish(f"$queue/{name}", str(qos), qos=qos)
    mqtt.raw(will=Will(f"$queue/{name}")).drop()
    channel.queue_declare(name, durable=True)
    received = [(m.text, m.properties.delivery_mode == 2) for m in Consumer(channel, name).take(4)]
    assert received == [("0", False), ("1", True), ("2", True), ("gone", True)]


@pytest.mark.parametrize("qos", [0, 1, 2])
@both_standards
def test_subscription_creates_the_queue_and_sets_the_qos(mqtt, topic, channel, qos):
    client = mqtt.subscriber(f"$queue/{topic}", qos)
    publish(channel, topic, "transient")
    store(channel, topic, "persistent")
    assert [(each.topic, each.qos) for each in client.take(2)] == [(f"$queue/{topic}", qos)] * 2
    client.drain()
    client.disconnect()
    await_status(channel, topic, waiting=0, in_flight=0, acknowledged=2)


def test_topic_message_of_another_protocol_has_a_qos_if_it_is_persistent(mqtt, topic, channel):
    client = mqtt.subscriber(f"{topic}/+")
    publish(channel, f"{topic}.a/b", "transient", exchange="amq.topic")
    store(channel, f"{topic}.a/b", "persistent", exchange="amq.topic")
    assert [(m.topic, m.qos) for m in client.take(2)] == [(f"{topic}/a.b", q) for q in (0, 2)]


def test_queue_shows_the_topic_that_a_message_was_sent_to(mqtt, topic, channel, queue):
    channel.queue_bind(queue, "amq.topic", f"{topic}.*")
    mqtt.publish(f"{topic}/a", "routed")
    mqtt.publish(f"$queue/{queue}", "direct")
    routed, direct = mqtt.subscriber(f"$queue/{queue}").take(2)
    assert routed.topic == direct.topic == f"$queue/{queue}"
    assert routed.properties == {"user_properties": [("x-topic", f"{topic}/a")]}
    assert direct.properties == {}


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize(("qos", "kind"), [(1, Kind.PUBACK), (2, Kind.PUBREC)])
def test_refused_and_oversized_messages_are_dead_lettered(mqtt, channel, qos, kind, lasting):
    queue, dead = queue_and_dead_letters(channel)
    store(channel, queue, "x" * 500, "refused")
    client = member(mqtt, f"$queue/{queue}", qos, maximum_packet_size=200, lasting=lasting)
    client.answer(kind, client.hold(1)[0].packet_id, Code.UNSPECIFIED)
    # At QoS 2, a message that has been sent to a lasting session is no longer the queue's.
    expected = ["x" * 500] if lasting and qos == 2 else ["refused", "x" * 500]
    assert client.is_quiet()
    assert sorted(texts(collect(channel, dead, len(expected)))) == expected
    await_status(channel, queue, waiting=0, in_flight=0)


@both_standards
def test_client_is_disconnected_when_its_queue_is_deleted(mqtt, channel, queue):
    client = member(mqtt, f"$queue/{queue}")
    channel.queue_delete(queue)
    client.expect_closed(Code.ADMINISTRATIVE_ACTION)


def test_queue_of_another_connection_is_refused(mqtt, channel):
    private = bound_queue(channel, "amq.topic")
    assert mqtt.raw().subscribe(f"$queue/{private}") == Code.NOT_AUTHORIZED


@pytest.mark.waybill_only
def test_user_properties_ask_for_store_once_and_a_delay(mqtt, topic):
    queue = f"$queue/{topic}"
    mqtt.publish(queue, "delayed", user_properties=("x-delay", "3600000"))
    mqtt.publish(queue, "first", "repeat", user_properties=("x-dedup-id", "1"))
    assert texts(mqtt.subscriber(queue).drain()) == ["first"]


@both_standards
def test_clean_session_gives_a_queues_qos_2_message_back(mqtt, channel, queue):
    store(channel, queue, "job")
    client = member(mqtt, f"$queue/{queue}")
    client.hold(1)
    client.drop()
    assert Consumer(channel, queue).next().text == "job"


def test_qos_2_message_leaves_its_queue_with_the_receipt(mqtt, channel, queue):
    store(channel, queue, "job")
    client = member(mqtt, f"$queue/{queue}")
    (held,) = client.hold(1)
    client.answer(Kind.PUBREC, held.packet_id)
    client.expect(Kind.PUBREL)
    client.drop()
    await_status(channel, queue, waiting=0, in_flight=0, acknowledged=1)
