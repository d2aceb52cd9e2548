"""The distribution function of Student's t, and its inverse.

With `u = log(1 + t**2 / df)` and `s = sqrt(df * u)`, the upper tail is the integral from `s` of
`peak * exp(-s**2 / 2) * h`, where `h**2 = u / (1 - exp(-u))`. In that form nothing cancels as `df`
grows, so the derivative in `df` is taken under that integral.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.arithmetic import isinf, square, where
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.elementwise.transcendental import exp, expm1, log, log1p, sqrt
from pullback.ops.reduce import reductions
from pullback.ops.special.evaluation import special
from pullback.ops.special.gamma import betaln

__all__ = ["stdtr", "stdtrit"]

FAR = 20  # beyond this `t` a tail may be tiny, and its asymptotic series is exact to rounding

# The trapezoid rule from 0 to infinity, in a variable in which both ends fall doubly exponentially.
_STEPS = np.arange(-27, 54) / 8
_NODES = np.exp(_STEPS - np.exp(-_STEPS)) / 16  # dense near 0, where a small `df` bends `h`
_WEIGHTS = _NODES * (1 + np.exp(-_STEPS)) / 8


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Any:
    """With the constant first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _log_peak(df: Tensor) -> Tensor:
    """The logarithm of the density at 0."""
    inverse = 1 / df
    series = inverse * _polynomial(square(inverse), (-1 / 4, 1 / 24, -1 / 20, 17 / 112, -31 / 36))
    direct = -betaln(df / 2, 0.5) - 0.5 * log(df)
    return where(df > 40, series - 0.5 * math.log(2 * math.pi), direct)


def _coordinates(df: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """`s` and `u` at a `t` that is not negative. They are smooth through 0."""
    root = sqrt(df)
    ratio = square(size) / df
    shrink = _polynomial(ratio, [(-1) ** k / (k + 1) for k in range(10)])  # log1p(ratio) / ratio
    u = where(size > root, 2 * (log(size) - log(root)) + log1p(square(root / size)), log1p(ratio))
    is_small = ratio < 0.01
    return where(is_small, size * sqrt(shrink), root * sqrt(u)), where(is_small, ratio * shrink, u)


def log_t_density(df: Any, t: Any) -> Tensor:
    df, t = as_tensor(df, np.float64), as_tensor(t, np.float64)
    s, u = _coordinates(df, where(t < 0, -t, t))
    return where(isinf(t), -np.inf, _log_peak(df) - 0.5 * (square(s) + u))


def _bend(u: Tensor) -> tuple[Tensor, Tensor]:
    """`h`, and `m = 1 - u / expm1(u)`, with which `u * dh/du` is `h * m / 2`."""
    series = u / 2 - square(u) * _polynomial(square(u), (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600))
    m = where(u < 0.1, series, 1 + u * exp(-u) / expm1(-u))
    return sqrt(1 + u - m), m


def _integral(df: Tensor, s: Tensor) -> Tensor:
    """That of `exp(-s**2 / 2) * h * m`, from `s` on."""
    width = 1 / (1 + stop_gradient(s))
    squares = square(s[..., None] + width[..., None] * _NODES)
    h, m = _bend(squares / df[..., None])
    return width * reductions.sum(exp(-0.5 * squares) * h * m * _WEIGHTS, axis=-1)


def _by_df(df: Any, t: Any) -> Tensor:
    df, t = as_tensor(df, np.float64), as_tensor(t, np.float64)
    size = where(t < 0, -t, t)
    s, u = _coordinates(df, size)
    h, m = _bend(u)
    moved = exp(-0.5 * square(s)) * s * (u - m) / h  # since `s` depends on `df`
    change = stdtr(df, -size) * _integral(df, as_tensor(0.0)) - (_integral(df, s) + moved) / 2
    upper = where(isinf(t), 0, exp(_log_peak(df)) / df * change)
    return where(t < 0, upper, -upper)


stdtr = special(
    "stdtr",
    lambda df, t, out: _by_df(df, t),
    lambda df, t, out: exp(log_t_density(df, t)),
    doc="The distribution function of Student's t with `x1` degrees of freedom, at `x2`.",
)


def _inverse_by_df(df: Any, p: Any, t: Any) -> Tensor:
    # Far out the density underflows long before the tail does.
    root = exp(-0.5 * log_t_density(df, t))
    return where(isinf(t), 0, -_by_df(df, t) * root * root)


stdtrit = special(
    "stdtrit",
    _inverse_by_df,
    lambda df, p, t: exp(-log_t_density(df, t)),
    doc="The `t` with `stdtr(x1, t) == x2`.",
)


def log_far_tail(df: Tensor, t: Tensor) -> Tensor:
    """`log(stdtr(df, -t))` for `t` above `FAR`: the density times a hypergeometric series."""
    inverse, series = square(1 / t), 1
    for k in reversed(range(10)):
        series = 1 - (2 * k + 1) * inverse / (1 + (2 * k + 2) / df) * series
    return log_t_density(df, t) + log(1 / t + t / df) + log(series)
