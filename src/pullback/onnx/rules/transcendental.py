"""Transcendental functions. Those that runtimes lack, often in float64, are made from the rest."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.ir import Equation
from pullback.onnx.rules.arithmetic import copysign, is_infinite, signbit
from pullback.onnx.rules.table import elementwise
from pullback.onnx.writer import DOUBLE, SINGLE, Value

Function = Callable[..., Value]

_LOG2, _ROOT_HALF = math.log(2), math.sqrt(0.5)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # numbers 2 to 14
_SHIFT = 10  # from here up, the series with those numbers are exact to rounding
_LARGE = 1e8  # beyond it, 1 + x * x rounds to x * x
_MIDDLE = 3.75  # the point that `_scaled_tail` maps to the middle of its polynomial's range


def _exp(x: Value) -> Value:
    return x.op("Exp")


def _log(x: Value) -> Value:
    return x.op("Log")


def _sqrt(x: Value) -> Value:
    return x.op("Sqrt")


def _in_double(function: Function) -> Function:
    return lambda *xs: function(*[x.cast(DOUBLE) for x in xs])


def _single_or(op: str, function: Function) -> Function:
    """ONNX's own op in float32, and else the function."""
    return lambda x: x.op(op) if x.dtype == SINGLE else function(x)


def _log1p(x: Value) -> Value:
    """The rounding of 1 + x is undone by the factor x / ((1 + x) - 1)."""
    u = 1 + x
    return ((u == 1) | (u == np.inf)).select(x, _log(u) * (x / (u - 1)))


def _expm1(x: Value) -> Value:
    """Near 0 it is 2 t / (1 - t), with t = tanh(x / 2) as a continued fraction."""
    square, fraction = x * x, 30
    for term in range(26, 0, -4):
        fraction = term + square / fraction
    return (abs(x) < 0.5).select(2 * x / (fraction - x), _exp(x) - 1)


def _sinh(x: Value) -> Value:
    size = abs(x)
    grown, root = _expm1(size), _exp(0.5 * size)
    return copysign((size < 20).select(0.5 * (grown + grown / (grown + 1)), 0.5 * root * root), x)


def _cosh(x: Value) -> Value:
    root = _exp(0.5 * abs(x))
    return 0.5 * root * root + 0.5 / (root * root)


def _arctan(x: Value) -> Value:
    """float32's angle, plus the tangent of what that misses."""
    x = x.op("Clip", -1e300, 1e300)
    angle = x.cast(SINGLE).op("Atan").cast(DOUBLE)
    sin, cos = angle.op("Sin"), angle.op("Cos")
    return angle + (x * cos - sin) / (cos + x * sin)


def _arctan2(y: Value, x: Value) -> Value:
    slope = (is_infinite(x) & is_infinite(y)).select(1, abs(y) / abs(x))
    angle = _single_or("Atan", _arctan)(((x == 0) & (y == 0)).select(0, slope))
    return copysign(signbit(x).select(math.pi - angle, angle), y)


def _arcsinh(x: Value) -> Value:
    a = abs(x)
    near = _log1p(a + a * a / (1 + _sqrt(1 + a * a)))
    return copysign((a > _LARGE).select(_log(a) + _LOG2, near), x)


def _arccosh(x: Value) -> Value:
    return (x > _LARGE).select(_log(x) + _LOG2, _log1p(x - 1 + _sqrt(x - 1) * _sqrt(x + 1)))


def _sigmoid(x: Value) -> Value:
    """A runtime's own is right only to an absolute error, and so gives 0 too soon."""
    return (1 + _exp(-x)).op("Reciprocal")


def _logaddexp(x: Value, y: Value) -> Value:
    return (x > y).select(x, y) + _log1p(_exp((x == y).select(0, -abs(x - y))))


def _horner(coefficients: Sequence[float], x: Value) -> Value:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


@functools.cache
def _tail_coefficients() -> list[float]:
    from scipy.special import erfcx

    def smooth(t: Any) -> Any:
        x = _MIDDLE * (1 + t) / (1 - t)
        return (1 + 2 * x) * erfcx(x)

    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, 22)).tolist()


def _scaled_tail(x: Value) -> Value:
    """erfcx(|x|). Times 1 + 2 |x|, it is nearly constant, and a short polynomial in t fits it."""
    size = abs(x)
    return _horner(_tail_coefficients(), 1 - 2 * _MIDDLE / (size + _MIDDLE)) / (1 + 2 * size)


def _erfcx(x: Value) -> Value:
    tail = _scaled_tail(x)
    return (x < 0).select(2 * _exp(x * x) - tail, tail)


