"""A nest of loops and branches over small arrays, described as one function.

The smallest kernels become scalar code inside that function, and what only they touch stays in
registers. It calls the others, so its size is bounded and equal kernels still compile once.
`small_loop_code` writes the function.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from pullback.compiler.cpu.body import Signature, signature
from pullback.compiler.cpu.runtime import MAX_ARGUMENTS
from pullback.compiler.loop_ir import Buffer, Control, Effect, Kernel, Step, leaf_steps, op_cost
from pullback.core.native import POLYNOMIAL

CALL_COST = 200  # in additions
_MEAN_COST = 8000  # of the kernels: beyond it, the calls between them are not worth saving
_MAX_UNROLLED, _MAX_WEIGHT = 120, 6000  # instructions, of one kernel and of the function
_MAX_HELD = 64  # elements of an array in registers


class Place(NamedTuple):
    """An address: one of the function's arguments, plus bytes, plus bytes for each turn taken."""

    argument: int
    offset: int
    moves: tuple[tuple[int, int], ...]  # (which of the enclosing loops, bytes)


class Work(NamedTuple):
    """A kernel to write out in place, or the position of an argument that points to its code."""

    kernel: Signature | int
    places: tuple[Place, ...]
    can_raise: bool


class Act(NamedTuple):
    """An `Effect`. The argument at `error` is a Python function that raises."""

    kind: str
    place: Place
    nbytes: int
    error: int | None


class Flow(NamedTuple):
    """A `Control`, with the cost of one turn."""

    kind: str
    blocks: tuple[tuple[Part, ...], ...]
    turns: int
    test: Place | None
    cost: int


Part = Work | Act | Flow


class Held(NamedTuple):
    """A buffer in registers. One that outlives the function is copied in and out."""

    argument: int
    nbytes: int
    outlives: bool


class SmallLoop(NamedTuple):
    """The function without its addresses, which is what gets compiled."""

    part: Part
    held: tuple[Held, ...]
    polls: bool


Argument = Buffer | Signature | Effect


def as_one_function(
    step: Control | Effect, depth: int, in_parallel: bool, is_own: Callable[[Buffer], bool]
) -> tuple[SmallLoop, list[Argument], float] | None:
    """The function, what to pass for its arguments, and its cost; None if it would not pay.

    The step's block has this `depth`, and `is_own` says that no other thread uses a buffer.
    """
    if isinstance(step, Control) and not _is_small(step):
        return None
    reader = _Reader(depth)
    part, cost = reader.part(step)
    if reader.weight > _MAX_WEIGHT or len(reader.arguments) > MAX_ARGUMENTS:
        return None
    held = [
        Held(position, x.size * x.dtype.itemsize, x.depth <= depth)
        for x, position in reader.arguments.items()
        if isinstance(step, Control) and isinstance(x, Buffer)
        if x in reader.written and x.root not in reader.in_memory
        if x.size <= _MAX_HELD and is_own(x)
    ]
    return SmallLoop(part, tuple(held), not in_parallel), list(reader.arguments), cost


def _is_small(loop: Control) -> bool:
    leaves = [step for block in loop.blocks for step in leaf_steps(block)]
    if _has_parallel(loop) or not all(isinstance(x, Kernel | Effect) for x in leaves):
        return False
    kernels = [signature(x, threaded=True)[0] for x in leaves if isinstance(x, Kernel)]
    is_cheap = sum(kernel.cost() for kernel in kernels) <= _MEAN_COST * len(kernels)
    return is_cheap and all(kernel.tasks() == 1 for kernel in kernels)


def _has_parallel(step: Step) -> bool:
    return isinstance(step, Control) and (
        step.kind == "parallel"
        or any(_has_parallel(inner) for block in step.blocks for inner in block.steps)
    )


def _weight(kernel: Signature) -> int:
    """About how many instructions it has as scalar code."""
    each = sum(1 if op_cost(x.op) < POLYNOMIAL else POLYNOMIAL for x in kernel.body)
    return math.prod(kernel.shape) * (each + len(kernel.writes))


class _Reader:
    """Turns steps into parts, and notes how they use each buffer."""

    def __init__(self, depth: int) -> None:
        self.depth, self.weight = depth, 0
        self.arguments: dict[Argument, int] = {}
        self.written: set[Buffer] = set()
        self.in_memory: set[Buffer] = set()  # reached through an address known only at run time

    def _argument(self, x: Argument) -> int:
        return self.arguments.setdefault(x, len(self.arguments))

    def _place(self, buffer: Buffer, offset: int) -> Place:
        size, moves = buffer.dtype.itemsize, []
        # A window of a loop further out is an argument, since that loop moves it.
        while buffer.alias is not None and not (buffer.step and buffer.depth <= self.depth):
            if buffer.step:
                moves.append((buffer.depth - self.depth - 1, buffer.step * size))
            buffer, offset = buffer.alias, offset + buffer.start
        if moves or buffer.alias is not None:
            self.in_memory.add(buffer.root)
        return Place(self._argument(buffer), offset * size, tuple(moves))

    def part(self, step: Step) -> tuple[Part, float]:
        """The step as a part, and its cost."""
        if isinstance(step, Control):
            return self._flow(step)
        self.written.update(buffer.root for buffer in step.writes())
        if isinstance(step, Kernel):
            return self._work(step)
        assert isinstance(step, Effect)
        buffer, offset, _ = step.access
        error = self._argument(step) if step.kind == "check" else None
        self.weight += 10
        act = Act(step.kind, self._place(buffer, offset), step.size * buffer.dtype.itemsize, error)
        return act, step.size

    def _work(self, step: Kernel) -> tuple[Work, float]:
        kernel, arguments = signature(step, threaded=False)
        places = tuple(self._place(*argument) for argument in arguments)
        if kernel.product or (kernel.shape and _weight(kernel) > _MAX_UNROLLED):
            self.in_memory.update(buffer.root for buffer, _ in arguments)
            self.weight += 3 * len(places)
            return Work(self._argument(kernel), places, step.can_raise()), kernel.cost() + CALL_COST
        indexed = [x.attr for x in kernel.body if x.op == "load" and x.args]
        indexed += [write.access for write in kernel.writes if write.offset is not None]
        self.in_memory.update(arguments[access.buffer][0].root for access in indexed)
        self.weight += _weight(kernel)
        return Work(kernel, places, step.can_raise()), kernel.cost()

    def _flow(self, step: Control) -> tuple[Flow, float]:
        found = [[self.part(inner) for inner in block.steps] for block in step.blocks]
        blocks = tuple(tuple(part for part, _ in pairs) for pairs in found)
        cost = sum(own for pairs in found for _, own in pairs)
        test = step.test and self._place(step.test.buffer, step.test.offset)
        flow = Flow(step.kind, blocks, step.count, test, int(min(cost + 10, 2**60)))
        return flow, cost * max(step.count, 1)
