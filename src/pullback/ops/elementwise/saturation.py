"""The slopes of `tanh` and `sigmoid`, which keep their digits where the function has levelled off.

A slope from the output alone is quick, but there it is a difference of nearly equal numbers. So
those elements, and only those, are computed again from the input.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.halves import in_single
from pullback.core.native import on_floats
from pullback.ops.elementwise.family import Elementwise

_FLAT = 1 / 64  # below this slope, the difference has lost more than a few bits
_FEW = 128  # elements, for which each call of NumPy costs more than a slow function does


def _mended(slope: Any, is_lost: Any, x: Any, exact: Callable[[Any], Any]) -> Any:
    if not is_lost.any():
        return slope
    if not slope.ndim:
        return exact(x)
    slope = slope.copy("K")
    slope[is_lost] = exact(x[is_lost])
    return slope


def _bell(small: Any) -> Any:
    """The slope of `sigmoid`, from `exp(-abs(x))`."""
    return small / ((small + 1) * (small + 1))


@in_single
def _tanh_slope(rough: Any, x: Any) -> Any:
    return _mended(rough, rough < _FLAT, x, lambda x: 4 * _bell(np.exp(-np.abs(x)) ** 2))


# `1 - tanh(x) ** 2`, given as `rough`. The derivatives of that formula cancel nowhere.
_tanh_slope_p = Elementwise(
    "tanh_slope",
    _tanh_slope,
    (lambda rough, x, out: 1, None),
    native=on_floats(
        lambda m, rough, x: m.patched(
            rough, rough < _FLAT, lambda: _bell(m.exp(m.fabs(x) * -2)) * 4
        )
    ),
    cost=4,
)


def tanh_slope(x: Any, out: Any) -> Any:
    if type(x) is np.ndarray and x.size <= _FEW and x.dtype.char in "fd":
        return np.square(np.reciprocal(np.cosh(x)))
    rough = 1 - out * out
    return _tanh_slope_p.on(rough, x) if _is_like(x, out) else rough


@in_single
def _sigmoid_slope(x: Any, out: Any) -> Any:
    return _mended(out * (1 - out), out > 1 - _FLAT, x, lambda x: _bell(np.exp(-x)))


_sigmoid_slope_p = Elementwise(
    "sigmoid_slope",
    _sigmoid_slope,
    (lambda x, y, out: out * np.tanh(-0.5 * x), None),  # `1 - 2 * y` would cancel near 0
    native=on_floats(
        lambda m, x, y: m.patched(y * (-y + 1), y > 1 - _FLAT, lambda: _bell(m.exp(-x)))
    ),
    cost=5,
)


def sigmoid_slope(x: Any, out: Any) -> Any:
    return _sigmoid_slope_p.on(x, out) if _is_like(x, out) else out * (1 - out)


def _is_like(x: Any, out: Any) -> bool:
    return out.dtype.kind != "c" and getattr(x, "dtype", None) == out.dtype
