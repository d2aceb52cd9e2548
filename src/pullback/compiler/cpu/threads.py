"""How many threads compiled code uses."""

import operator
import os

MAX_THREADS = 1024

_chosen: int | None = None


def set_num_threads(count: int) -> None:
    """Sets the number of threads that compiled code uses. Results do not depend on it."""
    global _chosen
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"The number of threads must be from 1 to {MAX_THREADS}, not {count}.")
    _chosen = operator.index(count)


def get_num_threads() -> int:
    """The number of threads: as set, or `OMP_NUM_THREADS`, or the cores this process may use."""
    global _chosen
    if _chosen is None:
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        _chosen = min((int(asked) if asked.isdecimal() else 0) or cores or 1, MAX_THREADS)
    return _chosen
