"""Pooling. A maximum that is reached twice sends its gradient to the first, as in PyTorch."""

import functools
import math
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.core.unknown import Unknown
from pullback.nn.arguments import Sizes, per_axis, wide
from pullback.nn.functional.bins import OutputSize, bin_maxima, bin_means
from pullback.nn.functional.convolution import make_window, span
from pullback.nn.functional.edges import Margins, padded
from pullback.nn.functional.peaks import images, peaks_at
from pullback.nn.functional.windows import max_pool_p, sum_pool_p
from pullback.ops.shape.slices import Window


def _layout(
    x: Tensor, sizes: tuple[int, ...], stride: Any, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> tuple[Window, Margins]:
    """The window, and margins that also hold the partial last window of `ceil_mode`."""
    window = make_window(sizes, sizes if stride in (None, (), []) else stride, dilation)
    margins, amounts = [], per_axis(padding, len(sizes), "padding", 0)
    for length, (size, step, gap), amount in zip(x.shape[-len(sizes) :], window, amounts):
        if amount > size // 2:
            raise ValueError(f"padding {padding} is more than half of the window {sizes}.")
        room = length + 2 * amount - span(size, gap)
        overhang = -room % step if ceil_mode else 0
        starts_inside = room + overhang < length + amount
        margins.append((amount, amount + overhang * starts_inside))
    return window, margins


def _window_places(length: int, window: tuple[int, int, int], margin: Any) -> np.ndarray:
    """The places in each window of one axis. Those in the padding repeat one that is not."""
    size, step, gap = window
    count = (length + sum(margin) - span(size, gap)) // step + 1
    places = np.arange(count)[:, None] * step - margin[0] + np.arange(size) * gap
    inside = (places >= 0) & (places < length)
    if count < 1 or not inside.any(axis=1).all():
        raise ShapeError(f"An axis of {length} is too short for windows of {span(size, gap)}.")
    return np.where(inside, places, np.take_along_axis(places, inside.argmax(1)[:, None], 1))


def _max_pool(
    rank: int,
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    x, sizes = images(input, rank), per_axis(kernel_size, rank, "kernel_size")
    window, margins = _layout(x, sizes, stride, padding, dilation, ceil_mode)
    if not return_indices:
        return max_pool_p(padded(x, margins, value=-np.inf), window=window)
    places = [_window_places(*layout) for layout in zip(x.shape[-rank:], window, margins)]
    return peaks_at(x, list(map(constant, places)))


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
    x, sizes = images(input, rank), per_axis(kernel_size, rank, "kernel_size")
    window, margins = _layout(x, sizes, stride, padding, 1, ceil_mode)
    sums = sum_pool_p(padded(wide(x), margins), window=window)
    if divisor_override is not None:
        if divisor_override == 0:
            raise ValueError("divisor_override cannot be 0.")
        return as_tensor(sums / divisor_override, x.dtype)
    if not ceil_mode and (count_include_pad or not any(amount for amount, _ in margins)):
        return as_tensor(sums / math.prod(sizes), x.dtype)
    if any(isinstance(size, Unknown) for size in x.shape[-rank:]):
        return as_tensor(sums, x.dtype)  # dividing changes no shape
    counts = []
    for axis, (size, step, _), (amount, _) in zip(range(-rank, 0), window, margins):
        starts, edge = np.arange(sums.shape[axis]) * step - amount, amount * count_include_pad
        counts.append(np.minimum(starts + size, x.shape[axis] + edge) - np.maximum(starts, -edge))
    count = functools.reduce(np.multiply.outer, counts)
    divisor = int(count.max()) if np.ptp(count) == 0 else constant(count.astype(sums.dtype))
    return as_tensor(sums / divisor, x.dtype)


@dispatched
def max_pool1d(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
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
) -> Any:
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
) -> Any:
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
    return bin_means(images(input, 1), 1, output_size)


@dispatched
def adaptive_avg_pool2d(input: Any, output_size: OutputSize) -> Tensor:
    """Means over the last two axes, in as many bins as `output_size` says."""
    return bin_means(images(input, 2), 2, output_size)


@dispatched
def adaptive_avg_pool3d(input: Any, output_size: OutputSize) -> Tensor:
    """Means over the last three axes, in as many bins as `output_size` says."""
    return bin_means(images(input, 3), 3, output_size)


@dispatched
def adaptive_max_pool1d(input: Any, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Maxima over the last axis, in as many bins as `output_size` says."""
    return bin_maxima(images(input, 1), 1, output_size, return_indices)


@dispatched
def adaptive_max_pool2d(input: Any, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Maxima over the last two axes, in as many bins as `output_size` says."""
    return bin_maxima(images(input, 2), 2, output_size, return_indices)


@dispatched
def adaptive_max_pool3d(input: Any, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Maxima over the last three axes, in as many bins as `output_size` says."""
    return bin_maxima(images(input, 3), 3, output_size, return_indices)


def _power_pool(
    rank: int, input: Any, p: float, size: Sizes, stride: Any, ceil_mode: bool
) -> Tensor:
    x = images(input, rank)
    if p == 0:
        raise ValueError("norm_type cannot be 0.")
    if math.isinf(p):
        sign = 1 if p > 0 else -1
        return sign * _max_pool(rank, sign * ops.abs(x), size, stride, 0, 1, ceil_mode, False)
    means = _avg_pool(rank, wide(x) ** p, size, stride, 0, ceil_mode, True)
    sums = ops.where(means == 0, 0, means) * math.prod(per_axis(size, rank, "kernel_size"))
    return as_tensor(sums ** (1 / p), x.dtype)


@dispatched
def lp_pool1d(
    input: Any,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` for each window over the last axis."""
    return _power_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


@dispatched
def lp_pool2d(
    input: Any,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` for each window over the last two axes."""
    return _power_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


@dispatched
def lp_pool3d(
    input: Any,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` for each window over the last three axes."""
    return _power_pool(3, input, norm_type, kernel_size, stride, ceil_mode)
