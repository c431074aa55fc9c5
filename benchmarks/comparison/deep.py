"""Takes the figures for a backlog of ten million, beside those for one million."""

import json
import statistics
from typing import NamedTuple

from . import probe, scenarios
from .brokers import Waybill
from .kinds import Protocol, Row, Unit
from .measure import say
from .processes import Command, run
from .table import format_figure

QUEUE = "deep"


class Backlog(NamedTuple):
    filled_per_second: float
    drained_per_second: float
    restart_seconds: float
    peak_bytes: int


def measure_deep(broker: Waybill, bench: Command, repeats: int) -> dict[Row, float]:
    say(f"{broker.name}, {scenarios.DEEP}:")
    sizes = (scenarios.BACKLOG_MESSAGES, scenarios.DEEP_MESSAGES)
    pairs = [[_backlog(broker, bench, count) for count in sizes] for _ in range(repeats)]
    say("\n")

    def share(field: str) -> float:
        shares: list[float] = [getattr(b, field) / getattr(a, field) for a, b in pairs]
        return 100 * statistics.median(shares)

    return {
        scenarios.DEEP_MEMORY: max(deep.peak_bytes for _, deep in pairs) / 2**20,
        scenarios.DEEP_RESTART: max(deep.restart_seconds for _, deep in pairs),
        scenarios.DEEP_FILLING: share("filled_per_second"),
        scenarios.DEEP_DRAINING: share("drained_per_second"),
    }


def _backlog(broker: Waybill, bench: Command, count: int) -> Backlog:
    command = [*bench, "--url", broker.url(), "--queue", QUEUE, "--count", str(count)]
    with broker.running():
        filled = json.loads(
            run([*command, "--consumers", "0", "--persistent", "--confirms", "1000"])
        )
        peak_bytes = broker.server.peak_resident_bytes()
        broker.server.kill()
        broker.start()
        restart_seconds = broker.server.wait_until(
            lambda: probe.queue_depth(broker.ports[Protocol.AMQP], QUEUE) == count,
            f"had its {count:,} messages back",
        )
        drained = json.loads(run([*command, "--drain"]))
        peak_bytes = max(peak_bytes, broker.server.peak_resident_bytes())
    rates = filled["messages_per_second"], drained["messages_per_second"]
    say(f"  {count:,}: {' and '.join(format_figure(rate, Unit.PER_SECOND) for rate in rates)}")
    return Backlog(*rates, restart_seconds, peak_bytes)
