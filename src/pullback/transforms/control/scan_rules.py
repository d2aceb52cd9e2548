"""The primitive behind `scan`, and its rules. Each rule is another scan.

Its operands are `(*consts, *carry, *xs)` and its results `(*final carry, *ys)`. The body takes
the same, with one row of each of `xs`, and gives the next carry and one row of each of `ys`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.ir import Graph, Spec
from pullback.core.tensor import Tensor
from pullback.ops.shape.reshaping import transpose_p
from pullback.transforms.batching import batch_size, batched_loop_body, marked, widened
from pullback.transforms.control.loop_bodies import loop_flow, loop_jvp, reversed_loop
from pullback.transforms.control.stepping import Stepper
from pullback.transforms.subgraphs import (
    Flags,
    GraphPrimitive,
    present,
    split,
    spread,
)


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
    step = Stepper(body)
    for t in reversed(range(length)) if reverse else range(length):
        results = step(*consts, *carry, *[x[t, ...] for x in xs])
        carry = results[:n_carry]
        for y, row in zip(ys, results[n_carry:]):
            y[t] = row
    return carry + ys


def _jvp(
    tangents: Any, out: Any, args: Any, body: Graph, n_consts: int, n_carry: int, **steps: Any
) -> list[Any]:
    graph, (consts, carry, xs), wanted = loop_jvp(body, args, tangents, n_consts, n_carry)
    results = scan_p(
        *consts, *carry, *xs, body=graph, n_consts=len(consts), n_carry=len(carry), **steps
    )
    _, d_carry, _, d_ys = split(results, n_carry, len(carry) - n_carry, len(out) - n_carry)
    return spread(d_carry + d_ys, wanted)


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
    if (loop := reversed_loop(body, needs, present(g), n_consts, n_carry)) is None:
        return [None] * len(args)
    consts, _, xs = split(args, n_consts, n_carry)
    stored = []
    if len(loop.forward.outputs) > n_carry:
        stored = scan_p(
            *args,
            body=loop.forward,
            n_consts=n_consts,
            n_carry=n_carry,
            length=length,
            reverse=reverse,
        )[n_carry:]
    results = scan_p(
        *consts,
        *loop.seeds(consts, g, out),
        *xs,
        *stored,
        body=loop.backward,
        n_consts=n_consts,
        n_carry=sum(loop.restored + loop.active[: n_consts + n_carry]),
        length=length,
        reverse=not reverse,
    )
    return loop.gradients(results)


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
scan_p.with_graphs = lambda change, body, **rest: {"body": change(body, rest["n_carry"]), **rest}
