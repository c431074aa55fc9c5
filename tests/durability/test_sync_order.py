"""The system calls show that a confirm follows the sync of its message.

`kill -9` leaves the page cache intact, so it cannot show this.
"""

import contextlib
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pika.spec import Basic, Connection, Tx

from support import strace, wire
from support.client import Consumer, confirming_channel, declare_queue
from support.features import declare_with, encoded_properties, store, transactional
from support.raw import Confirms, RawClient
from support.waiting import PATIENCE_SECONDS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="strace needs Linux")

QUEUE = "orders"
MESSAGES_EACH = 200
ROUNDS = 30
# Publishes in flight on each connection. Its channel number tells a connection apart in the log.
WINDOWS = {1: 1, 2: 7, 3: 50}


def publish_marked(url, channel, window):
    with RawClient(url, channel=channel) as client:
        client.log_in().select_confirms()
        confirms = Confirms()
        for tag in range(1, MESSAGES_EACH + 1):
            body = strace.marked_body(channel, tag)
            client.publish(QUEUE, body, properties=wire.PERSISTENT_PROPERTIES)
            confirms.await_count(client, tag - window + 1)
        confirms.await_count(client, MESSAGES_EACH)


def test_every_confirm_and_delivery_follows_the_sync_of_its_message(new_broker, tmp_path):
    log = tmp_path / "strace.log"
    # Slow syncs give a confirm that does not wait every chance to overtake one.
    broker = new_broker().start(wrapper=strace.command(log, "delay_enter=3ms"))
    messages = {(channel, tag + 1) for channel in WINDOWS for tag in range(MESSAGES_EACH)}
    with RawClient(broker.url) as consumer, ThreadPoolExecutor(len(WINDOWS)) as pool:
        consumer.log_in().declare(QUEUE)
        consumer.consume(QUEUE)
        publishers = [pool.submit(publish_marked, broker.url, *each) for each in WINDOWS.items()]
        for _ in messages:
            consumer.send(Basic.Ack(consumer.read_delivery()[0].delivery_tag))
        for publisher in publishers:
            publisher.result()
    broker.stop()

    calls = strace.calls_of(broker, log)
    durable = strace.durable_times(calls)
    for times in (strace.confirm_times(calls), strace.delivery_times(calls)):
        assert set(times) == messages
        assert strace.too_early(times, durable) == []


@pytest.fixture
def traced(new_broker, tmp_path):
    """A broker with slow syncs, and a function that stops it and returns its calls."""
    log = tmp_path / "strace.log"
    broker = new_broker().start(wrapper=strace.command(log, "delay_enter=3ms"))

    def stop():
        broker.stop()
        return strace.calls_of(broker, log)

    return broker.url, stop


def test_commit_and_its_deliveries_follow_the_sync_of_its_messages(traced):
    url, stop = traced
    with confirming_channel(url) as channel:
        queues = [declare_queue(channel) for _ in range(3)]
        consumers = [Consumer(channel, queue) for queue in queues]
        tx = transactional(channel.connection)
        for commit in range(ROUNDS):
            for index, queue in enumerate(queues):
                store(tx, queue, strace.marked_body(index, commit))
            tx.tx_commit()
        for consumer in consumers:
            consumer.take(ROUNDS)

    calls = stop()
    commits = enumerate(strace.method_times(calls, Tx.CommitOk))
    answered = {(index, commit): time for commit, time in commits for index in range(3)}
    for times in (answered, strace.delivery_times(calls)):
        assert len(times) == 3 * ROUNDS
        assert strace.too_early(times, strace.durable_times(calls)) == []


def test_commit_of_acknowledgements_alone_follows_a_sync(traced):
    url, stop = traced
    with confirming_channel(url) as channel:
        queue = declare_queue(channel)
        store(channel, queue, *["job"] * ROUNDS)
        tx = transactional(channel.connection)
        for message in Consumer(tx, queue).take(ROUNDS):
            tx.basic_ack(message.tag)
            tx.tx_commit()

    calls = stop()
    gaps = itertools.pairwise(strace.method_times(calls, Tx.CommitOk))
    assert [strace.has_synced_write(calls, *gap) for gap in gaps] == [True] * (ROUNDS - 1)


