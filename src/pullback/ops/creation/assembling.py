"""Making an array from blocks, ranges or the results of calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import Unknown
from pullback.ops.axes import normalize_axis
from pullback.ops.creation.grids import arange, linspace
from pullback.ops.dtypes import result_type
from pullback.ops.elementwise.identity import array
from pullback.ops.registry import public
from pullback.ops.shape.arranging import atleast_1d
from pullback.ops.shape.joining import column_stack, concatenate, stack
from pullback.ops.shape.reshaping import broadcast_to, moveaxis

__all__ = ["apply_along_axis", "block", "c_", "r_"]


@public
def block(arrays: Any) -> Tensor:
    """Joins nested lists of blocks. The innermost lists run along the last axis."""

    def measure(item: Any) -> tuple[int, int]:
        if not isinstance(item, list):
            return 0, as_tensor(item).ndim
        measures = [measure(part) for part in item]
        if len({depth for depth, _ in measures}) != 1:
            raise ValueError("block needs lists that are not empty and nest equally deep.")
        return measures[0][0] + 1, max(rank for _, rank in measures)

    def join(item: Any, depth: int) -> Tensor:
        if depth == 0:
            return array(item, ndmin=max(levels, rank))
        return concatenate([join(part, depth - 1) for part in item], -depth)

    levels, rank = measure(arrays)
    return join(arrays, levels)


@public
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Tensor:
    """Calls a function on each vector along an axis, and puts the results in its place."""
    x = as_tensor(arr)
    axis, rows = normalize_axis(axis, x.ndim), moveaxis(x, axis, -1)
    lead = rows.shape[:-1]
    if any(isinstance(size, Unknown) for size in lead):  # one row shows the shape of all
        first = as_tensor(func1d(rows[(0,) * len(lead)], *args, **kwargs))
        results = broadcast_to(first, lead + first.shape)
    else:
        results = stack([func1d(rows[index], *args, **kwargs) for index in np.ndindex(lead)])
        results = results.reshape(lead + results.shape[1:])
    made = range(len(lead), results.ndim)
    return moveaxis(results, made, range(axis, axis + len(made))).copy()


class _Joiner:
    """Joins what stands in its brackets. A slice is a range, or with a step like 5j, a linspace."""

    def __init__(self, join: Callable[[list[Tensor]], Tensor]) -> None:
        self._join = join

    def __getitem__(self, items: Any) -> Tensor:
        parts = [self._part(item) for item in (items if isinstance(items, tuple) else (items,))]
        dtype = result_type(*parts)
        return self._join([atleast_1d(as_tensor(part, dtype)) for part in parts])

    def _part(self, item: Any) -> Any:
        if not isinstance(item, slice):
            return item if isinstance(item, int | float | complex) else as_tensor(item)
        start = 0 if item.start is None else item.start
        if isinstance(item.step, complex):
            return linspace(start, item.stop, int(abs(item.step)))
        return arange(start, item.stop, item.step)


r_ = _Joiner(lambda parts: concatenate(parts))


c_ = _Joiner(column_stack)
