"""What a SEND can say, and what a MESSAGE shows of it."""

import json
import time

import pytest

from support import MIB
from support.client import bound_queue, declare_exchange, get, waiting_count
from support.features import (
    HOUR,
    SOON,
    await_status,
    collect,
    declare_with,
    publish,
    takes_at_least,
)
from support.stomp import RefusedError


@pytest.mark.parametrize("body", [b"", b"\0\xff\n\n\0", bytes(range(256)) * (MIB // 256)], ids=len)
def test_message_arrives_as_it_was_sent(connect, version, jobs, body):
    client = connect(version)
    client.send(jobs, body, content_type="image/png", colour="röd", at="12:30", empty="")
    subscription = client.subscribe(jobs)

    message = client.receive()
    assert message.body == body
    assert message.headers.pop("message-id")
    assert message.headers == {
        "subscription": subscription,
        "destination": jobs,
        "redelivered": "false",
        "content-length": str(len(body)),
        "content-type": "image/png",
        "colour": "röd",
        "at": "12:30",
        "empty": "",
    }


def test_special_characters_cross_between_versions(connect, jobs):
    headers = {"note": "a:b\\c\nd\re"}
    connect("1.2").send(jobs, "hello", headers=headers)
    consumer = connect("1.1")
    consumer.subscribe(jobs)
    assert consumer.receive().headers["note"] == headers["note"]


def test_message_can_be_sent_on_with_all_of_its_headers(client, jobs, news):
    client.subscribe(jobs, "client")
    client.send(jobs, "first", colour="red")
    first = client.receive()
    subscription = client.subscribe(news)
    client.send(news, first.body, headers=first.headers)

    second = client.receive().headers
    assert (second["subscription"], second["colour"]) == (subscription, "red")
    assert second["message-id"] != first.headers["message-id"]
    assert "ack" not in second


def test_null_and_nested_headers_of_amqp_are_text(client, channel, name, jobs):
    client.subscribe(jobs)
    headers = {"none": None, "nulls": [None], "table": {"a": {"b": 1}}, "traceparent": "00-ab-01"}
    publish(channel, name, "hello", headers=headers)
    seen = client.receive().headers
    assert [seen[name] for name in headers] == ["", "[null]", '{"a":{"b":1}}', "00-ab-01"]


@pytest.mark.parametrize("form", ["/queue/{}", "/amq/queue/{}", "queue://{}", "{}"])
def test_every_form_of_a_queue_uses_it_as_it_is(client, channel, name, jobs, form):
    channel.queue_declare(name, arguments={"x-max-length": 1})
    client.send(form.format(name), "pushed out", "kept")
    client.subscribe(form.format(name), durable="true")
    message = client.receive()
    assert (message.text, message.headers["destination"]) == ("kept", jobs)


@pytest.mark.parametrize(
    ("pattern", "matching"),
    [("a", ["a"]), ("*", ["a", "b"])] + [(it, ["a", "a.b.c"]) for it in ("a.#", "a.>", "a.>.x")],
)
def test_topic_wildcards(client, news, pattern, matching):
    client.subscribe(f"{news}.{pattern}")
    for key in ["a", "a.b.c", "b"]:
        client.send(f"{news}.{key}", key)
    assert client.received_so_far() == matching


def test_exchange_is_sent_to_and_subscribed_to(client, channel):
    exchange = declare_exchange(channel, "direct")
    other = bound_queue(channel, exchange, "a/b")
    client.subscribe(f"/exchange/{exchange}/a%2Fb")
    client.send(f"/exchange/{exchange}/a/b", "hello")
    assert client.receive().headers["destination"] == f"/exchange/{exchange}/a/b"
    assert get(channel, other).text == "hello"


def test_send_declares_a_stream_that_forwards(client, channel, jobs):
    exchange = declare_exchange(channel, "fanout", durable=True)
    queue = bound_queue(channel, exchange, "")
    client.send(jobs, "onward", x_queue_type="stream", x_forward_exchange=exchange)
    assert [message.text for message in collect(channel, queue, 1)] == ["onward"]


def test_send_keeps_queue_arguments_out_of_its_message(client, jobs):
    own = {"x-owner": "ann", "x-trace": "7f"}
    client.send(jobs, "hello", headers=own, x_keep_returned="true", x_alert_depth=5)
    client.subscribe(jobs)
    headers = client.receive().headers
    assert {name: value for name, value in headers.items() if name.startswith("x-")} == own


def test_virtual_topic_feeds_a_queue_for_each_group(client, name):
    queues = [f"/queue/Consumer.{group}.VirtualTopic.{name}" for group in ["billing", "audit"]]
    client.unsubscribe(client.subscribe(queues[0]))
    client.subscribe(queues[1])
    client.send(f"/topic/VirtualTopic.{name}", "order")
    client.subscribe(queues[0])
    assert client.received_so_far(2) == ["order", "order"]


def test_message_expires_at_a_time_or_after_one(client, channel, name, jobs):
    client.send(jobs, "absolute", expires=int(time.time() * 1000) + SOON, expiration=HOUR)
    client.send(jobs, "relative", expiration=SOON)
    client.send(jobs, "never", expires=0)
    await_status(channel, name, expired=2)
    client.subscribe(jobs)
    assert client.received_so_far(1) == ["never"]


def test_priority_reorders_a_queue_that_a_send_declares(client, jobs):
    client.send(jobs, "low", priority=1, x_max_priority=9)
    client.send(jobs, "high", priority=8)
    client.subscribe(jobs)
    high, low = client.receive_many(2)
    assert (high.text, high.headers["priority"]) == ("high", "8")
    assert "x-max-priority" not in low.headers


@pytest.mark.parametrize("header", ["x-delay", "AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_TIME"])
def test_delayed_message_comes_later(client, jobs, header):
    client.subscribe(jobs)
    with takes_at_least(200):
        start = int(time.time() * 1000) if header.endswith("TIME") else 0
        client.send(jobs, "later", headers={header: start + 200})
        assert client.receive().text == "later"


def test_duplicate_id_is_the_same_in_every_spelling(connect, channel, name, jobs):
    connect("1.2").send(jobs, "first", headers={"_AMQ_DUPL_ID": "order:1"})
    connect("1.0").send(jobs, "second", x_dedup_id="order:1")
    publish(channel, name, "third", dedup="order:1")
    assert waiting_count(channel, name) == 1


def test_group_stays_with_one_consumer(connect, jobs):
    first, second = connect(), connect()
    first.subscribe(jobs, "client")
    second.subscribe(jobs, "client")
    first.send(jobs, "1", "2", "3", JMSXGroupID="account")
    assert (first.received_so_far(), second.received_so_far()) == (["1", "2", "3"], [])


def test_full_queue_refuses_a_send_with_or_without_a_receipt(client, dial, channel, name, jobs):
    declare_with(channel, name, max_length=1, overflow="reject-publish")
    client.send(jobs, "fits")
    with pytest.raises(RefusedError, match="a queue is full"):
        client.send(jobs, "does not")
    raw = dial().connect()
    raw.write(f"SEND\ndestination:{jobs}\n\n\0")
    raw.expect_error("a queue is full")


def test_ack_behind_a_refused_send_has_no_effect(dial, channel, name, jobs):
    declare_with(channel, f"{name}-results", max_length=0, overflow="reject-publish")
    worker = dial().connect()
    worker.write(f"SUBSCRIBE\nid:0\ndestination:{jobs}\nack:client\n\n\0")
    worker.write(f"SEND\ndestination:{jobs}\n\nrequest\0")
    request = worker.read("MESSAGE").headers["ack"]
    worker.write(f"SEND\ndestination:{jobs}-results\n\nresult\0ACK\nid:{request}\n\n\0")
    worker.expect_error("a queue is full")
    assert get(channel, name).text == "request"


def test_queue_arguments_have_the_types_that_amqp_gives_them(client, connect, channel, name, jobs):
    arguments = {
        "x-max-length": 5,
        "x-retry-delay": 1,
        "x-retry-multiplier": 1.5,
        "x-single-active-consumer": True,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "42",
    }
    client.subscribe(jobs, headers=arguments)
    del arguments["x-retry-multiplier"]
    channel.queue_declare(name, durable=True, arguments=arguments)
    with pytest.raises(RefusedError, match="inequivalent arg 'x-max-length'"):
        connect().subscribe(jobs, x_max_length=6)


def test_poison_message_goes_to_the_dlq_and_shows_its_history(client, name, jobs):
    client.subscribe(jobs, "client-individual", x_delivery_limit=1)
    client.send(jobs, "poison", expiration=HOUR, colour="green")
    client.nack(client.receive())
    client.nack(client.receive())

    client.subscribe("/queue/ActiveMQ.DLQ")
    dead = client.receive().headers
    assert (dead["destination"], dead["colour"]) == ("/queue/ActiveMQ.DLQ", "green")
    assert [(death["queue"], death["reason"]) for death in json.loads(dead["x-death"])] == [
        (name, "delivery_limit")
    ]
    assert not {"expiration", "expires"} & set(dead)
