"""Special functions, with the names and arguments of `scipy.special`."""

from pullback.ops.special import logistic as _logistic
from pullback.ops.special import normal as _normal
from pullback.ops.special.logistic import *  # noqa: F403
from pullback.ops.special.normal import *  # noqa: F403

__all__ = []
__all__ += _logistic.__all__
__all__ += _normal.__all__
