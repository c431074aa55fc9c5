"""`waybill outbox init`, and tables that exist already."""

import json

import pytest
from psycopg import sql

from outbox.database import (
    all_that_came,
    await_parked,
    await_problem,
    await_report,
    await_running,
    channel_to,
)
from support.broker import run_waybill
from support.client import declare_queue
from support.features import await_message, header

DEBEZIUM = """
    CREATE TABLE outbox (
        id uuid PRIMARY KEY, aggregatetype varchar(255) NOT NULL,
        aggregateid varchar(255) NOT NULL, type varchar(255) NOT NULL, payload jsonb)"""
PARTITIONED = """
    CREATE TABLE waybill_outbox (
        id bigserial, routing_key text, key text, body bytea, PRIMARY KEY (id, key)
    ) PARTITION BY HASH (key);
    CREATE TABLE even PARTITION OF waybill_outbox FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd PARTITION OF waybill_outbox FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""


def relay(new_broker, database, **settings):
    broker = new_broker(outbox_url=database.url, **settings).start()
    channel = channel_to(broker)
    channel.queue_declare("orders", durable=True)
    return broker, channel


def remedy_in(complaint):
    return complaint.split("mend it with: ")[1]


def test_init_can_be_repeated_and_says_what_it_found(database):
    assert "Created the table public.waybill_outbox. A row is deleted" in database.init()

    found = json.loads(database.init("--json"))

    assert (found["created"], found["sent_rows"]) == (False, "deleted")
    assert set(found["columns"]) >= {"id", "exchange", "routing_key", "key", "headers", "body"}


@pytest.mark.parametrize("flags", [(), ("--keep",)], ids=["deleting", "keeping"])
def test_the_printed_script_needs_no_database_and_does_the_same(new_broker, database, flags):
    database.run(run_waybill("outbox", "init", "--print", *flags).stdout)

    broker, channel = relay(new_broker, database)
    database.write("orders", "one")

    assert await_message(channel, "orders").text == "one"
    backlog = await_running(broker)["backlog"]
    assert (backlog["notified"], backlog["marker"]) == (True, "sent_at" if flags else None)


def test_the_relay_waits_for_its_table(new_broker, database):
    broker, channel = relay(new_broker, database)
    await_problem(broker, "`waybill outbox init` creates it")

    database.init()
    database.write("orders", "one")

    assert all_that_came(database, channel, "orders") == ["one"]


def test_debeziums_table_is_refused_until_it_has_an_order(new_broker, database):
    database.run(DEBEZIUM)
    identity = "6b1f8c1e-52c7-4b5e-9a57-0f4c8a3c1d22"
    database.run("INSERT INTO outbox VALUES (%s, 'orders', '7', 'Placed', '[1]')", identity)
    broker, channel = relay(new_broker, database, outbox_table="outbox")
    problem = await_problem(broker, "has nothing to order its rows by")
    refusal = database.try_init(outbox_table="outbox")
    assert (refusal.returncode, refusal.stderr) == (6, f"error: {problem}\n")

    database.run(remedy_in(problem))

    message = await_message(channel, "orders")
    properties = message.properties
    assert (message.text, header(message, "x-group-id")) == ("[1]", "7")
    assert (properties.message_id, properties.type) == (identity, "Placed")
    assert properties.content_type == "application/json"
    database.await_count(0, "outbox")


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ("TABLE t (id bigint UNIQUE, {})", "may be null"),
        ("TABLE t (id bigint NOT NULL, {})", "has no unique index"),
        (
            "TABLE t (id bigint GENERATED ALWAYS AS IDENTITY (CACHE 20) UNIQUE, {})",
            "not always rise",
        ),
        ("TABLE t (id serial, {}, UNIQUE (id, topic))", "has no unique index"),
        (
            "TABLE t (id serial PRIMARY KEY, {}); CREATE TABLE u (id int REFERENCES t)",
            "foreign key",
        ),
        ("UNLOGGED TABLE t (id serial PRIMARY KEY, {})", "emptied by a crash"),
    ],
)
def test_a_table_that_could_break_a_promise_is_refused_with_its_remedy(database, table, fault):
    database.run("CREATE " + table.format("topic text, payload text"))

    complaint = database.try_init(outbox_table="t").stderr
    assert fault in complaint

    database.run(remedy_in(complaint))
    assert "Found the table public.t" in database.init(outbox_table="t")


@pytest.mark.parametrize(
    ("columns", "chosen", "complaint"),
    [
        ("topic text", "", "has no column body"),
        ("topic text, body oid", "", "must be bytea, text, json, jsonb or xml"),
        ("topic text, body text", "key=account", 'has no column "account"'),
        ("topic text, body text, status text", "", "may have been sent already"),
        ("topic text, body text, processed_on_utc timestamp", "", "may have been sent already"),
        ("topic text, body text, processed_at timestamp NOT NULL", "", "that may be null"),
    ],
)
def test_columns_that_do_not_fit_are_refused(database, columns, chosen, complaint):
    database.run(f"CREATE TABLE t (id serial PRIMARY KEY, {columns})")

    assert complaint in database.try_init(outbox_table="t", outbox_columns=chosen).stderr
    assert database.run("SELECT to_regclass('t_waybill_parked')") == [(None,)]


def test_names_are_found_in_any_spelling_and_a_flag_marks_rows(new_broker, database):
    database.run(
        """CREATE TABLE "OutboxMessages" (
            "Id" int PRIMARY KEY, "RoutingKey" text, "Payload" text, "CorrelationId" uuid,
            "ReplyTo" text, "Processed" boolean NOT NULL, "CreatedAt" timestamp)"""
    )
    database.run(
        """INSERT INTO "OutboxMessages" VALUES
            (1, 'orders', 'old', NULL, NULL, true, NULL),
            (2, 'orders', 'new', gen_random_uuid(), 'replies', false, now())"""
    )

    _, channel = relay(new_broker, database, outbox_table="OutboxMessages")

    message = await_message(channel, "orders")
    assert (message.text, message.properties.reply_to) == ("new", "replies")
    assert (message.properties.content_type, len(message.properties.correlation_id)) == (
        "text/plain",
        36,
    )
    database.await_count(2, '"OutboxMessages" WHERE "Processed"')


def test_names_stay_names(new_broker, database):
    schema, table, body = 'a".b', "t'; DROP TABLE victim; --$1", 'x") FROM victim; --'
    database.run("CREATE TABLE victim ()")
    database.run(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema)))
    settings = {"outbox_table": f'"a"".b".{table}', "outbox_columns": f"body={body}"}
    database.init("--keep", **settings)
    broker, channel = relay(new_broker, database, **settings)

    insert = sql.SQL("INSERT INTO {} (routing_key, {}) VALUES ('none', 'x'), ('orders', 'fine')")
    database.run(insert.format(sql.Identifier(schema, table), sql.Identifier(body)))

    assert await_message(channel, "orders").text == "fine"
    assert (await_running(broker)["errors"], database.count("victim")) == (0, 0)


def test_a_partitioned_table_is_relayed(new_broker, database):
    database.run(PARTITIONED)
    database.init()
    _, channel = relay(new_broker, database)

    for key in "abcdef":
        database.write("orders", key, key=key)

    assert all_that_came(database, channel, "orders") == list("abcdef")


def test_a_repeated_id_in_a_partitioned_table_loses_no_row(new_broker, database):
    database.run(PARTITIONED)
    broker, _ = relay(new_broker, database)
    database.write("missing", "parked", key="a", id=1)
    await_parked(broker, 1)

    database.write("orders", "sent", key="b", id=1)

    await_report(broker, lambda it: it["errors"])
    assert database.count() == 2


def test_nothing_is_sent_that_could_not_be_removed(new_broker, server, database):
    database.init()
    database.run("CREATE ROLE reader LOGIN; GRANT SELECT, UPDATE ON waybill_outbox TO reader")
    database.run("GRANT ALL ON waybill_outbox_parked TO reader")
    broker = new_broker(outbox_url=server.url(database.name, "reader")).start()
    channel = channel_to(broker)
    queue = declare_queue(channel)
    database.write(queue, "one")

    await_problem(broker, "permission denied for table waybill_outbox")
    assert all_that_came(database, channel, queue, left=1) == []

    database.run("ALTER TABLE waybill_outbox ENABLE ROW LEVEL SECURITY")
    database.run("GRANT DELETE ON waybill_outbox TO reader")
    await_problem(broker, "row-level security")

    database.run("ALTER ROLE reader BYPASSRLS")
    assert all_that_came(database, channel, queue) == ["one"]
