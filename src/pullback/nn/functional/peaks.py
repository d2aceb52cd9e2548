"""Max pooling that says where each maximum was, and the unpooling that puts it back there."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback import ops, random
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import Sizes, check_shape, floating, indices, per_axis
from pullback.ops.axes import as_ints
from pullback.ops.creation.filled import iota
from pullback.ops.index.gathers import check_index_p, scatter_p

Ratios = float | Sequence[float] | None


def images(input: Any, rank: int) -> Tensor:
    """The input of a pooling over the last `rank` axes."""
    x = floating(input)
    if x.ndim not in (rank + 1, rank + 2) or 0 in x.shape[-rank:]:
        raise ShapeError(
            f"{rank}-d pooling needs (batch, channels) and {rank} more axes, not {x.shape}."
        )
    return x


def peaks_at(x: Tensor, places: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The maximum of each window, and the first place in the flattened image that holds it.

    Args:
        x: The images.
        places: For each pooled axis, the places in each window: (..., windows, window size). Any
            axes before those two broadcast with the batch and the channels.
    """
    rank, flat = len(places), 0
    lead = x.shape[:-rank]
    for axis, (own, size) in enumerate(zip(places, x.shape[-rank:])):
        spread = [n if i == axis else 1 for n in own.shape[-2:] for i in range(rank)]
        flat = flat * size + own.reshape((*own.shape[:-2], *spread))
    flat = ops.broadcast_to(flat, (*lead, *as_tensor(flat).shape[-2 * rank :]))
    counts, rows = flat.shape[-2 * rank : -rank], x.reshape((*lead, math.prod(x.shape[-rank:])))
    flat = flat.reshape((*lead, math.prod(counts), math.prod(flat.shape[-rank:])))
    candidates = ops.take_along_axis(ops.stop_gradient(rows)[..., None], flat, -2)
    best = ops.take_along_axis(flat, ops.argmax(candidates, -1, keepdims=True), -1)[..., 0]
    values, shape = ops.take_along_axis(rows, best, -1), (*lead, *counts)
    return ops.copy(values.reshape(shape)), ops.copy(best.reshape(shape))


def _fractional_pool(
    rank: int, input: Any, kernel_size: Sizes, output_size: Any, ratios: Ratios, samples: Any
) -> tuple[Tensor, Tensor]:
    x, sizes = images(input, rank), per_axis(kernel_size, rank, "kernel_size")
    lengths, lead = x.shape[-rank:], x.shape[:-rank]
    if output_size is None:
        if ratios is None:
            raise ValueError("Fractional max pooling needs an output_size or an output_ratio.")
        output_size = [int(n * r) for n, r in zip(lengths, np.broadcast_to(ratios, rank))]
    counts = per_axis(output_size, rank, "output_size")
    if any(count + size - 1 > n for count, size, n in zip(counts, sizes, lengths)):
        raise ShapeError(f"Input of shape {x.shape} has no {counts} different windows of {sizes}.")
    shape = (math.prod(lead[:-1]), lead[-1], rank)
    dtype = np.promote_types(x.dtype, np.float32)
    samples = random.random(shape, dtype) if samples is None else samples[: shape[0]]
    samples = as_tensor(samples, dtype)
    samples, places = check_shape(samples, shape, "_random_samples").reshape((*lead, rank)), []
    for axis, (count, size, n) in enumerate(zip(counts, sizes, lengths)):
        u = samples[..., 1 - axis if rank == 2 else axis, None]  # PyTorch's order of the draws
        step, turns = (n - size) / max(count - 1, 1), iota(count)
        starts = ops.trunc((as_tensor(turns, dtype) + u) * step) - ops.trunc(u * step)
        starts = ops.where(turns == count - 1, n - size, ops.astype(starts, np.int64))
        places.append(starts[..., None] + iota(size))
    return peaks_at(x, places)


@dispatched
def fractional_max_pool2d(
    input: Any,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Ratios = None,
    return_indices: bool = False,
    _random_samples: Any = None,
) -> Any:
    """Maxima over the last two axes, of windows at randomly rounded, even distances."""
    found = _fractional_pool(2, input, kernel_size, output_size, output_ratio, _random_samples)
    return found if return_indices else found[0]


@dispatched
def fractional_max_pool3d(
    input: Any,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Ratios = None,
    return_indices: bool = False,
    _random_samples: Any = None,
) -> Any:
    """Maxima over the last three axes, of windows at randomly rounded, even distances."""
    found = _fractional_pool(3, input, kernel_size, output_size, output_ratio, _random_samples)
    return found if return_indices else found[0]


def _unpool(
    rank: int, input: Any, where: Any, kernel_size: Sizes, stride: Any, padding: Sizes, size: Any
) -> Tensor:
    x, sizes = images(input, rank), per_axis(kernel_size, rank, "kernel_size")
    steps = sizes if stride is None else per_axis(stride, rank, "stride")
    layout = zip(x.shape[-rank:], steps, sizes, per_axis(padding, rank, "padding", 0))
    usual = [(n - 1) * step + width - 2 * amount for n, step, width, amount in layout]
    lengths = usual if size is None else as_ints(size)[-rank:]
    if len(lengths) != rank or any(abs(a - b) >= s for a, b, s in zip(lengths, usual, steps)):
        raise ShapeError(f"output_size must be within a stride of {usual}, unlike {size}.")
    lead, area = x.shape[:-rank], math.prod(lengths)
    where = check_shape(indices(where, "The indices"), x.shape, "The indices")
    starts = (iota(math.prod(lead)) * area).reshape((*lead, *(1,) * rank))
    places = starts + check_index_p(where, size=area, wrap=False)
    values = scatter_p(ops.zeros(math.prod(lead) * area, x.dtype), x, places)
    return ops.copy(values.reshape((*lead, *lengths)))


@dispatched
def max_unpool1d(
    input: Any,
    indices: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sizes | None = None,
) -> Tensor:
    """Zeros, with each value at the place that `max_pool1d` gave for it."""
    return _unpool(1, input, indices, kernel_size, stride, padding, output_size)


@dispatched
def max_unpool2d(
    input: Any,
    indices: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sizes | None = None,
) -> Tensor:
    """Zeros, with each value at the place that `max_pool2d` gave for it."""
    return _unpool(2, input, indices, kernel_size, stride, padding, output_size)


@dispatched
def max_unpool3d(
    input: Any,
    indices: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sizes | None = None,
) -> Tensor:
    """Zeros, with each value at the place that `max_pool3d` gave for it."""
    return _unpool(3, input, indices, kernel_size, stride, padding, output_size)
