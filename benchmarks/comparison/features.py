"""Takes the figures for what only Waybill does: groups, duplicate ids, history and the like."""

import json
import statistics
from collections.abc import Callable
from functools import partial

from . import scenarios
from .brokers import WARM_UP_SECONDS, Waybill
from .kinds import Row, Share, Unit
from .measure import queue_type_flags, run_once, say, settled_resident_bytes
from .processes import Command, run
from .table import format_figure


def measure_share(
    broker: Waybill, share: Share, bench: Command, seconds: float, repeats: int
) -> float:
    say(f"{broker.name}, {share.name}:")
    plain, featured = (partial(run_once, broker, s, bench) for s in (share.plain, share.featured))
    return median_share(plain, featured, seconds, repeats)


def measure_history(
    broker: Waybill, bench: Command, seconds: float, repeats: int
) -> dict[Row, float]:
    """Two brokers take turns, and one of them keeps no history."""
    figures = {}
    forgetful = broker.twin(history_bytes="0")
    with broker.running(), forgetful.running():
        for row, scenario in scenarios.HISTORY_SHARES.items():
            say(f"{broker.name}, {scenarios.HISTORY}, {scenario.name}:")
            without, keeping = (
                partial(run_once, each, scenario, bench) for each in (forgetful, broker)
            )
            figures[row] = median_share(without, keeping, seconds, repeats)
    return figures


def median_share(
    run_plain: Callable[[float], float],
    run_featured: Callable[[float], float],
    seconds: float,
    repeats: int,
) -> float:
    """Plain runs alternate with the feature's, so that a drift in the machine's speed hits both."""
    run_plain(WARM_UP_SECONDS)
    run_featured(WARM_UP_SECONDS)
    shares = []
    for _ in range(repeats):
        plain, featured = run_plain(seconds), run_featured(seconds)
        shares.append(100 * featured / plain)
        say(f"  {format_figure(featured, Unit.PER_SECOND)}")
        say(f" of {format_figure(plain, Unit.PER_SECOND)}")
    say("\n")
    return statistics.median(shares)


def measure_delayed(broker: Waybill, go_client: Command) -> dict[Row, float]:
    """Needs a new broker, for its peak memory. The client fails if a message comes early."""
    say(f"{broker.name}, {scenarios.DELAYED}:")
    empty_bytes = settled_resident_bytes(broker)
    client = [*go_client, "--seconds", str(scenarios.DELAYED_SECONDS)]
    report = _report(broker, client, scenarios.DELAYED, scenarios.DELAYED_MEMORY)
    return _said(
        {
            scenarios.DELAYED_MEMORY: (broker.server.peak_resident_bytes() - empty_bytes) / 2**20,
            scenarios.DELAYED_P999: report["p999_lateness_millis"],
            scenarios.DELAYED_WORST: report["worst_lateness_millis"],
        }
    )


def measure_selector(broker: Waybill, go_client: Command) -> dict[Row, float]:
    say(f"{broker.name}, {scenarios.SELECTOR}:")
    report = _report(broker, go_client, scenarios.SELECTOR, scenarios.SELECTOR_SEARCH)
    return _said(
        {
            scenarios.SELECTOR_SEARCH: report["search_seconds"],
            scenarios.SELECTOR_STALL: report["worst_round_trip_millis"],
        }
    )


def _report(broker: Waybill, client: Command, scenario: str, row: Row) -> dict[str, float]:
    flags = ["--url", broker.url(), "--scenario", scenario, *queue_type_flags(row)]
    return dict(json.loads(run([*client, *flags, "--count", str(scenarios.BACKLOG_MESSAGES)])))


def _said(figures: dict[Row, float]) -> dict[Row, float]:
    say("".join(f"  {format_figure(figure, row.unit)}" for row, figure in figures.items()) + "\n")
    return figures
