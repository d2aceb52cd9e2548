"""Searches in one unknown that narrow an interval: Brent's for a root, and for a minimum."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pullback.optimize.recorded import choose, whole, wide
from pullback.transforms.control.while_loop import while_loop

Function = Callable[[Any], Any]

_GOLDEN = (3 - 5**0.5) / 2  # the shorter part of a golden section


class Sample(NamedTuple):
    x: Any
    value: Any


def sample(f: Function, x: Any) -> Sample:
    return Sample(x, f(x))


def bracketed_root(
    f: Function, a: Sample, b: Sample, xtol: Any, rtol: Any, limit: Any, interpolates: bool
) -> tuple[Sample, Any, Any]:
    """The root between two samples of opposite sign, whether it is found, and the iterations."""

    def tolerance(best: Sample) -> Any:
        return (xtol + rtol * abs(best.x)) / 2

    def arranged(before: Sample, best: Sample, across: Sample, steps: Any) -> Any:
        """`across` has the other sign than `best`, and is no nearer to zero."""
        crossed = (before.value < 0) != (best.value < 0)
        across, steps = choose(crossed, (before, (best.x - before.x,) * 2), (across, steps))
        swaps = abs(across.value) < abs(best.value)
        return *choose(swaps, (best, across, best), (before, best, across)), steps

    def is_found(state: Any) -> Any:
        (_, best, across, _), _ = state
        return (best.value == 0) | (abs(across.x - best.x) / 2 < tolerance(best))

    def advance(state: Any) -> Any:
        (before, best, across, (latest, earlier)), count = state
        half, least = (across.x - best.x) / 2, tolerance(best)
        # Newton's form of x as a polynomial in the value, through two points or three.
        first = (before.x - best.x) / (before.value - best.value)
        second = (across.x - before.x) / (across.value - before.value) - first
        bend = np.where(before.x == across.x, 0, second / (across.value - best.value))
        guess = best.value * (bend * before.value - first)
        is_trusted = interpolates & (abs(earlier) > least) & (abs(best.value) < abs(before.value))
        is_trusted &= 2 * abs(guess) < np.minimum(abs(earlier), 3 * abs(half) - least)
        steps = choose(is_trusted, (guess, latest), (half, half))
        step = np.where(abs(steps[0]) > least, steps[0], np.sign(half) * least)
        return arranged(best, sample(f, best.x + step), across, steps), count + 1

    state = while_loop(
        lambda state: ~is_found(state) & ~np.isnan(state[0][1].value) & (state[1] < limit),
        advance,
        (arranged(a, b, a, (b.x - a.x,) * 2), whole(0)),
    )
    return state[0][1], is_found(state), state[1]


def downhill_bracket(f: Function, a: Any, b: Any) -> tuple[Any, Any, Any, Any]:
    """Three points whose middle one is lowest, if there are any, and the evaluations."""

    def beyond(a: Sample, b: Sample) -> Sample:
        return sample(f, b.x + (2 - _GOLDEN) * (b.x - a.x))

    a, b = sample(f, a), sample(f, b)
    a, b = choose(a.value < b.value, (b, a), (a, b))
    return while_loop(
        lambda state: (state[2].value < state[1].value) & (state[3] < 1000),
        lambda state: (state[1], state[2], beyond(state[1], state[2]), state[3] + 1),
        (a, b, beyond(a, b), whole(3)),
    )


def bracketed_minimum(
    f: Function, low: Any, high: Any, start: Any, xtol: Any, rtol: Any, limit: Any
) -> tuple[Sample, Any, Any]:
    """The minimum between two points, whether it is found, and the iterations.

    It goes to the vertex of the parabola through the three best samples, or else by golden section.
    """

    def is_found(state: Any) -> Any:
        (low, high), (best, _, _), _, _ = state
        return np.maximum(best.x - low, high - best.x) <= 2 * (xtol + rtol * abs(best.x))

    def advance(state: Any) -> Any:
        (low, high), (best, second, third), (latest, earlier), count = state
        least = xtol + rtol * abs(best.x)
        p = (best.x - second.x) * (best.value - third.value)
        q = (best.x - third.x) * (best.value - second.value)
        guess = ((best.x - third.x) * q - (best.x - second.x) * p) / (2 * (p - q))
        is_inside = (low < best.x + guess) & (best.x + guess < high)
        is_trusted = is_inside & (abs(earlier) > least) & (2 * abs(guess) < abs(earlier))
        room = np.where(2 * best.x < low + high, high, low) - best.x
        is_at_end = np.minimum(best.x + guess - low, high - best.x - guess) < 2 * least
        guess = np.where(is_at_end, np.copysign(least, room), guess)
        steps = choose(is_trusted, (guess, latest), (_GOLDEN * room, room))
        new = sample(f, best.x + np.copysign(np.maximum(abs(steps[0]), least), steps[0]))
        is_best = (new.value <= best.value) | np.isnan(best.value)
        end = np.where(is_best, best.x, new.x)
        ends = choose(is_best == (new.x > best.x), (end, high), (low, end))
        is_second = (new.value <= second.value) | (second.x == best.x)
        is_third = (new.value <= third.value) | (third.x == best.x) | (third.x == second.x)
        others = choose(is_second, (new, second), (second, choose(is_third, new, third)))
        return ends, choose(is_best, (new, best, second), (best, *others)), steps, count + 1

    first = sample(f, low + _GOLDEN * (high - low) if start is None else start)
    state = (low, high), (first, first, first), (wide(0), wide(0)), whole(0)
    state = while_loop(lambda state: ~is_found(state) & (state[3] < limit), advance, state)
    return state[1][0], is_found(state), state[3]
