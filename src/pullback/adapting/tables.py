"""SciPy's interpolants of one variable, at points or with values that are tensors."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor
from pullback.interpolate.piecewise import PiecewisePolynomial, with_axes
from pullback.ops.reduce.refusals import refuse

_OUTSIDE = "A point is outside the range of the table that is interpolated."


def of_table(table: Any) -> Callable[..., Tensor] | None:
    """Our function for one of SciPy's objects, if it is one that we can evaluate."""
    if (module := sys.modules.get("scipy.interpolate")) is None:
        return None
    for name, ours in _KINDS.items():
        kind = getattr(module, name)
        if isinstance(table, kind) and type(table).__call__ is kind.__call__:
            is_step = name == "interp1d" and table._kind not in ("linear", "spline")
            return None if is_step else functools.partial(ours, table)
    return None


def _piecewise(table: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Tensor:
    # Where they are properties, they would make arrays of tensors.
    c, ends = (ops.asarray(getattr(table, f"_{k}" if hasattr(table, "_c") else k)) for k in "cx")
    refuse(ends[-1] < ends[0], "Pullback evaluates a PPoly only if its breakpoints ascend.")
    return PiecewisePolynomial(c, ends, table.extrapolate, table.axis)(x, nu, extrapolate)


def _b_spline(table: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Tensor:
    """Each piece is the Taylor polynomial at its first knot."""
    ends = np.unique(table.t[table.k : len(table.t) - table.k])
    c = [table(ends[:-1], n) / math.factorial(n) for n in range(table.k, -1, -1)]
    c = ops.asarray(np.moveaxis(np.array(c), table.axis + 1, 1))
    pieces = PiecewisePolynomial(c, ops.asarray(ends), table.extrapolate, table.axis)
    return pieces(x, nu, extrapolate)


def _fitted(table: Any, x: Any, nu: int = 0, ext: Any = None) -> Tensor:
    spline = sys.modules["scipy.interpolate"].BSpline(*table._eval_args)
    x, ext, (low, high) = ops.asarray(x), table.ext if ext is None else ext, spline.t[[0, -1]]
    is_outside = (x < low) | (x > high)
    if ext in (2, "raise"):
        refuse(is_outside, _OUTSIDE)
    if ext in (3, "const") and not nu:
        x = ops.where(is_outside, ops.clip(x, low, high), x)
    values = _b_spline(spline, x, nu)
    return ops.where(is_outside, 0.0, values) if ext in (1, "zeros") else values


def _interp1d(table: Any, x: Any) -> Tensor:
    x, knots = ops.asarray(x), ops.asarray(table.x)
    rows = ops.moveaxis(ops.asarray(table.y), table.axis, 0)
    points = x.reshape(-1)
    if table._kind == "linear":
        y = rows.reshape(len(knots), -1)
        i = ops.clip(ops.searchsorted(knots, points), 1, len(knots) - 1) - 1
        share = (points - knots[i]) / (knots[i + 1] - knots[i])
        values = y[i] + with_axes(share, 1) * (y[i + 1] - y[i])
    else:
        values = _b_spline(table._spline, points)
    if not table._extrapolate:
        below, above = with_axes(points < knots[0], 1), with_axes(points > knots[-1], 1)
        if table.bounds_error:
            refuse(below | above, _OUTSIDE)
        else:
            values = ops.where(below, table._fill_value_below, values)
            values = ops.where(above, table._fill_value_above, values)
    own = range(x.ndim)
    values = values.reshape(x.shape + rows.shape[1:])
    return ops.moveaxis(values, own, [i + table.axis for i in own]).copy()


_KINDS: dict[str, Callable[..., Tensor]] = {
    "PPoly": _piecewise,
    "BSpline": _b_spline,
    "UnivariateSpline": _fitted,
    "interp1d": _interp1d,
}
