"""Piecewise polynomials: their values, derivatives and integrals."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.operands import operand


def _horner(c: Tensor, offset: Tensor) -> Tensor:
    total = c[0]
    for power in range(1, c.shape[0]):
        total = total * offset + c[power]
    return total


def _differentiated(c: Tensor, count: int) -> Tensor:
    degree = c.shape[0] - 1
    if count > degree:
        return ops.zeros_like(c[:1])
    factors = [math.perm(power, count) for power in range(degree, count - 1, -1)]
    return c[: len(factors)] * with_axes(as_tensor(factors, c.dtype), c.ndim - 1) if count else c


def with_axes(x: Tensor, count: int) -> Tensor:
    """`x` with this many further axes of size 1."""
    return x.reshape(x.shape + (1,) * count)


class PiecewisePolynomial:
    """A polynomial for each interval, as `scipy.interpolate.PPoly` holds them.

    Attributes:
        c: `c[k, i]` multiplies `(point - x[i]) ** (len(c) - 1 - k)`. The values' axes follow.
        x: The ascending ends of the intervals.
        extrapolate: Beyond the ends, True continues the outer polynomials, False gives NaN, and
            "periodic" repeats the whole.
        axis: Where the points' axes stand among those of the values.
    """

    def __init__(self, c: Tensor, x: Tensor, extrapolate: bool | str, axis: int) -> None:
        self.c, self.x, self.axis = c, x, axis
        self.extrapolate = self._rule(extrapolate)

    def _rule(self, extrapolate: Any) -> bool | str:
        if isinstance(extrapolate, str) and extrapolate != "periodic":
            raise ValueError(f'extrapolate is True, False or "periodic", not {extrapolate!r}.')
        return self.extrapolate if extrapolate is None else extrapolate

    def _points(self, points: Any, rule: bool | str) -> tuple[Tensor, Any]:
        """The points, moved into the first period if there is one, and how many periods that is."""
        points, first, last = operand(points), self.x[0], self.x[-1]
        if np.iscomplexobj(points):
            raise TypeError("A spline is evaluated at real points.")
        points = as_tensor(points, None if isinstance(points, Tensor) else self.x.dtype)
        if rule != "periodic":
            return points, 0
        periods = ops.stop_gradient(ops.floor((points - first) / (last - first)))
        return points - periods * (last - first), periods

    def _located(self, points: Tensor, rule: bool | str) -> tuple[Tensor, Tensor, Tensor]:
        """Each point's interval, its offset in that, and whether it has no value."""
        interval = ops.clip(ops.searchsorted(self.x, points, "right") - 1, 0, self.x.shape[0] - 2)
        is_missing = (
            ops.isnan(points) if rule else ~((points >= self.x[0]) & (points <= self.x[-1]))
        )
        offset, spare = points - self.x[interval], self.c.ndim - 2
        return interval, with_axes(offset, spare), with_axes(is_missing, spare)

    @dispatched
    def __call__(self, x: Any, nu: int = 0, extrapolate: bool | str | None = None) -> Tensor:
        """The values at these points, or their derivatives of order `nu`."""
        if operator.index(nu) < 0:
            raise ValueError(f"nu is the order of a derivative, not {nu}. See antiderivative.")
        rule = self._rule(extrapolate)
        points, _ = self._points(x, rule)
        interval, offset, is_missing = self._located(points, rule)
        values = _horner(_differentiated(self.c, nu)[:, interval], offset)
        values, own = ops.where(is_missing, np.nan, values), range(points.ndim)
        return (
            ops.moveaxis(values, own, [i + self.axis for i in own]).copy() if self.axis else values
        )

    def derivative(self, nu: int = 1) -> PiecewisePolynomial:
        """The derivative of order `nu`."""
        if operator.index(nu) < 0:
            return self.antiderivative(-nu)
        return PiecewisePolynomial(_differentiated(self.c, nu), self.x, self.extrapolate, self.axis)

    def _integrated(self, c: Tensor) -> Tensor:
        """The coefficients of the continuous integral from the first end."""
        powers = as_tensor(list(range(c.shape[0], 0, -1)), c.dtype)
        raised, widths = c / with_axes(powers, c.ndim - 1), with_axes(ops.diff(self.x), c.ndim - 2)
        areas = _horner(raised, widths) * widths
        starts = ops.cumulative_sum(areas[:-1], axis=0, include_initial=True)
        return ops.concatenate([raised, starts[None]])

    def antiderivative(self, nu: int = 1) -> PiecewisePolynomial:
        """The `nu`-fold integral from the first end. If periodic, it does not extrapolate."""
        if operator.index(nu) <= 0:
            return self.derivative(-nu)
        c = self.c
        for _ in range(nu):
            c = self._integrated(c)
        rule = False if self.extrapolate == "periodic" else self.extrapolate
        return PiecewisePolynomial(c, self.x, rule, self.axis)

    @dispatched
    def integrate(self, a: Any, b: Any, extrapolate: bool | str | None = None) -> Tensor:
        """The integral from the number `a` to the number `b`, differentiable in both."""
        if np.ndim(a) or np.ndim(b):
            raise ValueError("Each limit is one number. For many, call antiderivative().")
        rule, c = self._rule(extrapolate), self._integrated(self.c)
        whole = _horner(c[:, -1], self.x[-1] - self.x[-2])

        def parts(limit: Any) -> tuple[Tensor, Tensor]:
            """Up to the limit's interval, and within it: apart, a short one does not cancel."""
            point, periods = self._points(limit, rule)
            interval, offset, is_missing = self._located(point, rule)
            within = _horner(c[:-1, interval], offset) * offset
            return c[-1, interval] + periods * whole, ops.where(is_missing, np.nan, within)

        (before_a, within_a), (before_b, within_b) = parts(a), parts(b)
        return (before_b - before_a) + (within_b - within_a)
