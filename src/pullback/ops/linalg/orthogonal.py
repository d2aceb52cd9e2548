"""The singular value and QR decompositions."""

from typing import Any, NamedTuple

import numpy as np

from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.family import chain
from pullback.ops.linalg.matrices import (
    adjoint,
    diagonal_matrix,
    from_lower,
    guarded,
    inverse_gaps,
    matrices,
    matrix_primitive,
    rounding_level,
    stacked,
    tied,
    total,
)
from pullback.ops.linalg.solving import triangular_p
from pullback.ops.registry import public
from pullback.ops.rules import TIES, Ties, or_zeros

__all__ = ["qr", "svd", "svdvals"]


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


def _through_complement(g: Any, q: Any, k: int) -> Any:
    """What the cotangent of the columns beyond `k` adds to that of the first `k`.

    They are any basis of what is left, so they are taken to turn only as far as they must to
    stay orthogonal to the first.
    """
    if q.shape[-1] == k:
        return None
    return -(q[..., k:] @ (adjoint(g[..., k:]) @ q[..., :k]))


def _svd_side(g: Any, q: Any, s: Any, takes_phase: bool) -> Any:
    """`x` such that `x @ Vh` is the gradient from the cotangent `g` of `U = q`."""
    k = s.shape[-1]
    u, row = q[..., :k], s[..., None, :]
    inner = adjoint(u) @ g[..., :k]
    turning = chain(inner, chain(inverse_gaps(s), 1 / (row + s[..., None])))
    inside = (turning + adjoint(turning)) * row
    inverse = 1 / where(s > rounding_level(s), s, np.nan)
    if takes_phase and g.dtype.kind == "c":
        inside = inside + 1j * diagonal_matrix(
            chain(np.imag(np.diagonal(inner, 0, -2, -1)), inverse)
        )
    if q.shape[-2] == k:
        return u @ inside
    outside = total(g[..., :k] - u @ inner, _through_complement(g, q, k))
    return u @ inside + chain(outside, inverse[..., None, :])


def _svd_vjp(g: Any, out: Any, args: Any, needs: Any, full: bool = False) -> tuple[Any]:
    (by_u, by_s, by_vh), (u, s, vh) = g, out
    k, square = s.shape[-1], u.shape[-2] == vh.shape[-1]
    left = None if by_u is None else _svd_side(by_u, u, s, takes_phase=True)
    if by_s is not None:  # by matmul, so that a zero in it cannot hide a NaN in the change of U
        left = total(left, guarded(u[..., :k], s, at_zero=not square) @ diagonal_matrix(by_s))
    gradient = None if left is None else left @ vh[..., :k, :]
    if by_vh is None:
        return (gradient,)
    right = _svd_side(adjoint(by_vh), adjoint(vh), s, takes_phase=False)
    return (total(gradient, u[..., :k] @ adjoint(right)),)


def _svd_spec(a: Any, full: bool) -> list[Spec]:
    m, n = a.shape[-2:]
    k = min(m, n)
    u, vh = stacked([a], m, m if full else k), stacked([a], n if full else k, n)
    return [u, stacked([a], k, real=True), vh]


svd_p: Primitive = matrix_primitive(
    "svd",
    lambda a, full: np.linalg.svd(a, full),
    spec=_svd_spec,
    vjp=_svd_vjp,
    multiple=True,
    routine="svd",
)
_svdvals_p = matrix_primitive(
    "svdvals",
    np.linalg.svdvals,
    spec=lambda a: _svd_spec(a, False)[1],
    vjp=lambda g, out, args, needs: _svd_vjp(
        (None, g, None), svd_p.on(*args, full=False), args, needs
    ),
    routine="svdvals",
)


def _svd_ties(u: Tensor, s: Tensor, vh: Tensor) -> list[Tensor]:
    """The extra vectors of a full decomposition belong to the value 0."""
    k, is_square = s.shape[-1], u.shape[-2] == vh.shape[-1]
    values = tied(s, at_zero=not is_square or u.dtype.kind == "c")
    is_deficient = np.any(s <= rounding_level(s, spare=16), axis=-1, keepdims=True)
    left, right = (
        np.concatenate([values, np.broadcast_to(is_deficient, (*s.shape[:-1], n - k))], axis=-1)
        for n in (u.shape[-1], vh.shape[-2])
    )
    return [left[..., None, :], values, right[..., None]]  # pyright: ignore[reportReturnType]


TIES[svd_p] = Ties(1, _svd_ties)
TIES[_svdvals_p] = Ties(0, lambda s: [tied(s, at_zero=True)])


@public
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """`U`, the descending singular values `S`, and `Vh`, such that `a == (U * S) @ Vh`.

    Args:
        a: The matrix, of `m` rows and `n` columns.
        full_matrices: Completes `U` and `Vh` to square matrices. Otherwise they have `min(m, n)`
            columns and rows.
        compute_uv: If false, the result is `S` alone.
        hermitian: Reads only the lower triangle.
    """
    a = matrices(a, "svd", square=hermitian)
    a = from_lower(a) if hermitian else a
    return SVDResult(*svd_p(a, full=bool(full_matrices))) if compute_uv else _svdvals_p(a)


@public
def svdvals(x: Any, /) -> Tensor:
    """The singular values, in descending order."""
    return _svdvals_p(matrices(x, "svdvals"))


def _qr_vjp(g: Any, out: Any, args: Any, needs: Any, full: bool) -> tuple[Any]:
    # Q depends on the leading k columns of A alone, and R is adjoint(Q) @ A.
    by_q, by_r = map(or_zeros, g, out)
    k = min(args[0].shape[-2:])
    by_q = total(by_q[..., :k], _through_complement(by_q, out[0], k))
    q, r, by_r = out[0][..., :k], out[1][..., :k, :], np.triu(by_r[..., :k, :])
    mixed = by_r @ adjoint(r)
    turning = from_lower(adjoint(mixed - adjoint(q) @ by_q)) - mixed
    scaled = adjoint(by_q + q @ turning)
    leading = adjoint(triangular_p.on(r[..., :k], scaled, lower=False, unit=False))
    direct = q @ by_r
    return (np.concatenate([direct[..., :k] + leading, direct[..., k:]], axis=-1),)


def _qr_spec(a: Any, full: bool) -> list[Spec]:
    m, n = a.shape[-2:]
    k = m if full else min(m, n)
    return [stacked([a], m, k), stacked([a], k, n)]


_qr_p = matrix_primitive(
    "qr",
    lambda a, full: np.linalg.qr(a, "complete" if full else "reduced"),
    spec=_qr_spec,
    vjp=_qr_vjp,
    multiple=True,
    routine="qr",
)


@public
def qr(a: Any, mode: str = "reduced") -> Any:
    """Orthonormal columns `Q` and an upper triangle `R` such that `a == Q @ R`.

    Mode "complete" makes `Q` square, and "r" gives `R` alone. There is a derivative only if the
    first `min(m, n)` columns of `a` are independent.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f'The mode of qr is "reduced", "complete" or "r", not {mode!r}.')
    result = QRResult(*_qr_p(matrices(a, "qr"), full=mode == "complete"))
    return result.R if mode == "r" else result
