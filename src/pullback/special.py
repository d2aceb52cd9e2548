"""Special functions, with the names and arguments of `scipy.special`."""

from pullback.ops.special import bessel as _bessel
from pullback.ops.special import gamma as _gamma
from pullback.ops.special import incomplete as _incomplete
from pullback.ops.special import logistic as _logistic
from pullback.ops.special import normal as _normal
from pullback.ops.special.bessel import *  # noqa: F403
from pullback.ops.special.gamma import *  # noqa: F403
from pullback.ops.special.incomplete import *  # noqa: F403
from pullback.ops.special.logistic import *  # noqa: F403
from pullback.ops.special.normal import *  # noqa: F403

__all__: list[str] = []
__all__ += _bessel.__all__
__all__ += _gamma.__all__
__all__ += _incomplete.__all__
__all__ += _logistic.__all__
__all__ += _normal.__all__
