"""Dropping a loop whose work a later one does again, beside more of its own.

That is what `jvp` leaves: a loop for the values, and then one for the values and their tangents.
"""

from collections.abc import Callable
from dataclasses import replace

from pullback.compiler.passes.builder import GraphBuilder
from pullback.compiler.passes.simplify import simplify
from pullback.core.ir import Equation, Graph, Var
from pullback.transforms.subgraphs import split


def without_repeated_loops(graph: Graph, merged: Callable[[Graph], Graph]) -> Graph:
    """An equivalent graph. `merged` makes one variable of those in a body that must be equal."""
    loops = [eq for eq in graph.equations if eq.is_control and eq.primitive.name != "cond"]
    for i, first in enumerate(loops):
        for second in loops[i + 1 :] if _may_go(first) else []:
            same = _extends(second, first) and _same_results(first, second, merged)
            if same and (shorter := _without(graph, first, same)) is not None:
                return without_repeated_loops(shorter, merged)
    return graph


def _groups(loop: Equation, items: list[Var]) -> list[list[Var]]:
    """Consts, carry and xs."""
    return split(items, loop.params["n_consts"], loop.params.get("n_carry", len(loop.outputs)))


def _may_go(loop: Equation) -> bool:
    return bool(_groups(loop, loop.inputs)[1]) and not loop.has_effect


def _extends(second: Equation, first: Equation) -> bool:
    """Whether it has all the operands of the first, and a longer carry that begins the same."""
    if any(first.params.get(key) != second.params.get(key) for key in ("length", "reverse")):
        return False
    (consts, carry, xs), (more_consts, more, more_xs) = (
        _groups(loop, loop.inputs) for loop in (first, second)
    )
    is_longer = len(more) > len(carry) and more[: len(carry)] == carry
    return is_longer and {*consts} <= {*more_consts} and {*xs} <= {*more_xs}


def _same_results(
    first: Equation, second: Equation, merged: Callable[[Graph], Graph]
) -> dict[Var, Var] | None:
    """For each result of the first loop, the second's that equals it."""
    (consts, carry, xs), outer = _groups(first, first.inputs), _groups(second, second.inputs)
    same = dict(zip(first.outputs[: len(carry)], second.outputs))
    for key in ("test", "body") if "test" in first.params else ("body",):
        a, b = first.params[key], second.params[key]
        inner = _groups(second, b.inputs)
        # Operands that are one variable outside are one inside.
        const_of, x_of = (dict(zip(outer[i], inner[i])) for i in (0, 2))
        own = [*map(const_of.get, consts), *inner[1][: len(carry)], *map(x_of.get, xs)]
        others = [*map(const_of.get, outer[0]), *inner[1], *map(x_of.get, outer[2])]
        builder = GraphBuilder()
        outputs = builder.splice(a, own) + builder.splice(b, others)
        both = merged(simplify(builder.graph(b.inputs, outputs)))
        mine, theirs = split(both.outputs, len(a.outputs))
        if mine[: len(carry)] != theirs[: len(carry) if key == "body" else 1]:
            return None
        stacks = dict(zip(theirs[len(outer[1]) :], second.outputs[len(outer[1]) :]))
        if not stacks.keys() >= set(mine[len(carry) :]):
            return None
        same.update((y, stacks[x]) for x, y in zip(mine[len(carry) :], first.outputs[len(carry) :]))
    return same


def _without(graph: Graph, loop: Equation, same: dict[Var, Var]) -> Graph | None:
    """The graph in which what read the loop's results waits for the same ones; None if it can't."""
    unready, waiting, equations = set(same.values()), [], []
    for equation in graph.equations:
        if equation is loop:
            continue
        inputs = [same.get(x, x) if type(x) is Var else x for x in equation.inputs]
        equation = replace(equation, inputs=inputs)
        is_behind = equation.has_effect and any(other.has_effect for other in waiting)
        is_awaited = any(y in unready for y in equation.outputs)
        if is_behind or not unready.isdisjoint(equation.operands):
            if is_awaited:
                return None
            waiting.append(equation)
            unready.update(equation.outputs)
        elif is_awaited:
            equations += [equation, *waiting]
            unready, waiting = set(), []
        else:
            equations.append(equation)
    return Graph(graph.inputs, graph.constants, equations, [same.get(y, y) for y in graph.outputs])
