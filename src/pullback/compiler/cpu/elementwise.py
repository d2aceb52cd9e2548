"""Elementwise ops as vector code: casts, and the `MATH` that formulas are written in."""

import math
import operator
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from pullback.compiler.cpu import halves, powers, special_math, trigonometry, vector_math
from pullback.compiler.cpu.builder import BOOL, Variable, Vector
from pullback.compiler.cpu.complex_lanes import joined, part
from pullback.compiler.cpu.scipy_calls import scipy_function
from pullback.core.halves import SINGLE, is_half
from pullback.core.primitive import PRIMITIVES

Emitter = Callable[..., Vector]


def cast(x: Vector, dtype: np.dtype) -> Vector:
    if is_half(x.dtype):
        x = halves.widen(x)
        return x if dtype == SINGLE else cast(x, dtype)
    if is_half(dtype):
        exact = np.promote_types(x.dtype, SINGLE)
        return halves.narrow(x if x.dtype == exact else cast(x, exact), dtype)
    old, new, grows = x.dtype.kind, dtype.kind, dtype.itemsize > x.dtype.itemsize
    if old == "c":
        return part(x, 0)
    if new == "c":  # an order of a special function, beside a complex argument
        return joined(x, x.like(0))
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
        quotient = vector_math.rint(is_off.select(exact - 1, exact))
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


def _fmod(x: Vector, y: Vector) -> Vector:
    if x.dtype.kind == "f":
        return x.binary("frem", y)
    is_signed = x.dtype.kind == "i"
    safe = (y.equals(0) | (y.equals(-1) & is_signed)).select(1, y)
    return x.binary("srem" if is_signed else "urem", safe)


def _size(x: Vector) -> Vector:
    return (x < 0).select(-x, x)


def _gcd(x: Vector, y: Vector) -> Vector:
    """Euclid's algorithm, which takes fewer than 1.5 steps for each bit."""
    kept, rest = Variable(_size(x)), Variable(_size(y))
    with x.code.loop(0, 12 * x.dtype.itemsize + 2):
        a, b = kept.get(), rest.get()
        with x.code.when((goes_on := b.compare("ne", 0)).anywhere()):
            kept.set(goes_on.select(b, a))
            rest.set(a.binary("urem", goes_on.select(b, 1)))
    return kept.get()


def _lcm(x: Vector, y: Vector) -> Vector:
    divisor = _gcd(x, y)
    return _size(x).binary("udiv", divisor.equals(0).select(1, divisor)) * _size(y)


def _nextafter(x: Vector, y: Vector) -> Vector:
    """The bits of floats of one sign, read as integers, are in the order of their sizes."""
    bits = x.convert("bitcast", np.dtype(f"i{x.dtype.itemsize}"))
    moved = ((x < y) ^ (x > 0)).select(bits - 1, bits + 1).convert("bitcast", x.dtype)
    moved = x.equals(0).select(bits.like(1).convert("bitcast", x.dtype).call("copysign", y), moved)
    return x.equals(y).select(y, ((x < y) | (x > y)).select(moved, math.nan))


def _shift(x: Vector, by: Vector, shift: Emitter) -> Vector:
    width = 8 * x.dtype.itemsize
    everything = shift(shift(x, width - 1), 1)
    return ((by & -width).equals(0)).select(shift(x, by & (width - 1)), everything)


def _intrinsic(name: str) -> Emitter:
    return lambda x, *others: x.call(name, *others)


def _named(module: ModuleType, names: str) -> dict[str, Emitter]:
    return {name: getattr(module, name) for name in names.split()}


MATH = SimpleNamespace(
    floor_divide=lambda x, y: _divmod(x, y)[0],
    remainder=lambda x, y: _divmod(x, y)[1],
    fmod=_fmod,
    gcd=_gcd,
    lcm=_lcm,
    nextafter=_nextafter,
    left_shift=lambda x, by: _shift(x, by, operator.lshift),
    right_shift=lambda x, by: _shift(x, by, operator.rshift),
    complex=joined,
    imag=lambda z: part(z, 1),
    **{name: _intrinsic(name) for name in ("fabs", "sqrt", "floor", "ceil", "trunc", "copysign")},
    scipy=scipy_function,
    in_double=vector_math.in_double,
    **_named(vector_math, "exp expm1 log log1p logaddexp tanh sigmoid erf rint patched"),
    **_named(powers, "power cbrt exp2 log2 log10"),
    **_named(trigonometry, "sin cos tan arcsin arccos arctan arctan2"),
    **_named(trigonometry, "sinh cosh arcsinh arccosh arctanh"),
    **_named(special_math, "erfc erfcx ndtr log_ndtr inverse_mills gammaln betaln polygamma"),
)


def emit(op: str, *operands: Vector) -> Vector:
    """Writes the code of an elementwise primitive, by following its formula."""
    formula: Any = PRIMITIVES[op].native.formula  # pyright: ignore[reportOptionalMemberAccess]
    return formula(MATH, *operands)


def has_arithmetic(dtype: np.dtype) -> bool:
    """Whether vectors can hold it. Those of halves and of complex numbers can only be cast."""
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fdFD" or is_half(dtype))
