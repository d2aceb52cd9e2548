"""Distributions of one variable, in their standard forms."""

# pyright: reportIncompatibleMethodOverride=false

import math
from typing import Any

import numpy as np

from pullback.core.tensor import Tensor
from pullback.ops.elementwise.arithmetic import floor, isinf, where
from pullback.ops.elementwise.identity import vanishing_p
from pullback.ops.elementwise.transcendental import exp, expm1, log, log1p
from pullback.ops.special.extremes import (
    log_beta_density,
    log_beta_tail,
    log_gamma_density,
    log_gamma_tail,
    log_of_tail,
    log_poisson,
)
from pullback.ops.special.gamma import betaln
from pullback.ops.special.incomplete import betainc, betaincc, gammainc, gammaincc
from pullback.ops.special.inverses import (
    betainccinv,
    betaincinv,
    gammainccinv,
    gammaincinv,
    tiny_beta_quantile,
)
from pullback.ops.special.logistic import xlog1py, xlogy
from pullback.ops.special.normal import log_ndtr, ndtr, ndtri
from pullback.ops.special.student import FAR, log_far_tail, log_t_density, stdtr, stdtrit
from pullback.ops.stats.distribution import Continuous, Discrete

__all__ = [
    "beta", "binom", "chi2", "expon", "gamma", "lognorm", "norm", "poisson", "t", "weibull_min",
]  # fmt: skip


def _normal_log_density(z: Tensor) -> Tensor:
    return -0.5 * z * z - 0.5 * math.log(2 * math.pi)


def _gamma_tail(z: Tensor, upper: bool, a: Tensor) -> Tensor:
    return (gammaincc if upper else gammainc)(a, z)


def _beta_tail(z: Tensor, upper: bool, a: Tensor, b: Tensor) -> Tensor:
    return (betaincc if upper else betainc)(a, b, z)


def _beta_quantile(q: Tensor, upper: bool, a: Tensor, b: Tensor) -> Tensor:
    if upper:
        return betainccinv(a, b, q)
    is_tiny, log_x = tiny_beta_quantile(a, b, q)
    return where(is_tiny, exp(log_x), betaincinv(a, b, q))


class Normal(Continuous):
    """The normal distribution, of mean `loc` and standard deviation `scale`."""

    _least_dtype = np.float32  # nothing in it cancels

    def _log_density(self, z: Tensor) -> Tensor:
        return _normal_log_density(z)

    def _tail(self, z: Tensor, upper: bool) -> Tensor:
        return ndtr(-z if upper else z)

    def _log_tail(self, z: Tensor, upper: bool) -> Tensor:
        return log_ndtr(-z if upper else z)

    def _quantile(self, q: Tensor, upper: bool) -> Tensor:
        return -ndtri(q) if upper else ndtri(q)


class StudentT(Continuous):
    """Student's t distribution, of `df` degrees of freedom."""

    shapes = ("df",)

    def _log_density(self, z: Tensor, df: Tensor) -> Tensor:
        return log_t_density(df, z)

    def _tail(self, z: Tensor, upper: bool, df: Tensor) -> Tensor:
        t = -z if upper else z
        return where(t < -1e100, exp(log_far_tail(df, -t)), stdtr(df, t))  # SciPy squares `t`

    def _log_tail(self, z: Tensor, upper: bool, df: Tensor) -> Tensor:
        t = -z if upper else z
        smaller = stdtr(df, where(t > 0, -t, t))
        near = where(t > 0, log1p(-smaller), log(smaller))
        return where(t < -FAR, log_far_tail(df, -t), near)

    def _quantile(self, q: Tensor, upper: bool, df: Tensor) -> Tensor:
        # The smaller tail is half of betainc(df / 2, 1 / 2, x), at x = df / (df + t**2).
        is_far, log_x = tiny_beta_quantile(df / 2, 0.5, 2 * where(q < 0.5, q, 1 - q))
        far = exp((log(df) + log1p(-exp(log_x)) - log_x) / 2)
        t = where(is_far, where(q < 0.5, -far, far), stdtrit(df, q))
        return -t if upper else t


class Positive(Continuous):
    def _support(self, *shapes: Tensor) -> tuple[Any, Any]:
        return 0, math.inf


class Gamma(Positive):
    """The gamma distribution, of shape `a`."""

    shapes = ("a",)

    def _log_density(self, z: Tensor, a: Tensor) -> Tensor:
        return log_gamma_density(a, z)

    def _log_tail(self, z: Tensor, upper: bool, a: Tensor) -> Tensor:
        return log_gamma_tail(a, z, upper)

    def _tail(self, z: Tensor, upper: bool, a: Tensor) -> Tensor:
        return _gamma_tail(z, upper, a)

    def _quantile(self, q: Tensor, upper: bool, a: Tensor) -> Tensor:
        return (gammainccinv if upper else gammaincinv)(a, q)


class ChiSquared(Positive):
    """The chi-squared distribution, of `df` degrees of freedom."""

    shapes = ("df",)

    def _log_density(self, z: Tensor, df: Tensor) -> Tensor:
        return log_gamma_density(df / 2, z / 2) - math.log(2)

    def _log_tail(self, z: Tensor, upper: bool, df: Tensor) -> Tensor:
        return log_gamma_tail(df / 2, z / 2, upper)

    def _tail(self, z: Tensor, upper: bool, df: Tensor) -> Tensor:
        return _gamma_tail(z / 2, upper, df / 2)

    def _quantile(self, q: Tensor, upper: bool, df: Tensor) -> Tensor:
        return 2 * gamma._quantile(q, upper, df / 2)


