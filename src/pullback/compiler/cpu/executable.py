"""Running a schedule: the memory that each call needs, and the errors that it reports."""

import itertools
import time
from typing import NamedTuple

import numpy as np

from pullback.compiler.cpu import runtime
from pullback.compiler.cpu.body import BAD_INDEX
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.cpu.schedule import Schedule
from pullback.compiler.cpu.threads import get_num_threads


class _Frame(NamedTuple):
    """The state and the arena of one call at a time."""

    threads: int
    generation: int
    address: int
    words: np.ndarray
    arena: np.ndarray


class Executable:
    """A schedule that can run. Making one compiles its kernels to machine code."""

    def __init__(self, schedule: Schedule, cpu: Cpu, arguments: int) -> None:
        self._schedule, self._arguments = schedule, arguments
        self._words = schedule.link(cpu)
        self._enter = runtime.runtime().enter
        self._idle: list[_Frame] = []

    def run(self, arrays: tuple[np.ndarray, ...]) -> None:
        try:
            frame = self._idle.pop()
        except IndexError:
            frame = self._new_frame()
        if frame.threads != get_num_threads() or frame.generation != runtime.generation:
            frame = self._new_frame()
        try:
            if len(arrays) != self._arguments or type(arrays) is not tuple:
                raise TypeError(f"The program takes a tuple of {self._arguments} arrays.")
            if status := self._enter(frame.address, arrays):
                self._recover(frame, arrays, status)
        finally:
            self._idle.append(frame)

    def _recover(self, frame: _Frame, arrays: tuple[np.ndarray, ...], status: int) -> None:
        if status == runtime.BAD_LAYOUT:
            status = self._enter(frame.address, _plain(arrays))
        if status == BAD_INDEX:
            raise IndexError(f"index {frame.words[1]} is out of bounds for size {frame.words[2]}")
        assert not status

    def _new_frame(self) -> _Frame:
        schedule, threads = self._schedule, get_num_threads()
        plan = schedule.plan
        arena, start = runtime.pages(plan.arena_bytes + threads * plan.scratch_bytes)
        words = np.zeros(runtime.FRAME_SLOTS + schedule.slots, np.int64)
        words[runtime.FRAME_POOL] = runtime.pool(threads)
        words[runtime.FRAME_SCHEDULE] = self._words.ctypes.data
        words[runtime.FRAME_COUNT] = self._arguments
        words[runtime.FRAME_SLOTS + schedule.arena_slot] = start
        words[runtime.FRAME_SLOTS + schedule.scratch_slot] = start + plan.arena_bytes
        return _Frame(threads, runtime.generation, words.ctypes.data, words, arena)

    def time_steps(self, arrays: tuple[np.ndarray, ...]) -> list[float]:
        """Runs the outermost steps one at a time, and returns the median seconds of each."""
        frame, arrays, starts = self._new_frame(), _plain(arrays), self._schedule.starts
        parts = [
            np.append(self._words[i:j], [runtime.STOP] * 4) for i, j in itertools.pairwise(starts)
        ]
        addresses = [part.ctypes.data for part in parts]
        rounds, deadline = [], time.perf_counter() + 0.3
        while len(rounds) < 2 or (len(rounds) < 21 and time.perf_counter() < deadline):
            rounds.append([])
            for address in addresses:
                frame.words[runtime.FRAME_SCHEDULE] = address
                start = time.perf_counter()
                status = self._enter(frame.address, arrays)
                rounds[-1].append(time.perf_counter() - start)
                self._recover(frame, arrays, status)
        return np.median(rounds[1:], axis=0).tolist()


def _plain(arrays: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return tuple([np.require(array, requirements=("C", "A", "E")) for array in arrays])
