"""Graph to graph: inline composites, fold constants, drop dead and repeated work."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from pullback.compiler.passes.builder import GraphBuilder
from pullback.core.ir import Equation, Graph, Var
from pullback.core.mode import suspended
from pullback.core.primitive import PRIMITIVES
from pullback.transforms.tracing import decomposed

_MAX_FOLDED = 1024  # elements; a larger constant is cheaper to compute than to read


def simplify(graph: Graph) -> Graph:
    """An equivalent graph, with the same inputs, that is fit for lowering and nothing else."""
    with suspended(), np.errstate(all="ignore"):
        simplifier = _Simplifier()
        outputs = simplifier.splice(graph.pruned(), graph.inputs)
    return simplifier.graph(graph.inputs, outputs).pruned()


class _Simplifier(GraphBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._makers: dict[Var, Equation] = {}
        self._uniform: dict[Var, Any] = {}  # arrays with one value throughout
        self._seen: dict[Hashable, list[Var]] = {}
        self._decompositions: dict[Hashable, Graph] = {}

    def add(self, equation: Equation) -> list[Var]:
        primitive, inputs = equation.primitive, equation.inputs
        if equation.is_control:
            equation.params = {name: _simplify_inside(x) for name, x in equation.params.items()}
        if equation.has_effect:
            return self._keep(equation)
        if (simpler := self._rewrite(equation)) is not None:
            return [simpler]
        key = (
            primitive,
            *map(_key, inputs),
            *map(_key, equation.params.values()),
            *equation.params,
        )
        if key not in self._seen:
            self._seen[key] = (
                self._fold(equation) or self._decompose(equation) or self._keep(equation)
            )
        return self._seen[key]

    def _keep(self, equation: Equation) -> list[Var]:
        self.equations.append(equation)
        name, outputs = equation.primitive.name, equation.outputs
        self._makers.update(dict.fromkeys(outputs, equation))
        if name == "full":
            self._uniform[outputs[0]] = equation.params["value"]
        elif equation.primitive.view and equation.inputs[0] in self._uniform:
            self._uniform[outputs[0]] = self._uniform[equation.inputs[0]]
        return outputs

    def constant(self, var: Var, value: np.ndarray) -> Var:
        return self._constant(value)

    def _constant(self, array: np.ndarray) -> Var:
        key = (
            array.shape,
            array.dtype,
            array.tobytes() if array.size <= _MAX_FOLDED else id(array),
        )
        if key not in self._seen:
            var = Var(array.shape, array.dtype)
            self._seen[key], self.constants[var] = [var], array
            if array.size == 1:
                self._uniform[var] = array.item()
        return self._seen[key][0]

    def _fold(self, equation: Equation) -> list[Var] | None:
        primitive, operands = equation.primitive, equation.operands
        if primitive.multiple or not all(x in self.constants for x in operands):
            return None
        out = equation.outputs[0]
        # Filled arrays stay symbolic, and users' functions run on every call.
        limit = min(_MAX_FOLDED, max((x.size for x in operands), default=1))
        if out.size > limit or not (primitive.elementwise or primitive.linear or not operands):
            return None
        args = [self.constants[x] if type(x) is Var else x for x in equation.inputs]
        try:
            return [self._constant(np.asarray(primitive.evaluate(*args, **equation.params)))]
        except (IndexError, ValueError):
            return None  # it will raise when, and if, it runs

    def _decompose(self, equation: Equation) -> list[Var] | None:
        inputs = equation.inputs
        if equation.primitive.decompose is None:
            return None
        kinds = [(x.shape, x.dtype) if type(x) is Var else _key(x) for x in inputs]
        key = (equation.primitive, *kinds, *map(_key, equation.params.values()), *equation.params)
        if key not in self._decompositions:
            self._decompositions[key] = decomposed(equation).pruned()
        return self.splice(self._decompositions[key], equation.operands, equation)

    def _op(self, like: Equation, name: str, *inputs: Any, **params: Any) -> Var:
        self.source = like
        return self.emit(PRIMITIVES[name], *inputs, **params)

    def _value(self, x: Any) -> Any:
        return self._uniform.get(x) if type(x) is Var else x

    def _made_by(self, x: Any, name: str) -> Equation | None:
        maker = self._makers.get(x) if type(x) is Var else None
        return maker if maker is not None and maker.primitive.name == name else None

    def _rewrite(self, equation: Equation) -> Var | None:
        """The result by an exact identity, if one applies."""
        name, inputs, params = equation.primitive.name, equation.inputs, equation.params
        if not inputs or equation.primitive.multiple:
            return None
        x, out = inputs[0], equation.outputs[0]

        def same(y: Any) -> bool:
            return type(y) is Var and y.shape == out.shape and y.dtype == out.dtype

        if equation.primitive.identity and same(x):
            return x
        if name == "overwrite":
            return inputs[1]
        if name in ("slice", "embed") and params["index"] == tuple(map(range, x.shape)) and same(x):
            return x
        if name == "reshape" and (inner := self._made_by(x, "reshape")):
            return self._op(equation, "reshape", inner.inputs[0], **params)
        if name == "transpose":
            return self._rewrite_transpose(equation, x, params["axes"])
        if name == "negative" and (inner := self._made_by(x, "negative")):
            return inner.inputs[0]
        if name in ("multiply", "chain"):
            for factor, other in (inputs, inputs[::-1]):
                value = self._value(factor)
                if value == 1 and same(other):
                    return other
                if name == "chain" and type(value) is float and value and math.isfinite(value):
                    return self._op(equation, "multiply", *inputs)
        if name == "power" and same(x) and (exponent := self._value(inputs[1])) is not None:
            return self._power(equation, x, exponent)
        return None

    def _rewrite_transpose(self, equation: Equation, x: Var, axes: tuple[int, ...]) -> Var | None:
        if axes == tuple(range(x.ndim)):
            return x
        if inner := self._made_by(x, "transpose"):
            both = tuple(inner.params["axes"][axis] for axis in axes)
            return self._op(equation, "transpose", inner.inputs[0], axes=both)
        return None

    def _power(self, equation: Equation, x: Var, exponent: Any) -> Var | None:
        if x.dtype.kind == "c" or isinstance(exponent, complex):
            return None
        if exponent == 1:
            return x
        if exponent in range(2, 9):
            half = self._op(equation, "power", x, int(exponent) // 2)
            square = self._op(equation, "multiply", half, half)
            return self._op(equation, "multiply", square, x) if exponent % 2 else square
        if x.dtype.kind == "f" and exponent == 0.5:
            return self._op(equation, "sqrt", x)
        if x.dtype.kind == "f" and exponent in (-1, -2, -3):
            return self._op(equation, "power", self._op(equation, "divide", 1, x), -exponent)
        if x.dtype.kind == "f" and exponent == -0.5:
            return self._op(equation, "divide", 1, self._op(equation, "power", x, -exponent))
        return None


def _simplify_inside(param: Any) -> Any:
    if isinstance(param, tuple):
        return tuple(map(_simplify_inside, param))
    return simplify(param) if isinstance(param, Graph) else param


def _key(value: Any) -> Hashable:
    """Python takes 1, 1.0 and True for one key, and 0.0 and -0.0 too."""
    if isinstance(value, int | float | complex):
        return repr(value), value != value and math.copysign(1, value.real)
    return value if isinstance(value, Hashable) else id(value)
