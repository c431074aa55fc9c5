"""What is measured, and what Waybill aims for."""

from dataclasses import dataclass
from enum import Enum


class Unit(Enum):
    PER_SECOND = "/s"
    MICROSECONDS = " µs"
    MILLISECONDS = " ms"
    BYTES = " B"
    MEBIBYTES = " MiB"
    PERCENT = "%"
    SECONDS = " s"


class Client(Enum):
    WAYBILL_BENCH = "waybill bench"
    GO = "amqp091-go"


@dataclass(frozen=True)
class Row:
    """A line of the table. A target is a factor over RabbitMQ, or a limit in the row's unit."""

    title: str
    queue_type: str
    unit: Unit
    factor: float | None = None
    ceiling: float | None = None
    floor: float | None = None


@dataclass(frozen=True)
class Scenario:
    """A timed run of a client, whose JSON report has the figure at the dotted path `field`."""

    name: str
    row: Row
    flags: str
    field: str = "messages_per_second"
    client: Client = Client.WAYBILL_BENCH


def _connections(count: int) -> str:
    return "1 connection" if count == 1 else f"{count} connections"


def _one_in_flight(producers: int, factor: float) -> Scenario:
    title = f"persistent, one confirm in flight, {_connections(producers)}"
    return Scenario(
        f"confirm-{producers}",
        Row(title, "quorum", Unit.PER_SECOND, factor),
        f"--persistent --confirms 1 --producers {producers}",
    )


def _through_go(producers: int, *, persistent: bool) -> Scenario:
    kind, queue_type = ("persistent", "quorum") if persistent else ("transient", "classic")
    title = f"amqp091-go: {kind}, pipelined confirms, {_connections(producers)}"
    return Scenario(
        f"go-{kind}-{producers}",
        Row(title, queue_type, Unit.PER_SECOND, factor=1),
        f"--producers {producers}" + (" --persistent" if persistent else ""),
        client=Client.GO,
    )


PERSISTENT = Scenario(
    "persistent",
    Row("persistent, 1,000 confirms in flight", "quorum", Unit.PER_SECOND, factor=25),
    "--persistent --confirms 1000",
)

SCENARIOS = [
    Scenario(
        "transient",
        Row("transient, one producer to one consumer", "classic", Unit.PER_SECOND, factor=30),
        "",
    ),
    PERSISTENT,
    _one_in_flight(1, factor=2.5),
    _one_in_flight(8, factor=3.5),
    _one_in_flight(64, factor=5),
    Scenario(
        "fanout",
        Row("fanout to 10 queues, deliveries", "classic", Unit.PER_SECOND, factor=40),
        "--fanout 10",
        field="deliveries_per_second",
    ),
    Scenario(
        "latency",
        Row("median latency at 2,000/s, transient", "classic", Unit.MICROSECONDS, factor=2),
        "--rate 2000",
        field="latency_micros.p50",
    ),
    _through_go(1, persistent=False),
    _through_go(8, persistent=False),
    _through_go(1, persistent=True),
    _through_go(8, persistent=True),
]

BACKLOG = "backlog"
BACKLOG_MESSAGES = 1_000_000
BACKLOG_MEMORY = Row("1M persistent messages queued: memory each", "quorum", Unit.BYTES, ceiling=16)
BACKLOG_RESTART = Row(
    "1M persistent messages queued: restart after `kill -9`", "quorum", Unit.SECONDS, ceiling=0.5
)

# RabbitMQ has none of the features below, so they run on Waybill alone.

# Each is PERSISTENT with these flags added, and is given as a share of it.
SHARES = [
    Scenario(
        "grouped",
        Row("persistent in 1,000 groups: share of plain", "quorum", Unit.PERCENT, floor=50),
        "--groups 1000",
    ),
    Scenario(
        "deduplicated",
        Row("persistent with duplicate ids: share of plain", "quorum", Unit.PERCENT, floor=50),
        "--dedup",
    ),
]

DELAYED = "delayed"
DELAYED_SECONDS = 100
_DELAYED = f"1M delayed messages due over {DELAYED_SECONDS} s"
DELAYED_MEMORY = Row(f"{_DELAYED}: peak memory growth", "quorum", Unit.MEBIBYTES, ceiling=64)
DELAYED_P999 = Row(f"{_DELAYED}: lateness, 99.9%", "quorum", Unit.MILLISECONDS, ceiling=100)
DELAYED_WORST = Row(f"{_DELAYED}: lateness, worst", "quorum", Unit.MILLISECONDS, ceiling=100)

SELECTOR = "selector"
_SELECTOR = "selector for the last of 1M"
SELECTOR_SEARCH = Row(f"{_SELECTOR}: time to find it", "quorum", Unit.SECONDS)
SELECTOR_STALL = Row(f"{_SELECTOR}: worst round trip elsewhere", "quorum", Unit.MILLISECONDS)

WAYBILL_ONLY = [*(scenario.name for scenario in SHARES), DELAYED, SELECTOR]
NAMES = [*(scenario.name for scenario in SCENARIOS), BACKLOG, *WAYBILL_ONLY]
THROUGH_GO = [
    *(scenario.name for scenario in SCENARIOS if scenario.client is Client.GO),
    DELAYED,
    SELECTOR,
]
ROWS = [
    *(scenario.row for scenario in SCENARIOS),
    BACKLOG_MEMORY,
    BACKLOG_RESTART,
    *(scenario.row for scenario in SHARES),
    DELAYED_MEMORY,
    DELAYED_P999,
    DELAYED_WORST,
    SELECTOR_SEARCH,
    SELECTOR_STALL,
]
