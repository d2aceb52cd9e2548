"""The numbers that a captured variable stands for, in the call that is being captured.

A capture computes nothing. It only remembers where its inputs came from, so the numbers are worked
out here, on demand, for a `Function` that must run to show its shapes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pullback.core.capture import Capture
from pullback.core.ir import Equation, Var
from pullback.core.live import LiveFloat
from pullback.core.mode import mode, suspended
from pullback.core.tensor import Tensor, wrap
from pullback.core.views import View, descend
from pullback.transforms.control.while_rules import while_p


class _Unknown(Exception):
    """The call does not determine the numbers, or it is not safe to compute them."""


def real_value(var: Var) -> np.ndarray | None:
    """The numbers for the first example of each `vmap` and the first step of each loop, or None."""
    captures, capture = [], mode.capture
    while capture is not None:
        captures.append(capture)
        capture = capture.parent
    try:
        with suspended(grad=False), np.errstate(all="ignore"):
            return _value(var, captures)
    except Exception:  # an op that fails here fails again if the graph runs it, at its own line
        return None


def _value(x: Any, captures: list[Capture]) -> np.ndarray:
    """The numbers of an array, or of a variable of one of the open captures, innermost first."""
    if isinstance(x, np.ndarray):
        return x
    capture = next((capture for capture in captures if capture.graph is x.graph), None)
    if capture is None:
        raise _Unknown
    for equation in _missing_steps(x, capture):
        if equation.has_effect or (capture.may_not_run and _may_never_end(equation)):
            raise _Unknown
        args = [_stored(y, capture, captures) if type(y) is Var else y for y in equation.inputs]
        result = equation.primitive.evaluate(*args, **equation.params)
        results = result if equation.primitive.multiple else [result]
        capture.real_values.update(zip(equation.outputs, map(np.asarray, results)))
    return _stored(x, capture, captures)


def _missing_steps(var: Var, capture: Capture) -> list[Equation]:
    """The equations that lead to a variable and have not been evaluated yet."""
    known, steps = capture.real_values, []
    wanted = set() if var in known else {var}
    for equation in reversed(capture.graph.equations):
        if not wanted:
            break
        if not wanted.isdisjoint(equation.outputs):
            steps.append(equation)
            wanted.difference_update(equation.outputs)
            wanted.update(x for x in equation.operands if x not in known)
    return steps[::-1]


def _stored(var: Var, capture: Capture, captures: list[Capture]) -> np.ndarray:
    """The numbers of an input, of a constant, or of what has been evaluated."""
    if var not in capture.real_values:
        source, row = capture.origin(var)
        if source is None:
            raise _Unknown
        value = _held(source, capture, captures) if isinstance(source, Tensor) else source
        value = np.asarray(value.value) if type(value) is LiveFloat else value
        capture.real_values[var] = np.asarray(value if row is None else value[row], var.dtype)
    return capture.real_values[var]


def _held(tensor: Tensor, capture: Capture, captures: list[Capture]) -> np.ndarray:
    """What a tensor from outside held when the capture began."""
    if isinstance(tensor, View):
        base = wrap(_held(tensor._view.base, capture, captures))
        return descend(replace(tensor._view, base=base))[-1]._value
    value = tensor._value
    for writer in captures[: captures.index(capture) + 1]:
        value = writer.value_before(tensor, value)
    return _value(value, captures)


def _may_never_end(equation: Equation) -> bool:
    inner = (step for graph in equation.subgraphs for step in graph.equations)
    return equation.primitive is while_p or any(map(_may_never_end, inner))
