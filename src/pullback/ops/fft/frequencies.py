"""The frequencies that belong to a transform's elements, and their order."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, normalize_axes
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.identity import copy
from pullback.ops.index.repeating import roll
from pullback.ops.registry import public

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


def _frequencies(cycles: Tensor, n: int, d: Any, dtype: DTypeLike | None) -> Tensor:
    if operator.index(n) < 1:
        raise ValueError(f"A window holds at least one point, not {n}.")
    return as_tensor(as_tensor(cycles, np.float64) / (n * d), dtype)


@public
def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """The frequency of each element of `fft`, for `n` points that are `d` apart."""
    k = iota(max(n, 0))
    return _frequencies(where(2 * k < n, k, k - n), n, d, dtype)


@public
def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """The frequency of each element of `rfft`, for `n` points that are `d` apart."""
    return _frequencies(iota(max(n, 0) // 2 + 1), n, d, dtype)


def _shifted(x: Any, axes: Axes, direction: int) -> Tensor:
    x = as_tensor(x)
    axes = normalize_axes(axes, x.ndim)
    return roll(x, [direction * (x.shape[i] // 2) for i in axes], axes) if axes else copy(x)


@public
def fftshift(x: Any, axes: Axes = None) -> Tensor:
    """Moves frequency 0 to the middle of these axes, or of all."""
    return _shifted(x, axes, 1)


@public
def ifftshift(x: Any, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
