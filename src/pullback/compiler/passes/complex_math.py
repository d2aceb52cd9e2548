"""Elementwise functions of complex numbers, in real ops.

Arithmetic takes NumPy's steps, so infinities, NaN and the signs of zeros come out as they do there.
The other functions have the branch cuts and the limits of C's (ISO C, annex G), which NumPy calls.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pullback.core.tensor import Tensor
from pullback.ops.elementwise import transcendental as real
from pullback.ops.elementwise.arithmetic import (
    copysign,
    isfinite,
    isinf,
    isnan,
    maximum,
    minimum,
    rint,
    where,
)
from pullback.ops.elementwise.identity import asarray


@dataclass(frozen=True, eq=False)
class Pair:
    """Complex numbers as two real arrays of one dtype, which broadcast together."""

    re: Tensor
    im: Tensor

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.re - other.re, self.im - other.im)

    def __neg__(self) -> Pair:
        return Pair(-self.re, -self.im)

    def __mul__(self, other: Pair) -> Pair:
        return Pair(
            self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re
        )

    def __truediv__(self, other: Pair) -> Pair:
        """Smith's method, which squares neither part of the divisor."""
        is_flat = abs(other.re) >= abs(other.im)
        large, small = where(is_flat, other.re, other.im), where(is_flat, other.im, other.re)
        ratio = small / large
        scale = 1 / (large + small * ratio)
        re = where(is_flat, self.re + self.im * ratio, self.re * ratio + self.im) * scale
        im = where(is_flat, self.im - self.re * ratio, self.im * ratio - self.re) * scale
        return choose(other.is_zero(), self.scaled(math.inf), Pair(re, im))

    def number(self, re: float, im: float = 0) -> Pair:
        """A constant in this dtype."""
        return Pair(asarray(re, self.re.dtype), asarray(im, self.re.dtype))

    def scaled(self, factor: Any) -> Pair:
        return Pair(self.re * factor, self.im * factor)

    def is_zero(self) -> Tensor:
        return (self.re == 0) & (self.im == 0)

    def has_nan(self) -> Tensor:
        return isnan(self.re) | isnan(self.im)

    def has_inf(self) -> Tensor:
        return isinf(self.re) | isinf(self.im)

    def extent(self) -> Tensor:
        return maximum(abs(self.re), abs(self.im))


def choose(condition: Tensor, yes: Pair, no: Pair) -> Pair:
    return Pair(where(condition, yes.re, no.re), where(condition, yes.im, no.im))


