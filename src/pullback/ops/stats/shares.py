"""The distributions of shares of a whole: Dirichlet's and the multinomial.

Each is that of independent gamma or Poisson numbers, given their sum. Written so, it is as accurate
at large parameters as those densities are, where a sum of `gammaln` would cancel.
"""

from typing import Any

import numpy as np

from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.arithmetic import floor, where
from pullback.ops.elementwise.transcendental import exp, log
from pullback.ops.reduce import reductions
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import moveaxis
from pullback.ops.special.evaluation import floats
from pullback.ops.stats.distribution import Frozen
from pullback.ops.stats.univariate import gamma, poisson

__all__ = ["dirichlet", "multinomial"]


def _in_double(*args: Any) -> tuple[Any, ...]:
    """The dtype of the result, and then the operands."""
    operands = floats(*args)
    return operands[0].dtype, *(as_tensor(x, np.float64) for x in operands)


def _are_shares(x: Tensor, dtype: np.dtype) -> Tensor:
    """The sum may be off by as much as single precision, or a finite difference, would move it."""
    slack = max(1e-4, 4 * float(np.finfo(dtype).eps))
    return reductions.all(x >= 0, -1) & (abs(reductions.sum(x, -1) - 1) <= slack)


class Dirichlet:
    """The Dirichlet distribution."""

    def __repr__(self) -> str:
        return "pullback.stats.dirichlet"

    def __call__(self, alpha: Any) -> Frozen:
        """This distribution with its parameters fixed."""
        return Frozen(self, (alpha,), {})

    @dispatched
    def logpdf(self, x: Any, alpha: Any) -> Tensor:
        """The logarithm of the density: -inf for shares that are negative or do not sum to 1.

        Args:
            x: Shares along the first axis, as in SciPy. The last share may be left out.
            alpha: A vector of positive concentrations.
        """
        dtype, x, alpha = _in_double(x, alpha)
        if alpha.ndim != 1 or not x.ndim or alpha.size - x.shape[0] not in (0, 1):
            raise ShapeError(
                "dirichlet needs a vector alpha, and an x with a share for each of its elements "
                f"along the first axis, not shapes {alpha.shape} and {x.shape}."
            )
        x, total = moveaxis(x, 0, -1), reductions.sum(alpha)
        if x.shape[-1] < alpha.size:
            x = concatenate([x, 1 - reductions.sum(x, -1, keepdims=True)], -1)
        with np.errstate(all="ignore"):
            # The gamma densities hold exp(-total * sum(x)), and this takes its slope out again.
            inside = total * (reductions.sum(x, -1) - 1) + (alpha.size - 1) * log(total)
            inside += reductions.sum(gamma._log_density(total * x, alpha), -1)
            inside -= gamma._log_density(total, total)
            is_outside = ~_are_shares(x, dtype) & reductions.all(x == x, -1)
            result = where(is_outside, -np.inf, inside) * where(
                reductions.all(alpha > 0), 1, np.nan
            )
        return as_tensor(result[..., 0] if result.shape == (1,) else result, dtype)

    @dispatched
    def pdf(self, x: Any, alpha: Any) -> Tensor:
        """The density."""
        return exp(self.logpdf(x, alpha))


class Multinomial:
    """The counts of each outcome in `n` trials."""

    def __repr__(self) -> str:
        return "pullback.stats.multinomial"

    def __call__(self, n: Any, p: Any) -> Frozen:
        """This distribution with its parameters fixed."""
        return Frozen(self, (n, p), {})

    @dispatched
    def logpmf(self, x: Any, n: Any, p: Any) -> Tensor:
        """The logarithm of the probability: -inf for counts that cannot occur.

        Args:
            x: Counts along the last axis.
            n: The number of trials.
            p: The outcomes' probabilities along the last axis. Unless they sum to 1, it gives NaN.
        """
        dtype, x, n, p = _in_double(x, n, p)
        if not p.ndim or x.shape[-1:] != p.shape[-1:]:
            raise ShapeError(
                f"multinomial needs counts and probabilities alike, not {x.shape} and {p.shape}."
            )
        with np.errstate(all="ignore"):
            # The Poisson terms hold exp(-n * sum(p)), and this takes its slope out again.
            inside = n * (reductions.sum(p, -1) - 1) - poisson._log_density(n, n)
            inside = inside + reductions.sum(poisson._log_density(x, n[..., None] * p), -1)
            is_outside = reductions.any((x < 0) | (floor(x) < x), -1)
            is_outside = is_outside | (abs(reductions.sum(x, -1) - n) > 0)
            is_valid = _are_shares(p, dtype) & (n >= 0) & (floor(n) == n)
            return as_tensor(where(is_outside, -np.inf, inside) * where(is_valid, 1, np.nan), dtype)

    @dispatched
    def pmf(self, x: Any, n: Any, p: Any) -> Tensor:
        """The probability."""
        return exp(self.logpmf(x, n, p))


dirichlet, multinomial = Dirichlet(), Multinomial()
