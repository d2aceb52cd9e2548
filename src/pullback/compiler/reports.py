"""A program's steps, described and timed for people to read."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pullback.compiler.cpu.executable import Executable
from pullback.compiler.cpu.processor import host
from pullback.compiler.cpu.routines.table import has_routine
from pullback.compiler.cpu.timing import time_leaves
from pullback.compiler.keeping import Arrays
from pullback.compiler.loop_ir import Control, Effect, HostCall, Kernel, Step, leaf_steps, walk
from pullback.compiler.stages import Stages
from pullback.core.errors import Line
from pullback.core.ir import Equation


class KernelReport(NamedTuple):
    """One step of a program."""

    kind: str  # "loop", "reduce", "matmul", "routine", "control", "once", "numpy" or an effect's
    shape: tuple[int, ...]
    ops: tuple[str, ...]  # the primitives that were fused into it
    line: Line | None
    equations: tuple[int, ...]  # their places in `Program.graph.equations`
    seconds: float | None = None
    depth: int = 0  # how many loops and branches enclose it


def report_steps(stages: Stages, arrays: Arrays | None) -> list[KernelReport]:
    """Every step, timed on the program's arguments if they are given. It overwrites them."""
    block = stages.block
    has_effects = any(isinstance(x, HostCall) and x.equation.has_effect for x in leaf_steps(block))
    times = {} if arrays is None or has_effects else _times(stages, arrays)
    places = {equation: i for i, equation in enumerate(stages.graph.equations)}
    reports = [
        _report(step, places, loop)._replace(seconds=times.get(step), depth=depth)
        for step, depth, loop in _all_steps(block.steps)
    ]
    once = stages.image.preparation.steps
    reports[:once] = [x._replace(kind="once") for x in reports[:once]]
    return reports


def _times(stages: Stages, arrays: Arrays) -> dict[Step, float]:
    _, block, memory, starts, image = stages
    steps = block.steps
    if kept := image.preparation.kept:
        arrays = (*arrays, np.array(True), *(np.zeros(size, np.uint8) for size in kept))
    controls = [x for x, _, _ in _all_steps(steps) if isinstance(x, Control)]
    times = time_leaves(block, memory, host(), arrays) if controls else {}
    for control in reversed(controls):
        times[control] = sum(times[x] for inner in control.blocks for x in inner.steps)
    if all(control.kind != "while" for control in controls):
        # The real program may fuse a loop or share it among threads, so it sets the scale.
        for step, seconds in zip(steps, Executable(image).time_steps(arrays, starts)):
            scale = seconds / (times.get(step) or 1)
            times.update({x: times.get(x, 0) * scale for x, _, _ in _all_steps([step])})
            times[step] = seconds
    return times


def _all_steps(
    steps: list[Step], depth: int = 0, loop: Control | None = None
) -> Iterator[tuple[Step, int, Control | None]]:
    """Each step, how many others enclose it, and the nearest of those."""
    for step in steps:
        yield step, depth, loop
        if isinstance(step, Control):
            for block in step.blocks:
                yield from _all_steps(block.steps, depth + 1, step)


def _report(step: Step, places: Mapping[Equation, int], loop: Control | None) -> KernelReport:
    if isinstance(step, Kernel):
        sources = [*(e.source for e in walk(step.roots()) if e.source), *step.sources]
        kind = "matmul" if step.product else "reduce" if step.reduced_axes() else "loop"
        shape = step.shape + (step.product.depth if step.product else ())
    elif isinstance(step, HostCall):
        sources = [step.equation]
        kind = "routine" if has_routine(step.equation, host()) else "numpy"
        shape = step.equation.outputs[0].shape if step.outputs else ()
    elif isinstance(step, Effect):
        sources, kind, shape = [step.source], step.kind, (step.size,)
    else:
        sources, kind, shape = [step.source], "control", (step.count,) if step.count else ()
    sources = sorted(dict.fromkeys(sources), key=lambda equation: places.get(equation, 0))
    ops = tuple(dict.fromkeys(equation.primitive.name for equation in sources)) or ("copy",)
    line = sources[0].line if sources else loop and loop.source.line
    return KernelReport(kind, shape, ops, line, tuple(places[x] for x in sources if x in places))
