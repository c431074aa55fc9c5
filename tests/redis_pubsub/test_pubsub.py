"""Who gets a message, in what order, and what the publisher is told."""

import threading

import pika
import pytest
from redis import ResponseError

from support import KIB, MIB
from support.client import bound_queue, declare_queue, drain, texts, waiting_count
from support.resp import RawRedis, array, connect, hear, listen
from support.waiting import wait_until


def test_order_holds_across_channels_and_patterns(client):
    subscriber = listen(client, subscribe=["a", "b"], psubscribe=["c/*"])
    sent = [(name, str(number)) for number in range(100) for name in ("a", "c/d", "b")]
    pipeline = client.pipeline(transaction=False)
    for name, text in sent:
        pipeline.publish(name, text)

    assert pipeline.execute() == [1] * len(sent)
    assert [(name, text) for _, name, text in hear(subscriber, len(sent))] == sent


def test_plain_and_shard_channels_are_apart(client):
    plain = listen(client, subscribe=["a"], psubscribe=["*"])
    shard = listen(client, ssubscribe=["a"])
    both = listen(client, subscribe=["a"], ssubscribe=["a"])

    assert (client.spublish("a", "1"), client.publish("a", "2")) == (2, 3)
    assert hear(plain, 2) == [("message", "a", "2"), ("pmessage", "a", "2")]
    assert hear(both, 2) == [("smessage", "a", "1"), ("message", "a", "2")]

    both.unsubscribe("a")
    assert hear(both, 1) == [("unsubscribe", "a", 0)]
    assert (client.publish("a", "3"), client.spublish("a", "4")) == (2, 2)
    assert hear(both, 1) == [("smessage", "a", "4")]
    assert hear(shard, 2) == [("smessage", "a", "1"), ("smessage", "a", "4")]


def test_other_protocols_wildcards_are_plain_characters(client):
    subscriber = listen(client, subscribe=["a/#", "a/*", "a/+"], psubscribe=["b/#"])

    assert [client.publish(name, "x") for name in ("a/b", "b/c", "a.#", "a/#")] == [0, 0, 0, 1]
    assert hear(subscriber, 1) == [("message", "a/#", "x")]


def test_subscriptions_are_listed_until_their_connection_ends(client):
    first = listen(client, subscribe=["a/1", "b"], psubscribe=["a*"], ssubscribe=["b"])
    second = listen(client, subscribe=["a/1"], psubscribe=["a*"])

    assert (client.pubsub_channels(), client.pubsub_channels("a/*")) == (["a/1", "b"], ["a/1"])
    assert client.pubsub_numsub("a/1", "b", "c") == [("a/1", 2), ("b", 1), ("c", 0)]
    assert (client.pubsub_numpat(), client.pubsub_shardchannels()) == (1, ["b"])

    first.close()
    second.close()
    wait_until(lambda: client.pubsub_channels() == [], "no channel has a subscriber")
    assert (client.pubsub_numpat(), client.pubsub_shardchannels()) == (0, [])
    assert client.publish("a/1", "x") == client.spublish("b", "x") == 0


def test_queues_count_as_receivers_of_both_kinds_of_publish(client, channel):
    queue = bound_queue(channel, "amq.topic", "prices.*")
    subscriber = listen(client, subscribe=["prices/eur"])

    assert (client.publish("prices/eur", "1"), client.spublish("prices/eur", "2")) == (2, 1)
    assert hear(subscriber, 1) == [("message", "prices/eur", "1")]
    assert texts(drain(channel, queue)) == ["1", "2"]


def test_another_protocols_message_reaches_every_kind_of_subscription(client, channel):
    subscriber = listen(client, subscribe=["a/b"], psubscribe=["a/*"], ssubscribe=["a/b"])
    channel.basic_publish("amq.topic", "a.b", "x")

    assert hear(subscriber, 3) == [
        (kind, "a/b", "x") for kind in ("message", "pmessage", "smessage")
    ]


def test_copy_keys_reach_each_subscription_once_and_blind_ones_stay_hidden(client, channel):
    subscriber = listen(client, subscribe=["copy"], psubscribe=["*", "hid*"])
    headers = {"CC": ["copy", "copy"], "BCC": ["hidden"]}
    channel.basic_publish("amq.topic", "main", "x", pika.BasicProperties(headers=headers))
    subscriber.unsubscribe("copy")

    assert hear(subscriber, 4) == [
        ("pmessage", "main", "x"),
        ("message", "copy", "x"),
        ("pmessage", "main", "x"),
        ("unsubscribe", "copy", 2),
    ]


