"""The square root, the logarithm and the powers of a matrix.

Hermitian matrices go through their eigenvalues, and the others through the Schur form. Both ways
give the derivative in every direction, so it does not matter which one a matrix takes.
"""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.linalg.spectral import in_eigenbasis
from pullback.ops.linalg.eigen import eigenbasis_p
from pullback.ops.linalg.matrices import adjoint, matrices, rounding_level
from pullback.ops.linalg.products import expm, matrix_power
from pullback.ops.linalg.schur import NOT_REAL, SINGULAR, logm_p, sqrtm_p
from pullback.ops.reduce.refusals import refuse
from pullback.transforms.control.cond import cond

Function = Callable[[Tensor], Tensor]


def _is_hermitian(a: Tensor) -> Tensor:
    """Up to rounding, which is judged beside the diagonal so that small rows count too."""
    roots = ops.sqrt(abs(ops.diagonal(a, 0, -2, -1)))
    level = 8 * float(np.finfo(a.dtype).eps) * roots[..., None] * roots[..., None, :]
    return ops.all(abs(a - adjoint(a)) <= level)


def _function(a: Tensor, f: Function, general: Function, is_finite_at_zero: Any) -> Tensor:
    def hermitian(a: Tensor) -> Tensor:
        w, v = eigenbasis_p(ops.stop_gradient(a), any_basis=True)
        w = ops.where((w < 0) & (w >= -rounding_level(w, spare=16)), 0, w)
        refuse((w == 0) & ops.logical_not(is_finite_at_zero), SINGULAR, np.linalg.LinAlgError)
        if a.dtype.kind == "c":
            return in_eigenbasis(lambda x: f(as_tensor(x, a.dtype)), a, w, v)
        refuse(w < 0, NOT_REAL, np.linalg.LinAlgError)
        return in_eigenbasis(f, a, w, v)

    if not a.size:
        return a.copy()
    with np.errstate(all="ignore"):
        return cond(_is_hermitian(ops.stop_gradient(a)), hermitian, general, a)


@dispatched
def sqrtm(A: Any) -> Tensor:
    """The principal square root. A real matrix with a negative eigenvalue raises `LinAlgError`."""
    return _function(matrices(A, "sqrtm", square=True), ops.sqrt, sqrtm_p, True)


@dispatched
def logm(A: Any) -> Tensor:
    """The principal logarithm. A real matrix with a negative eigenvalue raises `LinAlgError`."""
    return _function(matrices(A, "logm", square=True), ops.log, logm_p, False)


@dispatched
def fractional_matrix_power(A: Any, t: Any) -> Tensor:
    """`expm(t * logm(A))`, differentiable in the real number `t` too.

    A Hermitian matrix may be singular if `t` is not negative, and any may if `t` is an `int`.
    """
    a = matrices(A, "fractional_matrix_power", square=True)
    if isinstance(t, numbers.Integral):
        return matrix_power(a, int(t))
    if (t := as_tensor(t)).shape or t.dtype.kind == "c":
        raise ShapeError(f"The power of a matrix is one real number, not {t.dtype} {t.shape}.")
    t = as_tensor(t, np.finfo(a.dtype).dtype)
    return _function(a, lambda w: w**t, lambda a: expm(t * logm_p(a)), t >= 0)
