"""Reading an index: which elements it selects, and in what shape."""

import math
from typing import Any, NamedTuple

import numpy as np

from pullback.core.drafts import is_small
from pullback.core.errors import CaptureError, ShapeError, user_line
from pullback.core.ir import Shape
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import Undecided, Unknown, as_int
from pullback.ops.axes import broadcast_shapes
from pullback.ops.creation.filled import iota
from pullback.ops.index.gathers import check_index_p
from pullback.ops.index.windows import Window, is_window, window_of
from pullback.ops.queries import isscalar
from pullback.ops.shape.reshaping import broadcast_p, reshape_p
from pullback.ops.shape.slices import (
    Index,
    numpy_index,
    sliced_shape,
    stretch,
    stretch_of,
)

_REST: list[Any] = [...]


class Selection(NamedTuple):
    """An index: first `basic`, then `arrays` on the given axes of what that leaves."""

    basic: Index
    arrays: dict[int, Tensor]
    windows: dict[int, Window]  # slices with captured ends, on such axes too
    position: int  # where the arrays' shape goes in the result
    is_scalar: bool  # NumPy gives a copied scalar, not a view


def _as_part(part: Any) -> Any:
    """One entry of an index as None, Ellipsis, a slice, an int, a mask or an integer tensor."""
    if part is None or part is ... or type(part) in (int, slice):
        return part
    if isinstance(part, np.integer | Unknown | int) and not isinstance(part, float | bool):
        return as_int(part)
    if hasattr(part, "__array__") and not isinstance(
        part, Tensor | np.ndarray | np.generic | float
    ):
        part = np.asarray(part)  # such as a column of a table, which picks by position
    if isinstance(part, np.ndarray | bool | np.bool_) and np.asarray(part).dtype == np.bool_:
        return np.asarray(part)
    if isinstance(part, list | tuple) and all(not isinstance(x, Tensor) for x in part):
        part = np.array(part) if part else np.zeros(0, np.int64)
        if part.dtype == np.bool_:
            return part
    if not isinstance(part, Tensor | np.ndarray | list | tuple | range):
        raise IndexError(f"An index cannot be a {part.__class__.__name__}.")
    tensor = as_tensor(part)
    if tensor.dtype == np.bool_:
        if mode.capture is not None:
            raise CaptureError(
                f"The shape of x[mask] at {user_line()} depends on the mask's numbers, which a "
                "capture does not know. Write pb.where(mask, x, 0) instead."
            )
        return tensor.numpy()
    if tensor.dtype.kind not in "iu":
        raise IndexError(f"An index array holds integers or booleans, not {tensor.dtype}.")
    return tensor.item() if mode.capture is None and isscalar(part) else tensor


def _axes_taken(part: Any) -> int:
    return 0 if part is None or part is ... else part.ndim if type(part) is np.ndarray else 1


def select(shape: Shape, index: Any) -> Selection:
    if type(index) is int and len(shape) == 1 and type(shape[0]) is int and 0 <= index < shape[0]:
        return Selection((index,), {}, {}, 0, True)  # the commonest index of all
    parts = [_as_part(part) for part in (index if isinstance(index, tuple) else (index,))]
    spare = len(shape) - sum(map(_axes_taken, parts))
    ellipses = sum(part is ... for part in parts)
    if spare < 0 or ellipses > 1:
        raise IndexError(f"Too many indices or ellipses for a tensor of shape {shape}.")
    basic: list[int | range | None] = []
    arrays: dict[int, Tensor] = {}
    windows: dict[int, Window] = {}
    advanced: list[tuple[int, int]] = []  # (place in the index, axis after the basic part)
    axis = kept = 0
    for place, part in enumerate(parts if ellipses else parts + _REST):
        if part.__class__ is int:  # an unknown size's class is int too
            if not -shape[axis] <= part < shape[axis]:
                raise IndexError(
                    f"index {part} is out of bounds for axis {axis} with size {shape[axis]}"
                )
            advanced.append((place, kept))
            basic.append(part + shape[axis] if part < 0 else part)
            axis += 1
            continue
        if part is None:
            entries: list[Any] = [None]
        elif type(part) is slice and is_window(part):
            windows[kept], entries = window_of(part, shape[axis]), _whole(shape[axis : axis + 1])
        elif type(part) is slice:
            try:
                entries = [range(*part.indices(shape[axis]))]
            except Undecided as undecided:
                undecided.dismiss()
                entries = [stretch_of(part, shape[axis])]
        else:
            sizes = shape[axis : axis + (spare if part is ... else _axes_taken(part))]
            entries = _whole(sizes)
            if part is not ...:
                advanced.append((place, kept))
                entries = entries or [None]  # a 0-d mask selects from a new axis
                arrays.update(enumerate(_index_arrays(part, sizes), kept))
        basic += entries
        axis += len(entries) - entries.count(None)
        kept += len(entries)
    adjacent = bool(advanced) and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    return Selection(
        tuple(basic), arrays, windows, advanced[0][1] if adjacent else 0, not (kept or ellipses)
    )


def _whole(sizes: Shape) -> list[Any]:
    try:
        return list(map(range, sizes))
    except Undecided as undecided:
        undecided.dismiss()
        return [stretch(0, size) for size in sizes]


