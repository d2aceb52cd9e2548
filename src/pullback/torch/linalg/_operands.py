"""What the functions of `torch.linalg` share: their operands, and their error."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.identity import overwrite_p
from pullback.ops.linalg.matrices import adjoint, matrices
from pullback.ops.reduce.refusals import refuse
from pullback.torch._spelling import spelling
from pullback.torch._types import torch_dtype


class LinAlgError(RuntimeError, np.linalg.LinAlgError):
    """A matrix does not allow what was asked. Compiled code raises NumPy's error of this name."""


def fallible(function: Callable[..., Any]) -> Callable[..., Any]:
    """The `spelling` of a function that may fail on a matrix's numbers."""

    @functools.wraps(function)
    def translated(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except ShapeError:
            raise
        except np.linalg.LinAlgError as error:
            raise LinAlgError(f"linalg.{function.__name__}: {error}") from None

    return spelling(translated)


def inexact(input: Any, name: str) -> Tensor:
    x = as_tensor(input)
    if kind_of(x.dtype) not in "fc":
        raise TypeError(
            f"linalg.{name} needs floats or complex numbers, not {torch_dtype(x.dtype)}."
        )
    return x


def stack(input: Any, name: str, *, square: bool = False) -> Tensor:
    """A matrix or a stack of them."""
    return matrices(inexact(input, name), f"linalg.{name}", square=square)


def symmetric(input: Any, name: str) -> Tensor:
    """A Hermitian matrix. One triangle is read, but in PyTorch both share the gradient equally."""
    a = stack(input, name, square=True)
    return overwrite_p((a + adjoint(a)) / 2, a)


def check_info(info: Tensor, problem: str) -> None:
    refuse(info != 0, f"The matrix is {problem}.", np.linalg.LinAlgError)
