"""What a node uses, and how much of the disk it may."""

import contextlib
import itertools
import statistics
from pathlib import Path
from typing import NamedTuple

from support import MIB

HISTORY_BYTES = 256 * MIB
# The active log, two spares and the reserve.
SPARE_BYTES = 3 * 32 * MIB + 8 * MIB


class Level(NamedTuple):
    leads: bool
    memory_bytes: int
    # Since the node was started.
    peak_bytes: int
    handles: int
    # Without the history.
    disk_bytes: int
    history_bytes: int
    live_bytes: int

    @classmethod
    def of(cls, node, leads, live_bytes):
        sizes = {True: 0, False: 0}
        for path in node.data_dir.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                sizes[path.suffix == ".history"] += path.stat().st_size
        handles = len([*Path(f"/proc/{node.process.pid}/fd").iterdir()])
        memory = map(node.memory_bytes, ("VmRSS", "VmHWM"))
        return cls(leads, *memory, handles, sizes[False], sizes[True], live_bytes)

    @property
    def is_within_its_disk(self):
        return (
            self.disk_bytes + self.history_bytes
            <= 2 * self.live_bytes + HISTORY_BYTES + SPARE_BYTES
        )

    def __str__(self):
        memory, disk, history, live = (it // MIB for it in (self.memory_bytes, *self[4:]))
        role = "leads, " if self.leads else ""
        return f"{role}{memory} MiB, {self.handles} handles; {live} MiB live in {disk} + {history}"


def longest_reign(levels_of_each):
    runs = (itertools.groupby(levels, lambda it: it.leads) for levels in levels_of_each)
    return max((list(run) for leads, run in itertools.chain(*runs) if leads), key=len)


def growth(levels, field):
    """From the second quarter, when all has warmed up, to the last. Each counts by its median."""
    if not (quarter := len(levels) // 4):
        return 0
    early, late = (
        statistics.median(getattr(level, field) for level in part)
        for part in (levels[quarter : 2 * quarter], levels[-quarter:])
    )
    return late - early
