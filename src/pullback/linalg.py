"""Linear algebra, with the names and arguments of `numpy.linalg` and `scipy.linalg`."""

from numpy.linalg import LinAlgError

from pullback.ops.linalg import determinants as _determinants
from pullback.ops.linalg import eigen as _eigen
from pullback.ops.linalg import norms as _norms
from pullback.ops.linalg import orthogonal as _orthogonal
from pullback.ops.linalg import products as _products
from pullback.ops.linalg import pseudoinverse as _pseudoinverse
from pullback.ops.linalg import solving as _solving
from pullback.ops.linalg.determinants import *  # noqa: F403
from pullback.ops.linalg.eigen import *  # noqa: F403
from pullback.ops.linalg.norms import *  # noqa: F403
from pullback.ops.linalg.orthogonal import *  # noqa: F403
from pullback.ops.linalg.products import *  # noqa: F403
from pullback.ops.linalg.pseudoinverse import *  # noqa: F403
from pullback.ops.linalg.solving import *  # noqa: F403

__all__ = ["LinAlgError"]
__all__ += _determinants.__all__
__all__ += _eigen.__all__
__all__ += _norms.__all__
__all__ += _orthogonal.__all__
__all__ += _products.__all__
__all__ += _pseudoinverse.__all__
__all__ += _solving.__all__
