"""Dropping a loop or a branch whose work a later one does again, beside more of its own.

That is what `jvp` leaves: one for the values, and then one for the values and their tangents.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from pullback.compiler.passes.builder import GraphBuilder
from pullback.compiler.passes.simplify import simplify
from pullback.core.ir import Equation, Graph, Var
from pullback.transforms.subgraphs import specs_of, split


def without_repeats(graph: Graph, merged: Callable[[Graph], Graph]) -> Graph:
    """An equivalent graph. `merged` makes one variable of those in a body that must be equal."""
    while (shorter := _without_one(graph, merged)) is not None:
        graph = shorter
    return graph


def _without_one(graph: Graph, merged: Callable[[Graph], Graph]) -> Graph | None:
    alike: dict[object, list[Equation]] = defaultdict(list)
    for second in graph.equations:
        if not second.is_control or not (start := _start(second)):
            continue
        steps = map(second.params.get, ("length", "reverse"))
        earlier = alike[second.primitive, start[0], *steps]
        for first in earlier:
            same = _extends(second, first) and _same_results(first, second, merged)
            if same and (shorter := _without(graph, first, same)) is not None:
                return shorter
        earlier += [] if second.has_effect else [second]
    return None


def _groups(control: Equation, items: list[Var]) -> list[list[Var]]:
    """The consts, the carry and the xs among its subgraphs' inputs, or among its own."""
    if control.primitive.name == "cond":
        return [items[len(items) - len(control.subgraphs[0].inputs) :], [], []]
    params = control.params
    return split(items, params["n_consts"], params.get("n_carry", len(control.outputs)))


def _start(control: Equation) -> list[Var]:
    """A branch's predicate, or a loop's first carry."""
    is_branch = control.primitive.name == "cond"
    return control.inputs[:1] if is_branch else _groups(control, control.inputs)[1]


def _extends(second: Equation, first: Equation) -> bool:
    """Whether it has the operands of the first and more, and results that could include its."""
    (consts, carry, xs), (more_consts, more, more_xs) = (
        _groups(control, control.inputs) for control in (first, second)
    )
    if len(second.outputs) <= len(first.outputs) or more[: len(carry)] != carry:
        return False
    if not carry and specs_of(second.outputs[: len(first.outputs)]) != specs_of(first.outputs):
        return False
    return first.inputs != second.inputs and {*consts} <= {*more_consts} and {*xs} <= {*more_xs}


def _same_results(
    first: Equation, second: Equation, merged: Callable[[Graph], Graph]
) -> dict[Var, Var] | None:
    """For each result of the first, the second's that equals it."""
    (consts, carry, xs), outer = _groups(first, first.inputs), _groups(second, second.inputs)
    mine, theirs = [], []
    for a, b in zip(first.subgraphs, second.subgraphs):
        inner = _groups(second, b.inputs)
        # Operands that are one variable outside are one inside.
        const_of, x_of = (dict(zip(outer[i], inner[i])) for i in (0, 2))
        own = [*map(const_of.get, consts), *inner[1][: len(carry)], *map(x_of.get, xs)]
        others = [*map(const_of.get, outer[0]), *inner[1], *map(x_of.get, outer[2])]
        builder = GraphBuilder()
        outputs = builder.splice(a, own) + builder.splice(b, others)
        left, right = split(
            merged(simplify(builder.graph(b.inputs, outputs))).outputs, len(a.outputs)
        )
        count = 1 if a is first.params.get("test") else len(carry)
        if left[:count] != right[:count]:
            return None
        mine.append(left[count:])
        theirs.append(right[len(outer[1]) :])
    # Any other result is known by what stands for it in each subgraph.
    known = dict(zip(zip(*theirs), second.outputs[len(outer[1]) :]))
    results = second.outputs[: len(carry)] + [known[x] for x in zip(*mine) if x in known]
    return dict(zip(first.outputs, results)) if len(results) == len(first.outputs) else None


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
