"""Searches along lines: BFGS, its limited-memory form with bounds, and conjugate gradients.

A method is the state that it keeps. It gives a direction, and learns from each step and from the
change in the gradient.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core.tensor import as_tensor
from pullback.ops.linalg.solving import solve_triangular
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
    without_blocked,
)
from pullback.transforms.control.while_loop import while_loop

Objective = Callable[[Any], Sequence[Any]]  # gives the value and the gradient


class Bfgs(NamedTuple):
    """An estimate of the inverse of the Hessian."""

    inverse: Any

    def direction(self, gradient: Any, free: Any) -> Any:
        return -(self.inverse @ gradient)

    def updated(self, step: Any, change: Any, direction: Any, gradient: Any) -> "Bfgs":
        curvature, image = step @ change, self.inverse @ change
        s = step / curvature
        half = ((curvature + change @ image) / 2 * s - image)[:, None] * s
        new = self.inverse + half + half.T
        return Bfgs(np.where((curvature > 0) & all_finite(new), new, self.inverse))


class Lbfgs(NamedTuple):
    """The latest steps and changes in the gradient, as rows with the newest last."""

    steps: Any
    changes: Any

    def direction(self, gradient: Any, free: Any) -> Any:
        """BFGS on the free unknowns, in the compact form of Byrd, Nocedal and Schnabel."""
        s, y, g = self.steps * free, self.changes * free, gradient * free
        curvatures, sizes = np.sum(s * y, axis=1), np.sum(y * y, axis=1)
        is_usable = curvatures > 1e-12 * np.sqrt(sizes * np.sum(s * s, axis=1))
        newest = np.argmax(is_usable * np.arange(1, len(s) + 1))
        scale = np.where(np.any(is_usable), (curvatures / sizes)[newest], 1)
        s, y = s * is_usable[:, None], y * is_usable[:, None]
        diagonal = np.where(is_usable, curvatures, 1)
        triangle = np.triu(s @ y.T, 1) + np.diag(diagonal)
        u = solve_triangular(triangle, s @ g)
        rest = scale * (g - u @ y)
        return -(rest + solve_triangular(triangle, diagonal * u - y @ rest, "T") @ s)

    def updated(self, step: Any, change: Any, direction: Any, gradient: Any) -> "Lbfgs":
        rows = zip(self, (step, change))
        return Lbfgs(*(np.concatenate([old[1:], new[None]]) for old, new in rows))


class Conjugate(NamedTuple):
    """The share of the previous direction that the next one keeps, by Polak and Ribiere's rule."""

    kept: Any

    def direction(self, gradient: Any, free: Any) -> Any:
        return self.kept - gradient

    def updated(self, step: Any, change: Any, direction: Any, gradient: Any) -> "Conjugate":
        before = gradient - change
        return Conjugate(np.maximum(gradient @ change / (before @ before), 0) * direction)


class Point(NamedTuple):
    x: Any
    value: Any
    gradient: Any


class Line(NamedTuple):
    """What a step along a line must achieve (Wolfe's conditions), and how often it may try."""

    c1: Any
    c2: Any
    tries: Any


def _along(
    f: Objective,
    start: Point,
    direction: Any,
    t: Any,
    bounds: Sequence[Any],
    line: Line,
    eps: float,
) -> tuple[Point, Any]:
    """The best point that is found from a first step `t`, and the number of evaluations."""
    first_slope, noise = start.gradient @ direction, 8 * eps * abs(start.value)

    def advance(state: Any) -> Any:
        # A minimum lies between the best point, at `near`, and `far`.
        (best, near, slope), (far, far_value), t, count, _ = state
        straight = start.x + t * direction
        x = clipped(straight, bounds)
        trial = Point(x, *f(x))
        trial_slope = trial.gradient @ direction
        hoped = np.minimum(line.c1 * (start.gradient @ (x - start.x)), 0)
        is_lower = trial.value <= np.minimum(start.value + hoped, best.value) + noise
        is_lower &= all_finite(*trial)
        is_flat = (abs(trial_slope) <= -line.c2 * first_slope) | np.any(x != straight)
        has_turned = trial_slope * np.sign(far - t) >= 0
        other = choose(has_turned, (near, best.value), (far, far_value))
        far, far_value = choose(is_lower, other, (t, trial.value))
        is_stuck = np.all(x == best.x) & np.isfinite(far)
        best, near, slope = choose(is_lower, (trial, t, trial_slope), (best, near, slope))
        fall = slope * (far - near)
        share = -fall / (2 * (far_value - best.value - fall))  # at the least of a parabola
        share = np.where(np.isnan(share), 0.25, np.clip(share, 0.1, 0.9))
        t = np.where(np.isfinite(far), near + share * (far - near), 4 * t)
        return (best, near, slope), (far, far_value), t, count + 1, (is_lower & is_flat) | is_stuck

    state = (
        (start, wide(0), first_slope),
        (wide(np.inf), wide(np.inf)),
        t,
        whole(0),
        as_tensor(False),
    )
    state = while_loop(lambda state: ~state[4] & (state[3] < line.tries), advance, state)
    return state[0][0], state[3]


