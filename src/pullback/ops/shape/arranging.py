"""Flipping, rolling, repeating, splitting and stacking."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, broadcast_shapes, normalize_axes, normalize_axis
from pullback.ops.operands import known
from pullback.ops.registry import public
from pullback.ops.shape.reshaping import broadcast_to, expand_dims, moveaxis, ravel, swapaxes

__all__ = [
    "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
    "dsplit", "flip", "fliplr", "flipud", "hsplit", "matrix_transpose", "rollaxis", "rot90",
    "split", "unstack", "vsplit",
]  # fmt: skip


def section(x: Tensor, axis: int, start: Any = None, stop: Any = None, step: Any = None) -> Tensor:
    """The view `x[start:stop:step]` along one axis."""
    return x[(slice(None),) * normalize_axis(axis, x.ndim) + (slice(start, stop, step),)]


def with_axis(x: Any, axis: int | None) -> tuple[Tensor, int]:
    """The tensor and a valid axis of it. With None, as in NumPy, it is flattened."""
    x = as_tensor(x)
    return (ravel(x), 0) if axis is None else (x, normalize_axis(axis, x.ndim))


@public
def flip(m: Any, axis: Axes = None) -> Tensor:
    """A view with the order reversed along these axes, or along all."""
    m = as_tensor(m)
    axes = normalize_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


@public
def fliplr(m: Any) -> Tensor:
    """A view with the columns reversed."""
    return flip(m, 1)


@public
def flipud(m: Any) -> Tensor:
    """A view with the rows reversed."""
    return flip(m, 0)


@public
def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """A view turned `k` quarter turns, from the first of two axes toward the second."""
    m = as_tensor(m)
    first, second = normalize_axes(axes, m.ndim)
    m = m[...]
    for _ in range(k % 4):
        m = swapaxes(flip(m, second), first, second)
    return m


@public
def matrix_transpose(x: Any, /) -> Tensor:
    """A view with the last two axes exchanged."""
    return swapaxes(x, -1, -2)


@public
def rollaxis(a: Any, axis: int, start: int = 0) -> Tensor:
    """A view with one axis moved to stand before position `start`."""
    a = as_tensor(a)
    axis, start = normalize_axis(axis, a.ndim), start + a.ndim if start < 0 else start
    if start < 0:
        raise np.exceptions.AxisError(start - a.ndim, a.ndim)
    return moveaxis(a, axis, start - (axis < start))


@public
def broadcast_arrays(*arrays: Any) -> tuple[Tensor, ...]:
    """The arrays, each stretched to their common shape."""
    parts = [as_tensor(x) for x in arrays]
    shape = broadcast_shapes(*(x.shape for x in parts), name="broadcast_arrays")
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in parts)


@public
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Views of the parts between these positions, or of this many nearly equal parts."""
    x, cuts = as_tensor(ary), known(indices_or_sections, "split").tolist()
    if not isinstance(cuts, list):
        if (count := int(cuts)) < 1:
            raise ValueError(f"An array cannot be split into {cuts} parts.")
        size, longer = divmod(x.shape[normalize_axis(axis, x.ndim)], count)
        cuts = [i * size + min(i, longer) for i in range(1, count)]
    return [section(x, axis, *ends) for ends in itertools.pairwise([0, *cuts, None])]


@public
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Views of the parts between these positions, or of this many equal parts."""
    parts = array_split(ary, indices_or_sections, axis)
    if known(indices_or_sections, "split").ndim == 0 and parts[0].shape != parts[-1].shape:
        raise ShapeError(
            f"split cannot cut axis {axis} of {np.shape(ary)} into {indices_or_sections} equal "
            "parts. Write array_split for unequal ones."
        )
    return parts


@public
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the columns."""
    return split(ary, indices_or_sections, min(as_tensor(ary).ndim - 1, 1))


@public
def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the rows."""
    normalize_axis(1, as_tensor(ary).ndim)
    return split(ary, indices_or_sections, 0)


@public
def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the third axis."""
    return split(ary, indices_or_sections, 2)


@public
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices along an axis."""
    return tuple(moveaxis(x, axis, 0))


def _with_new_axes(arrays: Sequence[Any], axes_by_rank: Sequence[tuple[int, ...]]) -> Any:
    parts = [
        expand_dims(x, axes_by_rank[x.ndim]) if x.ndim < len(axes_by_rank) else x
        for x in map(as_tensor, arrays)
    ]
    return parts[0] if len(parts) == 1 else tuple(parts)


@public
def atleast_1d(*arys: Any) -> Any:
    """Each array with at least one axis."""
    return _with_new_axes(arys, [(0,)])


@public
def atleast_2d(*arys: Any) -> Any:
    """Each array with at least two axes. A vector becomes a row."""
    return _with_new_axes(arys, [(0, 1), (0,)])


@public
def atleast_3d(*arys: Any) -> Any:
    """Each array with at least three axes: (N,) becomes (1, N, 1), and (M, N) becomes (M, N, 1)."""
    return _with_new_axes(arys, [(0, 1, 2), (0, 2), (2,)])
