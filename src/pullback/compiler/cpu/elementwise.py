"""Each elementwise op as vector code, with NumPy's answers at the edges."""

import math
import operator
from collections.abc import Callable

import numpy as np

from pullback.compiler.cpu import vector_math
from pullback.compiler.cpu.builder import BOOL, Vector

Emitter = Callable[..., Vector]


def cast(x: Vector, dtype: np.dtype) -> Vector:
    old, new, grows = x.dtype.kind, dtype.kind, dtype.itemsize > x.dtype.itemsize
    if dtype == BOOL:
        return x.compare("ne", 0)
    if old == "f" and new == "f":
        return x.convert("fpext" if grows else "fptrunc", dtype)
    if new == "f":
        return x.convert("sitofp" if old == "i" else "uitofp", dtype)
    if old == "f":
        wide = dtype if dtype.itemsize == 8 or dtype == np.int32 else np.dtype(np.int64)
        whole = x.convert("fptosi" if wide.kind == "i" else "fptoui", wide)
        return cast(x.code.vector(f"freeze {whole}", wide), dtype)  # out of range is some number
    if grows or old == "b":
        return x.convert("sext" if old == "i" else "zext", dtype)
    return (
        x.convert("trunc", dtype)
        if dtype.itemsize < x.dtype.itemsize
        else Vector(x.code, x.name, dtype)
    )


def _maximum(x: Vector, y: Vector) -> Vector:
    larger = (x > y).select(x, y)
    return x.is_nan().select(x, larger) if x.dtype.kind == "f" else larger


def _minimum(x: Vector, y: Vector) -> Vector:
    smaller = (x < y).select(x, y)
    return x.is_nan().select(x, smaller) if x.dtype.kind == "f" else smaller


def _absolute(x: Vector) -> Vector:
    return x.call("fabs") if x.dtype.kind == "f" else (x < 0).select(-x, x)


def _sign(x: Vector) -> Vector:
    return (x > 0).select(1, (x < 0).select(-1, x.equals(0).select(0, x)))


def _divmod(x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """Python's: the quotient rounds down, and the remainder has the sign of `y`."""
    if x.dtype.kind == "f":
        rest = x.binary("frem", y)
        is_off = rest.compare("ne", 0) & ((rest < 0) ^ (y < 0))
        exact = (x - rest) / y
        quotient = is_off.select(exact - 1, exact).call("roundeven")
        quotient = quotient.equals(0).select(x.like(0).call("copysign", x / y), quotient)
        rest = rest.equals(0).select(rest.call("copysign", y), is_off.select(rest + y, rest))
        return y.equals(0).select(x / y, quotient), rest
    # The processor traps on a zero divisor, and on the lowest integer over -1.
    negates = y.equals(-1) & (x.dtype.kind == "i")
    safe = (y.equals(0) | negates).select(1, y)
    quotient = x.binary("sdiv" if x.dtype.kind == "i" else "udiv", safe)
    rest = x - quotient * safe
    is_off = rest.compare("ne", 0) & ((rest < 0) ^ (y < 0))
    quotient = negates.select(-x, is_off.select(quotient - 1, quotient))
    return y.equals(0).select(0, quotient), is_off.select(rest + y, rest)


def _shift(x: Vector, by: Vector, shift: Emitter) -> Vector:
    width = 8 * x.dtype.itemsize
    everything = shift(shift(x, width - 1), 1)
    return ((by & -width).equals(0)).select(shift(x, by & (width - 1)), everything)


def _intrinsic(name: str) -> Emitter:
    return lambda x, *others: x.call(name, *others)


def _relation(name: str) -> Emitter:
    return lambda x, y: x.compare(name, y)


_ANY: dict[str, Emitter] = {
    "add": operator.add,
    "multiply": operator.mul,
    "maximum": _maximum,
    "minimum": _minimum,
    "where": Vector.select,
    "equal": _relation("eq"),
    "not_equal": _relation("ne"),
    "less": _relation("lt"),
    "less_equal": _relation("le"),
    "greater": _relation("gt"),
    "greater_equal": _relation("ge"),
}
_NUMBERS: dict[str, Emitter] = {
    "subtract": operator.sub,
    "negative": Vector.__neg__,
    "square": lambda x: x * x,
    "abs": _absolute,
    "real_sign": _sign,
    "relu": lambda x: (x < 0).select(0, x),
    "chain": lambda x, y: (x.equals(0) | y.equals(0)).select(0, x * y),
    "floor_divide": lambda x, y: _divmod(x, y)[0],
    "remainder": lambda x, y: _divmod(x, y)[1],
}
_BITS: dict[str, Emitter] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": Vector.__invert__,
}
_BOOLEANS: dict[str, Emitter] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": Vector.__invert__,
}
_INTEGERS: dict[str, Emitter] = {
    "left_shift": lambda x, by: _shift(x, by, operator.lshift),
    "right_shift": lambda x, by: _shift(x, by, operator.rshift),
}
_FLOATS: dict[str, Emitter] = {
    "divide": operator.truediv,
    "reciprocal": lambda x: x.like(1) / x,
    "isnan": Vector.is_nan,
    "isinf": lambda x: x.call("fabs").equals(math.inf),
    "isfinite": lambda x: x.call("fabs") < math.inf,
    "signbit": lambda x: x.like(1).call("copysign", x) < 0,
    "fmod": lambda x, y: x.binary("frem", y),
    "rint": _intrinsic("roundeven"),
    "special.erf": vector_math.erf,
    "special.expit": vector_math.sigmoid,
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "copysign")},
    **{name: getattr(vector_math, name) for name in ("exp", "expm1", "log", "log1p", "logaddexp")},
    **{name: getattr(vector_math, name) for name in ("tanh", "sigmoid", "sin", "cos")},
    # These call the C library for each lane.
    "power": _intrinsic("pow"),
    **{name: _intrinsic(name) for name in ("tan", "sinh", "cosh", "exp2", "log2", "log10")},
    **{f"arc{name}": _intrinsic(f"a{name}") for name in ("sin", "cos", "tan", "tan2")},
}
_INTEGRAL = _ANY | _NUMBERS | _BITS | _INTEGERS
EMITTERS: dict[str, dict[str, Emitter]] = {
    "b": _ANY | _BITS | _BOOLEANS,
    "i": _INTEGRAL,
    "u": _INTEGRAL,
    "f": _ANY | _NUMBERS | _FLOATS,
}


def is_supported(op: str, dtype: np.dtype) -> bool:
    is_native = dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")
    return is_native and (op in ("const", "cast") or op in EMITTERS[dtype.kind])
