"""Exponentials, logarithms, roots and trigonometry, element by element."""

from typing import Any

import numpy as np

from pullback.ops.families import binary, unary

__all__ = ["cos", "exp", "expm1", "log", "log1p", "logaddexp", "sigmoid", "sin", "sqrt", "tanh"]


def _sigmoid(x: Any) -> Any:
    x = x * np.float16(1)  # integers become floats, as for any ufunc
    small = np.exp(-np.abs(x))  # it cannot overflow
    return np.where(x < 0, small, 1) / (1 + small)


def _gap(x: Any, y: Any) -> Any:
    """`x - y`, which is 0 for equal infinities."""
    return np.where((x == y) & np.isinf(x), 0, x - y)


exp = unary("exp", np.exp, lambda x, out: out)
expm1 = unary("expm1", np.expm1, lambda x, out: np.exp(x))
log = unary("log", np.log, lambda x, out: 1 / x)
log1p = unary("log1p", np.log1p, lambda x, out: 1 / (1 + x))
sqrt = unary("sqrt", np.sqrt, lambda x, out: 0.5 / out)
sin = unary("sin", np.sin, lambda x, out: np.cos(x))
cos = unary("cos", np.cos, lambda x, out: -np.sin(x))
tanh = unary("tanh", np.tanh, lambda x, out: 1 - out * out)
sigmoid = unary(
    "sigmoid",
    _sigmoid,
    lambda x, out: out * (1 - out),
    doc="`1 / (1 + exp(-x))`, without overflow.",
)
logaddexp = binary(
    "logaddexp",
    np.logaddexp,
    lambda x, y, out: sigmoid(_gap(x, y)),
    lambda x, y, out: sigmoid(_gap(y, x)),
)
