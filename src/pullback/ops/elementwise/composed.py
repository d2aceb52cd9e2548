"""Elementwise functions that are composed of others: clipping, rounding, closeness, angles."""

import math
from typing import Any

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.dtypes import floating_dtype, result_type
from pullback.ops.elementwise import arithmetic
from pullback.ops.elementwise.arithmetic import (
    complex_p,
    equal,
    floor_divide,
    fmod,
    imag,
    isfinite,
    isinf,
    isnan,
    maximum,
    minimum,
    power,
    real,
    remainder,
    rint,
    sign,
    trunc,
    where,
)
from pullback.ops.elementwise.transcendental import arctan2, exp2, logaddexp, sin
from pullback.ops.operands import inexact, operand
from pullback.ops.registry import public

__all__ = [
    "angle", "clip", "deg2rad", "divmod", "fabs", "float_power", "fmax", "fmin", "heaviside",
    "isclose", "iscomplex", "isneginf", "isposinf", "isreal", "ldexp", "logaddexp2", "modf",
    "nan_to_num", "rad2deg", "round", "sinc",
]  # fmt: skip


def _floating(x: Any) -> Tensor:
    """`x` in the dtype that a floating ufunc computes in."""
    x = as_tensor(x)
    return as_tensor(x, floating_dtype(x))


@public
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Tensor:
    """`a` limited to a range. On a bound, `a` and the bound share the gradient, as in `maximum`."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("clip takes each bound once: a_min or min, and a_max or max.")
    x, low, high = as_tensor(a), min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":  # a Python integer beyond the dtype is no bound
        limits = np.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    x = x.copy() if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


@public
def round(a: Any, decimals: int = 0) -> Tensor:
    """The nearest number with this many decimals. Halves go to the even neighbour."""
    x = as_tensor(a)
    if x.dtype.kind in "biu" and decimals >= 0:
        return x.copy()
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return as_tensor(rint(x / scale) * scale, x.dtype)
    return rint(x * scale) / scale if decimals else rint(x)


@public
def fabs(x: Any, /) -> Tensor:
    """The absolute value of real numbers, as floats."""
    if as_tensor(x).dtype.kind == "c":
        raise TypeError("fabs takes real numbers. Write abs for complex ones.")
    return arithmetic.abs(_floating(x))


@public
def fmax(x1: Any, x2: Any, /) -> Tensor:
    """`maximum`, but a number beats NaN."""
    return where(isnan(x2), x1, where(isnan(x1), x2, maximum(x1, x2)))


@public
def fmin(x1: Any, x2: Any, /) -> Tensor:
    """`minimum`, but a number beats NaN."""
    return where(isnan(x2), x1, where(isnan(x1), x2, minimum(x1, x2)))


@public
def float_power(x1: Any, x2: Any, /) -> Tensor:
    """`power` in at least float64."""
    return power(as_tensor(x1, result_type(operand(x1), np.float64)), x2)


@public
def heaviside(x1: Any, x2: Any, /) -> Tensor:
    """0 below zero, 1 above, and `x2` at zero."""
    x = _floating(x1)
    return where(x == 0, x2, maximum(sign(x), 0))


@public
def ldexp(x1: Any, x2: Any, /) -> Tensor:
    """`x1 * 2 ** x2`, for integers `x2`."""
    x, exponent = _floating(x1), as_tensor(x2)
    half = exponent >> 1  # two factors, since one could overflow where the result does not
    return x * exp2(half.astype(x.dtype)) * exp2((exponent - half).astype(x.dtype))


@public
def divmod(x1: Any, x2: Any, /) -> tuple[Tensor, Tensor]:
    """`(x1 // x2, x1 % x2)`."""
    return floor_divide(x1, x2), remainder(x1, x2)


@public
def modf(x: Any, /) -> tuple[Tensor, Tensor]:
    """The fractional and the whole part, each with the sign of `x`."""
    x = _floating(x)
    return fmod(where(isinf(x), 0, x), 1), trunc(x)


@public
def logaddexp2(x1: Any, x2: Any, /) -> Tensor:
    """`log2(2 ** x1 + 2 ** x2)`, without overflow."""
    return logaddexp(operand(x1) * math.log(2), operand(x2) * math.log(2)) / math.log(2)


@public
def deg2rad(x: Any, /) -> Tensor:
    """Degrees as radians."""
    return _floating(x) * (math.pi / 180)


@public
def rad2deg(x: Any, /) -> Tensor:
    """Radians as degrees."""
    return _floating(x) * (180 / math.pi)


@public
def angle(z: Any, deg: bool = False) -> Tensor:
    """The argument of a complex number, in (-pi, pi]."""
    radians = arctan2(imag(z), real(z))
    return rad2deg(radians) if deg else radians


@public
def sinc(x: Any) -> Tensor:
    """`sin(pi x) / (pi x)`, which is 1 at 0."""
    y = math.pi * inexact(x)
    # Near 0 the quotient's derivatives cancel, and the Taylor series is exact to rounding.
    near = arithmetic.abs(y) < 0.5
    far, square, series = where(near, 1, y), where(near, y, 0) ** 2, 1.0
    for n in range(16, 0, -2):
        series = 1 - series * square / (n * (n + 1))
    return where(near, series, sin(far) / far)


@public
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    """NaN replaced by `nan`, and infinities by the largest finite numbers or by those given."""
    x = as_tensor(x)
    if x.dtype.kind == "c":
        real, imag = (nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        result = complex_p(real, imag)
    elif kind_of(x.dtype) == "f":
        top = np.finfo(x.dtype).max
        fills = (nan, top if posinf is None else posinf, -top if neginf is None else neginf)
        cases = [isnan(x), x == np.inf, x == -np.inf]
        result = x
        for case, fill in zip(cases, fills):
            result = where(case, as_tensor(fill, x.dtype), result)
    else:
        result = x.copy()
    if copy:
        return result
    x[...] = result
    return x


@public
def isposinf(x: Any) -> Tensor:
    """Whether each element is plus infinity."""
    return equal(x, np.inf)


@public
def isneginf(x: Any) -> Tensor:
    """Whether each element is minus infinity."""
    return equal(x, -np.inf)


@public
def isreal(x: Any) -> Tensor:
    """Whether each imaginary part is zero."""
    return imag(x) == 0


@public
def iscomplex(x: Any) -> Tensor:
    """Whether each imaginary part is not zero."""
    return imag(x) != 0


@public
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a, b = operand(a), operand(b)
    b = as_tensor(b, result_type(a, b, 1.0))
    with np.errstate(invalid="ignore"):
        close = ((arithmetic.abs(a - b) <= atol + rtol * arithmetic.abs(b)) & isfinite(b)) | (
            b == a
        )
    return close | (isnan(a) & isnan(b)) if equal_nan else close
