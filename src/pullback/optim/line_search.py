"""A line search for the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_DECREASE, _CURVATURE = 1e-4, 0.9


class Point(NamedTuple):
    """The loss at some distance along a line."""

    distance: float
    loss: float
    slope: float  # along the line
    gradient: np.ndarray


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where in [low, high] the cubic with both points' values and slopes is least."""
    a, b = (a, b) if a.distance <= b.distance else (b, a)
    width = np.float64(b.distance - a.distance)
    with np.errstate(all="ignore"):
        d1 = a.slope + b.slope - 3 * (b.loss - a.loss) / width
        d2 = np.sqrt(d1 * d1 - a.slope * b.slope)
        best = float(b.distance - width * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2))
    return (low + high) / 2 if math.isnan(best) else min(max(best, low), high)


def strong_wolfe(
    probe: Callable[[float], Point], start: Point, guess: float, resolution: float, budget: int
) -> Point:
    """A point that is lower than `start` and less steep, or else the lowest one that was seen.

    Args:
        probe: Evaluates the loss at a distance.
        start: The point at distance 0, which slopes downward.
        guess: The first distance to try.
        resolution: Distances that differ by less are the same.
        budget: How many more distances may be tried.
    """

    def is_lower(point: Point) -> bool:  # a NaN is not
        return point.loss <= start.loss + _DECREASE * point.distance * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Lengthen the step until a minimum lies between two points.
    last, point, tries = start, probe(guess), 0
    while is_lower(point) and (tries < 2 or point.loss < last.loss):
        if is_flat(point) or tries >= budget:
            return point
        if point.slope >= 0:
            break
        least = point.distance + 0.01 * (point.distance - last.distance)
        last, point = point, probe(_cubic_minimum(last, point, least, 10 * point.distance))
        tries += 1

    # Narrow that interval. `best` is always the lower of its ends.
    best, other = (point, last) if point.loss < last.loss else (last, point)
    was_near_end = False
    for _ in range(tries, budget):
        low, high = sorted((best.distance, other.distance))
        if high - low < resolution:
            break
        distance, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        near_end = min(distance - low, high - distance) < margin
        if near_end and (was_near_end or not low < distance < high):
            # Twice in a row so close to an end would hardly shrink the interval.
            distance, near_end = min(max(distance, low + margin), high - margin), False
        point, was_near_end = probe(distance), near_end
        if not is_lower(point) or point.loss >= best.loss:
            other = point
        elif is_flat(point):
            return point
        else:
            turned = point.slope * (other.distance - best.distance) >= 0
            best, other = point, best if turned else other
    return best
