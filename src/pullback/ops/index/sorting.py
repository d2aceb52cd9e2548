"""Sorting, searching and counting."""

from typing import Any, NamedTuple

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.ir import Spec
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.ops.axes import as_ints, normalize_axis
from pullback.ops.creation.filled import full, iota, zeros
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.index.gathers import check_index_p, scatter_add_p
from pullback.ops.index.taking import take, take_along_axis
from pullback.ops.operands import inexact, known, promoted
from pullback.ops.registry import public
from pullback.ops.rules import same_spec
from pullback.ops.shape.arranging import flip, with_axis
from pullback.ops.shape.reshaping import ravel, with_batch_axis

__all__ = [
    "argpartition", "argsort", "argwhere", "bincount", "digitize", "flatnonzero", "isin",
    "nonzero", "partition", "searchsorted", "sort", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values", "unravel_index",
]  # fmt: skip

argsort_p: Primitive = Primitive(
    "argsort",
    lambda x, axis: np.argsort(x, axis, kind="stable").astype(np.int64, copy=False),
    spec=lambda x, axis: Spec(x.shape, np.dtype(np.int64)),
    batch=lambda args, _, axis: argsort_p(args[0], axis=axis + 1),
    routine="argsort",
    can_raise=False,
)


def _leading(x: np.ndarray, axis: int, count: int, descending: bool) -> np.ndarray:
    order = np.argsort(np.flip(x, axis) if descending else x, axis, kind="stable")
    order = x.shape[axis] - 1 - np.flip(order, axis) if descending else order
    return np.take(order, np.arange(count), axis).astype(np.int64, copy=False)


_leading_p: Primitive = Primitive(
    "leading",
    _leading,
    spec=lambda x, axis, count, descending: Spec(
        (*x.shape[:axis], count, *x.shape[axis + 1 :]), np.dtype(np.int64)
    ),
    batch=lambda args, _, axis, **params: _leading_p(args[0], axis=axis + 1, **params),
    routine="leading",
    can_raise=False,
)
_FEW = 64  # each element may have to pass all that are kept, so for more it is safer to sort


def leading(x: Tensor, count: int, axis: int, descending: bool) -> Tensor:
    """The first `count` positions of `argsort`."""
    if count > _FEW:
        return take(argsort(x, axis, descending=descending), iota(count), axis)
    return _leading_p(x, axis=axis, count=count, descending=descending)


def _searchsorted(x: np.ndarray, values: np.ndarray, side: Any) -> np.ndarray:
    if x.ndim == 1:
        return np.searchsorted(x, values, side).astype(np.int64)
    out = np.empty(values.shape, np.int64)
    for i in np.ndindex(x.shape[:-1]):
        out[i] = np.searchsorted(x[i], values[i], side)
    return out


def _batch_searchsorted(args: Any, batched: Any, side: str) -> Tensor:
    if not batched[0] and args[0].ndim == 1:
        return searchsorted_p(*args, side=side)
    return searchsorted_p(*with_batch_axis(args, batched), side=side)


# `x` is a sorted vector, or a stack of them whose axes are the leading ones of `values` too.
searchsorted_p: Primitive = Primitive(
    "searchsorted",
    _searchsorted,
    spec=lambda x, values, side: Spec(values.shape, np.dtype(np.int64)),
    batch=_batch_searchsorted,
    routine="searchsorted",
    can_raise=False,
)


@public
def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The positions that would sort an axis. Every `kind` of sort is stable here."""
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"There is no kind of sort named {kind!r}.")
    x, axis = with_axis(a, axis)
    if not descending:
        return argsort_p(x, axis=axis)
    return x.shape[axis] - 1 - flip(argsort_p(flip(x, axis), axis=axis), axis)


@public
def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """A copy sorted along an axis. NaN counts as the largest. Gradients follow their elements."""
    return take_along_axis(a, argsort(a, axis, kind, descending=descending), axis)


@public
def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Tensor:
    """Positions that put element `kth` in its sorted place, smaller ones first. It sorts fully."""
    x, axis = with_axis(a, axis)
    if any(not -x.shape[axis] <= k < x.shape[axis] for k in as_ints(kth)):
        raise ValueError(f"kth={kth} is out of bounds for size {x.shape[axis]}.")
    return argsort(x, axis)


@public
def partition(a: Any, kth: Any, axis: int | None = -1) -> Tensor:
    """A copy with element `kth` in its sorted place, smaller ones first. It sorts fully."""
    return take_along_axis(a, argpartition(a, kth, axis), axis)


@public
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    """Where in the sorted vector `a` each value would go."""
    x, values = promoted((a, v))
    if x.ndim != 1:
        raise ShapeError(f"searchsorted searches a vector, not shape {x.shape}.")
    if side not in ("left", "right"):
        raise ValueError(f"side is 'left' or 'right', not {side!r}.")
    return searchsorted_p(x if sorter is None else x[sorter], values, side=side)


@public
def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    """The bin of each value, for rising or falling edges."""
    bins = as_tensor(bins)
    rising = searchsorted(sort(bins), x, "left" if right else "right")
    return where(bins[0] <= bins[-1], rising, len(bins) - rising) if len(bins) else rising


@public
def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Tensor:
    """Whether each element is among the test elements."""
    x, table = as_tensor(element), sort(test_elements, None)
    if table.size == 0:
        return full(x.shape, bool(invert))
    return (take(table, searchsorted(table, x), mode="clip") == x) ^ bool(invert)


@public
def nonzero(a: Any) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements that are not zero."""
    return tuple(map(constant, np.nonzero(known(as_tensor(a), "nonzero"))))


