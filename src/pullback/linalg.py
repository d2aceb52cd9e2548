"""Linear algebra, with the names and arguments of `numpy.linalg` and `scipy.linalg`."""

from numpy.linalg import LinAlgError

from pullback.ops import linalg as _linalg
from pullback.ops.linalg import *  # noqa: F403

__all__ = ["LinAlgError"]
__all__ += _linalg.__all__
