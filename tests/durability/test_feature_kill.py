"""Under rounds of `kill -9`, each message stays in exactly one place."""

import contextlib
import functools
import itertools
import random
import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from pika.spec import Basic, BasicProperties, Tx

from support import KIB, MIB, wire
from support.client import connect, queue_exists
from support.features import (
    await_status,
    collect,
    dead_letters_to,
    deaths,
    declare_with,
    encoded_properties,
    header,
    queue_and_dead_letters,
    queue_with,
    status,
    store,
)
from support.raw import Confirms, RawClient
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

RING = ["first", "second", "third"]
AUDITS = ["audit", "audit-copy"]
# A token's number, and how often it has moved.
TOKEN = struct.Struct(">II")


@pytest.fixture
def crash(broker, pytestconfig):
    """Kills the broker under these jobs again and again, and returns a channel to what is left.

    A job gets a client, and yields at each step. A round ends after up to `steps` of them.
    """

    def run(job, client, progress):
        with contextlib.suppress(ConnectionError):
            for _ in job(client):
                progress.append(job)

    def one_round(jobs, steps):
        progress = []
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(RawClient(broker.url)).log_in() for _ in jobs]
            pool = stack.enter_context(ThreadPoolExecutor(len(jobs)))
            stack.callback(broker.kill)
            workers = [
                pool.submit(run, *each, progress) for each in zip(jobs, clients, strict=True)
            ]
            wait_until(
                lambda: len(progress) >= steps or any(worker.done() for worker in workers),
                f"{steps} more steps are taken",
            )
            ended_early = any(worker.done() for worker in workers)
        for worker in workers:
            worker.result()
        assert not ended_early, "the broker dropped a connection before it was killed"

    def crash(jobs, *, steps, share=0.15):
        for seed in range(max(1, int(pytestconfig.getoption("kill_rounds") * share))):
            one_round(jobs, random.Random(seed).randint(1, steps))
            broker.start()
        connections.append(connect(broker.url))
        return connections[-1].channel()

    connections = []
    yield crash
    if broker.running:
        broker.stop(*connections)
        assert broker.check().returncode == 0


def read_all(url, queue):
    with RawClient(url) as client:
        count = client.log_in().declare(queue).message_count
        client.consume(queue, auto_ack=True)
        return [client.read_delivery()[1] for _ in range(count)]


def move_tokens(index, batch, committed, client):
    """Each transaction moves a batch one queue on, and writes a receipt to both audit queues."""
    client.call(Tx.Select(), Tx.SelectOk)
    client.consume(RING[index], prefetch=batch)
    held, receipt = [], None
    while True:
        if isinstance(method := client.read_method(), Tx.CommitOk):
            committed.add(receipt)
            receipt = None
        else:
            assert isinstance(method, Basic.Deliver), method
            held.append((method.delivery_tag, client.read_content().body))
        if len(held) == batch and receipt is None:
            receipt = b"".join(body[: TOKEN.size] for _, body in held)
            client.publish(AUDITS[0], receipt, properties=wire.PERSISTENT_PROPERTIES)
            for tag, body in held:
                number, moves = TOKEN.unpack_from(body)
                moved = TOKEN.pack(number, moves + 1) + body[TOKEN.size :]
                target = RING[(index + 1) % len(RING)]
                client.publish(target, moved, properties=wire.PERSISTENT_PROPERTIES)
                client.send(Basic.Ack(tag))
            client.publish(AUDITS[1], receipt, properties=wire.PERSISTENT_PROPERTIES)
            client.send(Tx.Commit())
            held.clear()
            yield


