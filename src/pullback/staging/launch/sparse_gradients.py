"""A `.grad` that is zero but for a few rows, as an embedding's is, is filled in only when read."""

import functools
from typing import Any, NamedTuple

from pullback.core.ir import Equation, Graph, Var
from pullback.core.tensor import Unfilled
from pullback.transforms.control.sparse_writes import is_small_part, summands
from pullback.transforms.tracing import interpreter

_LARGE = 1 << 16  # elements; fewer are filled in no time


class Recipe(NamedTuple):
    """The rows and their indices, which the program gives instead, and the way from there."""

    parts: list[Var]
    run: Any

    def unfilled(self, *arrays: Any) -> Unfilled:
        return Unfilled(functools.partial(self.run, *arrays))


def recipes(graph: Graph, gradients: list[Var]) -> dict[Var, Recipe]:
    """One for each of these variables that is a large array of zeros with small scatters."""
    large = [x for x in gradients if x.size >= _LARGE]
    makers = {y: equation for equation in graph.equations for y in equation.outputs if large}
    found = {x: _recipe(graph, makers, x) for x in large}
    return {x: recipe for x, recipe in found.items() if recipe is not None}


def _recipe(graph: Graph, makers: dict[Var, Equation], gradient: Var) -> Recipe | None:
    parts: dict[Var, None] = {}
    steps, pending = set(), [gradient]
    while pending:
        if (maker := makers.get(pending.pop())) is None:
            return None
        name, inputs = maker.primitive.name, maker.inputs
        if name == "scatter_add" and is_small_part(inputs[1], gradient):
            parts.update(dict.fromkeys(inputs[1:]))
        elif not (name == "full" or maker.primitive.identity or summands(maker)):
            return None
        pending += [] if maker in steps else summands(maker) or inputs[:1]
        steps.add(maker)
    if not parts or any(x.shape != gradient.shape for step in steps for x in step.outputs):
        return None
    equations = [equation for equation in graph.equations if equation in steps]
    return Recipe(list(parts), interpreter(Graph(list(parts), {}, equations, [gradient])))
