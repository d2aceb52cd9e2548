"""Distributions of one variable that are made from others: a ratio, a fold and a mixture."""

# pyright: reportIncompatibleMethodOverride=false

import math
from typing import Any

from pullback.core.tensor import Tensor
from pullback.ops.elementwise.arithmetic import floor, square, where
from pullback.ops.elementwise.transcendental import arctan, log, log1p, tan
from pullback.ops.special.normal import erf, erfc, erfcinv, erfinv, log_ndtr
from pullback.ops.stats.distribution import Continuous, Discrete
from pullback.ops.stats.univariate import beta

__all__ = ["cauchy", "halfnorm", "nbinom"]

_ROOT_2 = math.sqrt(2)


class Cauchy(Continuous):
    """The Cauchy distribution, of median `loc` and half width `scale`."""

    def _log_density(self, z: Tensor) -> Tensor:
        far = 2 * log(abs(z)) + log1p(square(1 / z))
        return -where(abs(z) > 1, far, log1p(square(z))) - math.log(math.pi)

    def _tail(self, z: Tensor, upper: bool) -> Tensor:
        z = -z if upper else z
        return where(z < -1, arctan(-1 / z), arctan(z) + math.pi / 2) / math.pi

    def _log_tail(self, z: Tensor, upper: bool) -> Tensor:
        z = -z if upper else z
        near = where(z > 0, log1p(-self._tail(z, True)), log(self._tail(z, False)))
        return where(z < -1e9, -log(-z) - math.log(math.pi), near)  # where arctan(x) is x

    def _quantile(self, q: Tensor, upper: bool) -> Tensor:
        outer = 1 / tan(math.pi * where(q < 0.5, -q, 1 - q))
        z = where(abs(q - 0.5) < 0.25, tan(math.pi * (q - 0.5)), outer)
        return -z if upper else z


class HalfNormal(Continuous):
    """The distribution of the magnitude of a normal number of mean 0 and deviation `scale`."""

    def _support(self) -> tuple[Any, Any]:
        return 0, math.inf

    def _log_density(self, z: Tensor) -> Tensor:
        return 0.5 * math.log(2 / math.pi) - 0.5 * z * z

    def _tail(self, z: Tensor, upper: bool) -> Tensor:
        return (erfc if upper else erf)(z / _ROOT_2)

    def _log_tail(self, z: Tensor, upper: bool) -> Tensor:
        inner = self._tail(z, False)
        if upper:
            return where(z < 1, log1p(-inner), math.log(2) + log_ndtr(-z))
        return where(z < 1, log(inner), log1p(-self._tail(z, True)))

    def _quantile(self, q: Tensor, upper: bool) -> Tensor:
        return _ROOT_2 * (erfcinv if upper else erfinv)(q)


class NegativeBinomial(Discrete):
    """The number of failures before `n` successes of probability `p`. `n` need not be whole."""

    shapes = ("n", "p")

    def _support(self, n: Tensor, p: Tensor) -> tuple[Any, Any]:
        return 0, math.inf

    def _valid(self, n: Tensor, p: Tensor) -> list[Tensor]:
        return [n > 0, p > 0, p <= 1]

    def _log_density(self, k: Tensor, n: Tensor, p: Tensor) -> Tensor:
        return where(k == 0, n * log(p), beta._log_density(p, n, k + 1) + log(p) - log(n + k))

    def _tail(self, k: Tensor, upper: bool, n: Tensor, p: Tensor) -> Tensor:
        return beta._tail(p, upper, n, floor(k) + 1)

    def _log_tail(self, k: Tensor, upper: bool, n: Tensor, p: Tensor) -> Tensor:
        return beta._log_tail(p, upper, n, floor(k) + 1)


cauchy, halfnorm, nbinom = Cauchy("cauchy"), HalfNormal("halfnorm"), NegativeBinomial("nbinom")
