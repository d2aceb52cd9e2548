"""Lengths that a loop, a branch or compiled code returns, which the caller's tape hides."""

import weakref
from typing import Any

from pullback.core.ir import Graph, Var

_LENGTHS = ("abs", "hypot", "length", "sqrt")
_KEEPING = ("cast", "negative", "sum", "max", "min", "concatenate")  # a zero length stays one
_known = weakref.WeakKeyDictionary[Graph, list[bool]]()


def returned_lengths(graph: Graph) -> list[bool]:
    """Which outputs are lengths, perhaps moved about, scaled or added up."""
    if graph in _known:
        return _known[graph]
    lengths, computed = set[Var](), set[Var]()
    for equation in graph.equations:
        primitive, operands = equation.primitive, equation.operands
        if primitive.multiple:
            flags = length_flags(primitive.name, equation.params)
            lengths.update(y for y, flag in zip(equation.outputs, flags) if flag)
        elif primitive.name in _LENGTHS:
            lengths.update(equation.outputs)
        elif not lengths.isdisjoint(operands):
            is_scaled = primitive.name == "multiply" or (
                primitive.name == "divide" and equation.inputs[0] in lengths
            )
            is_scaled = is_scaled and sum(x in computed for x in operands) == 1
            if is_scaled or primitive.view or primitive.name in _KEEPING:
                lengths.update(equation.outputs)
        computed.update(equation.outputs)
    return _known.setdefault(graph, [y in lengths for y in graph.outputs])


def length_flags(name: str, params: dict[str, Any]) -> list[bool]:
    """The same for the results of a primitive. It is empty unless that runs the user's code."""
    if name == "cond":
        return [any(flags) for flags in zip(*map(returned_lengths, params["branches"]))]
    if name == "compiled":
        return returned_lengths(params["subprogram"].graph)
    return returned_lengths(params["body"]) if name in ("scan", "while", "checkpoint") else []
