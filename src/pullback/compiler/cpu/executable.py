"""Running an image: the memory that each call needs, and the errors that it reports."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.compiler.cpu import arenas, runtime, threads
from pullback.compiler.cpu.body import BAD_INDEX
from pullback.compiler.cpu.image import Image

_LINE = 64

Arrays = tuple[np.ndarray, ...]
Entrance = Callable[[np.ndarray, Arrays], int]


class Executable:
    """An image that can run. In a call's arena lie its frame, its temporaries and its scratch."""

    def __init__(self, image: Image) -> None:
        self._image, self._words = image, image.linked()
        # One value, since other threads may replace it: when it was made, the bytes that a call
        # then needs, the way into the runtime, and the claim on those bytes.
        self._setup: tuple[Any, ...] = (None,) * 4

    def run(self, arrays: Arrays) -> None:
        era, size, enter, claim = self._setup
        if era is not threads.era:
            era, size, enter, claim = self._setup = self._set_up(self._words)
        idle = arenas.idle
        try:
            arena = idle.pop()
        except IndexError:
            arena = claim.new_arena()
        if len(arena) < size:
            arena = claim.new_arena()
        try:
            if status := enter(arena, arrays):
                self._recover(enter, arena, arrays, status)
        finally:
            idle.append(arena)

    def _recover(self, enter: Entrance, arena: np.ndarray, arrays: Arrays, status: int) -> None:
        if status == runtime.BAD_LAYOUT:
            count = self._image.sizes.arguments
            if type(arrays) is not tuple or len(arrays) != count:
                raise TypeError(f"The program takes a tuple of {count} arrays.")
            status = enter(arena, _plain(arrays))
        if status == BAD_INDEX:
            _, index, size = arena[:24].view(np.int64)
            raise IndexError(f"index {index} is out of bounds for size {size}")
        assert not status

    def _set_up(self, words: np.ndarray) -> tuple[object, int, Entrance, arenas.Claim]:
        era, count, sizes = threads.era, threads.get_num_threads(), self._image.sizes
        temporaries = -(-8 * (runtime.FRAME_SLOTS + sizes.slots) // _LINE) * _LINE
        scratch = temporaries + sizes.arena_bytes
        size = scratch + count * sizes.scratch_bytes
        enter = runtime.entrance(words, count, sizes.arguments, temporaries, scratch)
        return era, size, enter, arenas.Claim(size)

    def time_steps(self, arrays: Arrays, starts: Sequence[int]) -> list[float]:
        """Runs the words between each two `starts` in turn, and returns their median seconds."""
        parts = [
            np.append(self._words[i:j], [runtime.STOP] * 4) for i, j in itertools.pairwise(starts)
        ]
        setups, arrays = list(map(self._set_up, parts)), _plain(arrays)
        arena = arenas.pages(max((size for _, size, _, _ in setups), default=0))[0]
        rounds, deadline = [], time.perf_counter() + 0.3
        while len(rounds) < 2 or (len(rounds) < 21 and time.perf_counter() < deadline):
            rounds.append([])
            for _, _, enter, _ in setups:
                start = time.perf_counter()
                status = enter(arena, arrays)
                rounds[-1].append(time.perf_counter() - start)
                self._recover(enter, arena, arrays, status)
        return np.median(rounds[1:], axis=0).tolist()


def _plain(arrays: Arrays) -> Arrays:
    return tuple([np.require(array, requirements=("C", "A", "E")) for array in arrays])
