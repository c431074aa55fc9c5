"""Units of work."""

import pytest

from support.client import unique
from support.mqi.calls import MQ, fails

GET, PUT = MQ.GMO_SYNCPOINT, MQ.PMO_SYNCPOINT


@pytest.fixture
def queues(mq, new_queue):
    """Two with a message taken from each, and a third with two put, none of it committed."""
    first, second, target = new_queue(), new_queue(), new_queue()
    first.put_each("a", "stays")
    second.put("b", CorrelId=b"id")
    target.put(first.get(GET).text, PUT)
    mq.put_once(target.name, second.get(GET, CorrelId=b"id").text, PUT)
    return [queue.name for queue in (first, second, target)]


def contents(connection, names):
    return [connection.open(name).texts(MQ.GMO_BROWSE_NEXT) for name in names]


def test_a_commit_covers_every_queue(mq, connect, queues):
    assert contents(connect(), queues) == [["stays"], [], []]
    mq.commit()

    assert contents(connect(), queues) == [["stays"], [], ["a", "b"]]


def test_a_backout_covers_every_queue(mq, connect, queues):
    mq.back_out()
    mq.commit()

    assert contents(connect(), queues) == [["a", "stays"], ["b"], []]


def test_a_disconnect_commits(mq, connect, queues):
    mq.disconnect()

    assert contents(connect(), queues) == [["stays"], [], ["a", "b"]]


def test_each_backout_is_counted_and_keeps_the_order(mq, queue):
    queue.put_each("one", "two", "untouched")
    for count in range(3):
        got = [queue.get(GET) for _ in range(2)]
        assert [(it.text, it.md.BackoutCount) for it in got] == [("one", count), ("two", count)]
        mq.back_out()

    assert [queue.get().md.BackoutCount for _ in range(3)] == [3, 3, 0]


def test_what_is_outside_the_unit_is_not_undone(mq, queue):
    queue.put("transient", Persistence=MQ.PER_NOT_PERSISTENT)
    queue.put_each("persistent", "taken")
    queue.get(MQ.GMO_SYNCPOINT_IF_PERSISTENT)
    queue.get(MQ.GMO_SYNCPOINT_IF_PERSISTENT)
    queue.get(MQ.GMO_NO_SYNCPOINT)
    queue.put("put", MQ.PMO_NO_SYNCPOINT)
    mq.back_out()

    assert queue.texts() == ["persistent", "put"]


@pytest.mark.parametrize(("end", "left"), [("commit", ["new"]), ("back_out", ["a", "b", "c"])])
def test_the_unit_outlasts_its_handles(mq, queue, end, left):
    for text in "abc":
        queue.put(text, CorrelId=text)
    handle = mq.open(queue.name)
    handle.get(GET, CorrelId="c")
    handle.get(GET, CorrelId="b")
    handle.get(GET)
    handle.put("new", PUT)
    handle.close()
    assert queue.texts() == []

    getattr(mq, end)()
    assert queue.texts() == left
    assert queue.inquire(MQ.IA_OPEN_INPUT_COUNT) == [1]


def test_a_full_queue_refuses_a_put(new_queue):
    queue = new_queue(max_length=1, overflow="reject-publish")
    queue.put("fits")

    with fails(MQ.RC_Q_FULL):
        queue.put("refused")
    assert queue.texts() == ["fits"]
    queue.put("fits again")


@pytest.mark.parametrize("limit", [{"max_length": 3}, {"max_length_bytes": 3}], ids=str)
def test_a_full_queue_refuses_a_put_in_a_unit_which_goes_on(mq, queue, new_queue, limit):
    small = new_queue(**limit, overflow="reject-publish")
    queue.put("job")
    small.put("a")
    queue.get(GET)
    small.put("b", PUT)
    mq.put_once(small.name, "c", PUT)

    with fails(MQ.RC_Q_FULL):
        small.put("d", PUT)
    assert small.get(GET).text == "a"
    small.put("e", PUT)
    mq.commit()
    assert (queue.texts(), small.texts()) == ([], ["b", "c", "e"])


def test_a_unit_goes_on_after_any_other_refusal(mq, queue, new_queue, channel):
    transient = mq.open(channel.queue_declare(unique("transient")).method.queue)
    deleted = new_queue()
    channel.queue_delete(deleted.name)
    queue.put("before", PUT)

    for target, reason in [(transient, MQ.RC_PERSISTENT_NOT_ALLOWED), (deleted, MQ.RC_Q_DELETED)]:
        with fails(reason):
            target.put("refused", PUT)
    queue.put("after", PUT)
    mq.commit()
    assert (queue.texts(), transient.texts()) == (["before", "after"], [])


def test_a_queue_that_fills_before_the_commit_backs_the_whole_unit_out(mq, queue, new_queue):
    full = new_queue(max_length=1, overflow="reject-publish")
    queue.put("job")
    full.put(queue.get(GET).text, PUT)
    full.put("sooner")

    with fails(MQ.RC_BACKED_OUT, "length limit"):
        mq.commit()
    assert queue.get().md.BackoutCount == 1
    full.get()
    full.put("too much", PUT)
    full.put("sooner")
    mq.disconnect(warning=MQ.RC_BACKED_OUT)


@pytest.mark.parametrize("deleted", [0, 1], ids=["source", "target"])
def test_a_deleted_queue_backs_the_whole_unit_out(mq, new_queue, channel, deleted):
    source, target, other = queues = [new_queue() for _ in range(3)]
    source.put("job")
    target.put(source.get(GET).text, PUT)
    other.put("receipt", PUT)
    channel.queue_delete(queues[deleted].name)
    with fails(MQ.RC_Q_DELETED):
        queues[deleted].get(wait=MQ.WI_UNLIMITED)

    with fails(MQ.RC_BACKED_OUT):
        mq.commit()
    assert other.depth() == 0


def test_a_reply_to_a_requester_that_has_gone_does_not_undo_the_work(mq, connect, queue):
    replies = connect().open("SYSTEM.DEFAULT.MODEL.QUEUE")
    queue.put("request")
    mq.put_once(replies.name, queue.get(GET).text, PUT)
    replies.close()

    mq.commit()
    assert queue.depth() == 0
