"""Products, powers and the exponential of matrices."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
from numpy.typing import DTypeLike

from pullback.core.dispatch import FUNCTIONS
from pullback.core.errors import ShapeError
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.contract import einsums, products
from pullback.ops.contract.einsums import dot
from pullback.ops.creation.filled import zeros_like
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.identity import astype, copy, stop_gradient
from pullback.ops.index import selecting
from pullback.ops.linalg.matrices import (
    adjoint,
    matrices,
    matrix_primitive,
    on_diagonal,
)
from pullback.ops.linalg.solving import inv
from pullback.ops.reduce import reductions
from pullback.ops.registry import public
from pullback.ops.rules import same_spec
from pullback.ops.shape import arranging
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import broadcast_to

__all__ = [
    "cross", "diagonal", "expm", "matmul", "matrix_power", "matrix_transpose", "multi_dot",
    "outer", "tensordot", "trace", "vecdot",
]  # fmt: skip

matmul = FUNCTIONS["linalg.matmul"] = products.matmul
matrix_transpose = FUNCTIONS["linalg.matrix_transpose"] = arranging.matrix_transpose
tensordot = FUNCTIONS["linalg.tensordot"] = einsums.tensordot
vecdot = FUNCTIONS["linalg.vecdot"] = einsums.vecdot


@public
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The cross product of vectors of three elements."""
    a, b = as_tensor(x1), as_tensor(x2)
    if a.shape[axis] != 3 or b.shape[axis] != 3:
        raise ShapeError(f"cross needs 3 elements along axis {axis} of {a.shape} and {b.shape}.")
    return einsums.cross(a, b, axis=axis)


@public
def outer(x1: Any, x2: Any, /) -> Tensor:
    """The outer product of two vectors."""
    a, b = as_tensor(x1), as_tensor(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ShapeError(f"linalg.outer needs two vectors, not shapes {a.shape} and {b.shape}.")
    return einsums.outer(a, b)


@public
def diagonal(x: Any, /, *, offset: int = 0) -> Tensor:
    """A diagonal of each matrix in the last two axes."""
    return selecting.diagonal(x, offset, -2, -1)


@public
def trace(x: Any, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of a diagonal of each matrix in the last two axes."""
    return reductions.sum(diagonal(x, offset=offset), -1, dtype)


@public
def matrix_power(a: Any, n: int) -> Tensor:
    """The product of `n` factors `a`, or of `-n` factors `inv(a)`."""
    a, n = as_tensor(a), operator.index(n)
    size = matrices(a, "matrix_power", square=True).shape[-1]
    if n == 0:
        return astype(broadcast_to(on_diagonal(size), a.shape), a.dtype)
    result = base = inv(a) if n < 0 else copy(a)
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


@public
def multi_dot(arrays: Sequence[Any]) -> Tensor:
    """The product of matrices in the cheapest order. The first and the last may be vectors."""
    parts = [as_tensor(x) for x in arrays]
    if len(parts) < 2:
        raise ValueError("multi_dot needs at least two arrays.")
    if len(parts) == 2:
        return dot(*parts)
    if any(x.ndim != 2 for x in parts[1:-1]) or not {parts[0].ndim, parts[-1].ndim} <= {1, 2}:
        raise ShapeError(f"multi_dot needs matrices, not shapes {[x.shape for x in parts]}.")
    sizes = [parts[0].shape[0] if parts[0].ndim == 2 else 1, *(x.shape[0] for x in parts[1:])]
    sizes.append(parts[-1].shape[1] if parts[-1].ndim == 2 else 1)
    best = {(i, i + 1): (0, i) for i in range(len(parts))}  # the cost and the split of parts[i:j]
    for length in range(2, len(parts) + 1):
        for i, j in enumerate(range(length, len(parts) + 1)):
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )

    def product(i: int, j: int) -> Tensor:
        return parts[i] if j == i + 1 else product(i, best[i, j][1]) @ product(best[i, j][1], j)

    return product(0, len(parts))


def _expm_derivative(a: Any, direction: Any) -> Any:
    """The upper right block of `expm([[a, direction], [0, a]])`."""
    n = a.shape[-1]
    if n == 0:
        return direction
    # A long direction would make expm square more often than `a` needs, and lose accuracy.
    length = reductions.max(abs(stop_gradient(direction)), (-2, -1), keepdims=True)
    length = where(length > 1, length, 1)
    top = concatenate([a, direction / length], axis=-1)
    bottom = concatenate([zeros_like(a), a], axis=-1)
    return _expm_p(concatenate([top, bottom], axis=-2))[..., :n, n:] * length


_expm_p: Primitive = matrix_primitive(
    "expm",
    lambda a: np.asarray(scipy.linalg.expm(a), a.dtype) if a.size else a,
    spec=same_spec,
    vjp=lambda g, out, args, needs: (_expm_derivative(adjoint(args[0]), g),),
    jvp=lambda tangents, out, args: _expm_derivative(args[0], tangents[0]),
    routine="expm",
)


@public
def expm(A: Any) -> Tensor:
    """The matrix exponential."""
    return _expm_p(matrices(A, "expm", square=True))
