"""The compiler's stages in order, and the program that comes out of them."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pullback.compiler.cpu.digest import graph_key, program_key
from pullback.compiler.cpu.disk import open_cache
from pullback.compiler.cpu.executable import Executable
from pullback.compiler.cpu.image import Image
from pullback.compiler.cpu.processor import Cpu, host
from pullback.compiler.cpu.progress import Progress
from pullback.compiler.cpu.routines.table import has_routine
from pullback.compiler.cpu.schedule import Schedule
from pullback.compiler.cpu.timing import time_leaves
from pullback.compiler.keeping import Arrays, Shelf
from pullback.compiler.kernels.fuse import fuse
from pullback.compiler.kernels.memory import plan_memory, resolve_commits
from pullback.compiler.kernels.preparing import set_apart
from pullback.compiler.loop_ir import (
    Block,
    Control,
    Effect,
    HostCall,
    Kernel,
    MemoryPlan,
    Preparation,
    Step,
    leaf_steps,
    walk,
)
from pullback.compiler.lowering.lower import lower
from pullback.compiler.passes.convolutions.rewrite import rewrite_convolutions
from pullback.compiler.passes.loops import restructure_loops, sparsify
from pullback.compiler.passes.simplify import simplify
from pullback.compiler.passes.tiling import tile_rows
from pullback.core.errors import Line
from pullback.core.interpreter.collector import without_collection
from pullback.core.ir import Equation, Graph

__all__ = ["KernelReport", "Program", "Shelf", "graph_key", "plan"]


class KernelReport(NamedTuple):
    """One step of a program, for people to read."""

    kind: str  # "loop", "reduce", "matmul", "routine", "control", "once", "numpy" or an effect's
    shape: tuple[int, ...]
    ops: tuple[str, ...]  # the primitives that were fused into it
    line: Line | None
    equations: tuple[int, ...]  # their places in `Program.graph.equations`
    seconds: float | None = None
    depth: int = 0  # how many loops and branches enclose it


def plan(
    graph: Graph, in_place: Mapping[int, int], cpu: Cpu, steady: Sequence[int] = ()
) -> tuple[Graph, Block, Schedule]:
    """Every stage up to LLVM: the simplified graph before tiling, its steps, and their schedule."""
    graph = simplify(graph)
    graph = sparsify(graph if (new := restructure_loops(graph)) is graph else simplify(new))
    tiled = tile_rows(rewrite_convolutions(graph, cpu, steady), cpu)
    block = lower(tiled, in_place, cpu, frozenset(steady))
    fuse(block, cpu)
    resolve_commits(block, cpu, frozenset(in_place.values()))
    arguments = len(graph.inputs) + len(graph.outputs) - len(in_place)
    first = set_apart(block, arguments) if steady else Preparation()
    return graph, block, Schedule(block, plan_memory(block, cpu), arguments, first)


class _Stages(NamedTuple):
    """What the stages made of a graph."""

    graph: Graph
    block: Block
    memory: MemoryPlan
    starts: list[int]
    image: Image


def _compile(graph: Graph, in_place: Mapping[int, int], steady: Sequence[int]) -> _Stages:
    progress = Progress()
    with progress.shown(), without_collection():
        graph, block, schedule = plan(graph, in_place, host(), steady)
        return _Stages(
            graph, block, schedule.plan, schedule.starts, schedule.link(host(), progress)
        )


class Program:
    """Native code for a graph. If the cache on disk has it, no stage runs until it is looked into.

    Args:
        graph: What to compute.
        in_place: Maps an output's position to the position of an input of the same shape and
            dtype, whose buffer receives it. That input may be unused. Such buffers are written
            only after the last operation that can raise.
        steady: The positions of inputs that seldom change, and never while somebody holds them.
            What is made of them alone, such as packed weights, is kept from call to call.
        shelf: Where that is kept. Programs that share one keep only the latest's.

    Attributes:
        arena_bytes: The memory for temporaries.
        run: Takes a tuple of the inputs, followed by a buffer for each output that is not in
            place. The caller vouches for shapes and dtypes. Inputs may have any strides and
            alignment, and a float stands for a 0-d float64. Arrays that are written must be
            C-contiguous, aligned, and share memory with no other. Any number of threads may run
            one program at once.
    """

    def __init__(
        self,
        graph: Graph,
        in_place: Mapping[int, int] | None = None,
        steady: Sequence[int] = (),
        shelf: Shelf | None = None,
    ) -> None:
        in_place = dict(in_place or {})
        self._fresh = [y for i, y in enumerate(graph.outputs) if i not in in_place]
        self._compile = functools.partial(_compile, graph, in_place, steady)
        self._made: _Stages | None = None
        image = self._image(graph, in_place, steady)
        self.arena_bytes = image.sizes.arena_bytes + image.sizes.scratch_bytes
        self.run: Callable[[Arrays], None] = Executable(image).run
        if image.preparation.steps:
            self.run = functools.partial((shelf or Shelf()).run, self.run, image.preparation)

    def _image(self, graph: Graph, in_place: Mapping[int, int], steady: Sequence[int]) -> Image:
        cache = open_cache()
        with without_collection():
            key = cache and program_key(graph, in_place, host(), steady)
        if not (cache and key):
            return self._stages.image
        if (data := cache.read(key)) and (image := Image.from_bytes(data, host())):
            return image
        if not (image := self._stages.image).python:
            cache.write(key, image.to_bytes())
        return image

    @property
    def _stages(self) -> _Stages:
        made = self._made = self._made or self._compile()
        return made

    def forget_stages(self) -> None:
        """Frees what only `graph` and `kernels` need. They would run the stages again."""
        self._made = None

    @property
    def graph(self) -> Graph:
        """The graph after simplification, with the same inputs and outputs."""
        return self._stages.graph

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Runs on these inputs, and returns new arrays for the outputs that are not in place."""
        outputs = [np.empty(y.shape, y.dtype) for y in self._fresh]
        self.run((*inputs, *outputs))
        return outputs

    def kernels(
        self, inputs: tuple[np.ndarray, ...] | None = None, inside: bool = False
    ) -> list[KernelReport]:
        """The steps in order. Given inputs, it times each step, on copies of them.

        A loop or a branch is one step. It is followed by the fallbacks in it, or with `inside` by
        all its steps, which share its time among them. A while loop is timed for one turn.
        """
        block = self._stages.block
        has_effects = any(
            isinstance(x, HostCall) and x.equation.has_effect for x in leaf_steps(block)
        )
        times = {} if inputs is None or has_effects else self._times(inputs)
        places = {equation: i for i, equation in enumerate(self.graph.equations)}
        reports = [
            _report(step, places, loop)._replace(seconds=times.get(step), depth=depth)
            for step, depth, loop in _all_steps(block.steps)
        ]
        once = self._stages.image.preparation.steps
        reports[:once] = [x._replace(kind="once") for x in reports[:once]]
        return [x for x in reports if inside or not x.depth or x.kind == "numpy"]

    def _times(self, inputs: tuple[np.ndarray, ...]) -> dict[Step, float]:
        arrays = (*map(np.array, inputs), *(np.empty(y.shape, y.dtype) for y in self._fresh))
        _, block, memory, starts, image = self._stages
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