@pytest.mark.parametrize(
    ("sizes", "steps", "share"),
    [([0, 10, 700, 5 * KIB], 200, 0.25), ([10, 3 * MIB, *[600 * KIB] * 10], 7, 0.1)],
    ids=["small", "9-mib"],
)
def test_transactions_are_whole_or_absent(broker, channel, crash, sizes, steps, share):
    batch = len(sizes)
    padding = [random.Random(seed).randbytes(size) for seed, size in enumerate(sizes * len(RING))]
    for queue in RING + AUDITS:
        declare_with(channel, queue)
    for number, pad in enumerate(padding):
        store(channel, RING[number // batch], TOKEN.pack(number, 0) + pad)
    committed = set()
    jobs = [functools.partial(move_tokens, index, batch, committed) for index in range(len(RING))]
    channel = crash(jobs, steps=steps, share=share)

    receipts, copies = (read_all(broker.url, audit) for audit in AUDITS)
    assert sorted(receipts) == sorted(copies), "half a transaction took effect"
    assert committed <= set(receipts)
    numbers, moves_made = [], []
    for index, queue in enumerate(RING):
        for body in read_all(broker.url, queue):
            number, moves = TOKEN.unpack_from(body)
            assert (number // batch + moves) % len(RING) == index
            assert body.endswith(padding[number])
            numbers.append(number)
            moves_made += [(number, move) for move in range(moves)]
    assert sorted(numbers) == list(range(len(padding)))
    assert sorted(TOKEN.iter_unpack(b"".join(receipts))) == sorted(moves_made)
    assert sum(status(channel, queue)["entered"] for queue in RING) == len(numbers + moves_made)
    assert receipts == copies, "two queues disagree on the order of the commits"


def test_dead_letters_that_go_round_are_neither_lost_nor_doubled(broker, channel, crash):
    declare_with(channel, "work", dead_letter_exchange="amq.fanout")
    declare_with(channel, "wait", message_ttl=2, **dead_letters_to("work"))
    declare_with(channel, "audit", max_length=0)
    for queue in ("wait", "audit"):
        channel.queue_bind(queue, "amq.fanout")
    bodies = [number.to_bytes(2) * (MIB if number == 0 else number) for number in range(100)]
    store(channel, "work", *bodies)

    def reject_all(client):
        client.consume("work", prefetch=20)
        while True:
            client.send(Basic.Reject(client.read_delivery()[0].delivery_tag, requeue=False))
            yield

    channel = crash([reject_all] * 2, steps=600)

    await_status(channel, "wait", waiting=0)
    letters = collect(channel, "work", len(bodies))
    assert sorted(each.body for each in letters) == bodies
    counts = Counter()
    for letter in filter(lambda each: header(each, "x-death"), letters):
        counts.update({queue: count for queue, _, count in deaths(letter)})
    assert counts["work"] == counts["wait"] == status(channel, "audit")["entered"] > 0
    assert not queue_exists(channel.connection, "DLQ")


class Publisher:
    """Publishes numbers, 50 at a time."""

    def __init__(self, queue, options_of, *, resend=False):
        self.confirmed = set()
        self._queue = queue
        self._options_of = options_of
        self._resend = resend
        self._next = 0

    def __call__(self, client):
        client.select_confirms()
        confirms = Confirms()
        for sent_count in itertools.count(50, 50):
            numbers = range(self._next, self._next + 50)
            if not self._resend:
                self._next = numbers.stop
            for number in numbers:
                properties = encoded_properties(delivery_mode=2, **self._options_of(number))
                client.publish(self._queue, number.to_bytes(8), properties=properties)
            yield
            confirms.await_count(client, sent_count)
            self.confirmed.update(numbers)
            self._next = numbers.stop


def read_numbers(url, *queues):
    return [int.from_bytes(body) for queue in queues for body in read_all(url, queue)]


def test_messages_that_fall_due_expire_or_are_pushed_out_end_in_one_place(broker, channel, crash):
    queue, dead = queue_and_dead_letters(channel, max_length=100, message_ttl=5)
    publisher = Publisher(queue, lambda number: {"delay": number % 4 * 3})
    channel = crash([publisher], steps=15)

    await_status(channel, queue, waiting=0)
    numbers = read_numbers(broker.url, dead)
    assert len(numbers) == len(set(numbers)) == status(channel, queue)["entered"]
    assert publisher.confirmed <= set(numbers)


def test_resending_under_duplicate_ids_stores_each_message_once(broker, queue, crash):
    publisher = Publisher(queue, lambda number: {"dedup": number}, resend=True)
    crash([publisher], steps=15)

    numbers = read_numbers(broker.url, queue)
    assert numbers == list(range(len(numbers)))
    assert publisher.confirmed <= set(numbers)


def test_delivery_count_never_falls_back(channel, crash):
    queue = queue_with(channel, delivery_limit=1_000_000)
    store(channel, queue, *map(str, range(20)))
    seen = {}

    def requeue_all(client):
        client.consume(queue)
        while True:
            tag = client.expect(Basic.Deliver).delivery_tag
            properties, body = client.read_content()
            count = (BasicProperties().decode(properties).headers or {}).get("x-delivery-count", 0)
            assert count - seen.get(body, 0) in {0, 1}
            seen[body] = count
            client.send(Basic.Reject(tag, requeue=True))
            yield

    crash([requeue_all], steps=300)

    assert any(seen.values())
