"""Products of matrices and tensors, and distances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor
from pullback.torch._functions.arguments import is_exact, named, need_axes, scaled
from pullback.torch._functions.reductions import norm
from pullback.torch._promotion import cast, operand, promoted
from pullback.torch._spelling import spelling

__all__ = [
    "addbmm", "addmm", "addmv", "addr", "baddbmm", "bmm", "cdist", "cross", "dot", "einsum", "ger",
    "inner", "kron", "matmul", "mm", "mv", "outer", "pdist", "tensordot", "vdot",
]  # fmt: skip


def _product(op: Callable[..., Tensor], *operands: Any) -> Tensor:
    tensors = promoted(*operands)
    return op(*tensors)


@spelling
def matmul(input: Any, other: Any) -> Tensor:
    """The matrix product, which takes vectors too and broadcasts batches."""
    return _product(ops.matmul, input, other)


@spelling
def mm(input: Any, mat2: Any) -> Tensor:
    """The product of two matrices."""
    need_axes("mm", (input, 2), (mat2, 2))
    return _product(ops.matmul, input, mat2)


@spelling
def bmm(input: Any, mat2: Any) -> Tensor:
    """The products of two batches of matrices."""
    need_axes("bmm", (input, 3), (mat2, 3))
    return _product(ops.matmul, input, mat2)


@spelling
def mv(input: Any, vec: Any) -> Tensor:
    """The product of a matrix and a vector."""
    need_axes("mv", (input, 2), (vec, 1))
    return _product(ops.matmul, input, vec)


@spelling
def dot(input: Any, tensor: Any) -> Tensor:
    """The inner product of two vectors."""
    need_axes("dot", (input, 1), (tensor, 1))
    return _product(ops.matmul, input, tensor)


@spelling
def vdot(input: Any, other: Any) -> Tensor:
    """`dot`, with the first vector conjugated."""
    return dot(ops.conj(input), other)


@spelling
def outer(input: Any, vec2: Any) -> Tensor:
    """The outer product of two vectors."""
    need_axes("outer", (input, 1), (vec2, 1))
    return _product(ops.multiply, input[:, None], vec2)


ger = outer
inner = named("inner", lambda input, other: _product(ops.inner, input, other))
kron = named("kron", lambda input, other: _product(ops.kron, input, other))


@spelling
def tensordot(a: Any, b: Any, dims: Any = 2) -> Tensor:
    """The sum of products over the last axes of `a` and the first of `b`, or over those listed."""
    dims = dims.tolist() if isinstance(dims, Tensor) else dims
    a, b = promoted(a, b)
    return ops.tensordot(a, b, dims)


@spelling
def cross(input: Any, other: Any, dim: int | None = None) -> Tensor:
    """The cross product along `dim`, or along the first axis of size 3."""
    if dim is None and 3 not in input.shape:
        raise ShapeError(f"cross needs an axis of size 3, and {input.shape} has none.")
    return ops.cross(*promoted(input, other), axis=input.shape.index(3) if dim is None else dim)


@spelling
def einsum(*args: Any) -> Tensor:
    """A sum of products, by an equation such as "bij,bjk->bik" or by lists of axes."""
    if not isinstance(args[0], str):
        return ops.einsum(*args)
    equation, *operands = args
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = operands[0]
    operands, equation = promoted(*operands, numbers=False), "".join(equation.split())
    given, arrow, wanted = equation.partition("->")
    if arrow and "..." in given and "..." not in wanted:  # PyTorch sums over those axes
        result = ops.einsum(f"{given}->...{wanted}", *operands)
        return cast(ops.sum(result, tuple(range(result.ndim - len(wanted)))), result.dtype)
    return ops.einsum(equation, *operands)


def _added(input: Any, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """`beta * input + alpha * product`. With `beta=0`, a NaN in `input` does not count."""
    x, product = promoted(input, product)
    beta, alpha = (cast(k, x.dtype) if is_exact(x) else operand(k) for k in (beta, alpha))
    x = ops.broadcast_to(x, product.shape)
    if not is_exact(x) and beta == 0:
        x = ops.where(False, x, 0)
    return scaled(x, beta) + scaled(product, alpha)


@spelling
def addmm(input: Any, mat1: Any, mat2: Any, *older: Any, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`. Older programs write `x.addmm_(1, -2, a, b)`."""
    if older:
        if len(older) != 2 or not isinstance(input, Tensor):
            raise TypeError("addmm takes beta and alpha by keyword.")
        beta, alpha, (mat1, mat2) = mat1, mat2, older
    return _added(input, mm(mat1, mat2), beta, alpha)


@spelling
def addmv(input: Any, mat: Any, vec: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * mv(mat, vec)`."""
    return _added(input, mv(mat, vec), beta, alpha)


@spelling
def addr(input: Any, vec1: Any, vec2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`."""
    return _added(input, outer(vec1, vec2), beta, alpha)


@spelling
def baddbmm(input: Any, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`."""
    return _added(input, bmm(batch1, batch2), beta, alpha)


@spelling
def addbmm(input: Any, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`."""
    return _added(input, einsum("bij,bjk->ik", batch1, batch2), beta, alpha)


@spelling
def cdist(x1: Any, x2: Any, p: float = 2.0, compute_mode: str = "") -> Tensor:
    """The `p`-norm of the difference of each pair of rows. It always takes the differences."""
    return norm(_product(ops.subtract, x1[..., :, None, :], x2[..., None, :, :]), p, -1)


@spelling
def pdist(input: Any, p: float = 2.0) -> Tensor:
    """The distance of each row to each later one."""
    first, second = np.triu_indices(input.shape[0], 1)
    return norm(input[first] - input[second], p, -1)
