"""Which values of a loop's forward pass to store for its backward pass, and which to recompute."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from operator import or_

from pullback.core.halves import kind_of
from pullback.core.ir import Equation, Graph, Var
from pullback.core.native import DIVISION
from pullback.ops.reduce.reductions import sum_p
from pullback.ops.shape.slices import slice_p
from pullback.transforms.control.sparse_writes import WRITES, is_small_part
from pullback.transforms.subgraphs import descendants

_SMALL = 16  # elements, which take next to no time or room


def _is_worth_keeping(equation: Equation) -> bool:
    primitive, largest = equation.primitive, max((x.size for x in equation.operands), default=0)
    if primitive is slice_p:  # rather than all of a large array for a small part of it
        return largest > 8 * max(equation.outputs[0].size, _SMALL)
    if primitive.name == "power":
        return type(equation.inputs[1]) is Var or equation.inputs[1] not in (2, 3)
    if primitive is sum_p:
        return largest > _SMALL
    return primitive.cost > DIVISION


def _decides(equation: Equation) -> bool:
    """Whether a result can jump when an operand changes in its last bit."""
    if equation.subgraphs:
        return any(_decides(inner) for graph in equation.subgraphs for inner in graph.equations)
    if equation.primitive.name == "stop_gradient" or not any(map(_is_inexact, equation.operands)):
        return False
    is_flat = equation.primitive.vjp is None or equation.primitive.is_flat
    return is_flat or not all(map(_is_inexact, equation.outputs))


def _is_inexact(x: Var) -> bool:
    return kind_of(x.dtype) in "fc"


def _for_decisions(graph: Graph, needed: set[Var], kept: set[Var], backward: set[Var]) -> set[Var]:
    """What else to store, so that nothing is decided from two versions of one value.

    A recomputed `x` may differ in its last bit from the `x` behind a stored `x.max()`, and then
    `x - x.max() == 0` holds nowhere. So such a decision is stored as the forward pass made it, or
    its operands are, if it needs a cotangent.
    """
    # Sets of equations, as bits: all that lead to a variable, those that the backward pass runs
    # again for it, and those behind the stored values that it then reads.
    sources, again, behind = (defaultdict[Var, int](int) for _ in range(3))
    found: set[Var] = set()
    for i, equation in enumerate(graph.equations):
        operands, primitive = equation.operands, equation.primitive
        copies = primitive.view or primitive.identity or primitive.name in (*WRITES, "gather")
        own = 0 if copies or not any(map(_is_inexact, equation.outputs)) else 1 << i
        every = reduce(or_, (sources[x] for x in operands), own)
        repeated = reduce(or_, (again[x] for x in operands), 0)
        stored = reduce(or_, (behind[x] for x in operands), 0)
        for y in equation.outputs:
            sources[y] = every
            again[y], behind[y] = (0, every) if y in kept else (repeated | own, stored)
        used = [y for y in equation.outputs if y in needed and y not in kept]
        if used and repeated & stored and _decides(equation):
            found.update(
                [x for x in operands if again[x] & stored] if used[0] in backward else used
            )
    return found - backward


def _to_store(
    graph: Graph,
    results: list[Var],
    cotangents: list[Var],
    is_worth_it: Callable[[Equation, list[Var]], bool],
) -> tuple[list[Var], set[Var]]:
    """The variables to store, in order, and all that the results then need."""
    backward, required = descendants(graph, cotangents), set()
    while True:
        needed, kept = set(results), []
        for equation in reversed(graph.equations):
            if not (used := [var for var in equation.outputs if var in needed]):
                continue
            if used[0] not in backward and (required & {*used} or is_worth_it(equation, used)):
                kept += used
            else:
                needed.update(equation.operands)
        if (more := _for_decisions(graph, needed, set(kept), backward)) <= required:
            return kept[::-1], needed
        required |= more


def small_reads(graph: Graph, cotangents: list[Var]) -> list[Var]:
    """What a backward pass needs of long arrays of the forward pass, where that is little."""

    def is_little(equation: Equation, used: list[Var]) -> bool:
        return any(all(is_small_part(y, x) for y in used) for x in equation.operands)

    return _to_store(graph, graph.outputs, cotangents, is_little)[0]


def residuals(
    graph: Graph, carry: list[Var], xs: list[Var], cotangents: list[Var], results: list[Var]
) -> list[Var]:
    """The variables to store at each step, so that `results` follow cheaply from them.

    The graph is one step, forward and backward. Its consts and `xs` are there to be read again.
    """
    varying = descendants(graph, carry + xs)
    kept, needed = _to_store(
        graph, results, cotangents, lambda eq, used: used[0] in varying and _is_worth_keeping(eq)
    )
    return [var for var in carry if var in needed] + kept
