"""What a receipt has promised holds after `kill -9`."""

import pytest


@pytest.fixture
def broker(new_broker):
    return new_broker().start()


def crash(broker):
    broker.kill()
    broker.start()


def test_message_is_persistent_unless_it_says_otherwise(broker, connect, jobs):
    client = connect()
    client.send(jobs, "default", note="a:b")
    client.send(jobs, "transient", persistent="false")
    client.send(jobs, "explicit", persistent="true")
    crash(broker)

    client = connect()
    client.subscribe(jobs)
    assert client.receive().headers["note"] == "a:b"
    assert client.received_so_far(1) == ["explicit"]


@pytest.mark.parametrize("header", ["activemq.subscriptionName", "durable"])
def test_durable_subscription_keeps_its_selector_its_place_and_its_end(
    broker, connect, news, header
):
    def subscriber():
        client = connect(client_id="till")
        client.subscribe(news, "client", id="0", headers={header: "true"}, selector="price > 10")
        return client

    client = subscriber()
    client.send(news, "acknowledged", "in flight", price=11)
    client.ack(client.receive())
    crash(broker)

    publisher = connect()
    publisher.send(news, "cheap", price=9)
    publisher.send(news, "dear", price=12)
    client = subscriber()
    assert client.received_so_far(2) == ["in flight", "dear"]
    client.unsubscribe("0", headers={header: "true"})
    crash(broker)

    connect().send(news, "unheard", price=12)
    assert subscriber().received_so_far() == []


def test_committed_transaction_is_whole_and_an_open_one_is_undone(broker, connect, jobs):
    client = connect()
    client.send(jobs, "first", "second")
    client.subscribe(jobs, "client-individual")
    for request in client.receive_many(2):
        client.ack(request, client.begin(request.text))
        client.send(f"{jobs}-done", f"{request.text} done", transaction=request.text)
    client.commit("first")
    crash(broker)

    client = connect()
    client.subscribe(jobs)
    client.subscribe(f"{jobs}-done")
    assert sorted([*client.receive_texts(2), *client.received_so_far()]) == ["first done", "second"]
