"""Derivatives of compiled code. Each is a compiled graph again, so every order works."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from pullback.compiler.program import Program
from pullback.core.ir import Graph, Var
from pullback.core.mode import mode, setting
from pullback.core.primitive import Primitive
from pullback.core.tape import MultiNode, Node
from pullback.core.tensor import Tensor
from pullback.transforms.derivatives import Linearization
from pullback.transforms.tracing import replay, trace
from pullback.transforms.walks import history

Mask = tuple[bool, ...]


class Subprogram:
    """A graph that stands on the tape as one node.

    The node saves only its inputs. A derivative computes again what it needs of the forward pass.

    Attributes:
        reached: For a backward graph, the inputs of the forward one that it gives a gradient.
    """

    def __init__(self, graph: Graph, reached: Mask = ()) -> None:
        self.graph, self.reached = graph, reached
        self._derivatives: dict[tuple[Any, ...], Subprogram] = {}

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.graph)

    def node(
        self, inputs: Sequence[Any], outputs: Sequence[Any], parents: Sequence[Node | None]
    ) -> MultiNode:
        """The node for a run that has already happened."""
        return MultiNode(compiled_p, {"subprogram": self}, inputs, outputs, parents)

    def with_graph(self, graph: Graph) -> Subprogram:
        if graph is self.graph:
            return self
        return self._derivatives.setdefault((graph,), Subprogram(graph, self.reached))

    def __call__(self, *args: Any) -> Sequence[Any]:
        if mode.capture is not None:
            return replay(self.graph, args)
        return compiled_p.on(*args, subprogram=self)

    def derivative(
        self, walk: Callable[..., list[Tensor]], varied: Mask, seeded: Mask
    ) -> Subprogram:
        """The graph from the inputs and the given seeds to what `walk` makes of those seeds.

        Args:
            walk: `Linearization.pull` or `Linearization.push`.
            varied: The inputs to differentiate with respect to.
            seeded: Which of the outputs (to pull) or varied inputs (to push) have a seed.
        """
        key = walk, varied, seeded
        if key in self._derivatives:
            return self._derivatives[key]
        inputs, count = self.graph.inputs, len(self.graph.inputs)

        reached: list[bool] = []

        def derivative(*values: Tensor) -> list[Tensor]:
            def of_varied(*chosen: Tensor) -> list[Tensor]:
                return replay(self.graph, _fill(varied, chosen, values))

            run = Linearization(of_varied, _select(varied, values)).as_part(self.graph)
            run.is_tracked = True
            results = walk(run, _fill(seeded, values[count:]))
            if walk is not Linearization.pull:
                return results
            # Optimizers skip a parameter with no gradient, but decay one whose gradient is zero.
            used = set(history(y._node for y in _select(seeded, run.outputs)))
            reached.extend(map(bool, _fill(varied, [node in used for node in run.sources])))
            return [x for x, node in zip(results, run.sources) if node in used]

        seeds = self.graph.outputs if walk is Linearization.pull else _select(varied, inputs)
        with setting(scope=None, grad=True, differentiating=False):
            capture, _ = trace(derivative, [*inputs, *_select(seeded, seeds)])
        graph = capture.graph.pruned()
        for var, source in capture.closed.items():  # what a user's `backward` closes over
            graph.inputs.remove(var)
            graph.constants[var] = source._value if isinstance(source, Tensor) else source.copy()
        if capture.closed or mode.capture is not None:
            return Subprogram(graph, tuple(reached))  # those values may be others next time
        return self._derivatives.setdefault(key, Subprogram(graph, tuple(reached)))


def stages(graph: Graph, outputs: Sequence[Var]) -> list[Graph]:
    """Graphs that give the outputs in turn. One takes as inputs the outputs that it builds on.

    So the tape shows how one result depends on another, as a loss does on the features.
    """
    wanted, depth = set(outputs), {}
    for equation in graph.equations:
        behind = [depth[x] + (x in wanted) for x in equation.operands if x in depth]
        depth.update(dict.fromkeys(equation.outputs, max(behind, default=0)))
    levels: dict[int, list[Var]] = {}
    for var in dict.fromkeys(outputs):
        levels.setdefault(depth.get(var, 0), []).append(var)
    parts, given = [], dict.fromkeys(graph.inputs)
    for level in sorted(levels):
        part = copy.copy(graph)
        part.equations = [x for x in graph.equations if not all(y in given for y in x.outputs)]
        part = part.pruned(levels[level], effects=False)
        read = {*part.outputs, *(var for equation in part.equations for var in equation.operands)}
        part.inputs = [var for var in given if var in read]
        parts.append(part)
        given.update(dict.fromkeys(levels[level]))
    return parts


def _select(mask: Mask, values: Sequence[Any]) -> list[Any]:
    return [value for flag, value in zip(mask, values) if flag]


def _fill(mask: Mask, chosen: Sequence[Any], others: Sequence[Any] | None = None) -> list[Any]:
    """The inverse of `_select`, with `others` or None in the remaining positions."""
    remaining = iter(chosen)
    return [next(remaining) if flag else others and others[i] for i, flag in enumerate(mask)]


def _vjp(g: Any, out: Any, args: Any, needs: Any, subprogram: Subprogram) -> list[Any]:
    needs, seeded = tuple(needs), tuple([part is not None for part in g])
    backward = subprogram.derivative(Linearization.pull, needs, seeded)
    return _fill(backward.reached, backward(*args, *_select(seeded, g)))


def _jvp(tangents: Any, out: Any, args: Any, subprogram: Subprogram) -> list[Any]:
    varied = tuple([tangent is not None for tangent in tangents])
    forward = subprogram.derivative(Linearization.push, varied, (True,) * sum(varied))
    return list(forward(*args, *_select(varied, tangents)))


compiled_p = Primitive(
    "compiled",
    lambda *arrays, subprogram: subprogram.program(*arrays),
    vjp=_vjp,
    jvp=_jvp,
    decompose=lambda *args, subprogram: replay(subprogram.graph, args),
    multiple=True,
)
compiled_p.with_graphs = lambda change, subprogram: {
    "subprogram": subprogram.with_graph(change(subprogram.graph, 0))
}
