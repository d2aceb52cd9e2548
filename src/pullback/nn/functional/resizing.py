"""Changing the size of an image or a sequence: padding and interpolation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.core.unknown import Symbolic, Unknown
from pullback.nn.arguments import Sizes, check_choice, floating, per_axis, wide
from pullback.nn.functional import filters
from pullback.nn.functional.bins import bin_means
from pullback.nn.functional.edges import PADDING_MODES, padded, resized, take
from pullback.ops.axes import as_ints
from pullback.ops.creation.filled import iota

_NEAREST = ("nearest", "nearest-exact")
_SMOOTH = (("linear",), ("bilinear", "bicubic", "lanczos"), ("trilinear",))  # by number of axes
_FEW_TAPS = 4  # more are gathered at once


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


def _blend(x: Tensor, taps: filters.Taps, axis: int) -> Tensor:
    """Weighted sums of the elements of one axis."""
    places, weights = taps
    weights = weights.astype(x.dtype).reshape(*weights.shape, *(1,) * (x.ndim - axis - 1))
    if len(places) > _FEW_TAPS:
        return ops.sum(take(x, places, axis) * constant(weights), axis)
    terms = [take(x, place, axis) * constant(weight) for place, weight in zip(places, weights)]
    return sum(terms[1:], terms[0])


def _at_any_size(x: Tensor, axis: int, new: int, step: float, mode: str, aligned: bool) -> Tensor:
    """`filters.nearest` and `filters.linear` as ops, for an axis whose size is not known yet."""
    old, count, before = x.shape[axis], iota(new).astype(np.float64), (slice(None),) * axis
    if mode in _NEAREST:
        single = (ops.zeros((), np.float32) + step).astype(np.float64)
        places = ((count + 0.5 * (mode != "nearest")) * single).astype(np.float32)
        return x[(*before, ops.minimum(places.astype(np.int64), old - 1))]
    if aligned:
        centers = count * (old - 1) / ops.maximum(ops.max(count), 1)
    else:
        centers = ops.minimum(ops.maximum((count + 0.5) * step - 0.5, 0), old - 1)
    below = centers.astype(np.int64)
    share = (centers - below)[(..., *[None] * (x.ndim - axis - 1))]
    first, second = x[(*before, below)], x[(*before, ops.minimum(below + 1, old - 1))]
    return first * (1 - share).astype(x.dtype) + second * share.astype(x.dtype)


def _scaled(size: int, factor: float) -> int:
    """`floor(size * factor)`. In whole numbers where that is exact, as an unknown size needs."""
    times, over = factor.as_integer_ratio()
    return size * times // over if over <= 1024 else math.floor(size * factor)


def _new_sizes(
    lengths: Sequence[int], size: Any, scale_factor: Any, recompute: bool | None
) -> tuple[Sequence[int], Sequence[float]]:
    """The new sizes, and how far apart the new elements lie, in old ones."""
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ValueError("interpolate takes either size, or scale_factor and its options.")
    if size is None:
        factors = np.broadcast_to(np.asarray(scale_factor, float), len(lengths)).tolist()
        size = per_axis(list(map(_scaled, lengths, factors)), len(lengths), "The new size")
        if not recompute:
            return size, [1 / factor for factor in factors]
    sizes = per_axis(size, len(lengths), "size")
    return sizes, [old / new for old, new in zip(lengths, sizes)]


def _check_options(rank: int, mode: str, align_corners: bool | None, antialias: bool) -> None:
    check_choice("mode", mode, *_NEAREST, "area", *_SMOOTH[rank - 1])
    if mode in (*_NEAREST, "area") and align_corners is not None:
        raise ValueError(f"align_corners has no meaning in mode {mode!r}.")
    if antialias and mode not in _SMOOTH[1]:
        raise ValueError(f"antialias is for the modes {_SMOOTH[1]}, not for {mode!r}.")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("The mode 'lanczos' needs antialias=True, and cannot align corners.")


@dispatched
def interpolate(
    input: Any,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resamples the axes after the channels, to a size or by a factor.

    Args:
        input: Of shape (batch, channels) and one to three more axes.
        size: Their new sizes.
        scale_factor: Or what to multiply their sizes by, rounding down.
        mode: "nearest", "nearest-exact" or "area"; "linear", "bilinear" or "trilinear" for one,
            two or three axes; "bicubic" or "lanczos" for two.
        align_corners: The first and last elements stay in place, and not the outer edges.
        recompute_scale_factor: Takes the factor from the rounded sizes.
        antialias: Averages all that a new pixel covers when an image shrinks, as Pillow does.
    """
    given = as_tensor(input) if mode in _NEAREST else floating(input)
    x, lengths = given if mode in _NEAREST else wide(given), given.shape[2:]
    if not 1 <= len(lengths) <= 3:
        raise ShapeError(f"interpolate needs (batch, channels) and 1 to 3 more axes: {x.shape}.")
    _check_options(len(lengths), mode, align_corners, antialias)
    sizes, steps = _new_sizes(lengths, size, scale_factor, recompute_scale_factor)
    if mode == "area":
        return bin_means(given, len(lengths), sizes)
    is_known = all(type(n) is int for n in sizes)
    # On small images only, PyTorch ignores the factor where an axis keeps or doubles its size.
    is_small = is_known and mode == "nearest" and len(sizes) == 2 and sum(sizes) <= 128
    is_general = size is not None if mode in _NEAREST else "linear" in mode and not antialias
    for axis, (old, new, step) in enumerate(zip(lengths, sizes, steps), 2):
        if isinstance(old, Unknown) or isinstance(new, Unknown):
            x = resized(x, axis, new)
        elif mode in _NEAREST and not is_known and scale_factor and (1 / step).is_integer():
            x = x[(*(slice(None),) * axis, iota(new) // round(1 / step))]
        elif is_general and (isinstance(old, Symbolic) or isinstance(new, Symbolic)):
            is_kept = mode not in _NEAREST and new == old
            x = x if is_kept else _at_any_size(x, axis, new, step, mode, bool(align_corners))
        elif mode in _NEAREST:
            step = old / new if is_small and new in (old, 2 * old) else step
            x = take(x, filters.nearest(old, new, step, mode == "nearest-exact"), axis)
        elif mode == "bicubic" and not antialias:
            x = _blend(x, filters.cubic(old, new, step, bool(align_corners)), axis)
        elif new != old and antialias:
            x = _blend(x, filters.smoothing(old, new, step, bool(align_corners), mode), axis)
        elif new != old:
            x = _blend(x, filters.linear(old, new, step, bool(align_corners)), axis)
    return ops.copy(x) if x is given else as_tensor(x, given.dtype)
