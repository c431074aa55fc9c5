"""Selectors, browsing, choosing among consumers, replies and durable subscriptions."""

import pytest

from support.client import get, queue_exists, waiting_count
from support.features import publish, status
from support.stomp import RefusedError


def test_selector_reads_text_as_numbers_and_leaves_the_rest(client, channel, name, jobs):
    client.send(jobs, "small", amount=99, region="eu")
    client.send(jobs, "large", amount=150, region="eu")
    client.send(jobs, "abroad", amount=150, region="us")
    publish(channel, name, "typed", headers={"amount": 200, "region": "eu"})
    client.subscribe(jobs, selector="amount > 100 AND region = 'eu'")
    assert client.received_so_far(2) == ["large", "typed"]
    assert waiting_count(channel, name) == 2


def test_topic_subscription_keeps_only_what_its_selector_matches(client, channel, name, news):
    client.subscribe(news, selector="JMSType = 'alarm'", x_queue_name=name)
    client.send(news, "calm", type="report")
    client.send(news, "fire", type="alarm")
    assert client.received_so_far(1) == ["fire"]
    assert status(channel, name)["entered"] == 1


def test_subscribers_of_one_named_queue_each_get_what_they_select(connect, name, news):
    red, blue = connect(), connect()
    red.subscribe(news, selector="colour = 'red'", x_queue_name=name)
    blue.subscribe(news, selector="colour = 'blue'", x_queue_name=name)
    red.send(news, "sky", "sea", colour="blue")
    assert (red.received_so_far(), blue.received_so_far()) == ([], ["sky", "sea"])


def test_queue_name_may_repeat_the_destination(client, name, jobs):
    client.subscribe(jobs, x_queue_name=name)
    client.send(jobs, "hello")
    assert client.received_so_far(1) == ["hello"]


def test_subscription_to_a_missing_exchange_leaves_no_queue(client, connection, name):
    with pytest.raises(RefusedError, match="no exchange"):
        client.subscribe(f"/exchange/{name}/key", x_queue_name=name, durable="true")
    assert not queue_exists(connection, name)


def test_only_the_latest_browsers_that_have_ended_are_remembered(client, jobs):
    browsers = [client.subscribe(jobs, browser="true") for _ in range(257)]
    assert {end.headers["browser"] for end in client.receive_many(257)} == {"end"}
    client.unsubscribe(browsers[1])
    with pytest.raises(RefusedError, match="no subscription"):
        client.unsubscribe(browsers[0])


@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_browser_sees_the_queue_and_takes_nothing(connect, version, channel, name, jobs):
    client = connect(version)
    for number in range(3):
        client.send(jobs, str(number), number=number)
    browser = client.subscribe(jobs, "client", browser="true", selector="number <> 1")
    *copies, end = client.receive_many(3)
    assert [copy.text for copy in copies] == ["0", "2"]
    assert (end.headers["browser"], end.headers["subscription"]) == ("end", browser)
    client.ack(copies[0])
    client.unsubscribe(browser)
    assert waiting_count(channel, name) == 3


@pytest.mark.parametrize("header", ["x-priority", "activemq.priority"])
def test_better_consumer_is_served_first(connect, jobs, header):
    ordinary, better = connect(), connect()
    ordinary.subscribe(jobs)
    better.subscribe(jobs, "client", prefetch_count=2, headers={header: 5})
    ordinary.send(jobs, "a", "b", "c")
    assert (better.received_so_far(), ordinary.received_so_far()) == (["a", "b"], ["c"])


def test_exclusive_queue_keeps_others_out(connect, jobs):
    connect().subscribe(jobs, exclusive="true")
    with pytest.raises(RefusedError, match="exclusive"):
        connect().subscribe(jobs)


EXCLUSIVE = {"activemq.exclusive": "true"}


