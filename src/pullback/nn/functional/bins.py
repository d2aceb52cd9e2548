"""Adaptive pooling: into a given number of bins, which may overlap and differ in length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.core.unknown import Unknown
from pullback.nn.arguments import per_axis, wide
from pullback.nn.functional.edges import resized, take
from pullback.nn.functional.peaks import peaks_at
from pullback.nn.functional.windows import max_pool_p, sum_pool_p

OutputSize = int | Sequence[int | None]


def _bins(length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each bin, as many places as the longest has, and the place at which it stops."""
    bins = np.arange(count)[:, None]
    starts, stops = bins * length // count, -(-(bins + 1) * length // count)
    return starts + np.arange((stops - starts).max()), stops


def _adapt_axis(x: Tensor, axis: int, count: int, largest: bool) -> Tensor:
    """Pools one axis into `count` bins."""
    if isinstance(x.shape[axis], Unknown) or isinstance(count, Unknown):
        return resized(x, axis, count)
    length, rest = x.shape[axis], x.ndim - axis - 1
    places, stops = _bins(length, count)
    starts, width = places[:, :1], places.shape[1]
    window = ((width, width, 1), *((1, 1, 1),) * rest)
    if length % count:  # lay the bins side by side, repeating the last element of a short one
        x = take(x, np.minimum(places, stops - 1).ravel(), axis)
    if largest:
        return max_pool_p(x, window=window)
    if length % count == 0:
        return sum_pool_p(x, window=window) / width
    column = (-1, *(1,) * rest)
    sums = sum_pool_p(ops.where(constant((places < stops).reshape(column)), x, 0), window=window)
    return sums / constant((stops - starts).astype(x.dtype).reshape(column))


def _counts(x: Tensor, rank: int, output_size: Any) -> tuple[int, ...]:
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        pairs = zip(output_size, x.shape[-rank:])
        output_size = [old if new is None else new for new, old in pairs]
    return per_axis(output_size, rank, "output_size")


def _adapt(x: Tensor, counts: tuple[int, ...], largest: bool) -> Tensor:
    for axis, count in reversed(list(enumerate(counts, x.ndim - len(counts)))):
        x = _adapt_axis(x, axis, count, largest)
    return x


def bin_means(x: Tensor, rank: int, output_size: OutputSize) -> Tensor:
    """The mean of each bin of the last `rank` axes."""
    counts = _counts(x, rank, output_size)
    if all(count == 1 for count in counts):
        return as_tensor(ops.mean(wide(x), axis=tuple(range(-rank, 0)), keepdims=True), x.dtype)
    return as_tensor(_adapt(wide(x), counts, largest=False), x.dtype)


def bin_maxima(x: Tensor, rank: int, output_size: OutputSize, return_indices: bool) -> Any:
    """The maximum of each bin of the last `rank` axes, and if wanted its place."""
    counts = _counts(x, rank, output_size)
    if not return_indices:
        return _adapt(x, counts, largest=True)
    bins = map(_bins, x.shape[-rank:], counts)
    return peaks_at(x, [constant(np.minimum(places, stops - 1)) for places, stops in bins])
