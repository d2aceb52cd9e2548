"""Arithmetic, comparisons, logic and selection, element by element."""

from typing import Any

import numpy as np

from pullback.core.dispatch import FUNCTIONS
from pullback.core.halves import is_bfloat16
from pullback.core.native import (
    DIVISION,
    LIBRARY_CALL,
    LONG_POLYNOMIAL,
    Lanes,
    Native,
    on_any,
    on_bits,
    on_booleans,
    on_complex,
    on_floats,
    on_integers,
    on_numbers,
)
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tensor import Tensor
from pullback.core.views import Lens, view
from pullback.ops.elementwise.family import Elementwise, binary, chain, flat, unary
from pullback.ops.elementwise.identity import as_array, asarray, astype, cast_p, copy
from pullback.ops.elementwise.lengths import squared_length
from pullback.ops.queries import isscalar
from pullback.ops.registry import public
from pullback.ops.rules import zeros_of

__all__ = [
    "abs",
    "absolute",
    "add",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "ceil",
    "conj",
    "conjugate",
    "copysign",
    "divide",
    "equal",
    "floor",
    "floor_divide",
    "fmod",
    "gcd",
    "greater",
    "greater_equal",
    "imag",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "lcm",
    "left_shift",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "power",
    "real",
    "reciprocal",
    "relu",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "square",
    "subtract",
    "trunc",
    "where",
]  # fmt: skip


def like(x: Any, out: Any) -> Any:
    """For a rule: `x` in the dtype of `out`, so that integers and masks cannot widen it."""
    if type(x) in PYTHON_SCALARS or x.dtype == out.dtype:
        return x
    return cast_p.on(x, dtype=out.dtype)


def _reciprocal(y: Any, out: Any) -> Any:
    return np.inf if type(y) in PYTHON_SCALARS and y == 0 else 1 / like(y, out)


def _power_by_base(x: Any, y: Any, out: Any) -> Any:
    if type(y) in PYTHON_SCALARS:
        return None if y == 0 else 1 if y == 1 else 2 * x if y == 2 else y * x ** (y - 1)
    y = like(y, out)
    return chain(y, x ** (y - 1))


def _power_by_exponent(x: Any, y: Any, out: Any) -> Any:
    if type(x) in PYTHON_SCALARS:
        return chain(out, np.log(out.dtype.type(x)).item())
    return chain(out, np.log(like(x, out)))


def _share(wins: Any, ties: Any, out: Any) -> Any:
    return like(wins, out) + 0.5 * like(ties, out)


def _unless_nan(x: Lanes, chosen: Lanes) -> Lanes:
    return x.is_nan().select(x, chosen) if x.dtype.kind == "f" else chosen


def _rounding(name: str) -> Native:
    return on_any(lambda m, x: getattr(m, name)(x) if x.dtype.kind == "f" else x)


def _is_finite(m: Any, x: Any) -> Lanes:
    return m.fabs(x) < np.inf if x.dtype.kind == "f" else x.equals(x)


def _has_sign(m: Any, x: Any) -> Lanes:
    return (m.copysign(x.like(1), x) if x.dtype.kind == "f" else x) < 0


def _relation(name: str) -> Native:
    return on_any(lambda m, x, y: x.compare(name, y), compares=True)


