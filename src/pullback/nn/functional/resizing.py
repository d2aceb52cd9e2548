"""Changing the size of an image or a sequence: padding and interpolation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.core.unknown import Unknown
from pullback.nn.arguments import Sizes, check_choice, floating, per_axis
from pullback.ops.axes import as_ints
from pullback.ops.creation.filled import iota
from pullback.ops.index.taking import positions_from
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
    places = positions_from(lambda: _sources(size, before, after, mode), before + size + after)
    return x[(*(slice(None),) * axis, places)]


def _sources(size: int, before: int, after: int, mode: str) -> np.ndarray:
    """Where each element of a padded axis comes from."""
    places = np.arange(-before, size + after)
    if mode == "replicate":
        return np.clip(places, 0, size - 1)
    if mode == "reflect":
        return size - 1 - np.abs(size - 1 - np.abs(places))
    start, stop = max(-before, 0), size - max(-after, 0)  # what is cut off does not come round
    return start + (places - start) % (stop - start)


@dispatched
def pad(input: Any, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    """Pads the last axes.

    Args:
        input: What to pad.
        pad: The amounts before and after the last axis, then the one before it, and so on.
        mode: "constant", "reflect", "replicate" or "circular".
        value: The constant; by default 0.
    """
    x, amounts = as_tensor(input), as_ints(pad)
    if len(amounts) % 2 or len(amounts) > 2 * x.ndim:
        raise ShapeError(f"pad takes two amounts for each of the last axes of {x.shape}: {pad}.")
    if check_choice("mode", mode, "constant", *PADDING_MODES) != "constant" and value:
        raise ValueError(f"Padding in mode {mode!r} takes no value.")
    margins = list(zip(amounts[::2], amounts[1::2]))[::-1]
    result = padded(x, margins, mode, 0 if value is None else value)
    return x.copy() if result is x else result


def _blend(x: Tensor, places: np.ndarray, axis: int) -> Tensor:
    """`x` at fractional places of one axis, by linear interpolation."""
    below = places.astype(np.int64)
    above = np.minimum(below + 1, x.shape[axis] - 1)
    share = (places - below).astype(x.dtype).reshape(-1, *(1,) * (x.ndim - axis - 1))
    return take(x, below, axis) * constant(1 - share) + take(x, above, axis) * constant(share)


def _scaled(size: int, factor: float) -> int:
    """`floor(size * factor)`. In whole numbers where that is exact, as an unknown size needs."""
    times, over = factor.as_integer_ratio()
    return size * times // over if over <= 1024 else math.floor(size * factor)


@dispatched
def interpolate(
    input: Any,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resamples the axes after the channels, to a size or by a factor.

    `mode` is "nearest", or "linear", "bilinear" or "trilinear" for one, two or three axes.
    """
    x = as_tensor(input) if mode == "nearest" else floating(input)
    lengths = x.shape[2:]
    if not 1 <= len(lengths) <= 3:
        raise ShapeError(f"interpolate needs (batch, channels) and 1 to 3 more axes: {x.shape}.")
    check_choice("mode", mode, "nearest", ("linear", "bilinear", "trilinear")[len(lengths) - 1])
    if mode == "nearest" and align_corners is not None:
        raise ValueError("align_corners has no meaning in mode 'nearest'.")
    if size is not None and scale_factor is None:
        sizes = per_axis(size, len(lengths), "size")
        steps = [old / new for old, new in zip(lengths, sizes)]
    elif size is None and scale_factor is not None:
        factors = np.broadcast_to(np.asarray(scale_factor, float), len(lengths)).tolist()
        scaled = list(map(_scaled, lengths, factors))
        sizes, steps = per_axis(scaled, len(lengths), "The new size"), [1 / f for f in factors]
    else:
        raise ValueError("interpolate takes either size or scale_factor.")

    for axis, (old, new, step) in enumerate(zip(lengths, sizes, steps), 2):
        if isinstance(old, Unknown) or isinstance(new, Unknown):
            x = resized(x, axis, new)
        elif mode == "nearest":  # float32 rounds the places as PyTorch does
            places = np.arange(new, dtype=np.float32) * np.float32(step)
            x = take(x, np.minimum(places.astype(np.int64), old - 1), axis)
        elif align_corners:
            x = _blend(x, np.linspace(0, old - 1, new), axis)
        else:
            x = _blend(x, np.clip((np.arange(new) + 0.5) * step - 0.5, 0, old - 1), axis)
    return x
