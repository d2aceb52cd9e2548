"""Adding to the ends of axes, and reading an axis at fixed places."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, constant
from pullback.core.unknown import Symbolic
from pullback.ops.creation.filled import iota
from pullback.ops.shape.slices import embed_p, slice_p, stretch, update_slice_p

# How much to add before and after each of the last axes. A negative amount is cut off.
Margins = Sequence[tuple[int, int]]

PADDING_MODES = ("reflect", "replicate", "circular")


def take(x: Tensor, places: np.ndarray, axis: int) -> Tensor:
    """The elements at these places of one axis."""
    return x[(*(slice(None),) * axis, constant(places))]


def resized(x: Tensor, axis: int, size: int) -> Tensor:
    """What stands for `x` resampled along an axis of unknown size, where only shapes count."""
    return x[(*(slice(None),) * axis, iota(size))]


def padded(x: Tensor, margins: Margins, mode: str = "constant", value: Any = 0) -> Tensor:
    """`x` with these margins, or `x` itself if they are all zero."""
    margins = [(0, 0)] * (x.ndim - len(margins)) + list(margins)
    ends = [(max(-a, 0), n - max(-b, 0)) for n, (a, b) in zip(x.shape, margins)]
    if any(stop < start for start, stop in ends):
        raise ShapeError(f"Padding of {margins} cuts off more than there is of {x.shape}.")
    if mode != "constant":
        for axis, margin in enumerate(margins):
            x = _copy_margin(x, axis, *margin, mode) if any(margin) else x
        return x
    shape = tuple(a + n + b for n, (a, b) in zip(x.shape, margins))
    if tuple([stop - start for start, stop in ends]) != x.shape:
        x = slice_p(x, index=tuple([stretch(*pair) for pair in ends]))
    if x.shape == shape:
        return x
    index = tuple(stretch(max(a, 0), max(a, 0) + n) for n, (a, _) in zip(x.shape, margins))
    if type(value) in (int, float) and value == 0:
        return embed_p(x, index=index, shape=shape)
    return update_slice_p(ops.full(shape, value, x.dtype), x, index=index)


def _copy_margin(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    size = x.shape[axis]
    if mode != "replicate" and max(before, after) > size - (mode == "reflect"):
        raise ShapeError(f"An axis of {size} is too short to {mode}-pad by {(before, after)}.")
    if mode == "circular" and before * after < 0 and size + min(before, after) == 0:
        raise ShapeError(f"Padding of {(before, after)} leaves nothing of an axis to come round.")
    places = _sources(size, before, after, mode)
    return x[(*(slice(None),) * axis, places if isinstance(places, Tensor) else constant(places))]


def _sources(size: int, before: int, after: int, mode: str) -> Any:
    """Where each element of a padded axis comes from. A tensor, if a size is not known yet."""
    count = before + size + after
    places: Any = (iota(count) if isinstance(count, Symbolic) else np.arange(count)) - before
    if mode == "replicate":
        return np.minimum(np.maximum(places, 0), size - 1)
    if mode == "reflect":
        return size - 1 - abs(size - 1 - abs(places))
    start, stop = max(-before, 0), size - max(-after, 0)  # what is cut off does not come round
    return start + (places - start) % (stop - start)
