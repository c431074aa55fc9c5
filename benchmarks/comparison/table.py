"""Writes the figures as a Markdown table."""

from collections.abc import Mapping

from .scenarios import ROWS, Row, Unit

HEADINGS = ["scenario", "RabbitMQ", "Waybill", "ratio", "target", "result"]


def format_table(rabbitmq: Mapping[Row, float], waybill: Mapping[Row, float]) -> str:
    """Leaves out the rows that were not run, and the cells that need a broker that was not."""
    measured = [row for row in ROWS if row in rabbitmq or row in waybill]
    lines = [HEADINGS, *(_cells(row, rabbitmq.get(row), waybill.get(row)) for row in measured)]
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


def _cells(row: Row, rabbitmq: float | None, waybill: float | None) -> list[str]:
    ratio = _ratio(row, rabbitmq, waybill)
    if row.ceiling is not None:
        target = f"at most {format_figure(row.ceiling, row.unit)}"
        met = None if waybill is None else waybill <= row.ceiling
    elif row.floor is not None:
        target = f"at least {format_figure(row.floor, row.unit)}"
        met = None if waybill is None else waybill >= row.floor
    elif row.factor is not None:
        target = "ahead" if row.factor == 1 else _format_ratio(row.factor, row.unit)
        met = None if ratio is None else ratio >= row.factor
    else:
        target, met = "", None
    return [
        row.title,
        "" if rabbitmq is None else f"{row.queue_type}: {format_figure(rabbitmq, row.unit)}",
        "" if waybill is None else format_figure(waybill, row.unit),
        "" if ratio is None else _format_ratio(ratio, row.unit),
        target,
        {None: "", True: "met", False: "missed"}[met],
    ]


def _ratio(row: Row, rabbitmq: float | None, waybill: float | None) -> float | None:
    """Above 1 where Waybill does better. Memory that did not grow has no ratio."""
    if rabbitmq is None or waybill is None or min(rabbitmq, waybill) <= 0:
        return None
    return waybill / rabbitmq if row.unit is Unit.PER_SECOND else rabbitmq / waybill


def _format_ratio(ratio: float, unit: Unit) -> str:
    return f"{_three_digits(ratio)}x" + ("" if unit is Unit.PER_SECOND else " lower")