def _index_arrays(part: Any, sizes: Shape) -> list[Tensor]:
    if isinstance(part, Tensor):
        return [part]
    if part.shape != sizes and any(own and own != size for own, size in zip(part.shape, sizes)):
        raise IndexError(f"A mask of shape {part.shape} cannot index axes of sizes {sizes}.")
    return [as_tensor(positions) for positions in np.nonzero(np.atleast_1d(part))]


def composed(outer: Selection, inner: Selection) -> Selection | None:
    """One selection for `x[outer][inner]`, where the arrays of `outer` are single integers.

    None if either has new axes or unknown sizes, or `outer` has windows.
    """
    if outer.windows or not all(type(part) in (int, range) for part in outer.basic + inner.basic):
        return None
    basic: list[Any] = list(outer.basic)
    axes = [axis for axis, part in enumerate(basic) if type(part) is range]
    # Until the end, these go by the axes of `x`.
    arrays, windows = {axes[kept]: i for kept, i in outer.arrays.items()}, {}
    kept = 0
    for axis, part in zip([axis for axis in axes if axis not in arrays], inner.basic):
        basic[axis] = basic[axis][numpy_index((part,))[0]]
        if type(part) is range:
            if kept in inner.arrays:
                arrays[axis] = inner.arrays[kept]
            elif kept in inner.windows:
                windows[axis] = inner.windows[kept]
            kept += 1
    axes = [axis for axis, part in enumerate(basic) if type(part) is range]
    arrays, windows = ({axes.index(a): x[a] for a in sorted(x)} for x in (arrays, windows))
    return inner._replace(basic=tuple(basic), arrays=arrays, windows=windows)


class Fancy:
    """How to bring the indexed axes to the front, and the result into NumPy's order."""

    def __init__(self, selection: Selection) -> None:
        arrays, sizes = selection.arrays, sliced_shape(selection.basic)
        self._arrays = arrays
        common = self._common = _common_shape(arrays)
        others = [axis for axis in range(len(sizes)) if axis not in arrays]
        self.to_front = (*arrays, *others)
        rest = range(len(common), len(common) + len(others))
        at = selection.position
        self.to_result = (*rest[:at], *range(len(common)), *rest[at:])
        gathered = (*common, *(sizes[axis] for axis in others))
        self.shape = tuple(gathered[axis] for axis in self.to_result)

    def indices(self) -> list[Tensor]:
        return [_placed(x, len(self._common), self._common) for x in self._arrays.values()]


def is_whole(shape: Shape, index: Index) -> bool:
    return index == tuple(_whole(shape))


def is_few(part: Shape, whole: Shape) -> bool:
    """Whether a selection of the first shape is known to be a small part of the second."""
    is_known = all([type(size) is int for size in (*part, *whole)]) and 0 not in part
    return is_known and is_small(math.prod(part), math.prod(whole))


class Spelled:
    """A selection as an index array for each leading axis, so that it is one gather or scatter.

    A slice and a transpose around the gather would each cost the whole array in a write or in a
    gradient.
    """

    def __init__(self, shape: Shape, selection: Selection) -> None:
        basic, arrays, at = selection.basic, selection.arrays, selection.position
        common = _common_shape(arrays)
        at = at if arrays else 0
        lengths = [
            selection.windows[axis].positions.shape[0] if axis in selection.windows else size
            for axis, size in enumerate(sliced_shape(basic))
            if axis not in arrays
        ]
        self.shape = (*lengths[:at], *common, *lengths[at:])
        places = iter([*range(at), *range(at + len(common), len(self.shape))])
        # For each axis of the array, its positions and where in the result their shape ends.
        spelled: list[tuple[Any, int]] = []
        needed = axis = 0
        rank = reach = at + len(common)
        for entry in basic:
            is_needed = True
            if isinstance(entry, int):
                positions, end = as_tensor(entry), 0
            elif axis in arrays:
                positions = _within(entry, arrays[axis], shape[len(spelled) :][:1])
                end = at + len(common)
            elif axis in selection.windows:
                window = selection.windows[axis]
                positions = _within(entry, window.positions, shape[len(spelled) :][:1])
                end = next(places) + 1
            else:
                positions, end = entry, next(places) + 1
                is_needed = [entry] != _whole(shape[len(spelled) :][:1])
            axis += not isinstance(entry, int)
            reach = max(reach, end)
            if entry is not None:
                spelled.append((positions, end))
            if is_needed:
                needed, rank = len(spelled), reach
        self.indices = [_placed(x, end, self.shape[:rank]) for x, end in spelled[:needed]]


def _within(part: Any, positions: Tensor, size: Shape) -> Tensor:
    """Positions on an axis of this size, from those in a part of it."""
    if part is None or [part] == _whole(size):
        return positions
    (length,) = sliced_shape([part])
    return part.start + part.step * check_index_p(positions, size=length, wrap=True)


def _placed(positions: Any, end: int, shape: Shape) -> Tensor:
    if type(positions) is range:
        count = iota(len(positions))
        is_count = positions == range(len(positions))
        positions = count if is_count else positions.start + positions.step * count
    elif not isinstance(positions, Tensor):
        positions = positions.start + positions.step * iota(positions.length)
    if positions.shape and end < len(shape):
        positions = reshape_p(positions, shape=positions.shape + (1,) * (len(shape) - end))
    return positions if positions.shape == shape else broadcast_p(positions, shape=shape)


def _common_shape(arrays: dict[int, Tensor]) -> Shape:
    try:
        return broadcast_shapes(*(x.shape for x in arrays.values()), name="Indexing")
    except ShapeError as error:
        raise IndexError(str(error)) from None
