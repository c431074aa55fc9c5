"""The outbox's samples on a real PostgreSQL, and the examples as their pages start them."""

import tempfile
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

from manual.pages import replaced
from outbox.database import Database
from support import ROOT
from support.postgresql import PostgreSQL
from support.waiting import wait_until

runs = pytest.mark.runs


@pytest.fixture(scope="module")
def server():
    """The terminal's network cannot reach its port, but can reach a socket in the file system."""
    with tempfile.TemporaryDirectory() as sockets:
        Path(sockets).chmod(0o777)
        with PostgreSQL(unix_socket_directories=sockets) as server:
            yield server


@pytest.fixture
def database(server):
    return Database(server)


@pytest.fixture
def socket_url(server, database):
    folder = quote(server.settings["unix_socket_directories"], safe="")
    return f"postgres://test@{folder}:{server.port}/{database.name}"


@pytest.fixture
def repository(tmp_path):
    """Makes the terminal's folder look like the repository's root."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "target").mkdir()


@runs("docs/outbox.md", "outbox init", "INSERT INTO", "SELECT id")
def test_a_row_is_parked_until_it_has_a_queue(bare_terminal, database, socket_url, samples):
    serve, pay, look_and_retry = samples
    bare_terminal.serve(replaced(serve, "postgres://waybill:secret@db.internal/shop", socket_url))
    database.run("CREATE TABLE accounts AS SELECT 7 AS id, 100 AS balance")

    with psycopg.connect(database.url, autocommit=True) as connection:
        connection.execute(pay)
        parked = wait_until(lambda: connection.execute(look_and_retry).fetchall(), "it is parked")
    bare_terminal.run("waybill queues create payments")

    assert [row[:2] for row in parked] == [(1, "account-7")]
    assert bare_terminal.until("waybill receive payments") == '{"amount": 42}\n'
    assert database.run("SELECT balance FROM accounts") == [(58,)]


@runs("examples/outbox/README.md", "shop.py")
@pytest.mark.usefixtures("repository")
def test_the_shop_ships_each_order(bare_terminal, database, socket_url, sample):
    sample = replaced(sample, "postgres://shop:secret@localhost/shop", socket_url)
    serve, shop = replaced(sample, "shop.py sell", "shop.py sell --orders 50").split("\n\n")
    *trade, audit = shop.splitlines()

    bare_terminal.run(serve)
    bare_terminal.await_ready()
    bare_terminal.run("\n".join(trade))

    database.await_count(50, "applied")
    assert bare_terminal.run(audit) == "Every order has been shipped once.\n"


@runs("examples/payments/README.md", "payments open")
@pytest.mark.usefixtures("repository")
def test_the_bank_s_books_are_right(terminal, sample):
    *work, audit = replaced(sample, " open ", " open --transfers 50 ").splitlines()

    terminal.run("\n".join(work))

    assert "The books are right." in terminal.until(audit)
