"""The compiler's stages in order."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pullback.compiler.cpu.image import Image
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.cpu.progress import Progress
from pullback.compiler.cpu.schedule import Schedule
from pullback.compiler.kernels.fuse import fuse
from pullback.compiler.kernels.memory import plan_memory, resolve_commits
from pullback.compiler.kernels.preparing import set_apart
from pullback.compiler.loop_ir import Block, MemoryPlan, Preparation
from pullback.compiler.lowering.lower import lower
from pullback.compiler.passes.convolutions.rewrite import rewrite_convolutions
from pullback.compiler.passes.loops import restructure_loops, sparsify
from pullback.compiler.passes.simplify import simplify
from pullback.compiler.passes.tiling import tile_rows
from pullback.core.interpreter.collector import without_collection
from pullback.core.ir import Graph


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


class Stages(NamedTuple):
    """What the stages made of a graph."""

    graph: Graph
    block: Block
    memory: MemoryPlan
    starts: list[int]
    image: Image


def run_stages(
    graph: Graph, in_place: Mapping[int, int], cpu: Cpu, steady: Sequence[int]
) -> Stages:
    progress = Progress()
    with progress.shown(), without_collection():
        graph, block, schedule = plan(graph, in_place, cpu, steady)
        return Stages(graph, block, schedule.plan, schedule.starts, schedule.link(cpu, progress))
