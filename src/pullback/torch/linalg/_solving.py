"""Linear systems, inverses, least squares and rank."""

from typing import Any

import numpy as np

from pullback import linalg, ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.identity import overwrite_p
from pullback.ops.linalg.matrices import adjoint as conjugate_transpose
from pullback.ops.linalg.matrices import from_lower
from pullback.torch._promotion import real_of
from pullback.torch._spelling import named_result
from pullback.torch.linalg._operands import check_info, fallible, inexact, stack

__all__ = [
    "inv", "inv_ex", "lstsq", "lu_solve", "matrix_rank", "pinv", "solve", "solve_ex",
    "solve_triangular", "tensorinv", "tensorsolve",
]  # fmt: skip

_Inverse = named_result("linalg_inv_ex", "inverse", "info")
_Solved = named_result("linalg_solve_ex", "result", "info")
_Fit = named_result("linalg_lstsq", "solution", "residuals", "rank", "singular_values")


@fallible
def inv(A: Any) -> Tensor:
    """The inverse."""
    return linalg.inv(stack(A, "inv"))


@fallible
def inv_ex(A: Any, *, check_errors: bool = False) -> Any:
    """`inv` and an `info`, which is not 0 for a singular matrix. That one gives NaN."""
    inverse, info = linalg.inv_ex(stack(A, "inv_ex"))
    if check_errors:
        check_info(info, "singular")
    return _Inverse(inverse, info)


def _are_vectors(a: Tensor, b: Tensor) -> bool:
    """Whether the right side is one vector, or one for each matrix."""
    return b.ndim == 1 or b.shape == a.shape[:-1]


def _system(A: Any, B: Any, left: bool, name: str) -> tuple[Tensor, Tensor, Any]:
    """A system with the unknown matrix on the right, and what turns its solution back."""
    a, b = stack(A, name, square=True), inexact(B, name)
    if not _are_vectors(a, b):
        return (a, b, lambda x: x) if left else (a.mT, b.mT, lambda x: x.mT)
    if not left:
        raise ShapeError(f"linalg.{name} with left=False needs matrices. Write B.unsqueeze(-2).")
    return a, b[..., None], lambda x: x[..., 0]


@fallible
def solve(A: Any, B: Any, *, left: bool = True) -> Tensor:
    """The `X` with `A @ X == B`, or if not `left`, with `X @ A == B`."""
    a, b, finish = _system(A, B, left, "solve")
    return finish(linalg.solve(a, b))


@fallible
def solve_ex(A: Any, B: Any, *, left: bool = True, check_errors: bool = False) -> Any:
    """`solve` and an `info`, which is not 0 for a singular matrix. That one gives NaN."""
    a, b, finish = _system(A, B, left, "solve_ex")
    x, info = linalg.solve_ex(a, b)
    if check_errors:
        check_info(info, "singular")
    return _Solved(finish(x), info)


@fallible
def solve_triangular(
    input: Any, B: Any, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve` for a triangular matrix."""
    a, b = stack(input, "solve_triangular"), stack(B, "solve_triangular")
    x = linalg.solve_triangular(a, b if left else b.mT, int(not left), not upper, unitriangular)
    return x if left else x.mT


@fallible
def lu_solve(LU: Any, pivots: Any, B: Any, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """`solve` for a matrix or its adjoint, given what `lu_factor` makes of it."""
    factors, b = (stack(LU, "lu_solve"), as_tensor(pivots) - 1), stack(B, "lu_solve")
    if left:
        return linalg.lu_solve(factors, b, 2 * bool(adjoint))
    return conjugate_transpose(linalg.lu_solve(factors, conjugate_transpose(b), 2 * (not adjoint)))


@fallible
def tensorinv(input: Any, ind: int = 2) -> Tensor:
    """The inverse of a tensor as a matrix whose rows are its first `ind` axes."""
    return linalg.tensorinv(inexact(input, "tensorinv"), ind)


@fallible
def tensorsolve(input: Any, other: Any, dims: Any = None) -> Tensor:
    """The `X` with `tensordot(input, X, X.ndim) == other`, after moving `dims` to the end."""
    return linalg.tensorsolve(inexact(input, "tensorsolve"), other, dims)


def _rounding(a: Tensor) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def _cutoff(a: Tensor, values: Tensor, atol: Any, rtol: Any) -> Tensor:
    """For each matrix, the size up to which a singular value counts as 0."""
    atol = as_tensor(0.0 if atol is None else atol, np.float64)
    rtol = ops.where(atol > 0, 0, _rounding(a)) if rtol is None else as_tensor(rtol, np.float64)
    return ops.maximum(atol, rtol * ops.max(values, -1, initial=0))


def _read(input: Any, hermitian: bool, name: str) -> Tensor:
    """With `hermitian`, the lower triangle gives the numbers, but all elements a gradient."""
    a = stack(input, name, square=hermitian)
    return overwrite_p(a, from_lower(a)) if hermitian else a


@fallible
def matrix_rank(
    input: Any, tol: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Tensor:
    """How many singular values exceed both `atol`, and `rtol` times the largest."""
    if tol is not None:
        if atol is not None or rtol is not None:
            raise TypeError("linalg.matrix_rank takes tol, or else atol and rtol.")
        atol, rtol = tol, 0.0
    a = ops.stop_gradient(_read(input, hermitian, "matrix_rank"))
    values = linalg.svdvals(a)
    return ops.sum(values > _cutoff(a, values, atol, rtol)[..., None], -1)


@fallible
def pinv(
    input: Any, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Tensor:
    """The pseudoinverse, without the singular values that `matrix_rank` would not count."""
    if rcond is not None:
        if atol is not None or rtol is not None:
            raise TypeError("linalg.pinv takes rcond, or else atol and rtol.")
        rtol = rcond
    a = _read(input, hermitian, "pinv")
    if atol is None:
        return linalg.pinv(a, rtol=rtol)
    values = linalg.svdvals(ops.stop_gradient(a))
    largest = ops.max(values, -1, initial=0)
    return linalg.pinv(a, _cutoff(a, values, atol, rtol) / ops.where(largest > 0, largest, 1))


@fallible
def lstsq(input: Any, b: Any, rcond: float | None = None, *, driver: str | None = None) -> Any:
    """The shortest solution with the least squared error.

    Every driver solves through the singular values. It decides, as in PyTorch, which of the other
    results are empty.
    """
    driver = "gelsy" if driver is None else driver.lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f'driver is "gels", "gelsy", "gelsd" or "gelss", not {driver!r}.')
    a, b = stack(input, "lstsq"), inexact(b, "lstsq")
    are_vectors, (rows, columns) = _are_vectors(a, b), a.shape[-2:]
    b = b[..., None] if are_vectors else b
    a = ops.broadcast_to(a, (*ops.broadcast_shapes(a.shape[:-2], b.shape[:-2]), rows, columns))
    x, residuals, rank, values = linalg.lstsq(a, b, 0.0 if driver == "gels" else rcond)
    by_svd, empty = driver in ("gelsd", "gelss"), ops.zeros(0, real_of(a.dtype))
    has_residuals = rows > columns and (driver == "gels" or (by_svd and ops.all(rank == columns)))
    return _Fit(
        x[..., 0] if are_vectors else x,
        residuals if has_residuals else empty,
        ops.zeros(0, np.int64) if driver == "gels" else rank,
        ops.stop_gradient(values) if by_svd else ops.copy(empty),
    )
