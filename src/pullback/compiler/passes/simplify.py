"""Graph to graph: inline composites, fold constants, drop dead and repeated work."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from pullback.compiler.passes.builder import GraphBuilder, change_subgraphs
from pullback.compiler.passes.complex_pairs import control_in_pairs, in_pairs
from pullback.compiler.passes.halves import add_widened, needs_widening
from pullback.compiler.passes.integer_powers import checked_power
from pullback.compiler.target import changes_form, is_complex
from pullback.core.halves import SINGLE, is_half
from pullback.core.ir import Equation, Graph, Var
from pullback.core.mode import suspended
from pullback.core.primitive import PRIMITIVES
from pullback.transforms.tracing import decomposed

_MAX_FOLDED = 1024  # elements; a larger constant is cheaper to compute than to read
_MAX_MULTIPLIED = 32  # a whole power by multiplying is off by up to about as many ulp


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
        self._decompositions: dict[Hashable, Graph | None] = {}

    def add(self, equation: Equation) -> list[Var]:
        primitive, inputs = equation.primitive, equation.inputs
        if equation.is_control:
            if _has_complex(equation):
                return self.splice(control_in_pairs(equation), inputs)
            change_subgraphs(equation, simplify)
        if equation.has_effect:
            return self._keep(equation)
        if (simpler := self._rewrite(equation)) is not None:
            return [simpler]
        if needs_widening(equation):
            return add_widened(self, equation)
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
        elif name == "negative" and self._value(equation.inputs[0]) == 0:
            self._uniform[outputs[0]] = -self._value(equation.inputs[0])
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
        primitive, inputs = equation.primitive, equation.inputs
        if primitive.name == "power" and equation.outputs[0].dtype.kind == "i":
            return self.splice(checked_power(equation), equation.operands, equation)
        if primitive.decompose is None and not _has_complex(equation):
            return None
        joins = [self._made_by(x, "complex") for x in inputs]
        if primitive.decompose is None and primitive.view and not joins[0]:
            return None  # a view of interleaved numbers costs nothing
        is_real = [join is not None and self._value(join.inputs[1]) == 0 for join in joins]
        kinds = [(x.shape, x.dtype) if type(x) is Var else _key(x) for x in inputs]
        key = (primitive, *kinds, *is_real, *map(_key, equation.params.values()), *equation.params)
        if key not in self._decompositions:
            graph = decomposed(equation) if primitive.decompose else in_pairs(equation, is_real)
            self._decompositions[key] = graph and graph.pruned()
        graph = self._decompositions[key]
        return graph and self.splice(graph, equation.operands, equation)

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
        if changes_form(equation):
            return self._rewrite_form(equation)
        if name == "cast" and same(half := self._before_widening(x)):
            return half
        if name == "contract" and all(y.dtype == SINGLE for y in inputs):
            a, b = inputs  # the larger is read as it lies
            own = (
                [self._before_widening(a), b] if a.size > b.size else [a, self._before_widening(b)]
            )
            return self._op(equation, name, *own, **params) if all(own) else None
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
        if name == "add" and equation.derivative:  # where the sign of a zero means nothing
            for term, other in (inputs, inputs[::-1]):
                if self._made_by(term, "full") and self._value(term) == 0 and same(other):
                    return other
        if name in ("multiply", "chain"):
            for factor, other in (inputs, inputs[::-1]):
                value = self._value(factor)
                if value == 1 and same(other) and not is_complex(out):  # 0 * inf is in there
                    return other
                if name == "chain" and type(value) is float and value and math.isfinite(value):
                    return self._op(equation, "multiply", *inputs)
        if name == "power" and same(x) and (exponent := self._value(inputs[1])) is not None:
            return None if is_half(x.dtype) else self._power(equation, x, exponent)
        return None

    def _before_widening(self, x: Any) -> Var | None:
        """The halves that `x` is a cast of to float32, if it is."""
        cast = self._made_by(x, "cast")
        half = cast.operands[0] if cast and cast.operands and x.dtype == SINGLE else None
        return half if half and is_half(half.dtype) else None

    def _rewrite_form(self, equation: Equation) -> Var | None:
        """Taking complex numbers apart and putting them together undo each other."""
        name, inputs = equation.primitive.name, equation.inputs
        if name != "complex":
            join = self._made_by(inputs[0], "complex")
            return join and join.inputs[name == "imag"]
        re, im = self._made_by(inputs[0], "cast"), self._made_by(inputs[1], "imag")
        return im.inputs[0] if re and im and re.inputs[0] is im.inputs[0] else None

    def _rewrite_transpose(self, equation: Equation, x: Var, axes: tuple[int, ...]) -> Var | None:
        if axes == tuple(range(x.ndim)):
            return x
        if inner := self._made_by(x, "transpose"):
            both = tuple(inner.params["axes"][axis] for axis in axes)
            return self._op(equation, "transpose", inner.inputs[0], axes=both)
        return None

    def _power(self, equation: Equation, x: Var, exponent: Any) -> Var | None:
        if x.dtype.kind == "c":  # its rule looks for a Python number
            is_array = type(equation.inputs[1]) is Var
            return self._op(equation, "power", x, exponent) if is_array else None
        if exponent == 1:
            return x
        is_float = x.dtype.kind == "f"
        if exponent % 1 == 0 and 2 <= exponent <= (_MAX_MULTIPLIED if is_float else math.inf):
            half = self._op(equation, "power", x, int(exponent) // 2)
            square = self._op(equation, "multiply", half, half)
            return self._op(equation, "multiply", square, x) if exponent % 2 else square
        if exponent == 0:
            return self._op(equation, "full", shape=x.shape, dtype=x.dtype, value=1)
        if not is_float:
            return None
        if exponent % 1 == 0 and -_MAX_MULTIPLIED <= exponent < 0:
            return self._op(equation, "power", self._op(equation, "divide", 1, x), -exponent)
        if exponent == 0.5:
            return self._op(equation, "sqrt", x)
        if exponent % 1 == 0.5 and abs(exponent) < _MAX_MULTIPLIED / 4:
            # Unlike `sqrt`, a power takes -inf and -0.0 for their opposites.
            keeps_sign = self._op(equation, "greater", x, -math.inf)
            x = self._op(equation, "where", keeps_sign, x, self._op(equation, "negative", x))
            root = self._op(equation, "abs", self._op(equation, "sqrt", x))
            return self._op(equation, "power", root, 2 * exponent)
        return None


def _has_complex(equation: Equation) -> bool:
    """Whether it has complex numbers, and none too wide to be split."""
    values = [*equation.inputs, *equation.outputs]
    return any(map(is_complex, values)) and (
        equation.is_control or all(x.dtype.char not in "gG" for x in values if type(x) is Var)
    )


def _key(value: Any) -> Hashable:
    """Python takes 1, 1.0 and True for one key, and 0.0 and -0.0 too."""
    if isinstance(value, int | float | complex):
        return repr(value), value != value and math.copysign(1, value.real)
    return value if isinstance(value, Hashable) else id(value)
