"""The LU factorization with partial pivoting."""

from typing import Any

import numpy as np
import scipy

from pullback.core.errors import ShapeError
from pullback.core.ir import Spec
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import iota
from pullback.ops.index.selecting import tril, triu
from pullback.ops.index.sorting import argsort
from pullback.ops.index.taking import take_along_axis
from pullback.ops.linalg.matrices import adjoint, matrices, matrix_primitive
from pullback.ops.linalg.solving import solve_triangular
from pullback.ops.registry import public
from pullback.ops.rules import same_spec
from pullback.ops.shape.joining import concatenate

__all__ = ["lu", "lu_factor", "lu_solve"]


def _factor_spec(a: Any) -> list[Spec]:
    return [same_spec(a), Spec((*a.shape[:-2], min(a.shape[-2:])), np.dtype(np.int32))]


def _factor(a: np.ndarray) -> list[np.ndarray]:
    packed, pivots = (np.empty(*spec) for spec in _factor_spec(a))
    wide = a.astype(np.result_type(a.dtype, np.float64), copy=False)
    getrf: Any = scipy.linalg.get_lapack_funcs("getrf", (wide,))
    for i in np.ndindex(a.shape[:-2]) if a.size else ():
        packed[i], pivots[i], _ = getrf(wide[i])
    return [packed, pivots]


def _row_order(pivots: np.ndarray, rows: int) -> np.ndarray:
    if ((pivots < 0) | (pivots >= rows)).any():
        raise IndexError(f"The pivots of {rows} rows count from 0 to {rows - 1}.")
    order = np.tile(np.arange(rows), (*pivots.shape[:-1], 1))
    stack = np.indices(pivots.shape[:-1], sparse=True)
    for k in range(pivots.shape[-1]):
        other = (*stack, pivots[..., k])
        order[..., k], order[other] = order[other], order[..., k].copy()
    return order


# For each row of `L @ U`, the row of the matrix that it is. Step `k` swapped `k` with `pivots[k]`.
_row_order_p = matrix_primitive(
    "row_order",
    _row_order,
    spec=lambda pivots, rows: Spec((*pivots.shape[:-1], rows), np.dtype(np.int64)),
    routine="row_order",
)


def _rows_of(x: Tensor, order: Tensor) -> Tensor:
    index, rank = order[..., None], max(x.ndim, order.ndim + 1)
    return take_along_axis(*(y[(None,) * (rank - y.ndim)] for y in (x, index)), axis=-2)


def _unpacked(packed: Tensor) -> tuple[Tensor, Tensor]:
    m, k = packed.shape[-2], min(packed.shape[-2:])
    return tril(packed[..., :k], -1) + (iota(m)[:, None] == iota(k)), triu(packed[..., :k, :])


def _factor_vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any]:
    # The leading square changes by L @ X @ U, of which L takes the lower part of X and U the rest.
    # What lies beside it or below it is solved from those two.
    by_packed, packed = as_tensor(g[0]), as_tensor(out[0])
    (m, n), k = packed.shape[-2:], min(packed.shape[-2:])
    square, by_square = packed[..., :k, :k], by_packed[..., :k, :k]

    def over_lower(x: Tensor) -> Tensor:
        return solve_triangular(square, x, "C", lower=True, unit_diagonal=True)

    def over_upper(x: Tensor) -> Tensor:
        return adjoint(solve_triangular(square, adjoint(x)))

    rest = []
    if n > k:
        rest = [over_lower(by_packed[..., k:])]
        by_square = by_square - tril(rest[0] @ adjoint(packed[..., k:]), -1)
    elif m > k:
        rest = [over_upper(by_packed[..., k:, :])]
        by_square = by_square - triu(adjoint(packed[..., k:, :]) @ rest[0])
    lower, upper = _unpacked(square)
    core = tril(adjoint(lower) @ by_square, -1) + triu(by_square @ adjoint(upper))
    swapped = concatenate([over_lower(over_upper(core)), *rest], axis=-1 if n > k else -2)
    return (_rows_of(swapped, argsort(_row_order_p(out[1], rows=m))),)


_factor_p = matrix_primitive(
    "lu_factor", _factor, spec=_factor_spec, vjp=_factor_vjp, multiple=True, routine="lu_factor"
)


@public
def lu_factor(
    a: Any, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, Tensor]:
    """`L` and `U` in one matrix, and the row that each row was swapped with, counted from 0.

    The derivative holds the pivots fixed, and raises `LinAlgError` if `U` is singular.
    """
    packed, pivots = _factor_p(matrices(a, "lu_factor"))
    return packed, pivots


@public
def lu(
    a: Any,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Tensor, ...]:
    """A permutation `P`, a unit lower triangle `L` and an upper one `U` with `a == P @ L @ U`.

    Args:
        a: The matrix.
        permute_l: Gives the pair `P @ L` and `U`.
        overwrite_a: Has no effect.
        check_finite: Has no effect.
        p_indices: Gives `P` as indices, with `a == L[P] @ U`.
    """
    packed, pivots = _factor_p(matrices(a, "lu"))
    (lower, upper), rows = _unpacked(packed), packed.shape[-2]
    order = _row_order_p(pivots, rows=rows)
    if permute_l:
        return _rows_of(lower, argsort(order)), upper
    if p_indices:
        return as_tensor(argsort(order), np.int32), lower, upper
    permutation = iota(rows)[:, None] == order[..., None, :]
    return as_tensor(permutation, np.finfo(packed.dtype).dtype), lower, upper


@public
def lu_solve(
    lu_and_piv: tuple[Any, Any],
    b: Any,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """`solve(a, b)`, given `lu_factor(a)`. `trans` 1 takes the transpose of `a`, 2 its adjoint."""
    packed, pivots = matrices(lu_and_piv[0], "lu_solve", square=True), as_tensor(lu_and_piv[1])
    b, n = as_tensor(b), packed.shape[-1]
    x = b[:, None] if b.ndim == 1 else b
    if pivots.shape != packed.shape[:-1] or x.shape[-2:-1] != (n,):
        raise ShapeError(
            f"lu_solve cannot solve {packed.shape}, with pivots {pivots.shape}, for {b.shape}."
        )
    if trans not in (0, 1, 2) or pivots.dtype.kind not in "iu":
        raise ValueError("lu_solve needs integers for pivots, and a trans of 0, 1 or 2.")
    order = _row_order_p(as_tensor(pivots, np.int64), rows=n)
    x = x if trans else _rows_of(x, order)
    for lower in (False, True) if trans else (True, False):
        x = solve_triangular(packed, x, trans, lower, unit_diagonal=lower)
    x = _rows_of(x, argsort(order)) if trans else x
    return x[..., 0] if b.ndim == 1 else x