@public
def flatnonzero(a: Any) -> Tensor:
    """The positions in the flattened array of the elements that are not zero."""
    return nonzero(ravel(a))[0]


@public
def argwhere(a: Any) -> Tensor:
    """One row of indices for each element that is not zero."""
    return constant(np.argwhere(known(as_tensor(a), "argwhere")))


@public
def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    """Positions in a flattened array as one index for each axis."""
    sizes = as_ints(shape)
    flat = check_index_p(as_tensor(indices), size=int(np.prod(sizes)), wrap=False)
    return tuple(flat // int(np.prod(sizes[i + 1 :])) % size for i, size in enumerate(sizes))


@public
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Tensor:
    """For each integer from 0, how often it occurs, or the sum of its weights.

    Inside `jit` and `vmap` a shape cannot depend on a tensor's numbers. The result then has
    `minlength` elements, and an integer beyond them is an `IndexError`.
    """
    if minlength > 0 and isinstance(x, Tensor) and mode.capture is not None:
        return _count_into(minlength, x, weights)
    labels = known(x, "bincount").astype(np.int64, casting="same_kind")
    counts = np.bincount(labels, minlength=minlength)
    if weights is None:
        return constant(counts)
    weights = inexact(weights)
    if weights.shape != labels.shape:
        raise ShapeError(f"bincount got {labels.shape} integers and {weights.shape} weights.")
    return scatter_add_p(zeros(counts.shape, weights.dtype), weights, constant(labels))


def _count_into(size: int, labels: Tensor, weights: Any) -> Tensor:
    if labels.dtype.kind not in "biu":
        raise TypeError(f"bincount counts integers, not {labels.dtype}.")
    weights = full(labels.shape, 1, np.int64) if weights is None else inexact(weights)
    if labels.ndim != 1 or weights.shape != labels.shape:
        raise ShapeError(f"bincount got {labels.shape} integers and {weights.shape} weights.")
    places = as_tensor(labels, np.int64)
    is_outside = (places < 0) | (places >= size)
    _check_labels_p(is_outside.any(), size=size)
    return scatter_add_p(zeros(size, weights.dtype), weights, where(is_outside, 0, places))


def _check_labels(is_outside: Any, size: int) -> Any:
    if is_outside:
        raise IndexError(
            f"bincount got an integer outside [0, {size}). Under jit, vmap and scan its result has "
            "exactly minlength elements, so make minlength larger than every integer."
        )
    return is_outside


def _batch_check_labels(args: Any, batched: Any, size: int) -> Tensor:
    _check_labels_p(args[0].any(), size=size)
    return args[0]


_check_labels_p: Primitive = Primitive(
    "check_labels",
    _check_labels,
    spec=same_spec,
    batch=_batch_check_labels,
    has_effect=True,
    lowering="check",
)


@public
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """The distinct elements or slices, sorted. The first occurrence of each gets the gradient."""
    x = as_tensor(ar)
    axis = None if axis is None else normalize_axis(axis, x.ndim)
    found = np.unique(known(x, "unique"), True, True, True, axis, equal_nan=equal_nan)
    extras = [constant(part) for part in found[1:]]
    values = take(x, extras[0], axis)
    wanted = [y for y, flag in zip(extras, (return_index, return_inverse, return_counts)) if flag]
    return (values, *wanted) if wanted else values


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


@public
def unique_all(x: Any, /) -> UniqueAll:
    """The distinct elements, their first positions, how to rebuild `x`, and their counts."""
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


@public
def unique_counts(x: Any, /) -> UniqueCounts:
    """The distinct elements and their counts."""
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


@public
def unique_inverse(x: Any, /) -> UniqueInverse:
    """The distinct elements, and the indices into them that rebuild `x`."""
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


@public
def unique_values(x: Any, /) -> Tensor:
    """The distinct elements. Each NaN is distinct."""
    return unique(x, equal_nan=False)
