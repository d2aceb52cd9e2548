"""What some of NumPy's functions mean when they are called with PyTorch's keywords."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import as_ints, normalize_axis
from pullback.ops.elementwise.arithmetic import isnan, where
from pullback.ops.index.sorting import argsort
from pullback.ops.index.taking import take, take_along_axis
from pullback.ops.reduce.reductions import argmax, argmin
from pullback.ops.reduce.statistics import std, var
from pullback.ops.registry import TORCH_MEANINGS
from pullback.ops.shape.reshaping import squeeze


class Selected(NamedTuple):
    """Elements that were chosen along an axis, and where they were."""

    values: Tensor
    indices: Tensor


def select(x: Any, indices: Tensor, dim: int, keepdim: bool = True) -> Selected:
    values = take_along_axis(x, indices, axis=dim)
    if keepdim:
        return Selected(values, indices)
    return Selected(squeeze(values, dim), squeeze(indices, dim))


def _max(x: Any, dim: int, keepdim: bool = False) -> Selected:
    return select(x, argmax(x, dim, keepdims=True), dim, keepdim)


def _min(x: Any, dim: int, keepdim: bool = False) -> Selected:
    return select(x, argmin(x, dim, keepdims=True), dim, keepdim)


def median(x: Any, dim: int, keepdim: bool = False) -> Selected:
    """The lower of two middle elements, or the first NaN."""
    order = argsort(x, axis=dim, stable=True)
    middle = take(order, [(order.shape[dim] - 1) // 2], axis=dim)
    missing = isnan(x)
    first_missing = argmax(missing, dim, keepdims=True)
    return select(x, where(missing.any(dim, keepdims=True), first_missing, middle), dim, keepdim)


def sort(x: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Selected:
    return select(x, argsort(x, axis=dim, descending=descending, stable=True), dim)


def _squeeze(x: Any, dim: int | Sequence[int]) -> Tensor:
    x = as_tensor(x)
    return squeeze(x, [i for i in as_ints(dim) if x.shape[normalize_axis(i, x.ndim)] == 1])


def split_by_size(
    x: Any, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Pieces of one size, or of each of several sizes."""
    x, sizes = as_tensor(x), split_size_or_sections
    dim = normalize_axis(dim, x.ndim)
    length = x.shape[dim]
    if not isinstance(sizes, Sequence):
        sizes = [min(sizes, length - at) for at in range(0, length, max(sizes, 1))] or [0]
    if sum(sizes) != length or min(sizes) < 0:
        raise ShapeError(f"split cannot cut {length} into pieces of {split_size_or_sections}.")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple(x[*(slice(None),) * dim, start:stop] for start, stop in edges)


def _spread(statistic: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(
        x: Any,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: Any = None,
    ) -> Tensor:
        ddof = int(unbiased) if correction is None else correction
        return statistic(x, axis=dim, ddof=ddof, keepdims=keepdim)

    return function


TORCH_MEANINGS.update(
    {
        "max": _max,
        "min": _min,
        "median": median,
        "sort": sort,
        "split": split_by_size,
        "squeeze": _squeeze,
        "std": _spread(std),
        "var": _spread(var),
    }
)