def _erfc(x: Value) -> Value:
    tail = _exp(-(x * x)) * _scaled_tail(x)
    return (x < 0).select(2 - tail, tail)


def _erf(x: Value) -> Value:
    factor = 2 / math.sqrt(math.pi)
    series = [factor * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(12)]
    return (abs(x) < 0.5).select(x * _horner(series, x * x), 1 - _erfc(x))


def _log_ndtr(x: Value) -> Value:
    scaled, exponent = 0.5 * _scaled_tail(x * _ROOT_HALF), -0.5 * x * x
    return (x < 0).select(exponent + _log(scaled), _log1p(-scaled * _exp(exponent)))


def _logit(p: Value) -> Value:
    return (abs(p - 0.5) < 0.25).select(_log1p((2 * p - 1) / (1 - p)), _log(p / (1 - p)))


def _reflected(x: Value) -> tuple[Value, Value]:
    """`x` or else `1 - x`, whichever is positive, and pi times the offset from a whole number."""
    return (x > 0).select(x, 1 - x), math.pi * (x - x.op("Round"))


def _gammaln(x: Value) -> Value:
    """Stirling's series further up, and from there the recurrence back down."""
    start, angle = _reflected(x)
    is_far = start > _SHIFT
    z = is_far.select(start, start + _SHIFT)
    steps = functools.reduce(operator.mul, [start + k for k in range(_SHIFT)])
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    result = (z - 0.5) * (_log(z) - 1) + _horner(series, 1 / (z * z)) / z
    result = result + (math.log(2 * math.pi) - 1) / 2 - is_far.select(0, _log(steps))
    result = (x > 0).select(result, math.log(math.pi) - _log(abs(angle.op("Sin"))) - result)
    return is_infinite(x).select(x, result)


def _digamma(x: Value) -> Value:
    start, angle = _reflected(x)
    z = start + _SHIFT
    series = [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))]
    steps = functools.reduce(operator.add, [1 / (start + k) for k in range(_SHIFT)])
    result = _log(z) - 0.5 / z - _horner(series, 1 / (z * z)) - steps
    below = result - math.pi * angle.op("Cos") / angle.op("Sin")
    return (x > 0).select(result, (angle == 0).select((x == 0).select(-1 / x, np.nan), below))


for name, formula in {
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
    "sin": lambda x: x.op("Sin"),
    "cos": lambda x: x.op("Cos"),
    "tanh": lambda x: x.op("Tanh"),
    "expm1": _expm1,
    "log1p": _log1p,
    "exp2": lambda x: 2**x,
    "log2": _in_double(lambda x: _log(x) / _LOG2),
    "log10": _in_double(lambda x: _log(x) / math.log(10)),
    "cbrt": _in_double(lambda x: copysign(abs(x) ** (1 / 3), x)),
    "tan": _single_or("Tan", lambda x: x.op("Sin") / x.op("Cos")),
    "sinh": _in_double(_sinh),
    "cosh": _in_double(_cosh),
    "arctan": _single_or("Atan", _arctan),
    "arctan2": _arctan2,
    "arcsin": _single_or("Asin", lambda x: _arctan(x / _sqrt((1 - x) * (1 + x)))),
    "arccos": _single_or("Acos", lambda x: 2 * _arctan(_sqrt((1 - x) / (1 + x)))),
    "arcsinh": _single_or("Asinh", _arcsinh),
    "arccosh": _single_or("Acosh", _arccosh),
    "arctanh": _single_or("Atanh", lambda x: copysign(0.5 * _log1p(2 * abs(x) / (1 - abs(x))), x)),
    "sigmoid": _sigmoid,
    "sigmoid_slope": lambda x, y: y * _sigmoid(-x),
    "tanh_slope": lambda _, x: 4 * _sigmoid(2 * x) * _sigmoid(-2 * x),
    "logaddexp": _logaddexp,
    "special.erf": _single_or("Erf", _erf),
    "special.erfc": _in_double(_erfc),
    "special.erfcx": _in_double(_erfcx),
    "special.ndtr": _in_double(lambda x: 0.5 * _erfc(x * -_ROOT_HALF)),
    "special.log_ndtr": _in_double(_log_ndtr),
    "special.inverse_mills": _in_double(lambda x: math.sqrt(2 / math.pi) / _erfcx(x * -_ROOT_HALF)),
    "special.logit": _logit,
    "special.gammaln": _in_double(_gammaln),
}.items():
    elementwise(name, formula)


def _is_digamma(equation: Equation) -> bool:
    return type(equation.inputs[0]) is int and equation.inputs[0] == 0


elementwise("special.polygamma", _in_double(lambda _, x: _digamma(x)), _is_digamma)
