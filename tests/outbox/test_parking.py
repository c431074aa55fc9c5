"""Rows that cannot be sent."""

import pytest

from outbox.database import all_that_came, await_parked, await_report, channel_to, insert
from support.client import declare_queue, drain, texts, unique
from support.features import consumer_with, queue_with


@pytest.mark.parametrize("parked_table", ["permanent", "temporary"])
def test_a_row_without_a_route_holds_only_its_own_key(new_broker, database, parked_table):
    database.init()
    if parked_table == "temporary":
        database.run("DROP TABLE waybill_outbox_parked")
    broker = new_broker(outbox_url=database.url).start()
    channel = channel_to(broker)
    queue, missing = declare_queue(channel), unique("missing")

    with database.connect() as together:
        insert(together, queue, "a1", key="a")
        row = insert(together, missing, "a2", key="a")
        insert(together, queue, "a3", key="a")
        insert(together, queue, "b1", "b2", key="b")
    assert all_that_came(database, channel, queue, left=2) == ["a1", "b1", "b2"]
    database.write(queue, "a4", key="a")
    database.write(queue, "b3", key="b")
    assert all_that_came(database, channel, queue, left=3) == ["b3"]
    [parked] = await_parked(broker, 1)
    assert (parked["id"], parked["key"]) == (str(row), "a")
    assert parked["cause"] == f"no queue '{missing}' in vhost '/'"

    channel.queue_declare(missing, durable=True)

    assert all_that_came(database, channel, queue) == ["a3", "a4"]
    assert texts(drain(channel, missing)) == ["a2"]
    await_parked(broker, 0)
    assert broker.stderr.count("is parked") == 1


def test_each_kind_of_bad_row_is_parked_with_its_cause(new_broker, database):
    database.init()
    broker = new_broker(outbox_url=database.url, max_message_bytes="1KiB").start()
    channel = channel_to(broker)
    queue = declare_queue(channel)
    rows = {
        "no exchange 'gone' in vhost '/'": {"exchange": "gone"},
        f"exchange 'amq.topic' has no route for '{queue}'": {"exchange": "amq.topic"},
        "no exchange 'a\\nb'": {"exchange": "a\nb"},
        "its exchange has over 255 bytes": {"exchange": "é" * 128},
        "its key has over 255 bytes": {"key": "k" * 100_000},
        "its headers are not a JSON object": {"headers": ["secret"]},
        "its headers have over 126976 bytes": {"headers": {"a": "x" * 200_000}},
        "a name in its headers has over 255 bytes": {"headers": {"a": {"n" * 256: 1}}},
        "a group other than its key": {"key": "a", "headers": {"JMSXGroupID": "b"}},
        "invalid arg 'x-delay'": {"headers": {"x-delay": "soon"}},
    }
    with database.connect() as together:
        for columns in rows.values():
            insert(together, queue, "bad", **columns)
            insert(together, queue, "good")
        insert(together, queue, "x" * 1025)

    assert all_that_came(database, channel, queue, left=11) == ["good"] * 10
    await_parked(broker, 11)
    causes = database.run("SELECT cause FROM waybill_outbox_parked ORDER BY id")
    for (cause,), expected in zip(causes, [*rows, "max_message_bytes"], strict=True):
        assert expected in cause


@pytest.mark.parametrize(
    ("remedy", "expected"),
    [
        ("UPDATE waybill_outbox SET exchange = NULL WHERE id = 1", ["first", "second"]),
        ("DELETE FROM waybill_outbox WHERE id = 1", ["second"]),
    ],
    ids=["edited", "deleted"],
)
def test_an_operator_frees_a_key(database, broker, channel, queue, remedy, expected):
    database.write(queue, "first", key="a", exchange="gone")
    database.write(queue, "second", key="a")
    await_parked(broker, 1)

    database.run(remedy)

    assert all_that_came(database, channel, queue) == expected
    await_parked(broker, 0)


def test_thousands_of_parked_rows_stop_no_other(database, broker, channel, queue):
    # After a drain, the statistics say that both tables are empty though they have pages.
    database.write("later", "x")
    await_parked(broker, 1)
    database.run("DELETE FROM waybill_outbox")
    await_parked(broker, 0)
    database.run("ANALYZE")
    database.run(
        "INSERT INTO waybill_outbox (routing_key, key, body) "
        "SELECT 'later', nullif(n % 3000, 0), n::text::bytea FROM generate_series(1, 9000) n"
    )
    database.write(queue, "unhindered", key="another")

    assert all_that_came(database, channel, queue, left=9000) == ["unhindered"]
    assert len(await_parked(broker, 2999 + 3)) == 50

    channel.queue_declare("later", durable=True)
    database.run("UPDATE waybill_outbox_parked SET retry_at = now()")
    numbers = [int(it.body) for it in consumer_with(channel, "later", auto_ack=True).take(9000)]
    assert sorted(numbers) == list(range(1, 9001))
    places = {number: place for place, number in enumerate(numbers)}
    assert all(places[n] < places[n + 3000] for n in range(1, 6000) if n % 3000)


def test_a_full_queue_slows_its_rows_and_keeps_their_order(database, broker, channel, queue):
    narrow = queue_with(channel, max_length=5, overflow="reject-publish")
    bodies = [str(number) for number in range(60)]

    database.write(narrow, *bodies, key="a")
    database.write(queue, "unhindered")

    assert all_that_came(database, channel, queue, left=55) == ["unhindered"]
    assert "a queue is full" in await_parked(broker, 1)[0]["cause"]
    assert texts(consumer_with(channel, narrow, auto_ack=True).take(60)) == bodies


def test_a_row_that_one_queue_refuses_enters_no_other(database, broker, channel, queue):
    narrow = queue_with(channel, max_length=1, overflow="reject-publish")
    for name in (queue, narrow):
        channel.queue_bind(name, "amq.fanout")
    database.write("", "one", "two", exchange="amq.fanout", key="a")
    await_parked(broker, 1)
    assert texts(drain(channel, queue)) == ["one"]

    database.run("UPDATE waybill_outbox SET body = 'edited'")

    assert texts(consumer_with(channel, narrow, auto_ack=True).take(2)) == ["one", "edited"]
    assert all_that_came(database, channel, queue) == ["edited"]


def test_a_locked_row_holds_only_its_own_key(database, broker, channel, queue):
    database.write(queue, "a1", key="a", exchange="gone")
    await_parked(broker, 1)

    with database.connect() as operator:
        operator.execute("UPDATE waybill_outbox SET exchange = NULL")
        causes = "waybill_outbox_parked WHERE cause LIKE '%locked'"
        database.await_count(1, causes)
        database.write(queue, "a2", key="a")
        database.write(queue, "b1", key="b")
        assert all_that_came(database, channel, queue, left=2) == ["b1"]

    assert all_that_came(database, channel, queue) == ["a1", "a2"]


def test_a_row_can_be_held_for_ever(database, broker, channel, queue):
    database.write("missing", "held")
    await_parked(broker, 1)

    database.run("UPDATE waybill_outbox_parked SET retry_at = 'infinity', parked_at = '-infinity'")

    await_report(broker, lambda it: it["backlog"]["parked_rows"][0]["since"].startswith("1970"))
    database.write(queue, "free")
    assert all_that_came(database, channel, queue, left=1) == ["free"]
