"""Consuming, getting, acknowledging, requeueing and cancelling."""

import pytest
from pika.spec import Basic, Channel

from support.client import (
    PERSISTENT,
    Consumer,
    declare_queue,
    drain,
    get,
    send,
    texts,
    texts_and_redelivered,
    waiting_count,
)
from support.raw import RawClient
from support.waiting import wait_until


@pytest.fixture(params=[None, PERSISTENT], ids=["transient", "persistent"])
def abcd(request, channel, queue):
    """A queue that holds a, b, c and d."""
    send(channel, queue, *"abcd", properties=request.param)
    return queue


def test_get_takes_the_oldest_message_and_counts_the_rest(channel, abcd):
    message = get(channel, abcd)

    assert (message.text, message.method.message_count) == ("a", 3)


def test_get_from_an_empty_queue_says_so(channel, queue):
    assert get(channel, queue) is None


def test_delivery_tags_count_up_across_gets_and_consumers_of_a_channel(connection, channel, abcd):
    elsewhere = get(connection.channel(), abcd)
    here = [get(channel, abcd), *Consumer(channel, abcd).take(2)]

    assert (elsewhere.tag, [message.tag for message in here]) == (1, [1, 2, 3])


def test_consumers_take_turns(channel, queue):
    consumers = [Consumer(channel, queue, auto_ack=True) for _ in range(3)]
    send(channel, queue, *"abcdefghi")

    assert sorted("".join(texts(each.take(3))) for each in consumers) == ["adg", "beh", "cfi"]


@pytest.mark.parametrize(
    ("tag", "multiple", "returning"),
    [(2, False, "acd"), (3, True, "d"), (0, True, "")],
    ids=["one", "up-to-a-tag", "everything"],
)
def test_only_unacknowledged_messages_return_when_the_channel_closes(
    raw, channel, abcd, tag, multiple, returning
):
    raw.consume(abcd)
    assert [raw.read_delivery()[1] for _ in range(4)] == [b"a", b"b", b"c", b"d"]
    raw.send(Basic.Ack(tag, multiple))
    raw.call(Channel.Close(200, "done", 0, 0), Channel.CloseOk)
    wait_until(lambda: waiting_count(channel, abcd) >= len(returning), "the messages are back")

    assert texts_and_redelivered(drain(channel, abcd)) == [(text, True) for text in returning]


def test_unacknowledged_messages_return_in_order_when_the_socket_drops(raw, channel, abcd):
    raw.consume(abcd, prefetch=2)
    assert [raw.read_delivery()[1] for _ in range(2)] == [b"a", b"b"]
    raw.hang_up()
    wait_until(lambda: waiting_count(channel, abcd) == 4, "the messages are back")

    expected = [("a", True), ("b", True), ("c", False), ("d", False)]
    assert texts_and_redelivered(drain(channel, abcd)) == expected


def test_automatically_acknowledged_messages_do_not_return(connection, channel, abcd):
    consumer = Consumer(connection.channel(), abcd, auto_ack=True)
    consumer.take(4)
    consumer.channel.close()

    assert drain(channel, abcd) == []


def test_requeued_messages_fall_back_into_their_places(channel, abcd):
    a, b, c = (get(channel, abcd) for _ in range(3))
    channel.basic_reject(c.tag, requeue=True)
    channel.basic_nack(a.tag, requeue=True)
    channel.basic_reject(b.tag, requeue=True)

    expected = [("a", True), ("b", True), ("c", True), ("d", False)]
    assert texts_and_redelivered(drain(channel, abcd)) == expected


def test_nack_requeues_everything_up_to_a_tag(channel, abcd):
    _, b, _ = (get(channel, abcd) for _ in range(3))
    channel.basic_nack(b.tag, multiple=True, requeue=True)

    assert texts(drain(channel, abcd)) == ["a", "b", "d"]


def test_reject_and_nack_without_requeue_discard(connection, channel, abcd):
    worker = connection.channel()
    _, b, c = (get(worker, abcd) for _ in range(3))
    worker.basic_reject(c.tag, requeue=False)
    worker.basic_nack(b.tag, multiple=True, requeue=False)
    worker.close()

    assert texts(drain(channel, abcd)) == ["d"]


def test_recover_delivers_unacknowledged_messages_again_under_new_tags(channel, abcd):
    consumer = Consumer(channel, abcd)
    channel.basic_ack(consumer.take(4)[1].tag)
    channel.basic_recover(requeue=True)

    again = consumer.take(3)
    assert texts_and_redelivered(again) == [("a", True), ("c", True), ("d", True)]
    assert [message.tag for message in again] == [5, 6, 7]


def test_one_acknowledgement_settles_messages_of_several_queues(connection, channel):
    queues = [declare_queue(channel) for _ in range(2)]
    for queue in queues:
        send(channel, queue, "settled", "kept", properties=PERSISTENT)
    worker = connection.channel()
    held = [get(worker, queue) for queue in queues]
    worker.basic_ack(held[-1].tag, multiple=True)
    worker.close()

    assert [texts(drain(channel, queue)) for queue in queues] == [["kept"], ["kept"]]


def test_cancelled_consumer_gets_no_more_but_may_still_acknowledge(raw, channel, queue):
    raw.call(Basic.Consume(queue=queue, consumer_tag="worker"), Basic.ConsumeOk)
    send(channel, queue, "before")
    deliver, _ = raw.read_delivery()
    assert raw.call(Basic.Cancel("worker"), Basic.CancelOk).consumer_tag == "worker"

    send(channel, queue, "after")
    raw.send(Basic.Ack(deliver.delivery_tag))
    raw.call(Channel.Close(200, "done", 0, 0), Channel.CloseOk)
    assert texts_and_redelivered(drain(channel, queue)) == [("after", False)]


def test_cancelling_an_unknown_consumer_succeeds(raw):
    assert raw.call(Basic.Cancel("nobody"), Basic.CancelOk).consumer_tag == "nobody"


def test_broker_names_consumers_that_bring_no_tag(raw, queue):
    tags = {raw.call(Basic.Consume(queue=queue), Basic.ConsumeOk).consumer_tag for _ in range(3)}

    assert len(tags) == 3
    assert all(tag.startswith("amq.ctag-") for tag in tags)


def test_consumer_is_told_when_its_queue_is_deleted(raw, channel, queue):
    raw.call(Basic.Consume(queue=queue, consumer_tag="worker"), Basic.ConsumeOk)
    channel.queue_delete(queue)

    assert raw.read_method() == Basic.Cancel("worker", nowait=True)


def test_client_without_the_capability_gets_no_cancel_notice(url, channel, queue):
    with RawClient(url) as old_client:
        old_client.log_in(capabilities={}).consume(queue)
        channel.queue_delete(queue)
        old_client.send(Basic.Qos())

        assert old_client.read_method() == Basic.QosOk()


def test_switching_flow_on_is_answered(channel):
    assert channel.flow(True) is True
