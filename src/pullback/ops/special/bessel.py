"""Bessel functions. Each derivative is a mean of the two neighbouring orders."""

import math
from functools import partial
from typing import Any

import numpy as np

from pullback.core.primitive import Rule
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import ones
from pullback.ops.elementwise.arithmetic import sign, trunc, where
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.elementwise.transcendental import sqrt
from pullback.ops.registry import public
from pullback.ops.special.evaluation import amended, no_derivative, special

__all__ = [
    "i0", "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "jn", "jv", "k0", "k0e", "k1", "k1e", "kn",
    "kv", "kve", "y0", "y1", "yn", "yv",
]  # fmt: skip


def _any_order(name: str, slope: Rule, doc: str, mend: Rule | None = None) -> Rule:
    partials = no_derivative(name, "its order"), slope
    return special(name, *partials, doc=doc, real_first=True, mend=mend)


def _far_out(sign: int, usual: Tensor, v: Any, x: Tensor) -> Tensor:
    """`ive` (`sign` -1) or `kve` (1) by its asymptotic series, where that is exact (DLMF 10.40).

    There the neighbouring orders cancel in a derivative, and from 1e9 on SciPy gives NaN.
    """

    def series() -> Tensor:
        wide, total = as_tensor(x, np.float64), 1
        squared = 4 * as_tensor(stop_gradient(v), np.float64) ** 2
        for k in range(14, 0, -1):
            total = 1 + total * (sign / (8 * k) * (squared - (2 * k - 1) ** 2)) / wide
        return as_tensor(total * math.sqrt(math.pi**sign / 2) / sqrt(wide), x.dtype)

    if x.dtype.kind == "c":
        return usual
    with np.errstate(all="ignore"):
        return amended(usual, (x > 50 + v * v) & (x < math.inf), series)


def _far_out_on_both_sides(v: int, usual: Tensor, x: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        return usual
    side = where(x < 0, -1, ones((), x.dtype))
    return _far_out(-1, usual * side**v, v, x * side) * side**v


def _ive_slope(v: Any, x: Any, out: Any) -> Any:
    if x.dtype.kind == "c":
        raise NotImplementedError(
            "ive has no complex derivative. Write iv(v, z) * exp(-abs(z.real))."
        )
    return (ive(v - 1, x) + ive(v + 1, x)) / 2 - sign(x) * out


jv: Rule = _any_order(
    "jv",
    lambda v, x, out: (jv(v - 1, x) - jv(v + 1, x)) / 2,
    "The Bessel function of the first kind, of order `x1`.",
)
yv: Rule = _any_order(
    "yv",
    lambda v, x, out: (yv(v - 1, x) - yv(v + 1, x)) / 2,
    "The Bessel function of the second kind, of order `x1`.",
)
iv: Rule = _any_order(
    "iv",
    lambda v, x, out: (iv(v - 1, x) + iv(v + 1, x)) / 2,
    "The modified Bessel function of the first kind, of order `x1`.",
)
kv: Rule = _any_order(
    "kv",
    lambda v, x, out: -(kv(v - 1, x) + kv(v + 1, x)) / 2,
    "The modified Bessel function of the second kind, of order `x1`.",
)
ive: Rule = _any_order(
    "ive", _ive_slope, "`iv(x1, x2) * exp(-abs(x2))`, without overflow.", partial(_far_out, -1)
)
kve: Rule = _any_order(
    "kve",
    lambda v, x, out: out - (kve(v - 1, x) + kve(v + 1, x)) / 2,
    "`kv(x1, x2) * exp(x2)`, without underflow.",
    partial(_far_out, 1),
)
jn = jv


@public
def yn(n: Any, x: Any, /) -> Tensor:
    """`yv` of a whole order."""
    return yv(n if type(n) is int else trunc(n), x)


@public
def kn(n: Any, x: Any, /) -> Tensor:
    """`kv` of a whole order."""
    return kv(n if type(n) is int else trunc(n), x)


j0: Rule = special("j0", lambda x, out: -j1(x), doc="`jv(0, x)`.")
j1: Rule = special("j1", lambda x, out: (j0(x) - jv(2, x)) / 2, doc="`jv(1, x)`.")
y0: Rule = special("y0", lambda x, out: -y1(x), doc="`yv(0, x)`.")
y1: Rule = special("y1", lambda x, out: (y0(x) - yv(2, x)) / 2, doc="`yv(1, x)`.")
i0: Rule = special("i0", lambda x, out: i1(x), doc="`iv(0, x)`.")
i1: Rule = special("i1", lambda x, out: (i0(x) + iv(2, x)) / 2, doc="`iv(1, x)`.")
k0: Rule = special("k0", lambda x, out: -k1(x), doc="`kv(0, x)`.")
k1: Rule = special("k1", lambda x, out: -k0(x) - out / x, doc="`kv(1, x)`.")
i0e: Rule = special(
    "i0e",
    lambda x, out: i1e(x) - sign(x) * out,
    doc="`ive(0, x)`.",
    mend=partial(_far_out_on_both_sides, 0),
)
i1e: Rule = special(
    "i1e",
    lambda x, out: _ive_slope(1, x, out),
    doc="`ive(1, x)`.",
    mend=partial(_far_out_on_both_sides, 1),
)
k0e: Rule = special(
    "k0e",
    lambda x, out: out - k1e(x),
    doc="`kve(0, x)`.",
    mend=lambda out, x: _far_out(1, out, 0, x),
)
k1e: Rule = special(
    "k1e",
    lambda x, out: out - k0e(x) - out / x,
    doc="`kve(1, x)`.",
    mend=lambda out, x: _far_out(1, out, 1, x),
)
