"""Resampling one axis: for each new element, which old ones count, and by how much."""

from collections.abc import Callable
from typing import Any

import numpy as np

Taps = tuple[np.ndarray, np.ndarray]  # places and their weights, each of shape (taps, new size)


def cubic_near(d: Any, a: float = -0.75) -> Any:
    """Keys' cubic at a distance of at most 1."""
    return ((a + 2) * d - (a + 3)) * d * d + 1


def cubic_far(d: Any, a: float = -0.75) -> Any:
    """Keys' cubic at a distance between 1 and 2."""
    return a * (((d - 5) * d + 8) * d - 4)


def cubic_weights(t: Any) -> list[Any]:
    """The weights of the four elements around a point that is `t` past the second."""
    return [cubic_far(t + 1), cubic_near(t), cubic_near(1 - t), cubic_far(2 - t)]


# For each mode with `antialias`: how far its filter reaches, and its value at a distance.
_FILTERS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "bilinear": (1, lambda d: 1 - d),
    "bicubic": (2, lambda d: np.where(d < 1, cubic_near(d, -0.5), cubic_far(d, -0.5))),
    "lanczos": (3, lambda d: np.sinc(d) * np.sinc(d / 3)),
}


def nearest(old: int, new: int, step: float, centered: bool) -> np.ndarray:
    """The place of each new element. float32 rounds them as PyTorch does."""
    places = (np.arange(new) + 0.5 * centered) * float(np.float32(step))
    return np.minimum(places.astype(np.float32).astype(np.int64), old - 1)


def _centers(old: int, new: int, step: float, align_corners: bool) -> np.ndarray:
    return np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * step - 0.5


def linear(old: int, new: int, step: float, align_corners: bool) -> Taps:
    centers = np.clip(_centers(old, new, step, align_corners), 0, old - 1)
    below = centers.astype(np.int64)
    share = centers - below
    return np.stack([below, np.minimum(below + 1, old - 1)]), np.stack([1 - share, share])


def cubic(old: int, new: int, step: float, align_corners: bool) -> Taps:
    centers = _centers(old, new, step, align_corners)
    below = np.floor(centers).astype(np.int64)
    places = np.clip(below + np.arange(-1, 3)[:, None], 0, old - 1)
    return places, np.stack(cubic_weights(centers - below))


def smoothing(old: int, new: int, step: float, align_corners: bool, mode: str) -> Taps:
    """Pillow's filters, which widen when the axis shrinks, and so cause no aliasing."""
    if align_corners:
        step = (old - 1) / (new - 1) if new > 1 else 0.0
    (radius, shape), stretch = _FILTERS[mode], max(step, 1.0)
    centers, reach = (np.arange(new) + 0.5) * step, radius * stretch
    first = np.maximum((centers - reach + 0.5).astype(np.int64), 0)
    stop = np.minimum((centers + reach + 0.5).astype(np.int64), old)
    places = first + np.arange((stop - first).max())[:, None]
    distances = np.abs(places + 0.5 - centers) / stretch
    weights = np.where((places < stop) & (distances < radius), shape(distances), 0)
    return np.minimum(places, stop - 1), weights / weights.sum(0)
