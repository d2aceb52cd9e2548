"""How every pass makes a new graph."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pullback.core.ir import Equation, Graph, Var
from pullback.core.primitive import Primitive
from pullback.ops.elementwise.identity import copy_p


def change_subgraphs(equation: Equation, change: Callable[[Graph], Graph]) -> None:
    """Replaces each graph among the equation's parameters."""

    def changed(param: Any) -> Any:
        if isinstance(param, tuple):
            return tuple(map(changed, param))
        return change(param) if isinstance(param, Graph) else param

    equation.params = {name: changed(x) for name, x in equation.params.items()}


@dataclass(eq=False)
class GraphBuilder:
    """Equations under construction. All arrive through `add`, where a subclass may rewrite them.

    Attributes:
        source: The equation whose line the new ones take.
    """

    equations: list[Equation] = field(default_factory=list)
    constants: dict[Var, np.ndarray] = field(default_factory=dict)
    source: Equation | None = None

    def add(self, equation: Equation) -> list[Var]:
        """Appends the equation, and returns the variables that hold its results."""
        self.equations.append(equation)
        return equation.outputs

    def constant(self, var: Var, value: np.ndarray) -> Var:
        """Notes a constant, and returns the variable that holds it."""
        self.constants[var] = value
        return var

    def emit(self, primitive: Primitive, *inputs: Any, **params: Any) -> Var:
        """Applies a primitive that has one result."""
        (spec,) = primitive.output_specs(inputs, params)
        return self.add(self._equation(primitive, list(inputs), params, Var(*spec)))[0]

    def define(self, outputs: Iterable[Var], values: Iterable[Var]) -> None:
        """Makes each of `outputs` another name of a value."""
        for out, value in zip(outputs, values, strict=True):
            self.add(self._equation(copy_p, [value], {}, out))

    def splice(
        self, graph: Graph, args: Sequence[Any], caller: Equation | None = None
    ) -> list[Var]:
        """Adds a copy of the graph's equations, on these arguments, and returns its outputs.

        Given a `caller` that the graph stands for, the copies take its line.
        """
        names: dict[Var, Any] = dict(zip(graph.inputs, args))
        names.update((var, self.constant(var, value)) for var, value in graph.constants.items())
        for old in graph.equations:
            line, derivative = (caller or old).line, (caller or old).derivative
            inputs = [names.get(x, x) if type(x) is Var else x for x in old.inputs]
            outputs = [Var(y.shape, y.dtype, None, line) for y in old.outputs]
            new = Equation(old.primitive, inputs, old.params, outputs, line, False, derivative)
            names.update(zip(old.outputs, self.add(new)))
        return [names.get(y, y) for y in graph.outputs]

    def graph(self, inputs: list[Var], outputs: list[Var]) -> Graph:
        return Graph(inputs, self.constants, self.equations, outputs)

    def _equation(self, primitive: Primitive, inputs: list[Any], params: Any, out: Var) -> Equation:
        if self.source is None:
            return Equation(primitive, inputs, params, [out])
        line, derivative = self.source.line, self.source.derivative
        return Equation(primitive, inputs, params, [out], line, False, derivative)
