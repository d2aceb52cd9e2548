"""The primitive behind `while_loop`, and its rules.

Its operands, and those of its test and its body, are `(*consts, *carry)`.
"""

from typing import Any

import numpy as np

from pullback.core.ir import Graph
from pullback.transforms.batching import batch_size, marked, widened
from pullback.transforms.control.loop_bodies import (
    batched_while,
    loop_flow,
    loop_jvp,
    reversed_loop,
    with_tangents_ignored,
)
from pullback.transforms.control.retracing import retrace_p
from pullback.transforms.control.stepping import Stepper
from pullback.transforms.subgraphs import (
    Flags,
    GraphPrimitive,
    present,
    specs_of,
    split,
    spread,
)
from pullback.transforms.tracing import interpreter


def _evaluate(*args: np.ndarray, test: Graph, body: Graph, n_consts: int) -> list[np.ndarray]:
    consts, carry = split(args, n_consts)
    holds, step = interpreter(test), Stepper(body)
    while holds(*consts, *carry)[0]:
        carry = step(*consts, *carry)
    return carry


def _flow(seeded: Flags, test: Graph, body: Graph, n_consts: int) -> list[bool]:
    return loop_flow(seeded, body, n_consts, len(body.outputs))


def _vjp(
    g: Any, out: Any, args: Any, needs: Any, test: Graph, body: Graph, n_consts: int
) -> list[Any]:
    if (loop := reversed_loop(body, needs, present(g), n_consts, len(out))) is None:
        return [None] * len(args)
    consts = args[:n_consts]
    results = retrace_p(
        *args,
        *consts,
        *loop.seeds(consts, g, out),
        test=test.pruned(effects=False),
        forward=loop.forward,
        backward=loop.backward,
        counts=(n_consts, len(out), n_consts),
    )
    return loop.gradients(results)


def _jvp(tangents: Any, out: Any, args: Any, test: Graph, body: Graph, n_consts: int) -> list[Any]:
    """The loop runs again, with tangents. The compiler drops the first run."""
    step, (consts, carry, _), wanted = loop_jvp(body, args, tangents, n_consts, len(out))
    test = with_tangents_ignored(test, step, n_consts, len(consts))
    results = while_p(*consts, *carry, test=test, body=step, n_consts=len(consts))
    return spread(results[len(out) :], wanted)


def _batch(args: Any, batched: Any, test: Graph, body: Graph, n_consts: int) -> list[Any]:
    size = batch_size(args, batched)
    if (loop := batched_while(test, body, args, batched, n_consts, size, masks=False)) is None:
        return widened(args[n_consts:], batched[n_consts:], [True] * len(body.outputs), size)
    results = while_p(*loop.operands, test=loop.test, body=loop.body, n_consts=n_consts)
    return marked(results, loop.flags)


while_p: GraphPrimitive = GraphPrimitive(
    "while",
    _evaluate,
    spec=lambda *args, n_consts, **_: specs_of(args[n_consts:]),
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    flow=_flow,
    lowering="while",
    reads_memory=True,
)
