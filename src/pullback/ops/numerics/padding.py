"""Padding the edges of an array."""

from typing import Any

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import normalize_axis
from pullback.ops.creation.grids import linspace
from pullback.ops.elementwise.arithmetic import rint
from pullback.ops.index.taking import positions_from, take
from pullback.ops.operands import known
from pullback.ops.reduce import reductions
from pullback.ops.reduce.statistics import median
from pullback.ops.registry import public
from pullback.ops.shape.arranging import flip, section
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import broadcast_to
from pullback.ops.shape.slices import embed_p, stretch

__all__ = ["pad"]

_COPYING = ("edge", "reflect", "symmetric", "wrap")
_STATISTICS = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": median,
}
_KEYWORDS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    "empty": None,
    **dict.fromkeys(_COPYING),
    **dict.fromkeys(_STATISTICS, "stat_length"),
}


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    widths = known(pad_width, "pad")
    if widths.size and (widths.dtype.kind not in "iu" or widths.min() < 0):
        raise ValueError(f"pad needs widths that are whole and not negative, not {pad_width}.")
    return np.broadcast_to(widths, (ndim, 2)).tolist() if ndim else []


def _sources(size: int, pair: list[int], mode: Any) -> Tensor:
    """Where each element of an axis with a copied border comes from."""
    return positions_from(lambda: np.pad(np.arange(size), pair, mode), size + sum(pair))


def _border(x: Tensor, axis: int, side: int, width: int, mode: str, setting: Any) -> Tensor:
    """What goes before `x` (side 0) or after it (side 1)."""
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "constant":
        fill = setting
    elif mode == "linear_ramp":
        ramp = linspace(setting, take(x, -side, axis), width, False, False, x.dtype, axis)
        fill = flip(ramp, axis) if side else ramp
    else:
        part = section(x, axis, -setting) if side else section(x, axis, 0, setting)
        fill = _STATISTICS[mode](part, axis, keepdims=True)
        fill = rint(fill) if x.dtype.kind in "iu" and kind_of(fill.dtype) == "f" else fill
    return broadcast_to(as_tensor(fill, x.dtype), shape)


@public
def pad(array: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Tensor:
    """The array with a border.

    Args:
        array: What to pad.
        pad_width: One width, a pair (before, after), a pair for each axis, or a dict by axis.
        mode: "constant", "edge", "reflect", "symmetric", "wrap", "linear_ramp", "maximum",
            "minimum", "mean", "median" or "empty", as in NumPy.
        **kwargs: The mode's `constant_values`, `end_values` or `stat_length`.
    """
    x = as_tensor(array)
    if mode not in _KEYWORDS:
        raise ValueError(f"pad has no mode {mode!r}. It has {', '.join(_KEYWORDS)}.")
    if unknown := kwargs.keys() - {_KEYWORDS[mode]}:
        raise TypeError(f"pad does not support {', '.join(sorted(unknown))} in mode {mode!r}.")
    widths, setting = _widths(pad_width, x.ndim), next(iter(kwargs.values()), 0)
    if mode in ("constant", "empty") and type(setting) in PYTHON_SCALARS and setting == 0:
        index = tuple(stretch(before, before + n) for n, (before, _) in zip(x.shape, widths))
        shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths))
        return embed_p(x, index=index, shape=shape)
    if mode in _STATISTICS:
        settings: Any = _widths(setting or max(x.shape), x.ndim)
    else:
        settings = broadcast_to(as_tensor(setting, x.dtype), (x.ndim, 2))
    x = x.copy()
    for axis, pair in enumerate(widths):
        if not any(pair):
            continue
        if mode in _COPYING:
            x = take(x, _sources(x.shape[axis], pair, mode), axis)
        else:
            ends = [_border(x, axis, i, pair[i], mode, settings[axis][i]) for i in (0, 1)]
            x = concatenate([ends[0], x, ends[1]], axis)
    return x