add = binary(
    "add",
    np.add,
    lambda x, y, out: 1,
    lambda x, y, out: 1,
    native=on_any(lambda m, x, y: x + y),
    additive="together",
)
subtract = binary(
    "subtract",
    np.subtract,
    lambda x, y, out: 1,
    lambda x, y, out: -1,
    native=on_numbers(lambda m, x, y: x - y),
    additive="together",
)
multiply = binary(
    "multiply",
    np.multiply,
    lambda x, y, out: y,
    lambda x, y, out: x,
    native=on_any(lambda m, x, y: x * y),
    additive="each",
)
divide = binary(
    "divide",
    np.divide,
    lambda x, y, out: _reciprocal(y, out),
    lambda x, y, out: -chain(out, _reciprocal(y, out)),
    native=on_floats(lambda m, x, y: x / y),
    cost=DIVISION,
)
power = binary(
    "power",
    np.power,
    _power_by_base,
    _power_by_exponent,
    special_case=squared_length,
    native=on_floats("power")._replace(kinds="uf"),
    cost=LONG_POLYNOMIAL,
    can_raise=True,
)
floor_divide = binary(
    "floor_divide", np.floor_divide, flat, flat, native=on_numbers("floor_divide"), cost=40
)
remainder = binary(
    "remainder",
    np.remainder,
    lambda x, y, out: 1,
    lambda x, y, out: -(x // y),
    native=on_numbers("remainder"),
    cost=40,
)
fmod = binary(
    "fmod",
    np.fmod,
    lambda x, y, out: 1,
    lambda x, y, out: np.rint((out - x) / y),
    native=on_numbers("fmod"),
    cost=LIBRARY_CALL,
)
gcd = binary("gcd", np.gcd, native=on_integers("gcd"), cost=LIBRARY_CALL)
lcm = binary("lcm", np.lcm, native=on_integers("lcm"), cost=LIBRARY_CALL)
reciprocal = unary(
    "reciprocal",
    np.reciprocal,
    lambda x, out: -out * out,
    native=on_floats(lambda m, x: x.like(1) / x),
    cost=DIVISION,
)
copysign = binary(
    "copysign",
    np.copysign,
    lambda x, y, out: np.sign(x) * np.sign(out),
    None,
    native=on_floats("copysign"),
)
nextafter = binary(
    "nextafter", np.nextafter, lambda x, y, out: 1, None, native=on_floats("nextafter"), cost=4
)
negative = unary(
    "negative",
    np.negative,
    lambda x, out: -1,
    native=on_numbers(lambda m, x: -x),
    additive="together",
)
positive = unary("positive", np.positive, lambda x, out: 1, cost=1, can_raise=False, identity=True)
square = unary(
    "square",
    np.square,
    lambda x, out: 2 * x,
    special_case=squared_length,
    native=on_numbers(lambda m, x: x * x),
)
maximum = binary(
    "maximum",
    np.maximum,
    lambda x, y, out: _share(x > y, x == y, out),
    lambda x, y, out: _share(y > x, x == y, out),
    native=on_any(lambda m, x, y: _unless_nan(x, (x > y).select(x, y))),
)
minimum = binary(
    "minimum",
    np.minimum,
    lambda x, y, out: _share(x < y, x == y, out),
    lambda x, y, out: _share(y < x, x == y, out),
    native=on_any(lambda m, x, y: _unless_nan(x, (x < y).select(x, y))),
)
relu = unary(
    "relu",
    lambda x: np.maximum(x, 0),
    lambda x, out: out > 0,
    doc="`maximum(x, 0)`, with derivative 0 at 0.",
    native=on_numbers(lambda m, x: (x < 0).select(0, x)),
)

floor = unary("floor", np.floor, flat, native=_rounding("floor"))
ceil = unary("ceil", np.ceil, flat, native=_rounding("ceil"))
rint = unary("rint", np.rint, flat, native=on_floats("rint"))
trunc = unary("trunc", np.trunc, flat, native=_rounding("trunc"))

# These are not holomorphic, so they give both rules. The engine takes the real part of whatever
# belongs to a real operand or result.
_sign_p = Elementwise(
    "real_sign",
    np.sign,
    (flat,),
    native=on_numbers(lambda m, x: (x > 0).select(1, (x < 0).select(-1, x.equals(0).select(0, x)))),
)
abs = absolute = FUNCTIONS["absolute"] = unary(
    "abs",
    np.abs,
    vjp=lambda g, out, args, needs: (chain(g, sign(args[0])),),
    jvp=lambda tangents, out, args: chain(tangents[0], conj(sign(args[0]))),
    native=on_any(lambda m, x: m.fabs(x) if x.dtype.kind == "f" else (x < 0).select(-x, x)),
)
_conj = unary(
    "conjugate",
    np.conj,
    vjp=lambda g, out, args, needs: (np.conj(g),),
    jvp=lambda tangents, out, args: np.conj(tangents[0]),
    cost=1,
    can_raise=False,
)
imag_p = Elementwise(
    "imag",
    np.imag,
    vjp=lambda g, out, args, needs: (complex_p.on(0.0, g),),
    jvp=lambda tangents, out, args: imag_p.on(tangents[0]),
    native=on_complex("imag", compares=True),
)


@public
def sign(x: Any, /) -> Tensor:
    """-1, 0 or 1; for a complex number, `x / abs(x)`."""
    x = asarray(x)
    if x.dtype.kind != "c":
        return _sign_p(x)
    return where(x == 0, 0, x / where(x == 0, 1, abs(x)))


@public
def conj(x: Any, /) -> Tensor:
    """The complex conjugate."""
    x = asarray(x)
    return _conj(x) if x.dtype.kind == "c" else copy(x)


conjugate = FUNCTIONS["conjugate"] = conj


def _complex(real: Any, imag: Any) -> np.ndarray:
    out = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, 1j))
    out.real, out.imag = real, imag  # `real + 1j * imag` would turn an infinity into NaN
    return out


