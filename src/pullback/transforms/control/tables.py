"""Computing before a loop the long arrays that its body makes on each turn only to index or reduce.

The compiler would move `np.exp(x)` out of `np.exp(x)[i]` too, but only after differentiation, when
every turn of the backward pass already goes over all of `x`.
"""

from dataclasses import replace

from pullback.core.ir import Graph, Var
from pullback.core.tensor import Tensor
from pullback.transforms.control.sparse_writes import LONG
from pullback.transforms.subgraphs import rewired
from pullback.transforms.tracing import replay


def with_tables_made(
    graphs: list[Graph], consts: list[Tensor], runs: bool
) -> tuple[list[Graph], list[Tensor]]:
    """The graphs of a loop and its consts, with the tables in front of their inputs.

    Unless the body surely `runs`, what can raise stays in it.
    """
    tables = [_tables(graph, len(consts), runs) for graph in graphs]
    if not any(tables):
        return graphs, consts
    every, values = [x for own in tables for x in own], []
    for graph, own in zip(graphs, tables):
        piece = replace(graph, inputs=graph.inputs[: len(consts)])
        values += replay(piece.pruned(own, effects=False), consts)
    return [rewired(g, every + g.inputs, g.outputs, effects=True) for g in graphs], values + consts


def _tables(graph: Graph, n_consts: int, runs: bool) -> list[Var]:
    fixed, made, found = {*graph.inputs[:n_consts], *graph.constants}, set(), []
    for equation in graph.equations:
        primitive, operands = equation.primitive, equation.operands
        is_safe = not (primitive.has_effect or primitive.multiple) and (
            runs or not primitive.can_raise
        )
        if is_safe and fixed.issuperset(operands):
            fixed.update(equation.outputs)
            is_costly = primitive.cost and any(map(_is_long, operands + equation.outputs))
            if is_costly or not made.isdisjoint(operands):
                made.update(equation.outputs)
        elif equation.is_control:
            found += operands
        else:
            found += [x for x in operands if not _is_long(x) or primitive.name == "gather"]
    return [x for x in dict.fromkeys(found) if x in made]


def _is_long(x: Var) -> bool:
    return type(x.size) is int and x.size >= LONG
