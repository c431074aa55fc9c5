"""Describes what the figures were measured on."""

import os
import platform
import re
from pathlib import Path


def describe_machine(data_dir: Path) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB, "
        f"Linux {platform.release()}, data on {_file_system(data_dir.resolve())}"
    )


def _file_system(path: Path) -> str:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    kinds = {Path(point): kind for _device, point, kind, *_ in mounts}
    return next(kinds[point] for point in [path, *path.parents] if point in kinds)
