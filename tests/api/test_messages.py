"""Publishing and getting."""

import base64

import pytest

from support.api import Api, path
from support.client import drain, get, send, texts, waiting_count
from support.features import collect, queue_and_dead_letters, queue_with

PUBLISH = ["exchanges", "amq.default", "publish"]
PROPERTIES = {
    "content_type": "text/plain",
    "content_encoding": "identity",
    "headers": {"count": 3, "nested": {"list": [1.5, None, True, "é"]}},
    "delivery_mode": 2,
    "priority": 4,
    "correlation_id": "c-1",
    "reply_to": "answers",
    "expiration": "600000",
    "message_id": "m-1",
    "timestamp": 1_700_000_000,
    "type": "payment",
    "user_id": "guest",
    "app_id": "till",
}


def payloads(messages):
    return [message["payload"] for message in messages]


def test_every_property_reaches_an_amqp_client_and_comes_back(host, channel, queue):
    assert host.post(*PUBLISH, routing_key=queue, payload="é", properties=PROPERTIES)["routed"]

    message = get(channel, queue, auto_ack=True)
    assert {name: getattr(message.properties, name) for name in PROPERTIES} == PROPERTIES
    message.properties.headers = {"count": 3}
    channel.basic_publish("", queue, message.body, message.properties)
    [got] = host.take(queue)
    assert got["properties"] == PROPERTIES | {"headers": {"count": 3}}
    assert (got["payload"], got["payload_bytes"], got["routing_key"]) == ("é", 2, queue)


def test_a_message_that_no_queue_takes_is_not_routed(host):
    answer = host.post("exchanges", "", "publish", routing_key="nowhere", payload="")

    assert answer == {"routed": False}


def test_headers_ask_the_same_as_over_amqp(host, channel, queue):
    copied = queue_with(channel)
    properties = {"headers": {"x-dedup-id": "payment-1", "BCC": [copied]}}

    for payload in ["first", "repeat"]:
        host.post(*PUBLISH, routing_key=queue, payload=payload, properties=properties)

    assert texts(drain(channel, queue)) == texts(drain(channel, copied)) == ["first"]


def test_a_full_queue_refuses_a_publish(host, channel):
    full = queue_with(channel, max_length=0, overflow="reject-publish")

    assert "full" in host.refusal(400, "POST", *PUBLISH, json={"routing_key": full, "payload": "x"})


def test_a_published_message_survives_a_crash(broker, api):
    api.put("queues", "/", "jobs", durable=True)
    message = {"routing_key": "jobs", "properties": {"delivery_mode": 2}}
    for payload in ["taken", "kept"]:
        api.post("exchanges", "/", "amq.default", "publish", payload=payload, **message)
    api.post("queues", "/", "jobs", "get", count=1, ackmode="ack_requeue_false")

    broker.kill()
    broker.start()

    left = api.post("queues", "/", "jobs", "get", count=9, ackmode="ack_requeue_false")
    assert payloads(left) == ["kept"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"payload": 1}, "'payload'"),
        ({"payload": "!", "payload_encoding": "base64"}, "'payload'"),
        ({"payload_encoding": "hex"}, "'payload_encoding'"),
        ({"routing_key": "k" * 256}, "'routing_key'"),
        ({"mandatory": True}, "mandatory"),
        ({"properties": {"persistent": True}}, "persistent"),
        ({"properties": {"priority": 256}}, "properties.priority"),
        ({"properties": {"delivery_mode": 3}}, "properties.delivery_mode"),
        ({"properties": {"expiration": "soon"}}, "properties.expiration"),
        ({"properties": {"message_id": "m" * 256}}, "properties.message_id"),
        ({"properties": {"user_id": "alice"}}, "user_id"),
        ({"properties": {"headers": {"x-delay": "soon"}}}, "x-delay"),
        ({"properties": {"headers": {"h" * 256: 1}}}, "properties.headers"),
        ({"properties": {"headers": {"long": "h" * 200_000}}}, "properties.headers"),
    ],
)
def test_a_bad_message_is_refused_by_name(host, channel, queue, fields, named):
    message = {"routing_key": queue, "payload": ""} | fields

    assert named in host.refusal(400, "POST", *PUBLISH, json=message)
    assert waiting_count(channel, queue) == 0


def test_a_message_over_the_limit_names_the_setting(new_broker):
    api = Api(new_broker(max_message_bytes=1000).start())
    message = {"routing_key": "", "payload": "x" * 1001}

    response = api.send("POST", path("exchanges", "/", "amq.default", "publish"), json=message)

    assert response.status_code == 400
    assert "max_message_bytes" in response.json()["reason"]


@pytest.mark.parametrize(
    ("ackmode", "left", "dead"),
    [
        ("ack_requeue_false", ["three"], []),
        ("ack_requeue_true", ["one", "two", "three"], []),
        ("reject_requeue_false", ["three"], ["one", "two"]),
        # Its delivery limit is 0.
        ("reject_requeue_true", ["three"], ["one", "two"]),
    ],
)
def test_the_ackmode_decides_what_becomes_of_the_messages(host, channel, ackmode, left, dead):
    queue, dead_letters = queue_and_dead_letters(channel, delivery_limit=0)
    send(channel, queue, "one", "two", "three")

    got = host.take(queue, ackmode, count=2)

    assert [(each["payload"], each["message_count"]) for each in got] == [("one", 2), ("two", 1)]
    assert texts(collect(channel, dead_letters, len(dead))) == dead
    assert texts(drain(channel, queue)) == left


def test_payloads_are_text_where_they_can_be_and_are_cut_on_request(host, channel, queue):
    binary = base64.b64encode(b"\xff\x00").decode()
    host.post(*PUBLISH, routing_key=queue, payload=binary, payload_encoding="base64")
    send(channel, queue, "hello")

    def look(**fields):
        got = host.take(queue, "ack_requeue_true", **fields)
        return [(each["payload"], each["payload_encoding"], each["payload_bytes"]) for each in got]

    assert look(truncate=2) == [(binary, "base64", 2), ("he", "string", 5)]
    assert look(encoding="base64")[1] == ("aGVsbG8=", "base64", 5)


def test_a_get_of_everything_ends_at_a_size_and_leaves_the_rest(host, channel, queue):
    send(channel, queue, *[b"x" * (4 << 20)] * 6)

    got = host.take(queue, count=4_000_000_000, truncate=1)

    assert (len(got), got[-1]["message_count"], waiting_count(channel, queue)) == (4, 2, 2)
