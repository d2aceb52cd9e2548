"""Makes glibc's `malloc` keep freed memory, which spares an eager step thousands of page faults.

glibc maps each large block afresh and gives it back when it is freed, until it has seen a block of
that size freed, up to 32 MiB. So one is allocated, and freed untouched. Unlike `mallopt`, that does
nothing under another allocator, or where the user has set glibc's thresholds.
"""

import contextlib
import ctypes
import os
import sys

import numpy as np


def _is_allowed() -> bool:
    return os.environ.get("PULLBACK_KEEP_MEMORY") != "0"


def keep_freed_memory() -> None:
    """Applies to the whole process, unless `PULLBACK_KEEP_MEMORY` is 0."""
    if _is_allowed():
        with contextlib.suppress(MemoryError):
            np.empty(31 << 20, np.uint8)


def return_freed_memory() -> None:
    """Gives the system what is free now. Only glibc has a way to."""
    is_possible = sys.platform == "linux" and _is_allowed()
    if is_possible and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
