"""Making arrays from nothing."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.dispatch import FUNCTIONS
from pullback.core.ir import Shape, Spec
from pullback.core.primitive import PYTHON_SCALARS, Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import ShapeLike, as_ints
from pullback.ops.dtypes import check_device
from pullback.ops.elementwise.identity import as_array, copy
from pullback.ops.registry import public
from pullback.ops.rules import full_p
from pullback.ops.shape.reshaping import broadcast_to

__all__ = ["empty", "empty_like", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like"]

iota_p = Primitive(
    "iota",
    lambda size, dtype: np.arange(size, dtype=dtype),
    spec=lambda size, dtype: Spec((size,), dtype),
    lowering="iota",
    cost=0,
    can_raise=False,
)


def iota(size: int, dtype: DTypeLike = np.int64) -> Tensor:
    """0, 1, ..., size - 1. Compiled code computes it and stores nothing."""
    return iota_p(size=size, dtype=np.dtype(dtype))


def _loose_sizes(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Lets a constructor take `zeros(2, 3)`, which NumPy would refuse, for `zeros((2, 3))`."""

    @functools.wraps(function)
    def constructor(*args: Any, **kwargs: Any) -> Tensor:
        is_loose = len(args) > 1 and isinstance(args[1], numbers.Integral)
        return function(args, **kwargs) if is_loose else function(*args, **kwargs)

    return constructor


def _checked(shape: ShapeLike) -> Shape:
    sizes = as_ints(shape)
    if any(size < 0 for size in sizes):
        raise ValueError(f"A shape cannot have a negative size: {sizes}.")
    return sizes


@public
def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Tensor:
    """An array filled with one value, which may be a tensor."""
    check_device(device)
    if type(fill_value) not in PYTHON_SCALARS:
        return copy(broadcast_to(as_tensor(fill_value, dtype), _checked(shape)))
    value = np.array(fill_value, dtype)
    return as_array(full_p(shape=_checked(shape), dtype=value.dtype, value=value.item()))


@public
@_loose_sizes
def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: Any = None, like: Any = None
) -> Tensor:
    """An array of zeros, float64 by default."""
    return full(shape, 0.0, dtype, device=device)


@public
@_loose_sizes
def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: Any = None, like: Any = None
) -> Tensor:
    """An array of ones, float64 by default."""
    return full(shape, 1.0, dtype, device=device)


@public
def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    device: Any = None,
) -> Tensor:
    """An array with the shape and dtype of `x`, filled with one value."""
    check_device(device)
    x = x if hasattr(x, "dtype") else as_tensor(x)
    return full(
        x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )


@public
def zeros_like(
    x: Any, /, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None, device: Any = None
) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    return full_like(x, 0, dtype, shape=shape, device=device)


# A value cannot be left unset, so "empty" arrays hold zeros.
empty = FUNCTIONS["empty"] = zeros
empty_like = FUNCTIONS["empty_like"] = zeros_like


@public
def ones_like(
    x: Any, /, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None, device: Any = None
) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    return full_like(x, 1, dtype, shape=shape, device=device)
