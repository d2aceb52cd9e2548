"""Moments, quantiles, and the reductions that skip NaN."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.errors import ShapeError
from pullback.core.halves import is_half, kind_of, widened
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, normalize_axes
from pullback.ops.creation import filled
from pullback.ops.creation.filled import full, full_like
from pullback.ops.dtypes import result_type
from pullback.ops.elementwise import arithmetic
from pullback.ops.elementwise.arithmetic import (
    ceil,
    conj,
    floor,
    isinf,
    isnan,
    maximum,
    minimum,
    rint,
    where,
)
from pullback.ops.elementwise.composed import clip
from pullback.ops.elementwise.family import chain
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.elementwise.transcendental import sqrt
from pullback.ops.index.gathers import check_index_p
from pullback.ops.index.selecting import diagonal
from pullback.ops.index.sorting import sort
from pullback.ops.index.taking import take_along_axis
from pullback.ops.operands import inexact
from pullback.ops.reduce import reductions
from pullback.ops.reduce.cumulative import cumprod, cumsum
from pullback.ops.reduce.lengths import moderating_scale
from pullback.ops.reduce.reductions import argmax, argmin, count, prod, reduced_shape
from pullback.ops.registry import public
from pullback.ops.shape.arranging import atleast_2d
from pullback.ops.shape.joining import vstack
from pullback.ops.shape.reshaping import moveaxis, reshape

__all__ = [
    "average", "corrcoef", "count_nonzero", "cov", "median", "nanargmax", "nanargmin",
    "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile",
    "nanprod", "nanquantile", "nanstd", "nansum", "nanvar", "percentile", "ptp", "quantile", "std",
    "var",
]  # fmt: skip


@public
def var(
    a: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Tensor:
    """The variance: the sum of squared deviations over `n - ddof`. `correction` means `ddof`."""
    x = inexact(as_tensor(a, dtype))
    result = _variance(
        as_tensor(x, widened(x.dtype)),
        axis,
        False,
        ddof=ddof,
        keepdims=keepdims,
        where=where,
        mean=mean,
        correction=correction,
    )
    return as_tensor(result, x.dtype) if is_half(x.dtype) else result


def _variance(
    x: Tensor,
    axis: Axes,
    is_moderate: bool,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Tensor:
    """With `is_moderate`, no sum of the squares can overflow."""
    if correction is not None and ddof:
        raise ValueError("Give ddof or correction, not both.")
    ddof, mask = ddof if correction is None else correction, where

    def mean_square(gap: Tensor) -> Tensor:
        squares = (gap * conj(gap)).real if gap.dtype.kind == "c" else gap * gap
        free = count(squares, axis, keepdims, mask) - ddof
        free = maximum(free, 0) if isinstance(free, Tensor) else max(free, 0)
        return reductions.sum(squares, axis, keepdims=keepdims, where=mask) / free

    gap = x - (reductions.mean(x, axis, keepdims=True, where=mask) if mean is None else mean)
    with np.errstate(over="ignore"):
        result = mean_square(gap)
    if is_moderate or (mode.capture is None and not isinf(result).any()):
        return result
    # A sum may overflow where the mean does not.
    return arithmetic.where(isinf(result), mean_square(gap * 2.0**-20) * 2.0**40, result)


@public
def std(a: Any, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """The standard deviation, even where its square is out of range. It takes `var`'s options."""
    x = inexact(as_tensor(a, dtype))
    if is_half(x.dtype):
        return as_tensor(std(as_tensor(x, np.float32), axis, **options), x.dtype)
    mean, mask = options.get("mean"), options.get("where", True)
    scale = moderating_scale(x if mean is None else x - mean, axis, mask)
    if scale is None:
        return sqrt(_variance(x, axis, True, **options))
    if mean is not None:
        x, options = x - mean, {**options, "mean": 0}
    spread = sqrt(_variance(x * scale, axis, True, **options))
    return spread / scale.reshape(spread.shape)


