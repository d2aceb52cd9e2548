"""Power series in a variable t, whose coefficients are computed as they are asked for.

A linear op acts on each term, and a product is a convolution. For any other `y = f(x)`, the
primitive's own `jvp` gives `y'` as a formula in `x`, `y` and `x'`. Term k - 1 of that formula needs
`y` only up to k - 1, and is `k * y[k]`. Equal parts of these formulas are one series, so the sine
in the derivative of the derivative of a sine is the first again, and no work doubles.
"""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from pullback.core.ir import Equation, Graph, Spec, Var
from pullback.core.mode import mode, setting
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.ops.elementwise.arithmetic import multiply
from pullback.ops.elementwise.family import chain_p
from pullback.ops.rules import zeros_of
from pullback.ops.shape.reshaping import broadcast_p
from pullback.transforms.custom.call import custom_p, is_inexact
from pullback.transforms.subgraphs import GraphPrimitive, jvp_graph, select

Term = Tensor | None  # None is known to be zero
Terms = list[Term]  # those of orders 1, 2 and so on

# By name: `(args, the terms of each or None, order, **params) -> the results' terms`.
WHOLE_RULES: dict[str, Callable[..., Sequence[Terms | None]]] = {}

_SELECTING = ("where", "gather", "scatter", "scatter_add")  # linear in all that has a derivative
# Their slopes are finite, so the product in which zero wins would only be slower.
_TAME = ("tanh", "sigmoid", "sigmoid_slope", "sin", "cos", "arctan", "special.erf")


class Series:
    """An array that depends on t. This base class is one whose terms are given."""

    def __init__(self, value: Any, terms: Terms | None = None) -> None:
        self.value, self._terms, self.varies = value, terms or [], terms is not None

    def term(self, k: int) -> Term:
        """The coefficient of `t ** k`."""
        return self.value if k == 0 else self._terms[k - 1] if self.varies else None

    @functools.cached_property
    def rate(self) -> "Series":
        """The derivative in t."""
        return _Rate(self)


class _Rate(Series):
    def __init__(self, of: Series) -> None:
        first = of.term(1)
        super().__init__(zeros_of(of.value) if first is None else first, [])
        self._of, self._known = of, {0: first}

    def term(self, k: int) -> Term:
        if k not in self._known:
            self._known[k] = scaled(self._of.term(k + 1), k + 1)
        return self._known[k]


class _Result(Series):
    def __init__(self, step: "Step", index: int, value: Tensor, varies: bool) -> None:
        super().__init__(value, [] if varies else None)
        self.step, self._index = step, index

    def term(self, k: int) -> Term:
        return self.step.row(k)[self._index] if k and self.varies else super().term(k)


def scaled(term: Term, factor: float) -> Term:
    return term if term is None or factor == 1 else term * factor


def _total(terms: Sequence[Tensor]) -> Term:
    return functools.reduce(operator.add, terms) if terms else None