class Exponential(Positive):
    """The exponential distribution, of mean `scale`."""

    def _hazard(self, z: Tensor) -> Tensor:
        """The cumulative hazard."""
        return z

    def _log_hazard(self, z: Tensor) -> Tensor:
        return log(z)

    def _log_density(self, z: Tensor) -> Tensor:
        return -z

    def _tail(self, z: Tensor, upper: bool, *shapes: Tensor) -> Tensor:
        hazard = self._hazard(z, *shapes)
        return exp(-hazard) if upper else -expm1(-hazard)

    def _log_tail(self, z: Tensor, upper: bool, *shapes: Tensor) -> Tensor:
        hazard = self._hazard(z, *shapes)
        if upper:
            return -hazard
        return log_of_tail(
            -expm1(-hazard), lambda: exp(-hazard), lambda: self._log_hazard(z, *shapes)
        )

    def _quantile(self, q: Tensor, upper: bool) -> Tensor:
        return -log(q) if upper else -log1p(-q)


class Weibull(Exponential):
    """The Weibull distribution, of shape `c`."""

    shapes = ("c",)

    def _hazard(self, z: Tensor, c: Tensor) -> Tensor:
        return z**c

    def _log_hazard(self, z: Tensor, c: Tensor) -> Tensor:
        return c * log(z)

    def _log_density(self, z: Tensor, c: Tensor) -> Tensor:
        return log(c) + xlogy(c - 1, z) - z**c

    def _quantile(self, q: Tensor, upper: bool, c: Tensor) -> Tensor:
        return super()._quantile(q, upper) ** (1 / c)


class LogNormal(Positive):
    """The distribution whose logarithm is normal, of mean `log(scale)` and deviation `s`."""

    shapes = ("s",)

    def _outside(self, z: Tensor, s: Tensor) -> Tensor:
        return (z <= 0) | isinf(z)

    def _log_density(self, z: Tensor, s: Tensor) -> Tensor:
        return _normal_log_density(log(z) / s) - log(s) - log(z)

    def _tail(self, z: Tensor, upper: bool, s: Tensor) -> Tensor:
        return norm._tail(log(z) / s, upper)

    def _log_tail(self, z: Tensor, upper: bool, s: Tensor) -> Tensor:
        return norm._log_tail(log(z) / s, upper)

    def _quantile(self, q: Tensor, upper: bool, s: Tensor) -> Tensor:
        return exp(s * norm._quantile(q, upper))


class Beta(Continuous):
    """The beta distribution, of shapes `a` and `b`."""

    shapes = ("a", "b")

    def _tail(self, z: Tensor, upper: bool, a: Tensor, b: Tensor) -> Tensor:
        return _beta_tail(z, upper, a, b)

    def _quantile(self, q: Tensor, upper: bool, a: Tensor, b: Tensor) -> Tensor:
        # Derivatives need the distance from the nearer end, which a number near 1 has lost.
        rest = _beta_quantile(q, not upper, b, a)
        return where(rest < 0.5, 1 - rest, _beta_quantile(q, upper, a, b))

    def _support(self, a: Tensor, b: Tensor) -> tuple[Any, Any]:
        return 0, 1

    def _log_density(self, z: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return log_beta_density(a, b, z)

    def _log_tail(self, z: Tensor, upper: bool, a: Tensor, b: Tensor) -> Tensor:
        return log_beta_tail(a, b, z, upper)


class Poisson(Discrete):
    """The Poisson distribution, of mean `mu`."""

    shapes = ("mu",)

    def _support(self, mu: Tensor) -> tuple[Any, Any]:
        return 0, math.inf

    def _valid(self, mu: Tensor) -> list[Tensor]:
        return [mu >= 0]

    def _log_density(self, k: Tensor, mu: Tensor) -> Tensor:
        return log_poisson(k, mu)

    def _log_tail(self, k: Tensor, upper: bool, mu: Tensor) -> Tensor:
        return log_gamma_tail(floor(k) + 1, mu, not upper)

    def _tail(self, k: Tensor, upper: bool, mu: Tensor) -> Tensor:
        return _gamma_tail(mu, not upper, floor(k) + 1)


class Binomial(Discrete):
    """The number of successes in `n` trials of probability `p`."""

    shapes = ("n", "p")

    def _support(self, n: Tensor, p: Tensor) -> tuple[Any, Any]:
        return 0, n

    def _valid(self, n: Tensor, p: Tensor) -> list[Tensor]:
        return [n >= 0, floor(n) == n, p >= 0, p <= 1]

    def _log_density(self, k: Tensor, n: Tensor, p: Tensor) -> Tensor:
        found = log_beta_density(k + 1, n - k + 1, p) - log1p(n)
        # At the ends there is one way, and rounding its logarithm would swamp a small result.
        ways = vanishing_p(-betaln(k + 1, n - k + 1) - log1p(n))
        return where((k == 0) | (k == n), ways + xlogy(k, p) + xlog1py(n - k, -p), found)

    def _log_tail(self, k: Tensor, upper: bool, n: Tensor, p: Tensor) -> Tensor:
        return log_beta_tail(floor(k) + 1, n - floor(k), p, not upper)

    def _tail(self, k: Tensor, upper: bool, n: Tensor, p: Tensor) -> Tensor:
        k = floor(k)
        return _beta_tail(p, not upper, k + 1, n - k)


norm, t, gamma, beta = Normal("norm"), StudentT("t"), Gamma("gamma"), Beta("beta")
chi2, expon, lognorm = ChiSquared("chi2"), Exponential("expon"), LogNormal("lognorm")
weibull_min, poisson, binom = Weibull("weibull_min"), Poisson("poisson"), Binomial("binom")
