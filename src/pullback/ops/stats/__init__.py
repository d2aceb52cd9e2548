"""Probability distributions, offered as `pb.stats`. It loads on first use.

It may import `special`, `linalg` and the families before them.
"""

from pullback.ops.stats import derived, multivariate, shares, univariate
from pullback.ops.stats.derived import *
from pullback.ops.stats.multivariate import *
from pullback.ops.stats.shares import *
from pullback.ops.stats.univariate import *

__all__: list[str] = []
__all__ += derived.__all__
__all__ += multivariate.__all__
__all__ += shares.__all__
__all__ += univariate.__all__
