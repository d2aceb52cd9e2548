"""Powers, and logarithms to other bases, which are exact wherever the true result is a float.

`exp` multiplies the error of its argument by up to 700. So a logarithm is held as the sum of two
doubles here, a rounded value and what rounding left out. For float32, one double is as good.
"""

import math

from pullback.compiler.cpu import polynomials, vector_math
from pullback.compiler.cpu.builder import Variable, Vector
from pullback.compiler.cpu.vector_math import DOUBLE, LN2, in_double, polynomial

Split = tuple[float, float]  # a constant, as such a sum

_THIRD = 0.3333333333333333, 1.850371707708594e-17
_LN2 = 0.6931471805599453, 2.3190468138462996e-17
_BY_LN2 = 1.4426950408889634, 2.0355273740931033e-17
_BY_LN10 = 0.4342944819032518, 1.098319650216765e-17


def _sum(large: Vector, small: Vector) -> tuple[Vector, Vector]:
    total = large + small
    return total, (large - total) + small


def _product(x: Vector, y: Vector | float) -> tuple[Vector, Vector]:
    product = x * y
    return product, x.call("fma", y, -product)


def _scaled(high: Vector, low: Vector, factor: Split) -> tuple[Vector, Vector]:
    product, error = _product(high, factor[0])
    return product, high.times_plus(factor[1], low.times_plus(factor[0], error))


def _log(x: Vector) -> tuple[Vector, Vector]:
    """n ln 2 + 2 (s + s**3 / 3 + ...), where x = 2**n (1 + s) / (1 - s)."""
    n, f = vector_math.exponent_and_fraction(x)
    divisor, lost = _sum(f.like(2), f)
    inverse = f.like(1) / divisor
    s = f * inverse
    s_error = (-s).times_plus(lost, (-s).call("fma", divisor, f)) * inverse
    z, z_error = _product(s, s)
    cube, cube_error = _product(z, s + s)
    third, rest = _scaled(cube, z_error.times_plus(s + s, cube_error), _THIRD)
    rest = (cube * z).times_plus(polynomial(z, polynomials.LOG_REST), rest)
    rest = (s_error + s_error).times_plus(z + 1, n.times_plus(LN2[8][1], rest))
    high, first = _sum(n * LN2[8][0], s + s)
    high, second = _sum(high, third)
    high, low = _sum(high, first + second + rest)
    return vector_math.with_limits_of_log(x, high), low


def _exp(high: Vector, low: Vector) -> Vector:
    vanishes = high < -746
    low = (high.call("fabs") < 746).select(low, 0)
    high = vanishes.select(0, vector_math.at_most(high, 710))
    n, bits = vector_math.nearest(high, 1 / math.log(2))
    r, r_error = _sum(n.times_plus(-LN2[8][0], high), n.times_plus(-LN2[8][1], low))
    rest = polynomial(r, polynomials.EXP).times_plus(r * r, r_error.times_plus(r, r_error))
    first, error = _sum(r.like(1), r)
    lower, upper = vector_math.halves_of_two_to(bits, high.dtype)
    return vanishes.select(0, (first + (error + rest)) * lower * upper)


def _power_of_size(x: Vector, y: Vector | Split) -> Vector:
    """`|x| ** y`. A base that many exponents share has its logarithm taken once."""
    if x.dtype.itemsize == 4:
        with x.code.right_after(x):
            logarithm = vector_math.log(x.call("fabs").convert("fpext", DOUBLE))
        exponent = y.convert("fpext", DOUBLE) if isinstance(y, Vector) else y[0]
        return vector_math.exp(logarithm * exponent).convert("fptrunc", x.dtype)
    with x.code.right_after(x):
        high, low = _log(x.call("fabs"))
    if not isinstance(y, Vector):
        return _exp(*_scaled(high, low, y))
    product, error = _product(high, y)
    return _exp(product, low.times_plus(y, error))


def _unsigned_power(x: Vector, y: Vector) -> Vector:
    """By squaring, for as long as an exponent has bits left."""
    total, square, bits = Variable(x.like(1)), Variable(x), Variable(y)
    with x.code.loop(0, 8 * x.dtype.itemsize), x.code.when(bits.get().compare("ne", 0).anywhere()):
        total.set((bits.get() & 1).equals(0).select(1, square.get()) * total.get())
        square.set(square.get() * square.get())
        bits.set(bits.get() >> 1)
    return total.get()


def power(x: Vector, y: Vector) -> Vector:
    if x.dtype.kind == "u":
        return _unsigned_power(x, y)
    size, half = x.call("fabs"), y * 0.5
    is_whole = y.call("trunc").equals(y)
    is_one = y.equals(0) | x.equals(1) | (size.equals(1) & is_whole)
    result = is_one.select(1, _power_of_size(x, y))
    is_odd = is_whole & half.call("trunc").compare("ne", half)
    is_complex = (x < 0) & (x > -math.inf) & ~is_whole
    return is_complex.select(math.nan, is_odd.select(result.call("copysign", x), result))


def cbrt(x: Vector) -> Vector:
    return _power_of_size(x, _THIRD).call("copysign", x)


def exp2(x: Vector) -> Vector:
    if x.dtype.itemsize == 4:
        return in_double(lambda x: vector_math.exp(x * _LN2[0]))(x)
    return _exp(*_scaled(x, x.like(0), _LN2))


def _log_times(x: Vector, factor: Split) -> Vector:
    if x.dtype.itemsize == 4:
        return in_double(lambda x: vector_math.log(x) * factor[0])(x)
    high, low = _scaled(*_log(x), factor)
    return (high.call("fabs") < math.inf).select(high + low, high)


def log2(x: Vector) -> Vector:
    return _log_times(x, _BY_LN2)


def log10(x: Vector) -> Vector:
    return _log_times(x, _BY_LN10)
