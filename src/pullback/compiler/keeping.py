"""Keeping prepared weights from call to call, for as long as the weights stay the same.

A tensor's array is overwritten only while nothing else holds it. So one that is held here and is
passed again has its old numbers. But holding it costs whoever updates it a copy, so weights that
keep changing are let go, and looked at again only now and then.
"""

import operator
import threading
from collections.abc import Callable

import numpy as np

from pullback.compiler.loop_ir import Preparation
from pullback.core.writers import is_settled

Arrays = tuple[np.ndarray, ...]

_LINE = 64
_LONGEST_REST = 256  # calls
_PREPARE, _SKIP = np.array(True), np.array(False)


class Shelf:
    """Room for one program's prepared weights. Programs that share it take turns."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._memory = np.empty(0, np.uint8)
        self._owner: Preparation | None = None
        self._kept: Arrays = ()
        self._sources: list[np.ndarray] = []  # of `_kept`, if that is whole
        self._rest = self._next_rest = 0  # calls for which no sources are held

    def run(self, run: Callable[[Arrays], None], preparation: Preparation, arrays: Arrays) -> None:
        if self._lock.locked():  # by another thread, or by a call that this one is inside
            return Shelf().run(run, preparation, arrays)
        with self._lock:
            sources = [arrays[i] for i in preparation.sources]
            is_ours = self._owner is preparation
            if is_ours and self._sources and all(map(operator.is_, sources, self._sources)):
                self._next_rest = 0
                return run((*arrays, _SKIP, *self._kept))
            if is_ours and self._sources:
                self._rest = self._next_rest
                self._next_rest = min(4 * self._next_rest + 4, _LONGEST_REST)
            self._sources = []
            if not is_ours:
                self._owner = None
                self._kept, self._owner = self._laid_out(preparation.kept), preparation
            # Another thread may have begun to overwrite one just before it was held here.
            keeps = not self._rest and all(map(is_settled, sources))
            run((*arrays, _PREPARE, *self._kept))
            self._sources, self._rest = sources if keeps else [], max(self._rest - 1, 0)

    def _laid_out(self, sizes: tuple[int, ...]) -> Arrays:
        """Each has an odd number of cache lines, which keeps them out of the same cache sets."""
        ends = np.cumsum([(-(-size // _LINE) | 1) * _LINE for size in sizes])
        if len(self._memory) < ends[-1] + _LINE:
            self._memory = np.empty(ends[-1] + _LINE, np.uint8)
        return tuple(np.split(self._memory[-self._memory.ctypes.data % _LINE :], ends)[:-1])
