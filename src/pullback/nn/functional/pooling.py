"""Pooling. A maximum that is reached twice sends its gradient to the first, as in PyTorch."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, constant
from pullback.core.unknown import Unknown
from pullback.nn.arguments import Sizes, floating, per_axis, refuse
from pullback.nn.functional.convolution import make_window, span
from pullback.nn.functional.resizing import Margins, padded, resized, take
from pullback.nn.functional.windows import max_pool_p, sum_pool_p
from pullback.ops.shape.slices import Window

OutputSize = int | Sequence[int | None]


def _images(input: Any, rank: int) -> Tensor:
    x = floating(input)
    if x.ndim not in (rank + 1, rank + 2) or 0 in x.shape[-rank:]:
        raise ShapeError(
            f"{rank}-d pooling needs (batch, channels) and {rank} more axes, not {x.shape}."
        )
    return x


def _layout(
    x: Tensor, sizes: tuple[int, ...], stride: Any, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> tuple[Window, Margins]:
    """The window, and margins that also hold the partial last window of `ceil_mode`."""
    window = make_window(sizes, sizes if stride is None else stride, dilation)
    margins, amounts = [], per_axis(padding, len(sizes), "padding", 0)
    for length, (size, step, gap), amount in zip(x.shape[-len(sizes) :], window, amounts):
        if amount > size // 2:
            raise ValueError(f"padding {padding} is more than half of the window {sizes}.")
        room = length + 2 * amount - span(size, gap)
        overhang = -room % step if ceil_mode else 0
        starts_inside = room + overhang < length + amount
        margins.append((amount, amount + overhang * starts_inside))
    return window, margins


def _max_pool(
    rank: int,
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    return_indices: bool,
) -> Tensor:
    refuse("Max pooling", return_indices=return_indices)
    x, sizes = _images(input, rank), per_axis(kernel_size, rank, "kernel_size")
    window, margins = _layout(x, sizes, stride, padding, dilation, ceil_mode)
    return max_pool_p(padded(x, margins, value=-np.inf), window=window)


def _avg_pool(
    rank: int,
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None = None,
) -> Tensor:
    x, sizes = _images(input, rank), per_axis(kernel_size, rank, "kernel_size")
    window, margins = _layout(x, sizes, stride, padding, 1, ceil_mode)
    sums = sum_pool_p(padded(x, margins), window=window)
    if divisor_override is not None:
        return sums / per_axis(divisor_override, 1, "divisor_override")[0]
    if any(isinstance(size, Unknown) for size in x.shape[-rank:]):
        return sums  # dividing changes no shape
    counts = []
    for axis, (size, step, _), (amount, _) in zip(range(-rank, 0), window, margins):
        starts, edge = np.arange(sums.shape[axis]) * step - amount, amount * count_include_pad
        counts.append(np.minimum(starts + size, x.shape[axis] + edge) - np.maximum(starts, -edge))
    count = functools.reduce(np.multiply.outer, counts)
    return sums / (int(count.max()) if np.ptp(count) == 0 else constant(count.astype(x.dtype)))


def _adapt_axis(x: Tensor, axis: int, count: int, largest: bool) -> Tensor:
    """Pools one axis into `count` bins, which may overlap and differ in length."""
    if isinstance(x.shape[axis], Unknown) or isinstance(count, Unknown):
        return resized(x, axis, count)
    length, bins = x.shape[axis], np.arange(count)[:, None]
    starts, stops = bins * length // count, -(-(bins + 1) * length // count)
    width, rest = int((stops - starts).max()), x.ndim - axis - 1
    places, window = starts + np.arange(width), ((width, width, 1), *((1, 1, 1),) * rest)
    if length % count:  # lay the bins side by side, repeating the last element of a short one
        x = take(x, np.minimum(places, stops - 1).ravel(), axis)
    if largest:
        return max_pool_p(x, window=window)
    if length % count == 0:
        return sum_pool_p(x, window=window) / width
    column = (-1, *(1,) * rest)
    sums = sum_pool_p(ops.where(constant((places < stops).reshape(column)), x, 0), window=window)
    return sums / constant((stops - starts).astype(x.dtype).reshape(column))


def _adaptive_pool(rank: int, input: Any, output_size: OutputSize, largest: bool) -> Tensor:
    x = _images(input, rank)
    if isinstance(output_size, Sequence) and len(output_size) == rank:
        pairs = zip(output_size, x.shape[-rank:])
        output_size = [old if new is None else new for new, old in pairs]
    counts = per_axis(output_size, rank, "output_size")  # pyright: ignore[reportArgumentType]
    if not largest and all(count == 1 for count in counts):
        return ops.mean(x, axis=tuple(range(-rank, 0)), keepdims=True)
    for axis, count in reversed(list(enumerate(counts, x.ndim - rank))):
        x = _adapt_axis(x, axis, count, largest)
    return x


@dispatched
def max_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest element of each window over the last axis."""
    return _max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@dispatched
def max_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest element of each window over the last two axes."""
    return _max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@dispatched
def max_pool3d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """The largest element of each window over the last three axes."""
    return _max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@dispatched
def avg_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window over the last axis."""
    return _avg_pool(
        1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@dispatched
def avg_pool2d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window over the last two axes."""
    return _avg_pool(
        2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@dispatched
def avg_pool3d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window over the last three axes."""
    return _avg_pool(
        3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


@dispatched
def adaptive_avg_pool1d(input: Any, output_size: OutputSize) -> Tensor:
    """Means over the last axis, in as many bins as `output_size` says."""
    return _adaptive_pool(1, input, output_size, largest=False)


@dispatched
def adaptive_avg_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """Means over the last two axes, in as many bins as `output_size` says."""
    return _adaptive_pool(2, input, output_size, largest=False)


@dispatched
def adaptive_max_pool1d(input: Any, output_size: OutputSize) -> Tensor:
    """Maxima over the last axis, in as many bins as `output_size` says."""
    return _adaptive_pool(1, input, output_size, largest=True)


@dispatched
def adaptive_max_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """Maxima over the last two axes, in as many bins as `output_size` says."""
    return _adaptive_pool(2, input, output_size, largest=True)
