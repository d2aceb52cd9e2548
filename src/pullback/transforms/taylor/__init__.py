"""Taylor mode: all derivatives along a curve, at a cost that is polynomial in their order.

`series` derives each primitive's recurrence from its first derivative. `walk` takes those along the
tape, and has `jet`. `whole` has the rules that give all terms at once, for loops and branches.
"""

from pullback.transforms.taylor import whole as _whole  # noqa: F401  (it fills `WHOLE_RULES`)
from pullback.transforms.taylor.walk import jet

__all__ = ["jet"]
