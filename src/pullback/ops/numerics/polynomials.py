"""Polynomials, as their coefficients from the highest power down."""

from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import ones_like, zeros, zeros_like
from pullback.ops.creation.grids import arange
from pullback.ops.dtypes import result_type
from pullback.ops.elementwise import arithmetic
from pullback.ops.elementwise.transcendental import sqrt
from pullback.ops.numerics.padding import pad
from pullback.ops.numerics.sampled import convolve
from pullback.ops.operands import accumulating, inexact, operand
from pullback.ops.reduce import reductions
from pullback.ops.reduce.cumulative import cumprod
from pullback.ops.registry import public
from pullback.ops.shape.arranging import atleast_1d
from pullback.ops.shape.joining import append, stack
from pullback.ops.shape.reshaping import broadcast_to

__all__ = ["polyadd", "polyder", "polyfit", "polyint", "polymul", "polysub", "polyval", "vander"]

_FEW_POWERS = 8  # up to here they are plain products, which fuse with what uses them


def _coefficients(p: Any) -> Tensor:
    return atleast_1d(p.coeffs if isinstance(p, np.poly1d) else p)


@public
def polyval(p: Any, x: Any) -> Tensor:
    """The polynomial with these coefficients, highest power first, at `x`."""
    p, x = _coefficients(p), operand(x)
    if not len(p):
        return zeros_like(x)
    result = p[0] + zeros(np.shape(x), result_type(p, x))
    for coefficient in p[1:]:
        result = result * x + coefficient
    return result


@public
def polyfit(x: Any, y: Any, deg: int, rcond: float | None = None, *, w: Any = None) -> Tensor:
    """The coefficients of the least-squares polynomial. `w` weights the residuals."""
    from pullback.ops.linalg.pseudoinverse import lstsq  # `linalg` loads on first use

    powers, y = vander(inexact(x), deg + 1), as_tensor(y)
    if w is not None:
        powers, y = (powers.T * w).T, (y.T * w).T
    scale = sqrt(
        reductions.sum(arithmetic.abs(powers) ** 2, 0)
    )  # columns of one length condition it better
    rcond = len(powers) * float(np.finfo(powers.dtype).eps) if rcond is None else rcond
    return (lstsq(powers / scale, y, rcond)[0].T / scale).T


@public
def polyadd(a1: Any, a2: Any) -> Tensor:
    """The coefficients of the sum of two polynomials."""
    a, b = _coefficients(a1), _coefficients(a2)
    return pad(a, (max(len(b) - len(a), 0), 0)) + pad(b, (max(len(a) - len(b), 0), 0))


@public
def polysub(a1: Any, a2: Any) -> Tensor:
    """The coefficients of the difference of two polynomials."""
    return polyadd(a1, -_coefficients(a2))


@public
def polymul(a1: Any, a2: Any) -> Tensor:
    """The coefficients of the product of two polynomials. Leading zeros are kept."""
    return convolve(_coefficients(a1), _coefficients(a2))


@public
def polyder(p: Any, m: int = 1) -> Tensor:
    """The coefficients of the `m`-th derivative of a polynomial."""
    if m < 0:
        raise ValueError(f"polyder cannot take a derivative of order {m}.")
    p = accumulating(_coefficients(p), None)
    for _ in range(m):
        p = p[:-1] * arange(len(p) - 1, 0, -1, p.dtype)
    return p


@public
def polyint(p: Any, m: int = 1, k: Any = None) -> Tensor:
    """The coefficients of the `m`-th antiderivative, with `k` as the constants of integration."""
    p = inexact(_coefficients(p))
    for constant in broadcast_to(as_tensor(0 if k is None else k, p.dtype), m):
        p = append(p / arange(len(p), 0, -1, p.dtype), constant)
    return p


@public
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix whose columns are the powers of a vector, highest first unless `increasing`."""
    x = accumulating(x, None)
    if x.ndim != 1:
        raise ShapeError(f"vander needs a vector, not shape {x.shape}.")
    count = len(x) if N is None else N
    if count > _FEW_POWERS:
        table = cumprod(arithmetic.where(arange(count) == 0, True, x[:, None]), 1, x.dtype)
        return table if increasing else table[:, ::-1].copy()
    powers = [ones_like(x)]
    for _ in range(count - 1):
        powers.append(powers[-1] * x)
    return stack(powers if increasing else powers[::-1], 1)[:, :count].copy()
