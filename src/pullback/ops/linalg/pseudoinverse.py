"""The pseudoinverse, least squares and rank.

Where the rank is deficient, a derivative is that of the function with its cutoff: small changes
stay below the cutoff, and the rank stays as it is.
"""

from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import Unknown
from pullback.ops.elementwise.arithmetic import conj, where
from pullback.ops.elementwise.identity import astype, stop_gradient
from pullback.ops.linalg.matrices import adjoint, from_lower, matrices, matrix_primitive, stacked
from pullback.ops.linalg.orthogonal import svd_p, svdvals
from pullback.ops.operands import promoted
from pullback.ops.reduce import reductions
from pullback.ops.registry import public
from pullback.ops.shape.reshaping import broadcast_to

__all__ = ["lstsq", "matrix_rank", "pinv"]

_NUMPY_CUTOFF = 1e-15


def _pinv_vjp(g: Any, p: Any, args: Any, needs: Any) -> tuple[Any]:
    # Golub and Pereyra (1973). `a` is tall, and no product here is larger than it.
    a, ph, gh = args[0], adjoint(p), adjoint(g)
    columns, rows = gh @ (p @ ph), ph @ (p @ gh)
    return (columns - a @ (p @ columns) + rows - rows @ (p @ a) - ph @ (g @ ph),)


def _pinv_by_svd(a: Tensor, cutoff: Tensor) -> Tensor:
    if not a.size:
        return a.mT
    u, s, vh = svd_p(a, full=False)
    inverses = where(s > s[..., :1] * cutoff[..., 0], 1 / s, 0)
    return adjoint(vh) @ (inverses[..., None] * adjoint(u))


# Its rule holds if the singular values below the relative cutoff are 0 up to rounding.
_pinv_p = matrix_primitive(
    "pinv",
    lambda a, cutoff: np.linalg.pinv(a, cutoff[..., 0, 0]),
    spec=lambda a, cutoff: stacked([a], a.shape[-1], a.shape[-2]),
    vjp=_pinv_vjp,
    decompose=_pinv_by_svd,
)


def _dropped(s: Any, cutoff: Any) -> Any:
    return s <= s[..., :1] * cutoff[..., 0]


def _discarded(a: Any, cutoff: Any) -> Any:
    _, s, vh = svd_p(a, full=False) if isinstance(a, Tensor) else np.linalg.svd(a, False)
    return adjoint(vh) @ (_dropped(s, cutoff)[..., None] * vh)


def _discarded_vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any]:
    # Only a kept and a dropped vector that turn into each other change the projector.
    a, cutoff = args
    _, s, vh = svd_p.on(a, full=False)
    dropped, squares = _dropped(s, cutoff), s * s
    gaps = abs(squares[..., None] - squares[..., None, :])
    weights = -1 / where(dropped[..., None] != dropped[..., None, :], gaps, np.inf)
    turning = adjoint(vh) @ (weights * (vh @ g @ adjoint(vh))) @ vh
    return (a @ (turning + adjoint(turning)),)


# The projector onto the right singular vectors of a tall matrix that the cutoff drops.
_discarded_p = matrix_primitive(
    "discarded_subspace",
    _discarded,
    spec=lambda a, cutoff: stacked([a], a.shape[-1], a.shape[-1]),
    vjp=_discarded_vjp,
    decompose=_discarded,
)


def _rounding_cutoff(a: Tensor) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def _pinv(a: Tensor, cutoff: Any) -> Tensor:
    if a.shape[-2] < a.shape[-1]:
        return _pinv(a.mT, cutoff).mT
    rounding = _rounding_cutoff(a)
    negligible = isinstance(rounding, Unknown) or (  # either way gives the same shape
        isinstance(cutoff, float) and cutoff <= max(_NUMPY_CUTOFF, rounding)
    )
    cutoff = stop_gradient(as_tensor(cutoff, np.finfo(a.dtype).dtype))
    cutoff = broadcast_to(cutoff, a.shape[:-2])[..., None, None]
    return _pinv_p(a if negligible else a - a @ _discarded_p(a, cutoff), cutoff)


@public
def pinv(
    a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NUMPY_CUTOFF
) -> Tensor:
    """The Moore-Penrose pseudoinverse.

    Args:
        a: The matrix.
        rcond: Singular values up to this fraction of the largest count as 0.
        hermitian: Reads only the lower triangle.
        rtol: The Array API's name for `rcond`. None means `max(m, n) * eps`.
    """
    a = matrices(a, "pinv", square=hermitian)
    if rcond is not None and rtol is not _NUMPY_CUTOFF:
        raise ValueError("pinv takes rcond or rtol, not both.")
    cutoff = rtol if rcond is None else rcond
    return _pinv(
        from_lower(a) if hermitian else a, _rounding_cutoff(a) if cutoff is None else cutoff
    )


@public
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `x` that minimizes `norm(a @ x - b)`.

    Returns:
        `x`, the sum of squared residuals for each column of `b`, the rank, and the singular
        values. The sums are empty unless `a` has more rows than columns. Unlike NumPy's they are
        given at a deficient rank too, since a shape cannot depend on the numbers.
    """
    a, given = promoted((matrices(a, "lstsq"), b))
    b = given[:, None] if given.ndim == 1 else given
    if b.ndim < 2 or b.shape[-2] != a.shape[-2]:
        raise ShapeError(
            f"lstsq cannot fit {a.shape} to {given.shape}: b needs {a.shape[-2]} rows."
        )
    if rcond is None:
        rcond = _rounding_cutoff(a)
    elif rcond < 0:
        rcond = float(np.finfo(a.dtype).eps)
    x, s = _pinv(a, rcond) @ b, svdvals(a)
    errors = b - a @ x
    residuals = reductions.sum((errors * conj(errors)).real, axis=-2)
    residuals = residuals if a.shape[-2] > a.shape[-1] else residuals[..., :0]
    return (
        x[..., 0] if given.ndim == 1 else x,
        residuals,
        reductions.sum(s > rcond * s[..., :1], -1),
        s,
    )


@public
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Tensor:
    """How many singular values exceed `tol`, or else `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank takes tol or rtol, not both.")
    if (a := as_tensor(A)).ndim < 2:
        return astype(reductions.any(a != 0), np.int64)
    a = matrices(a, "matrix_rank", square=hermitian)
    s = svdvals(from_lower(a) if hermitian else a)
    if tol is not None:
        return reductions.sum(s > as_tensor(tol)[..., None], axis=-1)
    fraction = _rounding_cutoff(a) if rtol is None else as_tensor(rtol)[..., None]
    return reductions.sum(s > s[..., :1] * fraction, axis=-1)
