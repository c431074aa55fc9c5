"""Takes the figures from a running broker."""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

from . import probe
from .brokers import Broker, Waybill
from .errors import ComparisonError
from .kinds import Protocol, Row, Scenario
from .processes import Command, run
from .scenarios import BACKLOG_MEMORY, BACKLOG_MESSAGES, BACKLOG_RESTART
from .table import format_figure

TRIAL_TIMEOUT_SECONDS = 2
SETTLED_SECONDS = 5
SETTLED_WITHIN = 0.01
MAX_SETTLING_SECONDS = 60


def measure_scenario(
    broker: Broker, scenario: Scenario, client: Command, seconds: float, repeats: int
) -> float:
    """The median of the repeats, after a warm-up."""
    say(f"{broker.name}, {scenario.name}:")
    tunings = _rank_tunings(broker, scenario, client)
    for tuning in tunings[:-1]:
        with excusing_a_peer(broker):
            return _median(broker, scenario, tuning, client, seconds, repeats)
    return _median(broker, scenario, tunings[-1], client, seconds, repeats)


def _rank_tunings(broker: Broker, scenario: Scenario, client: Command) -> list[str]:
    """The fastest comes first. Trying them is the warm-up."""
    tunings = scenario.tunings if isinstance(broker, Waybill) else scenario.peer_tunings
    if len(tunings) == 1:
        run_once(broker, _with_flags(scenario, tunings[0]), client, broker.warm_up_seconds)
        return list(tunings)
    rates = dict.fromkeys(tunings, 0.0)
    for tuning in tunings:
        trial = _with_flags(scenario, f"{tuning} --timeout {TRIAL_TIMEOUT_SECONDS}")
        with excusing_a_peer(broker):
            rates[tuning] = run_once(broker, trial, client, broker.warm_up_seconds / 2)
    return sorted(tunings, key=lambda tuning: -rates[tuning])


@contextlib.contextmanager
def excusing_a_peer(broker: Broker) -> Iterator[None]:
    """A peer may drop messages at a pace that does not suit it. Waybill may not."""
    try:
        yield
    except ComparisonError as error:
        if isinstance(broker, Waybill):
            raise
        say(f"  (failed: {str(error).splitlines()[-1]})\n")


def _with_flags(scenario: Scenario, flags: str) -> Scenario:
    return replace(scenario, flags=f"{scenario.flags} {flags}")


def _median(
    broker: Broker, scenario: Scenario, tuning: str, client: Command, seconds: float, repeats: int
) -> float:
    figures = []
    for _ in range(repeats):
        figures.append(run_once(broker, _with_flags(scenario, tuning), client, seconds))
        say(f"  {format_figure(figures[-1], scenario.row.unit)}")
    say(f"  with {tuning}\n" if tuning else "\n")
    return statistics.median(figures)


def run_once(broker: Broker, scenario: Scenario, client: Command, seconds: float) -> float:
    flags = ["--url", broker.url(scenario.protocol), *scenario.flags.split()]
    if scenario.consumer_protocol:
        flags += ["--consumer-url", broker.url(scenario.consumer_protocol)]
    flags += queue_type_flags(scenario.row)
    cpu_before = broker.server.cpu_seconds()
    figure = json.loads(run([*client, *flags, "--seconds", str(seconds)]))
    figure["cpu_micros"] = 1e6 * (broker.server.cpu_seconds() - cpu_before) / figure["messages"]
    for key in scenario.field.split("."):
        figure = figure[key]
    return float(figure)


def queue_type_flags(row: Row) -> list[str]:
    return ["--queue-type", row.queue_type] if row.queue_type else []


def measure_backlog(broker: Broker, bench: Command) -> dict[Row, float]:
    """Needs a new broker: memory left over from other runs would hide the growth."""
    queue = "backlog"
    command = [*bench, "--url", broker.url(), "--queue", queue, "--count", str(BACKLOG_MESSAGES)]
    fill = ["--consumers", "0", "--persistent", "--confirms", "1000"]

    say(f"{broker.name}, backlog:")
    empty_bytes = settled_resident_bytes(broker)
    run([*command, *fill, *queue_type_flags(BACKLOG_MEMORY)])
    bytes_each = (settled_resident_bytes(broker) - empty_bytes) / BACKLOG_MESSAGES
    say(f"  {format_figure(bytes_each, BACKLOG_MEMORY.unit)} each")

    broker.server.kill()
    broker.start()
    restart_seconds = broker.server.wait_until(
        lambda: probe.queue_depth(broker.ports[Protocol.AMQP], queue) == BACKLOG_MESSAGES,
        f"had its {BACKLOG_MESSAGES:,} messages back",
    )
    say(f"  {format_figure(restart_seconds, BACKLOG_RESTART.unit)} to restart")
    if isinstance(broker, Waybill):
        run([*command, "--drain"])
        say("  all verified")
    say("\n")
    return {BACKLOG_MEMORY: bytes_each, BACKLOG_RESTART: restart_seconds}


def settled_resident_bytes(broker: Broker, steady_seconds: int = SETTLED_SECONDS) -> int:
    samples = [broker.server.resident_bytes()]
    for second in range(1, MAX_SETTLING_SECONDS + 1):
        time.sleep(1)
        samples = [*samples[-steady_seconds:], broker.server.resident_bytes()]
        if second >= steady_seconds and max(samples) <= min(samples) * (1 + SETTLED_WITHIN):
            break
    else:
        say("  (memory did not settle)")
    return samples[-1]


def say(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