@public
def average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean, and with `returned` the sum of the weights too."""
    x = as_tensor(a)
    if weights is None:
        result, total = reductions.mean(x, axis, keepdims=keepdims), count(x, axis, keepdims, True)
    else:
        w, axes = as_tensor(weights), normalize_axes(axis, x.ndim)
        if w.shape != x.shape:
            if axis is None or w.shape != tuple(x.shape[i] for i in axes):
                raise ShapeError(f"Weights of shape {w.shape} do not fit axis {axis} of {x.shape}.")
            w = moveaxis(w.reshape(w.shape + (1,) * (x.ndim - w.ndim)), range(w.ndim), axes)
        dtype = result_type(x, w)
        w = as_tensor(w, np.float32) if is_half(dtype) else w
        total = reductions.sum(w, axis, keepdims=keepdims)
        result = reductions.sum(x * w, axis, keepdims=keepdims) / total
        if reductions.seen_out_of_range(result):  # perhaps only a product or their sum is
            shares = w / reductions.sum(w, axis, keepdims=True)
            again = reductions.sum(x * shares, axis, keepdims=keepdims)
            result = where(arithmetic.isfinite(result) | (total == 0), result, again)
        result = as_tensor(result, dtype) if is_half(dtype) else result
    return (result, full_like(result, total)) if returned else result


@public
def ptp(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element minus the smallest."""
    return reductions.max(a, axis, keepdims=keepdims) - reductions.min(a, axis, keepdims=keepdims)


