"""The circular and hyperbolic functions and their inverses, as inline vector code."""

import math

from pullback.compiler.cpu import polynomials
from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.vector_math import (
    at_most,
    log1p,
    moderate_expm1,
    nearest,
    patched,
    polynomial,
)

# pi / 2 in parts.
_HALF_PI = {
    4: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    8: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}


def _reduced(x: Vector) -> tuple[Vector, Vector, Vector]:
    """The nearest number of quarter turns in the low bits, and the sine and cosine of the rest."""
    n, quadrant = nearest(x, 2 / math.pi)
    r = x
    for part in _HALF_PI[x.dtype.itemsize]:
        r = n.call("fma", -part, r)
    z = r * r
    sine = (polynomial(z, polynomials.SIN) * z).times_plus(r, r)
    return quadrant, sine, polynomial(z, polynomials.COS).times_plus(z, 1)


def _unless_huge(value: Vector, x: Vector, name: str) -> Vector:
    """Three parts of pi are too few for huge angles. Those go to the C library."""
    is_huge = x.call("fabs") > (1e4 if x.dtype.itemsize == 4 else 1e9)
    return patched(value, is_huge, lambda: x.call(name))


def _sine(quadrant: Vector, sine: Vector, cosine: Vector) -> Vector:
    value = (quadrant & 1).equals(0).select(sine, cosine)
    return (quadrant & 2).equals(0).select(value, -value)


def sin(x: Vector) -> Vector:
    return _unless_huge(x.equals(0).select(x, _sine(*_reduced(x))), x, "sin")


def cos(x: Vector) -> Vector:
    quadrant, sine, cosine = _reduced(x)
    return _unless_huge(_sine(quadrant + 1, sine, cosine), x, "cos")


def tan(x: Vector) -> Vector:
    quadrant, sine, cosine = _reduced(x)
    is_even = (quadrant & 1).equals(0)
    value = is_even.select(sine, -cosine) / is_even.select(cosine, sine)
    return _unless_huge(x.equals(0).select(x, value), x, "tan")


def arctan2(y: Vector, x: Vector) -> Vector:
    """A whole number of eighths of a turn, plus the arctangent of a small number."""
    across, up = x.call("fabs"), y.call("fabs")
    is_steep = up > across
    small, large = is_steep.select(across, up), is_steep.select(up, across)
    is_diagonal = small > large * math.tan(math.pi / 8)
    scale = (large > 1).select(x.like(0.5), 1)  # so that the sum cannot overflow
    t = is_diagonal.select((small - large) * scale, small) / is_diagonal.select(
        small.times_plus(scale, large * scale), large
    )
    is_tie = small.equals(large)  # two zeros and two infinities have no ratio
    t, eighths = is_tie.select(0, t), (is_diagonal | (is_tie & (large > 0))).select(x.like(1), 0)
    z = t * t
    angle = (polynomial(z, polynomials.ARCTAN) * z).times_plus(t, t)
    for is_mirrored, mirror in ((is_steep, 2), (x.like(1).call("copysign", x) < 0, 4)):
        eighths = is_mirrored.select(-eighths + mirror, eighths)
        angle = is_mirrored.select(-angle, angle)
    high, low, _ = _HALF_PI[x.dtype.itemsize]
    return eighths.times_plus(high / 2, eighths.times_plus(low / 2, angle)).call("copysign", y)


def arctan(x: Vector) -> Vector:
    return arctan2(x, x.like(1))


def _other_side(x: Vector) -> Vector:
    return (-x).call("fma", x, 1).call("sqrt")


def arcsin(x: Vector) -> Vector:
    return arctan2(x, _other_side(x))


def arccos(x: Vector) -> Vector:
    return arctan2(_other_side(x), x)


def _growth(x: Vector) -> tuple[Vector, Vector]:
    """Whether `|x|` is large, and `expm1` of it, or then of its half, which cannot overflow."""
    size = at_most(x.call("fabs"), 100 if x.dtype.itemsize == 4 else 720)
    is_large = size > 80
    return is_large, moderate_expm1(is_large.select(size * 0.5, size))


def sinh(x: Vector) -> Vector:
    is_large, e = _growth(x)
    return is_large.select(e * 0.5 * e, (e + e / (e + 1)) * 0.5).call("copysign", x)


def cosh(x: Vector) -> Vector:
    is_large, e = _growth(x)
    return is_large.select(e * 0.5 * e, (e * 0.5).times_plus(e / (e + 1), 1))


def _log1p_unless_huge(x: Vector, moderate: Vector) -> Vector:
    """`log1p(moderate)`, or `log(2 x)` where `x` is so large that its square might overflow."""
    is_huge = x > 1e18
    return log1p(is_huge.select(x, moderate)) + is_huge.select(x.like(math.log(2)), 0)


def arcsinh(x: Vector) -> Vector:
    size = x.call("fabs")
    excess = size.times_plus(size / (size.times_plus(size, 1).call("sqrt") + 1), size)
    return _log1p_unless_huge(size, excess).call("copysign", x)


def arccosh(x: Vector) -> Vector:
    t = (x < 1).select(math.nan, x - 1)
    return _log1p_unless_huge(x, t + t.times_plus(t, t + t).call("sqrt"))


def arctanh(x: Vector) -> Vector:
    size = x.call("fabs")
    return (log1p((size + size) / (-size + 1)) * 0.5).call("copysign", x)
