"""The table of rules, and the walk that applies them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pullback.core.halves import kind_of, promote
from pullback.core.ir import Equation, Graph, Var
from pullback.onnx.writer import Value, Writer, carrier

F = TypeVar("F", bound=Callable[..., Any])
Test = Callable[[Equation], bool]


class Site(NamedTuple):
    """What a rule gets before its operands and parameters."""

    writer: Writer
    equation: Equation

    @property
    def out(self) -> Var:
        return self.equation.outputs[0]


class _Rule(NamedTuple):
    write: Callable[..., Any]
    applies: Test | None
    moves: bool


_RULES: dict[str, _Rule] = {}


def rule(*names: str, applies: Test | None = None, moves: bool = False) -> Callable[[F], F]:
    """Registers `(site, *operands, **params) -> value or values` for these primitives.

    Args:
        *names: The primitives.
        applies: Whether it can write an equation. One that it cannot is decomposed or refused.
        moves: It makes no new numbers, so its result needs no rounding to a narrow dtype.
    """

    def register(write: F) -> F:
        _RULES.update(dict.fromkeys(names, _Rule(write, applies, moves)))
        return write

    return register


def is_real(dtype: np.dtype) -> bool:
    return kind_of(dtype) in "biuf" and dtype.itemsize <= 8


def keeps_order(equation: Equation) -> bool:
    """Whether its operands compare as their carriers do. A uint64 is carried as its bits."""
    return all(x.dtype != np.uint64 for x in equation.operands)


def can_write(equation: Equation) -> bool:
    found = _RULES.get(equation.primitive.name)
    if found is None or complex in map(type, equation.inputs):
        return False
    if not all(is_real(x.dtype) for x in (*equation.operands, *equation.outputs)):
        return False
    return found.applies is None or found.applies(equation)


def write_graph(writer: Writer, graph: Graph, args: Sequence[Value]) -> list[Value]:
    """Adds the graph's nodes to the block that is open, and returns its outputs."""
    values = {var: replace(x, shape=var.shape) for var, x in zip(graph.inputs, args, strict=True)}
    for var, array in graph.constants.items():
        values[var] = writer.constant(array).cast(carrier(var.dtype))
    for equation in graph.equations:
        if not equation.has_effect and all(0 in y.shape for y in equation.outputs):
            for y in equation.outputs:  # which many of ONNX's ops refuse to make
                values[y] = writer.full(y.shape, 0, carrier(y.dtype))
            continue
        found = _RULES[equation.primitive.name]
        operands = [values[x] if type(x) is Var else x for x in equation.inputs]
        made = found.write(Site(writer, equation), *operands, **equation.params)
        for var, y in zip(equation.outputs, made if equation.primitive.multiple else [made]):
            y = y if found.moves else rounded(y, var.dtype)
            values[var] = replace(y, shape=var.shape)
    return [values[y] for y in graph.outputs]


def rounded(x: Value, dtype: np.dtype) -> Value:
    """`x` with the numbers that a cast to this dtype gives, in that dtype's carrier."""
    return x.cast(dtype).cast(carrier(dtype))


def converted(writer: Writer, x: Any, source: Any, dtype: np.dtype) -> Value:
    """An elementwise operand, whose variable or Python number is `source`, as this dtype."""
    if type(source) is not Var:
        with np.errstate(over="ignore"):
            number = np.array(x, dtype if kind_of(dtype) in "bf" else None)
        return writer.constant(number.astype(carrier(dtype)))
    if source.dtype == dtype:
        return x
    x = x.cast(source.dtype) if source.dtype == np.uint64 else x
    return x.cast(carrier(dtype)) if np.can_cast(source.dtype, dtype) else rounded(x, dtype)


def elementwise(
    name: str, formula: Callable[..., Value], applies: Test | None = None, compares: bool = False
) -> None:
    """Registers a formula of operands in the result's dtype, or if it `compares` in their own."""

    @rule(name, applies=applies)
    def _(site: Site, *operands: Any) -> Value:
        sources = site.equation.inputs
        kinds = [x.dtype if type(x) is Var else x for x in sources]
        dtype = promote(*kinds) if compares else site.out.dtype
        return formula(*[converted(site.writer, *pair, dtype) for pair in zip(operands, sources)])