complex_p = Elementwise(
    "complex",
    _complex,
    (lambda re, im, out: 1, lambda re, im, out: 1j),
    native=on_floats("complex", compares=True),
)

_REAL = Lens(
    lambda x, _: astype(x, np.finfo(x.dtype).dtype if x.dtype.kind == "c" else x.dtype),
    lambda whole, new, _: complex_p(new, imag_p(whole)) if whole.dtype.kind == "c" else new,
    lambda x, _: x,
)
_IMAG = Lens(
    lambda x, _: imag_p(x),
    lambda whole, new, _: complex_p(_REAL.get(whole, None), new),
    lambda x, _: x,
)


def _part(x: Tensor, lens: Lens) -> Tensor:
    return lens.get(x, None) if isscalar(x) else view(x, lens, None)


@public
def real(x: Any, /) -> Tensor:
    """A view of the real part."""
    return _part(asarray(x), _REAL)


@public
def imag(x: Any, /) -> Tensor:
    """A view of the imaginary part, or zeros for real numbers."""
    x = asarray(x)
    return _part(x, _IMAG) if x.dtype.kind == "c" else as_array(zeros_of(x))


equal = binary("equal", np.equal, native=_relation("eq"))
not_equal = binary("not_equal", np.not_equal, native=_relation("ne"))
less = binary("less", np.less, native=_relation("lt"))
less_equal = binary("less_equal", np.less_equal, native=_relation("le"))
greater = binary("greater", np.greater, native=_relation("gt"))
greater_equal = binary("greater_equal", np.greater_equal, native=_relation("ge"))
isnan = unary("isnan", np.isnan, native=on_any(lambda m, x: x.is_nan(), compares=True))
isinf = unary(
    "isinf", np.isinf, native=on_any(lambda m, x: ~(_is_finite(m, x) | x.is_nan()), compares=True)
)
isfinite = unary("isfinite", np.isfinite, native=on_any(_is_finite, compares=True))
signbit = unary(
    "signbit",
    np.signbit,
    native=on_any(_has_sign, compares=True),
)

logical_and = binary("logical_and", np.logical_and, native=on_booleans(lambda m, x, y: x & y))
logical_or = binary("logical_or", np.logical_or, native=on_booleans(lambda m, x, y: x | y))
logical_xor = binary("logical_xor", np.logical_xor, native=on_booleans(lambda m, x, y: x ^ y))
logical_not = unary("logical_not", np.logical_not, native=on_booleans(lambda m, x: ~x))
bitwise_and = binary("bitwise_and", np.bitwise_and, native=on_bits(lambda m, x, y: x & y))
bitwise_or = binary("bitwise_or", np.bitwise_or, native=on_bits(lambda m, x, y: x | y))
bitwise_xor = binary("bitwise_xor", np.bitwise_xor, native=on_bits(lambda m, x, y: x ^ y))
invert = unary("invert", np.invert, native=on_bits(lambda m, x: ~x))
left_shift = binary("left_shift", np.left_shift, native=on_integers("left_shift"))
right_shift = binary("right_shift", np.right_shift, native=on_integers("right_shift"))


def _where(condition: Any, x: Any, y: Any) -> np.ndarray:
    if type(x) is float and hasattr(y, "dtype") and is_bfloat16(y.dtype):
        x = y.dtype.type(x)  # in this place only, NumPy would let it widen `y`
    return np.where(condition, x, y)


where_p = Elementwise(
    "where",
    _where,
    (None, lambda c, x, y, out: c, lambda c, x, y, out: np.logical_not(c)),
    native=on_any(lambda m, c, x, y: c.select(x, y)),
)


@public
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    """`x` where the condition holds and `y` elsewhere. The unused side gets gradient 0."""
    if x is None and y is None:
        return asarray(condition).nonzero()
    if x is None or y is None:
        raise ValueError("where takes both x and y, or neither.")
    return where_p(asarray(condition, np.bool_), x, y)
