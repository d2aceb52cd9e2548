"""Rules that give all terms at once, where each derivative of a derivative would double the work.

A loop or a branch runs once, on a body that takes the terms of its inputs beside them.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from pullback.core.ir import Graph, Var
from pullback.core.primitive import PRIMITIVES
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.reduce import reductions
from pullback.ops.rules import or_zeros, zeros_of
from pullback.ops.shape.joining import concatenate
from pullback.transforms.control.loop_bodies import (
    loop_flow,
    loop_tangent_flags,
    with_tangents_ignored,
)
from pullback.transforms.subgraphs import (
    Flags,
    either,
    linearized_graph,
    present,
    rewired,
    select,
    split,
    spread,
    tangent_flags,
)
from pullback.transforms.taylor.series import WHOLE_RULES, Terms
from pullback.transforms.taylor.walk import push_series
from pullback.transforms.tracing import build

Given = Sequence[Terms | None]


def _inlined(graph: Graph, args: Any, terms: Given, order: int) -> Given:
    seeds = [x for x in terms if x is not None]
    return push_series(linearized_graph(graph, args, present(terms)), seeds, order)


def _flat(values: Sequence[Any], terms: Given, flags: Flags, order: int) -> list[Any]:
    """All terms of the first flagged value, then those of the next, with zeros filled in."""
    chosen = select(zip(values, terms), flags)
    return [or_zeros(term, x) for x, own in chosen for term in own or [None] * order]


def _grouped(flat: Sequence[Any], flags: Flags, order: int) -> list[Any]:
    """Undoes `_flat`."""
    return spread(split(flat, *[order] * sum(flags)), flags)


def _with_terms(graph: Graph, seeded: Flags, wanted: Flags, order: int) -> Graph:
    """From the inputs and the `seeded` ones' terms to the outputs and the `wanted` ones' terms."""

    def push(*inputs: Tensor) -> list[Tensor]:
        args, terms = split(inputs, len(graph.inputs))
        run = linearized_graph(graph, args, seeded)
        found = push_series(run, select(_grouped(terms, seeded, order), seeded), order)
        return [*run.outputs, *_flat(run.outputs, found, wanted, order)]

    terms = [x for x in select(graph.inputs, seeded) for _ in range(order)]
    return build(push, [*graph.inputs, *terms]).pruned(effects=False)


def _cond(args: Any, terms: Given, order: int, branches: tuple[Graph, ...]) -> Given:
    seeded = present(terms[1:])
    wanted = either(*(tangent_flags(branch, seeded) for branch in branches))
    graphs = tuple(_with_terms(branch, seeded, wanted, order) for branch in branches)
    results = PRIMITIVES["cond"](*args, *_flat(args[1:], terms[1:], seeded, order), branches=graphs)
    return _grouped(results[len(wanted) :], wanted, order)


def _loop(
    body: Graph, args: Any, terms: Given, order: int, n_consts: int, n_carry: int
) -> tuple[Graph, list[list[Any]], list[bool]]:
    """Like `loop_jvp`: a body with terms after each group, its operands, and which outputs vary."""
    seeded = loop_tangent_flags(body, present(terms), n_consts, n_carry)
    wanted = loop_flow(seeded, body, n_consts, n_carry)
    graph = _with_terms(body, seeded, wanted, order)
    counts = [order * sum(flags) for flags in split(seeded, n_consts, n_carry)[:2]]

    def grouped(items: Sequence[Any]) -> list[list[Any]]:
        values, seeds = split(items, len(args))
        return [a + b for a, b in zip(split(values, n_consts, n_carry), split(seeds, *counts))]

    carry, ys, d_carry, d_ys = split(graph.outputs, n_carry, len(wanted) - n_carry, counts[1])
    graph = rewired(graph, itertools.chain(*grouped(graph.inputs)), carry + d_carry + ys + d_ys)
    return graph, grouped([*args, *_flat(args, terms, seeded, order)]), wanted


def _scan(
    args: Any, terms: Given, order: int, body: Graph, n_consts: int, n_carry: int, **steps: Any
) -> Given:
    graph, (consts, carry, xs), wanted = _loop(body, args, terms, order, n_consts, n_carry)
    results = PRIMITIVES["scan"](
        *consts, *carry, *xs, body=graph, n_consts=len(consts), n_carry=len(carry), **steps
    )
    _, d_carry, _, d_ys = split(results, n_carry, len(carry) - n_carry, len(wanted) - n_carry)
    return _grouped(d_carry + d_ys, wanted, order)


def _while(args: Any, terms: Given, order: int, test: Graph, body: Graph, n_consts: int) -> Given:
    step, (consts, carry, _), wanted = _loop(body, args, terms, order, n_consts, len(body.outputs))
    test = with_tangents_ignored(test, step, n_consts, len(consts))
    results = PRIMITIVES["while"](*consts, *carry, test=test, body=step, n_consts=len(consts))
    return _grouped(results[len(wanted) :], wanted, order)


def _retrace(
    args: Any, terms: Given, order: int, test: Graph, forward: Graph, backward: Graph, counts: Any
) -> Given:
    n_consts, n_carry, n_back_consts = counts
    edge = n_consts + n_carry
    there, (consts, carry, _), flags = _loop(
        forward, args[:edge], terms[:edge], order, n_consts, n_carry
    )
    saved: list[Var] = forward.outputs[n_carry:]  # they stand in for themselves and for their terms
    stand_ins: Any = [[x] * order if flag else None for x, flag in zip(saved, flags[n_carry:])]
    home, (back_consts, back, _), wanted = _loop(
        backward,
        [*args[edge:], *saved],
        [*terms[edge:], *stand_ins],
        order,
        n_back_consts,
        len(backward.outputs),
    )
    results = PRIMITIVES["retrace"](
        *consts,
        *carry,
        *back_consts,
        *back,
        test=with_tangents_ignored(test, there, n_consts, len(consts)),
        forward=there,
        backward=home,
        counts=(len(consts), len(carry), len(back_consts)),
    )
    return _grouped(results[len(wanted) :], wanted, order)


def _expm(args: Any, terms: Given, order: int) -> Given:
    """Series multiply as the block triangular matrices do that have term k on diagonal k."""
    (a,), own = args, _flat(args, terms, [True], order)
    if not a.size:
        return [None]
    # In this unit of t the terms are near 1, where `expm` is accurate in all the blocks.
    sizes = [reductions.max(abs(stop_gradient(x)), (-2, -1), keepdims=True) for x in own]
    speed = sum(size ** (1 / k) for k, size in enumerate(sizes, 1))
    speed = where(speed**order > 0, speed, 1)
    blocks = [a, *(x / speed**k for k, x in enumerate(own, 1))]
    rows = [concatenate([zeros_of(a)] * i + blocks[: order + 1 - i], -1) for i in range(order + 1)]
    whole, n = PRIMITIVES["linalg.expm"](concatenate(rows, -2)), a.shape[-1]
    return [[whole[..., :n, k * n : (k + 1) * n] * speed**k for k in range(1, order + 1)]]


WHOLE_RULES.update(
    {
        "cond": _cond,
        "scan": _scan,
        "while": _while,
        "retrace": _retrace,
        "checkpoint": lambda args, terms, order, body, again: _inlined(body, args, terms, order),
        "compiled": lambda args, terms, order, subprogram: _inlined(
            subprogram.graph, args, terms, order
        ),
        "linalg.expm": _expm,
    }
)
