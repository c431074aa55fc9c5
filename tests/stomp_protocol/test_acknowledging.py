"""The three ack modes, NACK, and what becomes of a message that gets neither."""

import pytest

from support.client import drain, texts
from support.features import await_status, status
from support.stomp import RefusedError


def test_auto_needs_no_ack(connect, version, channel, name, jobs):
    client = connect(version)
    client.subscribe(jobs)
    client.send(jobs, "a", "b")
    client.disconnect()
    assert status(channel, name)["acknowledged"] == 2


@pytest.mark.parametrize(("mode", "left"), [("client", ["c"]), ("client-individual", ["a", "c"])])
def test_ack_covers_earlier_messages_only_in_client_mode(
    connect, version, channel, name, jobs, mode, left
):
    client = connect(version)
    client.send(jobs, "a", "b", "c")
    client.subscribe(jobs, mode)
    client.ack(client.receive_many(3)[1])
    client.disconnect()
    assert texts(drain(channel, name)) == left


def test_cumulative_ack_leaves_other_subscriptions_alone(connect, version, channel, name, jobs):
    client = connect(version)
    client.subscribe(jobs, "client")
    client.subscribe(f"{jobs}-other", "client")
    for destination, body in [(jobs, "a"), (f"{jobs}-other", "other"), (jobs, "b")]:
        client.send(destination, body)
    client.ack(client.receive_many(3)[2])
    client.disconnect()
    assert texts(drain(channel, name)) == []
    assert texts(drain(channel, f"{name}-other")) == ["other"]


def test_two_subscriptions_acknowledge_their_copies_of_one_message(connect, version, news):
    client = connect(version)
    client.subscribe(news, "client", prefetch_count=1)
    client.subscribe(news, "client", prefetch_count=1)
    client.send(news, "first", "second")
    for copy in client.receive_many(2):
        client.ack(copy)
    assert client.received_so_far(2) == ["second", "second"]


@pytest.mark.parametrize("version", ["1.1", "1.2"])
@pytest.mark.parametrize(("mode", "again"), [("client", ["a", "b"]), ("client-individual", ["b"])])
def test_nack_requeues_and_is_counted(connect, version, jobs, mode, again):
    client = connect(version)
    client.send(jobs, "a", "b", "c")
    client.subscribe(jobs, mode)
    first = client.receive_many(3)[1]
    client.nack(first)

    messages = client.receive_many(len(again))
    assert texts(messages) == again
    headers = messages[-1].headers
    assert headers["message-id"] == first.headers["message-id"]
    assert headers["redelivered"] == "true"
    assert (headers["x-delivery-count"], headers["JMSXDeliveryCount"]) == ("1", "2")


def test_nack_without_requeue_makes_a_dead_letter(client, name, jobs):
    client.subscribe(f"{jobs}-dead")
    client.subscribe(
        jobs, "client", x_dead_letter_exchange="", x_dead_letter_routing_key=f"{name}-dead"
    )
    client.send(jobs, "bad")
    client.nack(client.receive(), requeue="false")
    dead = client.receive().headers
    assert (dead["destination"], dead["x-first-death-reason"]) == (f"{jobs}-dead", "rejected")


@pytest.mark.parametrize(("version", "header"), [("1.1", "message-id"), ("1.2", "id")])
def test_message_id_alone_acknowledges_as_in_rabbitmq(dial, channel, name, jobs, version, header):
    raw = dial().connect(version)
    raw.write(f"SUBSCRIBE\nid:0\ndestination:{jobs}\nack:client-individual\n\n\0")
    for _ in range(2):
        raw.write(f"SEND\ndestination:{jobs}\n\n\0")
        raw.write(f"ACK\n{header}:{raw.read('MESSAGE').headers['message-id']}\nreceipt:r\n\n\0")
        raw.read("RECEIPT")
    assert status(channel, name)["acknowledged"] == 2


def test_second_ack_of_a_message_is_an_error(connect, version, jobs):
    client = connect(version)
    client.subscribe(jobs, "client-individual")
    client.send(jobs, "once")
    message = client.receive()
    client.ack(message)
    with pytest.raises(RefusedError, match="no unacknowledged message"):
        client.ack(message)


def test_unsubscribing_gives_back_only_that_subscriptions_messages(client, channel, name, jobs):
    client.subscribe(f"{jobs}-other", "client")
    subscription = client.subscribe(jobs, "client")
    client.send(f"{jobs}-other", "kept")
    client.send(jobs, "a", "b")
    kept, *_ = client.receive_many(3)
    client.unsubscribe(subscription)
    assert texts(drain(channel, name)) == ["a", "b"]
    client.ack(kept)
    assert status(channel, f"{name}-other")["acknowledged"] == 1


def test_messages_of_a_client_that_vanishes_go_back(client, channel, name, jobs):
    client.subscribe(jobs, "client")
    client.send(jobs, "a", "b")
    client.vanish()
    await_status(channel, name, ready=2, consumers=0)


@pytest.mark.parametrize("header", ["prefetch-count", "activemq.prefetchSize"])
def test_each_subscription_has_its_own_prefetch(client, jobs, header):
    client.send(jobs, "a", "b", "c")
    client.send(f"{jobs}-other", "1", "2", "3")
    client.subscribe(jobs, "client", headers={header: 1})
    client.subscribe(f"{jobs}-other", "client", headers={header: 2})
    first = client.receive()
    assert client.received_so_far(2) == ["1", "2"]
    client.ack(first)
    assert client.received_so_far(1) == ["b"]


def test_consumer_timeout_ends_a_client_that_never_acknowledges(connect, jobs):
    slow = connect()
    slow.subscribe(jobs, "client", x_consumer_timeout=50)
    connect().send(jobs, "forgotten")
    slow.receive()
    with pytest.raises(RefusedError, match="x-consumer-timeout"):
        slow.receive()
