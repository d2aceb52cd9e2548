"""The tail of the error function, and the gamma function's relatives, as inline vector code.

All compute in double precision, as their NumPy evaluations do.
"""

import math
from fractions import Fraction

from numpy.polynomial import Polynomial

from pullback.compiler.cpu import polynomials
from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.scipy_calls import scipy_function
from pullback.compiler.cpu.trigonometry import tan
from pullback.compiler.cpu.vector_math import (
    at_most,
    exp,
    in_double,
    log,
    log1p,
    patched,
    polynomial,
    rint,
)

_ROOT_HALF = math.sqrt(0.5)
_DIGAMMA_ROOT = 1.4616321449683622, 9.549995429965697e-17
_STIRLING = 5.5  # from here on, the fits in 1 / x**2 hold
# B2, B4 and so on.
_BERNOULLI = "1/6 -1/30 1/42 -1/30 5/66 -691/2730 7/6 -3617/510 43867/798".split()  # noqa: SIM905


def _scaled_tail(x: Vector) -> Vector:
    """`erfcx(|x|)`. The fit's variable takes all of [0, inf] to [-1, 1]."""
    size = x.call("fabs")
    bounded = at_most(size, 1e300)
    return polynomial((bounded - 4) / (bounded + 4), polynomials.ERFCX) / (size + 0.5)


def _exp_of_square(x: Vector, factor: float) -> Vector:
    """`exp(factor * x**2)` for a power of 2, without the error of rounding the square."""
    size = at_most(x.call("fabs"), 40)
    square = size * size
    return exp(square * factor) * size.call("fma", size, -square).times_plus(factor, 1)


@in_double
def erfc(x: Vector) -> Vector:
    tail = _scaled_tail(x) * _exp_of_square(x, -1)
    return (x < 0).select(-tail + 2, tail)


@in_double
def erfcx(x: Vector) -> Vector:
    tail = _scaled_tail(x)
    return patched(tail, x < 0, lambda: _exp_of_square(x, 1) * 2 - tail)


def _normal_tails(x: Vector) -> tuple[Vector, Vector]:
    """`ndtr(-|x|)` divided by `exp(-x**2 / 2)`, and that exponential."""
    return _scaled_tail(x * _ROOT_HALF) * 0.5, _exp_of_square(x, -0.5)


@in_double
def ndtr(x: Vector) -> Vector:
    scaled, bell = _normal_tails(x)
    return (x < 0).select(scaled * bell, -(scaled * bell) + 1)


@in_double
def log_ndtr(x: Vector) -> Vector:
    scaled, bell = _normal_tails(x)
    tail = scaled * bell
    rest = -tail + 1
    # One logarithm serves both sides. On the right it is corrected for the rounding of `rest`.
    change = (x < 0).select(x * -0.5 * x, (-(rest - 1) - tail) / rest)
    return log((x < 0).select(scaled, rest)) + change


@in_double
def inverse_mills(x: Vector) -> Vector:
    """The slope of `log_ndtr`."""
    scaled, bell = _normal_tails(x)
    ratio = (x < 0).select(1, bell) / (x < 0).select(scaled, -(scaled * bell) + 1)
    return ratio * (1 / math.sqrt(2 * math.pi))


def _stirling_rest(x: Vector) -> Vector:
    inverse = x.like(1) / x
    return polynomial(inverse * inverse, polynomials.STIRLING) * inverse


def _positive_gammaln(x: Vector) -> Vector:
    """Stirling's form for large `x`. Others go to [1.5, 2.5] by gamma(x + 1) = x gamma(x)."""
    is_low, is_lowest, is_high = x < 1.5, x < 0.5, x > _STIRLING
    near, product = x, x.like(1)
    for _ in range(3):
        moves = near > 2.5
        near = moves.select(near - 1, near)
        product = moves.select(product * near, product)
    t = is_lowest.select(x, is_low.select(x - 1, near - 2))
    logarithm = log(is_lowest.select(x.times_plus(x, x), (is_low | is_high).select(x, product)))
    small = polynomial(t, polynomials.GAMMALN).times_plus(t, is_low.select(-logarithm, logarithm))
    constant = (math.log(2 * math.pi) - 1) / 2
    return is_high.select((x - 0.5).times_plus(logarithm - 1, _stirling_rest(x) + constant), small)


