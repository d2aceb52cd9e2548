"""Solves and factorizations, which ONNX lacks, as loops that eliminate one column at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor
from pullback.ops.axes import broadcast_shapes
from pullback.ops.creation.filled import iota
from pullback.ops.reduce.refusals import refuse
from pullback.transforms.control.scan import scan


def _row(x: Tensor, k: Tensor) -> Tensor:
    return ops.take(x, k[None], -2)


def _column(x: Tensor, k: Tensor) -> Tensor:
    return ops.take(x, k[None], -1)


def _stacked_alike(a: Tensor, b: Tensor) -> list[Tensor]:
    lead = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return [ops.broadcast_to(x, (*lead, *x.shape[-2:])) for x in (a, b)]


def _eliminated(m: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Rows whose leading square is an upper triangle, and each step's pivot and sign."""
    steps = iota(m.shape[-2])
    rows = steps[:, None]

    def step(m: Tensor, k: Tensor) -> Any:
        best = ops.argmax(ops.where(rows >= k, abs(_column(m, k)), -1), -2, keepdims=True)
        chosen = ops.take_along_axis(m, best, -2)
        m, pivot = ops.where(rows == best, _row(m, k), m), _column(chosen, k)
        below = m - _column(m, k) / ops.where(pivot == 0, 1, pivot) * chosen
        sign = ops.where(best == k, 1, -ops.ones_like(pivot))
        m = ops.where(rows > k, below, ops.where(rows == k, chosen, m))
        return m, (pivot[..., 0, 0], sign[..., 0, 0])

    m, (pivots, signs) = scan(step, m, steps)
    return m, pivots, signs


def _substituted(a: Tensor, b: Tensor, lower: bool, unit: bool) -> Tensor:
    steps = iota(a.shape[-1])
    rows = steps[:, None]

    def step(x: Tensor, k: Tensor) -> Any:
        column = _column(a, k)
        solved = _row(x, k) if unit else _row(x, k) / _row(column, k)
        rest = ops.where(rows > k if lower else rows < k, x - column * solved, x)
        return ops.where(rows == k, solved, rest), None

    return scan(step, _stacked_alike(a, b)[1], steps, reverse=not lower)[0]


def _solve_triangular(a: Tensor, b: Tensor, lower: bool, unit: bool) -> Tensor:
    if not unit:
        refuse(ops.diagonal(a, 0, -2, -1) == 0, "Singular matrix", np.linalg.LinAlgError)
    return _substituted(a, b, lower, unit)


def _solve(a: Tensor, b: Tensor, strict: bool = True) -> Tensor:
    """A singular matrix is an error, or else gives NaN."""
    m, pivots, _ = _eliminated(ops.concatenate(_stacked_alike(a, b), -1))
    size, is_singular = a.shape[-1], ops.any(pivots == 0, 0)
    x = _substituted(m[..., :size], m[..., size:], lower=False, unit=False)
    if strict:
        refuse(is_singular, "Singular matrix", np.linalg.LinAlgError)
    return x if strict else ops.where(is_singular[..., None, None], np.nan, x)


def _inverse(a: Tensor, strict: bool) -> Tensor:
    return _solve(a, ops.eye(a.shape[-1], dtype=a.dtype), strict)


def _determinant(a: Tensor) -> Tensor:
    _, pivots, signs = _eliminated(a)
    return ops.prod(pivots * signs, 0)


def _sign_and_log(a: Tensor) -> list[Tensor]:
    _, pivots, signs = _eliminated(a)
    return [ops.prod(ops.sign(pivots) * signs, 0), ops.sum(ops.log(abs(pivots)), 0)]


def _factored(a: Tensor) -> tuple[Tensor, Tensor]:
    """Cholesky's factor, and for each step the square of its diagonal element."""
    steps = iota(a.shape[-1])

    def step(m: Tensor, k: Tensor) -> Any:
        square = _row(_column(m, k), k)
        column = ops.where(steps[:, None] >= k, _column(m, k) / ops.sqrt(square), 0)
        return m - column * column.mT, (column[..., 0], square[..., 0, 0])

    _, (columns, squares) = scan(step, a, steps)
    return ops.moveaxis(columns, 0, -1), squares


def _cholesky(a: Tensor) -> Tensor:
    factor, squares = _factored(a)
    refuse(squares <= 0, "Matrix is not positive definite", np.linalg.LinAlgError)
    return factor


def _first(failures: Tensor) -> Tensor:
    """The first step that failed, counted from 1, or else 0."""
    return ops.where(ops.any(failures, 0), ops.argmax(failures, 0) + 1, 0).astype(np.int32)


# By the name of the primitive that each stands for, on real matrices that are not empty.
FORMULAS: dict[str, Callable[..., Any]] = {
    "linalg.solve": _solve,
    "linalg.solve_or_nan": lambda a, b: _solve(a, b, strict=False),
    "linalg.solve_triangular": _solve_triangular,
    "linalg.inv": _inverse,
    "linalg.det": _determinant,
    "linalg.slogdet": _sign_and_log,
    "linalg.cholesky": _cholesky,
    "linalg.cholesky_info": lambda a: _first(~(_factored(a)[1] > 0)),
    "linalg.lu_info": lambda a: _first(_eliminated(a)[1] == 0),
}
