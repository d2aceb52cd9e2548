"""The compiler's stages in order, and the program that comes out of them."""

import contextlib
import gc
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pullback.compiler.cpu.executable import Executable
from pullback.compiler.cpu.schedule import Schedule
from pullback.compiler.cpu.target import Cpu, host
from pullback.compiler.kernels.fuse import fuse
from pullback.compiler.kernels.memory import plan_memory, resolve_commits
from pullback.compiler.loop_ir import Block, Control, HostCall, Kernel, Step, leaf_steps, walk
from pullback.compiler.lowering.lower import lower
from pullback.compiler.passes.loops import restructure_loops, sparsify
from pullback.compiler.passes.simplify import simplify
from pullback.compiler.passes.tiling import tile_rows
from pullback.core.errors import Line
from pullback.core.ir import Equation, Graph


class KernelReport(NamedTuple):
    """One step of a program, for people to read."""

    kind: str  # "loop", "reduce", "matmul", "control", or "numpy" for a fallback
    shape: tuple[int, ...]
    ops: tuple[str, ...]  # the primitives that were fused into it
    line: Line | None
    equations: tuple[int, ...]  # their places in `Program.graph.equations`
    seconds: float | None = None


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The stages make many small objects and no garbage, and collecting would scan them often."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def plan(graph: Graph, in_place: Mapping[int, int], cpu: Cpu) -> tuple[Graph, Block, Schedule]:
    """Every stage up to LLVM: the simplified graph, its steps, and their schedule."""
    graph = sparsify(simplify(restructure_loops(graph)))
    block = lower(tile_rows(graph, cpu), in_place, cpu)
    fuse(block, cpu)
    resolve_commits(block, cpu, frozenset(in_place.values()))
    arguments = len(graph.inputs) + len(graph.outputs) - len(in_place)
    return graph, block, Schedule(block, plan_memory(block, cpu), arguments)


class Program:
    """Native code for a graph.

    Args:
        graph: What to compute.
        in_place: Maps an output's position to the position of an input of the same shape and
            dtype, whose buffer receives it. That input may be unused. Such buffers are written
            only after the last operation that can raise.

    Attributes:
        graph: The graph after simplification, with the same inputs and outputs.
        arena_bytes: The memory for temporaries.
        run: Takes a tuple of the inputs, followed by a buffer for each output that is not in
            place. The caller vouches for shapes and dtypes. Inputs may have any strides and
            alignment, and a float stands for a 0-d float64. Arrays that are written must be
            C-contiguous, aligned, and share memory with no other. Any number of threads may run
            one program at once.
    """

    def __init__(self, graph: Graph, in_place: Mapping[int, int] | None = None) -> None:
        in_place = in_place or {}
        with _without_collection():
            self.graph, self._block, schedule = plan(graph, in_place, host())
        self.arena_bytes = schedule.plan.arena_bytes + schedule.plan.scratch_bytes
        self._fresh = [y for i, y in enumerate(graph.outputs) if i not in in_place]
        self._executable = Executable(schedule, host(), len(graph.inputs) + len(self._fresh))
        self.run = self._executable.run

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Runs on these inputs, and returns new arrays for the outputs that are not in place."""
        outputs = [np.empty(y.shape, y.dtype) for y in self._fresh]
        self.run((*inputs, *outputs))
        return outputs

    def kernels(self, inputs: tuple[np.ndarray, ...] | None = None) -> list[KernelReport]:
        """The steps in order. Given inputs, it times each step, on copies of them.

        A loop or a branch is one step, followed by the fallbacks inside it, which have no time.
        """
        steps, reports = self._block.steps, []
        times: list[float | None] = [None] * len(steps)
        if inputs is not None and not any(equation.has_effect for equation in self.graph.equations):
            outputs = [np.empty(y.shape, y.dtype) for y in self._fresh]
            times = [*self._executable.time_steps((*map(np.array, inputs), *outputs))]
        places = {equation: i for i, equation in enumerate(self.graph.equations)}
        for step, seconds in zip(steps, times):
            reports.append(_report(step, places)._replace(seconds=seconds))
            for block in step.blocks if isinstance(step, Control) else []:
                reports += [
                    _report(x, places) for x in leaf_steps(block) if isinstance(x, HostCall)
                ]
        return reports


def _report(step: Step, places: Mapping[Equation, int]) -> KernelReport:
    if isinstance(step, Kernel):
        sources = [*(e.source for e in walk(step.roots()) if e.source), *step.sources]
        kind = "matmul" if step.product else "reduce" if step.reduced_axes() else "loop"
        shape = step.shape + (step.product.depth if step.product else ())
    elif isinstance(step, HostCall):
        sources, kind = [step.equation], "numpy"
        shape = step.equation.outputs[0].shape if step.outputs else ()
    else:
        sources, kind, shape = [step.source], "control", (step.count,)
    sources = sorted(dict.fromkeys(sources), key=lambda equation: places.get(equation, 0))
    ops = tuple(dict.fromkeys(equation.primitive.name for equation in sources)) or ("copy",)
    line = sources[0].line if sources else None
    return KernelReport(kind, shape, ops, line, tuple(places[x] for x in sources if x in places))
