"""Whether the graph of one case also serves another, so that the model needs only one.

Most questions about sizes only let an op skip work, such as a sum over an axis of 1. So the general
graph is restated at the other case's sizes, and both are compared without the ops that do nothing
there. Graphs that are taken for different cost only a branch in the model.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from pullback.core.halves import promote
from pullback.core.ir import Equation, Graph, Var
from pullback.graph.sizes.case import Case
from pullback.graph.sizes.facts import Facts, Impossible
from pullback.onnx.expressions import Expression, evaluated, span_of, with_sizes
from pullback.onnx.preparing import folded
from pullback.onnx.symbols import dimension, frozen

_MAX_READ = 1 << 16  # elements; a larger constant is told by its identity
_KEEP_ORDER = frozenset({"reshape", "broadcast", "sum", "max", "min", "any", "all", "copy"})
_PRODUCTS = frozenset({"multiply", "chain", "scale", "divide"})


def serves(general: Graph, special: Graph, facts: Facts) -> bool:
    """Whether `general` computes what `special` does wherever the facts hold."""
    case, numbering = Case(facts.copy()), _Numbering()

    def restated(x: Any) -> Any:
        return (
            frozen(evaluated(x, lambda name: dimension(case, name))) if type(x) is Expression else x
        )

    try:
        a, b = (numbering.of(folded(with_sizes(x, restated))) for x in (general, special))
    except (Impossible, ArithmeticError, ValueError):  # the general graph makes no sense there
        return False
    return a == b and not case.others


class _Numbering:
    """Gives one number to all arrays that hold the same elements in the same order."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def _number(self, *key: Any) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _of_array(self, array: np.ndarray) -> int:
        return self._number(array.dtype, array.tobytes() if array.size <= _MAX_READ else id(array))

    def of(self, graph: Graph) -> Hashable:
        numbers = {x: self._number("input", i, x.shape) for i, x in enumerate(graph.inputs)}
        numbers.update((x, self._of_array(array)) for x, array in graph.constants.items())
        effects = []
        for equation in graph.equations:
            if (same := _unchanged_operand(equation, graph)) is not None:
                numbers[equation.outputs[0]] = numbers[same]
                continue
            operands = [
                (numbers[x], x.shape) if type(x) is Var else (self._of_scalar(x, equation), ())
                for x in equation.inputs
            ]
            params = [(name, self._of_param(x)) for name, x in sorted(equation.params.items())]
            number = self._number(equation.primitive, *operands, *params)
            for i, y in enumerate(equation.outputs):
                numbers[y] = self._number(number, i, y.shape, y.dtype)
            effects += [number] * equation.has_effect
        return tuple((numbers[y], y.shape) for y in graph.outputs), tuple(effects)

    def _of_scalar(self, x: Any, equation: Equation) -> int:
        return self._of_array(np.array(x, promote(*[y.dtype for y in equation.operands], x)))

    def _of_param(self, x: Any) -> Hashable:
        if isinstance(x, tuple):
            return tuple(map(self._of_param, x))
        return self.of(x) if type(x) is Graph else repr(x) if type(x) is float else x


def _unchanged_operand(equation: Equation, graph: Graph) -> Var | None:
    """The operand whose elements are the result's, in their order, if there is one."""
    if len(equation.outputs) != 1 or not equation.inputs:
        return None
    name, x, (out,) = equation.primitive.name, equation.inputs[0], equation.outputs
    if type(x) is not Var or x.dtype != out.dtype or x.size != out.size:
        return None
    if name == "transpose":
        long = [axis for axis in equation.params["axes"] if x.shape[axis] != 1]
        return x if long == sorted(long) else None
    if name in ("slice", "embed"):
        return x if _is_whole(equation) else None
    if name in _PRODUCTS:
        factor = equation.inputs[1]
        factor = graph.constants.get(factor) if type(factor) is Var else factor
        return x if factor is not None and np.all(factor == 1) else None
    return x if name in _KEEP_ORDER else None


def _is_whole(equation: Equation) -> bool:
    """Whether a slice, or its transpose, starts each axis at 0 and goes forward by one."""
    spans = [span_of(part) for part in equation.params["index"] if part is not None]
    return all(span.start == 0 and (span.step == 1 or span.length == 1) for span in spans)
