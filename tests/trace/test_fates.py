"""Each way in which a message can fare, as its trace tells it."""

import contextlib

import pytest
from pika.exceptions import NackError
from pika.spec import Basic

from support.api import path
from support.client import (
    Consumer,
    channel_error,
    connect,
    declare_exchange,
    declare_queue,
    get,
    unique,
    waiting_count,
)
from support.features import (
    HOUR,
    SOON,
    await_message,
    await_status,
    publish,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    store,
    transactional,
)
from support.mqtt import Clients
from support.protocols import ROWS, WITH_PROPERTIES, Amqp, OpenWire, name_of
from support.protocols.base import Message, Queue, Topic
from support.traces import event, kinds, only, story, traced


@pytest.fixture
def broker(shared_broker):
    return shared_broker


@pytest.fixture
def name():
    return unique("payment")


@pytest.fixture
def mqtt(broker):
    with contextlib.closing(Clients(broker.mqtt_port)) as clients:
        yield clients


def test_sender_route_deliveries_and_end(api, channel, queue, name):
    store(channel, queue, "secret body", message_id=name, correlation_id="c-" + name)
    worker = Consumer(channel, queue, consumer_tag="worker-3")
    channel.basic_nack(worker.next().tag)
    tag = worker.next().tag
    assert only(api, name)["state"] == "in flight"
    channel.basic_ack(tag)
    waiting_count(channel, queue)

    message = only(api, name)
    assert story(api, name) == (
        "published routed delivered requeued delivered acknowledged",
        "acknowledged",
    )
    assert message == only(api, "c-" + name)
    sender, delivery = event(message, "published")["client"], event(message, "delivered")
    assert (sender["user"], sender["protocol"]) == ("guest", "AMQP 0-9-1")
    assert (delivery["queue"], delivery["consumer"]) == (queue, "worker-3")
    times = [each["at"] for each in message["events"]]
    assert times == sorted(times)
    assert "secret body" not in api.send("GET", path("trace", "/", name)).text


def test_only_a_whole_id_in_the_right_place_matches(api, channel, queue, name):
    store(channel, queue, name, message_id=name + "0", headers={"note": name})
    assert traced(api, name) == []
    assert traced(api, "#1") == []


def test_consumers_that_take_turns_are_told_apart(api, connection, channel, queue, name):
    for number in range(30):
        store(channel, queue, str(number), message_id=f"{name}-{number}")
    channel.queue_declare(queue, durable=True, arguments={"x-paused": True})
    workers = [Consumer(connection.channel(), queue, auto_ack=True) for _ in range(3)]
    channel.queue_declare(queue, durable=True, arguments={"x-paused": False})
    for worker in workers:
        for message in worker.take(10):
            found = only(api, f"{name}-{message.text}")
            assert kinds(found) == ["published", "routed", "delivered"]
            assert event(found, "delivered")["consumer"] == worker.tag


def test_consumer_that_goes_away(api, url, channel, queue, name):
    store(channel, queue, "job", message_id=name)
    with connect(url) as other:
        get(other.channel(), queue)
    assert story(api, name) == ("published routed delivered requeued", "waiting")
    assert "went away" in event(only(api, name), "requeued")["text"]


def test_fanout_is_one_message_that_is_open_until_every_queue_is_done(api, channel, name):
    exchange, queues = declare_exchange(channel, "fanout"), [declare_queue(channel) for _ in "ab"]
    for queue in queues:
        channel.queue_bind(queue, exchange)
    store(channel, "", "news", exchange=exchange, message_id=name)
    get(channel, queues[0], auto_ack=True)
    assert story(api, name) == ("published routed routed delivered", "waiting")
    assert only(api, name)["summary"].startswith(f"Waiting in queue '{queues[1]}'.")


def test_unroutable(api, channel, name):
    store(channel, "nowhere", "lost", message_id=name)
    with channel_error(404):
        store(channel, "", "lost", exchange="missing", message_id=name)
    unbound, missing = traced(api, name)
    assert kinds(unbound) == kinds(missing) == ["published", "unroutable"]
    assert "'nowhere'" in unbound["events"][0]["text"]
    assert "exchange did not exist" in missing["summary"]


def test_refused_by_a_full_queue(api, channel, name):
    queue = queue_with(channel, max_length=0, overflow="reject-publish")
    with pytest.raises(NackError):
        store(channel, queue, "late", message_id=name)
    assert story(api, name) == ("published refused", "refused")


