"""Exactly once and in order, whatever is killed."""

import contextlib
import random
import threading
from collections import defaultdict

import psycopg
import pytest

from bridges.freight import QUEUE, held_by, unload
from outbox.database import (
    Database,
    all_that_came,
    await_problem,
    await_running,
    channel_to,
    report,
)
from support.api import Api
from support.cluster import Cluster
from support.features import await_status
from support.postgresql import PostgreSQL
from support.waiting import wait_until

ACCOUNTS, ENTRIES, WRITERS = 200, 500, 4

# Ten accounts get five entries each. The account's lock puts its writers in order.
BOOK = f"""
    WITH booked AS (
        UPDATE accounts SET entries = entries + 5
        WHERE id IN (
            SELECT id FROM accounts WHERE id / 10 = %s AND entries < %s ORDER BY id FOR UPDATE)
        RETURNING id, entries)
    INSERT INTO waybill_outbox (routing_key, key, body)
    SELECT '{QUEUE}', id, (id * {ENTRIES} + entry)::text::bytea
    FROM booked, generate_series(entries - 5, entries - 1) entry ORDER BY entry"""


def declare(broker):
    Api(broker).put("queues", "/", QUEUE, durable=True)


class Writers:
    """They book entries until each account has `allowed`. Some commit late, and some roll back."""

    def __init__(self, database):
        database.run("CREATE TABLE accounts (id int PRIMARY KEY, entries int DEFAULT 0)")
        database.run("INSERT INTO accounts SELECT generate_series(0, %s - 1)", ACCOUNTS)
        self.database, self.allowed, self.stopping = database, 0, threading.Event()
        self.threads = [threading.Thread(target=self.write, args=[seed]) for seed in range(WRITERS)]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        for thread in self.threads:
            thread.join()

    def booked(self):
        return self.database.run("SELECT sum(entries) FROM accounts")[0][0]

    def write(self, seed):
        dice = random.Random(seed)
        while not self.stopping.wait(0.02):
            with contextlib.suppress(psycopg.OperationalError), self.database.connect() as session:
                while session.execute(
                    BOOK, [dice.randrange(ACCOUNTS // 10), self.allowed]
                ).rowcount:
                    fate = dice.random()
                    if fate < 0.03:
                        session.execute("SELECT pg_sleep(0.03)")
                    session.rollback() if fate > 0.95 else session.commit()


@pytest.mark.long
def test_100_000_rows_through_kills_of_the_broker_the_leader_and_the_database(new_broker, tmp_path):
    def amid_the_next_tenth(broker):
        """Returns when a part of it has been relayed, and its writers are still busy."""
        before = ACCOUNTS * writers.allowed
        writers.allowed += ENTRIES // 10
        wait_until(lambda: held_by(broker) > before + 1000, "rows flow", seconds=60)

    def kill_the_database(broker):
        amid_the_next_tenth(broker)
        server.kill()
        server.start()

    with PostgreSQL() as server:
        database = Database(server)
        database.init()
        single = new_broker(outbox_url=database.url).start()
        declare(single)
        with Writers(database) as writers, contextlib.ExitStack() as stack:
            for _ in range(3):
                amid_the_next_tenth(single)
                single.kill()
                single.start()
            kill_the_database(single)
            single.stop()

            cluster = Cluster(tmp_path / "cluster", grown_from=single, outbox_url=database.url)
            stack.enter_context(cluster).start()
            for _ in range(3):
                amid_the_next_tenth(leader := cluster.leader())
                leader.kill()
                cluster.leader()
                cluster.start()
                kill_the_database(cluster.leader())

            wait_until(lambda: writers.booked() == ACCOUNTS * ENTRIES, "all is booked", seconds=60)
            database.await_count(0)
            assert held_by(cluster.leader()) == 100_000
            entries = defaultdict(list)
            for number in unload(cluster.leader(), 100_000):
                entries[number // ENTRIES].append(number % ENTRIES)
    assert entries == {account: list(range(ENTRIES)) for account in range(ACCOUNTS)}


@pytest.mark.parametrize("meanwhile", ["SELECT 1", "VACUUM FULL waybill_outbox"])
def test_rows_that_were_confirmed_and_not_removed_are_stored_once(database, broker, meanwhile):
    declare(broker)
    database.run(
        """CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER keep BEFORE DELETE ON waybill_outbox FOR EACH ROW EXECUTE FUNCTION keep()"""
    )
    database.write(QUEUE, "one", "two")
    await_problem(broker, "2 rows that have been sent are still in the table")

    broker.kill()
    with database.connect() as session:
        session.autocommit = True
        session.execute("DROP TRIGGER keep ON waybill_outbox")
        session.execute(meanwhile)
    channel = channel_to(broker.start())

    await_status(channel, QUEUE, duplicates=2)
    assert all_that_came(database, channel, QUEUE) == ["one", "two"]


def test_a_database_that_is_made_anew_repeats_no_duplicate_id(new_broker):
    with PostgreSQL() as server:
        broker = new_broker(outbox_url=server.url("app")).start()
        declare(broker)
        for _ in range(2):
            server.stop()
            server.create()
            database = Database(server.start(), "app")
            database.init(outbox_columns="created_at=")
            database.write(QUEUE, "same")
            database.await_count(0)

        assert held_by(broker) == 2


def test_a_row_stays_while_the_disk_is_full(new_broker, database):
    database.init()
    broker = new_broker(outbox_url=database.url).start()
    declare(broker)
    broker.stop()
    database.write(QUEUE, "one")
    broker.settings["disk_reserve_bytes"] = "1000TiB"

    await_problem(broker.start(), "disk is full")

    assert (database.count(), database.count("waybill_outbox_parked")) == (1, 0)


def test_only_the_leader_relays(database, tmp_path):
    database.init()
    with Cluster(tmp_path, outbox_url=database.url) as cluster:
        leader = cluster.start().leader()
        declare(leader)
        assert {await_running(node)["node"] for node in cluster.nodes} == {leader.node}
        relays = "pg_stat_activity WHERE datname = current_database() AND application_name <> ''"
        database.await_count(1, relays)

        leader.stop()
        database.write(QUEUE, "one")

        database.await_count(0)
        assert report(cluster.followers()[0])["node"] == cluster.leader().node


@pytest.mark.long
def test_a_second_broker_is_kept_out_until_the_first_falls_silent(new_broker, database, broker):
    second = new_broker(outbox_url=database.url).start()
    declare(second)
    await_problem(second, "another relay is at work")

    broker.pause()
    database.write(QUEUE, "one")

    wait_until(lambda: held_by(second) == 1, "the database lets it in", seconds=60)
