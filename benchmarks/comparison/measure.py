"""Takes the figures from a running broker."""

import json
import statistics
import sys
import time

from . import probe
from .brokers import Broker, Waybill
from .processes import Command, run
from .scenarios import BACKLOG_MEMORY, BACKLOG_MESSAGES, BACKLOG_RESTART, Row, Scenario
from .table import format_figure

WARM_UP_SECONDS = 1
SETTLED_SECONDS = 5
SETTLED_WITHIN = 0.01
MAX_SETTLING_SECONDS = 60


def measure_scenario(
    broker: Broker, scenario: Scenario, client: Command, seconds: float, repeats: int
) -> float:
    """The median of the repeats, after a warm-up."""
    say(f"{broker.name}, {scenario.name}:")
    run_once(broker, scenario, client, WARM_UP_SECONDS)
    figures = []
    for _ in range(repeats):
        figures.append(run_once(broker, scenario, client, seconds))
        say(f"  {format_figure(figures[-1], scenario.row.unit)}")
    say("\n")
    return statistics.median(figures)


def run_once(broker: Broker, scenario: Scenario, client: Command, seconds: float) -> float:
    flags = ["--url", broker.url, "--queue-type", scenario.row.queue_type, *scenario.flags.split()]
    figure = json.loads(run([*client, *flags, "--seconds", str(seconds)]))
    for key in scenario.field.split("."):
        figure = figure[key]
    return float(figure)


def measure_backlog(broker: Broker, bench: Command) -> dict[Row, float]:
    """Needs a new broker: memory left over from other runs would hide the growth."""
    queue = "backlog"
    command = [*bench, "--url", broker.url, "--queue", queue, "--count", str(BACKLOG_MESSAGES)]
    fill = ["--consumers", "0", "--persistent", "--confirms", "1000"]

    say(f"{broker.name}, backlog:")
    empty_bytes = settled_resident_bytes(broker)
    run([*command, *fill, "--queue-type", BACKLOG_MEMORY.queue_type])
    bytes_each = (settled_resident_bytes(broker) - empty_bytes) / BACKLOG_MESSAGES
    say(f"  {format_figure(bytes_each, BACKLOG_MEMORY.unit)} each")

    broker.server.kill()
    broker.start()
    restart_seconds = broker.server.wait_until(
        lambda: probe.queue_depth(broker.port, queue) == BACKLOG_MESSAGES,
        f"had its {BACKLOG_MESSAGES:,} messages back",
    )
    say(f"  {format_figure(restart_seconds, BACKLOG_RESTART.unit)} to restart")
    if isinstance(broker, Waybill):
        run([*command, "--drain"])
        say("  all verified")
    say("\n")
    return {BACKLOG_MEMORY: bytes_each, BACKLOG_RESTART: restart_seconds}


def settled_resident_bytes(broker: Broker) -> int:
    samples = [broker.server.resident_bytes()]
    for second in range(1, MAX_SETTLING_SECONDS + 1):
        time.sleep(1)
        samples = [*samples[-SETTLED_SECONDS:], broker.server.resident_bytes()]
        if second >= SETTLED_SECONDS and max(samples) <= min(samples) * (1 + SETTLED_WITHIN):
            break
    else:
        say("  (memory did not settle)")
    return samples[-1]


def say(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
