"""The walk that pads a graph, beside another of the same function. See `padding`."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.compiler.passes.loops import restructure_loops
from pullback.compiler.passes.padding import (
    CannotPad,
    Padded,
    Padding,
    PaddingBuilder,
    Rounding,
    Sizes,
    outline,
    work,
)
from pullback.compiler.passes.padding_control import CONTROL, turns_of
from pullback.compiler.passes.padding_rules import RULES, Call, elementwise, summed_axes
from pullback.core.capture import same_bits
from pullback.core.errors import ShapeError
from pullback.core.ir import Equation, Graph, Var
from pullback.transforms.tracing import decomposed


class Guide:
    """An earlier graph of a function, by which later ones are padded."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @functools.cached_property
    def _restructured(self) -> Graph:
        return restructure_loops(self.graph)

    def pad(self, graph: Graph) -> Padding | None:
        """The graph with the sizes in which it differs rounded up, if that can be done."""
        other = self.graph
        if any(map(_is_varying_control, graph.equations, other.equations)):
            # Later, masks and skipped turns would hold the work inside the loops.
            graph, other = restructure_loops(graph), self._restructured
        try:
            return _padded(graph, other, Rounding(graph, other))
        except (CannotPad, ShapeError, OverflowError):
            return None


def _padded(graph: Graph, other: Graph, rounding: Rounding) -> Padding:
    walk, sizes = _Walk(rounding), list(map(rounding.of, graph.inputs, other.inputs))
    inputs = [Padded(_like(x, own), own) for x, own in zip(graph.inputs, sizes)]
    outputs, builder = walk.through(graph, other, inputs), walk.builder
    padded = builder.graph([x.var for x in inputs] + list(builder.extras), [y.var for y in outputs])
    return Padding(padded, list(builder.extras.values()), walk.waste)


def _is_varying_control(equation: Equation, twin: Equation) -> bool:
    if equation.primitive.name not in CONTROL:
        return False
    shapes = [[x.shape for x in (*eq.operands, *eq.outputs)] for eq in (equation, twin)]
    return shapes[0] != shapes[1] or turns_of(equation) != turns_of(twin)


def _like(x: Var, sizes: Sizes) -> Var:
    return Var(sizes.padded, x.dtype)


class _Walk:
    def __init__(self, rounding: Rounding) -> None:
        self.builder, self.waste, self._sizes = PaddingBuilder(rounding), 0.0, rounding.of
        self._decompositions: dict[Any, Graph] = {}

    def through(self, graph: Graph, other: Graph, args: Sequence[Padded]) -> list[Padded]:
        if outline(graph) != outline(other):
            raise CannotPad
        values, summed = dict(zip(graph.inputs, args)), _summed(graph)

        def value(x: Any, twin: Any) -> Any:
            if type(x) is Var and x not in values:
                values[x] = self._constant(graph.constants[x], self._sizes(x, twin), other, twin)
            return values[x] if type(x) is Var else x

        for equation, twin in zip(graph.equations, other.equations):
            if (len(equation.inputs), len(equation.outputs)) != (
                len(twin.inputs),
                len(twin.outputs),
            ):
                raise CannotPad
            self.builder.source = equation
            operands = list(map(value, equation.inputs, twin.inputs))
            for y, result in zip(equation.outputs, self._step(equation, twin, operands)):
                if y in summed:  # masked where it is made, it needs no second copy
                    result = result._replace(var=self.builder.zeroed(result, summed[y]))
                values[y] = result
        return list(map(value, graph.outputs, other.outputs))

    def _constant(self, array: np.ndarray, sizes: Sizes, other: Graph, twin: Var) -> Padded:
        if twin in other.constants and same_bits(array, other.constants[twin]):
            return Padded(self.builder.constant(Var(array.shape, array.dtype), array), sizes)
        return Padded(self.builder.extra(array, sizes.padded), sizes)

    def _step(self, equation: Equation, twin: Equation, args: list[Any]) -> list[Padded]:
        primitive, sizes = (
            equation.primitive,
            list(map(self._sizes, equation.outputs, twin.outputs)),
        )
        if _is_varying_control(equation, twin):
            return list(map(Padded, self._control(equation, twin, args), sizes))
        rule = RULES.get(primitive.name, elementwise if primitive.elementwise else None)
        if not _varies(equation, twin, args, sizes) or (
            rule is None and not _is_padded(args, sizes)
        ):
            inputs = [x.var if type(x) is Padded else x for x in args]
            outputs = [Var(y.shape, y.dtype) for y in equation.outputs]
            line, derivative = equation.line, equation.derivative
            self.builder.add(
                Equation(primitive, inputs, equation.params, outputs, line, False, derivative)
            )
            return list(map(Padded, outputs, sizes))
        if rule is None:
            if primitive.decompose is None or equation.subgraphs:
                raise CannotPad
            operands = [x for x in args if type(x) is Padded]
            results = self.through(self._decomposed(equation), self._decomposed(twin), operands)
            outputs = [y.var for y in results]
        else:
            start = len(self.builder.equations)
            made: Any = rule(Call(self.builder, equation, twin, sizes[0]), *args)
            outputs = made if primitive.multiple else [made]
            self.waste += work(self.builder.equations[start:]) - work([equation])
        for var, y, own in zip(outputs, equation.outputs, sizes):
            if (var.shape, var.dtype) != (own.padded, y.dtype):
                raise CannotPad
        return list(map(Padded, outputs, sizes))

    def _control(self, equation: Equation, twin: Equation, args: list[Padded]) -> list[Var]:
        pairs = zip(equation.subgraphs, twin.subgraphs)
        parts = [_padded(*pair, self.builder.rounding) for pair in pairs]
        self.waste += sum(part.waste for part in parts) * turns_of(equation)
        call = Call(self.builder, equation, twin, Sizes((), (), ()))
        return CONTROL[equation.primitive.name](call, [x.var for x in args], parts)

    def _decomposed(self, equation: Equation) -> Graph:
        kinds = [(x.shape, x.dtype) if type(x) is Var else repr(x) for x in equation.inputs]
        key = (equation.primitive, *kinds, repr(equation.params))
        if key not in self._decompositions:
            graph = self._decompositions[key] = decomposed(equation).pruned()
            for inner in graph.equations:
                inner.line, inner.derivative = equation.line, equation.derivative
        return self._decompositions[key]


def _is_padded(args: list[Any], results: list[Sizes]) -> bool:
    sizes = [x.sizes for x in args if type(x) is Padded] + results
    return any(x.true != x.other for x in sizes)


def _varies(equation: Equation, twin: Equation, args: list[Any], results: list[Sizes]) -> bool:
    """Whether a size, a number or a parameter differs in the other graph."""
    numbers = (x != y for x, y in zip(equation.inputs, twin.inputs) if type(x) is not Var)
    has_rule = equation.primitive.name in RULES
    return (
        _is_padded(args, results) or any(numbers) or (has_rule and equation.params != twin.params)
    )


def _summed(graph: Graph) -> dict[Var, set[int]]:
    """The axes of each variable that some contraction sums over."""
    found: dict[Var, set[int]] = {}
    for equation in graph.equations:
        if equation.primitive.name == "contract":
            for x, axes in zip(equation.inputs, summed_axes(equation)):
                found.setdefault(x, set()).update(axes)
    return found
