"""Takes the figures of the outbox relay, with a PostgreSQL on the same cores."""

import contextlib
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

from . import probe, scenarios
from .brokers import LOOPBACK, Waybill
from .errors import ComparisonError
from .kinds import Protocol, Row
from .measure import say
from .postgresql import PostgreSQL
from .processes import run
from .table import format_figure

QUEUE = "relayed"
BACKLOG_ROWS = 1_000_000
WRITERS = 8
PINGS = 200
PAUSE_SECONDS = 0.037


def measure_outbox(broker: Waybill, port_offset: int, seconds: float) -> dict[Row, float]:
    database = PostgreSQL(port_offset)
    relay = broker.twin(outbox_url=database.url)

    @contextlib.contextmanager
    def relaying() -> Iterator[None]:
        """Each part has a new table and a new broker."""
        database.run("DROP TABLE IF EXISTS waybill_outbox, waybill_outbox_parked")
        environment = os.environ | {"WAYBILL_OUTBOX_URL": database.url}
        run([broker.binary, "outbox", "init"], environment=environment)
        with relay.running():
            probe.declare_queue(relay.ports[Protocol.AMQP], QUEUE, "classic")
            yield

    figures: dict[Row, float] = {}
    with database.running():
        say(f"{broker.name} and PostgreSQL {database.run('SHOW server_version')}, outbox:")
        with relaying():
            database.run(_insert(QUEUE, BACKLOG_ROWS))
            began = time.monotonic()
            figures[scenarios.OUTBOX_BACKLOG] = BACKLOG_ROWS / (_drained(relay, database) - began)
            _require_depth(relay, BACKLOG_ROWS)
        for rows_each, rows in scenarios.OUTBOX_LIVE.items():
            with relaying():
                figures |= zip(rows, _live(relay, database, rows_each, seconds), strict=True)
        for parked, rows in scenarios.OUTBOX_LATENCIES.items():
            with relaying():
                _park(database, parked)
                figures |= zip(rows, _latency(relay, database), strict=True)
    say("".join(f"  {format_figure(figure, row.unit)}" for row, figure in figures.items()) + "\n")
    return figures


def _park(database: PostgreSQL, rows: int) -> None:
    database.run(_insert("missing", rows))
    _wait(lambda: database.run("SELECT count(*) FROM waybill_outbox_parked") == str(rows))


def _insert(queue: str, rows: int) -> str:
    """Those for the missing queue have no key, so that each is parked by itself."""
    key = "floor(random() * 1000)" if queue == QUEUE else "NULL"
    return (
        f"INSERT INTO waybill_outbox (routing_key, key, body) "
        f"SELECT '{queue}', {key}, repeat('x', 100)::bytea FROM generate_series(1, {rows});\n"
    )


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise ComparisonError("the outbox relay has stalled")
        time.sleep(0.05)


def _drained(relay: Waybill, database: PostgreSQL) -> float:
    """Returns when the queue had as many messages as there have been rows."""
    rows = int(database.run("SELECT last_value FROM waybill_outbox_id_seq"))
    _wait(lambda: (probe.queue_depth(relay.ports[Protocol.AMQP], QUEUE) or 0) >= rows)
    return time.monotonic()


def _require_depth(relay: Waybill, rows: int) -> None:
    if (depth := probe.queue_depth(relay.ports[Protocol.AMQP], QUEUE)) != rows:
        raise ComparisonError(f"{rows} rows have become {depth} messages")


def _live(
    relay: Waybill, database: PostgreSQL, rows_each: int, seconds: float
) -> tuple[float, float]:
    """The rate at which the writers commit, and that until the last row is in its queue."""
    duration = max(1, round(3 * seconds))
    with tempfile.NamedTemporaryFile("w") as script:
        print(_insert(QUEUE, rows_each), file=script, flush=True)
        flags = ["-n", "-Mprepared", f"-c{WRITERS}", f"-T{duration}", f"-f{script.name}"]
        began = time.monotonic()
        run([database.program("pgbench"), *flags, database.url])
    written, relayed = time.monotonic(), _drained(relay, database)
    rows = int(database.run("SELECT last_value FROM waybill_outbox_id_seq"))
    _require_depth(relay, rows)
    return rows / (written - began), rows / (relayed - began)


def _latency(relay: Waybill, database: PostgreSQL) -> tuple[float, float]:
    """From before the insert is sent until a STOMP consumer has the message: median and 99%."""
    milliseconds = []
    with (
        socket.create_connection((LOOPBACK, relay.ports[Protocol.STOMP]), timeout=60) as consumer,
        subprocess.Popen(database.psql, stdin=subprocess.PIPE, bufsize=0) as writer,
    ):
        assert writer.stdin
        consumer.sendall(b"CONNECT\naccept-version:1.2\nhost:/\n\n\0")
        _await_frame(consumer)
        consumer.sendall(f"SUBSCRIBE\nid:1\ndestination:/queue/{QUEUE}\n\n\0".encode())
        for _ in range(1 + PINGS):
            time.sleep(PAUSE_SECONDS)
            began = time.monotonic()
            writer.stdin.write(_insert(QUEUE, 1).encode())
            _await_frame(consumer)
            milliseconds.append(1000 * (time.monotonic() - began))
    # The first includes the writer's login.
    return statistics.median(milliseconds[1:]), statistics.quantiles(milliseconds[1:], n=100)[-1]


def _await_frame(consumer: socket.socket) -> None:
    while b"\0" not in (received := consumer.recv(1 << 16)):
        if not received:
            raise ComparisonError("the broker has closed the consumer")
