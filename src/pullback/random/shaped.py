"""Distributions that have a shape parameter, drawn as the quantile of a uniform number.

Unlike rejection, that takes the same bits whatever the parameters are. So a draw is a smooth
function of them, and its gradient is the one that finite differences find.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.reduce.refusals import refuse
from pullback.ops.special.counts import count_quantile
from pullback.ops.special.gamma import gammaln
from pullback.ops.special.inverses import gammaincinv
from pullback.ops.special.logistic import softmax
from pullback.ops.special.normal import ndtri
from pullback.random.arguments import Size, draw_shape, prepared
from pullback.random.generator import BitSource

_LARGE = 1e4  # from this shape on, Cornish and Fisher's expansion is within 1e-11
_SMALL = -40  # below this logarithm, the distribution function is a plain power
_MOST_EVENTS = 1e15  # doubles count exactly up to 9e15


def _log_gamma_quantile(a: Tensor, u: Tensor) -> Tensor:
    """The logarithm of `gammaincinv(a, u)`, which for a small shape would underflow."""
    with np.errstate(all="ignore"):
        small = (ops.log(u) + gammaln(a + 1)) / a
        usual = ops.log(gammaincinv(ops.where((a > 0) & (a < _LARGE), a, 1), u))
        return ops.where(a < _LARGE, ops.where(small < _SMALL, small, usual), _nearly_normal(a, u))


def _nearly_normal(a: Tensor, u: Tensor) -> Tensor:
    z, step = ndtri(u), 1 / ops.sqrt(a)
    w = z * z
    terms = (
        z,
        (w - 1) / 3,
        z * (w - 7) / 36,
        (16 - w * (7 + 3 * w)) / 810,
        z * (w * (256 + 9 * w) - 433) / 38880,
    )
    total: Any = 0
    for term in reversed(terms):
        total = (total + term) * step
    return ops.log(a) + ops.log1p(total)


def _in_double(size: Size, dtype: DTypeLike | None, *parameters: Any) -> tuple[Any, ...]:
    """Like `prepared`, but the parameters are float64, in which these draws are computed."""
    shape, dtype, *_ = prepared(size, dtype, *parameters)
    if kind_of(np.dtype(dtype)) != "f":
        raise TypeError(f"This draw has real parameters and results, not {dtype}.")
    return shape, dtype, *(as_tensor(x, np.float64) for x in parameters)


class ShapedDraws(BitSource):
    """The methods of `Generator` for these distributions."""

    def _log_gamma(self, a: Tensor, shape: tuple[int, ...]) -> Tensor:
        return _log_gamma_quantile(a, self._unit(shape, np.dtype(np.float64)))

    def _count(self, family: str, shape: tuple[int, ...], *parameters: Tensor) -> Tensor:
        u = self._unit(shape, np.dtype(np.float64))
        return count_quantile(family, u, False, *parameters).astype(np.int64)

    @dispatched
    def gamma(
        self, shape: Any, scale: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Gamma numbers of mean `shape * scale`."""
        size, dtype, a, scale = _in_double(size, dtype, shape, scale)
        refuse((a < 0) | (scale < 0), "The shape and the scale of a gamma draw cannot be negative.")
        return as_tensor(ops.exp(self._log_gamma(a, draw_shape(size))) * scale, dtype)

    def standard_gamma(
        self, shape: Any, size: Size = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """`gamma` of scale 1."""
        return self.gamma(shape, 1, size, dtype)

    @dispatched
    def chisquare(self, df: Any, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
        """Chi-squared numbers of `df` degrees of freedom."""
        shape, dtype, df = _in_double(size, dtype, df)
        refuse(df <= 0, "The degrees of freedom must be positive.")
        return as_tensor(2 * ops.exp(self._log_gamma(df / 2, shape)), dtype)

    @dispatched
    def standard_t(self, df: Any, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
        """Numbers from Student's t distribution of `df` degrees of freedom."""
        shape, dtype, df = _in_double(size, dtype, df)
        refuse(df <= 0, "The degrees of freedom must be positive.")
        spread = ops.exp((ops.log(df / 2) - self._log_gamma(df / 2, shape)) / 2)
        return as_tensor(ndtri(self._unit(shape, np.dtype(np.float64))) * spread, dtype)

    @dispatched
    def beta(self, a: Any, b: Any, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
        """Beta numbers of mean `a / (a + b)`."""
        shape, dtype, a, b = _in_double(size, dtype, a, b)
        refuse((a <= 0) | (b <= 0), "The shapes of a beta draw must be positive.")
        return as_tensor(ops.sigmoid(self._log_gamma(a, shape) - self._log_gamma(b, shape)), dtype)

    @dispatched
    def dirichlet(self, alpha: Any, size: Size = None, dtype: DTypeLike | None = None) -> Tensor:
        """Shares that sum to 1, along a last axis after those of `size`.

        `alpha` is a vector of concentrations, or a stack of them.
        """
        _, dtype, alpha = _in_double(None, dtype, alpha)
        if not alpha.ndim or not alpha.shape[-1]:
            raise ShapeError(
                f"dirichlet needs a vector of concentrations, not shape {alpha.shape}."
            )
        shape = (*draw_shape(size, alpha[..., 0]), alpha.shape[-1])
        is_bad = (alpha < 0) | ops.all(alpha == 0, axis=-1, keepdims=True)
        refuse(is_bad, "The concentrations of a Dirichlet draw cannot be negative, or all 0.")
        return as_tensor(softmax(self._log_gamma(alpha, shape), axis=-1), dtype)

    @dispatched
    def poisson(self, lam: Any = 1.0, size: Size = None) -> Tensor:
        """Poisson counts of mean `lam`. Like all integers they have no gradient."""
        shape, _, lam = _in_double(size, None, lam)
        is_valid = (lam >= 0) & (lam <= _MOST_EVENTS)
        refuse(~is_valid, "The mean of a Poisson draw lies between 0 and 1e15.")
        return self._count("poisson", shape, lam)

    @dispatched
    def binomial(self, n: Any, p: Any, size: Size = None) -> Tensor:
        """How many of `n` trials succeed, each with probability `p`."""
        shape, _, n, p = _in_double(size, None, n, p)
        is_valid = (n >= 0) & (n <= _MOST_EVENTS) & (ops.floor(n) == n) & (p >= 0) & (p <= 1)
        refuse(~is_valid, "A binomial draw needs a whole n from 0 to 1e15, and p from 0 to 1.")
        return self._count("binom", shape, n, p)

    @dispatched
    def negative_binomial(self, n: Any, p: Any, size: Size = None) -> Tensor:
        """How many trials fail before `n` succeed, each with probability `p`."""
        shape, _, n, p = _in_double(size, None, n, p)
        is_valid = (n > 0) & (p <= 1) & ((n + 1) * (1 - p) < _MOST_EVENTS * p)
        refuse(~is_valid, "A negative binomial draw needs n > 0, 0 < p <= 1 and a mean below 1e15.")
        return self._count("nbinom", shape, n, p)