@public
def count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are not zero."""
    return reductions.sum(as_tensor(a, np.bool_), axis, keepdims=keepdims)


@public
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The covariance matrix of the rows, or without `rowvar` of the columns."""
    parts = [inexact(as_tensor(part, dtype)) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ShapeError(f"cov needs vectors or matrices, not {[part.shape for part in parts]}.")
    x = vstack([part if rowvar else part.T for part in parts])
    if is_half(x.dtype):
        return as_tensor(cov(x, None, True, bias, ddof, fweights, aweights, dtype="f"), x.dtype)
    ones = filled.ones(x.shape[1], np.finfo(x.dtype).dtype)
    reliability = ones if aweights is None else ones * aweights
    weights = reliability if fweights is None else reliability * fweights
    total, ddof = weights.sum(), int(not bias) if ddof is None else ddof
    gap = x - (x * weights).sum(1, keepdims=True) / total
    free = total - ddof * (weights * reliability).sum() / total
    return ((gap * weights) @ conj(gap).T / maximum(free, 0)).squeeze()


@public
def corrcoef(
    x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The matrix of Pearson correlations of the rows, or without `rowvar` of the columns."""
    parts = [inexact(as_tensor(part, dtype)) for part in (x, y) if part is not None]
    if any(is_half(part.dtype) for part in parts):
        wide: Any = [*(as_tensor(part, widened(part.dtype)) for part in parts), None]
        return as_tensor(corrcoef(wide[0], wide[1], rowvar), result_type(*parts))
    scales = [moderating_scale(z, (-1 if rowvar else 0) if z.ndim else None) for z in parts]
    x, y, *_ = *(z if scale is None else z * scale for z, scale in zip(parts, scales)), None
    moments = atleast_2d(cov(x, y, rowvar))
    spread = sqrt(diagonal(moments).real)
    result = (moments / spread[:, None] / spread).squeeze()
    if result.dtype.kind == "c":
        return result
    return result + stop_gradient(clip(result, -1, 1) - result)  # it mends rounding only


_ROUNDINGS = {
    "linear": lambda place: place,
    "lower": lambda place: floor(place),
    "higher": lambda place: ceil(place),
    "nearest": lambda place: rint(place),
    "midpoint": lambda place: (floor(place) + ceil(place)) / 2,
}


def _quantile(a: Any, q: Any, axis: Axes, method: str, keepdims: bool, skip_nan: bool) -> Tensor:
    if method not in _ROUNDINGS:
        raise ValueError(f"The method is one of {', '.join(_ROUNDINGS)}, not {method!r}.")
    x, levels = inexact(a), as_tensor(q, np.float64)
    given = levels._value
    if isinstance(q, int | float) or isinstance(given, np.ndarray):
        given = np.asarray(q if isinstance(q, int | float) else given)
        if not np.all((given >= 0) & (given <= 1)):
            raise ValueError("A quantile lies between 0 and 1, and a percentile between 0 and 100.")
    axes = normalize_axes(axis, x.ndim)
    lead, length = reduced_shape(x.shape, axes, False), math.prod(x.shape[i] for i in axes)
    shape = levels.shape + reduced_shape(x.shape, axes, keepdims)
    if length == 0:
        return full(shape, np.nan, x.dtype)
    rows = sort(moveaxis(x, axes, range(-len(axes), 0)).reshape(*lead, length))
    valid = reductions.sum(~isnan(rows), -1, keepdims=True)
    last = maximum(valid - 1, 0) if skip_nan else full_like(valid, length - 1)
    place = _ROUNDINGS[method](levels.ravel() * last)
    below = check_index_p(floor(place).astype(np.int64), size=length, wrap=False)
    low = take_along_axis(rows, below)
    high = take_along_axis(rows, minimum(below + 1, last))
    share = as_tensor(place - below, x.dtype)
    with np.errstate(invalid="ignore"):
        result = chain(1 - share, low) + chain(share, high)
    result = result if skip_nan else where(valid < length, np.nan, result)
    return reshape(moveaxis(result, -1, 0), shape, copy=True)


def _fraction(percent: Any) -> Any:
    return (as_tensor(percent) if isinstance(percent, list | tuple) else percent) / 100


@public
def quantile(
    a: Any, q: Any, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """The `q`-th quantiles. `method` is "linear", "lower", "higher", "nearest" or "midpoint"."""
    return _quantile(a, q, axis, method, keepdims, skip_nan=False)


@public
def nanquantile(
    a: Any, q: Any, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantile(a, q, axis, method, keepdims, skip_nan=True)


@public
def percentile(a: Any, q: Any, axis: Axes = None, **options: Any) -> Tensor:
    """`quantile` at `q / 100`."""
    return quantile(a, _fraction(q), axis, **options)


@public
def nanpercentile(a: Any, q: Any, axis: Axes = None, **options: Any) -> Tensor:
    """`percentile` of the elements that are not NaN."""
    return nanquantile(a, _fraction(q), axis, **options)


@public
def median(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two."""
    return quantile(a, 0.5, axis, keepdims=keepdims)


@public
def nanmedian(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`median` of the elements that are not NaN."""
    return nanquantile(a, 0.5, axis, keepdims=keepdims)


def _filled(a: Any, fill: float) -> Tensor:
    a = as_tensor(a)
    return where(isnan(a), fill, a) if kind_of(a.dtype) in "fc" else a


def _present(a: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {**options, "where": ~isnan(a) & options.get("where", True)}


@public
def nansum(a: Any, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """`sum`, with NaN as 0."""
    return reductions.sum(_filled(a, 0), axis, dtype, **options)


@public
def nanprod(a: Any, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """`prod`, with NaN as 1."""
    return prod(_filled(a, 1), axis, dtype, **options)


@public
def nancumsum(a: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`cumsum`, with NaN as 0."""
    return cumsum(_filled(a, 0), axis, dtype)


@public
def nancumprod(a: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """`cumprod`, with NaN as 1."""
    return cumprod(_filled(a, 1), axis, dtype)


@public
def nanmean(a: Any, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """`mean` of the elements that are not NaN."""
    return reductions.mean(a, axis, dtype, **_present(a, options))


@public
def nanvar(a: Any, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """`var` of the elements that are not NaN."""
    return var(a, axis, dtype, **_present(a, options))


@public
def nanstd(a: Any, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
    """`std` of the elements that are not NaN."""
    return std(a, axis, dtype, **_present(a, options))


def _unless_all_nan(extreme: Tensor, a: Any, axis: Axes, keepdims: bool) -> Tensor:
    if kind_of(extreme.dtype) not in "fc":
        return extreme
    return where(reductions.all(isnan(a), axis, keepdims=keepdims), np.nan, extreme)


@public
def nanmax(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`max` of the elements that are not NaN."""
    return _unless_all_nan(
        reductions.max(_filled(a, -np.inf), axis, keepdims=keepdims), a, axis, keepdims
    )


@public
def nanmin(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`min` of the elements that are not NaN."""
    return _unless_all_nan(
        reductions.min(_filled(a, np.inf), axis, keepdims=keepdims), a, axis, keepdims
    )


@public
def nanargmax(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`argmax` of the elements that are not NaN, or 0 where all are."""
    return argmax(_filled(a, -np.inf), axis, keepdims=keepdims)


@public
def nanargmin(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`argmin` of the elements that are not NaN, or 0 where all are."""
    return argmin(_filled(a, np.inf), axis, keepdims=keepdims)
