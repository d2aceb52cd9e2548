"""Gamma and beta densities and tails, as logarithms that hold for extreme operands too.

All take float64. At large shapes the terms of a density's usual formula are far larger than their
sum, so there it is written as Loader (2000) does, with Stirling's series and a deviance. A tail
that is too small for its derivatives to be formed is the density times a continued fraction (DLMF
8.9.1, 8.9.2 and 8.17.22), of which so far out a few terms are exact to rounding.
"""

import math
from collections.abc import Callable

from pullback.core.tensor import Tensor
from pullback.ops.elementwise.arithmetic import isfinite, square, where
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.elementwise.transcendental import log, log1p
from pullback.ops.special.evaluation import amended
from pullback.ops.special.gamma import betaln, gammaln, stirling_rest
from pullback.ops.special.incomplete import betainc, betaincc, gammainc, gammaincc
from pullback.ops.special.logistic import xlog1py, xlogy

_LARGE = 100  # a shape
_TINY = 1e-60  # a tail
_DEPTH = 10


def _deviance(k: Tensor, x: Tensor) -> Tensor:
    """`k * log(k / x) + x - k`."""
    gap = k - x
    ratio = gap / (k + x)
    series, squared = 0, square(ratio)
    for n in range(19, 1, -2):
        series = (series + 1 / n) * squared
    quotient = k / x
    is_plain = (quotient > 1e-100) & (quotient < 1e100)
    far = k * where(is_plain, log(quotient), log(k) - log(x)) - gap
    return where(abs(ratio) < 0.1, ratio * (gap + 2 * k * series), far)


def log_poisson(k: Tensor, x: Tensor) -> Tensor:
    """The logarithm of `x**k * exp(-x) / gamma(k + 1)`."""
    return amended(
        xlogy(k, x) - x - gammaln(k + 1),
        (k > _LARGE) & (x > 0) & isfinite(x),
        lambda: _saddle(k, x),
    )


def _saddle(k: Tensor, x: Tensor) -> Tensor:
    return -_deviance(k, x) - stirling_rest(k) - 0.5 * (log(k) + math.log(2 * math.pi))


def log_gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return amended(
        xlogy(a - 1, x) - x - gammaln(a),
        (a > _LARGE) & (x > 0) & isfinite(x),
        lambda: _saddle(a - 1, x),
    )


def log_beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    def by_deviances() -> Tensor:
        j, k, n = a - 1, b - 1, a + b - 2
        rests = stirling_rest(n) - stirling_rest(j) - stirling_rest(k)
        widths = 0.5 * (log(1 / j + 1 / k) - math.log(2 * math.pi)) + log1p(n)
        return rests + widths - _deviance(j, n * x) - _deviance(k, n * (1 - x))

    usual = xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)
    return amended(usual, (a > _LARGE) & (b > _LARGE) & (x > 0) & (x < 1), by_deviances)


def log_of_tail(
    tail: Tensor, other: Callable[[], Tensor], far: Callable[[], Tensor] | None = None
) -> Tensor:
    """`log(tail)`, by way of the `other` tail near 1, and by `far` near 0."""
    result = amended(log(tail), tail > 0.9, lambda: log1p(-other()))
    return result if far is None else amended(result, stop_gradient(tail) < _TINY, far)


def log_gamma_tail(a: Tensor, x: Tensor, upper: bool) -> Tensor:
    def far_above() -> Tensor:
        gap, rest = x - a, 0
        for n in range(_DEPTH, 0, -1):
            rest = n * ((a - n) / (gap + (2 * n + 1) + rest))
        return where(x == math.inf, -math.inf, log_gamma_density(a, x) - log1p((1 - a + rest) / x))

    def far_below() -> Tensor:
        gap, rest = a - x, 0
        for n in range(_DEPTH + 6, 0, -1):
            rest = n * (x / (gap + n + rest))
        return log_poisson(a, x) - log1p((rest - x) / a)

    own, other = (gammaincc, gammainc) if upper else (gammainc, gammaincc)
    return log_of_tail(own(a, x), lambda: other(a, x), far_above if upper else far_below)


def log_beta_tail(a: Tensor, b: Tensor, x: Tensor, upper: bool) -> Tensor:
    def far() -> Tensor:
        # The even part of the fraction, in which only `gap` depends on the distance from the mean.
        p, q, near, rest = (b, a, 1 - x, x) if upper else (a, b, x, 1 - x)
        gap, tail = p * rest - q * near + 1, 0
        for m in range(_DEPTH, 0, -1):
            above = (p + (m - 1)) / (p + (2 * m - 1)) * ((p + q + (m - 1)) / (p + (2 * m - 1)))
            below = m + m * (q - m) * near / (p + (2 * m - 1))
            below = below + (p + m) / (p + (2 * m + 1)) * (gap + m * (1 + rest))
            tail = above * (m * (q - m) * near) * (near / (below + tail))
        return log_beta_density(a, b, x) + log(x) + log1p(-x) - log(p / (p + 1) * gap + tail)

    own, other = (betaincc, betainc) if upper else (betainc, betaincc)
    return log_of_tail(own(a, b, x), lambda: other(a, b, x), far)