class Descent(NamedTuple):
    """The state of the search.

    Attributes:
        gain: How far the value fell in the latest step, or 0 if the method has learnt nothing yet.
        last: The turn at which to stop.
    """

    point: Point
    method: Any
    gain: Any
    is_met: Any
    is_stuck: Any
    evaluations: Any
    turn: Any
    last: Any


def descend(
    f: Objective, x: Any, bounds: Sequence[Any], blank: Any, line: Line, stop: Stopping, budget: Any
) -> Descent:
    """Minimizes from `x` with a method that starts as `blank`, within a budget of evaluations."""

    def steepness(point: Point) -> Any:
        return largest(point.gradient * free_unknowns(point.gradient, point.x, bounds))

    def advance(old: Descent) -> Descent:
        (x, value, gradient), turn = old.point, old.turn + 1
        free = free_unknowns(gradient, x, bounds)
        direction = without_blocked(old.method.direction(gradient, free), x, bounds)
        is_fresh = (old.gain == 0) | ~(gradient @ direction < 0)
        direction = np.where(is_fresh, -gradient * free, direction)
        t = 2.02 * old.gain / -(gradient @ direction)  # the step that would gain as much again
        t = 1.0 if type(blank) is Lbfgs else np.minimum(t, 1) if type(blank) is Bfgs else t
        t = np.where(is_fresh, np.minimum(1 / length(direction), 1), t)
        new, count = _along(f, old.point, direction, t, bounds, line, stop.eps)
        gain, slope = value - new.value, steepness(new)
        is_better = (gain > 0) | (slope < steepness(old.point))
        method = choose(is_fresh, blank, old.method)
        method = method.updated(new.x - x, new.gradient - gradient, direction, new.gradient)
        is_flat = is_better & (gain < stop.ftol * np.maximum(abs(value), 1))
        is_met_now = (slope <= stop.gtol) | is_flat
        is_met = old.is_met | is_met_now
        last = np.where(is_met_now, old.last, stop.limit)  # it may have been only a plateau
        # A method that fails gets one more try, from nothing.
        is_stuck = ~is_better & (is_fresh | is_met)
        is_over = is_stuck | (is_met & (slope <= aim)) | (old.evaluations + count >= budget)
        return Descent(
            *choose(is_better, (new, method), (old.point, old.method)),
            np.where(is_better, np.maximum(gain, stop.eps * abs(value) + 1e-300), 0),
            is_met,
            is_stuck,
            old.evaluations + count,
            turn,
            np.where(is_over, turn, stop.last_turn(last, turn, is_met_now)),
        )

    first = Point(x, *f(x))
    steepest, is_finite = steepness(first), all_finite(*first)
    aim, is_met = (
        REFINEMENT * stop.gtol * np.minimum(steepest, 1),
        is_finite & (steepest <= stop.gtol),
    )
    last = np.where(is_finite & (steepest > 0), stop.last_turn(whole(stop.limit), 0, is_met), 0)
    start = Descent(first, blank, wide(0), is_met, as_tensor(False), whole(1), whole(0), last)
    return while_loop(lambda state: state.turn < state.last, advance, start)
