"""Arithmetic, comparisons, logic and selection, with NumPy's answers at zeros and NaN."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.ir import Equation, Var
from pullback.onnx.rules.table import Site, converted, elementwise, keeps_order, rule
from pullback.onnx.writer import BOOL, DOUBLE, INT, Value

_WORD = np.dtype(np.uint64)


def _is_float(x: Value) -> bool:
    return x.dtype.kind == "f"


def _number(x: Value) -> Value:
    return x.cast(INT) if x.dtype == BOOL else x


def _gives_floats(equation: Equation) -> bool:
    return kind_of(equation.outputs[0].dtype) == "f"


def _signed_or_floats(equation: Equation) -> bool:
    return keeps_order(equation) or _gives_floats(equation)


def _on_bits(logical: Callable[..., Any], op: str) -> Callable[..., Value]:
    """A logical op on booleans, and else this one."""
    return lambda x, *others: logical(x, *others) if x.dtype == BOOL else x.op(op, *others)


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Value]:
    return lambda *operands: function(*map(_number, operands))


def _on_floats(function: Callable[..., Value]) -> Callable[..., Value]:
    """A function that leaves integers as they are."""
    return lambda x: function(x) if _is_float(x) else x


def signbit(x: Value) -> Value:
    return (x < 0) | (1 / x < 0) if _is_float(x) else _number(x) < 0


def copysign(x: Value, y: Value) -> Value:
    return abs(x) * (1 - 2 * signbit(y).cast(x.dtype))


def is_infinite(x: Value) -> Value:
    return x.op("IsInf", dtype=BOOL) if _is_float(x) else x != x


def strong_product(a: Value, b: Value) -> Value:
    if not _is_float(a):
        return _number(a) * _number(b)
    if any(x.array is not None and np.all(np.isfinite(x.array) & (x.array != 0)) for x in (a, b)):
        return a * b
    return ((a == 0) | (b == 0)).select(0, a * b)


def _subtract(x: Value, y: Value) -> Value:
    # A runtime folds the addition of a constant into a convolution, but no subtraction.
    return x + -y if y.array is not None and _is_float(y) else x - y


def _extreme(op: str) -> Callable[[Value, Value], Value]:
    def formula(x: Value, y: Value) -> Value:
        wins = x.op(op, y, dtype=BOOL)
        return (wins | x.is_nan() if _is_float(x) else wins).select(x, y)

    return _on_numbers(formula)


def _fmod(x: Value, y: Value) -> Value:
    if _is_float(x):
        return x.op("Mod", y, fmod=1)
    safe = ((y == 0) | (y == -1)).select(1, y)
    return x - x / safe * safe


def _is_past(rest: Value, y: Value) -> Value:
    """Whether a quotient that was rounded toward zero lies above the floor."""
    return (rest != 0) & ((rest < 0) ^ (y < 0))


def _remainder(x: Value, y: Value) -> Value:
    rest = _fmod(x, y)
    return _is_past(rest, y).select(rest + y, rest)


def _floor_divide(x: Value, y: Value) -> Value:
    if not _is_float(x):
        return x // y
    rest = _fmod(x, y)
    quotient = ((x - rest) / y).op("Round") - _is_past(rest, y).cast(x.dtype)
    return (y == 0).select(x / y, quotient)


def _is_whole_power(equation: Equation) -> bool:
    exponent = equation.inputs[1]
    return _gives_floats(equation) or (type(exponent) is not Var and exponent >= 0)


def _power(x: Value, y: Value) -> Value:
    if _is_float(x):
        return x**y
    assert y.array is not None
    result = x * 0 + 1  # by squaring, since a runtime's power rounds to 53 bits
    for bit in f"{y.array.item():b}":
        result = result * result * x if bit == "1" else result * result
    return result


def _shifted(x: Value, count: Value, direction: str) -> Value:
    words = x.cast(_WORD).op(
        "BitShift", count.op("BitwiseAnd", 63).cast(_WORD), direction=direction
    )
    return ((count < 0) | (count > 63)).select(0, words.cast(INT))


def _right_shift(x: Value, count: Value) -> Value:
    ones = -(x < 0).cast(INT)  # flipping a negative number's bits brings its sign in from the left
    return _shifted(x.op("BitwiseXor", ones), count, "RIGHT").op("BitwiseXor", ones)


def _sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, x))


def _hardtanh(x: Value, low: Value, high: Value) -> Value:
    if all(y.array is not None and y.shape == () for y in (low, high)):
        return x.op("Clip", low, high)
    return _extreme("Less")(_extreme("Greater")(x, low), high)


for name, formula in {
    "add": _on_bits(operator.or_, "Add"),
    "subtract": _subtract,
    "multiply": _on_bits(operator.and_, "Mul"),
    "scale": _on_bits(operator.and_, "Mul"),
    "chain": strong_product,
    "divide": operator.truediv,
    "negative": operator.neg,
    "square": _on_numbers(lambda x: x * x),
    "copysign": copysign,
    "floor": _on_floats(lambda x: x.op("Floor")),
    "ceil": _on_floats(lambda x: x.op("Ceil")),
    "rint": _on_floats(lambda x: x.op("Round")),
    "trunc": _on_floats(lambda x: (x < 0).select(x.op("Ceil"), x.op("Floor"))),
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
    "bitwise_and": _on_bits(operator.and_, "BitwiseAnd"),
    "bitwise_or": _on_bits(operator.or_, "BitwiseOr"),
    "bitwise_xor": _on_bits(operator.xor, "BitwiseXor"),
    "invert": _on_bits(operator.invert, "BitwiseNot"),
    "left_shift": lambda x, count: _shifted(x, count, "LEFT"),
    "nn.hardtanh": _hardtanh,
}.items():
    elementwise(name, formula)

for name, formula in {
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "fmod": _fmod,
    "right_shift": _right_shift,
    "maximum": _extreme("Greater"),
    "minimum": _extreme("Less"),
    "abs": _on_numbers(abs),
    "real_sign": _sign,
    "relu": lambda x: x.op("Relu") if _is_float(x) else (x < 0).select(0, x),
}.items():
    elementwise(name, formula, _signed_or_floats)

for name, formula in {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": _on_numbers(operator.lt),
    "less_equal": _on_numbers(operator.le),
    "greater": _on_numbers(operator.gt),
    "greater_equal": _on_numbers(operator.ge),
    "signbit": signbit,
    "isnan": lambda x: x.is_nan() if _is_float(x) else x != x,
    "isinf": is_infinite,
    "isfinite": lambda x: abs(x) < np.inf if _is_float(x) else x == x,
}.items():
    elementwise(name, formula, keeps_order, compares=True)

elementwise("power", _power, _is_whole_power)
elementwise("reciprocal", lambda x: 1 / x, _gives_floats)


@rule("copy", "stop_gradient", "positive", "conjugate", "overwrite", moves=True)
def _same(site: Site, *operands: Any) -> Value:
    return converted(site.writer, operands[-1], site.equation.inputs[-1], site.out.dtype)


@rule("cast")
def _cast(site: Site, x: Any, dtype: np.dtype) -> Value:
    source = site.equation.inputs[0]
    if type(source) is not Var:
        return site.writer.constant(x, DOUBLE if type(x) is float else INT)
    return x.cast(_WORD) if source.dtype == _WORD else x


@rule("where", moves=True)
def _where(site: Site, *operands: Any) -> Value:
    dtypes = (BOOL, site.out.dtype, site.out.dtype)
    condition, x, y = (
        converted(site.writer, *each) for each in zip(operands, site.equation.inputs, dtypes)
    )
    return condition.select(x, y)
