"""Order: sorting, ranks, searching, distinct values and histograms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.core.unknown import as_int
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.identity import overwrite_p
from pullback.ops.index.sorting import searchsorted_p
from pullback.ops.torch_api import meanings
from pullback.ops.torch_api.meanings import select
from pullback.torch._functions.arguments import along, axes_of, named
from pullback.torch._promotion import cast, promoted
from pullback.torch._spelling import named_result, spelling

__all__ = [
    "argsort", "bincount", "bucketize", "histc", "histogram", "isin", "kthvalue", "median", "mode",
    "msort", "nanmedian", "nanquantile", "quantile", "searchsorted", "sort", "topk", "unique",
    "unique_consecutive",
]  # fmt: skip

_Sorted, _Top, _Kth, _Mode = (
    named_result(name, "values", "indices") for name in ("sort", "topk", "kthvalue", "mode")
)


def _shaped(kind: Any, parts: Any, input: Any) -> Any:
    """A tensor with no axes was given one, which the results lose again."""
    return kind(*(parts if input.ndim else (x.reshape(()) for x in parts)))


@spelling
def sort(input: Any, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Any:
    """The sorted values and where they were. It is always stable, and NaN counts as the largest."""
    return _shaped(_Sorted, meanings.sort(*along(input, dim), descending), input)


@spelling
def argsort(input: Any, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Tensor:
    """The indices of `sort`."""
    return sort(ops.stop_gradient(input), dim, descending).indices


@spelling
def msort(input: Any) -> Tensor:
    """The values sorted along the first axis."""
    return sort(input, 0).values


@spelling
def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """The `k` largest or smallest elements along an axis, in order, and their indices."""
    x, axis = along(input, dim)
    return _shaped(_Top, ops.topk(x, as_int(k), axis, largest), input)


@spelling
def kthvalue(input: Any, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    """The `k`-th smallest element along an axis, counting from 1, and its index."""
    x, axis = along(input, dim)
    if not 1 <= k <= x.shape[axis]:
        raise IndexError(f"kthvalue cannot take element {k} of {x.shape[axis]}.")
    found = ops.take(ops.argsort(x, axis), [k - 1], axis)
    return _shaped(_Kth, select(x, found, axis, keepdim), input)


def _median_without_nan(x: Tensor, axis: int, keepdim: bool) -> Any:
    count = ops.sum(~ops.isnan(x), axis, keepdims=True)
    found = ops.take_along_axis(ops.argsort(x, axis), ops.maximum(count - 1, 0) // 2, axis)
    return select(x, found, axis, keepdim)


def _middle(name: str, find: Callable[..., Any]) -> Callable[..., Any]:
    result = named_result(name, "values", "indices")

    def function(input: Any, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is not None:
            return _shaped(result, find(*along(input, dim), keepdim), input)
        x = ops.ravel(input)
        if not x.size:
            return ops.full((), np.nan, x.dtype)
        value = find(ops.stop_gradient(x), 0, False).values
        if x._node is None:
            return value
        ties = (x == value) | (ops.isnan(x) & ops.isnan(value))  # they share the gradient
        return overwrite_p(ops.mean(x, where=ties), value)

    return named(name, function, "The lower of two middle elements; along `dim`, with its index.")


median = _middle("median", meanings.median)
nanmedian = _middle("nanmedian", _median_without_nan)


@spelling
def mode(input: Any, dim: int = -1, keepdim: bool = False) -> Any:
    """The smallest of the most frequent values along an axis, and where it last occurs."""
    x, axis = along(input, dim)
    order = ops.argsort(x, axis)
    rising = ops.moveaxis(ops.take_along_axis(ops.stop_gradient(x), order, axis), axis, -1)
    run = iota(x.shape[axis]) - searchsorted_p(rising, rising, side="left")
    longest = ops.moveaxis(ops.argmax(run, -1, keepdims=True), -1, axis)
    return _shaped(
        _Mode, select(x, ops.take_along_axis(order, longest, axis), axis, keepdim), input
    )


def _quantile(name: str, op: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(
        input: Any,
        q: Any,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        axes = axes_of(input, dim) or None
        return cast(op(input, q, axes, method=interpolation, keepdims=keepdim), input.dtype)

    return named(name, function)


quantile = _quantile("quantile", ops.quantile)
nanquantile = _quantile("nanquantile", ops.nanquantile)


@spelling
def searchsorted(
    sorted_sequence: Any,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
) -> Tensor:
    """Where each value would go in a sorted row."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ValueError(f"side is 'left' or 'right', and must agree with right={right}.")
    rows, values = promoted(sorted_sequence, input, numbers=False)
    if rows.ndim != 1 and (not rows.ndim or rows.shape[:-1] != values.shape[:-1]):
        raise ShapeError(f"searchsorted cannot look for {values.shape} in {rows.shape}.")
    rows = rows if sorter is None else ops.take_along_axis(rows, sorter, -1)
    found = searchsorted_p(rows, values, side=side or ("right" if right else "left"))
    return cast(found, np.dtype(np.int32) if out_int32 else None)


