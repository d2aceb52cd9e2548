"""NumPy's way in: `np.sum(tensor)` and `ndarray * tensor` call the families' functions.

NumPy calls the hooks in `core.methods.operators`, which lead here.
`protocols` finds our function for NumPy's, `ufuncs` adds `out=`, `reduce` and their like, and
`conversions` refuses what would put a tensor into an ndarray. It may import every family.
"""

from pullback.ops.numpy_api import synonyms
from pullback.ops.numpy_api.synonyms import *

__all__: list[str] = []
__all__ += synonyms.__all__
