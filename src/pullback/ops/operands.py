"""Turning what users pass into the operands that an op needs."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor, as_tensor


def known(x: Any, what: str) -> np.ndarray:
    """The numbers of an argument that decides a shape, and so cannot come from a capture."""
    if isinstance(x, Tensor):
        return x._numbers(what, "The shape of the result depends on them.")
    return np.asarray(x)


def operand(x: Any) -> Any:
    """A tensor, unless `x` is a Python number, which must stay one so that it widens nothing."""
    return x if x.__class__ in (bool, int, float, complex) else as_tensor(x)


def accumulating(x: Any, dtype: DTypeLike | None) -> Tensor:
    """`x` in the dtype that NumPy sums it in."""
    x = as_tensor(x, dtype)
    if dtype is None and x.dtype.kind in "biu":
        return as_tensor(x, np.uint64 if x.dtype.kind == "u" else np.int64)
    return x


def inexact(x: Any) -> Tensor:
    """`x` as a tensor, with integers and booleans turned into float64."""
    x = as_tensor(x)
    return x if kind_of(x.dtype) in "fc" else as_tensor(x, np.float64)


def promoted(arrays: Any, dtype: DTypeLike | None = None) -> list[Tensor]:
    """The arrays as tensors of one dtype."""
    parts = [as_tensor(part) for part in arrays]
    if not parts:
        raise ValueError("At least one array is needed.")
    dtype = np.result_type(*{part.dtype for part in parts}) if dtype is None else dtype
    return [as_tensor(part, dtype) for part in parts]
