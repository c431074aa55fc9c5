"""Draws a chart for each peer: by what factor Waybill is ahead or behind, and the target."""

import math
from collections.abc import Mapping
from html import escape
from pathlib import Path

from .kinds import Peer, Row
from .scenarios import ROWS
from .table import format_ratio, is_met, ratio_of

WIDTH, LINE = 940, 24
LEFT, RIGHT, TOP = 450, 850, 64
LOWEST, HIGHEST = 0.1, 200
BEHIND, INK, GRID = "#b5443a", "#222", "#ddd"
BY_RESULT = {True: "#2b7a4b", False: "#c08a1e", None: "#6b7f99"}


def draw_charts(
    peers: Mapping[Row, float], waybill: Mapping[Row, float], folder: Path
) -> list[Path]:
    paths = []
    results = {row: is_met(row, peers.get(row), waybill.get(row)) for row in ROWS}
    for peer in Peer:
        all_ratios = {row: ratio_of(row, peers.get(row), waybill.get(row)) for row in ROWS}
        if ratios := {row: it for row, it in all_ratios.items() if it and row.peer is peer}:
            folder.mkdir(parents=True, exist_ok=True)
            paths.append(folder / f"{peer.value.lower()}.svg")
            paths[-1].write_text(_chart(peer, ratios, results))
    return paths


def _chart(peer: Peer, ratios: Mapping[Row, float], results: Mapping[Row, bool | None]) -> str:
    bottom = TOP + LINE * len(ratios)
    key = "Logarithmic. Green meets its target, amber misses it, blue has none, and red is behind."
    parts = [
        f'<rect width="{WIDTH}" height="{bottom + LINE}" fill="white"/>',
        _text(12, 22, f"Waybill beside {peer.value}", 'font-size="16" font-weight="bold"'),
        _text(12, 42, key),
    ]
    for mark in (0.1, 1, 10, 100):
        parts.append(_upright(_x(mark), TOP, bottom, INK if mark == 1 else GRID, 1))
        parts.append(_text(_x(mark), bottom + 16, f"{mark}x", 'text-anchor="middle"'))
    for place, (row, ratio) in enumerate(ratios.items()):
        parts += _bar(
            row, ratio, BEHIND if ratio < 1 else BY_RESULT[results[row]], TOP + LINE * place
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + LINE}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _bar(row: Row, ratio: float, colour: str, top: int) -> list[str]:
    begins, ends = sorted((_x(1), _x(ratio)))
    parts = [
        _text(LEFT - 10, top + 16, row.title.replace("`", ""), 'text-anchor="end"'),
        f'<rect x="{begins}" y="{top + 5}" width="{ends - begins}" height="14" fill="{colour}"/>',
        _text(RIGHT + 8, top + 16, format_ratio(ratio, row.unit)),
    ]
    if row.factor:
        parts.append(_upright(_x(row.factor), top + 2, top + LINE - 2, INK, 2))
    return parts


def _x(ratio: float) -> int:
    share = math.log(min(max(ratio, LOWEST), HIGHEST) / LOWEST, HIGHEST / LOWEST)
    return round(LEFT + share * (RIGHT - LEFT))


def _text(x: int, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'


def _upright(x: int, top: int, bottom: int, colour: str, width: int) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'
