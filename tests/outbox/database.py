"""An application's database, and short words for its relay."""

import psycopg
from psycopg import sql
from psycopg.types.json import Jsonb

from support.api import Api
from support.broker import run_waybill
from support.client import connect, drain, texts, unique
from support.waiting import wait_until

TABLE = "waybill_outbox"


class Database:
    def __init__(self, server, name=None):
        self.name = name or unique("app")
        with psycopg.connect(server.url(), autocommit=True) as admin:
            admin.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(self.name)))
        self.url = server.url(self.name)

    def connect(self):
        """Its first statement begins a transaction."""
        return psycopg.connect(self.url)

    def run(self, statement, *values):
        """Commits it, and returns its rows."""
        with self.connect() as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def try_init(self, *flags, **settings):
        return run_waybill("outbox", "init", *flags, outbox_url=self.url, **settings)

    def init(self, *flags, **settings):
        result = self.try_init(*flags, **settings)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def write(self, routing_key, *bodies, **columns):
        with self.connect() as connection:
            return insert(connection, routing_key, *bodies, **columns)

    def count(self, table=TABLE):
        return self.run(f"SELECT count(*) FROM {table}")[0][0]

    def await_count(self, count, table=TABLE):
        wait_until(lambda: self.count(table) == count, f"{table} has {count} rows")


def insert(connection, routing_key, *bodies, **columns):
    """Returns the last row's id."""
    if "headers" in columns:
        columns["headers"] = Jsonb(columns["headers"])
    for body in bodies:
        row = columns | {"routing_key": routing_key}
        row["body"] = body.encode() if isinstance(body, str) else body
        marks = ", ".join(["%s"] * len(row))
        statement = f"INSERT INTO {TABLE} ({', '.join(row)}) VALUES ({marks}) RETURNING id"
        [(last,)] = connection.execute(statement, list(row.values()))
    return last


def channel_to(broker):
    """Its connection ends with the broker."""
    channel = connect(broker.url).channel()
    channel.confirm_delivery()
    return channel


def report(broker):
    [only] = Api(broker).get("outbox")
    return only


def await_report(broker, condition):
    def matching():
        found = report(broker)
        return condition(found) and found

    return wait_until(matching, lambda: f"{report(broker)} is as expected")


def await_running(broker):
    return await_report(broker, lambda it: it["state"] == "running")


def await_problem(broker, phrase):
    return await_report(broker, lambda it: phrase in (it["problem"] or ""))["problem"]


def await_parked(broker, count):
    """Returns the rows."""
    found = await_report(broker, lambda it: it["backlog"] and it["backlog"]["parked"] == count)
    return found["backlog"]["parked_rows"]


def all_that_came(database, channel, queue, *, left=0, table=TABLE):
    """A row goes only after its confirm, so the queue then has all that it will get."""
    database.await_count(left, table)
    return texts(drain(channel, queue))