@spelling
def bucketize(input: Any, boundaries: Any, *, out_int32: bool = False, right: bool = False) -> Any:
    """The bucket of each value."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@spelling
def isin(
    elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element is among the test elements."""
    return ops.isin(*promoted(elements, test_elements, numbers=False), invert=invert)


def _wanted(values: Tensor, *extras: tuple[bool, Any]) -> Any:
    chosen = [as_tensor(x, np.int64) for is_wanted, x in extras if is_wanted]
    return (values, *chosen) if chosen else values


@spelling
def unique(
    input: Any,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values or slices, in rising order. It does not compile."""
    values, inverse, counts = np.unique(
        input.numpy(),
        return_inverse=True,
        return_counts=True,
        axis=dim if input.ndim else None,
        equal_nan=False,
    )
    inverse = inverse.reshape(input.shape if dim is None else -1)
    return _wanted(constant(values), (return_inverse, inverse), (return_counts, counts))


@spelling
def unique_consecutive(
    input: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The values or slices that differ from the one before. It does not compile."""
    x, axis = along(ops.ravel(input), 0) if dim is None else along(input, dim)
    rows = np.moveaxis(x.numpy(), axis, 0)
    is_new = np.ones(len(rows), np.bool_)
    is_new[1:] = np.any(rows[1:] != rows[:-1], tuple(range(1, rows.ndim)))
    starts, inverse = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    inverse = inverse.reshape(input.shape if dim is None else -1)
    counts = np.diff(starts, append=len(rows))
    return _wanted(ops.take(x, starts, axis), (return_inverse, inverse), (return_counts, counts))


@spelling
def bincount(input: Any, weights: Any = None, minlength: int = 0) -> Tensor:
    """For each integer from 0, how often it occurs, or the sum of its weights."""
    if weights is None:
        return ops.bincount(input, minlength=minlength)
    dtype = np.dtype(np.float32 if weights.dtype == np.float32 else np.float64)
    return cast(ops.bincount(input, weights, minlength), dtype)


@spelling
def histc(input: Any, bins: int = 100, min: Any = 0, max: Any = 0) -> Tensor:
    """Counts in equal bins, over the data's range unless one is given. It does not compile."""
    x = input.numpy().ravel()
    if min == max and x.size:
        min, max = x.min(), x.max()
    min, max = (min - 1, max + 1) if min == max else (min, max)
    x = x[(x >= min) & (x <= max)]
    places = np.minimum(((x - min) * bins / (max - min)).astype(np.int64), bins - 1)
    return constant(np.bincount(places, minlength=bins).astype(input.dtype))


_Histogram = named_result("histogram", "hist", "bin_edges")


@spelling
def histogram(
    input: Any, bins: Any = 100, *, range: Any = None, weight: Any = None, density: bool = False
) -> Any:
    """Counts in bins, and the bins' edges. It does not compile."""
    edges, weights = (x.numpy() if isinstance(x, Tensor) else x for x in (bins, weight))
    found = np.histogram(input.numpy(), edges, range, density=density, weights=weights)
    return _Histogram(*(constant(x.astype(input.dtype)) for x in found))
