"""Checking and normalizing the axes and shapes that users pass."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.ir import Shape
from pullback.core.unknown import Symbolic, Undecided, as_int

Axes = int | Sequence[int] | None
ShapeLike = SupportsIndex | Sequence[SupportsIndex]


def as_ints(values: Any) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    try:
        if isinstance(values, tuple | list | range) or getattr(values, "ndim", 0):
            return tuple(map(operator.index, values))
        return (operator.index(values),)
    except Undecided as undecided:
        undecided.dismiss()
        return tuple(map(as_int, [values] if isinstance(values, Symbolic) else values))


def normalize_axis(axis: int, ndim: int) -> int:
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim


def normalize_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """Non-negative axes in the order given. None means all."""
    if axes is None:
        return tuple(range(ndim))
    result = tuple([normalize_axis(axis, ndim) for axis in as_ints(axes)])
    if len(set(result)) < len(result):
        raise ValueError(f"An axis is repeated in {axes}.")
    return result


def broadcast_shapes(*shapes: Shape, name: str = "broadcasting") -> Shape:
    """The shape that these broadcast to. `name` is the op to blame if there is none."""
    try:
        distinct = {shape for shape in shapes if shape}
        if len(distinct) <= 1:
            return distinct.pop() if distinct else ()
        return np.broadcast_shapes(*shapes)
    except ValueError:
        pass
    except Undecided as undecided:
        undecided.dismiss()
        axes = itertools.zip_longest(*(as_ints(shape)[::-1] for shape in shapes), fillvalue=1)
        sizes = [functools.reduce(_broadcast_sizes, axis) for axis in axes]
        if all(size is not None for size in sizes):
            return tuple(sizes[::-1])
    raise ShapeError(f"{name} cannot broadcast {' with '.join(map(str, shapes))}.")


def _broadcast_sizes(a: Any, b: Any) -> Any:
    """The size that two broadcast to, or None. Either may be unknown, and `a` may be None."""
    if a is None:
        return None
    if isinstance(a, Symbolic) or isinstance(b, Symbolic):
        return a.broadcast(b) if isinstance(a, Symbolic) else b.broadcast(a)
    return b if a == 1 else a if b in (1, a) else None


def has_negative(sizes: Sequence[int]) -> bool:
    """Unlike `min(sizes) < 0`, it does not ask which of two unknown sizes is the smaller."""
    for size in sizes:  # noqa: SIM110  a generator would slow every reshape
        if size < 0:
            return True
    return False


def inverse_permutation(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
