"""The primitive behind `cond`, and its rules.

Its operands are a 0-d boolean and then those of the branches, `(if_false, if_true)`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pullback.core.ir import Graph, Var
from pullback.core.tensor import Tensor
from pullback.ops.creation.filled import zeros
from pullback.ops.elementwise.arithmetic import logical_not, where_p
from pullback.ops.index.gathers import gather_p
from pullback.ops.reduce.reductions import any_p, argmax_p
from pullback.ops.rules import zeros_of
from pullback.ops.shape.reshaping import reshape_p
from pullback.transforms.batching import batch_size, batched_graph, marked, run_batched, widened
from pullback.transforms.control.residuals import small_reads
from pullback.transforms.subgraphs import (
    Flags,
    GraphPrimitive,
    cotangent_flags,
    either,
    jvp_graph,
    present,
    rewired,
    select,
    specs_of,
    spread,
    tangent_flags,
    used_inputs,
    vjp_graph,
)
from pullback.transforms.tracing import build, interpreter, replay

Branches = tuple[Graph, Graph]


def _evaluate(predicate: np.ndarray, *operands: np.ndarray, branches: Branches) -> list[np.ndarray]:
    return interpreter(branches[bool(predicate)])(*operands)


def _flow(seeded: Flags, branches: Branches) -> list[bool]:
    return either(*(tangent_flags(branch, seeded[1:]) for branch in branches))


def _vjp(g: Any, out: Any, args: Any, needs: Any, branches: Branches) -> list[Any]:
    """The branch that was taken runs again, and then backward."""
    seeded = present(g)
    reached = either(*(cotangent_flags(branch, seeded) for branch in branches))
    wanted = [a and b for a, b in zip(needs[1:], reached)]
    if not any(wanted):
        return [None] * len(args)
    backward = [vjp_graph(branch, seeded, wanted) for branch in branches]
    operands = [*args[1:], *select(g, seeded)]
    reads = [small_reads(graph, graph.inputs[len(args) - 1 :]) for graph in backward]
    if any(reads):
        backward, operands = _with_reads_made(backward, reads, args, operands)
    return [None, *spread(cond_p(args[0], *operands, branches=tuple(backward)), wanted)]


def _with_reads_made(
    backward: list[Graph], reads: list[list[Var]], args: Any, operands: list[Any]
) -> tuple[list[Graph], list[Any]]:
    """Backward branches that take what they read of long arrays, and their operands.

    A loop around them then stores those parts on each turn, and not the arrays.
    """
    every, count = reads[0] + reads[1], len(args) - 1

    def reader(graph: Graph, own: list[Var]) -> Graph:
        piece = rewired(graph, graph.inputs[:count], own)

        def read(*inputs: Tensor) -> list[Tensor]:
            values = dict(zip(own, replay(piece, inputs)))
            return [values[x] if x in values else zeros_of(x) for x in every]

        return build(read, piece.inputs)

    operands = operands + cond_p(*args, branches=tuple(map(reader, backward, reads)))
    graphs = [rewired(graph, graph.inputs + every, graph.outputs) for graph in backward]
    used = used_inputs(graphs)
    return [replace(x, inputs=select(x.inputs, used)) for x in graphs], select(operands, used)


def _jvp(tangents: Any, out: Any, args: Any, branches: Branches) -> list[Any]:
    """The branch runs again, with tangents. The compiler drops the first run."""
    seeded = present(tangents[1:])
    wanted = _flow(present(tangents), branches)
    forward = tuple(jvp_graph(branch, seeded, wanted, is_part=True) for branch in branches)
    results = cond_p(*args, *select(tangents[1:], seeded), branches=forward)
    return spread(results[len(out) :], wanted)


def choose(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """The examples of `chosen` where the mask holds, and of `other` elsewhere."""
    return where_p(reshape_p(mask, shape=mask.shape + (1,) * (chosen.ndim - 1)), chosen, other)


def stand_ins(mask: Tensor, values: Sequence[Tensor], batched: Flags) -> list[Tensor]:
    """The values, with an example that the mask selects in the place of each that it does not.

    So code never meets numbers that it was guarded from, to raise, hang or give NaN on them.
    """
    first = argmax_p(mask, axes=(0,), keepdims=True)
    return [choose(mask, x, gather_p(x, first)) if flag else x for x, flag in zip(values, batched)]


def any_example(mask: Tensor) -> Tensor:
    return any_p(mask, axes=(0,), keepdims=False)


def _where_taken(branch: Graph, mask: Tensor, args: Sequence[Tensor], batched: Flags) -> list[Any]:
    """The branch's results, which mean something for the examples that the mask selects."""
    size, everything = len(mask), [True] * len(branch.outputs)

    def skip(*_: Tensor) -> list[Tensor]:
        return [zeros((size, *y.shape), y.dtype) for y in branch.outputs]

    def take(mask: Tensor, *args: Tensor) -> list[Tensor]:
        results, flags = run_batched(branch, stand_ins(mask, args, batched), batched)
        return widened(results, flags, everything, size)

    if size == 0:
        return skip()
    graphs = tuple(build(f, [mask, *args]) for f in (skip, take))
    return cond_p(any_example(mask), mask, *args, branches=graphs)


def _batch(args: Any, batched: Any, branches: Branches) -> list[Any]:
    size, (predicate, *operands) = batch_size(args, batched), args
    if batched[0]:
        if_false, if_true = (
            _where_taken(branch, mask, operands, batched[1:])
            for branch, mask in zip(branches, (logical_not(predicate), predicate))
        )
        return [choose(predicate, a, b) for a, b in zip(if_true, if_false)]
    found = [batched_graph(branch, batched[1:], size) for branch in branches]
    flags = either(found[0][1], found[1][1])
    graphs = tuple(
        graph if own == flags else batched_graph(branch, batched[1:], size, flags)[0]
        for branch, (graph, own) in zip(branches, found)
    )
    return marked(cond_p(*args, branches=graphs), flags)


cond_p: GraphPrimitive = GraphPrimitive(
    "cond",
    _evaluate,
    spec=lambda *_, branches: specs_of(branches[0].outputs),
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    flow=_flow,
    lowering="cond",
    reads_memory=True,
)
cond_p.with_graphs = lambda change, branches: {"branches": tuple(change(x, 0) for x in branches)}
