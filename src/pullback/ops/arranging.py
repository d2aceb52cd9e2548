"""Flipping, rolling, repeating, splitting and stacking."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import pullback as pb
from pullback.core.dispatch import public
from pullback.core.errors import ShapeError
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.ops.axes import Axes, as_ints, broadcast_shapes, normalize_axes, normalize_axis

__all__ = [
    "append", "apply_along_axis", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "block",
    "broadcast_arrays", "broadcast_shapes", "c_", "column_stack", "dsplit", "dstack", "flip",
    "fliplr", "flipud", "hsplit", "hstack", "matrix_transpose", "r_", "repeat", "resize", "roll",
    "rollaxis", "rot90", "split", "tile", "unstack", "vsplit", "vstack",
]  # fmt: skip


def section(x: Tensor, axis: int, start: Any = None, stop: Any = None, step: Any = None) -> Tensor:
    """The view `x[start:stop:step]` along one axis."""
    return x[(slice(None),) * normalize_axis(axis, x.ndim) + (slice(start, stop, step),)]


def with_axis(x: Any, axis: int | None) -> tuple[Tensor, int]:
    """The tensor and a valid axis of it. With None, as in NumPy, it is flattened."""
    x = as_tensor(x)
    return (pb.ravel(x), 0) if axis is None else (x, normalize_axis(axis, x.ndim))


def known(x: Any, what: str) -> np.ndarray:
    """The numbers of an argument that decides a shape, and so cannot come from a capture."""
    if isinstance(x, Tensor):
        return x._numbers(what, "The shape of the result depends on them.")
    if mode.capture is not None and isinstance(x, np.ndarray):
        mode.capture.used_numpy_temporary = True  # the graph holds for these numbers only
    return np.asarray(x)


@public
def flip(m: Any, axis: Axes = None) -> Tensor:
    """A view with the order reversed along these axes, or along all."""
    m = as_tensor(m)
    axes = normalize_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


@public
def fliplr(m: Any) -> Tensor:
    """A view with the columns reversed."""
    return flip(m, 1)


@public
def flipud(m: Any) -> Tensor:
    """A view with the rows reversed."""
    return flip(m, 0)


@public
def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """A view turned `k` quarter turns, from the first of two axes toward the second."""
    m = as_tensor(m)
    first, second = normalize_axes(axes, m.ndim)
    m = m[...]
    for _ in range(k % 4):
        m = pb.swapaxes(flip(m, second), first, second)
    return m


@public
def matrix_transpose(x: Any, /) -> Tensor:
    """A view with the last two axes exchanged."""
    return pb.swapaxes(x, -1, -2)


@public
def rollaxis(a: Any, axis: int, start: int = 0) -> Tensor:
    """A view with one axis moved to stand before position `start`."""
    a = as_tensor(a)
    axis, start = normalize_axis(axis, a.ndim), start + a.ndim if start < 0 else start
    if start < 0:
        raise np.exceptions.AxisError(start - a.ndim, a.ndim)
    return pb.moveaxis(a, axis, start - (axis < start))


@public
def roll(a: Any, shift: Any, axis: Axes = None) -> Tensor:
    """Shifts the elements along axes. Those that leave at one end come in at the other."""
    a = as_tensor(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape).copy()
    if isinstance(shift, Tensor) and shift.ndim == 0 and isinstance(axis, int):
        length = a.shape[normalize_axis(axis, a.ndim)]
        return pb.take(a, (pb.arange(length) - shift) % max(length, 1), axis)
    a = a.copy()
    for step, along in np.broadcast(as_ints(shift), as_ints(axis)):
        cut = -int(step) % max(a.shape[normalize_axis(along, a.ndim)], 1)
        a = pb.concatenate([section(a, along, cut), section(a, along, 0, cut)], along)
    return a


@public
def tile(A: Any, reps: Any) -> Tensor:
    """`A` repeated as a whole, this many times along each axis."""
    x, counts = as_tensor(A), as_ints(reps)
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, sizes))
    spaced = x.reshape([n for size in sizes for n in (1, size)])
    tiled = pb.broadcast_to(spaced, [n for pair in pairs for n in pair])
    return pb.reshape(tiled, [count * size for count, size in pairs], copy=True)


@public
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    """Each element or slice repeated: all as often, or each by its own count."""
    x, axis = with_axis(a, axis)
    counts = known(repeats, "repeat")
    if counts.size != 1:
        positions = np.repeat(
            np.arange(x.shape[axis]), counts.astype(np.int64, casting="same_kind")
        )
        return pb.take(x, constant(positions), axis)
    (count,), before, after = as_ints(counts.item()), x.shape[:axis], x.shape[axis + 1 :]
    copies = pb.broadcast_to(pb.expand_dims(x, axis + 1), (*before, x.shape[axis], count, *after))
    return pb.reshape(copies, (*before, x.shape[axis] * count, *after), copy=True)


@public
def resize(a: Any, new_shape: Any) -> Tensor:
    """The elements in another shape, cut short or repeated to fill it."""
    flat, count = pb.ravel(a), int(np.prod(as_ints(new_shape)))
    if flat.size == 0:
        return pb.zeros(new_shape, flat.dtype)
    return pb.reshape(tile(flat, -(-count // flat.size))[:count], new_shape, copy=True)


@public
def broadcast_arrays(*arrays: Any) -> tuple[Tensor, ...]:
    """The arrays, each stretched to their common shape."""
    parts = [as_tensor(x) for x in arrays]
    shape = broadcast_shapes(*(x.shape for x in parts), name="broadcast_arrays")
    return tuple(x if x.shape == shape else pb.broadcast_to(x, shape) for x in parts)


@public
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Views of the parts between these positions, or of this many nearly equal parts."""
    x, cuts = as_tensor(ary), known(indices_or_sections, "split").tolist()
    if not isinstance(cuts, list):
        if (count := int(cuts)) < 1:
            raise ValueError(f"An array cannot be split into {cuts} parts.")
        size, longer = divmod(x.shape[normalize_axis(axis, x.ndim)], count)
        cuts = [i * size + min(i, longer) for i in range(1, count)]
    return [section(x, axis, *ends) for ends in itertools.pairwise([0, *cuts, None])]


