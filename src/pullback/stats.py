"""Probability distributions, with the names and arguments of `scipy.stats`."""

from pullback.ops import stats as _stats
from pullback.ops.stats import *  # noqa: F403

__all__: list[str] = []
__all__ += _stats.__all__
