"""How many cores this process may use: those it may run on, within its container's quota."""

import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


@functools.cache
def usable_cores() -> int:
    """Found once, so that all of a process's programs are planned alike."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_quota(Path("/proc/self"))))


def cpu_quota(process: Path) -> float:
    """The least quota, in cores, of the process's control groups and all those around them."""
    try:
        return min(map(_quota, _groups(process)), default=math.inf)
    except (OSError, ValueError):
        return math.inf


def _groups(process: Path) -> Iterator[Path]:
    """The folder of each group, of version 1 or 2, that may limit the process's time."""
    paths = {}
    for line in _lines(process / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(process / "mountinfo"):
        place, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        if kind in paths and (kind == "cgroup2" or "cpu" in options.split(",")):
            # In a container, what is mounted is often a group further down than the root.
            top, folder = map(_unescaped, place.split(" ")[3:5])
            if paths[kind].is_relative_to(top) and ".." not in paths[kind].parts:
                group = paths[kind].relative_to(top)
                yield from (Path(folder, x) for x in (group, *group.parents))


def _quota(group: Path) -> float:
    """Version 2 has one file, which says "max" for no limit. Version 1 has two, and says -1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            time, period = (int(x) for name in names for x in (group / name).read_bytes().split())
        except (OSError, ValueError):
            continue
        if time > 0 and period > 0:
            return time / period
    return math.inf


def _lines(path: Path) -> list[str]:
    return [os.fsdecode(line) for line in path.read_bytes().splitlines()]


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)
