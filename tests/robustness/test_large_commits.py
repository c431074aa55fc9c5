"""A commit of many MiB takes a while, and is still one step for everybody else."""

import contextlib
import itertools

import pytest
from pika.spec import Basic, Channel, Tx

from support import KIB
from support.client import declare_queue, drain, waiting_count
from support.features import await_status, encoded_properties, queue_with, status, store
from support.raw import RawClient
from support.waiting import wait_until

COUNT = 200
BODY_BYTES = 100 * KIB


@pytest.fixture
def broker(new_broker):
    return new_broker(memory_budget_bytes="8MiB").start()


@pytest.fixture(params=[1, 2], ids=["transient", "persistent"])
def begin(request, url):
    """Returns a client whose open transaction has sent its letter to each of these queues."""

    def begin(letter, queues, *, dedup=False):
        client = clients.enter_context(RawClient(url)).log_in()
        client.call(Tx.Select(), Tx.SelectOk)
        for queue in queues:
            for number in range(COUNT):
                options = {"delivery_mode": request.param, "dedup": number if dedup else None}
                client.publish(queue, letter * BODY_BYTES, properties=encoded_properties(**options))
        client.call(Basic.Qos(), Basic.QosOk)
        return client

    with contextlib.ExitStack() as clients:
        yield begin


def commit_together(*clients):
    for client in clients:
        client.send(Tx.Commit())
    return [client.read_method() for client in clients]


def runs(channel, queue):
    letters = (chr(message.body[0]) for message in drain(channel, queue))
    return [(letter, len(list(run))) for letter, run in itertools.groupby(letters)]


def test_two_commits_are_in_the_same_order_in_every_queue(channel, begin):
    queues = [declare_queue(channel) for _ in range(2)]
    commit_together(begin(b"a", queues), begin(b"b", reversed(queues)))

    first, second = (runs(channel, queue) for queue in queues)
    assert sorted(first) == [("a", COUNT), ("b", COUNT)]
    assert first == second


def test_nobody_sees_a_part_of_it(channel, queue, begin):
    begin(b"a", [queue]).send(Tx.Commit())

    assert wait_until(lambda: waiting_count(channel, queue), "it is seen") == COUNT


def test_only_one_of_two_commits_gets_the_last_room(channel, begin):
    queue = queue_with(channel, max_length=COUNT + 1, overflow="reject-publish")
    answers = commit_together(begin(b"a", [queue]), begin(b"b", [queue]))

    assert {type(answer) for answer in answers} == {Tx.CommitOk, Channel.Close}
    assert waiting_count(channel, queue) == COUNT


def test_only_one_of_two_commits_gets_each_duplicate_id(channel, queue, begin):
    commit_together(*(begin(letter, [queue], dedup=True) for letter in (b"a", b"b")))

    assert waiting_count(channel, queue) == COUNT


def test_next_transaction_stays_behind_it(channel, queue, begin):
    client = begin(b"a", [queue])
    client.send(Tx.Commit())
    client.publish(queue, b"b")
    client.call(Tx.Commit(), Tx.CommitOk)
    client.expect(Tx.CommitOk)

    assert runs(channel, queue) == [("a", COUNT), ("b", 1)]


def test_it_is_whole_or_absent_if_its_client_hangs_up_at_once(channel, queue, begin):
    target = declare_queue(channel)
    store(channel, queue, "job")
    client = begin(b"a", [target])
    client.consume(queue)
    client.send(Basic.Ack(client.read_delivery()[0].delivery_tag))
    client.send(Tx.Commit())
    client.hang_up()

    await_status(channel, queue, in_flight=0)
    committed = status(channel, queue)["acknowledged"]
    assert waiting_count(channel, target) == committed * COUNT


@pytest.mark.parametrize("remove", ["queue_purge", "queue_delete"])
def test_emptying_one_of_its_queues_takes_all_of_it_or_none(channel, queue, begin, remove):
    doomed = declare_queue(channel)
    client = begin(b"a", [doomed, queue])
    client.send(Tx.Commit())

    assert getattr(channel, remove)(doomed).method.message_count in {0, COUNT}
    client.expect(Tx.CommitOk)
    assert runs(channel, queue) == [("a", COUNT)]
