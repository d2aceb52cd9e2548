"""Checking and normalizing the arguments that layers have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.halves import is_half, kind_of
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import as_ints

Sizes = int | Sequence[int]


def floating(x: Any) -> Tensor:
    """`x` as a tensor of real floats. Integers become float64."""
    x = as_tensor(x)
    if x.dtype.kind == "c":
        raise TypeError(f"This function takes real numbers, not {x.dtype}.")
    return x if kind_of(x.dtype) == "f" else as_tensor(x, np.float64)


def wide(x: Any) -> Tensor:
    """`x` as a tensor, in float32 if it is half-size: its squares and sums then do not overflow."""
    x = as_tensor(x)
    return as_tensor(x, np.float32) if is_half(x.dtype) else x


def cast_like(x: Any, weight: Tensor | None) -> Tensor:
    """A layer's input, in the dtype of its weight."""
    if type(x) is tuple and x and isinstance(x[0], Tensor) and x[0].ndim:
        raise TypeError(
            "A layer takes one tensor, not a tuple of them. Recurrent and attention layers return "
            "a pair: write output, _ = layer(x)."
        )
    x = as_tensor(x)
    if weight is None:
        return floating(x)
    if x.dtype.kind == "c" and weight.dtype.kind != "c":
        raise TypeError(f"A layer with {weight.dtype} weights cannot take {x.dtype} input.")
    is_left = mode.casting is not None and is_half(x.dtype)  # autocast has its own rules
    return x if is_left else as_tensor(x, weight.dtype)


def indices(x: Any, what: str) -> Tensor:
    """`x` as int64, provided that it holds integers."""
    x = as_tensor(x)
    if x.dtype.kind not in "iu":
        raise TypeError(f"{what} must be integers, not {x.dtype}. Write .astype(int).")
    return as_tensor(x, np.int64)


def per_axis(value: Sizes, count: int, name: str, least: int = 1) -> tuple[int, ...]:
    """One integer for each of `count` axes."""
    sizes = as_ints(value)
    if len(sizes) not in (1, count) or min(sizes) < least:
        raise ValueError(f"{name} must be 1 or {count} integers of at least {least}, not {value}.")
    return sizes * (count // len(sizes))


def check_shape(x: Tensor, shape: tuple[int, ...], what: str) -> Tensor:
    """`x`, provided that it has this shape."""
    if x.shape != shape:
        raise ShapeError(f"{what} must have shape {shape}, not {x.shape}.")
    return x


def check_choice(name: str, value: Any, *choices: Any) -> Any:
    """`value`, provided that it is one of the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_probability(name: str, p: float) -> float:
    """`p`, provided that it lies in [0, 1]."""
    if not 0 <= p <= 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {p}.")
    return p


def refuse(where: str, **options: Any) -> None:
    """Raises if any of these options of PyTorch's, which Pullback lacks, is switched on."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{where} does not support {name}={value!r}.")


def parameter_dtype(device: Any, dtype: Any) -> np.dtype:
    """The dtype that a layer's `device=` and `dtype=` ask for."""
    if device is not None and str(device) != "cpu":
        raise ValueError(f"Pullback runs on the device 'cpu', not {device!r}.")
    dtype = np.dtype(np.float32 if dtype is None else dtype)
    if kind_of(dtype) not in "fc":
        raise TypeError(f"Parameters have a floating dtype, not {dtype}.")
    return dtype
