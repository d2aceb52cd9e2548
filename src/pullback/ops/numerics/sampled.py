"""Differences, integrals, interpolation, convolution and polynomials."""

import math
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, as_ints, normalize_axes, normalize_axis
from pullback.ops.elementwise import arithmetic
from pullback.ops.elementwise.arithmetic import (
    conj,
    greater,
    isfinite,
    less,
    maximum,
    not_equal,
    subtract,
    where,
)
from pullback.ops.elementwise.composed import clip
from pullback.ops.elementwise.family import chain
from pullback.ops.elementwise.identity import array, stop_gradient
from pullback.ops.index.selecting import select
from pullback.ops.index.sorting import argsort, searchsorted
from pullback.ops.numerics.padding import pad
from pullback.ops.operands import inexact, operand, promoted
from pullback.ops.reduce import reductions
from pullback.ops.reduce.cumulative import cumulative_sum
from pullback.ops.registry import public
from pullback.ops.shape.arranging import atleast_1d, section
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import broadcast_to, moveaxis, ravel
from pullback.ops.shape.slices import windows_p

__all__ = [
    "convolve", "correlate", "diff", "ediff1d", "gradient", "interp", "sliding_window_view",
    "trapezoid", "unwrap",
]  # fmt: skip


@public
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The `n`-th difference of neighbours along an axis."""
    x = as_tensor(a)
    if n < 0:
        raise ValueError(f"diff cannot take a difference of order {n}.")
    if n == 0:
        return x
    axis = normalize_axis(axis, x.ndim)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts = [as_tensor(part) for part in (prepend, x, append) if part is not None]
    if len(parts) > 1:
        x = concatenate([y if y.ndim else broadcast_to(y, edge) for y in parts], axis)
    difference = not_equal if x.dtype == np.bool_ else subtract
    for _ in range(n):
        x = difference(section(x, axis, 1), section(x, axis, 0, -1))
    return x


@public
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    """The differences of the flattened array, between optional ends."""
    gaps = diff(ravel(ary))
    parts = [part for part in (to_begin, gaps, to_end) if part is not None]
    return concatenate(parts, None, dtype=gaps.dtype)


def _parabola_slopes(f: Tensor, steps: Tensor, offset: Any) -> Tensor:
    """The slope of the parabola through each three samples, at an offset from the middle one."""
    left, right, twice = steps[:-1], steps[1:], 2 * offset
    # The weights sum to zero, so taking a level off changes nothing but the rounding.
    level = stop_gradient(where(isfinite(f[..., 1:-1]), f[..., 1:-1], 0))
    return (
        (f[..., :-2] - level) * ((twice - right) / (left * (left + right)))
        + (f[..., 1:-1] - level) * ((right - left - twice) / (left * right))
        + (f[..., 2:] - level) * ((twice + left) / (right * (left + right)))
    )


def _slopes(f: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """The derivative along the last axis: that of the parabola through each three neighbours."""
    length, spacing = f.shape[-1], as_tensor(spacing)
    if length <= edge_order or spacing.shape not in ((), (length,)):
        raise ShapeError(
            f"gradient needs more than {edge_order} samples, and one step or a coordinate for "
            f"each. It got {length} samples and a spacing of shape {spacing.shape}."
        )
    steps = diff(inexact(spacing)) if spacing.ndim else broadcast_to(spacing, length - 1)
    steps = as_tensor(steps, np.finfo(f.dtype).dtype)
    if edge_order == 2:
        first = _parabola_slopes(f[..., :3], steps[:2], -steps[0])
        last = _parabola_slopes(f[..., -3:], steps[-2:], steps[-1])
    else:
        first, last = diff(f[..., :2]) / steps[0], diff(f[..., -2:]) / steps[-1]
    middle = (f[..., 2:] - f[..., :-2]) / (2 * steps[1:])
    if spacing.ndim:
        # Between even steps a sample has no part in its own slope, even if it is NaN.
        is_skipped = reductions.all(steps == steps[0]) & ~isfinite(f[..., 1:-1])
        middle = where(is_skipped, middle, _parabola_slopes(f, steps, 0))
    return concatenate([first, middle, last], -1)


@public
def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    """Finite-difference slopes of sampled values along each axis. For derivatives, see `grad`."""
    f = inexact(f)
    axes, spacings = normalize_axes(axis, f.ndim), varargs or (1.0,)
    if len(spacings) == 1 and as_tensor(spacings[0]).ndim == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ValueError("gradient takes one spacing or one per axis, and edge_order 1 or 2.")
    slopes = [
        moveaxis(_slopes(moveaxis(f, i, -1), spacing, edge_order), -1, i).copy()
        for i, spacing in zip(axes, spacings)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@public
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """The integral of sampled values, by the trapezoid rule."""
    y = as_tensor(y)
    if x is not None and (x := as_tensor(x)).ndim == 1:
        dx = moveaxis(array(diff(x), ndmin=y.ndim), -1, axis)
    elif x is not None:
        dx = diff(x, axis=axis)
    return reductions.sum(operand(dx) * (section(y, axis, 1) + section(y, axis, 0, -1)) / 2.0, axis)


@public
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Tensor:
    """Adds multiples of the period so that no step exceeds half of it."""
    p, half = inexact(p), period / 2
    steps = diff(p, axis=axis)
    wrapped = (steps + half) % period - half
    wrapped = where((wrapped == -half) & (steps > 0), half, wrapped)
    mend = where(arithmetic.abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    return p + cumulative_sum(mend, axis=axis, include_initial=True)


@public
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Tensor:
    """Linear interpolation through the points `(xp, fp)`. It is differentiable in all three."""
    x, knots, values = operand(x), inexact(xp), inexact(fp)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ShapeError(f"interp needs two equal vectors, not {knots.shape} and {values.shape}.")
    if period is not None:
        period, left, right = abs(period), None, None
        x, order = x % period, argsort(knots % period)
        knots, values = (knots % period)[order], values[order]
        knots = concatenate([knots[-1:] - period, knots, knots[:1] + period])
        values = concatenate([values[-1:], values, values[:1]])
    high = clip(searchsorted(knots, x, "right"), 1, knots.shape[0] - 1)
    low = maximum(high - 1, 0)
    start, width = knots[low], knots[high] - knots[low]
    outside = less(x, knots[0]), greater(x, knots[-1])
    offset = where(outside[0] | outside[1], 0, x - start)
    share = offset / where(width == 0, 1, width) + (width == 0)  # at a last jump, its far side
    before, after = values[low], values[high]
    with np.errstate(invalid="ignore"):
        rise = after - before
        weighted = chain(1 - share, before) + chain(share, after)  # right for infinite values too
        inside = where(isfinite(rise), before + chain(share, rise), weighted)
    ends = values[0] if left is None else left, values[-1] if right is None else right
    return select(outside, ends, inside)


@public
def sliding_window_view(x: Any, window_shape: Any, axis: Axes = None) -> Tensor:
    """Every window of this shape over these axes. The windows' own axes come last."""
    x, sizes = as_tensor(x), as_ints(window_shape)
    axes = range(x.ndim) if axis is None else [normalize_axis(i, x.ndim) for i in as_ints(axis)]
    if len(axes) != len(sizes) or min(sizes, default=0) < 0:
        raise ValueError(f"A window of {sizes} needs one size for each of the axes {list(axes)}.")
    for i, size in zip(axes, sizes):
        x = moveaxis(windows_p(moveaxis(x, i, -1), window=((size, 1, 1),)), -2, i)
    return x.copy()


@public
def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    """The convolution of two vectors. `mode` is "full", "same" or "valid"."""
    short, long = sorted(promoted(atleast_1d(v, a)), key=len)
    if short.ndim != 1 or long.ndim != 1 or not short.size:
        raise ShapeError(f"convolve needs two vectors, not {long.shape} and {short.shape}.")
    reach = short.shape[0] - 1
    widths = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}
    if mode not in widths:
        raise ValueError(f"mode is 'full', 'same' or 'valid', not {mode!r}.")
    return windows_p(pad(long, widths[mode]), window=((short.shape[0], 1, 1),)) @ short[::-1]


@public
def correlate(a: Any, v: Any, mode: str = "valid") -> Tensor:
    """The cross-correlation of two vectors: `c[k] = sum(a[n + k] * conj(v[n]))`."""
    a, v = as_tensor(a), conj(v)
    if len(a) < len(v):  # NumPy then centres "same" from the other end
        return convolve(a[::-1], v, mode)[::-1].copy()
    return convolve(a, v[::-1], mode)
