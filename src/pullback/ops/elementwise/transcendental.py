"""Exponentials, logarithms, roots and trigonometry, element by element."""

import math
from typing import Any

import numpy as np

from pullback.core.native import (
    LONG_POLYNOMIAL,
    POLYNOMIAL,
    on_floats,
)
from pullback.ops.dtypes import floating_dtype
from pullback.ops.elementwise.arithmetic import isinf, like, maximum, minimum, square, where
from pullback.ops.elementwise.family import Elementwise, binary, chain, formula, unary
from pullback.ops.elementwise.identity import asarray
from pullback.ops.elementwise.saturation import sigmoid_slope, tanh_slope

__all__ = [
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "cbrt", "cos", "cosh",
    "exp", "exp2", "expm1", "hypot", "log", "log1p", "log2", "log10", "logaddexp", "sigmoid", "sin",
    "sinh", "sqrt", "tan", "tanh",
]  # fmt: skip


def _sigmoid(x: Any) -> Any:
    x = x * floating_dtype(x).type(1)
    is_left = x.real < 0
    size = np.where(is_left, -x, x) if x.dtype.kind == "c" else np.abs(x)
    small = np.exp(-size)  # it cannot overflow
    return np.where(is_left, small, 1) / (1 + small)


def _gap(x: Any, y: Any) -> Any:
    """`x - y`, which is 0 for equal infinities."""
    return np.where((x == y) & np.isinf(x), 0, x - y)


def _over_radius(a: Any, radius: Any) -> Any:
    """`a / radius`, which is 0 at the origin, as the slope of `abs` is."""
    return chain(1 / radius, like(a, radius))


def _turning(a: Any, b: Any) -> Any:
    """`a / (a^2 + b^2)`, without overflow."""
    radius = np.hypot(a, b)
    return _over_radius(_over_radius(a, radius), radius)


def _scaled_hypot(x: Any, y: Any) -> Any:
    """`hypot` from ops that compile, scaled so that no square overflows."""
    dtype = floating_dtype(x, y)
    x, y = abs(asarray(x, dtype)), abs(asarray(y, dtype))
    large, small = maximum(x, y), minimum(x, y)
    radius = where(large == 0, 0, large * sqrt(1 + square(small / large)))
    return where(isinf(x) | isinf(y), np.inf, radius)


def _bend(x: Any, y: Any, radius: Any, out: Any) -> Any:
    """`y**2 / radius**3`, which is infinite at the origin."""
    sine = _cosine_p.on(y, x, radius)
    return (sine * sine + like(radius == 0, out)) / radius


# The derivatives of these formulas would cancel or underflow, so each has its own.
_cosine_p: Elementwise = formula(
    "hypot_slope",
    lambda x, y, radius: x / np.where(radius == 0, 1, radius),
    _bend,
    lambda x, y, radius, out: -_over_radius(out * _cosine_p.on(y, x, radius), radius),
    None,
)
_one_less_square_p = formula("one_less_square", lambda x: (1 - x) * (1 + x), lambda x, out: -2 * x)
_arctan_slope_p = formula(
    "arctan_slope", lambda x: 1 / (1 + x * x), lambda x, out: -2 * chain(out, x) * out
)


def _arcsinh_slope(x: Any, out: Any) -> Any:
    return 1 / (np.sqrt(1 + x * x) if x.dtype.kind == "c" else np.hypot(x, 1))


exp = unary("exp", np.exp, lambda x, out: out, native=on_floats("exp"), cost=POLYNOMIAL)
expm1 = unary(
    "expm1", np.expm1, lambda x, out: np.exp(x), native=on_floats("expm1"), cost=POLYNOMIAL
)
log = unary("log", np.log, lambda x, out: 1 / x, native=on_floats("log"), cost=POLYNOMIAL)
log1p = unary(
    "log1p", np.log1p, lambda x, out: 1 / (1 + x), native=on_floats("log1p"), cost=POLYNOMIAL
)
sqrt = unary("sqrt", np.sqrt, lambda x, out: 0.5 / out, native=on_floats("sqrt"), cost=8)
sin = unary("sin", np.sin, lambda x, out: np.cos(x), native=on_floats("sin"), cost=40)
cos = unary("cos", np.cos, lambda x, out: -np.sin(x), native=on_floats("cos"), cost=40)
exp2 = unary("exp2", np.exp2, lambda x, out: out * math.log(2), native=on_floats("exp2"), cost=40)
log2 = unary(
    "log2",
    np.log2,
    lambda x, out: math.log2(math.e) / x,
    native=on_floats("log2"),
    cost=40,
)
log10 = unary(
    "log10",
    np.log10,
    lambda x, out: math.log10(math.e) / x,
    native=on_floats("log10"),
    cost=40,
)
cbrt = unary(
    "cbrt",
    np.cbrt,
    lambda x, out: 1 / (3 * out * out),
    native=on_floats("cbrt"),
    cost=LONG_POLYNOMIAL,
)
hypot = binary(
    "hypot",
    np.hypot,
    lambda x, y, out: _cosine_p.on(like(x, out), like(y, out), out),
    lambda x, y, out: _cosine_p.on(like(y, out), like(x, out), out),
    decompose=_scaled_hypot,
)
tan = unary("tan", np.tan, lambda x, out: 1 + out * out, native=on_floats("tan"), cost=40)
arcsin = unary(
    "arcsin",
    np.arcsin,
    lambda x, out: 1 / np.sqrt(_one_less_square_p.on(x)),
    native=on_floats("arcsin"),
    cost=40,
)
arccos = unary(
    "arccos",
    np.arccos,
    lambda x, out: -1 / np.sqrt(_one_less_square_p.on(x)),
    native=on_floats("arccos"),
    cost=40,
)
arctan = unary(
    "arctan",
    np.arctan,
    lambda x, out: _arctan_slope_p.on(x),
    native=on_floats("arctan"),
    cost=40,
)
arctan2 = binary(
    "arctan2",
    np.arctan2,
    lambda y, x, out: _turning(x, y),
    lambda y, x, out: -_turning(y, x),
    native=on_floats("arctan2"),
    cost=40,
)
sinh = unary("sinh", np.sinh, lambda x, out: np.cosh(x), native=on_floats("sinh"), cost=40)
cosh = unary("cosh", np.cosh, lambda x, out: np.sinh(x), native=on_floats("cosh"), cost=40)
arcsinh = unary("arcsinh", np.arcsinh, _arcsinh_slope, native=on_floats("arcsinh"), cost=40)
arccosh = unary(
    "arccosh",
    np.arccosh,
    lambda x, out: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),
    native=on_floats("arccosh"),
    cost=40,
)
arctanh = unary(
    "arctanh",
    np.arctanh,
    lambda x, out: 1 / _one_less_square_p.on(x),
    native=on_floats("arctanh"),
    cost=40,
)
tanh = unary("tanh", np.tanh, tanh_slope, native=on_floats("tanh"), cost=POLYNOMIAL)
sigmoid = unary(
    "sigmoid",
    _sigmoid,
    sigmoid_slope,
    doc="`1 / (1 + exp(-x))`, without overflow.",
    native=on_floats("sigmoid"),
    cost=POLYNOMIAL,
)
logaddexp = binary(
    "logaddexp",
    np.logaddexp,
    lambda x, y, out: sigmoid(_gap(x, y)),
    lambda x, y, out: sigmoid(_gap(y, x)),
    native=on_floats("logaddexp"),
    cost=40,
)