@pytest.mark.parametrize(
    "duplicate_id", [unique("transfer"), 7_000_000_123], ids=["text", "number"]
)
def test_repeat_of_a_duplicate_id(api, channel, queue, duplicate_id):
    store(channel, queue, "first", "again", dedup=duplicate_id)
    first, again = traced(api, duplicate_id)
    assert (first["state"], first["duplicate_id"]) == ("waiting", str(duplicate_id))
    assert (again["state"], kinds(again)) == ("duplicate", ["published", "duplicate"])


def test_commit_and_rollback(api, connection, queue, name):
    tx = transactional(connection)
    store(tx, queue, "undone", message_id=name)
    tx.tx_rollback()
    store(tx, queue, "done", "repeat", message_id=name, dedup="once")
    tx.tx_commit()
    assert [each["state"] for each in traced(api, name)] == ["rolled back", "waiting", "duplicate"]


def test_delay(api, channel, queue, name):
    store(channel, queue, "later", message_id="far-" + name, delay=HOUR)
    store(channel, queue, "soon", message_id=name, delay=SOON)
    await_message(channel, queue, auto_ack=True)
    assert story(api, name) == ("published routed due delivered", "acknowledged")
    assert "delayed until" in only(api, "far-" + name)["summary"]


@pytest.mark.parametrize(
    ("arguments", "fate"), [({"message_ttl": SOON}, "expired"), ({"max_length": 0}, "dropped")]
)
def test_death_without_a_dead_letter_exchange(api, channel, name, arguments, fate):
    queue = queue_with(channel, **arguments)
    store(channel, queue, "job", message_id=name)
    await_status(channel, queue, **{fate: 1})
    assert story(api, name) == (f"published routed {fate}", fate)


def test_dead_letter_is_replayed_and_then_discarded(api, channel):
    queue, dead = queue_and_dead_letters(channel)
    store(channel, queue, "poison without any id")
    reject_next(channel, queue)
    await_status(channel, dead, waiting=1)
    api.post("dead-letters", "/", dead, "replay", all=True)
    reject_next(channel, queue)
    await_status(channel, dead, waiting=1)
    [letter] = api.get("queues", "/", dead, "messages")["items"]
    api.post("dead-letters", "/", dead, "discard", all=True, reason="paid by hand\x1b[2J")

    death = "routed delivered rejected dead-lettered routed"
    expected = f"published {death} replayed {death} discarded"
    assert story(api, letter["trace_id"]) == (expected, "discarded")
    discard = event(only(api, letter["trace_id"]), "discarded")
    assert (discard["client"]["user"], discard["reason"]) == ("guest", "paid by hand\x1b[2J")
    assert "\x1b" not in discard["text"]


def test_move_that_fails_leaves_no_mark(api, channel, queue, name):
    full, other = (
        queue_with(channel, max_length=0, overflow="reject-publish"),
        declare_queue(channel),
    )
    store(channel, queue, "job", message_id=name)
    refusal = api.send("POST", path("queues", "/", queue, "move"), json={"all": True, "to": full})
    assert refusal.status_code == 409
    assert story(api, name) == ("published routed", "waiting")
    api.post("queues", "/", queue, "move", all=True, to=other)
    assert story(api, name) == ("published routed moved routed", "waiting")
    assert other in only(api, name)["summary"]


def test_purge_spares_what_is_in_flight_and_deletion_does_not(api, channel, queue, name):
    store(channel, queue, "taken", "waiting", correlation_id=name)
    get(channel, queue)
    channel.queue_purge(queue)
    assert [each["state"] for each in traced(api, name)] == ["in flight", "purged"]
    channel.queue_delete(queue)
    assert [each["state"] for each in traced(api, name)] == ["deleted", "purged"]


@pytest.mark.parametrize("durable", [True, False], ids=["durable", "transient"])
def test_transient_message_is_traced_only_where_the_queue_asks(api, channel, name, durable):
    plain = declare_queue(channel, durable=durable)
    watched = declare_queue(channel, durable=durable, arguments={"x-trace": True})
    for queue in (plain, watched):
        publish(channel, queue, "fleeting", message_id=name)
        get(channel, queue, auto_ack=True)
    message = only(api, name)
    assert [each["queue"] for each in message["events"]] == [None, watched, watched]


