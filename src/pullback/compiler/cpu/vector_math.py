"""exp, log, tanh, erf, sin and their relatives, as inline vector code good to a few ulp."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from pullback.compiler.cpu import polynomials
from pullback.compiler.cpu.builder import Variable, Vector

# ln 2 and pi / 2 in parts. A multiple of the first part of ln 2 is exact.
_LN2 = {4: (0.693359375, -2.1219444005469057e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}
_HALF_PI = {
    4: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    8: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}


def _polynomial(x: Vector, fits: Mapping[int, Sequence[float]]) -> Vector:
    first, *rest = fits[x.dtype.itemsize]
    total = x.like(first)
    for coefficient in rest:
        total = total.times_plus(x, coefficient)
    return total


def _bits(x: Vector) -> Vector:
    return x.convert("bitcast", np.dtype(f"i{x.dtype.itemsize}"))


def _nearest(x: Vector, scale: float) -> tuple[Vector, Vector]:
    """The integer nearest `x * scale`, and a vector whose low bits are that integer."""
    shifter = 1.5 * 2 ** np.finfo(x.dtype).nmant  # adding it rounds the fraction away
    shifted = x.times_plus(scale, shifter)
    return shifted - shifter, _bits(shifted)


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """n in the low bits, and q, such that exp(x) = 2**n (1 + q)."""
    high, low = _LN2[x.dtype.itemsize]
    n, bits = _nearest(x, 1 / math.log(2))
    r = n.times_plus(-low, n.times_plus(-high, x))
    return bits, _polynomial(r, polynomials.EXP).times_plus(r * r, r)


def _two_to(n: Vector, dtype: np.dtype) -> Vector:
    info = np.finfo(dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).convert("bitcast", dtype)


def _at_most(x: Vector, limit: float) -> Vector:
    return (x > limit).select(limit, x)  # NaN stays


def exp(x: Vector) -> Vector:
    info = np.finfo(x.dtype)
    vanishes = x < (info.minexp - info.nmant - 1) * math.log(2)
    # Computing such zeros would pass through subnormal numbers, which are slow.
    n, q = _exp_parts(vanishes.select(0, _at_most(x, (info.maxexp + 1) * math.log(2))))
    # 2**n may be out of range while the result is not, so it goes on in two halves.
    half = n.binary("lshr", 1)
    scale = _two_to(half, x.dtype)
    return vanishes.select(0, q.times_plus(scale, scale) * _two_to(n - half, x.dtype))


def _moderate_expm1(x: Vector) -> Vector:
    n, q = _exp_parts(x)
    scale = _two_to(n, x.dtype)
    return q.times_plus(scale, scale - 1)


def expm1(x: Vector) -> Vector:
    small = _moderate_expm1((x < -50).select(-50, _at_most(x, 50)))
    return (x > 50).select(exp(x), small.call("copysign", x))


def tanh(x: Vector) -> Vector:
    e = _moderate_expm1(_at_most((x + x).call("fabs"), 40))
    return (e / (e + 2)).call("copysign", x)


def sigmoid(x: Vector) -> Vector:
    small = exp(-x.call("fabs"))
    return (x < 0).select(small, 1) / (small + 1)


def log(x: Vector) -> Vector:
    info, (high, low) = np.finfo(x.dtype), _LN2[x.dtype.itemsize]
    is_subnormal = x < float(info.tiny)
    bits = _bits(is_subnormal.select(x * 2.0**info.nmant, x))
    # x = 2**n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)
    above = bits - _bits(x.like(math.sqrt(0.5)))
    exponent = above & (-1 << info.nmant)
    f = (bits - exponent).convert("bitcast", x.dtype) - 1
    # The exponent becomes a float through the low bits of a large one.
    large, bias = x.like(2.0**info.nmant), info.maxexp - 1
    biased = (exponent + (bias << info.nmant)).binary("lshr", info.nmant) | _bits(large)
    n = biased.convert("bitcast", x.dtype) - is_subnormal.select(
        large + (bias + info.nmant), large + bias
    )
    s = f / (f + 2)
    z = s * s
    rest = s.times_plus(_polynomial(z, polynomials.LOG).times_plus(z, -f), n * low)
    result = n.times_plus(high, f + rest)
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Vector) -> Vector:
    u = x + 1
    rounding = ((u > 0) & (u < math.inf)).select((x - (u - 1)) / u, 0)
    return x.equals(0).select(x, log(u) + rounding)


def logaddexp(x: Vector, y: Vector) -> Vector:
    gap = x.equals(y).select(0, x - y)  # equal infinities have none
    return (gap > 0).select(x, y) + log1p(exp(-gap.call("fabs")))


def erf(x: Vector) -> Vector:
    near = _polynomial(x * x, polynomials.ERF).times_plus(x, x)
    size = _at_most(x.call("fabs"), 4 if x.dtype.itemsize == 4 else 6)
    log_tail = size.times_plus(
        -size, _polynomial(x.like(2) / (size + 1) - 0.75, polynomials.ERF_TAIL)
    )
    return (size < 1).select(near, (x.like(1) - exp(log_tail)).call("copysign", x))


def _sine(x: Vector, name: str, quarter_turns: int) -> Vector:
    code = x.code
    n, bits = _nearest(x, 2 / math.pi)
    r = x
    for part in _HALF_PI[x.dtype.itemsize]:
        r = n.call("fma", -part, r)
    z, quadrant = r * r, bits + quarter_turns
    sine = (_polynomial(z, polynomials.SIN) * z).times_plus(r, r)
    value = (quadrant & 1).equals(0).select(sine, _polynomial(z, polynomials.COS).times_plus(z, 1))
    value = (quadrant & 2).equals(0).select(value, -value)
    result = Variable(value if quarter_turns else x.equals(0).select(x, value))
    # Three parts of pi are too few for huge angles. Those go to the C library.
    is_huge = x.call("fabs") > (1e4 if x.dtype.itemsize == 4 else 1e9)
    packed = code.emit(f"bitcast {is_huge} to i{code.lanes}")
    with code.when(code.emit(f"icmp ne i{code.lanes} {packed}, 0")):
        result.set(is_huge.select(x.call(name), result.get()))
    return result.get()


def sin(x: Vector) -> Vector:
    return _sine(x, "sin", 0)


def cos(x: Vector) -> Vector:
    return _sine(x, "cos", 1)
