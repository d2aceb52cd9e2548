"""The augmented Lagrangian method, for a minimum under constraints.

Each round minimizes the objective plus a quadratic penalty on the rows, within the bounds. The
penalty's slopes at that point are the next multipliers, which shift the next round's penalty.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core.tensor import Tensor, as_tensor
from pullback.optimize.constraints import Rows
from pullback.optimize.equations import with_jacobian
from pullback.optimize.recorded import (
    REFINEMENT,
    Recorded,
    Stopping,
    all_finite,
    choose,
    free_unknowns,
    largest,
    whole,
    wide,
)
from pullback.optimize.trust_region import Quadratic, trust_region
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.jacobians import hessian

_STIFFEST = 1e12


class Round(NamedTuple):
    """The state of the search.

    Attributes:
        multipliers: Those of the bounds, and then of the rows. One at a lower limit is negative.
        error: How far the rows are from where their multipliers say, in tolerances.
    """

    x: Any
    multipliers: Any
    value: Any
    stiffness: Any
    error: Any
    is_met: Any
    is_over: Any
    evaluations: Any
    turn: Any

    @property
    def is_feasible(self) -> Any:
        return self.error <= 1


def _size(first: Any, second: Any) -> Any:
    size = np.maximum(first, second)
    return np.where(size > 0, size, 1)


def augmented_lagrangian(
    objective: Recorded, rows: Rows, x: Any, bounds: Sequence[Any], stop: Stopping
) -> Round:
    """Minimizes from `x`. `objective` gives the value, the gradient and the Hessian."""
    n, low, high, dtype = len(x), wide(rows.low), wide(rows.high), objective.dtype
    linear = with_jacobian("minimize", rows.function, None, as_tensor(x, dtype))

    def bend(both: Tensor) -> list[Any]:
        return [hessian(lambda x: both[n:] @ rows.function.traced(x))(both[:n])]

    bends = Recorded("minimize", bend, as_tensor(np.concatenate([x, low]), dtype))
    # The first stiffness balances each row against the objective, whatever their units.
    (value, gradient, curvature), (start, matrix) = objective(x), linear(x)
    reach, outside = 1 + largest(x), abs(start - np.clip(start, low, high))
    steepness = _size(largest(gradient), largest(curvature))
    units = _size(np.max(abs(matrix), axis=1), outside / reach)
    farthest = 10 * (reach + largest(outside / units))
    gtol = stop.gtol * np.minimum(steepness, 1)
    inner = Stopping(stop.eps, 100 + 10 * n, True, gtol=gtol)

    def advance(old: Round) -> Round:
        weights = old.stiffness * steepness / units**2

        def penalty(values: Any) -> tuple[Any, Any]:
            """Its slope in each row, and the point within the limits that it pulls the row to."""
            shifted = values + old.multipliers[n:] / weights
            target = np.clip(shifted, low, high)
            pull = old.multipliers[n:] + weights * (values - target)
            return np.where((shifted == target) & (low < high), 0, pull), target

        def model_at(x: Any) -> Quadratic:
            (value, gradient, curvature), (values, matrix) = objective(x), linear(x)
            y, _ = penalty(values)
            held = np.where((y != 0) | (low == high), weights, 0)
            curvature = curvature + bends(np.concatenate([x, y]))[0] + (matrix.T * held) @ matrix
            return Quadratic(value + np.sum(y * y / weights) / 2, gradient + y @ matrix, curvature)

        found = trust_region(model_at, old.x, bounds, inner, 1.0, lambda _: 1.0)
        x, slope, turn = found.x, found.model.gradient, old.turn + 1
        values, matrix = linear(x)
        y, target = penalty(values)
        free, sizes = free_unknowns(slope, x, bounds), abs(matrix) @ abs(x) + abs(values)
        tolerance = stop.gtol * np.minimum(units, 1) + 16 * stop.eps * sizes
        error = largest((values - target) / tolerance)
        noise = np.minimum(16 * stop.eps * (abs(found.model.hessian) @ abs(x)), steepness / 100)
        is_level = np.all(abs(slope * free) <= gtol + stop.gtol * (abs(y) @ abs(matrix)) + noise)
        is_met = (error <= 1) & is_level
        is_slow = ~(error <= old.error / 20)
        multipliers = np.concatenate([np.where(free > 0, 0, -slope), y])
        new = old._replace(x=x, multipliers=multipliers, value=found.model.value, error=error)
        # A weak penalty may let the search run away. Then the round is tried again.
        has_strayed = ~(largest((values - target) / units) <= farthest) | ~all_finite(*found.model)
        has_strayed |= (error > 1) & ~is_level & (largest(x - old.x) > 1e3 * farthest)
        new = choose(has_strayed | (old.is_met & ~is_met), old, new._replace(is_met=is_met))
        is_refined = new.is_met & ((error <= REFINEMENT) | (old.is_met & ~(error < old.error / 2)))
        is_idle = (error <= 1) & np.all(x == old.x) & np.all(y == old.multipliers[n:])
        stiffness = old.stiffness * np.where(has_strayed | (is_slow & (error > 1)), 10, 1)
        return new._replace(
            stiffness=stiffness,
            is_over=is_refined | is_idle | (stiffness > _STIFFEST),
            evaluations=old.evaluations + found.turn + 1,
            turn=turn,
        )

    value = np.where(all_finite(gradient, curvature, start, matrix), value, np.nan)
    blank = np.zeros_like(x, shape=(n + len(low),))
    outcome = wide(np.inf), as_tensor(False), ~np.isfinite(value), whole(1), whole(0)
    first = Round(x, blank, value, wide(10), *outcome)
    return while_loop(lambda state: ~state.is_over & (state.turn < stop.limit), advance, first)