def test_answer_is_bounded(api, channel, queue, raw, name):
    store(channel, queue, *map(str, range(60)), correlation_id=name)
    answer = api.get("trace", "/", name)
    assert (len(answer["messages"]), answer["more"]) == (50, True)

    looping = declare_queue(channel)
    store(channel, looping, "poison", message_id="loop-" + name)
    for _ in range(150):
        raw.send(Basic.Get(queue=looping))
        tag = raw.expect(Basic.GetOk).delivery_tag
        raw.read_content()
        raw.send(Basic.Reject(tag, requeue=True))
    raw.send(Basic.Get(queue=looping, no_ack=True))
    raw.expect(Basic.GetOk)
    raw.read_content()
    message = only(api, "loop-" + name)
    assert (message["state"], kinds(message).count("omitted")) == ("acknowledged", 1)
    assert len(message["events"]) < 210


@pytest.mark.parametrize("row", WITH_PROPERTIES, ids=name_of)
def test_ids_of_every_protocol(api, broker, channel, queue, name, row):
    ids = {"message_id": f"urn:{name}:1", "correlation_id": f"a\\b:{name}/é"}
    channel.queue_bind(queue, "amq.topic", name)
    message = Message(b"x", headers={"x-dedup-id": name}, **ids)
    with row(broker) as client:
        client.send(Topic(name), message)
    for identifier in [name, message.message_id, message.correlation_id]:
        assert story(api, identifier) == ("published routed", "waiting")


@pytest.mark.parametrize("row", [row for row in ROWS if row.has_queues], ids=name_of)
def test_consumers_of_every_protocol(api, broker, channel, queue, name, row):
    store(channel, queue, "job", message_id=name)
    with row(broker) as client:
        client.subscribe(Queue(queue), acknowledging=True)
        client.acknowledge(client.receive())
        await_status(channel, queue, acknowledged=1)
    message = only(api, name)
    assert (kinds(message)[-2:], message["state"]) == (
        ["delivered", "acknowledged"],
        "acknowledged",
    )
    assert message["events"][-1]["client"]["protocol"][:4].lower() == row.__name__[:4].lower()


@pytest.mark.parametrize("row", [Amqp, OpenWire], ids=name_of)
@pytest.mark.parametrize("has_id", [True, False], ids=["with an id", "without"])
def test_message_is_found_by_the_id_that_a_jms_consumer_sees(api, broker, queue, name, row, has_id):
    with row(broker) as producer, OpenWire(broker) as consumer:
        message = Message(correlation_id=f"c-{name}", message_id=name if has_id else None)
        producer.send(Queue(queue), message)
        consumer.subscribe(Queue(queue), acknowledging=True)

        assert only(api, consumer.receive().message_id) == only(api, f"c-{name}")


def test_member_of_a_shared_mqtt_subscription_is_named(api, mqtt, name):
    member = mqtt.subscriber(f"$share/workers/{name}", qos=1)
    mqtt.publish(name, "job", correlation_data=name.encode())
    member.next()
    member.disconnect()
    assert story(api, name) == ("published routed delivered acknowledged", "acknowledged")
    assert member.id in event(only(api, name), "delivered")["text"]


def test_retained_mqtt_message_is_a_second_entry_until_it_is_replaced(api, mqtt, name):
    mqtt.publish(name, "state", retain=True, correlation_data=name.encode())
    subscriber = mqtt.paho(lasting=True)
    subscriber.subscribe(name, qos=1)
    subscriber.next()
    subscriber.disconnect()
    [retained] = [each for each in traced(api, name) if "amq.retained" in str(each)]
    assert (retained["state"], kinds(retained).count("delivered")) == ("waiting", 1)

    mqtt.publish(name, "", retain=True)
    assert "waiting" not in [each["state"] for each in traced(api, name)]


def test_user_sees_only_the_queues_that_they_may_read(api, broker, channel, name):
    queue, dead = queue_and_dead_letters(channel)
    store(channel, queue, "job", message_id=name)
    store(channel, "nowhere", "somebody else's", message_id=name)
    reject_next(channel, queue)
    await_status(channel, dead, waiting=1)

    def reader_of(pattern):
        user = unique("user")
        api.put("users", user, password="secret", tags="management")
        api.put("permissions", "/", user, configure="", write="", read=pattern)
        return type(api)(broker, user, "secret")

    assert traced(reader_of("^other$"), name) == []
    partial = only(reader_of(f"^{queue}$"), name)
    assert (partial["state"], dead in str(partial)) == ("dead-lettered", False)
    assert len(traced(api, name)) == 2
