"""The bank's database. Amounts are in cents."""

import random
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

OPENING_BALANCE = 10_000_000

SCHEMA = """
CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER NOT NULL);

-- What customers have asked for, in order.
CREATE TABLE outbox (
    transfer INTEGER PRIMARY KEY, payer INTEGER, payee INTEGER, amount INTEGER
);
CREATE TABLE outbox_progress (last_confirmed INTEGER NOT NULL);
INSERT INTO outbox_progress VALUES (0);

-- What the workers have applied, in order. The unique key makes them idempotent.
CREATE TABLE entries (
    position INTEGER PRIMARY KEY, transfer INTEGER, side TEXT, UNIQUE (transfer, side)
);

-- Everything that reached a worker, repeats included. Only the audit reads it.
CREATE TABLE deliveries (transfer INTEGER, side TEXT, message_id TEXT, redelivered INTEGER);
"""


def connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=60, isolation_level=None)
    database.execute("PRAGMA journal_mode = WAL")
    # A message is acknowledged after the commit, so the commit has to outlast a power cut.
    database.execute("PRAGMA synchronous = FULL")
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def create(database: sqlite3.Connection, accounts: int, transfers: int, seed: int) -> None:
    database.executescript(SCHEMA)
    with transaction(database):
        database.executemany(
            "INSERT INTO accounts VALUES (?, ?)",
            ((account, OPENING_BALANCE) for account in range(accounts)),
        )
        database.executemany(
            "INSERT INTO outbox (payer, payee, amount) VALUES (?, ?, ?)",
            islice(_random_transfers(accounts, random.Random(seed)), transfers),
        )


def _random_transfers(accounts: int, chance: random.Random) -> Iterator[tuple[int, int, int]]:
    """They come in bursts, since transfers that are close together are the ones that race."""
    while True:
        payer, *payees = chance.sample(range(accounts), min(3, accounts))
        for _ in range(chance.randint(1, 6)):
            yield payer, chance.choice(payees), chance.randint(1, 50_000)
