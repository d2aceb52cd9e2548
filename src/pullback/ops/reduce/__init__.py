"""Ops that combine the elements along axes: sums, extremes, running totals and statistics.

It may import `index` and the families before it.
"""

from pullback.ops.reduce import comparing, cumulative, exponentials, reductions, statistics
from pullback.ops.reduce.comparing import *
from pullback.ops.reduce.cumulative import *
from pullback.ops.reduce.exponentials import *
from pullback.ops.reduce.reductions import *
from pullback.ops.reduce.statistics import *

__all__: list[str] = []
__all__ += comparing.__all__
__all__ += cumulative.__all__
__all__ += exponentials.__all__
__all__ += reductions.__all__
__all__ += statistics.__all__
