"""Making arrays: filled ones, ranges and grids, and ones assembled from blocks.

It may import `shape` and `elementwise`.
"""

from pullback.ops.creation import assembling, filled, grids
from pullback.ops.creation.assembling import *
from pullback.ops.creation.filled import *
from pullback.ops.creation.grids import *

__all__: list[str] = []
__all__ += assembling.__all__
__all__ += filled.__all__
__all__ += grids.__all__