def test_full_queue_is_an_error_and_the_connection_goes_on(client, channel):
    queue = declare_queue(channel, arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    channel.queue_bind(queue, "amq.topic", "jobs")
    own_id = client.client_id()

    assert client.publish("jobs", "1") == 1
    with pytest.raises(ResponseError, match="length limit"):
        client.publish("jobs", "2")
    assert texts(drain(channel, queue)) == ["1"]
    assert (client.publish("jobs", "3"), client.client_id()) == (1, own_id)


def test_flushing_touches_no_queue_and_no_subscription(client, channel):
    queue = bound_queue(channel, "amq.topic", "a")
    subscriber = listen(client, subscribe=["a"])
    client.publish("a", "before")

    assert client.flushdb()
    assert client.flushall(asynchronous=True)
    client.publish("a", "after")
    assert waiting_count(channel, queue) == 2
    assert [text for _, _, text in hear(subscriber, 2)] == ["before", "after"]


def test_large_payload_arrives_whole_for_each_subscription(broker):
    payload = bytes(range(256)) * (20 * MIB // 256)
    with connect(broker, decode_responses=False, protocol=2) as client:
        subscriber = listen(client, subscribe=["a"], psubscribe=["a*", "*a", "?"])

        assert client.publish("a", payload) == 4
        assert all(data == payload for _, _, data in hear(subscriber, 4))


def test_one_command_may_name_more_channels_than_fit_in_a_header(raw):
    names = [f"sensors/{number:020}" for number in range(5000)]
    counts = range(1, len(names) + 1)

    raw.send(array("SUBSCRIBE", *names))
    raw.expect(b"".join(map(array, ["subscribe"] * len(names), names, counts)))
    raw.send("UNSUBSCRIBE")
    raw.expect(
        b"".join(
            array("unsubscribe", name, len(names) - count)
            for name, count in zip(names, counts, strict=True)
        )
    )


def test_stuck_subscriber_is_closed_and_the_others_go_on(new_broker):
    broker = new_broker(redis_max_backlog_bytes="1MiB").start()
    with RawRedis(broker.redis_port) as stuck, connect(broker) as client:
        stuck.send("PSUBSCRIBE a*").expect(array("psubscribe", "a*", 1))
        other = listen(client, subscribe=["b"])
        for _ in range(300):
            client.publish("a", bytes(64 * KIB))

        wait_until(lambda: "redis_max_backlog_bytes" in broker.stderr, "the log says why")
        assert b"redis_max_backlog_bytes" in stuck.until_closed()[-200:]
        assert (client.publish("a", "x"), client.publish("b", "x")) == (0, 1)
        assert hear(other, 1) == [("message", "b", "x")]


def test_slow_subscriber_gets_its_backlog_from_disk_before_its_unsubscribe_reply(new_broker):
    broker = new_broker(memory_budget_bytes="16MiB").start()
    payloads = [b"%08d" % number * (8 * KIB) for number in range(1500)]
    with RawRedis(broker.redis_port) as subscriber, connect(broker) as client:
        subscriber.send("SUBSCRIBE a").expect(array("subscribe", "a", 1))
        before = broker.memory_bytes("VmRSS")
        assert all(client.publish("a", payload) == 1 for payload in payloads)
        assert broker.memory_bytes("VmRSS") - before < sum(map(len, payloads)) / 2

        subscriber.send("UNSUBSCRIBE a")
        for payload in payloads:
            subscriber.expect(array("message", "a", payload))
        subscriber.expect(array("unsubscribe", "a", 0))


def test_nothing_follows_the_zero_count_reply_while_a_publisher_floods(broker, raw):
    stop = threading.Event()

    def flood():
        with RawRedis(broker.redis_port) as publisher:
            while not stop.is_set():
                publisher.send(b"PUBLISH a x\r\n" * 100)
                assert {publisher.line() for _ in range(100)} <= {":0", ":1"}

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        for _ in range(50):
            raw.send("SUBSCRIBE a").expect(array("subscribe", "a", 1) + array("message", "a", "x"))
            raw.send("UNSUBSCRIBE")
            while raw.line() != "unsubscribe":
                pass
            raw.expect(b"$1\r\na\r\n:0\r\n")
            raw.send("PUBSUB NUMSUB a").expect(array("a", 0))
    finally:
        stop.set()
        thread.join()
