"""How many threads compiled code uses."""

import operator
import os

from pullback.compiler.cpu.cores import usable_cores

MAX_THREADS = 1024

_chosen: int | None = None
era = object()  # replaced whenever programs must look up their pool of threads again


def set_num_threads(count: int) -> None:
    """Sets the number of threads that compile and run native code. Results do not depend on it."""
    global _chosen
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"The number of threads must be from 1 to {MAX_THREADS}, not {count}.")
    _chosen = operator.index(count)
    begin_era()


def get_num_threads() -> int:
    """The number of threads: as set, or `OMP_NUM_THREADS`, or the cores this process may use."""
    global _chosen
    if _chosen is None:
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        _chosen = min((int(asked) if asked.isdecimal() else 0) or usable_cores(), MAX_THREADS)
    return _chosen


def begin_era() -> None:
    global era
    era = object()
