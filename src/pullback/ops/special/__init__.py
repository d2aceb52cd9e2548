"""Special functions, offered as `pb.special`. It loads on first use.

It may import `contract` and the families before it.
"""

from pullback.ops.special import bessel, incomplete, inverses, logistic, normal, student
from pullback.ops.special import gamma as _gamma  # a function takes this name
from pullback.ops.special.bessel import *
from pullback.ops.special.gamma import *
from pullback.ops.special.incomplete import *
from pullback.ops.special.inverses import *
from pullback.ops.special.logistic import *
from pullback.ops.special.normal import *
from pullback.ops.special.student import *

__all__: list[str] = []
__all__ += bessel.__all__
__all__ += _gamma.__all__
__all__ += incomplete.__all__
__all__ += inverses.__all__
__all__ += logistic.__all__
__all__ += normal.__all__
__all__ += student.__all__
