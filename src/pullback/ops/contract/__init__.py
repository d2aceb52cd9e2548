"""Products that sum over shared axes. All of them are the one primitive in `products`.

It may import `reduce` and the families before it.
"""

from pullback.ops.contract import einsums, products
from pullback.ops.contract.einsums import *
from pullback.ops.contract.products import *

__all__: list[str] = []
__all__ += einsums.__all__
__all__ += products.__all__
