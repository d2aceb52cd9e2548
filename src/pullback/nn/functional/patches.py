"""Rearranging images: to patches and back, and between channels and pixels."""

import math
from typing import Any

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.ir import Shape
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import Sizes, per_axis
from pullback.nn.functional.convolution import make_window, span
from pullback.nn.functional.resizing import padded
from pullback.ops.shape.slices import overlap_add_p, windows_p


def _rearranged(x: Tensor, kept: int, parts: Shape, order: Shape, joined: Shape) -> Tensor:
    """Splits the axes after the first `kept` into parts, and joins those in another order."""
    lead = x.shape[:kept]
    moved = ops.transpose(x.reshape((*lead, *parts)), (*range(kept), *(kept + i for i in order)))
    return ops.copy(moved.reshape((*lead, *joined)))


@dispatched
def unfold(
    input: Any, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The sliding patches of (batch, channels, height, width), as (batch, elements, patches)."""
    x = as_tensor(input)
    if x.ndim not in (3, 4):
        raise ShapeError(f"unfold needs (batch, channels, height, width), not {x.shape}.")
    window = make_window(per_axis(kernel_size, 2, "kernel_size"), stride, dilation)
    margins = [(amount, amount) for amount in per_axis(padding, 2, "padding", 0)]
    patches = windows_p(padded(x, margins), window=window)
    channels, rows, columns, height, width = parts = patches.shape[-5:]
    joined = (channels * height * width, rows * columns)
    return _rearranged(patches, x.ndim - 3, parts, (0, 3, 4, 1, 2), joined)


@dispatched
def fold(
    input: Any,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Adds up patches where `unfold` would take them from an image of `output_size`."""
    x, sizes = as_tensor(input), per_axis(kernel_size, 2, "kernel_size")
    window, amounts = make_window(sizes, stride, dilation), per_axis(padding, 2, "padding", 0)
    whole = [n + 2 * amount for n, amount in zip(per_axis(output_size, 2, "output_size"), amounts)]
    counts = [(n - span(size, gap)) // step + 1 for n, (size, step, gap) in zip(whole, window)]
    fits = x.ndim in (2, 3) and min(counts) > 0 and x.shape[-1] == math.prod(counts)
    if not fits or x.shape[-2] % math.prod(sizes):
        raise ShapeError(
            f"For an image of {output_size}, fold needs (batch, channels * {math.prod(sizes)}, "
            f"{counts[0]} * {counts[1]}), not {x.shape}."
        )
    channels = x.shape[-2] // math.prod(sizes)
    parts, joined = (channels, *sizes, *counts), (channels, *counts, *sizes)
    patches = _rearranged(x, x.ndim - 2, parts, (0, 3, 4, 1, 2), joined)
    image = overlap_add_p(patches, window=window, shape=(*x.shape[:-2], channels, *whole))
    return padded(image, [(-amount, -amount) for amount in amounts])


@dispatched
def pixel_shuffle(input: Any, upscale_factor: int) -> Tensor:
    """From (..., channels * r², height, width) to (..., channels, height * r, width * r)."""
    x, r = as_tensor(input), upscale_factor
    if x.ndim < 3 or r < 1 or x.shape[-3] % (r * r):
        raise ShapeError(f"The channels of {x.shape} do not split into squares of side {r}.")
    channels, (height, width) = x.shape[-3] // (r * r), x.shape[-2:]
    parts, joined = (channels, r, r, height, width), (channels, height * r, width * r)
    return _rearranged(x, x.ndim - 3, parts, (0, 3, 1, 4, 2), joined)


@dispatched
def pixel_unshuffle(input: Any, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    x, r = as_tensor(input), downscale_factor
    if x.ndim < 3 or r < 1 or x.shape[-2] % r or x.shape[-1] % r:
        raise ShapeError(f"The images of {x.shape} do not split into squares of side {r}.")
    channels, height, width = x.shape[-3], x.shape[-2] // r, x.shape[-1] // r
    parts, joined = (channels, height, r, width, r), (channels * r * r, height, width)
    return _rearranged(x, x.ndim - 3, parts, (0, 2, 4, 1, 3), joined)


@dispatched
def channel_shuffle(input: Any, groups: int) -> Tensor:
    """Interleaves groups of the channels of (batch, channels, ...)."""
    x = as_tensor(input)
    if x.ndim < 3 or groups < 1 or x.shape[1] % groups:
        raise ShapeError(f"The channels of {x.shape} do not split into {groups} groups.")
    parts = (groups, x.shape[1] // groups, math.prod(x.shape[2:]))
    return _rearranged(x, 1, parts, (1, 0, 2), x.shape[1:])
