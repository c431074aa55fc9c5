"""What a row becomes, and when."""

import pytest

from outbox.database import all_that_came, await_running, channel_to, insert
from support import MIB
from support.client import bound_queue, declare_exchange, declare_queue, waiting_count
from support.features import await_message, consumer_with, header
from support.waiting import wait_until


def test_a_row_becomes_a_persistent_message(database, channel):
    exchange = declare_exchange(channel, "topic")
    queue = bound_queue(channel, exchange, "orders.*")
    headers = {"total": 42, "rush": True, "lines": ["a", {"b": 1.5}]}

    row = database.write("orders.new", b"\0\xff", exchange=exchange, key="zoë", headers=headers)

    message = await_message(channel, queue)
    properties = message.properties
    assert (message.body, properties.delivery_mode) == (b"\0\xff", 2)
    assert properties.message_id.startswith(f"{row}@")
    added = {"x-group-id": "zoë", "x-dedup-id": properties.message_id}
    assert properties.headers.items() >= (added | {"total": 42, "rush": True}).items()
    database.await_count(0)


def test_the_key_is_the_group(database, channel, connection, queue):
    database.write(queue, "a1", "a2", key="a")
    database.write(queue, "b1", key="b")

    first = consumer_with(channel, queue, prefetch=1)
    assert first.next().text == "a1"
    assert consumer_with(connection.channel(), queue).next().text == "b1"


def test_rows_leave_in_the_order_of_their_ids(database, channel, queue):
    database.run(
        "INSERT INTO waybill_outbox (routing_key, key, body) "
        "SELECT %s, n %% 7, n::text::bytea FROM generate_series(1, 5000) n",
        queue,
    )

    messages = consumer_with(channel, queue, auto_ack=True).take(5000)
    assert [int(it.body) for it in messages] == list(range(1, 5001))


def test_a_transaction_that_commits_late_is_not_skipped(database, channel, queue):
    with database.connect() as slow, database.connect() as undone:
        insert(slow, queue, "slow")
        insert(undone, queue, "undone")
        database.write(queue, "quick")
        assert all_that_came(database, channel, queue) == ["quick"]
        undone.rollback()

    assert all_that_came(database, channel, queue) == ["slow"]


@pytest.mark.parametrize(
    "restart",
    [
        "TRUNCATE waybill_outbox RESTART IDENTITY",
        "ALTER TABLE waybill_outbox ALTER id RESTART",
        "SELECT setval('waybill_outbox_id_seq', 1, false)",
        "DROP TABLE waybill_outbox",
    ],
)
def test_an_id_that_is_used_again_is_another_message(database, channel, queue, restart):
    database.run("ALTER TABLE waybill_outbox DROP created_at")
    database.write(queue, "same")
    database.await_count(0)

    database.run(restart)
    database.init()

    assert database.write(queue, "same") == 1
    assert all_that_came(database, channel, queue) == ["same", "same"]


def test_a_duplicate_id_of_the_rows_own_is_heeded(database, channel, queue):
    database.write(queue, "first", "again", headers={"x-dedup-id": "payment-7"})

    assert all_that_came(database, channel, queue) == ["first"]


def test_rows_without_an_exchange_go_to_that_of_the_settings(new_broker, database):
    database.init()
    broker = new_broker(outbox_url=database.url, outbox_exchange="amq.fanout").start()
    channel = channel_to(broker)
    bound, named = bound_queue(channel, "amq.fanout", ""), declare_queue(channel)

    database.write(named, "by default")
    database.write(named, "by name", exchange="")

    assert all_that_came(database, channel, bound) == ["by default"]
    assert all_that_came(database, channel, named) == ["by name"]


def test_writers_notify_only_a_relay_that_is_asleep(database, broker):
    def notifies():
        with database.connect() as writer:
            insert(writer, "anywhere", "x")
            writer.execute("DELETE FROM waybill_outbox; NOTIFY waybill_outbox, 'last'")
        heard = []
        while "last" not in heard:
            heard += [it.payload for it in listener.notifies(stop_after=1)]
        return heard == ["", "last"]

    with database.connect() as listener:
        listener.autocommit = True
        listener.execute("LISTEN waybill_outbox")
        wait_until(notifies, "a writer notifies")
        assert await_running(broker)["backlog"]["notified"]

        broker.stop()
        wait_until(lambda: not notifies(), "a writer does not")


def test_without_the_trigger_it_polls(database, broker, channel, queue):
    database.run("DROP TRIGGER waybill_outbox_notify ON waybill_outbox")
    wait_until(lambda: not await_running(broker)["backlog"]["notified"], "it has noticed")

    database.write(queue, "polled")

    assert all_that_came(database, channel, queue) == ["polled"]


def test_kept_rows_are_marked_and_can_be_sent_again(new_broker, database):
    database.init("--keep")
    channel = channel_to(new_broker(outbox_url=database.url).start())
    queue, unsent = declare_queue(channel), "waybill_outbox WHERE sent_at IS NULL"

    database.write(queue, "one", "two")
    assert all_that_came(database, channel, queue, table=unsent) == ["one", "two"]
    assert database.count() == 2

    database.run("UPDATE waybill_outbox SET sent_at = NULL WHERE id = 2")
    assert all_that_came(database, channel, queue, table=unsent) == ["two"]


def test_a_batch_of_large_rows_is_not_held_in_memory(new_broker, database):
    database.init()
    broker = new_broker(outbox_url=database.url, memory_budget_bytes="8MiB").start()
    channel = channel_to(broker)
    queue, before = declare_queue(channel), broker.memory_bytes("VmHWM")

    database.run(
        "INSERT INTO waybill_outbox (routing_key, body) "
        "SELECT %s, repeat('x', %s)::bytea FROM generate_series(1, 200)",
        queue,
        MIB,
    )

    database.await_count(0)
    assert broker.memory_bytes("VmHWM") - before < 100 * MIB
    assert (waiting_count(channel, queue), len(await_message(channel, queue).body)) == (200, MIB)


def test_its_messages_can_be_traced_to_the_relay(database, channel, queue, api):
    database.write(queue, "x")

    message = await_message(channel, queue)

    assert "Outbox client 'waybill_outbox'" in str(
        api.get("trace", "/", header(message, "x-dedup-id"))
    )
