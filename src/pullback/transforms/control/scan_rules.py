"""The primitive behind `scan`, and its rules. Each rule is another scan.

Its operands are `(*consts, *carry, *xs)` and its results `(*final carry, *ys)`. The body takes
the same, with one row of each of `xs`, and gives the next carry and one row of each of `ys`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.ir import Graph, Spec
from pullback.core.tensor import Tensor
from pullback.ops.creation.filled import zeros_like
from pullback.ops.rules import or_zeros
from pullback.ops.shape.reshaping import transpose_p
from pullback.transforms.batching import batch_size, batched_loop_body, marked, widened
from pullback.transforms.control.residuals import residuals
from pullback.transforms.subgraphs import (
    Flags,
    GraphPrimitive,
    cotangent_flags,
    jvp_graph,
    linearized_graph,
    present,
    rewired,
    saturated,
    select,
    split,
    spread,
    tangent_flags,
)
from pullback.transforms.tracing import build, interpreter


def _spec(*_: Any, body: Graph, n_carry: int, length: int, **__: Any) -> list[Spec]:
    return [
        Spec(y.shape if i < n_carry else (length, *y.shape), y.dtype)
        for i, y in enumerate(body.outputs)
    ]


def _evaluate(
    *args: np.ndarray, body: Graph, n_consts: int, n_carry: int, length: int, reverse: bool
) -> list[np.ndarray]:
    consts, carry, xs = split(args, n_consts, n_carry)
    ys = [np.empty((length, *y.shape), y.dtype) for y in body.outputs[n_carry:]]
    step = interpreter(body)
    for t in reversed(range(length)) if reverse else range(length):
        results = step(*consts, *carry, *[x[t, ...] for x in xs])
        carry = results[:n_carry]
        for y, row in zip(ys, results[n_carry:]):
            y[t] = row
    return carry + ys


def loop_tangent_flags(body: Graph, seeded: Flags, n_consts: int, n_carry: int) -> list[bool]:
    """Which inputs of a loop's body have a tangent on some turn."""
    consts, carry, xs = split(seeded, n_consts, n_carry)
    carry = saturated(carry, lambda flags: tangent_flags(body, consts + flags + xs))
    return consts + carry + xs


def loop_flow(seeded: Flags, body: Graph, n_consts: int, n_carry: int, **_: Any) -> list[bool]:
    """Which results of a loop have a tangent."""
    seeded = loop_tangent_flags(body, seeded, n_consts, n_carry)
    return seeded[n_consts : n_consts + n_carry] + tangent_flags(body, seeded)[n_carry:]


def loop_jvp(
    body: Graph, args: Sequence[Any], tangents: Sequence[Any], n_consts: int, n_carry: int
) -> tuple[Graph, list[list[Any]], list[bool]]:
    """A body that takes and gives tangents after the values in each group.

    Returns it, its operands in three groups (consts, carry, xs), and which outputs have tangents.
    """
    seeded = loop_tangent_flags(body, present(tangents), n_consts, n_carry)
    flags = split(seeded, n_consts, n_carry)
    wanted = loop_flow(seeded, body, n_consts, n_carry)
    graph = jvp_graph(body, seeded, wanted)

    def grouped(items: Sequence[Any]) -> list[list[Any]]:
        values, seeds = split(items, len(args))
        counts = sum(flags[0]), sum(flags[1])
        return [a + b for a, b in zip(split(values, n_consts, n_carry), split(seeds, *counts))]

    carry, ys, d_carry, d_ys = split(
        graph.outputs, n_carry, len(body.outputs) - n_carry, sum(flags[1])
    )
    inputs = [var for group in grouped(graph.inputs) for var in group]
    seeds = map(or_zeros, select(tangents, seeded), select(args, seeded))
    return rewired(graph, inputs, carry + d_carry + ys + d_ys), grouped([*args, *seeds]), wanted


def _jvp(
    tangents: Any, out: Any, args: Any, body: Graph, n_consts: int, n_carry: int, **steps: Any
) -> list[Any]:
    graph, (consts, carry, xs), wanted = loop_jvp(body, args, tangents, n_consts, n_carry)
    results = scan_p(
        *consts, *carry, *xs, body=graph, n_consts=len(consts), n_carry=len(carry), **steps
    )
    _, d_carry, _, d_ys = split(results, n_carry, len(carry) - n_carry, len(out) - n_carry)
    return spread(d_carry + d_ys, wanted)


