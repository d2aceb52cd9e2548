"""The inverses of the incomplete gamma and beta functions.

Where `tail(shapes, x) == y`, `x` changes by `(dy - slope * dshape) / density`.
"""

from typing import Any

import numpy as np

from pullback.core.primitive import Rule
from pullback.core.tensor import as_tensor
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.special.evaluation import special
from pullback.ops.special.incomplete import _beta_density, _by_a, _by_b, _gamma_density

__all__ = ["betainccinv", "betaincinv", "gammainccinv", "gammaincinv"]


def _partials(density: Rule, slopes: tuple[Rule, ...], sign: int) -> list[Rule]:
    """In each shape and then in `y`, for the lower tail (`sign` 1) or the upper (-1)."""

    def by_shape(slope_of: Rule) -> Rule:
        def partial(*args: Any) -> Any:
            *shapes, y, x = (as_tensor(value, np.float64) for value in args)
            slope, height = slope_of(*shapes, x, y), density(*shapes, x)
            # At an end of the support both are 0, and `x` stays where it is.
            return -slope / where((slope == 0) & (height == 0), 1, height)

        return partial

    return [*map(by_shape, slopes), lambda *args: sign / density(*args[:-2], args[-1])]


gammaincinv = special(
    "gammaincinv",
    *_partials(_gamma_density, (_by_a,), 1),
    doc="The `x` with `gammainc(x1, x) == x2`.",
)
gammainccinv = special(
    "gammainccinv",
    *_partials(_gamma_density, (_by_a,), -1),
    doc="The `x` with `gammaincc(x1, x) == x2`.",
)
betaincinv = special(
    "betaincinv",
    *_partials(_beta_density, (_by_a, _by_b), 1),
    doc="The `x` with `betainc(x1, x2, x) == x3`.",
)
betainccinv = special(
    "betainccinv",
    *_partials(_beta_density, (_by_a, _by_b), -1),
    doc="The `x` with `betaincc(x1, x2, x) == x3`.",
)
