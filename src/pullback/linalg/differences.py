"""Divided differences of a function at the eigenvalues, accurate however close those are.

A quotient of differences cancels at a small gap. There it is replaced by the mean of the
derivative that it stands for, from samples at the ends and the midpoints. How small is small
depends on the function, so the mean is used wherever it agrees with the quotient to its rounding.
"""

from typing import Any, NamedTuple

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.identity import overwrite_p


class Samples(NamedTuple):
    """Matrices with an element for each pair of eigenvalues, which are in ascending order."""

    gaps: Tensor
    sizes: Tensor  # the larger magnitude
    first: Tensor  # the first divided difference
    noise: Tensor  # how far rounding may have moved that
    curvatures: Tensor  # the second derivative at the midpoint


def _ends(table: Tensor) -> tuple[Tensor, Tensor]:
    """What was sampled at each pair's own two eigenvalues."""
    own = ops.diagonal(table, 0, -2, -1)
    return own[..., None], own[..., None, :]


def _is_straight(left: Tensor, middle: Tensor, right: Tensor) -> Tensor:
    tolerance = float(np.finfo(middle.dtype).eps) ** 0.5
    return abs(left - 2 * middle + right) < tolerance * (abs(left) + abs(middle) + abs(right))


def _agrees(misfit: Tensor, noise: Tensor, slope: Tensor, is_straight: Tensor) -> Tensor:
    """Whether the mean accounts for the rise.

    A formula such as `exp(w) - 1` rounds more than its value shows. So where the derivative is
    plainly smooth, the rounding of terms of size 1 is allowed for too.
    """
    hidden = 64 * (noise + float(np.finfo(noise.dtype).eps) * (1 + abs(slope)))
    return ops.isfinite(misfit) & ((misfit <= noise) | (is_straight & (misfit <= hidden)))


def first_differences(w: Tensor, values: Tensor, slopes: Tensor, curvatures: Tensor) -> Samples:
    """From the function at the eigenvalues `w`, and its two derivatives at their midpoints."""
    rows, columns = w[..., None], w[..., None, :]
    gaps, sizes = rows - columns, ops.maximum(abs(rows), abs(columns))
    rise, (left, right) = values[..., None] - values[..., None, :], _ends(slopes)
    mean = (left + right + 4 * slopes) / 6  # Simpson's rule
    heights = abs(values[..., None]) + abs(values[..., None, :])
    eps = float(np.finfo(w.dtype).eps)
    # Inside the function `w` is rounded too, but at an infinite slope that says nothing.
    noise = 4 * eps * (heights + ops.nan_to_num(sizes * abs(slopes), nan=0, posinf=0))
    is_straight = _is_straight(left, slopes, right)
    is_near = (gaps == 0) | _agrees(abs(rise - mean * gaps), noise, mean, is_straight)
    # The two may agree by chance, as for `w ** p` at p = 1, while their slopes in `p` do not.
    is_lost = (noise >= eps**0.5 * abs(rise)) & (abs(gaps) <= eps**0.5)
    must_be_near = is_near & (is_lost | (abs(gaps) <= eps ** (1 / 3) * sizes))
    quotient = rise / gaps
    first = overwrite_p(ops.where(must_be_near, mean, quotient), ops.where(is_near, mean, quotient))
    # Where Simpson's rule is just good enough, its error is that of the quotient.
    error = ops.minimum(noise / abs(gaps), eps**0.75 * abs(first))
    noise = ops.where(gaps == 0, 0, ops.where(is_near, error, noise / abs(gaps)))
    return Samples(gaps, sizes, first, noise + 4 * eps * abs(first), curvatures)


def second_differences(samples: Samples) -> Tensor:
    """An element for each three eigenvalues, along the last three axes."""
    index = iota(samples.gaps.shape[-1])
    i, k, j = index[:, None, None], index[:, None], index
    low, high = ops.minimum(ops.minimum(i, k), j), ops.maximum(ops.maximum(i, k), j)
    between = i + k + j - low - high

    def sides(table: Any) -> tuple[Tensor, Tensor]:
        return table[..., between, low], table[..., high, between]

    curvatures, gaps = samples.curvatures, samples.gaps[..., high, low]
    (below, above), across = sides(samples.first), curvatures[..., high, low]
    # It is half the mean of the second derivative over a triangle, here by its edges' midpoints.
    mean = (ops.add(*sides(curvatures)) + across) / 6
    rounding = 4 * float(np.finfo(gaps.dtype).eps) * samples.sizes[..., high, low] * abs(across)
    noise = ops.add(*sides(samples.noise)) + rounding
    left, right = _ends(curvatures)
    is_straight = _is_straight(left, curvatures, right)[..., high, low]
    misfit = ops.where(ops.isfinite(noise), abs(above - below - mean * gaps), np.inf)
    is_near = (gaps == 0) | _agrees(misfit, noise, mean, is_straight)
    return ops.where(is_near, mean, (above - below) / gaps)
