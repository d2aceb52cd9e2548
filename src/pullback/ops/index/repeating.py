"""Rolling and repeating."""

import math
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.ops.axes import Axes, as_ints, normalize_axis
from pullback.ops.creation.filled import zeros
from pullback.ops.creation.grids import arange
from pullback.ops.index.taking import take
from pullback.ops.operands import known
from pullback.ops.registry import public
from pullback.ops.shape.arranging import section, with_axis
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import broadcast_to, expand_dims, ravel, reshape

__all__ = ["repeat", "resize", "roll", "tile"]


@public
def roll(a: Any, shift: Any, axis: Axes = None) -> Tensor:
    """Shifts the elements along axes. Those that leave at one end come in at the other."""
    a = as_tensor(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape).copy()
    if isinstance(shift, Tensor) and shift.ndim == 0 and isinstance(axis, int):
        length = a.shape[normalize_axis(axis, a.ndim)]
        return take(a, (arange(length) - shift) % max(length, 1), axis)
    a = a.copy()
    shifts = as_ints(shift)
    for which, along in np.broadcast(range(len(shifts)), as_ints(axis)):
        cut = -shifts[which] % max(a.shape[normalize_axis(along, a.ndim)], 1)
        a = concatenate([section(a, along, cut), section(a, along, 0, cut)], along)
    return a


@public
def tile(A: Any, reps: Any) -> Tensor:
    """`A` repeated as a whole, this many times along each axis."""
    x, counts = as_tensor(A), as_ints(reps)
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, sizes))
    spaced = x.reshape([n for size in sizes for n in (1, size)])
    tiled = broadcast_to(spaced, [n for pair in pairs for n in pair])
    return reshape(tiled, [count * size for count, size in pairs], copy=True)


@public
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    """Each element or slice repeated: all as often, or each by its own count."""
    x, axis = with_axis(a, axis)
    if not isinstance(repeats, int):
        counts = known(repeats, "repeat")
        if counts.size != 1:
            if x.shape[axis] != counts.size:
                raise ShapeError(f"repeat got {counts.size} counts for axis {axis} of {x.shape}.")
            each = counts.astype(np.int64, casting="same_kind")
            return take(x, constant(np.repeat(np.arange(counts.size), each)), axis)
        repeats = counts.item()
    (count,), before, after = as_ints(repeats), x.shape[:axis], x.shape[axis + 1 :]
    copies = broadcast_to(expand_dims(x, axis + 1), (*before, x.shape[axis], count, *after))
    return reshape(copies, (*before, x.shape[axis] * count, *after), copy=True)


@public
def resize(a: Any, new_shape: Any) -> Tensor:
    """The elements in another shape, cut short or repeated to fill it."""
    flat, count = ravel(a), math.prod(as_ints(new_shape))
    if flat.size == 0:
        return zeros(new_shape, flat.dtype)
    return reshape(tile(flat, -(-count // flat.size))[:count], new_shape, copy=True)