@public
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Views of the parts between these positions, or of this many equal parts."""
    parts = array_split(ary, indices_or_sections, axis)
    if known(indices_or_sections, "split").ndim == 0 and parts[0].shape != parts[-1].shape:
        raise ShapeError(
            f"split cannot cut axis {axis} of {np.shape(ary)} into {indices_or_sections} equal "
            "parts. Write array_split for unequal ones."
        )
    return parts


@public
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the columns."""
    return split(ary, indices_or_sections, min(as_tensor(ary).ndim - 1, 1))


@public
def vsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the rows."""
    normalize_axis(1, as_tensor(ary).ndim)
    return split(ary, indices_or_sections, 0)


@public
def dsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along the third axis."""
    return split(ary, indices_or_sections, 2)


@public
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices along an axis."""
    return tuple(pb.moveaxis(x, axis, 0))


def _with_new_axes(arrays: Sequence[Any], axes_by_rank: Sequence[tuple[int, ...]]) -> Any:
    parts = [
        pb.expand_dims(x, axes_by_rank[x.ndim]) if x.ndim < len(axes_by_rank) else x
        for x in map(as_tensor, arrays)
    ]
    return parts[0] if len(parts) == 1 else tuple(parts)


@public
def atleast_1d(*arys: Any) -> Any:
    """Each array with at least one axis."""
    return _with_new_axes(arys, [(0,)])


@public
def atleast_2d(*arys: Any) -> Any:
    """Each array with at least two axes. A vector becomes a row."""
    return _with_new_axes(arys, [(0, 1), (0,)])


@public
def atleast_3d(*arys: Any) -> Any:
    """Each array with at least three axes: (N,) becomes (1, N, 1), and (M, N) becomes (M, N, 1)."""
    return _with_new_axes(arys, [(0, 1, 2), (0, 2), (2,)])


@public
def hstack(tup: Any, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins arrays side by side."""
    parts = [atleast_1d(x) for x in tup]
    return pb.concatenate(parts, 0 if parts and parts[0].ndim == 1 else 1, dtype=dtype)


@public
def vstack(tup: Any, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins arrays one below the other. A vector is a row."""
    return pb.concatenate([atleast_2d(x) for x in tup], 0, dtype=dtype)


@public
def dstack(tup: Any) -> Tensor:
    """Joins arrays along the third axis."""
    return pb.concatenate([atleast_3d(x) for x in tup], 2)


@public
def column_stack(tup: Any) -> Tensor:
    """Joins arrays side by side. A vector is a column."""
    return pb.concatenate([_with_new_axes([x], [(0, 1), (1,)]) for x in tup], 1)


@public
def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    """`arr` followed by `values`. With no axis both are flattened."""
    return pb.concatenate([arr, values], axis)


@public
def block(arrays: Any) -> Tensor:
    """Joins nested lists of blocks. The innermost lists run along the last axis."""

    def measure(item: Any) -> tuple[int, int]:
        if not isinstance(item, list):
            return 0, as_tensor(item).ndim
        measures = [measure(part) for part in item]
        if len({depth for depth, _ in measures}) != 1:
            raise ValueError("block needs lists that are not empty and nest equally deep.")
        return measures[0][0] + 1, max(rank for _, rank in measures)

    def join(item: Any, depth: int) -> Tensor:
        if depth == 0:
            return pb.array(item, ndmin=max(levels, rank))
        return pb.concatenate([join(part, depth - 1) for part in item], -depth)

    levels, rank = measure(arrays)
    return join(arrays, levels)


@public
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Tensor:
    """Calls a function on each vector along an axis, and puts the results in its place."""
    x = as_tensor(arr)
    axis, rows = normalize_axis(axis, x.ndim), pb.moveaxis(x, axis, -1)
    lead = rows.shape[:-1]
    results = pb.stack([func1d(rows[index], *args, **kwargs) for index in np.ndindex(lead)])
    results = results.reshape(lead + results.shape[1:])
    made = range(len(lead), results.ndim)
    return pb.moveaxis(results, made, range(axis, axis + len(made))).copy()


class _Joiner:
    """Joins what stands in its brackets. A slice is a range, or with a step like 5j, a linspace."""

    def __init__(self, join: Callable[[list[Tensor]], Tensor]) -> None:
        self._join = join

    def __getitem__(self, items: Any) -> Tensor:
        parts = [self._part(item) for item in (items if isinstance(items, tuple) else (items,))]
        dtype = pb.result_type(*parts)
        return self._join([atleast_1d(as_tensor(part, dtype)) for part in parts])

    def _part(self, item: Any) -> Any:
        if not isinstance(item, slice):
            return item if isinstance(item, int | float | complex) else as_tensor(item)
        start = 0 if item.start is None else item.start
        if isinstance(item.step, complex):
            return pb.linspace(start, item.stop, int(abs(item.step)))
        return pb.arange(start, item.stop, item.step)


r_ = _Joiner(lambda parts: pb.concatenate(parts))
c_ = _Joiner(column_stack)
