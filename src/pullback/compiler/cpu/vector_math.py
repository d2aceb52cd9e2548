"""exp, log, tanh and erf as inline vector code good to a few ulp, and the tools for such code."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pullback.compiler.cpu import polynomials
from pullback.compiler.cpu.builder import Variable, Vector

DOUBLE = np.dtype(np.float64)

# ln 2 in parts. A multiple of the first is exact.
LN2 = {4: (0.693359375, -2.1219444005469057e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}


def polynomial(x: Vector, fits: Mapping[int, Sequence[float]]) -> Vector:
    first, *rest = fits[x.dtype.itemsize]
    total = x.like(first)
    for coefficient in rest:
        total = total.times_plus(x, coefficient)
    return total


def patched(usual: Vector, is_rare: Vector, rare: Callable[[], Vector]) -> Vector:
    """`rare()` in the flagged lanes. Its code runs only if there is one."""
    result = Variable(usual)
    with usual.code.when(is_rare.anywhere()):
        result.set(is_rare.select(rare(), usual))
    return result.get()


def in_double(function: Callable[..., Vector]) -> Callable[..., Vector]:
    """`function` computed in double precision, and rounded to the dtype of its operands."""

    def rounded(*operands: Vector) -> Vector:
        if (dtype := operands[0].dtype) == DOUBLE:
            return function(*operands)
        return function(*[x.convert("fpext", DOUBLE) for x in operands]).convert("fptrunc", dtype)

    return rounded


def _bits(x: Vector) -> Vector:
    return x.convert("bitcast", np.dtype(f"i{x.dtype.itemsize}"))


def nearest(x: Vector, scale: float) -> tuple[Vector, Vector]:
    """The integer nearest `x * scale`, and a vector whose low bits are that integer."""
    shifter = 1.5 * 2 ** np.finfo(x.dtype).nmant  # adding it rounds the fraction away
    shifted = x.times_plus(scale, shifter)
    return shifted - shifter, _bits(shifted)


def rint(x: Vector) -> Vector:
    """With no instruction for it, this calls C's `rint`. Windows has no `roundeven`."""
    return x.call("rint")


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """n in the low bits, and q, such that exp(x) = 2**n (1 + q)."""
    high, low = LN2[x.dtype.itemsize]
    n, bits = nearest(x, 1 / math.log(2))
    r = n.times_plus(-low, n.times_plus(-high, x))
    return bits, polynomial(r, polynomials.EXP).times_plus(r * r, r)


def _two_to(n: Vector, dtype: np.dtype) -> Vector:
    info = np.finfo(dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).convert("bitcast", dtype)


def halves_of_two_to(n: Vector, dtype: np.dtype) -> tuple[Vector, Vector]:
    """Two factors of 2**n, which may be out of range while a product with it is not."""
    half = n.binary("lshr", 1)
    return _two_to(half, dtype), _two_to(n - half, dtype)


def at_most(x: Vector, limit: float) -> Vector:
    return (x > limit).select(limit, x)  # NaN stays


def exp(x: Vector) -> Vector:
    info = np.finfo(x.dtype)
    vanishes = x < (info.minexp - info.nmant - 1) * math.log(2)
    # Computing such zeros would pass through subnormal numbers, which are slow.
    n, q = _exp_parts(vanishes.select(0, at_most(x, (info.maxexp + 1) * math.log(2))))
    lower, upper = halves_of_two_to(n, x.dtype)
    return vanishes.select(0, q.times_plus(lower, lower) * upper)


def moderate_expm1(x: Vector) -> Vector:
    n, q = _exp_parts(x)
    scale = _two_to(n, x.dtype)
    return q.times_plus(scale, scale - 1)


def expm1(x: Vector) -> Vector:
    small = moderate_expm1((x < -50).select(-50, at_most(x, 50)))
    return (x > 50).select(exp(x), small.call("copysign", x))


def tanh(x: Vector) -> Vector:
    e = moderate_expm1(at_most((x + x).call("fabs"), 40))
    return (e / (e + 2)).call("copysign", x)


def sigmoid(x: Vector) -> Vector:
    small = exp(-x.call("fabs"))
    return (x < 0).select(small, 1) / (small + 1)


def exponent_and_fraction(x: Vector) -> tuple[Vector, Vector]:
    """n and f such that x = 2**n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""
    info = np.finfo(x.dtype)
    is_subnormal = x < float(info.tiny)
    bits = _bits(is_subnormal.select(x * 2.0**info.nmant, x))
    above = bits - _bits(x.like(math.sqrt(0.5)))
    exponent = above & (-1 << info.nmant)
    f = (bits - exponent).convert("bitcast", x.dtype) - 1
    # The exponent becomes a float through the low bits of a large one.
    large, bias = x.like(2.0**info.nmant), info.maxexp - 1
    biased = (exponent + (bias << info.nmant)).binary("lshr", info.nmant) | _bits(large)
    n = biased.convert("bitcast", x.dtype) - is_subnormal.select(
        large + (bias + info.nmant), large + bias
    )
    return n, f


def with_limits_of_log(x: Vector, logarithm: Vector) -> Vector:
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(logarithm, special)


def log(x: Vector) -> Vector:
    (n, f), (high, low) = exponent_and_fraction(x), LN2[x.dtype.itemsize]
    s = f / (f + 2)
    z = s * s
    rest = s.times_plus(polynomial(z, polynomials.LOG).times_plus(z, -f), n * low)
    return with_limits_of_log(x, n.times_plus(high, f + rest))


def log1p(x: Vector) -> Vector:
    u = x + 1
    rounding = ((u > 0) & (u < math.inf)).select((x - (u - 1)) / u, 0)
    return x.equals(0).select(x, log(u) + rounding)


def logaddexp(x: Vector, y: Vector) -> Vector:
    gap = x.equals(y).select(0, x - y)  # equal infinities have none
    return (gap > 0).select(x, y) + log1p(exp(-gap.call("fabs")))


def erf(x: Vector) -> Vector:
    near = polynomial(x * x, polynomials.ERF).times_plus(x, x)
    size = at_most(x.call("fabs"), 4 if x.dtype.itemsize == 4 else 6)
    log_tail = size.times_plus(
        -size, polynomial(x.like(2) / (size + 1) - 0.75, polynomials.ERF_TAIL)
    )
    return (size < 1).select(near, (x.like(1) - exp(log_tail)).call("copysign", x))
