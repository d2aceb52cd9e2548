"""Linear algebra, with the names and arguments of `numpy.linalg` and `scipy.linalg`.

Most of it is `ops.linalg`. The functions of a matrix are here, since they use transforms.
"""

from numpy.linalg import LinAlgError

from pullback.linalg.powers import fractional_matrix_power, logm, sqrtm
from pullback.linalg.spectral import eigh_function
from pullback.ops import linalg as _linalg
from pullback.ops.linalg import *

__all__ = ["LinAlgError", "eigh_function", "fractional_matrix_power", "logm", "sqrtm"]
__all__ += _linalg.__all__
