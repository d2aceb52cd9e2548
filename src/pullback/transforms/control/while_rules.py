"""The primitive behind `while_loop`, and its rules.

Its operands, and those of its test and its body, are `(*consts, *carry)`.
"""

from typing import Any, NoReturn

import numpy as np

from pullback.core.errors import GradientError
from pullback.core.ir import Graph, Var
from pullback.core.tensor import Tensor
from pullback.transforms.batching import batch_size, batched_loop_body, marked, run_batched, widened
from pullback.transforms.control.cond_rules import any_example, choose, stand_ins
from pullback.transforms.control.scan_rules import loop_flow, loop_jvp
from pullback.transforms.subgraphs import (
    Flags,
    GraphPrimitive,
    descendants,
    select,
    specs_of,
    split,
    spread,
)
from pullback.transforms.tracing import build, interpreter


def _evaluate(*args: np.ndarray, test: Graph, body: Graph, n_consts: int) -> list[np.ndarray]:
    consts, carry = split(args, n_consts)
    holds, step = interpreter(test), interpreter(body)
    while holds(*consts, *carry)[0]:
        carry = step(*consts, *carry)
    return carry


def _flow(seeded: Flags, test: Graph, body: Graph, n_consts: int) -> list[bool]:
    return loop_flow(seeded, body, n_consts, len(body.outputs))


def _vjp(*_: Any, **__: Any) -> NoReturn:
    raise GradientError(
        "Reverse mode through a captured while_loop must store each step, so it needs a bound on "
        "their number. Pass max_steps= to while_loop, or use forward mode (pb.jvp, pb.jacfwd)."
    )


def _jvp(tangents: Any, out: Any, args: Any, test: Graph, body: Graph, n_consts: int) -> list[Any]:
    step, (consts, carry, _), wanted = loop_jvp(body, args, tangents, n_consts, len(out))
    unused = [Var(x.shape, x.dtype) for x in (*consts[n_consts:], *carry[len(out) :])]
    d_consts, d_carry = split(unused, len(consts) - n_consts)
    inputs = test.inputs[:n_consts] + d_consts + test.inputs[n_consts:] + d_carry
    test = Graph(inputs, test.constants, test.equations, test.outputs).pruned(effects=False)
    results = while_p(*consts, *carry, test=test, body=step, n_consts=len(consts))
    return spread(results[len(out) :], wanted)


def _batch(args: Any, batched: Any, test: Graph, body: Graph, n_consts: int) -> list[Any]:
    size, (consts, carry) = batch_size(args, batched), split(args, n_consts)
    const_flags, given = split(batched, n_consts)
    step, flags = batched_loop_body(body, batched, size, n_consts, len(carry))
    in_step = test.outputs[0] not in descendants(test, select(test.inputs, const_flags + flags))
    flags = flags if in_step else [True] * len(carry)
    operands, batched = consts + widened(carry, given, flags, size), const_flags + flags

    def running(*args: Tensor) -> Tensor:
        return widened(*run_batched(test, args, batched), [True], size)[0]

    def advance(*args: Tensor) -> list[Tensor]:
        """One more turn for the examples that have not finished."""
        mask = running(*args)
        new = widened(*run_batched(body, stand_ins(mask, args, batched), batched), flags, size)
        return [choose(mask, a, b) for a, b in zip(new, args[n_consts:])]

    if in_step:
        holds = build(lambda *args: run_batched(test, args, batched)[0], operands)
    elif size == 0:
        return operands[n_consts:]
    else:
        holds, step = build(lambda *x: any_example(running(*x)), operands), build(advance, operands)
    return marked(while_p(*operands, test=holds, body=step, n_consts=n_consts), flags)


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