class Step:
    """One application of a primitive to series. Row k has term k of each result."""

    def __init__(
        self,
        formulas: "Formulas",
        primitive: Primitive,
        inputs: Sequence[Series],
        params: dict[str, Any],
        values: Sequence[Tensor],
        detached: bool = False,
    ) -> None:
        self.formulas, self.primitive, self.inputs, self.params = (
            formulas,
            primitive,
            inputs,
            params,
        )
        self.flags = [x.varies and primitive.vjp is not None and not detached for x in inputs]
        flows = [any(self.flags)] * len(values)
        if isinstance(primitive, GraphPrimitive) and any(self.flags):
            flows = primitive.flow(self.flags, **params)
        self.results: list[Series] = [
            _Result(self, i, y, flows[i] and is_inexact(y)) for i, y in enumerate(values)
        ]
        self._rows: list[Sequence[Term]] = [values]

    def row(self, k: int) -> Sequence[Term]:
        if k >= len(self._rows) and (rule := WHOLE_RULES.get(self.primitive.name)):
            terms = [[*map(x.term, range(1, k + 1))] if x.varies else None for x in self.inputs]
            found = rule([x.value for x in self.inputs], terms, k, **self.params)
            self._rows[1:] = zip(*(own or [None] * k for own in found))
        while k >= len(self._rows):
            self._rows.append([*map(_fitted, self._next(len(self._rows)), self._rows[0])])
        return self._rows[k]

    def _next(self, k: int) -> Sequence[Term]:
        primitive, count = self.primitive, sum(self.flags)
        if primitive.additive == "each" and count == 2 == len(self.inputs):
            return [self._convolution(k)]
        is_linear = (
            primitive.linear
            or primitive.additive == "together"
            or (primitive.additive == "each" and count == 1)
            or primitive.name in _SELECTING
        )
        if is_linear and primitive.jvp is not None and not primitive.multiple:
            terms, args = [x.term(k) for x in self.inputs], [x.value for x in self.inputs]
            if all(term is None for term in terms):
                return [None]
            return [primitive.jvp(terms, self._rows[0][0], args, **self.params)]
        steps, rates = self._derivative
        for step in steps:  # in order, so that a long formula needs no deep recursion
            step.row(k - 1)
        return [scaled(rate.term(k - 1), 1 / k) for rate in rates]

    def _convolution(self, k: int) -> Term:
        a, b = self.inputs

        def products(orders: range) -> list[Tensor]:
            pairs = [(a.term(j), b.term(k - j)) for j in orders]
            op = self.formulas.product(self.primitive)
            return [op(x, y, **self.params) for x, y in pairs if x is not None and y is not None]

        if a is not b or not self.primitive.elementwise:
            return _total(products(range(k + 1)))
        half = scaled(_total(products(range((k + 1) // 2))), 2)
        middle = products(range(k // 2, k // 2 + 1 - k % 2))
        return _total(middle if half is None else [half, *middle])

    @functools.cached_property
    def _derivative(self) -> tuple[list["Step"], list[Series]]:
        """The derivative of each result in t, and the steps that lead there."""
        operands = [x for x in self.inputs if isinstance(x.value, Tensor)]
        rates = [x.rate for x in select(self.inputs, self.flags)]
        return self.formulas.applied(self.formulas.derivative_graph(self), operands + rates)


def _fitted(term: Term, like: Any) -> Term:
    if term is None or not is_inexact(like):
        return None
    term = as_tensor(term, like.dtype)
    return term if term.shape == like.shape else broadcast_p(term, shape=like.shape)


class Formulas:
    """The series that the terms of one op are computed from, each made once.

    Args:
        primitive: That op.
        graphs: The first derivatives that have been captured so far, which all ops share.
    """

    def __init__(self, primitive: Primitive, graphs: dict[Hashable, Graph]) -> None:
        # In a matrix function a zero that won over NaN would hide a tie of eigenvalues.
        is_simple = primitive.elementwise or primitive.name in ("prod", "max", "min")
        self._zero_wins = is_simple and primitive.name not in _TAME
        self._graphs = graphs
        self._steps: dict[Hashable, Step] = {}
        self._constants: dict[Hashable, Series] = {}
        self._offsets: dict[Series, tuple[Series, int]] = {}

    def release(self) -> None:
        """Frees the terms now. Steps refer to each other, so they would wait for a collection."""
        for step in self._steps.values():
            vars(step).clear()

    def product(self, primitive: Primitive) -> Callable[..., Tensor]:
        return multiply if primitive is chain_p and not self._zero_wins else primitive

    def number(self, x: Any) -> Series:
        return self._constants.setdefault(repr(x), Series(x))

    def step(
        self,
        primitive: Primitive,
        inputs: Sequence[Series],
        params: dict[str, Any],
        values: Sequence[Tensor] | None = None,
        detached: bool = False,
    ) -> Step:
        """The primitive on these series. Its `values` are computed unless they are given."""
        key = primitive, _key(primitive, params), detached, *inputs
        if key not in self._steps:
            if values is None:
                with setting(grad=mode.grad and not detached):
                    out = primitive(*[x.value for x in inputs], **params)
                values = out if primitive.multiple else [out]
            assert values is not None
            self._steps[key] = Step(self, primitive, inputs, params, values, detached)
        return self._steps[key]

    def derivative_graph(self, step: Step) -> Graph:
        """From the step's arrays, and the tangents of those that vary, to its results' tangents."""
        values = [x.value for x in step.inputs]
        inputs = [Var(x.shape, x.dtype) if isinstance(x, Tensor) else x for x in values]
        kinds = [Spec(x.shape, x.dtype) if type(x) is Var else repr(x) for x in inputs]
        key = step.primitive, *step.params.items(), *kinds, *step.flags
        if key not in self._graphs:
            outputs = [Var(y.value.shape, y.value.dtype) for y in step.results]
            equation = Equation(step.primitive, inputs, step.params, outputs)
            seeded = select(step.flags, (type(x) is Var for x in inputs))
            graph = Graph(equation.operands, {}, [equation], outputs)
            both = jvp_graph(graph, seeded, [True] * len(outputs))
            self._graphs[key] = both.pruned(both.outputs[len(outputs) :], effects=False)
        return self._graphs[key]

    def applied(self, graph: Graph, args: Sequence[Series]) -> tuple[list[Step], list[Series]]:
        """The steps whose terms the graph's results need, in order, and those results."""
        names, steps = dict(zip(graph.inputs, args)), []
        for var, array in graph.constants.items():
            key = array.shape, array.dtype, array.tobytes()
            names[var] = self._constants.setdefault(key, Series(constant(array)))
        for equation in graph.equations:
            inputs = [names[x] if type(x) is Var else self.number(x) for x in equation.inputs]
            if (moved := self._moved(equation, inputs)) is not None:
                names[equation.outputs[0]] = moved
                continue
            steps.append(
                self.step(equation.primitive, inputs, equation.params, None, equation.detached)
            )
            names.update(zip(equation.outputs, steps[-1].results))
        results = [names[y] for y in graph.outputs]
        wanted, needed = set(results), []
        for step in reversed(steps):
            if any(y.varies and y in wanted for y in step.results):
                wanted.update(step.inputs)
                needed.append(step)
        return needed[::-1], results

    def _moved(self, equation: Equation, inputs: Sequence[Series]) -> Series | None:
        """A constant plus a whole number, such that a Bessel function's order n + 1 - 1 is n."""
        name, primitive = equation.primitive.name, equation.primitive
        if name not in ("add", "subtract") or type(inputs[1].value) is not int:
            return None
        if inputs[0].varies or not is_inexact(inputs[0].value):
            return None
        base, offset = self._offsets.get(inputs[0], (inputs[0], 0))
        offset += inputs[1].value if name == "add" else -inputs[1].value
        if offset and (base, offset) not in self._constants:
            moved = Series(primitive(*[x.value for x in inputs]))
            self._constants[base, offset], self._offsets[moved] = moved, (base, offset)
        return self._constants[base, offset] if offset else base


def _key(primitive: Primitive, params: dict[str, Any]) -> Hashable:
    return params["rule"].identity if primitive is custom_p else tuple(params.items())
