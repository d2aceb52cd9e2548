"""`cholesky`, `inv` and `solve` that give NaN for a failing matrix, and spare the others.

A failing matrix is swapped for the identity before it is used, and its result for NaN afterwards.
So no derivative rule meets it, and none of its NaN reaches an operand that the stack shares.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from pullback.core.ir import Spec
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.linalg.matrices import matrices, matrix_primitive, on_diagonal, stacked
from pullback.ops.linalg.solving import cholesky, inv_p, solve_with, solver
from pullback.ops.operands import promoted
from pullback.ops.registry import public

__all__ = ["cholesky_ex", "inv_ex", "solve_ex"]


class CholeskyExResult(NamedTuple):
    L: Tensor
    info: Tensor


class InvExResult(NamedTuple):
    inverse: Tensor
    info: Tensor


class SolveExResult(NamedTuple):
    result: Tensor
    info: Tensor


def _or_nan(function: Callable[..., np.ndarray], *stacks: np.ndarray) -> np.ndarray:
    """`function` of stacks with one leading axis, with NaN for each matrix at which it raises.

    The result is shaped like the last stack. Halving finds a few failures in a few calls.
    """
    try:
        return function(*stacks)
    except np.linalg.LinAlgError:
        half = len(stacks[0]) // 2
    if not half:
        return np.full_like(stacks[-1], np.nan)
    parts = (slice(half), slice(half, None))
    return np.concatenate([_or_nan(function, *(x[part] for x in stacks)) for part in parts])


def _flat(a: np.ndarray) -> np.ndarray:
    return a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def _cholesky_info(a: np.ndarray) -> np.ndarray:
    flat = _flat(a)
    diagonals = _or_nan(np.linalg.cholesky, flat).diagonal(0, 1, 2)
    info = np.zeros(len(flat), np.int32)
    for i in np.flatnonzero(np.isnan(diagonals).any(axis=1)):
        factor, order = scipy.linalg.get_lapack_funcs("potrf", (a,))(flat[i], lower=True)  # pyright: ignore[reportCallIssue]
        # Some builds of LAPACK let NaN pass, and at the edge SciPy's may round unlike NumPy's.
        nans = np.flatnonzero(np.isnan(factor.diagonal()))
        info[i] = order or (nans[0] + 1 if nans.size else len(factor))
    return info.reshape(a.shape[:-2])


def _lu_info(a: np.ndarray) -> np.ndarray:
    flat = _flat(a)
    info = np.zeros(len(flat), np.int32)
    with np.errstate(all="ignore"):
        singular = np.linalg.slogdet(flat).sign == 0
    for i in np.flatnonzero(singular):
        pivot = scipy.linalg.get_lapack_funcs("getrf", (a,))(flat[i])[-1]  # pyright: ignore[reportCallIssue]
        info[i] = pivot or a.shape[-1]
    return info.reshape(a.shape[:-2])


def _info_spec(a: Any) -> Spec:
    return Spec(a.shape[:-2], np.dtype(np.int32))


_cholesky_info_p = matrix_primitive(
    "cholesky_info", _cholesky_info, spec=_info_spec, routine="cholesky_info"
)
_lu_info_p = matrix_primitive("lu_info", _lu_info, spec=_info_spec, routine="lu_info")


def _solve_or_nan(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shape = stacked((a, b), *b.shape[-2:]).shape
    a, b = np.broadcast_to(a, (*shape[:-1], shape[-2])), np.broadcast_to(b, shape)
    return _or_nan(np.linalg.solve, _flat(a), _flat(b)).reshape(shape)


# The gradient solves with the adjoint, whose pivots may round to 0 where the matrix's own do not.
_solve_p = solver("solve_or_nan", _solve_or_nan, lambda a: a, dict, routine="solve")


def _usable(a: Tensor, info: Tensor) -> Tensor:
    return where((info == 0)[..., None, None], a, on_diagonal(a.shape[-1]))


def _marked(result: Tensor, info: Tensor, a: Tensor, b: Any = 0) -> Tensor:
    """The result with NaN for each failing matrix.

    That NaN is made from the operands. Their gradient is then NaN if it is used, and by the strong
    zero 0 if it is not.
    """
    with np.errstate(all="ignore"):
        failure = (a.sum(axis=(-2, -1), keepdims=True) + b) * np.nan
    return where((info == 0)[..., None, None], result, failure)


@public
def cholesky_ex(a: Any, /, *, upper: bool = False) -> CholeskyExResult:
    """Like `cholesky`, but a matrix that is not positive definite gives NaN instead of raising.

    Returns:
        The factor `L`, and for each matrix an `info`: 0, or the order of its first leading minor
        that is not positive definite.

    Example:
        >>> cholesky_ex([[[4.0]], [[-1.0]]]).info.tolist()
        [0, 1]
    """
    a = matrices(a, "cholesky_ex", square=True)
    a = a.mT if upper else a
    info = _cholesky_info_p(a)
    factor = _marked(cholesky(_usable(a, info)), info, a)
    return CholeskyExResult(factor.mT if upper else factor, info)


@public
def inv_ex(a: Any) -> InvExResult:
    """Like `inv`, but a singular matrix gives NaN instead of raising.

    Returns:
        The `inverse`, and for each matrix an `info`: 0, or the position, from 1, of the first
        pivot of its LU factorization that is exactly 0.
    """
    a = matrices(a, "inv_ex", square=True)
    info = _lu_info_p(a)
    return InvExResult(_marked(inv_p(_usable(a, info), strict=False), info, a), info)


@public
def solve_ex(a: Any, b: Any) -> SolveExResult:
    """Like `solve`, but a singular matrix gives NaN instead of raising.

    Returns:
        The `result`, and for each matrix of `a` an `info`, as from `inv_ex`.
    """
    a, given = promoted((matrices(a, "solve_ex", square=True), b))
    info = _lu_info_p(a)
    x = solve_with("solve_ex", _solve_p, _usable(a, info), given)
    if given.ndim == 1:
        return SolveExResult(_marked(x[..., None], info, a, given[:, None])[..., 0], info)
    return SolveExResult(_marked(x, info, a, given), info)
