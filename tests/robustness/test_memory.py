"""Backlogs, slow clients and crowds each add less than 256 MiB."""

import contextlib
import resource

import pytest
from pika.spec import Basic, Channel, Queue

from support import GIB, KIB, MIB, wire
from support.raw import Confirms, RawClient

pytestmark = pytest.mark.timeout(300)

ALLOWANCE_MIB = 256
CROWD = 5000
BODY_BYTES = KIB


def body(number):
    return number.to_bytes(8) * (BODY_BYTES // 8)


def flood(client, queue, count, properties=wire.NO_PROPERTIES):
    """Publishes as fast as the socket takes it, and returns once all of it is in the queue."""
    publish = wire.method_frame(client.channel, Basic.Publish(routing_key=queue))
    prefix = publish + wire.header_frame(client.channel, BODY_BYTES, properties)
    for first in range(0, count - 1, 1000):
        numbers = range(first, min(first + 1000, count - 1))
        client.write(b"".join(prefix + wire.frame(wire.BODY, 1, body(each)) for each in numbers))
    client.select_confirms()
    client.publish(queue, body(count - 1), properties=properties)
    client.expect(Basic.Ack)


def assert_reads_in_order(client, count):
    for number in range(count):
        client.read_frame()
        if client.read_content().body != body(number):
            pytest.fail(f"message {number} is damaged or out of place")


@pytest.mark.parametrize(
    ("total_bytes", "properties"),
    [(GIB, wire.NO_PROPERTIES), (512 * MIB, wire.PERSISTENT_PROPERTIES)],
    ids=["1-gib-transient", "512-mib-persistent"],
)
def test_backlog_with_no_consumer(growth_mib, bystander, raw, total_bytes, properties):
    count = total_bytes // BODY_BYTES
    raw.declare("backlog")
    flood(raw, "backlog", count, properties)
    bystander()
    assert raw.declare("backlog").message_count == count

    raw.consume("backlog", auto_ack=True)
    assert_reads_in_order(raw, count)
    assert growth_mib() < ALLOWANCE_MIB


@pytest.mark.parametrize("auto_ack", [True, False], ids=["auto-ack", "manual-ack"])
def test_consumer_that_never_reads(growth_mib, bystander, url, raw, auto_ack):
    count = 512 * MIB // BODY_BYTES
    raw.declare("backlog")
    with RawClient(url) as deaf:
        deaf.log_in().consume("backlog", auto_ack=auto_ack)
        flood(raw, "backlog", count)
        bystander()

        assert growth_mib() < ALLOWANCE_MIB
        assert_reads_in_order(deaf, count // 10)


def test_consumer_that_reads_and_never_acknowledges(growth_mib, raw):
    count = 512 * MIB // BODY_BYTES
    raw.declare("backlog")
    flood(raw, "backlog", count)
    raw.consume("backlog")
    assert_reads_in_order(raw, count)

    assert growth_mib() < ALLOWANCE_MIB


def test_5000_connections(growth_mib, bystander, url):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < CROWD + 100:
        pytest.skip("the open-file limit is too low")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(RawClient(url)).log_in() for _ in range(CROWD)]
        clients[0].declare("shared")
        for client in clients:
            client.consume("shared", prefetch=1)
        for client in clients:
            client.publish("shared", body(0))
        assert all(client.read_delivery()[1] == body(0) for client in clients)
        bystander()

        assert growth_mib() < ALLOWANCE_MIB


def test_5000_queues(growth_mib, bystander, raw):
    queues = [f"queue-{number}" for number in range(CROWD)]
    for queue in queues:
        raw.declare(queue)
    raw.select_confirms()
    for number, queue in enumerate(queues):
        raw.publish(queue, body(number), properties=wire.PERSISTENT_PROPERTIES)
    Confirms().await_count(raw, CROWD)
    bystander()

    for number, queue in enumerate(queues):
        raw.call(Basic.Get(queue=queue, no_ack=True), Basic.GetOk)
        assert raw.read_content().body == body(number)
    raw.call(Channel.Close(200, "done", 0, 0), Channel.CloseOk)
    assert growth_mib() < ALLOWANCE_MIB


@pytest.mark.parametrize(
    "properties", [wire.NO_PROPERTIES, wire.PERSISTENT_PROPERTIES], ids=["transient", "persistent"]
)
def test_small_messages_fanned_out_to_5000_queues(growth_mib, bystander, raw, properties):
    count = 3000
    for number in range(CROWD):
        queue = raw.declare(f"queue-{number}").queue
        raw.call(Queue.Bind(queue=queue, exchange="amq.fanout"), Queue.BindOk)
    raw.select_confirms()
    bodies = (number.to_bytes(8) for number in range(count))
    raw.publish("", *bodies, exchange="amq.fanout", properties=properties)
    bystander()
    Confirms().await_count(raw, count)

    raw.consume("queue-4999", auto_ack=True)
    assert [int.from_bytes(raw.read_delivery()[1]) for _ in range(count)] == list(range(count))
    assert growth_mib() < ALLOWANCE_MIB
