"""Dropout."""

import math
from typing import Any

import numpy as np

from pullback import ops, random
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import check_probability, floating
from pullback.nn.functional.activations import deliver

_SELU_FLOOR = -1.7580993408473766  # its limit at minus infinity


def _kept(x: Tensor, p: float, shared_axes: int) -> Tensor:
    shape = (*x.shape[: x.ndim - shared_axes], *(1,) * shared_axes)
    return ops.astype(random.random(shape, dtype=np.float32) >= p, x.dtype)


def _drop(input: Any, p: float, training: bool, inplace: bool, shared_axes: int) -> Tensor:
    """Dropout with one draw for all of the last `shared_axes` axes."""
    if check_probability("The dropout probability", p) == 0 or not training:
        return as_tensor(input)
    x = floating(input)
    kept = _kept(x, p, shared_axes)
    return deliver(x * (kept * (1 / (1 - p)) if p < 1 else kept), input, inplace)


@dispatched
def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and scales the others to keep the mean."""
    return _drop(input, p, training, inplace, 0)


@dispatched
def dropout1d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of (batch, channels, length) or (channels, length)."""
    if (x := as_tensor(input)).ndim not in (2, 3):
        raise ShapeError(f"dropout1d needs (batch, channels, length), not {x.shape}.")
    return _drop(x, p, training, inplace, 1)


@dispatched
def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of (batch, channels, height, width)."""
    if (x := as_tensor(input)).ndim < 2:
        raise ShapeError(f"dropout2d needs (batch, channels, height, width), not {x.shape}.")
    return _drop(x, p, training, inplace, x.ndim - 2)


@dispatched
def dropout3d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of (batch, channels, depth, height, width). The batch may lack."""
    if (x := as_tensor(input)).ndim < 1:
        raise ShapeError("dropout3d needs (batch, channels, depth, height, width), not ().")
    return _drop(x, p, training, inplace, 3 if x.ndim == 5 else x.ndim - 1)


def _saturate(input: Any, p: float, training: bool, inplace: bool, shared_axes: int) -> Tensor:
    """Sets what is dropped to SELU's floor, and then restores mean 0 and variance 1."""
    if check_probability("The dropout probability", p) in (0, 1) or not training:
        return _drop(input, p, training, inplace, shared_axes)
    x = floating(input)
    kept, scale = _kept(x, p, shared_axes), 1 / math.sqrt((1 - p) * (1 + p * _SELU_FLOOR**2))
    return deliver(scale * (x * kept + _SELU_FLOOR * (1 - p - kept)), input, inplace)


@dispatched
def alpha_dropout(
    input: Any, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout that keeps mean 0 and variance 1, for networks of `selu`."""
    return _saturate(input, p, training, inplace, 0)


@dispatched
def feature_alpha_dropout(
    input: Any, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels of (batch, channels, ...)."""
    if (x := as_tensor(input)).ndim < 2 and training:
        raise ShapeError(f"feature_alpha_dropout needs (batch, channels, ...), not {x.shape}.")
    return _saturate(x, p, training, inplace, x.ndim - 2)
