"""Dropout."""

from typing import Any

import numpy as np

from pullback import ops, random
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import check_probability, floating
from pullback.nn.functional.activations import deliver


def _drop(input: Any, p: float, training: bool, inplace: bool, shared_axes: int) -> Tensor:
    """Dropout with one draw for all of the last `shared_axes` axes."""
    if check_probability("The dropout probability", p) == 0 or not training:
        return as_tensor(input)
    x = floating(input)
    shape = (*x.shape[: x.ndim - shared_axes], *(1,) * shared_axes)
    kept = ops.astype(random.random(shape, dtype=np.float32) >= p, x.dtype)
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
