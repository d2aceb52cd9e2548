"""Slices whose ends a capture does not know, but whose length it can work out: `a[i : i + 2]`."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from pullback.core.capture import Capture
from pullback.core.errors import CaptureError, user_line
from pullback.core.ir import Equation, Graph, Var
from pullback.core.live import LiveFloat
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import as_int
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.index.gathers import check_index_p


class Window(NamedTuple):
    """The positions that such a slice takes, and its step."""

    positions: Tensor
    step: int


def is_window(part: slice) -> bool:
    """Whether an end of the slice is captured."""
    is_tensor = isinstance(part.start, Tensor) or isinstance(part.stop, Tensor)
    return is_tensor and mode.capture is not None


def window_of(part: slice, size: int) -> Window:
    """What Python's slice would take. Where that is cut short, running it is an `IndexError`."""
    step = 1 if part.step is None else as_int(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    span = None
    if isinstance(part.start, Tensor) and isinstance(part.stop, Tensor):
        for end in (part.start, part.stop):
            if end.shape or end.dtype.kind not in "iu":
                raise TypeError(f"A slice ends at one integer, not {end.dtype} {end.shape}.")
        span = _distance(part.start, part.stop)
    if span is None or span * step < 0:
        raise CaptureError(
            f"The length of the slice at {user_line()} depends on numbers that a capture does not "
            "know. Give it a fixed length, as in a[i : i + 2], or mask the whole array, as in "
            "pb.where(pb.arange(len(a)) < i, a, 0)."
        )
    start, stop = as_tensor(part.start, np.int64), as_tensor(part.stop, np.int64)
    # Python counts negative ends from the back. With only one of them, the length is another.
    first = where(stop < 0, where(start < 0, start + size, stop), start)
    first = where(stop - start == span, first, -1)  # a narrow integer may have overflowed
    positions = first + step * iota(len(range(0, span, step)))
    return Window(check_index_p(positions, size=size, wrap=False), step)


def _distance(start: Tensor, stop: Tensor) -> int | None:
    """`stop - start`, if it is the same for all inputs.

    That difference is kept as a sum of multiples of variables and of 1. Going back through the
    equations puts each variable's definition in its place, until all of them have cancelled.
    """
    capture = mode.capture
    assert capture is not None
    terms: dict[Any, int] = defaultdict(int)
    terms[capture.read(stop)] += 1
    terms[capture.read(start)] -= 1
    while capture is not None:
        for equation in reversed(capture.graph.equations):
            if _is_settled(terms):
                break
            if equation.outputs and terms.get(equation.outputs[0]):
                _expand(terms, equation, capture)
        if not _is_settled(terms):
            terms = _in_outer_terms(terms, capture)
        if _is_settled(terms):
            return terms[1]
        capture = capture.parent
    return None


def _is_settled(terms: dict[Any, int]) -> bool:
    return not any(times for term, times in terms.items() if type(term) is Var)


def _expand(terms: dict[Any, int], equation: Equation, capture: Capture) -> None:
    """Replaces the equation's result by its operands, if it is a sum of their multiples."""
    name, inputs = equation.primitive.name, equation.inputs
    if not all(type(x) is int or (type(x) is Var and x.dtype.kind in "iu") for x in inputs):
        return
    factors = _FACTORS.get(name)
    if name == "multiply":
        left, right = (_number(x, capture) for x in inputs)
        factors = (right, 0) if right is not None else (0, left) if left is not None else None
    if factors is not None:
        times = terms.pop(equation.outputs[0])
        for x, factor in zip(inputs, factors):
            term, count = (x, 1) if type(x) is Var else (1, x)
            terms[term] += times * factor * count


_FACTORS = {
    "add": (1, 1),
    "subtract": (1, -1),
    "negative": (-1,),
    "cast": (1,),
    "copy": (1,),
    "stop_gradient": (1,),
}


def _number(x: Any, capture: Capture) -> int | None:
    """The value of an operand that is fixed."""
    if type(x) is int:
        return x
    if x in capture.graph.constants:
        return capture.graph.constants[x].item()
    return int(source.fixed()) if type(source := capture.closed.get(x)) is LiveFloat else None


def _in_outer_terms(terms: dict[Any, int], capture: Capture) -> dict[Any, int]:
    """The sum without repeated work, in numbers and the enclosing capture's variables if it can."""
    first = _first_of_equals(capture.graph)
    merged: dict[Any, int] = defaultdict(int)
    for term, times in terms.items():
        merged[first.get(term, term)] += times
    outer: dict[Any, int] = defaultdict(int)
    for term, times in merged.items():
        if times and (number := _number(term, capture)) is not None:
            outer[1] += times * number
        elif times:
            if isinstance(source := capture.closed.get(term), Tensor):
                value = capture.value_before(source, source._value)
                term = value if type(value) is Var else term
            outer[term] += times
    return outer


def _first_of_equals(graph: Graph) -> dict[Any, Var]:
    """For each variable, the first that was computed in the same way, as with `p[i]` twice."""
    first: dict[Any, Var] = {}
    seen: dict[Any, list[Var]] = {}
    for var, value in graph.constants.items():
        if not var.shape:
            first[var] = seen.setdefault((value.dtype, value.item()), [var])[0]
    for equation in graph.equations:
        if equation.primitive.lowering is not None and not equation.subgraphs:
            inputs = [first.get(x, x) if type(x) is Var else (type(x), x) for x in equation.inputs]
            key = (equation.primitive, repr(equation.params), *inputs)
            first.update(zip(equation.outputs, seen.setdefault(key, equation.outputs)))
    return first
