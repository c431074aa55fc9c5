"""Narayana takes a message, updates a row in PostgreSQL and sends a message, all or none.

One kill finds a transaction halted at each step of two-phase commit, once with the broker as its
first resource and once with the database.
"""

import pytest

from support.jms.junit import properties_of
from support.jms.jvm import JAKARTA, Kill, converse, java_command
from support.postgresql import PostgreSQL

# Messages in the inbox, updates of the row, and messages in the outbox.
DONE = (0, 1, 1)
UNDONE = (1, 0, 0)

UNDECIDED = ["BEFORE_PREPARES", "BETWEEN_PREPARES", "AFTER_PREPARES"]
DECIDED = ["BEFORE_COMMITS", "BETWEEN_COMMITS", "AFTER_COMMITS", "FINISHED"]


def orders_at(steps, outcome):
    return {f"{step}-{first}": outcome for step in steps for first in ("broker", "database")}


@pytest.fixture
def coordinate(broker, tmp_path):
    """Runs phases of narayana/Coordinator.java, and returns what it has found of each order."""

    def coordinate(*phases, **answers):
        found = {}

        def note(order, *counts):
            found[order] = tuple(map(int, counts))

        arguments = ["narayana.Coordinator", database.jdbc_url, tmp_path / "narayana", *phases]
        command = java_command(JAKARTA, *arguments, properties=properties_of(broker))
        converse(command, {"found": note} | answers)
        return found

    with PostgreSQL() as database:
        yield coordinate


def test_killed_coordinator_finishes_what_it_had_decided_and_undoes_the_rest(coordinate):
    def kill():
        raise Kill

    with pytest.raises(Kill):
        coordinate("ship", halted=kill)

    assert coordinate("recover") == orders_at(UNDECIDED, UNDONE) | orders_at(DECIDED, DONE)


def test_killed_broker_finishes_what_it_had_prepared_and_undoes_the_rest(coordinate, broker):
    def start():
        broker.start()

    found = coordinate("ship", "recover", halted=broker.kill, released=start)

    unprepared = orders_at(["BEFORE_PREPARES"], UNDONE) | {"BETWEEN_PREPARES-database": UNDONE}
    assert found == orders_at(UNDECIDED + DECIDED, DONE) | unprepared
