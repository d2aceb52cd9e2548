"""Checking and normalizing the axes and shapes that users pass."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.ir import Shape

Axes = int | Sequence[int] | None
ShapeLike = SupportsIndex | Sequence[SupportsIndex]


def as_ints(values: Any) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    if isinstance(values, tuple | list | range) or getattr(values, "ndim", 0):
        return tuple(map(operator.index, values))
    return (operator.index(values),)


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
    distinct = {shape for shape in shapes if shape}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " with ".join(map(str, shapes))
        raise ShapeError(f"{name} cannot broadcast {listed}.") from None


def inverse_permutation(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