def _active(
    body: Graph, needs: Flags, given: Flags, n_consts: int, n_carry: int
) -> tuple[list[bool], list[bool]]:
    """The body's inputs and outputs that lie on a path from a needed operand to a cotangent."""
    forward = loop_tangent_flags(body, needs, n_consts, n_carry)
    carry, ys = split(given, n_carry)
    carry = saturated(carry, lambda flags: cotangent_flags(body, flags + ys)[n_consts:])
    backward = cotangent_flags(body, carry + ys)
    backward[n_consts : n_consts + n_carry] = carry
    inputs = [a and b for a, b in zip(forward, backward)]
    ys = [a and b for a, b in zip(ys, tangent_flags(body, forward)[n_carry:])]
    return inputs, inputs[n_consts : n_consts + n_carry] + ys


def _vjp(
    g: Any,
    out: Any,
    args: Any,
    needs: Any,
    body: Graph,
    n_consts: int,
    n_carry: int,
    length: int,
    reverse: bool,
) -> list[Any]:
    """Runs forward again to store residuals, then backward. The compiler merges both forwards."""
    active, seeded = _active(body, needs, present(g), n_consts, n_carry)
    if not any(active):
        return [None] * len(args)
    consts, _, xs = split(args, n_consts, n_carry)
    totals = [zeros_like(x) for x in select(consts, active)]

    def both_ways(*inputs: Tensor) -> list[Tensor]:
        primals, sums, seeds = split(inputs, len(args), len(totals))
        run = linearized_graph(body, primals, active)
        terms, rest = split(run.pull(spread(seeds, seeded)), len(sums))
        return [*run.outputs[:n_carry], *(a + b for a, b in zip(sums, terms)), *rest]

    step = build(both_ways, [*body.inputs, *totals, *select(body.outputs, seeded)])
    step = step.pruned(effects=False)
    n_back = len(totals) + sum(seeded[:n_carry])
    const_vars, carry_vars, x_vars, back_vars, y_vars = split(
        step.inputs, n_consts, n_carry, len(xs), n_back
    )
    next_carry, gradients = split(step.outputs, n_carry)
    kept = residuals(step, carry_vars, x_vars, back_vars + y_vars, gradients)

    stored = []
    if kept:
        forward = Graph(step.inputs[: len(args)], step.constants, step.equations)
        stored = scan_p(
            *args,
            body=forward.pruned(next_carry + kept, effects=False),
            n_consts=n_consts,
            n_carry=n_carry,
            length=length,
            reverse=reverse,
        )[n_carry:]
    backward = rewired(step, const_vars + back_vars + y_vars + x_vars + kept, gradients)
    results = scan_p(
        *consts,
        *totals,
        *map(or_zeros, select(g, seeded), select(out, seeded)),
        *xs,
        *stored,
        body=backward,
        n_consts=n_consts,
        n_carry=n_back,
        length=length,
        reverse=not reverse,
    )
    return spread(results, active)


def _swapped(values: Sequence[Tensor], batched: Flags) -> list[Tensor]:
    """Exchanges the axes of time and batch."""
    return [
        transpose_p(x, axes=(1, 0, *range(2, x.ndim))) if flag else x
        for x, flag in zip(values, batched)
    ]


def _batch(
    args: Any, batched: Any, body: Graph, n_consts: int, n_carry: int, **steps: Any
) -> list[Any]:
    size = batch_size(args, batched)
    consts, carry, xs = split(args, n_consts, n_carry)
    _, given, x_flags = split(batched, n_consts, n_carry)
    graph, results = batched_loop_body(body, batched, size, n_consts, n_carry)
    operands = consts + widened(carry, given, results, size) + _swapped(xs, x_flags)
    carry, ys = split(
        scan_p(*operands, body=graph, n_consts=n_consts, n_carry=n_carry, **steps), n_carry
    )
    return marked(carry + _swapped(ys, results[n_carry:]), results)


scan_p: GraphPrimitive = GraphPrimitive(
    "scan",
    _evaluate,
    spec=_spec,
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    flow=loop_flow,
    lowering="scan",
    reads_memory=True,
)
