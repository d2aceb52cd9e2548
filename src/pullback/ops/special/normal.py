"""The error function and the normal distribution function."""

import math
from typing import Any

import numpy as np

from pullback.ops.special.evaluation import scipy_unary

__all__ = ["erf", "erfc"]

_TWO_BY_ROOT_PI = 2 / math.sqrt(math.pi)


def _erf_slope(x: Any) -> Any:
    return _TWO_BY_ROOT_PI * np.exp(-(x * x))


erf = scipy_unary("erf", lambda x, out: _erf_slope(x), "The error function.")
erfc = scipy_unary("erfc", lambda x, out: -_erf_slope(x), "`1 - erf(x)`, accurate for large `x`.")
