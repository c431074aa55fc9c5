"""What a node uses, and how much of the disk it may."""

import contextlib
import statistics
from pathlib import Path
from typing import NamedTuple

from support import MIB

HISTORY_BYTES = 256 * MIB
# The active log, two spares and the reserve.
SPARE_BYTES = 3 * 32 * MIB + 8 * MIB


class Level(NamedTuple):
    minute: float
    memory_bytes: int
    handles: int
    # Without the history.
    disk_bytes: int
    history_bytes: int
    live_bytes: int

    @classmethod
    def of(cls, node, minute, live_bytes):
        sizes = {True: 0, False: 0}
        for path in node.data_dir.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                sizes[path.suffix == ".history"] += path.stat().st_size
        handles = len([*Path(f"/proc/{node.process.pid}/fd").iterdir()])
        return cls(
            minute, node.memory_bytes("VmRSS"), handles, sizes[False], sizes[True], live_bytes
        )

    @property
    def is_within_its_disk(self):
        return (
            self.disk_bytes + self.history_bytes
            <= 2 * self.live_bytes + HISTORY_BYTES + SPARE_BYTES
        )

    def __str__(self):
        memory, disk, history, live = (it // MIB for it in (self.memory_bytes, *self[3:]))
        return f"{memory} MiB, {self.handles} handles; {live} MiB live in {disk} + {history}"


def growth(levels, field):
    """From the second quarter, when all has warmed up, to the last. Each counts by its median."""
    quarter = max(1, len(levels) // 4)
    early, late = (
        statistics.median(getattr(level, field) for level in part)
        for part in (levels[quarter : 2 * quarter], levels[-quarter:])
    )
    return late - early
