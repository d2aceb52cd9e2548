"""The primitives behind basic indexing, padding and sliding windows.

An `Index` is a basic index spelled out: an int or a range for each axis, all within bounds, and
None for each new axis. Where a size is unknown, a `Stretch` stands for the range.
"""

import functools
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.halves import in_single
from pullback.core.ir import Shape, Spec
from pullback.core.primitive import Primitive
from pullback.core.unknown import Undecided, as_int
from pullback.ops.rules import linear, or_zeros, same_spec, zeros_of
from pullback.ops.shape.reshaping import with_batch_axis

Index = tuple[int | range | None, ...]


class Stretch:
    """A range with an unknown end. It has a start, a step and a length, but no elements."""

    def __init__(self, start: int, stop: int, step: int) -> None:
        reach = stop - start if step > 0 else start - stop
        self.length = 0 if reach < 0 else (reach + abs(step) - 1) // abs(step)
        self.start, self.stop, self.step = start, stop, step

    def __hash__(self) -> int:
        """Raises `Undecided`, and so stops `numpy_index`."""
        return hash((self.start, self.stop, self.step))


def stretch(start: int, stop: int, step: int = 1) -> Any:
    """`range(start, stop, step)`, also for unknown sizes."""
    try:
        return range(start, stop, step)
    except Undecided as undecided:
        undecided.dismiss()
        return Stretch(start, stop, step)


def stretch_of(part: slice, size: int) -> Any:
    """`range(size)[part]`, also for unknown sizes."""
    step = 1 if part.step is None else as_int(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def clamped(end: Any, default: int) -> int:
        if end is None:
            return default
        return max(end + size, first) if (end := as_int(end)) < 0 else min(end, last)

    start, stop = (first, last) if step > 0 else (last, first)
    return stretch(clamped(part.start, start), clamped(part.stop, stop), step)


def along(shape: Shape, axis: int, part: int | range) -> Index:
    """The index that takes `part` of one axis and all of the others."""
    try:
        return tuple([part if i == axis else range(size) for i, size in enumerate(shape)])
    except Undecided as undecided:
        undecided.dismiss()
        return tuple([part if i == axis else stretch(0, size) for i, size in enumerate(shape)])


def sliced_shape(index: Any) -> Shape:
    return tuple(
        [
            len(i) if type(i) is range else 1 if i is None else i.length
            for i in index
            if not isinstance(i, int)
        ]
    )


@functools.lru_cache(maxsize=4096)
def numpy_index(index: Index) -> tuple[Any, ...]:
    def convert(part: range) -> slice:
        stop = part.stop if part.stop >= 0 else None
        return slice(part.start, stop, part.step) if part else slice(0, 0)

    return (*(convert(i) if type(i) is range else i for i in index), ...)


slice_p: Primitive = linear(
    "slice",
    lambda x, index: x[numpy_index(index)],
    spec=lambda x, index: Spec(sliced_shape(index), x.dtype),
    transpose=lambda g, x, index: embed_p.on(g, index=index, shape=x.shape),
    batch=lambda args, _, index: slice_p(args[0], index=(stretch(0, args[0].shape[0]), *index)),
    lowering="slice",
    view=True,
    cost=0,
    additive="together",
)


def _embed(x: np.ndarray, index: Index, shape: Shape) -> np.ndarray:
    out = np.zeros(shape, x.dtype)
    out[numpy_index(index)] = x
    return out


# Zeros of `shape`, with the operand at `index`.
embed_p: Primitive = linear(
    "embed",
    _embed,
    spec=lambda x, index, shape: Spec(shape, x.dtype),
    transpose=lambda g, x, index, shape: slice_p.on(g, index=index),
    batch=lambda args, _, index, shape: embed_p(
        args[0], index=(stretch(0, args[0].shape[0]), *index), shape=(args[0].shape[0], *shape)
    ),
    lowering="embed",
    cost=1,
    can_raise=False,
    additive="together",
)


def _update_slice(x: np.ndarray, part: np.ndarray, index: Index) -> np.ndarray:
    out = np.array(x)
    out[numpy_index(index)] = part
    return out


def _update_slice_vjp(g: Any, out: Any, args: Any, needs: Any, index: Index) -> tuple[Any, Any]:
    return (
        update_slice_p.on(g, zeros_of(args[1]), index=index) if needs[0] else None,
        slice_p.on(g, index=index) if needs[1] else None,
    )


def _batch_update_slice(args: Any, batched: Any, index: Index) -> Any:
    x, part = with_batch_axis(args, batched)
    return update_slice_p(x, part, index=(stretch(0, x.shape[0]), *index))


# The first operand with the second, of the slice's shape and the same dtype, at `index`.
update_slice_p: Primitive = Primitive(
    "update_slice",
    _update_slice,
    spec=same_spec,
    vjp=_update_slice_vjp,
    jvp=lambda tangents, out, args, index: update_slice_p.on(
        *map(or_zeros, tangents, args), index=index
    ),
    batch=_batch_update_slice,
    linear=True,
    lowering="update_slice",
    cost=1,
    can_raise=False,
)

# (size, stride, dilation) for each of the last axes.
Window = tuple[tuple[int, int, int], ...]


def _windows_spec(x: Any, window: Window) -> Spec:
    lead = len(x.shape) - len(window)
    sizes, counts = tuple(size for size, _, _ in window), []
    for length, (size, stride, dilation) in zip(x.shape[lead:], window):
        if (room := length - (size - 1) * dilation - 1) >= 0:
            counts.append(room // stride + 1)
    if len(counts) < len(window):
        raise ShapeError(f"A window of {sizes} does not fit in {x.shape}.")
    return Spec((*x.shape[:lead], *counts, *sizes), x.dtype)


def _windows(x: np.ndarray, window: Window, writeable: bool = False) -> np.ndarray:
    lead = x.ndim - len(window)
    strides = (
        *x.strides[:lead],
        *(step * stride for step, (_, stride, _) in zip(x.strides[lead:], window)),
        *(step * dilation for step, (_, _, dilation) in zip(x.strides[lead:], window)),
    )
    shape = _windows_spec(x, window).shape
    return np.lib.stride_tricks.as_strided(x, shape, strides, writeable=writeable)


@in_single
def _overlap_add(parts: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
    first = (..., *(0,) * len(window))
    out = np.zeros_like(parts[first], shape=shape)  # in the layout of `parts`, for locality
    targets = _windows(out, window, writeable=True)
    for offset in np.ndindex(parts.shape[-len(window) :]):
        targets[..., *offset] += parts[..., *offset]
    return out


# Sliding windows over the last axes: (..., *lengths) becomes (..., *positions, *window sizes).
windows_p: Primitive = linear(
    "windows",
    _windows,
    spec=_windows_spec,
    transpose=lambda g, x, window: overlap_add_p.on(g, window=window, shape=x.shape),
    batch=lambda args, _, window: windows_p(args[0], window=window),
    lowering="windows",
    view=True,
    cost=0,
    reads_memory=True,
)

# The transpose of `windows`: adds each window into zeros of `shape`, where it came from.
overlap_add_p: Primitive = linear(
    "overlap_add",
    _overlap_add,
    spec=lambda x, window, shape: Spec(shape, x.dtype),
    transpose=lambda g, x, window, shape: windows_p.on(g, window=window),
    batch=lambda args, _, window, shape: overlap_add_p(
        args[0], window=window, shape=(args[0].shape[0], *shape)
    ),
    lowering="overlap_add",
)
