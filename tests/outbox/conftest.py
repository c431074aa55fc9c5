"""Fixtures: a file's tests share a PostgreSQL, in which each has a database of its own."""

import pytest

from outbox.database import Database, await_running
from support.postgresql import PostgreSQL


@pytest.fixture(scope="module")
def server():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def database(server):
    return Database(server)


@pytest.fixture
def broker(new_broker, database):
    """It is relaying the table that `init` makes."""
    database.init()
    broker = new_broker(outbox_url=database.url).start()
    await_running(broker)
    return broker
