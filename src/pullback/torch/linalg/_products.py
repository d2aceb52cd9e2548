"""Products, powers and norms."""

from typing import Any

from pullback import linalg, ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import as_ints, normalize_axes
from pullback.torch import _functions
from pullback.torch._functions import matmul
from pullback.torch._functions.arguments import axes_of, is_exact
from pullback.torch._promotion import LONG, cast, promoted, real_of
from pullback.torch._spelling import spelling
from pullback.torch._types import numpy_dtype
from pullback.torch.linalg._operands import fallible, inexact, stack

__all__ = [
    "cond", "cross", "diagonal", "matmul", "matrix_exp", "matrix_norm", "matrix_power", "multi_dot",
    "norm", "vander", "vecdot", "vector_norm",
]  # fmt: skip


@spelling
def cross(input: Any, other: Any, *, dim: int = -1) -> Tensor:
    """The cross product of vectors of three elements."""
    if input.ndim != other.ndim:
        raise ShapeError(
            f"linalg.cross needs equally many axes in {input.shape} and {other.shape}."
        )
    return linalg.cross(input, other, axis=dim)


@spelling
def diagonal(A: Any, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal of each matrix."""
    return _functions.diagonal(A, offset, dim1, dim2)


@spelling
def matrix_exp(input: Any) -> Tensor:
    """The matrix exponential."""
    return cast(linalg.expm(stack(input, "matrix_exp")), input.dtype)


@fallible
def matrix_power(input: Any, n: int) -> Tensor:
    """The product of `n` copies of a matrix, or of `-n` copies of its inverse."""
    return linalg.matrix_power(input if n >= 0 else inexact(input, "matrix_power"), n)


@spelling
def multi_dot(tensors: Any) -> Tensor:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
    if any(x.ndim not in (1, 2) for x in tensors):
        raise ShapeError(f"linalg.multi_dot needs matrices, not {[x.shape for x in tensors]}.")
    return linalg.multi_dot(tensors)


@spelling
def vander(x: Any, *, N: int | None = None) -> Tensor:
    """The powers 0 to `N - 1` of each element, along a new last axis."""
    x = ops.atleast_1d(cast(x, LONG) if is_exact(x) else x)
    if (count := x.shape[-1] if N is None else N) < 2:
        raise ValueError(f"linalg.vander needs an N of at least 2, not {count}.")
    repeated = ops.broadcast_to(x[..., None], (*x.shape, count - 1))
    return ops.cumulative_prod(repeated, axis=-1, include_initial=True)


@spelling
def vecdot(x: Any, y: Any, *, dim: int = -1) -> Tensor:
    """The sum of `conj(x) * y` along an axis."""
    x, y = promoted(inexact(x, "vecdot"), y)
    products = ops.conj(x) * y
    return ops.sum(products, axes_of(products, dim))


def _measured(input: Any, dtype: Any, name: str) -> Tensor:
    return cast(inexact(input, name), numpy_dtype(dtype))


@spelling
def vector_norm(
    x: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over these axes, or over all."""
    x = _measured(x, dtype, "vector_norm")
    wide = as_tensor(x, ops.promote_types(x.dtype, "float32"))
    return cast(
        linalg.vector_norm(wide, axis=axes_of(x, dim), keepdims=keepdim, ord=ord), real_of(x.dtype)
    )


@spelling
def matrix_norm(
    input: Any, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """A norm of the matrices in two axes: "fro", "nuc", or one of ±1, ±2 and ±inf."""
    x = _measured(input, dtype, "matrix_norm")
    if len(axes := normalize_axes(dim, x.ndim)) != 2:
        raise ShapeError(f"A matrix norm needs two axes, not {dim} of {x.shape}.")
    return cast(linalg.norm(x, ord, axes, keepdim), real_of(x.dtype))


@spelling
def norm(
    input: Any, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """`vector_norm` over one axis, or `matrix_norm` over two. By default, the 2-norm of all."""
    count = input.ndim if dim is None else len(as_ints(dim))
    if count not in (1, 2) and not (ord is None and dim is None):
        raise ShapeError(f"linalg.norm works over one or two axes, not {count}. Write vector_norm.")
    if ord is None or (count == 1 and not isinstance(ord, str)):
        return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)
    return matrix_norm(input, ord, (0, 1) if dim is None else dim, keepdim, dtype=dtype)


@spelling
def cond(input: Any, p: Any = None) -> Tensor:
    """The condition number in the matrix norm `p`, by default 2."""
    a = stack(input, "cond")
    return linalg.cond(a, p) if a.size else ops.zeros(a.shape[:-2], real_of(a.dtype))