def test_others_stand_by_while_there_is_an_exclusive_consumer(connect, client, jobs):
    ordinary, first, second = [connect(), connect()], connect(), connect()
    for consumer in ordinary:
        consumer.subscribe(jobs, x_priority=5)
    first.subscribe(jobs, "client", prefetch_count=1, headers=EXCLUSIVE)
    second.subscribe(jobs, headers=EXCLUSIVE)
    client.send(jobs, "a", "b")
    assert (first.received_so_far(), second.received_so_far()) == (["a"], [])

    first.disconnect()
    assert second.received_so_far(2) == ["a", "b"]

    second.disconnect()
    client.send(jobs, "c", "d")
    assert sorted(consumer.received_so_far() for consumer in ordinary) == [["c"], ["d"]]


def test_exclusive_consumer_takes_over_a_queue_with_a_single_active_one(connect, jobs):
    ordinary, exclusive = connect(), connect()
    ordinary.subscribe(jobs, x_single_active_consumer="true")
    exclusive.subscribe(jobs, headers=EXCLUSIVE)
    ordinary.send(jobs, "a")
    assert exclusive.received_so_far(1) == ["a"]
    exclusive.disconnect()
    ordinary.send(jobs, "b")
    assert ordinary.received_so_far(1) == ["b"]


def test_no_local_subscriber_hears_only_others(connect, news):
    client = connect()
    client.subscribe(news, headers={"activemq.noLocal": "true"})
    client.send(news, "mine")
    connect().send(news, "theirs")
    assert client.received_so_far(1) == ["theirs"]


def test_subscribers_that_name_one_queue_share_a_topic(connect, connection, name, news):
    workers = [connect(), connect()]
    for worker in workers:
        worker.subscribe(news, x_queue_name=name)
    workers[0].send(news, "a", "b")
    assert [worker.received_so_far() for worker in workers] == [["a"], ["b"]]
    for worker in workers:
        worker.disconnect()
    assert not queue_exists(connection, name)


def test_subscriber_is_told_when_its_queue_is_deleted(client, channel, name, jobs):
    client.subscribe(jobs, id="worker")
    channel.queue_delete(name)
    with pytest.raises(RefusedError, match="'worker' was deleted"):
        client.receive()


@pytest.mark.parametrize("subscribes", ["never", "before", "after"])
def test_reply_comes_to_a_temporary_queue(connect, version, jobs, subscribes):
    asker, server, replies = connect(version), connect(version), "/temp-queue/answers"
    server.subscribe(jobs)
    subscription = asker.subscribe(replies, "client") if subscribes == "before" else replies
    asker.send(jobs, "ping", reply_to=replies)
    if subscribes == "after":
        subscription = asker.subscribe(replies, "client")

    address = server.receive().headers["reply-to"]
    assert address.startswith("/reply-queue/")
    server.send(address, "pong")
    server.send(address.replace("/reply-queue/", "/remote-temp-queue/"), "pong again")
    headers = asker.receive().headers
    assert (headers["destination"], headers["subscription"]) == (replies, subscription)
    assert asker.received_so_far(1) == ["pong again"]


def test_temporary_queue_is_its_connections_own_and_goes_with_it(
    connect, connection, channel, name, jobs
):
    first, second = connect(), connect()
    for asker in [first, second]:
        asker.send(jobs, "ping", reply_to="/temp-queue/answers")
    address = get(channel, name).properties.reply_to
    publish(channel, address, "pong")
    assert (first.received_so_far(), second.received_so_far()) == (["pong"], [])

    first.disconnect()
    second.send(f"/reply-queue/{address}", "too late")
    assert not queue_exists(connection, address)


def test_temporary_queue_can_be_used_again_after_an_unsubscribe(client):
    client.unsubscribe(client.subscribe("/temp-queue/notes"))
    client.send("/temp-queue/notes", "to myself")
    assert client.received_so_far(1) == ["to myself"]


def test_reply_comes_to_a_temporary_topic(connect, jobs):
    asker, server = connect(), connect()
    for client in [asker, server]:
        client.subscribe("/temp-topic/answers")
    server.subscribe(jobs)
    asker.send(jobs, "ping", reply_to="/temp-topic/answers")
    server.send(server.receive().headers["reply-to"], "pong")
    assert asker.receive().headers["destination"] == "/temp-topic/answers"
    assert server.received_so_far() == []


