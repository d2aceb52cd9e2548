"""Reading an image at computed places, as spatial transformers and optical flow do."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.nn.arguments import cast_like, check_choice, floating, wide
from pullback.nn.functional.filters import cubic_weights
from pullback.ops.axes import as_ints
from pullback.ops.creation.filled import iota
from pullback.ops.index.gathers import gather_p


@dispatched
def affine_grid(theta: Any, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that applies each example's affine map.

    Args:
        theta: Of shape (batch, 2, 3) for images, or (batch, 3, 4) for volumes.
        size: The shape of the result of `grid_sample`.
        align_corners: -1 and 1 are the centres of the outer pixels, and not their outer edges.
    """
    maps, shape = floating(theta), as_ints(size)
    rank = len(shape) - 2
    if rank not in (2, 3) or maps.shape != (shape[0], rank, rank + 1) or min(shape) < 1:
        raise ShapeError(
            f"affine_grid needs maps of shape (batch, 2, 3) and a size of four axes, or (batch, "
            f"3, 4) and five, not {maps.shape} and {shape}."
        )
    ticks = [np.linspace(-1, 1, n) * ((n > 1) if align_corners else 1 - 1 / n) for n in shape[2:]]
    points = np.stack([*np.meshgrid(*ticks, indexing="ij")[::-1], np.ones(shape[2:])], axis=-1)
    flat = constant(points.reshape(-1, rank + 1).astype(wide(maps).dtype))
    grid = ops.einsum("pk,nik->npi", flat, maps).reshape((shape[0], *shape[2:], rank))
    return ops.astype(grid, maps.dtype)


def _brought_inside(place: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    if padding_mode == "zeros":
        return place
    low, length = (0.0, size - 1) if align_corners else (-0.5, size)
    if padding_mode == "reflection" and length:
        distance = ops.abs(place - low)
        turns = ops.floor(distance / length)
        rest = distance - turns * length
        place = ops.where(turns % 2 == 0, rest, length - rest) + low
    return ops.where(place <= 0, 0, ops.where(place >= size - 1, size - 1, place))


def _taps(
    coordinate: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool
) -> list[tuple[Tensor, Tensor, Any]]:
    """The elements of one axis that count: the index, whether it is inside, and the weight."""
    place = (
        (coordinate + 1) / 2 * (size - 1) if align_corners else ((coordinate + 1) * size - 1) / 2
    )
    settings = (size, padding_mode, align_corners)
    if mode == "nearest":
        places, weights = [ops.rint(_brought_inside(place, *settings))], [1]
    elif mode == "bilinear":
        place = _brought_inside(place, *settings)
        below = ops.floor(ops.stop_gradient(place))
        places, weights = [below, below + 1], [1 - (place - below), place - below]
    else:
        below = ops.floor(ops.stop_gradient(place))
        places = [_brought_inside(below + i, *settings) for i in range(-1, 3)]
        weights = cubic_weights(place - below)
    inside = [(x >= 0) & (x < size) for x in places]
    index = [ops.astype(ops.where(flag, x, 0), np.int64) for flag, x in zip(inside, places)]
    return list(zip(index, inside, weights))


@dispatched
def grid_sample(
    input: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The values of images or volumes at the points of a grid.

    Args:
        input: Of shape (batch, channels, height, width), or with a depth before the height.
        grid: Of shape (batch, rows, columns, 2), or with one more axis and 3. A point is (x, y) or
            (x, y, z), where x runs along the width. The input lies between -1 and 1.
        mode: "bilinear", "nearest" or, for images, "bicubic".
        padding_mode: What lies outside: "zeros", the "border", or its "reflection".
        align_corners: -1 and 1 are the centres of the outer pixels, and not their outer edges.
    """
    x = floating(input)
    points, rank = wide(cast_like(grid, wide(x))), x.ndim - 2
    ends = (*points.shape[:1], *points.shape[-1:])
    if (
        rank not in (2, 3)
        or points.ndim != x.ndim
        or ends != (x.shape[0], rank)
        or 0 in x.shape[2:]
    ):
        raise ShapeError(
            f"grid_sample needs (batch, channels, height, width) and a grid (batch, rows, columns, "
            f"2), or both with a third axis, not {x.shape} and {points.shape}."
        )
    check_choice("mode", mode, "bilinear", "nearest", *["bicubic"][: rank == 2])
    check_choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    taps = [
        _taps(points[..., rank - 1 - axis], size, mode, padding_mode, bool(align_corners))
        for axis, size in enumerate(x.shape[2:])
    ]
    pixels = ops.moveaxis(wide(x), 1, -1)
    example = ops.broadcast_to(
        iota(x.shape[0]).reshape((x.shape[0], *(1,) * rank)), points.shape[:-1]
    )
    terms = []
    for corner in itertools.product(*taps):
        index, inside, weights = zip(*corner)
        is_inside = inside[0] & inside[1] & inside[-1]
        values = ops.where(is_inside[..., None], gather_p(pixels, example, *index), 0)
        terms.append(values * as_tensor(math.prod(weights), values.dtype)[..., None])
    return ops.astype(ops.moveaxis(sum(terms[1:], terms[0]), -1, 1), x.dtype)
