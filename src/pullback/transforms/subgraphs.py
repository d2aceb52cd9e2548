"""What the rules of primitives that hold graphs share: dependence, and derivatives of a graph."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pullback.core.halves import kind_of
from pullback.core.ir import Equation, Graph, Spec, Var
from pullback.core.primitive import Primitive, Rule
from pullback.core.tensor import Tensor
from pullback.transforms.derivatives import Linearization
from pullback.transforms.tracing import build, replay

T = TypeVar("T")
Flags = Sequence[bool]

# A loop asks about its body several times, which would be exponential in the depth of a nest.
_known_flags = weakref.WeakKeyDictionary[Graph, dict[tuple[bool, ...], list[bool]]]()


def split(items: Sequence[T], *counts: int) -> list[list[T]]:
    """Consecutive groups of these sizes, and then the rest."""
    edges = [*itertools.accumulate(counts, initial=0), len(items)]
    return [list(items[start:stop]) for start, stop in itertools.pairwise(edges)]


def select(items: Iterable[T], flags: Iterable[Any]) -> list[T]:
    return list(itertools.compress(items, flags))


def spread(items: Iterable[Any], flags: Flags, others: Iterable[Any] | None = None) -> list[Any]:
    """Undoes `select`. The places that are not flagged are filled from `others`, or with None."""
    given, others = iter(items), itertools.repeat(None) if others is None else others
    return [next(given) if flag else other for flag, other in zip(flags, others)]


def present(items: Iterable[Any]) -> list[bool]:
    return [item is not None for item in items]


def either(a: Flags, b: Flags) -> list[bool]:
    return [x or y for x, y in zip(a, b)]


def specs_of(values: Iterable[Any]) -> list[Spec]:
    return [Spec(x.shape, x.dtype) for x in values]


def saturated(flags: Flags, step: Callable[[list[bool]], Flags]) -> list[bool]:
    """The flags, with all that repeating `step` raises: what holds on some turn of a loop."""
    flags = list(flags)
    while (wider := either(flags, step(flags))) != flags:
        flags = wider
    return flags


class GraphPrimitive(Primitive):
    """A primitive that holds graphs.

    `flow(flags, **params)` says which results have a tangent if the flagged operands do. The others
    get no history, just as they would have none had the graph's ops been applied one by one.
    """

    def __init__(self, name: str, evaluate: Rule, *, flow: Rule, **rules: Any) -> None:
        super().__init__(name, evaluate, multiple=True, **rules)
        self.flow = flow

    def __call__(self, *args: Any, **params: Any) -> list[Tensor]:
        results = super().__call__(*args, **params)
        if any(y._node for y in results):
            tracked = [isinstance(x, Tensor) and x._node is not None for x in args]
            for y, flag in zip(results, self.flow(tracked, **params)):
                y._node = y._node if flag else None
        return results


def _passes_gradients(equation: Equation) -> bool:
    return equation.primitive.vjp is not None and not equation.detached


def _inexact(variables: Iterable[Var]) -> list[Var]:
    return [var for var in variables if kind_of(var.dtype) in "fc"]


def descendants(graph: Graph, sources: Iterable[Var]) -> set[Var]:
    """The sources and every variable that is computed from one."""
    reached = set(sources)
    for equation in graph.equations:
        if not reached.isdisjoint(equation.operands):
            reached.update(equation.outputs)
    return reached


def used_inputs(graphs: list[Graph]) -> list[bool]:
    """Which of their inputs any of these graphs reads."""
    read = [{*g.outputs, *(x for eq in g.equations for x in eq.operands)} for g in graphs]
    return [any(x in own for x, own in zip(xs, read)) for xs in zip(*(g.inputs for g in graphs))]


def tangent_flags(graph: Graph, inputs: Flags) -> list[bool]:
    """Which outputs have a tangent if the flagged inputs do."""
    known = _known_flags.setdefault(graph, {})
    if (key := tuple(inputs)) not in known:
        known[key] = _tangent_flags(graph, inputs)
    return list(known[key])


def _tangent_flags(graph: Graph, inputs: Flags) -> list[bool]:
    reached = set(_inexact(select(graph.inputs, inputs)))
    for equation in filter(_passes_gradients, graph.equations):
        if reached.isdisjoint(equation.operands):
            continue
        outputs, primitive = equation.outputs, equation.primitive
        if isinstance(primitive, GraphPrimitive):
            flags = [x in reached for x in equation.inputs]
            outputs = select(outputs, primitive.flow(flags, **equation.params))
        reached.update(_inexact(outputs))
    return [var in reached for var in graph.outputs]


def cotangent_flags(graph: Graph, outputs: Flags) -> list[bool]:
    """Which inputs have a cotangent if the flagged outputs do."""
    reached = set(_inexact(select(graph.outputs, outputs)))
    for equation in filter(_passes_gradients, reversed(graph.equations)):
        if not reached.isdisjoint(equation.outputs):
            reached.update(_inexact(equation.operands))
    return [var in reached for var in graph.inputs]


def linearized(f: Callable[..., Any], args: Sequence[Tensor], active: Flags) -> Linearization:
    """One run of `f(*args)`, to differentiate with respect to the flagged arguments."""
    return Linearization(lambda *chosen: f(*spread(chosen, active, args)), select(args, active))


def linearized_graph(graph: Graph, args: Sequence[Tensor], active: Flags) -> Linearization:
    return linearized(lambda *inputs: replay(graph, inputs), args, active)


def vjp_graph(graph: Graph, seeded: Flags, wanted: Flags) -> Graph:
    """From the inputs and the cotangents of the `seeded` outputs to those of `wanted` inputs."""

    def pull(*args: Tensor) -> list[Tensor]:
        primals, seeds = split(args, len(graph.inputs))
        return linearized_graph(graph, primals, wanted).as_part(graph).pull(spread(seeds, seeded))

    return build(pull, [*graph.inputs, *select(graph.outputs, seeded)]).pruned(effects=False)


def jvp_graph(graph: Graph, seeded: Flags, wanted: Flags, is_part: bool = False) -> Graph:
    """From the inputs and the `seeded` ones' tangents to the outputs and the `wanted` tangents."""

    def push(*args: Tensor) -> list[Tensor]:
        primals, seeds = split(args, len(graph.inputs))
        run = linearized_graph(graph, primals, seeded)
        run = run.as_part(graph) if is_part else run
        return [*run.outputs, *select(run.push(seeds), wanted)]

    return build(push, [*graph.inputs, *select(graph.inputs, seeded)]).pruned(effects=False)


def rewired(
    graph: Graph, inputs: Iterable[Var], outputs: Iterable[Var], effects: bool = False
) -> Graph:
    """The same equations between other ends. An input may be a variable that was computed."""
    inputs = list(inputs)
    renamed = {var: Var(var.shape, var.dtype) for var in inputs}  # where it is computed
    equations = [
        replace(eq, outputs=[renamed.get(y, y) for y in eq.outputs])
        if not renamed.keys().isdisjoint(eq.outputs)
        else eq
        for eq in graph.equations
    ]
    return Graph(inputs, graph.constants, equations, list(outputs)).pruned(effects=effects)
