"""The primitives behind GELU: `x * cdf(x)`, for the normal distribution or its tanh look-alike.

GELU is the longest elementwise formula in a transformer. A large array goes through native code
in blocks of one size, so that it compiles once. The slope is a primitive too, and does the same.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops, special
from pullback.compiler.eager import run_natively
from pullback.core.halves import in_single
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.family import Elementwise

_BLOCK = 1 << 16
_PEAK = 1 / math.sqrt(2 * math.pi)
_LINEAR, _CUBIC = 2 * _PEAK, 2 * _PEAK * 0.044715

# Abramowitz and Stegun 26.2.17: the tail beyond x is density(x) * polynomial(1 / (1 + p * x)),
# to within 7.5e-8, which is float32's resolution.
_P, _TAIL = 0.2316419, (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)


def _in_blocks(formula: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @in_single
    @np.errstate(over="ignore")
    def evaluate(x: Any) -> Any:
        if np.size(x) <= _BLOCK or x.dtype.char not in "fd":
            return formula(x)
        flat, out = x.ravel(), np.empty(x.size, x.dtype)
        for start in (*range(0, x.size - _BLOCK, _BLOCK), x.size - _BLOCK):  # the last overlaps
            block = slice(start, start + _BLOCK)
            out[block] = run_natively(formula, [flat[block]], (0,))
        return out.reshape(x.shape)

    return evaluate


def _density(x: Any) -> Any:
    return _PEAK * np.exp(-0.5 * (x * x))


def _cdf(x: Any) -> Any:
    if isinstance(x, Tensor) and x.dtype == np.float64:
        return special.ndtr(x)
    if isinstance(x, Tensor):
        return 0.5 + 0.5 * special.erf(x * math.sqrt(0.5))
    if x.dtype == np.float64:
        from scipy.special import ndtr

        return ndtr(x)
    t = 1 / (1 + _P * np.abs(x))  # SciPy's erf is not vectorized, and ten times slower
    tail = _TAIL[0] * t
    for coefficient in _TAIL[1:]:
        tail += coefficient
        tail *= t
    return 0.5 + np.copysign(0.5 - tail * _density(x), x)


def _doubled_cubic(x: Any, sign: int) -> Any:
    return x * (2 * sign * _LINEAR + 2 * sign * _CUBIC * (x * x))


def _tanh_cdf(x: Any) -> Any:
    """`(1 + tanh(cubic)) / 2`, in the form that does not cancel on the left."""
    return 1 / (1 + np.exp(_doubled_cubic(x, -1)))


def _tanh_slope(x: Any) -> Any:
    share = _tanh_cdf(x)
    return share * (1 + (1 - share) * x * (2 * _LINEAR + 6 * _CUBIC * (x * x)))


def _tanh_curvature(x: Any) -> Any:
    u, rate = _doubled_cubic(x, 1), _LINEAR + 3 * _CUBIC * (x * x)
    bell = 4 * ops.sigmoid(u) * ops.sigmoid(-u)
    return bell * (rate + x * (3 * _CUBIC * x - np.tanh(u / 2) * rate * rate))


def _define(name: str, formula: Callable[[Any], Any], slope: Callable[[Any], Any]) -> Elementwise:
    return Elementwise(name, _in_blocks(formula), (lambda x, out: slope(x),), decompose=formula)


gelu_slope_p = _define(
    "nn.gelu_slope", lambda x: _cdf(x) + x * _density(x), lambda x: (2 - x * x) * _density(x)
)
gelu_p = _define("nn.gelu", lambda x: x * _cdf(x), gelu_slope_p.on)
gelu_tanh_slope_p = _define("nn.gelu_tanh_slope", _tanh_slope, _tanh_curvature)
gelu_tanh_p = _define("nn.gelu_tanh", lambda x: x * _tanh_cdf(x), gelu_tanh_slope_p.on)
