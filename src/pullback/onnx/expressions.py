"""Sizes and numbers that a model works out from its inputs, as plain data that can be compared."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pullback.core.ir import Graph, Var
from pullback.graph.sizes import polynomials
from pullback.ops.shape.slices import Stretch


class Atom(NamedTuple):
    """A dynamic axis, or the floor of the quotient of two `parts`."""

    text: str
    parts: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Expression:
    """A polynomial in atoms. `==` compares the formulas, so only its True holds at every size."""

    terms: Any

    def __add__(self, other: Any) -> Any:
        return expression(polynomials.add(self.terms, _terms(other)))

    def __sub__(self, other: Any) -> Any:
        return expression(polynomials.add(self.terms, _terms(other), -1))

    def __rsub__(self, other: Any) -> Any:
        return self * -1 + other

    def __mul__(self, other: Any) -> Any:
        return expression(polynomials.multiply(self.terms, _terms(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        products = (
            "*".join([str(factor)] * (factor != 1 or not atoms) + [atom.text for atom in atoms])
            for atoms, factor in self.terms
        )
        return " + ".join(products).replace("-1*", "-").replace("+ -", "- ")


def _terms(size: Any) -> Any:
    return size.terms if type(size) is Expression else polynomials.constant(size)


def expression(terms: Any) -> Any:
    """The sum of these terms: an int if they have no atom."""
    terms = polynomials.of_terms(terms)
    return Expression(terms) if (value := polynomials.value(terms)) is None else value


def of_atom(atom: Atom) -> Expression:
    return Expression((((atom,), 1),))


def evaluated(size: Any, axis: Callable[[str], Any]) -> Any:
    """The size, given each axis as anything that has integer arithmetic."""
    if type(size) is not Expression:
        return size

    def factor(atom: Atom) -> Any:
        parts = [evaluated(part, axis) for part in atom.parts]
        return operator.floordiv(*parts) if parts else axis(atom.text)

    products = (
        functools.reduce(operator.mul, [*map(factor, atoms)] + [times] * (times != 1 or not atoms))
        for atoms, times in size.terms
    )
    return functools.reduce(operator.add, products)


class Arithmetic(NamedTuple):
    """A Python float: a function from `operator`, applied to numbers, sizes and others of these."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]


@dataclass(frozen=True)
class FloatInput:
    """A Python float among the arguments."""

    name: str


class Span(NamedTuple):
    """A range, any of whose numbers may be an expression."""

    start: Any
    step: Any
    length: Any


def span_of(part: Any) -> Span:
    """An entry of a basic index that is no new axis, as a span."""
    if type(part) is range:
        return Span(part.start, part.step, len(part))
    return part if type(part) is Span else Span(part, 1, 1)


def is_fixed(value: Any) -> bool:
    """Whether a shape or a parameter is the same on every run."""
    return not any(type(x) in (Expression, FloatInput) for x in _leaves(value))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    elif type(value) is Graph:
        for equation in value.equations:
            yield from _leaves((*equation.params.values(), *(y.shape for y in equation.outputs)))
    else:
        yield value


def with_sizes(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A graph or a parameter, with `convert` applied to all that may be a size."""
    kind = type(value)
    if kind is Graph:
        return _graph_with_sizes(value, convert)
    if kind is Stretch or kind is Span:
        start, step, length = map(convert, (value.start, value.step, value.length))
        span = Span(start, step, length)
        return range(start, start + step * length, step) if is_fixed(span) else span
    if issubclass(kind, tuple):
        items = [with_sizes(item, convert) for item in value]
        if kind is Arithmetic and is_fixed(items[1]):
            return items[0](*items[1])
        return kind(*items) if hasattr(kind, "_fields") else tuple(items)
    return convert(value)


def _graph_with_sizes(graph: Graph, convert: Callable[[Any], Any]) -> Graph:
    twins: dict[Var, Var] = {}

    def twin(x: Any) -> Any:
        if type(x) is Var and x not in twins:
            twins[x] = Var(tuple(map(convert, x.shape)), x.dtype, None, x.line)
        return twins[x] if type(x) is Var else x

    equations = [
        replace(
            equation,
            inputs=list(map(twin, equation.inputs)),
            params={name: with_sizes(x, convert) for name, x in equation.params.items()},
            outputs=list(map(twin, equation.outputs)),
        )
        for equation in graph.equations
    ]
    constants = {twin(var): array for var, array in graph.constants.items()}
    return Graph([*map(twin, graph.inputs)], constants, equations, [*map(twin, graph.outputs)])
