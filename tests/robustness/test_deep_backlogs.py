"""Features work on backlogs many times the memory budget, and leave them on disk."""

import contextlib
import math

import pytest
from pika.spec import Basic, Queue, Tx

from support import KIB, MIB, wire
from support.client import get, waiting_count
from support.features import (
    HOUR,
    await_status,
    consumer_with,
    encoded_properties,
    publish,
    queue_and_dead_letters,
    queue_with,
)
from support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("growth_mib", "bystander")

BODY_BYTES = 8 * KIB
DEPTH = 128 * MIB // BODY_BYTES
ALLOWANCE_MIB = 64


@pytest.fixture
def broker(new_broker):
    return new_broker(memory_budget_bytes="8MiB").start()


@pytest.fixture(params=[1, 2], ids=["transient", "persistent"])
def flood(request, raw):
    """Publishes numbered messages, and returns once the broker has seen them all."""

    def flood(queue, numbers=range(DEPTH), **options):
        properties = encoded_properties(delivery_mode=request.param, **options)
        for number in numbers:
            raw.publish(queue, body(number), properties=properties)
        raw.call(Queue.Declare(queue=queue, passive=True), Queue.DeclareOk)

    return flood


def body(number):
    return number.to_bytes(8) * (BODY_BYTES // 8)


def assert_reads(client, numbers):
    for number in numbers:
        client.read_frame()
        if client.read_content().body != body(number):
            pytest.fail(f"message {number} is damaged or out of place")


def assert_holds(client, queue, numbers):
    client.consume(queue, auto_ack=True)
    assert_reads(client, numbers)


def test_stuck_group_blocks_only_itself(growth_mib, raw, channel, queue, flood):
    publish(channel, queue, "stuck", group="a")
    stuck = get(channel, queue)
    flood(queue, group="a")
    flood(queue, [DEPTH], group="b")
    assert_holds(raw, queue, [DEPTH])

    channel.basic_ack(stuck.tag)
    assert_reads(raw, range(DEPTH))
    assert growth_mib() < ALLOWANCE_MIB


def test_get_looks_past_a_stuck_group(connection, channel, queue, flood):
    flood(queue, range(DEPTH // 4), group="a")
    flood(queue, [DEPTH], group="b")
    get(connection.channel(), queue)

    assert get(channel, queue).body == body(DEPTH)


def test_selector_finds_the_last_and_leaves_the_rest(growth_mib, raw, channel, queue, flood):
    flood(queue, correlation_id="hay")
    flood(queue, [DEPTH], correlation_id="needle")

    finder = consumer_with(channel, queue, selector="JMSCorrelationID = 'needle'")
    assert finder.next().body == body(DEPTH)
    assert_holds(raw, queue, range(DEPTH))
    assert growth_mib() < ALLOWANCE_MIB


def test_browser_reads_everything(growth_mib, raw, channel, queue, flood):
    flood(queue)
    raw.call(Basic.Consume(queue=queue, no_ack=True, arguments={"x-browse": True}), Basic.ConsumeOk)

    assert_reads(raw, range(DEPTH))
    raw.expect(Basic.Cancel)
    await_status(channel, queue, ready=DEPTH, waiting_bytes=DEPTH * BODY_BYTES)
    assert growth_mib() < ALLOWANCE_MIB


def test_open_transaction_waits_on_disk(growth_mib, bystander, raw, channel, queue, flood):
    raw.call(Tx.Select(), Tx.SelectOk)
    flood(queue)
    bystander()
    assert waiting_count(channel, queue) == 0

    raw.call(Tx.Commit(), Tx.CommitOk)
    assert_holds(raw, queue, range(DEPTH))
    assert growth_mib() < ALLOWANCE_MIB


def test_large_transaction_rolls_back_and_gives_up_its_files(broker, raw, queue, flood):
    def stored_bytes():
        with contextlib.suppress(FileNotFoundError):
            return sum(path.stat().st_size for path in broker.data_dir.rglob("*"))
        return math.inf

    raw.call(Tx.Select(), Tx.SelectOk)
    for _ in range(2):
        flood(queue)
        raw.call(Tx.Rollback(), Tx.RollbackOk)
    flood(queue, [DEPTH])
    raw.call(Tx.Commit(), Tx.CommitOk)

    assert_holds(raw, queue, [DEPTH])
    wait_until(lambda: stored_bytes() < 160 * MIB, "the space is free")


def test_delayed_messages_wait_on_disk(growth_mib, raw, channel, queue, flood):
    flood(queue, range(DEPTH // 2), delay=HOUR)
    flood(queue, delay=500)

    assert_holds(raw, queue, range(DEPTH))
    await_status(channel, queue, waiting=DEPTH // 2, ready=0)
    assert growth_mib() < ALLOWANCE_MIB


def test_cold_messages_expire_behind_a_live_one(growth_mib, raw, channel, flood):
    queue, dead = queue_and_dead_letters(channel)
    flood(queue, [DEPTH])
    flood(queue, ttl=500)

    assert_holds(raw, dead, range(DEPTH))
    assert_holds(raw, queue, [DEPTH])
    assert growth_mib() < ALLOWANCE_MIB


def test_cold_messages_are_pushed_out(growth_mib, raw, channel, flood):
    half = DEPTH // 2
    queue, dead = queue_and_dead_letters(channel, max_length_bytes=half * BODY_BYTES)
    flood(queue)

    assert_holds(raw, dead, range(half))
    assert_holds(raw, queue, range(half, DEPTH))
    assert growth_mib() < ALLOWANCE_MIB


def test_cold_messages_go_by_priority(growth_mib, raw, channel, flood):
    queue = queue_with(channel, max_priority=3)
    for priority in range(4):
        flood(queue, range(priority, DEPTH, 4), priority=priority)

    assert_holds(raw, queue, sorted(range(DEPTH), key=lambda number: -(number % 4)))
    assert growth_mib() < ALLOWANCE_MIB


@pytest.mark.parametrize("method", [Queue.Purge, Queue.Delete], ids=["purge", "delete"])
def test_rejected_cold_messages_outlast_their_queue(raw, channel, flood, method):
    count = DEPTH // 4
    queue, dead = queue_and_dead_letters(channel)
    flood(queue, range(count))
    raw.call(Basic.Consume(queue=queue, consumer_tag="worker"), Basic.ConsumeOk)
    assert_reads(raw, range(count))
    raw.call(Basic.Cancel("worker"), Basic.CancelOk)
    nack = Basic.Nack(count, multiple=True, requeue=False)
    raw.write(wire.method_frame(1, nack) + wire.method_frame(1, method(queue=queue)))

    assert raw.read_method().message_count == 0
    assert_holds(raw, dead, range(count))


@pytest.mark.parametrize("name", ["x-group-id", "x-dedup-id", "x-delay"])
def test_many_small_messages_each_with_a_value_of_its_own(growth_mib, raw, channel, queue, name):
    count = 300_000
    method = wire.method_frame(raw.channel, Basic.Publish(routing_key=queue))

    def message(number):
        headers = wire.table({name.encode(): b"l" + (HOUR + number).to_bytes(8)})
        return method + wire.header_frame(raw.channel, 0, wire.headers_property(headers))

    for first in range(0, count, 1000):
        raw.write(b"".join(map(message, range(first, first + 1000))))

    await_status(channel, queue, waiting=count)
    assert growth_mib() < ALLOWANCE_MIB
