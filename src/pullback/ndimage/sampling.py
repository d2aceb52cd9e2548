"""The values of an image between its pixels."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ndimage import splines
from pullback.ops.creation.filled import iota
from pullback.ops.operands import inexact, operand

# For each mode, how the image continues for the prefilter, and how for the splines' weights.
_BORDERS = {
    "constant": ("mirror", "mirror"),
    "grid-constant": ("mirror", "edge"),
    "nearest": ("reflect", "edge"),
    "mirror": ("mirror", "mirror"),
    "reflect": ("reflect", "reflect"),
    "grid-mirror": ("reflect", "reflect"),
    "wrap": ("mirror", "mirror"),
    "grid-wrap": ("wrap", "wrap"),
}
_MARGIN = 12  # pixels that SciPy adds before its prefilter, where the image does not repeat
_FARTHEST = 2.0**60  # so that an index fits in 64 bits


def _moved_inside(x: Tensor, size: int, mode: str) -> Tensor:
    """The coordinate that `x` stands for, where folding the pixels' indices would not find it."""
    last = size - 1
    if mode == "wrap":  # the first and the last pixel overlap
        wrapped = ops.where(x < 0, last - -x % last, x % last) if last else 0
        return ops.where((x < 0) | (x > last), wrapped, x)
    if _BORDERS[mode][1] in ("mirror", "reflect") and mode != "constant":
        low = 0 if mode == "mirror" else -0.5
        span = splines.period(size, _BORDERS[mode][1])
        turned = (x - low) % span
        # It matters only to order 0, at a tie. SciPy then turns back a whole pixel past the end.
        is_back = ops.where(x > 0, turned >= size, 2 * turned > span)
        return ops.where((x < 0) | (x > last), ops.where(is_back, span - turned, turned) + low, x)
    return x


def _taps(x: Tensor, size: int, order: int, mode: str) -> tuple[Tensor, Tensor]:
    """The pixels along one axis that each point reads, and their weights, along a first axis."""
    x = x - (order - 1) / 2
    first = ops.clip(ops.nan_to_num(ops.floor(ops.stop_gradient(x))), -_FARTHEST, _FARTHEST)
    if order == 1 and mode in ("constant", "wrap"):  # at the last pixel, the slope from inside
        first = ops.minimum(first, max(size - 2, 0))
    weights = ops.stack(splines.weights(x - first, order)) if order else ops.ones_like(x)[None]
    return as_tensor(first, np.int64) + iota(order + 1)[:, None], weights


def _sampled(
    image: Tensor, points: Tensor, order: int, mode: str, cval: Any, prefilter: bool
) -> Tensor:
    """Of a real image, at the columns of a matrix."""
    if prefilter and order > 1:
        if mode == "nearest":
            image, points = ops.pad(image, _MARGIN, "edge"), points + _MARGIN
        elif mode == "grid-constant":
            image, points = ops.pad(image, _MARGIN, constant_values=cval), points + _MARGIN
        image = splines.coefficients(image, order, _BORDERS[mode][0])
    margin = int(mode == "grid-constant")  # one pixel of `cval`, which stands for all beyond
    image = ops.pad(image, margin, constant_values=cval) if margin else image
    indices, weights, is_outside = [], [], False
    for axis, size in enumerate(image.shape):
        x = points[axis]
        is_outside = (x < 0) | (x > size - 1) | is_outside
        index, weight = _taps(_moved_inside(x, size, mode), size, order, mode)
        index = splines.folded(index + margin, size, _BORDERS[mode][1])
        spread = (slice(None), *(None,) * (image.ndim - 1 - axis))
        indices.append(index[spread])
        weights.append(weight[spread])
    values = image[tuple(indices)]
    for weight in weights:
        values = ops.sum(values * weight, axis=0)
    values = ops.where(is_outside, cval, values) if mode == "constant" else values
    return ops.where(ops.any(ops.isnan(points), axis=0), np.nan, values)


def _rounded(values: Tensor, dtype: np.dtype) -> Tensor:
    if dtype.kind not in "iu":
        return as_tensor(values, dtype)
    limits = np.iinfo(dtype)
    whole = ops.trunc(values + ops.copysign(0.5, values))
    return as_tensor(ops.clip(whole, float(limits.min), float(limits.max)), dtype)


@dispatched
def map_coordinates(
    input: Any,
    coordinates: Any,
    output: DTypeLike | None = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Tensor:
    """The spline through an image's pixels, at any points. It is differentiable in both.

    Args:
        input: The image, of any rank.
        coordinates: For each axis of the image, the points' positions in pixels.
        output: The result's dtype, by default the image's. Integers are rounded, and have no
            gradient.
        order: The spline's degree, from 0 to 5.
        mode: What lies beyond the edges: "constant", "grid-constant", "nearest", "mirror",
            "reflect" (or "grid-mirror"), "wrap" or "grid-wrap".
        cval: The value there in the first two modes.
        prefilter: If false, the pixels are taken as the spline's coefficients, which from order 2
            on blurs them.
    """
    image, points = as_tensor(input), inexact(coordinates)
    if isinstance(output, np.ndarray | Tensor):
        raise TypeError("map_coordinates takes a dtype as its output, and returns a new tensor.")
    if not (image.ndim and image.size) or points.shape[:1] != (image.ndim,):
        raise ShapeError(
            f"An image of shape {image.shape} needs pixels, and coordinates with a row for each of "
            f"its axes, not shape {points.shape}."
        )
    if not 0 <= operator.index(order) <= 5 or mode not in _BORDERS:
        raise ValueError(f"order is from 0 to 5, and mode is one of {', '.join(_BORDERS)}.")
    dtype = image.dtype if output is None else np.dtype(output)
    if points.dtype.kind == "c" or (dtype.kind != "c" and image.dtype.kind == "c"):
        raise TypeError("Coordinates are real, and a complex image gives a complex output.")
    image, cval = inexact(image), operand(cval)
    working = np.result_type(image.real.dtype, points.dtype, np.float32)
    columns = as_tensor(points, working).reshape(image.ndim, points[0].size)

    def sampled(part: Any, beyond: Any) -> Tensor:
        return _sampled(as_tensor(part, working), columns, order, mode, beyond, prefilter)

    with np.errstate(invalid="ignore"):
        if image.dtype.kind == "c":
            values = sampled(image.real, cval.real) + 1j * sampled(image.imag, cval.imag)
        else:
            values = sampled(image, cval)
    return _rounded(values, dtype).reshape(points.shape[1:]).copy()
