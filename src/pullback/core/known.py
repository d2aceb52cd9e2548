"""The numbers of captured variables that follow from constants alone.

Adapted code gets a tensor where NumPy would make an array, in case that it assigns to it. Until
something unknown flows in, Python may still branch on such a tensor or hand it to other libraries.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from pullback.core.ir import Equation, Var
from pullback.core.mode import mode, suspended

if TYPE_CHECKING:
    from pullback.core.capture import Capture
    from pullback.core.tensor import Tensor


class _Known:
    """What follows from the constants of one capture. It is evaluated only on demand."""

    def __init__(self) -> None:
        self.values: dict[Var, np.ndarray] = {}
        self.sources: dict[Var, tuple[int, Equation]] = {}
        self.seen = 0  # equations


_KNOWN: weakref.WeakKeyDictionary[Capture, _Known] = weakref.WeakKeyDictionary()


def follow_constants() -> None:
    """From now on, the open capture tells the numbers that are the same on every call."""
    if mode.capture is not None and mode.capture not in _KNOWN:
        _KNOWN[mode.capture] = _Known()


def known_numbers(tensor: Tensor) -> np.ndarray | None:
    """The numbers of a tensor under a capture that follows its constants, if it has any."""
    return _value(tensor._value) if _KNOWN else None


def _value(var: Any) -> np.ndarray | None:
    capture = mode.capture
    while capture is not None and not (type(var) is Var and capture.graph is var.graph):
        capture = capture.parent
    if capture is None or (known := _catch_up(capture)) is None:
        return None
    if not _is_known(var, capture, known):
        return None
    pending, steps = [var], {}
    while pending:
        if (x := pending.pop()) not in known.values and known.sources[x][0] not in steps:
            position, equation = known.sources[x]
            steps[position] = equation
            pending += equation.operands
    with suspended(grad=False):
        for _, equation in sorted(steps.items()):
            args = [known.values[x] if type(x) is Var else x for x in equation.inputs]
            result = equation.primitive.evaluate(*args, **equation.params)
            results = result if equation.primitive.multiple else [result]
            known.values.update(zip(equation.outputs, map(np.asarray, results)))
    return known.values[var]


def _catch_up(capture: Capture) -> _Known | None:
    """Looks at the equations that have been recorded since the last question."""
    outer: Capture | None = capture
    while outer is not None and outer not in _KNOWN:
        outer = outer.parent
    if outer is None:
        return None
    known = _KNOWN.setdefault(capture, _Known())
    equations, start = capture.graph.equations, known.seen
    known.seen = len(equations)
    for position in range(start, len(equations)):
        equation = equations[position]
        is_pure = not (equation.has_effect or equation.subgraphs)
        if is_pure and all(_is_known(x, capture, known) for x in equation.operands):
            known.sources.update(dict.fromkeys(equation.outputs, (position, equation)))
    return known


def _is_known(var: Var, capture: Capture, known: _Known) -> bool:
    if var in known.values or var in known.sources:
        return True
    value = capture.graph.constants.get(var)
    if value is None and hasattr(source := capture.closed.get(var), "_value"):
        outer: Any = source
        before = capture.value_before(outer, outer._value)
        value = _value(before) if getattr(before, "graph", None) is not capture.graph else None
    if value is not None:
        known.values[var] = value
    return value is not None
