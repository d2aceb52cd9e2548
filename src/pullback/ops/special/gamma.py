"""The gamma and beta functions and their logarithms."""

import math
from typing import Any

import numpy as np
import scipy

from pullback.core.dispatch import FUNCTIONS
from pullback.core.native import LONG_POLYNOMIAL
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.family import Elementwise
from pullback.ops.operands import inexact
from pullback.ops.reduce import reductions
from pullback.ops.registry import public
from pullback.ops.special.evaluation import (
    amended,
    in_double,
    no_derivative,
    or_scipys,
    special,
    vector_code,
)

__all__ = [
    "beta", "betaln", "digamma", "gamma", "gammaln", "gammasgn", "loggamma", "multigammaln",
    "polygamma", "psi",
]  # fmt: skip


def _polygamma(n: np.ndarray, x: np.ndarray) -> np.ndarray:
    if not n.ndim and n == 0:
        return scipy.special.psi(x)
    if x.dtype.kind == "c":
        raise NotImplementedError("Of complex numbers there is digamma, but no derivative of it.")
    return scipy.special.polygamma(n, x)


_DIGAMMA = or_scipys("psi", None)


def _native_polygamma(m: Any, n: Any, x: Any) -> Any:
    return _DIGAMMA.formula(m, x) if x.dtype.kind == "c" else m.polygamma(n, x)


def _has_small_order(inputs: list[Any]) -> bool:
    n, x = inputs
    return type(n) is int and 0 <= n <= (0 if x.dtype.kind == "c" else 30)


polygamma_p: Elementwise = Elementwise(
    "special.polygamma",
    in_double(_polygamma),
    (no_derivative("polygamma", "its order"), lambda n, x, out: polygamma_p.on(n + 1, x)),
    native=_DIGAMMA._replace(formula=_native_polygamma, accepts=_has_small_order),
    cost=LONG_POLYNOMIAL,
)


@public
def polygamma(n: Any, x: Any) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    x = inexact(x)
    return polygamma_p(
        int(n) if type(n) is int or isinstance(n, np.integer) else as_tensor(n, x.dtype), x
    )


@public
def digamma(x: Any, /) -> Tensor:
    """The derivative of `gammaln`."""
    return polygamma(0, x)


psi = FUNCTIONS["special.psi"] = digamma


_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)  # numbers 2 to 12
_STIRLING = 16  # from here on, series with those numbers are exact to rounding


def stirling_rest(x: Any) -> Any:
    """What Stirling's formula leaves of `gammaln(x)`, for `x` of at least 16."""
    inverse, total = 1 / x, 0
    for k, number in reversed(list(enumerate(_BERNOULLI, 1))):
        total = total * (inverse * inverse) + number / (2 * k * (2 * k - 1))
    return total * inverse


def _betaln(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """SciPy subtracts large values of `gammaln`. In Stirling's form they cancel on paper."""
    out = scipy.special.betaln(a, b)
    small, large, total = np.minimum(a, b), np.maximum(a, b), a + b
    if not (is_far := (small > 0) & (large > 100) & (total < 1e300)).any():
        return out
    gap = stirling_rest(large) - stirling_rest(total) - small * (np.log(total) - 1)
    gap -= (large - 0.5) * np.log1p(small / large)
    return np.where(is_far, scipy.special.gammaln(small) + gap, out)


def _digamma_gap(a: Tensor, b: Tensor) -> Tensor:
    """`digamma(a + b) - digamma(a)` for positive numbers, with a factor `b` in each term."""
    steps = iota(_STIRLING, a.dtype)
    starts = a[..., None] + steps
    near = reductions.sum(b[..., None] / (starts + b[..., None]) / starts, axis=-1)
    a = a + _STIRLING
    low, high = 1 / a, 1 / (a + b)
    fall = b * high * low  # low - high
    total, power, difference = np.log1p(b / a) + fall / 2, 1, 0
    for k, number in enumerate(_BERNOULLI, 1):
        difference = difference * (low * low) + power * fall * (low + high)
        power = power * (high * high)
        total = total + number / (2 * k) * difference
    return near + total


def _betaln_slope(a: Any, b: Any) -> Any:
    a, b = (as_tensor(x, np.float64) for x in (a, b))
    usual = polygamma_p(0, a) - polygamma_p(0, a + b)
    return amended(usual, (b > 0) & (b < a / 64), lambda: -_digamma_gap(a, b))


gamma = special("gamma", lambda x, out: out * polygamma_p.on(0, x), doc="The gamma function.")
gammaln = special(
    "gammaln",
    lambda x, out: polygamma_p.on(0, x),
    doc="`log(abs(gamma(x)))`.",
    **vector_code("gammaln"),
)
gammasgn = special("gammasgn", None, doc="The sign of `gamma(x)`.")
loggamma = special(
    "loggamma", lambda x, out: polygamma_p.on(0, x), doc="The principal branch of `log(gamma(x))`."
)
beta = special(
    "beta",
    lambda a, b, out: out * _betaln_slope(a, b),
    lambda a, b, out: out * _betaln_slope(b, a),
    doc="The beta function.",
)
betaln = special(
    "betaln",
    lambda a, b, out: _betaln_slope(a, b),
    lambda a, b, out: _betaln_slope(b, a),
    doc="`log(abs(beta(x1, x2)))`.",
    value=_betaln,
    **vector_code("betaln"),
)


@public
def multigammaln(a: Any, d: int) -> Tensor:
    """The logarithm of the gamma function of `d` dimensions; NaN unless `a > (d - 1) / 2`."""
    a = inexact(a)
    if d != int(d) or d < 1:
        raise ValueError(f"multigammaln needs a positive whole number of dimensions, not {d}.")
    total = reductions.sum(gammaln(a[..., None] - iota(int(d), a.dtype) / 2), axis=-1)
    return where(a > (d - 1) / 2, total + d * (d - 1) / 4 * math.log(math.pi), np.nan)