@in_double
def gammaln(x: Vector) -> Vector:
    return patched(_positive_gammaln(x), x < 0, lambda: scipy_function("gammaln", x))


@in_double
def betaln(a: Vector, b: Vector) -> Vector:
    small, large, total = (a < b).select(a, b), (a < b).select(b, a), a + b
    # gammaln(large) - gammaln(total), where the large terms of Stirling's forms cancel on paper.
    gap = (_stirling_rest(large) - _stirling_rest(total)) - (large - 0.5).times_plus(
        log1p(small / large), small * (log(total) - 1)
    )
    gap = (large > _STIRLING).select(gap, _positive_gammaln(large) - _positive_gammaln(total))
    is_usual = (small > 0) & (total < 1e300)
    return patched(
        _positive_gammaln(small) + gap, ~is_usual, lambda: scipy_function("betaln", a, b)
    )


def _digamma(x: Vector) -> Vector:
    """An asymptotic form for large `x`. Others go to [1, 2], around the root, in steps of 1."""
    is_low = x < 1
    near, above, below = x, is_low.select(x.like(-1), 0), is_low.select(x, 1)
    for _ in range(4):  # the steps' terms 1 / near add up to above / below
        moves = near > 2
        near = moves.select(near - 1, near)
        above = moves.select(above.times_plus(near, below), above)
        below = moves.select(below * near, below)
    t = is_low.select(x, near - 1)
    from_root = (t - (_DIGAMMA_ROOT[0] - 1)) - _DIGAMMA_ROOT[1]
    is_high = x > _STIRLING
    ratio = is_high.select(1, above) / is_high.select(x, below)
    small = polynomial(t - 0.5, polynomials.DIGAMMA).times_plus(from_root, ratio)
    rest = polynomial(ratio * ratio, polynomials.DIGAMMA_TAIL).times_plus(ratio, -0.5)
    value = is_high.select(rest.times_plus(ratio, log(x)), small)
    return patched(value, x < 0, lambda: scipy_function("psi", x))


def _whole_power(x: Vector, n: int) -> Vector:
    if n == 1:
        return x
    half = _whole_power(x, n // 2)
    return half * half * x if n % 2 else half * half


def _zeta(s: int, x: Vector) -> Vector:
    """The sum of (x + k)**-s: nine terms, and the rest by Euler and Maclaurin (DLMF 25.11.5)."""
    inverse = x.like(1) / (x + 9)
    weights = [
        float(Fraction(b) * math.perm(s + 2 * k, 2 * k + 1) / math.factorial(2 * k + 2))
        for k, b in enumerate(_BERNOULLI)
    ]
    rest = polynomial(inverse * inverse, {8: weights[::-1]}).times_plus(inverse, 0.5)
    total = rest.times_plus(inverse, 1 / (s - 1)) * _whole_power(inverse, s - 1)
    for k in reversed(range(9)):
        total = total + _whole_power(x.like(1) / (x + k), s)
    return total


def _reflected_zeta(s: int, x: Vector, mirrored: Vector) -> Vector:
    """`_zeta` left of 0. The sum over all whole k is a derivative of the cotangent."""
    in_cotangent = Polynomial([0, math.pi])
    for order in range(1, s):
        in_cotangent = in_cotangent.deriv() * Polynomial([1, 0, 1]) * (math.pi / order)
    offset = x - rint(x)
    # Near the cotangent's zero, the distance to it keeps the digits.
    is_near_pole = offset.call("fabs") < 0.25
    t = tan(is_near_pole.select(offset, x.like(0.5).call("copysign", offset) - offset) * math.pi)
    whole = polynomial(is_near_pole.select(x.like(1) / t, t), {8: in_cotangent.coef[::-1].tolist()})
    return offset.equals(0).select(math.inf, whole + mirrored if s % 2 else whole - mirrored)


def _polygamma(order: int, x: Vector) -> Vector:
    is_left = ~(x > 0)
    total = _zeta(order + 1, is_left.select(-x + 1, x))
    total = patched(total, is_left, lambda: _reflected_zeta(order + 1, x, total))
    total = x.equals(-math.inf).select(math.inf, total)  # a pole, like all that are so far out
    return total * float((-1) ** (order + 1) * math.factorial(order))


def polygamma(n: Vector, x: Vector) -> Vector:
    """`n` is a constant."""
    order = int(n.number)
    return in_double(lambda x: _polygamma(order, x) if order else _digamma(x))(x)
