"""Special functions, with the names and arguments of `scipy.special`."""

from pullback.ops import special as _special
from pullback.ops.special import *  # noqa: F403

__all__: list[str] = []
__all__ += _special.__all__
