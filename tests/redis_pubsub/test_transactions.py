"""MULTI and EXEC, which redis-py's pipelines use unless they are told not to."""

import pytest
from redis import ResponseError

from support.client import bound_queue, confirming_channel, declare_queue, drain, texts
from support.resp import array, connect, hear, listen
from support.waiting import wait_until


def test_exec_counts_the_receivers_of_each_publish(client, channel):
    queue = bound_queue(channel, "amq.topic", "b")
    subscriber = listen(client, subscribe=["b", "a"])
    pipeline = client.pipeline().publish("b", "1").publish("c", "2").publish("a", "3")

    assert pipeline.spublish("b", "4").publish("b", "5").execute() == [2, 0, 1, 1, 2]
    assert [text for _, _, text in hear(subscriber, 3)] == ["1", "3", "5"]
    assert texts(drain(channel, queue)) == ["1", "4", "5"]


def test_one_full_queue_keeps_the_whole_group_from_everybody(client, channel):
    queue = declare_queue(channel, arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
    channel.queue_bind(queue, "amq.topic", "jobs")
    subscriber = listen(client, subscribe=["news"])

    with pytest.raises(ResponseError, match="length limit"):
        client.pipeline().publish("news", "1").publish("jobs", "2").publish("jobs", "3").execute()
    assert client.pipeline().publish("news", "4").publish("jobs", "5").execute() == [1, 1]
    assert hear(subscriber, 1) == [("message", "news", "4")]
    assert texts(drain(channel, queue)) == ["5"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["SET", "a", "1"], "message broker"), (["PING"], "'ping' is not PUBLISH")],
)
def test_any_other_command_spoils_the_group(client, channel, words, complaint):
    queue = bound_queue(channel, "amq.topic", "a")

    with pytest.raises(ResponseError, match=complaint):
        client.pipeline().publish("a", "1").execute_command(*words).publish("a", "2").execute()
    assert drain(channel, queue) == []


@pytest.mark.parametrize("ending", ["DISCARD", "RESET", "QUIT"])
def test_group_without_exec_is_never_published(broker, raw, channel, ending):
    queue = bound_queue(channel, "amq.topic", "a")
    raw.send("MULTI\r\nPUBLISH a never").expect(b"+OK\r\n+QUEUED\r\n")
    raw.send(f"{ending}\r\nQUIT").until_closed()

    with connect(broker) as client:
        wait_until(lambda: len(client.client_list()) == 1, "the other client is gone")
        client.publish("a", "later")
    assert texts(drain(channel, queue)) == ["later"]


def test_group_past_a_limit_names_the_setting(new_broker):
    broker = new_broker(max_transaction_entries=2).start()
    with connect(broker) as client:
        with pytest.raises(ResponseError, match="max_transaction_entries"):
            client.pipeline().publish("a", "1").publish("a", "2").publish("a", "3").execute()

        assert client.pipeline().publish("a", "1").publish("a", "2").execute() == [0, 0]


def test_answered_group_survives_a_kill(broker, raw):
    with confirming_channel(broker.url) as channel:
        queue = declare_queue(channel)
        channel.queue_bind(queue, "amq.topic", "a")
    raw.send("MULTI\r\nPUBLISH a 1\r\nPUBLISH a 2\r\nEXEC")
    raw.expect(b"+OK\r\n+QUEUED\r\n+QUEUED\r\n" + array(1, 1))
    broker.kill()

    with confirming_channel(broker.start().url) as channel:
        assert texts(drain(channel, queue)) == ["1", "2"]