@pytest.mark.parametrize("requeue", [True, False], ids=["delivery-count", "dead-letter"])
def test_rejected_message_comes_again_only_after_a_sync(traced, requeue):
    url, stop = traced
    with confirming_channel(url) as channel:
        declare_with(channel, QUEUE, delivery_limit=ROUNDS, dead_letter_exchange="")
        store(channel, QUEUE, "job")
        consumer = Consumer(channel, QUEUE)
        for _ in range(ROUNDS):
            channel.basic_reject(consumer.next().tag, requeue=requeue)
        consumer.next()

    calls = stop()
    gaps = itertools.pairwise(strace.method_times(calls, Basic.Deliver))
    assert [strace.has_synced_write(calls, *gap) for gap in gaps] == [True] * ROUNDS


def test_repeat_is_confirmed_only_after_the_sync_of_the_first(traced):
    url, stop = traced
    with RawClient(url, channel=1) as first, RawClient(url, channel=2) as second:
        for client in (first, second):
            client.log_in().declare(QUEUE)
            client.select_confirms()
        for tag in range(1, ROUNDS + 1):
            # Whichever is stored stands for both.
            body = strace.marked_body(1, tag) + strace.marked_body(2, tag)
            properties = encoded_properties(dedup=tag, delivery_mode=2)
            for client in (first, second):
                client.publish(QUEUE, body, properties=properties)
            for client in (first, second):
                client.expect(Basic.Ack)

    calls = stop()
    confirmed = strace.confirm_times(calls)
    assert len(confirmed) == 2 * ROUNDS
    assert strace.too_early(confirmed, strace.durable_times(calls)) == []


def test_failed_sync_confirms_nothing_and_ends_the_process(new_broker, tmp_path):
    log = tmp_path / "strace.log"
    broker = new_broker().start(wrapper=strace.command(log, "error=EIO:when=50"))
    with RawClient(broker.url) as client, contextlib.suppress(ConnectionError):
        client.log_in().declare(QUEUE)
        client.select_confirms()
        for tag in range(1, MESSAGES_EACH):
            client.publish(QUEUE, strace.marked_body(1, tag), properties=wire.PERSISTENT_PROPERTIES)
            if not isinstance(client.read_method(), Basic.Ack):
                break

    assert broker.process.wait(PATIENCE_SECONDS) != 0
    assert "Input/output error" in broker.stderr
    calls = strace.calls_of(broker, log)
    confirmed = strace.confirm_times(calls)
    assert confirmed
    assert strace.too_early(confirmed, strace.durable_times(calls)) == []


def logged(name, path, data=None):
    """The start of a call as strace logs it."""

    def escaped(data):
        return "".join(f"\\x{byte:02x}" for byte in data)

    buffer = f', "{escaped(data)}", {len(data)}' if data else ""
    return f"{name}(3<{escaped(path)}>{buffer}"


REPLIES = wire.method_frame(0, Connection.Start()) + wire.method_frame(1, Basic.Ack(1, True))
MARK = strace.marked_body(1, 1)
STEPS = {
    "write": f"1 {logged('pwrite64', b'/journal', MARK)}, 0) = {len(MARK)}",
    "sync-begins": f"2 {logged('fdatasync', b'/journal')} <unfinished ...>",
    "other-sync-begins": f"2 {logged('fdatasync', b'/other')} <unfinished ...>",
    "sync-ends": "2 <... fdatasync resumed>) = 0",
    "sync-fails": "2 <... fdatasync resumed>) = -1 EIO (Input/output error)",
    "confirm": f"3 {logged('write', b'socket:[1]', REPLIES)}) = {len(REPLIES)}",
}


@pytest.mark.parametrize(
    ("story", "safe"),
    [
        ("write sync-begins sync-ends confirm", True),
        ("write confirm", False),
        ("write sync-begins confirm sync-ends", False),
        ("sync-begins write sync-ends confirm", False),
        ("write other-sync-begins sync-ends confirm", False),
        ("write sync-begins sync-fails sync-begins sync-ends confirm", False),
    ],
)
def test_log_reader_tells_a_safe_confirm_from_an_early_one(story, safe):
    calls = strace.parse("\n".join(STEPS[step] for step in story.split()))
    confirmed = strace.confirm_times(calls)

    assert list(confirmed) == [(1, 1)]
    assert strace.too_early(confirmed, strace.durable_times(calls)) == ([] if safe else [(1, 1)])
