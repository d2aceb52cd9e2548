"""The memory for temporaries, which all programs share.

A call takes an arena out of `idle`, and puts it back into that same list afterwards. So there are
as many as there have been calls at once, from threads or from inside each other. An arena holds
whatever the last call left in it.
"""

import mmap
import weakref

import numpy as np

_LARGE_PAGE = 2 << 20

idle: list[np.ndarray] = []
_claims: dict[int, int] = {}
_largest = 0  # of the claims for which arenas were made since `idle` was new


class Claim:
    """Says, for as long as it lives, that a program needs this many bytes."""

    __slots__ = ("__weakref__", "size")

    def __init__(self, size: int) -> None:
        self.size = _claims[id(self)] = size
        weakref.finalize(self, _release, id(self)).atexit = False

    def new_arena(self) -> np.ndarray:
        """It has room to spare, so that sizes that creep up seldom need another."""
        global _largest
        arena = pages(self.size + self.size // 8)[0]
        _largest = max(_largest, self.size)
        return arena


def _release(claim: int) -> None:
    """Lets the arenas go once most of their room is of no use. The collector may call it anywhere.

    Those in use go back into the old list, and are freed with it.
    """
    global idle, _largest
    del _claims[claim]
    if _largest > 2 * max(_claims.copy().values(), default=0):
        idle, _largest = [], 0


def pages(size: int) -> tuple[np.ndarray, int]:
    """Zeroed bytes on whole pages, and their address. Large pages spare many TLB misses."""
    alignment = _LARGE_PAGE if size >= _LARGE_PAGE // 4 else mmap.PAGESIZE
    rounded = -(-size // alignment) * alignment
    # NumPy asks for large pages from two of them on. They cost nothing until touched.
    raw = np.zeros(max(rounded + alignment, 2 * alignment), np.uint8)
    start = -raw.ctypes.data % alignment
    return raw[start : start + rounded], raw.ctypes.data + start
