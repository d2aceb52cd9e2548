"""Timing each step inside loops, with a schedule that reads the clock after every one."""

import ctypes
import functools
import sys
import time

import llvmlite.binding as llvm
import numpy as np

from pullback.compiler.cpu.executable import Executable
from pullback.compiler.cpu.processor import Cpu, host
from pullback.compiler.cpu.progress import Progress
from pullback.compiler.cpu.schedule import Schedule
from pullback.compiler.loop_ir import Block, Control, Effect, MemoryPlan, Step, leaf_steps

# A kernel that adds the nanoseconds since its last call to a total, and 1 to a count after that.
_TICK = """
declare i32 @pullback_clock(ptr, i32)
define void @tick(ptr %args, i64 %chunk, i64 %thread) {
  %time = alloca { i64, i32, i32 }
  %ignored = call i32 @pullback_clock(ptr %time, i32 1)
  %seconds = load i64, ptr %time
  %rest.at = getelementptr i64, ptr %time, i64 1
  %rest = load i32, ptr %rest.at
  %wide = zext i32 %rest to i64
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %wide
  %last.at = load ptr, ptr %args
  %last = load i64, ptr %last.at
  store i64 %now, ptr %last.at
  %passed = sub i64 %now, %last
  %change = insertelement <2 x i64> <i64 0, i64 1>, i64 %passed, i32 0
  %tally.p = getelementptr ptr, ptr %args, i64 1
  %tally.at = load ptr, ptr %tally.p
  %tally = load <2 x i64>, ptr %tally.at, align 8
  %sum = add <2 x i64> %tally, %change
  store <2 x i64> %sum, ptr %tally.at, align 8
  ret void
}
"""
_LAST, _START, _IDLE = range(3)  # the rows of the tally that are no step's


@functools.cache
def _tick() -> tuple[list[int], object]:
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    clock = library["_timespec64_get" if sys.platform == "win32" else "timespec_get"]
    llvm.add_symbol("pullback_clock", ctypes.cast(clock, ctypes.c_void_p).value or 0)
    return host().compile([_TICK], ["tick"])


class _TimedSchedule(Schedule):
    """Every step is a call of its own, and turns run in order.

    The numbers may be stand-ins, on which a while loop need not end, so each takes one turn.
    """

    def __init__(self, block: Block, plan: MemoryPlan, arguments: int) -> None:
        self.rows: dict[Step, int] = {x: i for i, x in enumerate(leaf_steps(block), _IDLE + 1)}
        self.tally = np.zeros((len(self.rows) + _IDLE + 1, 2), np.int64)
        super().__init__(block, plan, arguments)

    def _read_clock(self, row: int) -> None:
        self._call(_tick()[0][0], 1, [(0, self.tally[i].ctypes.data) for i in (_LAST, row)])

    def _step(self, step: Step) -> float:
        if not self._words:
            for row in [_START] * 4 + [_IDLE] * 16:
                self._read_clock(row)
        if isinstance(step, Effect) and step.kind == "check":
            return 0
        cost = super()._step(step)
        if step in self.rows:
            self._read_clock(self.rows[step])
        return cost

    def _small_loop(self, step: Control | Effect) -> float | None:
        return super()._small_loop(step) if isinstance(step, Effect) else None

    def _while(self, step: Control) -> float:
        return sum(map(self._block, step.blocks))

    def _is_shared_out(self, step: Control) -> bool:
        return False


def time_leaves(
    block: Block, plan: MemoryPlan, cpu: Cpu, arrays: tuple[np.ndarray, ...]
) -> dict[Step, float]:
    """The median seconds of each step that holds no others, over all its turns."""
    schedule = _TimedSchedule(block, plan, len(arrays))
    run = Executable(schedule.link(cpu, Progress())).run
    rounds, deadline = [], time.perf_counter() + 0.3
    while len(rounds) < 2 or (len(rounds) < 21 and time.perf_counter() < deadline):
        schedule.tally[...] = 0
        run(arrays)
        rounds.append(schedule.tally.copy())
    totals, counts = np.median(rounds[1:], axis=0).T
    # A step that is quicker than the clock can tell still takes a nanosecond.
    seconds = np.maximum(totals - counts * totals[_IDLE] / max(counts[_IDLE], 1), counts) * 1e-9
    return {step: float(seconds[row]) for step, row in schedule.rows.items()}
