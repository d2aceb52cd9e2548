"""Probability distributions, with the names and arguments of `scipy.stats`."""

from pullback.ops.stats import multivariate as _multivariate
from pullback.ops.stats import univariate as _univariate
from pullback.ops.stats.multivariate import *  # noqa: F403
from pullback.ops.stats.univariate import *  # noqa: F403

__all__: list[str] = []
__all__ += _multivariate.__all__
__all__ += _univariate.__all__
