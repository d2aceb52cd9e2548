"""The error function and the normal distribution function."""

import math
from typing import Any

import numpy as np
import scipy

from pullback.core.native import (
    LIBRARY_CALL,
    POLYNOMIAL,
    on_floats,
)
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.family import Elementwise, chain
from pullback.ops.special.evaluation import amended, in_double, special, vector_code

__all__ = ["erf", "erfc", "erfcinv", "erfcx", "erfinv", "log_ndtr", "ndtr", "ndtri"]

_ROOT_2 = math.sqrt(2)
_TWO_BY_ROOT_PI = 2 / math.sqrt(math.pi)


def _erf_slope(x: Any) -> Any:
    return _TWO_BY_ROOT_PI * np.exp(-(x * x))


def _density(x: Any) -> Any:
    return np.exp(-0.5 * (x * x)) / math.sqrt(2 * math.pi)


def _mills(x: np.ndarray) -> np.ndarray:
    return math.sqrt(2 / math.pi) / scipy.special.erfcx(-x / _ROOT_2)


def _mills_excess(x: np.ndarray) -> np.ndarray:
    # In the left tail the sum cancels. There it is 1 / (t + 2 / (t + 3 / ...)) with t = -x.
    out, far = np.array(x + _mills(x)), np.real(x) < -8 - abs(np.imag(x))
    t = fraction = -x[far]
    for n in range(24, 1, -1):
        fraction = t + n / fraction
    out[far] = 1 / fraction
    return out


def _excess_slope(x: Any, out: Any) -> Any:
    """In the left tail `1 - mills * excess` cancels, and the fraction's next level gives it."""
    x, out = (as_tensor(y, np.result_type(y.dtype, np.float64)) for y in (x, out))

    def far() -> Tensor:
        fraction = -x
        for n in range(26, 2, -1):
            fraction = n / fraction - x
        return out * (2 / fraction - out)

    return amended(1 - chain(_mills_p(x), out), x.real < -8 - abs(x.imag), far)


def _native_excess(m: Any, x: Any) -> Any:
    fraction = -x
    for n in range(24, 1, -1):
        fraction = x.like(n) / fraction - x
    return (x < -8).select(x.like(1) / fraction, x + m.inverse_mills(x))


# The slope of log_ndtr, density(x) / ndtr(x), both of which underflow long before their ratio.
_mills_p: Elementwise = Elementwise(
    "special.inverse_mills",
    in_double(_mills),
    (lambda x, out: -chain(out, _excess_p.on(x)),),
    **vector_code("inverse_mills"),
)
# x plus that slope.
_excess_p: Elementwise = Elementwise(
    "special.mills_excess",
    in_double(_mills_excess),
    (_excess_slope,),
    native=on_floats(lambda m, x: m.in_double(lambda x: _native_excess(m, x))(x)),
    cost=LIBRARY_CALL,
)

erf = special(
    "erf",
    lambda x, out: _erf_slope(x),
    doc="The error function.",
    native=on_floats("erf"),
    cost=POLYNOMIAL,
)
erfc = special(
    "erfc",
    lambda x, out: -_erf_slope(x),
    doc="`1 - erf(x)`, accurate for large `x`.",
    **vector_code("erfc"),
)
erfcx = special(
    "erfcx",
    lambda x, out: -_ROOT_2 * out * _excess_p.on(-_ROOT_2 * x),
    doc="`exp(x ** 2) * erfc(x)`, without overflow.",
    **vector_code("erfcx"),
)
erfinv = special("erfinv", lambda x, out: 1 / _erf_slope(out), doc="The inverse of `erf`.")
erfcinv = special("erfcinv", lambda x, out: -1 / _erf_slope(out), doc="The inverse of `erfc`.")
ndtr = special(
    "ndtr",
    lambda x, out: _density(x),
    doc="The standard normal distribution function.",
    **vector_code("ndtr"),
)
ndtri = special("ndtri", lambda x, out: 1 / _density(out), doc="The inverse of `ndtr`.")
log_ndtr = special(
    "log_ndtr",
    lambda x, out: _mills_p.on(x),
    doc="`log(ndtr(x))`, accurate in both tails.",
    **vector_code("log_ndtr"),
)
