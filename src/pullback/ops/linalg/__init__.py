"""Linear algebra, offered as `pb.linalg`. It loads on first use.

It may import `contract` and the families before it.
"""

from pullback.ops.linalg import (
    banded,
    determinants,
    eigen,
    lenient,
    norms,
    orthogonal,
    pivoted,
    products,
    pseudoinverse,
    schur,
    solving,
)
from pullback.ops.linalg.banded import *
from pullback.ops.linalg.determinants import *
from pullback.ops.linalg.eigen import *
from pullback.ops.linalg.lenient import *
from pullback.ops.linalg.norms import *
from pullback.ops.linalg.orthogonal import *
from pullback.ops.linalg.pivoted import *
from pullback.ops.linalg.products import *
from pullback.ops.linalg.pseudoinverse import *
from pullback.ops.linalg.schur import *
from pullback.ops.linalg.solving import *

__all__: list[str] = []
__all__ += banded.__all__
__all__ += determinants.__all__
__all__ += eigen.__all__
__all__ += lenient.__all__
__all__ += norms.__all__
__all__ += orthogonal.__all__
__all__ += pivoted.__all__
__all__ += products.__all__
__all__ += pseudoinverse.__all__
__all__ += schur.__all__
__all__ += solving.__all__
