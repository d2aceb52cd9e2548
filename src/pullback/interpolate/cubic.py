"""The cubic spline. Its slopes at the knots solve a tridiagonal system."""

from typing import Any, NamedTuple

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.interpolate.piecewise import PiecewisePolynomial, with_axes
from pullback.ops.axes import normalize_axis
from pullback.ops.linalg.banded import solve_banded
from pullback.ops.operands import inexact, promoted
from pullback.ops.reduce.refusals import refuse

_NAMED = {"clamped": (1, None), "natural": (2, None), "not-a-knot": (0, None)}


class _End(NamedTuple):
    """The equation `own * s[0] + next * s[1] == side`, with the knots counted from this end."""

    own: Any
    next: Any
    side: Any


def _condition(given: Any, shape: tuple[int, ...]) -> tuple[int, Any]:
    """The order of the derivative that an end fixes, or 0 for not-a-knot, and its value."""
    if isinstance(given, str) and given in _NAMED:
        return _NAMED[given]
    if not isinstance(given, tuple | list) or len(given) != 2 or given[0] not in (1, 2):
        raise ValueError(
            'An end of a spline is "not-a-knot", "natural", "clamped", or a pair of an order, 1 or '
            f'2, and that derivative. "periodic" is for both ends. It cannot be {given!r}.'
        )
    if np.shape(given[1]) != shape:
        raise ShapeError(f"A derivative at an end needs shape {shape}, not {np.shape(given[1])}.")
    return given[0], given[1]


def _end(order: int, value: Any, h: Tensor, chords: Tensor, direction: int) -> _End:
    """From the widths `h` and the slopes of the chords, both counted from this end."""
    value = ops.zeros_like(chords[0]) + (0 if value is None else value)
    if order == 1:
        return _End(1, 0, value)
    if order == 2:
        return _End(2, 1, 3 * chords[0] - direction * value * h[0] / 2)
    if h.shape[0] == 1:
        return _End(1, 0, chords[0])
    both = h[0] + h[1]  # the third derivative is continuous at the next knot
    return _End(h[1], both, ((h[0] + 2 * both) * h[1] * chords[0] + h[0] ** 2 * chords[1]) / both)


def _slopes(h: Tensor, chords: Tensor, first: _End, last: _End) -> Tensor:
    """At each inner knot the second derivative is continuous."""

    def joined(start: Any, inner: Tensor, stop: Any) -> Tensor:
        ends = [as_tensor(end, h.dtype).reshape(1) for end in (start, stop)]
        return ops.concatenate([ends[0], inner, ends[1]])

    above, below = joined(first.next, h[:-1], 0), joined(0, h[1:], last.next)
    middle = joined(first.own, 2 * (h[:-1] + h[1:]), last.own)
    bands = ops.stack([ops.roll(above, 1), middle, ops.roll(below, -1)])
    widths = with_axes(h, chords.ndim - 1)
    inner = 3 * (widths[1:] * chords[:-1] + widths[:-1] * chords[1:])
    sides = ops.concatenate([first.side[None], inner, last.side[None]])
    columns = sides.reshape(sides.shape[0], sides[0].size)
    return solve_banded((1, 1), bands, columns).reshape(sides.shape)


def _periodic_slopes(h: Tensor, chords: Tensor) -> Tensor:
    """The spline with flat ends, and as much of a slope at both as joins them smoothly."""
    flat, unit = _End(1, 0, ops.zeros_like(chords[0])), _End(1, 0, ops.ones_like(h[0]))
    base = _slopes(h, chords, flat, flat)
    response = with_axes(_slopes(h, ops.zeros_like(h), unit, unit), chords.ndim - 1)

    def at_seam(s: Tensor) -> Tensor:
        return h[0] * s[-2] + 2 * (h[0] + h[-1]) * s[0] + h[-1] * s[1]

    wanted = 3 * (h[0] * chords[-1] + h[-1] * chords[0])
    return base + response * (wanted - at_seam(base)) / at_seam(response)


def _slopes_with(bc_type: Any, h: Tensor, chords: Tensor) -> Tensor:
    ends = (bc_type, bc_type) if isinstance(bc_type, str) else tuple(bc_type)
    if len(ends) != 2:
        raise ValueError(f"bc_type is a name, or one condition for each end, not {bc_type!r}.")
    start, stop = (_condition(end, chords.shape[1:]) for end in ends)
    if h.shape[0] == 2 and start[0] == stop[0] == 0:  # both would say the same: take the parabola
        return _slopes(h, chords, _End(1, 1, 2 * chords[0]), _End(1, 1, 2 * chords[1]))
    return _slopes(h, chords, _end(*start, h, chords, 1), _end(*stop, h[::-1], chords[::-1], -1))


class CubicSpline(PiecewisePolynomial):
    """The curve of cubics through the points `(x, y)` that has two continuous derivatives.

    It is differentiable in `x`, `y`, the ends' conditions and the points at which it is called.

    Args:
        x: The knots, strictly increasing.
        y: The values, real or complex.
        axis: The axis of `y` that goes with `x`.
        bc_type: "not-a-knot", "natural", "clamped" or "periodic". Or a condition for each end: one
            of the first three, or a pair of an order, 1 or 2, and that derivative.
        extrapolate: True, False or "periodic". By default True, unless the spline is periodic.

    Example:
        >>> CubicSpline([0, 1, 2], [0, 1, 4])(3).item()
        9.0
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        axis: int = 0,
        bc_type: Any = "not-a-knot",
        extrapolate: bool | str | None = None,
    ) -> None:
        x, y = inexact(x), inexact(y)
        axis = normalize_axis(axis, y.ndim)
        if x.ndim != 1 or x.size < 2 or y.shape[axis] != x.size or x.dtype.kind == "c":
            raise ShapeError(
                f"CubicSpline needs two or more real knots, and as many values along axis {axis}. "
                f"It got {x.dtype} {x.shape} and {y.shape}."
            )
        x, y = promoted((x, ops.moveaxis(y, axis, 0)), np.result_type(x.dtype, y.dtype, np.float32))
        x = x.real.copy()
        h = ops.diff(x)
        refuse(~((h > 0) & ops.isfinite(h)), "The knots x must be finite and strictly increasing.")
        refuse(~ops.isfinite(y), "The values y of a spline must be finite.")
        widths = with_axes(h, y.ndim - 1)
        chords = ops.diff(y, axis=0) / widths
        if is_periodic := isinstance(bc_type, str) and bc_type == "periodic":
            rounding = 8 * float(np.finfo(y.dtype).eps) * (1 + ops.max(abs(y.detach()), axis=0))
            refuse(abs(y[0] - y[-1]) > rounding, "A periodic spline needs y[0] == y[-1].")
        s = _periodic_slopes(h, chords) if is_periodic else _slopes_with(bc_type, h, chords)
        excess = (s[:-1] + s[1:] - 2 * chords) / widths
        c = ops.stack([excess / widths, (chords - s[:-1]) / widths - excess, s[:-1], y[:-1]])
        usual = "periodic" if is_periodic else True
        super().__init__(c, x, usual if extrapolate is None else extrapolate, axis)
