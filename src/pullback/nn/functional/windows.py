"""The primitives behind pooling.

NumPy is slow to reduce many tiny windows, so each evaluation loops over the places within one
window instead, and treats all windows at once.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pullback.compiler.eager import memory_order, run_natively
from pullback.core.halves import in_single
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.ops.creation.filled import iota_p
from pullback.ops.elementwise.family import chain
from pullback.ops.reduce.reductions import max_p, min_p, sum_p
from pullback.ops.rules import linear
from pullback.ops.shape.reshaping import broadcast_p, reshape_p, with_batch_axis
from pullback.ops.shape.slices import Window, overlap_add_p, windows_p

_NATIVE_SIZE = 1 << 18  # elements; for fewer, compiling would take too long to pay off


def _places(x: np.ndarray, window: Window, writeable: bool = False) -> Iterator[np.ndarray]:
    """For each place in the window, a view of that element of every window."""
    windows = windows_p.evaluate(x, window, writeable)
    return (windows[..., *place] for place in np.ndindex(windows.shape[-len(window) :]))


def _fold(ufunc: np.ufunc) -> Callable[[np.ndarray, Window], np.ndarray]:
    def evaluate(x: np.ndarray, window: Window) -> np.ndarray:
        places = _places(x, window)
        out = np.copy(next(places))
        for values in places:
            ufunc(out, values, out=out)
        return out

    return evaluate


def _pooled_spec(x: Any, window: Window) -> Spec:
    (windows,) = windows_p.output_specs([x], {"window": window})
    return Spec(windows.shape[: -len(window)], x.dtype)


def _reduce(reduction: Primitive, windows: Any, window: Window) -> Any:
    axes = tuple(range(windows.ndim - len(window), windows.ndim))
    return reduction.on(windows, axes=axes, keepdims=False)


def _over_windows(reduction: Primitive) -> Callable[[Any, Window], Any]:
    return lambda x, window: _reduce(reduction, windows_p(x, window=window), window)


def _per_window(values: Any, window: Window) -> Any:
    """One value for each window, shaped to broadcast over its places."""
    return reshape_p.on(values, shape=(*values.shape, *(1,) * len(window)))


def _spread(g: Any, x: Any, window: Window) -> Any:
    shape = (*g.shape, *(size for size, _, _ in window))
    parts = broadcast_p.on(_per_window(g, window), shape=shape)
    return overlap_add_p.on(parts, window=window, shape=x.shape)


sum_pool_p: Primitive = linear(
    "nn.sum_pool",
    in_single(_fold(np.add)),
    spec=_pooled_spec,
    transpose=_spread,
    batch=lambda args, _, window: sum_pool_p(args[0], window=window),
    decompose=_over_windows(sum_p),
)


def _first_maximum(x: Any, peaks: Any, window: Window) -> Any:
    """Flags the first place in each window that holds its peak."""
    sizes = tuple(size for size, _, _ in window)
    rank = reshape_p.on(iota_p.on(size=math.prod(sizes), dtype=np.dtype(np.int32)), shape=sizes)
    lower = windows_p.on(x, window=window) < _per_window(peaks, window)
    first = _reduce(min_p, np.where(lower, math.prod(sizes), rank), window)
    return rank == _per_window(first, window)


def _at_maximum(values: Any, x: Any, peaks: Any, window: Window) -> Any:
    chosen = chain(windows_p.on(values, window=window), _first_maximum(x, peaks, window))
    return _reduce(sum_p, chosen, window)


def _route(g: Any, x: Any, peaks: Any, window: Window) -> Any:
    parts = chain(_per_window(g, window), _first_maximum(x, peaks, window))
    return overlap_add_p(parts, window=window, shape=x.shape)


def _route_by_place(g: np.ndarray, x: np.ndarray, peaks: np.ndarray, window: Window) -> np.ndarray:
    if x.size >= _NATIVE_SIZE and x.dtype.char in "fd":
        return run_natively(_route, (g, x, peaks), memory_order(x), window=window)
    out, waiting = np.zeros_like(x, g.dtype), np.ones_like(peaks, np.bool_)
    send = np.multiply if np.isfinite(g).all() else chain
    g = np.positive(g, out=np.empty_like(peaks, g.dtype))  # one layout for all that follows
    for values, target in zip(_places(x, window), _places(out, window, writeable=True)):
        later = waiting & (values < peaks)
        target += send(g, waiting ^ later)
        waiting = later
    return out


# Sends each window's gradient to its first maximum. It is linear in that gradient.
max_route_p: Primitive = Primitive(
    "nn.max_route",
    _route_by_place,
    spec=lambda g, x, peaks, window: Spec(x.shape, g.dtype),
    vjp=lambda h, out, args, needs, window: (
        _at_maximum(h, args[1], args[2], window) if needs[0] else None,
    ),
    jvp=lambda tangents, out, args, window: (
        None if tangents[0] is None else max_route_p.on(tangents[0], *args[1:], window=window)
    ),
    batch=lambda args, batched, window: max_route_p(*with_batch_axis(args, batched), window=window),
    decompose=_route,
)
max_pool_p: Primitive = Primitive(
    "nn.max_pool",
    _fold(np.maximum),
    spec=_pooled_spec,
    vjp=lambda g, out, args, needs, window: (max_route_p.on(g, args[0], out, window=window),),
    jvp=lambda tangents, out, args, window: _at_maximum(tangents[0], args[0], out, window),
    batch=lambda args, _, window: max_pool_p(args[0], window=window),
    decompose=_over_windows(max_p),
)
