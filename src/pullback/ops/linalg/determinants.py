"""Determinants, with derivatives of every order at singular matrices too."""

from typing import Any, NamedTuple

import numpy as np

from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.family import chain
from pullback.ops.linalg.matrices import (
    adjoint,
    matrices,
    matrix_primitive,
    stacked,
    total,
)
from pullback.ops.linalg.solving import inv_p
from pullback.ops.registry import public
from pullback.ops.rules import conjugate

__all__ = ["det", "slogdet"]


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _products_of_others(s: np.ndarray) -> np.ndarray:
    """Along the last axis, the product of all elements but each. It never divides."""
    before, after = np.ones_like(s), np.ones_like(s)
    before[..., 1:] = np.cumprod(s[..., :-1], axis=-1)
    after[..., :-1] = np.cumprod(s[..., :0:-1], axis=-1)[..., ::-1]
    return before * after


def _cofactors_by_svd(a: np.ndarray, direction: np.ndarray | None = None) -> np.ndarray:
    """Cofactors are multiplicative, and those of a diagonal matrix are products of its elements."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    eye = np.eye(a.shape[-1], dtype=bool)
    if direction is None:
        core = np.where(eye, _products_of_others(s)[..., None], 0)
    else:
        e = adjoint(u) @ direction @ adjoint(vh)
        without_two = np.where(eye, 0, _products_of_others(np.where(eye, 1, s[..., None, :])))
        core = np.where(eye, without_two @ e.diagonal(0, -2, -1)[..., None], -without_two * e.mT)
    phase = (np.linalg.det(u) * np.linalg.det(vh))[..., None, None]
    return np.where(finite, phase * (u.conj() @ core @ vh.conj()), np.nan)


def _cofactors(a: np.ndarray, *directions: np.ndarray) -> np.ndarray:
    n = a.shape[-1]
    if len(directions) >= n:  # they are polynomials of degree n - 1
        return np.zeros(*stacked((a, *directions), n, n))
    if not directions:
        determinant = np.linalg.det(a)[..., None, None]
        if (abs(determinant) > np.finfo(a.dtype).tiny).all():
            quick = determinant * np.linalg.inv(a).mT  # accurate however small the last pivot is
            if np.isfinite(quick).all():
                return quick
    if len(directions) <= 1:
        return _cofactors_by_svd(a, *directions)
    # A determinant is linear in each row, so its derivative replaces one row at a time.
    first, *rest = directions
    result = np.zeros(*stacked((a, *directions), n, n))
    for row in np.eye(n, dtype=bool)[:, :, None]:
        others = [np.where(row, 0, direction) for direction in rest]
        result += np.where(row, 0, _cofactors(np.where(row, first, a), *others))
    return result


def _along(args: Any, position: int, new: Any) -> Any:
    """The derivative of the cofactors in one operand. It is its own transpose."""
    kept = [x for i, x in enumerate(args) if i == 0 or i != position]
    return _cofactors_p.on(*kept, new)


# The cofactor matrix, which is the gradient of det, differentiated along each further operand.
_cofactors_p: Primitive = matrix_primitive(
    "cofactors",
    _cofactors,
    spec=lambda *args: stacked(args, *args[0].shape[-2:]),
    vjp=lambda g, out, args, needs: [
        conjugate(_along(args, i, conjugate(g))) if needed else None
        for i, needed in enumerate(needs)
    ],
    jvp=lambda tangents, out, args: total(
        *(
            _along(args, i, t)
            for i, t in enumerate(tangents)
            if t is not None and (i or len(args) < out.shape[-1])  # no term beyond the degree
        )
    ),
    routine="cofactors",
)
_det_p = matrix_primitive(
    "det",
    np.linalg.det,
    spec=lambda a: stacked([a]),
    vjp=lambda g, out, args, _: (chain(g[..., None, None], conjugate(_cofactors_p.on(*args))),),
    jvp=lambda tangents, out, args: chain(tangents[0], _cofactors_p.on(*args)).sum((-2, -1)),
    routine="det",
)


def _slogdet_vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any]:
    # log(det) changes by trace(inv(a) @ da). Its imaginary part turns the sign.
    (by_sign, by_log), (a,) = g, args
    turns = by_sign is not None and a.dtype.kind == "c"
    scale = total(by_log, (by_sign * np.conj(out[0])).imag * 1j if turns else None)
    if scale is None:
        return (None,)
    return (chain(scale[..., None, None], adjoint(inv_p.on(a, strict=False))),)


_slogdet_p = matrix_primitive(
    "slogdet",
    np.linalg.slogdet,
    spec=lambda a: [stacked([a]), stacked([a], real=True)],
    vjp=_slogdet_vjp,
    multiple=True,
    routine="slogdet",
)


@public
def det(a: Any) -> Tensor:
    """The determinant. Its derivatives are right at singular matrices too."""
    return _det_p(matrices(a, "det", square=True))


@public
def slogdet(a: Any) -> SlogdetResult:
    """The sign of the determinant and the logarithm of its magnitude, without overflow."""
    return SlogdetResult(*_slogdet_p(matrices(a, "slogdet", square=True)))
