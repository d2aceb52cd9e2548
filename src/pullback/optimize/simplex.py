"""Nelder and Mead's search, which needs no derivative."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core.tensor import as_tensor
from pullback.optimize.recorded import REFINEMENT, Stopping, choose, clipped, largest, whole
from pullback.transforms.control.cond import cond
from pullback.transforms.control.scan import scan
from pullback.transforms.control.while_loop import while_loop


class Simplex(NamedTuple):
    """The corners as rows, best first, with their values. `last` is the turn at which to stop."""

    corners: Any
    values: Any
    is_met: Any
    evaluations: Any
    turn: Any
    last: Any


def first_corners(x: Any, bounds: Sequence[Any]) -> Any:
    """The start, and a step of 5% from it in each unknown, away from a bound if need be."""
    steps = np.where(x == 0, 0.00025, 0.05 * x)
    steps = np.where(clipped(x + steps, bounds) == x + steps, steps, -steps)
    return np.concatenate([x[None], x + np.diag(steps)])


def nelder_mead(
    f: Callable[[Any], Any], corners: Any, bounds: Sequence[Any], stop: Stopping, budget: Any
) -> Simplex:
    """Minimizes from these corners, within a budget of evaluations."""

    def at(x: Any) -> tuple[Any, Any]:
        value = f(x := clipped(x, bounds))
        return x, np.where(np.isnan(value), np.inf, value)

    def at_each(rows: Any) -> Any:
        return scan(lambda _, x: (None, at(x)), None, rows)[1]

    def in_order(corners: Any, values: Any) -> tuple[Any, Any]:
        order = np.argsort(values, kind="stable")
        return corners[order], values[order]

    def advance(old: Simplex) -> Simplex:
        corners, values, turn = old.corners, old.values, old.turn + 1
        centre = np.mean(corners[:-1], axis=0)
        away = centre - corners[-1]
        mirrored = at(centre + away)
        is_best, is_poor = mirrored[1] < values[0], mirrored[1] >= values[-2]
        reach = np.where(is_best, 2, np.where(mirrored[1] < values[-1], 0.5, -0.5))
        second = cond(is_best | is_poor, lambda: at(centre + reach * away), lambda: mirrored)
        x, value = choose(second[1] <= mirrored[1], second, mirrored)
        shrinks = is_poor & ~is_best & ((second[1] > mirrored[1]) | (second[1] >= values[-1]))
        corners, values = in_order(
            *cond(
                shrinks,
                lambda: at_each((corners + corners[0]) / 2),
                lambda: (np.concatenate([corners[:-1], x[None]]), np.append(values[:-1], value)),
            )
        )
        count = old.evaluations + 1 + (is_best | is_poor) + shrinks * len(values)
        width, height = largest(corners - corners[0]), values[-1] - values[0]
        is_met = old.is_met | ((width <= stop.xtol) & (height <= stop.ftol))
        is_over = (is_met & (width <= REFINEMENT * stop.xtol)) | (count >= budget)
        last = np.where(is_over, turn, stop.last_turn(old.last, turn, is_met))
        return Simplex(corners, values, is_met, count, turn, last)

    counts = whole(len(corners)), whole(0), whole(stop.limit)
    start = Simplex(*in_order(*at_each(corners)), as_tensor(False), *counts)
    return while_loop(lambda state: state.turn < state.last, advance, start)
