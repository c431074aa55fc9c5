"""Writes the figures as Markdown tables, one for each peer."""

from collections.abc import Mapping

from .kinds import Peer, Row, Unit
from .scenarios import ROWS

SYNCS = {
    Peer.RABBITMQ: "syncs a quorum queue's messages before it confirms them",
    Peer.MOSQUITTO: "syncs nothing",
    Peer.ACTIVEMQ: "syncs for a persistent send that waits, and for a commit",
    Peer.ARTEMIS: "syncs for a persistent send that waits, and for a commit",
    Peer.KAFKA: "does not sync before it acknowledges",
    Peer.PROSODY: "stores no message for a session that is online",
}


def format_tables(peers: Mapping[Row, float], waybill: Mapping[Row, float]) -> str:
    """Leaves out the rows that were not run, and the cells that need a broker that was not."""
    measured = [row for row in ROWS if row in peers or row in waybill]
    tables = []
    for peer in Peer:
        if rows := [row for row in measured if row.peer is peer]:
            headings = ["scenario", peer.value, "Waybill", "ratio", "target", "result"]
            cells = (_cells(row, peers.get(row), waybill.get(row)) for row in rows)
            tables += [_format_table([headings, *cells]), f"{peer.value} {SYNCS[peer]}."]
    return "\n\n".join(tables)


def _format_table(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def format_figure(figure: float, unit: Unit) -> str:
    for scale, prefix in [(1e6, "M"), (1e3, "k")]:
        if unit is Unit.PER_SECOND and figure >= scale:
            return f"{_three_digits(figure / scale)}{prefix}{unit.value}"
    return f"{_three_digits(figure)}{unit.value}"


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _cells(row: Row, peer: float | None, waybill: float | None) -> list[str]:
    ratio = ratio_of(row, peer, waybill)
    kind = f"{row.queue_type}: " if row.queue_type else ""
    return [
        row.title,
        "" if peer is None else kind + format_figure(peer, row.unit),
        "" if waybill is None else format_figure(waybill, row.unit),
        "" if ratio is None else format_ratio(ratio, row.unit),
        _target(row),
        {None: "", True: "met", False: "missed"}[is_met(row, peer, waybill)],
    ]


def _target(row: Row) -> str:
    if row.ceiling is not None:
        return f"at most {format_figure(row.ceiling, row.unit)}"
    if row.floor is not None:
        return f"at least {format_figure(row.floor, row.unit)}"
    if row.factor is not None:
        return "ahead" if row.factor == 1 else format_ratio(row.factor, row.unit)
    return ""


def is_met(row: Row, peer: float | None, waybill: float | None) -> bool | None:
    """None without a target, or without the figures to tell."""
    if waybill is not None and row.ceiling is not None:
        return waybill <= row.ceiling
    if waybill is not None and row.floor is not None:
        return waybill >= row.floor
    ratio = ratio_of(row, peer, waybill)
    return None if ratio is None or row.factor is None else ratio >= row.factor


def ratio_of(row: Row, peer: float | None, waybill: float | None) -> float | None:
    """Above 1 where Waybill does better. A share has no ratio, nor has memory that did not grow."""
    if peer is None or waybill is None or min(peer, waybill) <= 0 or row.unit is Unit.PERCENT:
        return None
    return waybill / peer if row.unit is Unit.PER_SECOND else peer / waybill


def format_ratio(ratio: float, unit: Unit) -> str:
    if unit is Unit.PER_SECOND:
        return f"{_three_digits(ratio)}x"
    if ratio < 1:
        return f"{_three_digits(1 / ratio)}x higher"
    return f"{_three_digits(ratio)}x lower"
