"""Which values of a loop's forward pass to store for its backward pass, and which to recompute."""

from pullback.core.ir import Equation, Graph, Var
from pullback.core.native import DIVISION
from pullback.ops.reduce.reductions import sum_p
from pullback.ops.shape.slices import slice_p
from pullback.transforms.control.sparse_writes import is_small_part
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


def _compared_with_their_source(graph: Graph) -> set[Var]:
    """The values on the way from some `x` to one that is compared with it, as in `x == x.max()`.

    A recomputed `x` may differ in its last bit, and would then match no stored maximum.
    """
    makers = {y: equation for equation in graph.equations for y in equation.outputs}

    def viewed(x: Var) -> Var:
        while x in makers and makers[x].primitive.view:
            x = makers[x].operands[0]
        return x

    found: set[Var] = set()
    for equation in graph.equations:
        pair = equation.operands
        if len(pair) != 2 or [y.dtype for y in equation.outputs] != [bool]:
            continue
        for source, result in (pair, pair[::-1]):
            if viewed(source) in makers and source.dtype.kind not in "biu":
                after, pending = descendants(graph, [viewed(source)]) - {viewed(source)}, [result]
                while pending:
                    if (var := pending.pop()) in after:
                        after.remove(var)
                        found.add(var)
                        pending += makers[var].operands
    return found


def small_reads(graph: Graph, cotangents: list[Var]) -> list[Var]:
    """What a backward pass needs of long arrays of the forward pass, where that is little."""
    never_kept = descendants(graph, cotangents) | _compared_with_their_source(graph)
    needed, kept = set(graph.outputs), []
    for equation in reversed(graph.equations):
        used = [var for var in equation.outputs if var in needed]
        is_little = any(all(is_small_part(y, x) for y in used) for x in equation.operands)
        if used and is_little and used[0] not in never_kept:
            kept += used
        elif used:
            needed.update(equation.operands)
    return kept[::-1]


def residuals(
    graph: Graph, carry: list[Var], xs: list[Var], cotangents: list[Var], results: list[Var]
) -> list[Var]:
    """The variables to store at each step, so that `results` follow cheaply from them.

    The graph is one step, forward and backward. Its consts and `xs` are there to be read again.
    """
    never_kept = descendants(graph, cotangents) | _compared_with_their_source(graph)
    varying, needed, kept = descendants(graph, carry + xs), set(results), []
    for equation in reversed(graph.equations):
        used = [var for var in equation.outputs if var in needed]
        if not used:
            continue
        if used[0] in varying and used[0] not in never_kept and _is_worth_keeping(equation):
            kept += used
        else:
            needed.update(equation.operands)
    return [var for var in carry if var in needed] + kept[::-1]
