"""Ops that move elements and compute nothing: reshaping, slicing, joining and arranging.

This is the first family, so it imports only the loose modules of `ops`.
"""

from pullback.ops.shape import arranging, joining, reshaping
from pullback.ops.shape.arranging import *
from pullback.ops.shape.joining import *
from pullback.ops.shape.reshaping import *

__all__: list[str] = []
__all__ += arranging.__all__
__all__ += joining.__all__
__all__ += reshaping.__all__
