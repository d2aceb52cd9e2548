"""Elementwise ops as vector code: casts, and the `Math` that formulas are written in."""

import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from pullback.compiler.cpu import vector_math
from pullback.compiler.cpu.builder import BOOL, Vector
from pullback.core.primitive import PRIMITIVES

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


MATH = SimpleNamespace(
    floor_divide=lambda x, y: _divmod(x, y)[0],
    remainder=lambda x, y: _divmod(x, y)[1],
    fmod=lambda x, y: x.binary("frem", y),
    left_shift=lambda x, by: _shift(x, by, operator.lshift),
    right_shift=lambda x, by: _shift(x, by, operator.rshift),
    rint=_intrinsic("roundeven"),
    **{name: _intrinsic(name) for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "copysign")},
    **{name: getattr(vector_math, name) for name in ("exp", "expm1", "log", "log1p", "logaddexp")},
    **{name: getattr(vector_math, name) for name in ("tanh", "sigmoid", "sin", "cos", "erf")},
    # These call the C library for each lane.
    power=_intrinsic("pow"),
    **{name: _intrinsic(name) for name in ("tan", "sinh", "cosh", "exp2", "log2", "log10")},
    **{f"arc{name}": _intrinsic(f"a{name}") for name in ("sin", "cos", "tan", "tan2")},
)


def emit(op: str, *operands: Vector) -> Vector:
    """Writes the code of an elementwise primitive, by following its formula."""
    formula: Any = PRIMITIVES[op].native.formula  # pyright: ignore[reportOptionalMemberAccess]
    return formula(MATH, *operands)


def has_arithmetic(dtype: np.dtype) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")
