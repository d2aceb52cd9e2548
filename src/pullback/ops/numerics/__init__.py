"""NumPy's numerical recipes: padding, work on sampled values, and polynomials.

They have no primitives of their own, and may be composed from every family and from `linalg`.
"""

from pullback.ops.numerics import padding, polynomials, sampled
from pullback.ops.numerics.padding import *
from pullback.ops.numerics.polynomials import *
from pullback.ops.numerics.sampled import *

__all__: list[str] = []
__all__ += padding.__all__
__all__ += polynomials.__all__
__all__ += sampled.__all__
