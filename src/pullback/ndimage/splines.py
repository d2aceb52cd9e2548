"""B-splines on the integers, and the ways to continue an axis beyond its ends."""

import math
from typing import Any

import numpy as np

from pullback import fft, ops
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import iota


def weights(t: Any, order: int) -> list[Any]:
    """The `order + 1` B-splines that are not 0 at the fraction `t` of an interval, by de Boor."""
    found: list[Any] = [1]
    for degree in range(1, order + 1):
        rising = [0, *((t + (degree - 1 - j)) * w for j, w in enumerate(found))]
        falling = [*((j + 1 - t) * w for j, w in enumerate(found)), 0]
        found = [(a + b) / degree for a, b in zip(rising, falling)]
    return found


def period(size: int, border: str) -> int:
    """After how many places an axis that is continued in this way repeats."""
    return {"mirror": max(2 * size - 2, 1), "reflect": 2 * size, "wrap": size}[border]


def folded(index: Tensor, size: int, border: str) -> Tensor:
    """The place inside the axis that each integer stands for."""
    if border == "edge":
        return ops.clip(index, 0, size - 1)
    index = index % period(size, border)
    return ops.where(index < size, index, period(size, border) - (border == "reflect") - index)


def coefficients(image: Tensor, order: int, border: str) -> Tensor:
    """The weights of the B-splines whose sum passes through the image.

    A continued axis is periodic, so sampling the splines is a product in Fourier space.
    """
    shift = (order - 1) / 2
    taps = weights(shift % 1, order)
    for axis, size in enumerate(image.shape):
        length = period(size, border)
        angles = iota(length // 2 + 1, np.float64) * (2 * math.pi / length)
        gain = sum(tap * ops.cos(angles * (j - math.ceil(shift))) for j, tap in enumerate(taps))
        lines = ops.moveaxis(image, axis, -1)[..., folded(iota(length), size, border)]
        lines = fft.irfft(fft.rfft(lines) / as_tensor(gain, image.dtype), length)
        image = ops.moveaxis(lines[..., :size], -1, axis)
    return image