DURABLE = {
    "activemq": {"activemq.subscriptionName": "prices"},
    "artemis": {"durable-subscription-name": "prices"},
    "rabbitmq": {"durable": "true", "auto-delete": "false"},
    "old rabbitmq": {"persistent": "true"},
}


@pytest.mark.parametrize("headers", DURABLE.values(), ids=DURABLE)
def test_durable_subscription_collects_until_it_is_removed(connect, client, name, news, headers):
    def subscriber():
        subscriber = connect(client_id=name)
        subscriber.subscribe(news, id="0", headers=headers)
        return subscriber

    subscriber().disconnect()
    client.send(news, "while away")
    back = subscriber()
    assert back.received_so_far(1) == ["while away"]

    back.unsubscribe("0")
    client.send(news, "while unsubscribed")
    back = subscriber()
    assert back.received_so_far(1) == ["while unsubscribed"]

    back.unsubscribe("0", headers=headers)
    client.send(news, "after its removal")
    assert subscriber().received_so_far() == []


@pytest.mark.parametrize("headers", DURABLE.values(), ids=DURABLE)
def test_durable_subscription_is_removed_while_inactive(connect, name, news, headers):
    client = connect(client_id=name)
    client.unsubscribe(client.subscribe(news, id="0", headers=headers))
    client.send(news, "never seen")
    client.unsubscribe("0", headers=headers, destination=news)
    client.subscribe(news, id="0", headers=headers)
    assert client.received_so_far() == []


def test_durable_flag_on_an_unsubscribe_never_deletes_a_plain_queue(client, channel, name, jobs):
    client.send(jobs, "kept")
    client.unsubscribe(client.subscribe(jobs, "client", durable="true"), durable="true")
    assert waiting_count(channel, name) == 1


def test_changed_durable_subscription_follows_its_new_topic_and_loses_nothing(connect, name, news):
    client = connect(client_id=name)
    client.unsubscribe(client.subscribe(f"{news}.old", headers=DURABLE["activemq"]))
    client.send(f"{news}.old", "collected")
    client.subscribe(f"{news}.new", headers=DURABLE["activemq"], selector="size > 1")
    client.send(f"{news}.old", "old topic", size=2)
    client.send(f"{news}.new", "small", size=1)
    client.send(f"{news}.new", "large", size=2)
    assert client.received_so_far(2) == ["collected", "large"]


def test_client_that_loses_the_race_for_a_subscription_does_not_change_it(dial, client, name, news):
    rivals = {topic: dial().connect(more=f"client-id:{name}\n") for topic in ["a", "b"]}
    for topic, raw in rivals.items():
        raw.write(
            f"SUBSCRIBE\nid:0\ndestination:{news}.{topic}\nactivemq.subscriptionName:prices\n"
            "receipt:r\n\n\0"
        )
    [winner] = [topic for topic, raw in rivals.items() if raw.input.peek(1).startswith(b"R")]
    rivals[winner].read("RECEIPT")
    for topic in rivals:
        client.send(f"{news}.{topic}", topic)
    assert rivals[winner].read("MESSAGE").text == winner


def test_second_client_cannot_take_change_or_remove_an_active_subscription(connect, name, news):
    owner, headers = connect(client_id=name), DURABLE["activemq"]
    owner.subscribe(news, headers=headers)
    with pytest.raises(RefusedError, match=r"stomp-durable.* in exclusive use"):
        connect(client_id=name).subscribe(f"{news}.other", headers=headers)
    with pytest.raises(RefusedError, match="in use"):
        connect(client_id=name).unsubscribe("0", headers=headers)
    owner.send(news, "still here")
    assert owner.received_so_far(1) == ["still here"]


def test_artemis_headers_make_a_bare_name_a_topic(client, connection, name):
    client.subscribe(name, subscription_type="MULTICAST")
    client.send(name, "hello", destination_type="MULTICAST")
    assert client.received_so_far(1) == ["hello"]
    assert not queue_exists(connection, name)
