"""Taking elements by their positions along one axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.core.unknown import Undecided, Unknown
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.composed import clip
from pullback.ops.registry import public
from pullback.ops.shape.arranging import with_axis
from pullback.ops.shape.reshaping import reshape_p

__all__ = ["take", "take_along_axis"]


def positions_by_mode(indices: Any, length: int, mode: str) -> Tensor:
    index = as_tensor(indices)
    if index.dtype == np.bool_ or index.size == 0:
        index = as_tensor(index, np.int64)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode is 'raise', 'wrap' or 'clip', not {mode!r}.")
    if mode == "raise" or length == 0:
        return index
    return index % length if mode == "wrap" else clip(index, 0, length - 1)


@public
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    """The elements or slices at these positions along an axis."""
    x, axis = with_axis(a, axis)
    return x[(slice(None),) * axis + (positions_by_mode(indices, x.shape[axis], mode),)]


def positions_from(compute: Callable[[], np.ndarray], count: int) -> Tensor:
    """The `count` positions that NumPy computes from a size. Where only shapes count, any do."""
    try:
        return constant(compute())
    except Undecided as undecided:
        if not isinstance(count, Unknown):
            raise
        undecided.dismiss()
        return iota(count)


def index_along(x: Tensor, indices: Any, axis: int) -> tuple[Tensor, ...]:
    indices = as_tensor(indices)
    if indices.ndim != x.ndim:
        raise ShapeError(f"Indices of shape {indices.shape} need the {x.ndim} axes of {x.shape}.")
    if indices.dtype.kind not in "iu":
        raise IndexError(f"Indices along an axis are integers, not {indices.dtype}.")
    return tuple(
        indices if i == axis else reshape_p(iota(size), shape=(size,) + (1,) * (x.ndim - i - 1))
        for i, size in enumerate(x.shape)
    )


@public
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    """From each vector along an axis, the elements at that vector's own indices."""
    x, axis = with_axis(arr, axis)
    return x[index_along(x, indices, axis)]