def _turned(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    """`-i f(i z)`, which makes a circular function of a hyperbolic one."""

    def circular(z: Pair) -> Pair:
        w = function(Pair(-z.im, z.re))
        return Pair(w.im, -w.re)

    return circular


def _equal(z: Pair, w: Pair) -> Tensor:
    return (z.re == w.re) & (z.im == w.im)


def _precedes(z: Pair, w: Pair, or_equals: bool) -> Tensor:
    """The order of a dictionary: by real parts, and then by imaginary ones."""
    on_a_tie = z.im <= w.im if or_equals else z.im < w.im
    return ((z.re < w.re) & ~isnan(z.im) & ~isnan(w.im)) | ((z.re == w.re) & on_a_tie)


def _reciprocal(z: Pair) -> Pair:
    is_flat = abs(z.re) >= abs(z.im)
    large, small = where(is_flat, z.re, z.im), where(is_flat, z.im, z.re)
    ratio = small / large
    return Pair(
        where(is_flat, 1, ratio) / (size := large + small * ratio),
        where(is_flat, -ratio, -1) / size,
    )


def _sqrt(z: Pair) -> Pair:
    info, extent = np.finfo(z.re.dtype), z.extent()
    # An even power of 2 keeps the sum below from overflowing, and from being subnormal.
    lift, one = 2.0 ** (info.nmant + 2), z.number(1).re
    root_scale = where(extent > info.max / 4, 0.5, where(extent < 4 * info.tiny, lift, one))
    w = z.scaled(root_scale * root_scale)
    large = real.sqrt((abs(w.re) + real.hypot(w.re, w.im)) / 2) / root_scale
    large = where(isinf(z.im), math.inf, large)
    small = where(z.is_zero(), 0, where(isinf(z.im), math.inf, abs(z.im) / (2 * large)))
    is_left = z.re < 0
    return Pair(where(is_left, small, large), copysign(where(is_left, large, small), z.im))


def _growth(function: Callable[[Tensor], Tensor], x: Tensor, is_far: Tensor) -> tuple[Any, Any]:
    """Two factors of `exp`, `sinh` or `cosh`, which may overflow before a product with it does."""
    size = function(where(is_far, x / 2, x))
    return size, where(is_far, abs(size) * (1 if function is real.exp else 2), 1)


def _times(growth: tuple[Any, Any], wave: Tensor) -> Tensor:
    """A zero of either factor holds, whatever the other is."""
    size, more = growth
    size, wave = (
        where((y == 0) & ~isfinite(x), copysign(1, x), x) for x, y in ((size, wave), (wave, size))
    )
    return size * wave * where(wave == 0, 1, more)


def _exp(z: Pair) -> Pair:
    growth = _growth(real.exp, z.re, z.re > 80)
    re, im = (growth[0] * wave(z.im) * growth[1] for wave in (real.cos, real.sin))
    is_limit = isinf(z.re) & ~isfinite(z.im)
    return Pair(
        where(is_limit, growth[0], re),
        where(z.im == 0, z.im, where(is_limit & (z.re < 0), 0, im)),
    )


def _hyperbolic(z: Pair, first: Callable[..., Tensor], second: Callable[..., Tensor]) -> Pair:
    is_far = abs(z.re) > 80
    re = _times(_growth(first, z.re, is_far), real.cos(z.im))
    im = _times(_growth(second, z.re, is_far), real.sin(z.im))
    return Pair(where(isinf(z.re) & ~isfinite(z.im), math.inf, re), im)


def _sinh(z: Pair) -> Pair:
    return _hyperbolic(z, real.sinh, real.cosh)


def _cosh(z: Pair) -> Pair:
    return _hyperbolic(z, real.cosh, real.sinh)


def _tanh(z: Pair) -> Pair:
    sine, cosine, s = real.sin(z.im), real.cos(z.im), real.sinh(z.re)
    size = s * s + cosine * cosine
    near = Pair(s * real.sqrt(1 + s * s) / size, sine * cosine / size)
    decay = where(isinf(z.re) & ~isfinite(z.im), 0, 4 * sine * cosine * real.exp(-2 * abs(z.re)))
    is_far = isinf(z.re) | ((abs(z.re) > 22) & isfinite(z.im))
    w = choose(is_far, Pair(copysign(1, z.re), decay), near)
    return Pair(where(z.re == 0, z.re, w.re), where(z.im == 0, z.im, w.im))


def _sigmoid(z: Pair) -> Pair:
    small, one = _exp(choose(z.re < 0, z, -z)), z.number(1)
    return choose(z.re < 0, small, one) / (one + small)


def _expm1(z: Pair) -> Pair:
    half = real.sin(z.im / 2)
    return Pair(
        real.expm1(z.re) * real.cos(z.im) - 2 * half * half, real.exp(z.re) * real.sin(z.im)
    )


def _log(z: Pair) -> Pair:
    large, small = z.extent(), minimum(abs(z.re), abs(z.im))
    # Near the unit circle the logarithm is small, and comes from the distance to it.
    is_near, ratio = (large > 0.5) & (large < 2), small / large
    excess = where(is_near, (large - 1) * (large + 1) + small * small, ratio * ratio)
    size = where(is_near, 0, real.log(large)) + real.log1p(excess) / 2
    size = where(z.has_inf(), math.inf, where(z.is_zero(), -math.inf, size))
    return Pair(size, real.arctan2(z.im, z.re))


def _log1p(z: Pair) -> Pair:
    return Pair(real.log(real.hypot(z.re + 1, z.im)), real.arctan2(z.im, z.re + 1))


def whole_power(z: Pair, exponent: int) -> Pair:
    """`z ** exponent` by squaring and multiplying."""
    if exponent == 0:
        return z.number(1)
    total, square = z.number(1), z
    if exponent in (1, 2, 3):
        total = z if exponent == 1 else z * z if exponent == 2 else z * (z * z)
    else:
        for bit in reversed(f"{abs(exponent):b}"):
            total, square = total * square if bit == "1" else total, square * square
    if exponent < 0:
        return choose(z.is_zero(), z.number(math.nan, math.nan), z.number(1) / total)
    return choose(z.is_zero(), z.number(0), total)


def _power(z: Pair, w: Pair) -> Pair:
    at_zero = choose(w.re > 0, z.number(0), z.number(math.nan, math.nan))
    return choose(w.is_zero(), z.number(1), choose(z.is_zero(), at_zero, _exp(w * _log(z))))


def _is_huge(z: Pair) -> Tensor:
    """Whether 1 is lost beside `z`, so that an inverse function is its limit."""
    return z.has_inf() | (z.extent() > 1 / np.finfo(z.re.dtype).eps)


def _roots(z: Pair) -> tuple[Pair, Pair, Tensor]:
    """`sqrt(1 - z)`, `sqrt(1 + z)`, and the imaginary part of `arcsin(z)`, after Kahan (1987)."""
    a, b = _sqrt(Pair(1 - z.re, -z.im)), _sqrt(Pair(1 + z.re, z.im))
    height = real.arcsinh(a.re * b.im - a.im * b.re)
    return a, b, copysign(where(_is_huge(z), _log(z).re + math.log(2), height), z.im)


def _arcsin(z: Pair) -> Pair:
    a, b, height = _roots(z)
    angle = real.arctan2(z.re, where(_is_huge(z), abs(z.im), a.re * b.re - a.im * b.im))
    return Pair(where(z.re == 0, z.re, angle), height)


def _arccos(z: Pair) -> Pair:
    a, b, height = _roots(z)
    angle = where(_is_huge(z), real.arctan2(abs(z.im), z.re), 2 * real.arctan2(a.re, b.re))
    return Pair(where(z.re == 0, math.pi / 2, angle), -height)


def _arccosh(z: Pair) -> Pair:
    w = _arccos(z)
    return Pair(abs(w.im), copysign(w.re, z.im))


def _arctanh(z: Pair) -> Pair:
    x, y = abs(z.re), z.im
    gap = real.hypot(1 - x, y)
    size = where(gap < 1e-9, (math.log(2) - real.log(gap)) / 2, real.log1p(4 * (x / gap) / gap) / 4)
    angle = real.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    is_huge = _is_huge(z) & ~isnan(y)
    return Pair(
        copysign(where(z.has_inf() | (x == 0), 0, where(is_huge, x / gap / gap, size)), z.re),
        where(is_huge, copysign(math.pi / 2, y), angle),
    )


# By the name of the primitive. Every operand arrives as a pair.
FORMULAS: dict[str, Callable[..., Pair | Tensor]] = {
    "add": Pair.__add__,
    "subtract": Pair.__sub__,
    "multiply": Pair.__mul__,
    "divide": Pair.__truediv__,
    "negative": Pair.__neg__,
    "chain": lambda z, w: choose(z.is_zero() | w.is_zero(), z.number(0), z * w),
    "square": lambda z: z * z,
    "reciprocal": _reciprocal,
    "conjugate": lambda z: Pair(z.re, -z.im),
    "abs": lambda z: real.hypot(z.re, z.im),
    "rint": lambda z: Pair(rint(z.re), rint(z.im)),
    "equal": _equal,
    "not_equal": lambda z, w: ~_equal(z, w),
    "less": lambda z, w: _precedes(z, w, False),
    "less_equal": lambda z, w: _precedes(z, w, True),
    "greater": lambda z, w: _precedes(w, z, False),
    "greater_equal": lambda z, w: _precedes(w, z, True),
    "maximum": lambda z, w: choose(z.has_nan() | _precedes(w, z, True), z, w),
    "minimum": lambda z, w: choose(z.has_nan() | _precedes(z, w, True), z, w),
    "logical_and": lambda z, w: ~(z.is_zero() | w.is_zero()),
    "logical_or": lambda z, w: ~(z.is_zero() & w.is_zero()),
    "logical_xor": lambda z, w: z.is_zero() ^ w.is_zero(),
    "logical_not": Pair.is_zero,
    "isnan": Pair.has_nan,
    "isinf": Pair.has_inf,
    "isfinite": lambda z: isfinite(z.re) & isfinite(z.im),
    "sqrt": _sqrt,
    "power": _power,
    "exp": _exp,
    "exp2": lambda z: _exp(z.scaled(math.log(2))),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda z: _log(z).scaled(math.log2(math.e)),
    "log10": lambda z: _log(z).scaled(math.log10(math.e)),
    "log1p": _log1p,
    "sigmoid": _sigmoid,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _turned(_sinh),
    "cos": lambda z: _cosh(Pair(-z.im, z.re)),
    "tan": _turned(_tanh),
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": _turned(_arctanh),
    "arcsinh": _turned(_arcsin),
    "arccosh": _arccosh,
    "arctanh": _arctanh,
}
