"""A trust-region search, for sums of squares and for functions with a Hessian.

Each step minimizes a quadratic model within a radius, over the unknowns that no bound holds back,
and is then clipped to the bounds. So a solution lies on its active bounds exactly.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.ops.linalg.eigen import eigh
from pullback.ops.linalg.lenient import solve_ex
from pullback.ops.linalg.orthogonal import svd
from pullback.optimize.recorded import (
    REFINEMENT,
    Stopping,
    all_finite,
    choose,
    clipped,
    free_unknowns,
    largest,
    length,
    whole,
    wide,
)
from pullback.transforms.control.cond import cond
from pullback.transforms.control.while_loop import while_loop

_EPS = float(np.finfo(float).eps)


class Squares(NamedTuple):
    """The Gauss-Newton model of a cost whose gradient is `jacobian.T @ residual`."""

    value: Any
    residual: Any
    jacobian: Any

    @property
    def gradient(self) -> Any:
        return self.residual @ self.jacobian

    def curvature(self, step: Any) -> Any:
        return np.sum(np.square(self.jacobian @ step))

    def best_step(self, units: Any, radius: Any) -> Any:
        """The best `step / units` within the radius."""
        u, s, vh = svd(self.jacobian * units, full_matrices=False)
        s = np.where(s > _EPS * np.max(s), s, 0)
        return _within(s * s, s * (self.residual @ u), radius) @ vh


class Equations(Squares):
    """As many residuals as unknowns, where Newton's step saves a decomposition if it fits."""

    def best_step(self, units: Any, radius: Any) -> Any:
        newton = solve_ex(self.jacobian * units, -self.residual).result
        return cond(
            length(newton) <= radius, lambda: newton, lambda: Squares.best_step(self, units, radius)
        )


class Quadratic(NamedTuple):
    """Newton's model of a function."""

    value: Any
    gradient: Any
    hessian: Any

    def curvature(self, step: Any) -> Any:
        return step @ self.hessian @ step

    def best_step(self, units: Any, radius: Any) -> Any:
        values, vectors = eigh(self.hessian * units * units[:, None])
        step = _within(values, (self.gradient * units) @ vectors, radius)
        # On a ridge the gradient has no part in the direction that curves down.
        rest = np.sqrt(np.maximum(radius * radius - step @ step, 0))
        is_ridge = (values[0] < -1e-8 * largest(values)) & (step[0] == 0)
        return vectors @ step + np.where(is_ridge, rest, 0) * vectors[:, 0]


def _within(curvatures: Any, slopes: Any, radius: Any) -> Any:
    """The step `-slopes / (curvatures + shift)`, with the least shift that fits the radius."""

    def inverses(shift: Any) -> Any:
        return np.where(curvatures + shift > 0, 1 / (curvatures + shift), 0)

    def advance(state: Any) -> Any:
        # Newton's method on 1 / length, which rises to the root from below.
        shift, count = state
        step = slopes * inverses(shift)
        unit = step / length(step)
        return shift + (length(step) / radius - 1) / np.sum(
            unit * unit * inverses(shift)
        ), count + 1

    shift, _ = while_loop(
        lambda state: (length(slopes * inverses(state[0])) > 1.01 * radius) & (state[1] < 30),
        advance,
        (np.maximum(np.max(abs(slopes) / radius - curvatures), 0), whole(0)),
    )
    return -slopes * inverses(shift)


class Region(NamedTuple):
    """The state of the search.

    Attributes:
        weights: The radius limits the length of `weights * step`.
        status: 0, or which tolerance has been met: 1 for `gtol`, 2 for `ftol`, 3 for `xtol`, and 4
            for the last two together. With 5, rounding stops the search before any is.
        last: The turn at which to stop.
    """

    x: Any
    model: Any
    weights: Any
    radius: Any
    status: Any
    turn: Any
    last: Any


def trust_region(
    model_at: Callable[[Any], Any],
    x: Any,
    bounds: Sequence[Any],
    stop: Stopping,
    weights: Any,
    radius: Callable[[Any], Any],
    widest: Any = np.inf,
) -> Region:
    """Minimizes from `x`.

    Args:
        model_at: Gives one of the models above.
        x: The start.
        bounds: The lower and the upper, or neither.
        stop: When to end.
        weights: Those of `Region`, or None for the lengths of the Jacobian's columns.
        radius: Gives the first radius from the weighted length of `x`.
        widest: The greatest radius.
    """

    def weighed(model: Any, old: Any) -> Any:
        if weights is not None:
            return wide(weights) + np.zeros_like(x)
        columns = np.maximum(np.sqrt(np.sum(np.square(model.jacobian), axis=0)), old)
        return np.where(columns > 0, columns, 1)

    def steepness(x: Any, model: Any) -> Any:
        return largest(model.gradient * free_unknowns(model.gradient, x, bounds))

    def advance(old: Region) -> Region:
        model, turn = old.model, old.turn + 1
        units = free_unknowns(model.gradient, old.x, bounds) / old.weights
        proposed = units * model.best_step(units, old.radius)
        x = clipped(old.x + proposed, bounds)
        step, trial = x - old.x, model_at(x)
        hoped = -(model.gradient @ step + model.curvature(step) / 2)
        gain, noise = model.value - trial.value, 8 * stop.eps * abs(model.value)
        # A gain that rounding hides is judged by the gradient.
        is_hidden = (abs(hoped) <= noise) & (abs(gain) <= noise)
        is_better = np.where(is_hidden, steepness(x, trial) < steepness(old.x, model), gain > 0)
        is_better &= all_finite(*trial)
        ratio = np.where(is_better, np.where(is_hidden, 1, gain / hoped), 0)
        reach = length(old.weights * proposed)
        grown = np.where(ratio > 0.75, np.maximum(old.radius, 2 * reach), old.radius)
        shrunk = np.minimum(reach, old.radius) / 4
        radius = np.minimum(np.where(ratio >= 0.25, grown, shrunk), widest)
        x, new = choose(is_better, (x, trial), (old.x, model))
        # A step that the bounds have cut short says nothing of how near the solution is.
        is_whole = np.all(clipped(old.x + proposed, bounds) == old.x + proposed)

        def status(factor: Any) -> Any:
            by_f = is_whole & (ratio > 0.25) & (gain < factor * stop.ftol * abs(model.value))
            by_x = length(proposed) < factor * stop.xtol * (stop.xtol + length(x))
            by_g = steepness(x, new) <= factor * stop.gtol
            return np.where(by_g, 1, np.where(by_x, np.where(by_f, 4, 3), np.where(by_f, 2, 0)))

        is_stuck = ~is_better & (
            (is_hidden & is_whole) | np.all(abs(proposed) <= stop.eps * abs(x))
        )
        met = np.where(old.status > 0, old.status, status(1))
        met = np.where(is_stuck & (met == 0), 5, met)
        is_over = is_stuck | (status(REFINEMENT * np.minimum(steepest, 1)) > 0) | ~(radius > 0)
        last = np.where(is_over, turn, stop.last_turn(old.last, turn, met > 0))
        return Region(x, new, weighed(new, old.weights), radius, met, turn, last)

    first = model_at(x)
    scale = weighed(first, 0)
    steepest = steepness(x, first)
    is_met = steepest <= stop.gtol
    last = np.where(all_finite(*first), stop.last_turn(whole(stop.limit), 0, is_met), 0)
    start = Region(x, first, scale, wide(radius(length(scale * x))), whole(is_met), whole(0), last)
    return while_loop(lambda state: state.turn < state.last, advance, start)
