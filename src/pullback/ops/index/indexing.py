"""NumPy's indexing, reduced to a slice, a transpose and a gather or scatter."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from pullback.core import views
from pullback.core.dispatch import Symbol, dispatched
from pullback.core.errors import CaptureError, ShapeError, user_line
from pullback.core.ir import Shape
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import Undecided, Unknown, as_int
from pullback.ops.axes import broadcast_shapes, inverse_permutation
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.identity import copy
from pullback.ops.index.gathers import gather_p, scatter_add_p, scatter_p
from pullback.ops.index.writing import write
from pullback.ops.queries import isscalar
from pullback.ops.shape.reshaping import broadcast_p, reshape_p, transpose_p
from pullback.ops.shape.slices import (
    Index,
    numpy_index,
    slice_p,
    sliced_shape,
    stretch,
    stretch_of,
    update_slice_p,
)

_SLICE = views.Lens(
    lambda x, index: slice_p(x, index=index),
    lambda whole, new, index: update_slice_p(whole, new, index=index),
    lambda x, index: x[numpy_index(index)],
)


_REST: list[Any] = [...]


class _Selection(NamedTuple):
    """An index: first `basic`, then `arrays` on the given axes of what that leaves."""

    basic: Index
    arrays: dict[int, Tensor]
    position: int  # where the arrays' shape goes in the result
    is_scalar: bool  # NumPy gives a copied scalar, not a view


def _as_part(part: Any) -> Any:
    """One entry of an index as None, Ellipsis, a slice, an int, a mask or an integer tensor."""
    if part is None or part is ... or type(part) in (int, slice):
        return part
    if isinstance(part, np.integer | Unknown | int) and not isinstance(part, float | bool):
        return as_int(part)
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


def _select(shape: Shape, index: Any) -> _Selection:
    parts = [_as_part(part) for part in (index if isinstance(index, tuple) else (index,))]
    spare = len(shape) - sum(map(_axes_taken, parts))
    ellipses = sum(part is ... for part in parts)
    if spare < 0 or ellipses > 1:
        raise IndexError(f"Too many indices or ellipses for a tensor of shape {shape}.")
    basic: list[int | range | None] = []
    arrays: dict[int, Tensor] = {}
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
    return _Selection(
        tuple(basic), arrays, advanced[0][1] if adjacent else 0, not (kept or ellipses)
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
    if part.shape != sizes:
        raise IndexError(f"A mask of shape {part.shape} cannot index axes of sizes {sizes}.")
    return [as_tensor(positions) for positions in np.nonzero(np.atleast_1d(part))]


class _Fancy:
    """How to bring the indexed axes to the front, and the result into NumPy's order."""

    def __init__(self, selection: _Selection) -> None:
        arrays, sizes = selection.arrays, sliced_shape(selection.basic)
        try:
            common = broadcast_shapes(*(x.shape for x in arrays.values()), name="Indexing")
        except ShapeError as error:
            raise IndexError(str(error)) from None
        self.indices = [
            x if x.shape == common else broadcast_p(x, shape=common) for x in arrays.values()
        ]
        others = [axis for axis in range(len(sizes)) if axis not in arrays]
        self.to_front = (*arrays, *others)
        rest = range(len(common), len(common) + len(others))
        at = selection.position
        self.to_result = (*rest[:at], *range(len(common)), *rest[at:])
        gathered = (*common, *(sizes[axis] for axis in others))
        self.shape = tuple(gathered[axis] for axis in self.to_result)


def _permuted(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return x if axes == tuple(range(x.ndim)) else transpose_p(x, axes=axes)


def _is_whole(x: Tensor, index: Index) -> bool:
    return index == tuple(_whole(x.shape))


@dispatched
def getitem(x: Any, index: Any) -> Tensor:
    """`x[index]`."""
    x = as_tensor(x)
    selection = _select(x.shape, index)
    if selection.is_scalar:
        return slice_p(x, index=selection.basic)
    if not selection.arrays:
        return views.view(x, _SLICE, selection.basic)
    arrays = selection.arrays
    if all(map(isscalar, arrays.values())) and len(arrays) < len(sliced_shape(selection.basic)):
        frozen = {axis: copy(position) for axis, position in arrays.items()}
        return views.view(x, _AT_CAPTURED_INTEGERS, selection._replace(arrays=frozen))
    return _gathered(x, selection)


def _gathered(x: Tensor, selection: _Selection) -> Tensor:
    fancy = _Fancy(selection)
    x = x if _is_whole(x, selection.basic) else slice_p(x, index=selection.basic)
    return _permuted(gather_p(_permuted(x, fancy.to_front), *fancy.indices), fancy.to_result)


# An integer gives a view, even one that a capture does not know yet: `x[argmax(y)][0] = 1`.
_AT_CAPTURED_INTEGERS = views.Lens(
    _gathered,
    lambda whole, new, selection: _updated(whole, selection, new, scatter_p),
    lambda x, selection: x[numpy_index(selection.basic)][
        tuple(0 if i in selection.arrays else slice(None) for i in range(max(selection.arrays) + 1))
    ],
)


def _fitted(value: Any, shape: Shape, dtype: np.dtype) -> Tensor:
    if isinstance(value, Tensor) and value.dtype.kind == "c" and dtype.kind not in "cb":
        message = f"Writing into {dtype} at {user_line()} discards the imaginary part."
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
    value = as_tensor(value, dtype)
    extra = max(value.ndim - len(shape), 0)
    sizes = value.shape[extra:]
    fits = all(size in (1, wanted) for size, wanted in zip(sizes[::-1], shape[::-1]))
    if not fits or value.shape[:extra] != (1,) * extra:
        raise ShapeError(f"A value of shape {value.shape} cannot be assigned to shape {shape}.")
    value = reshape_p(value, shape=sizes) if extra else value
    return value if sizes == shape else broadcast_p(value, shape=shape)


def _updated(x: Tensor, selection: _Selection, value: Any, scatter: Primitive) -> Tensor:
    index = selection.basic
    if selection.arrays:
        fancy = _Fancy(selection)
        value = _fitted(value, fancy.shape, x.dtype)
        value = _permuted(value, inverse_permutation(fancy.to_result))
        part = _permuted(slice_p(x, index=index), fancy.to_front)
        part = _permuted(scatter(part, value, *fancy.indices), inverse_permutation(fancy.to_front))
    else:
        part = _fitted(value, sliced_shape(index), x.dtype)
        part = slice_p(x, index=index) + part if scatter is scatter_add_p else part
    return copy(part) if _is_whole(x, index) else update_slice_p(x, part, index=index)


def assign(x: Tensor, index: Any, value: Any) -> None:
    """`x[index] = value`."""
    if isinstance(value, Symbol):
        raise TypeError("A graph node cannot be written into a tensor. Use pb.where or pb.stack.")
    if isinstance(index, Tensor) and index.dtype == np.bool_:
        rest = x.shape[index.ndim :]
        if index.shape == x.shape[: index.ndim] and as_tensor(value).ndim <= len(rest):
            # The same value for every selected row needs no count of them, so it can be captured.
            mask = reshape_p(index, shape=index.shape + (1,) * len(rest))
            write(x, lambda old, new: where(mask, _fitted(new, rest, x.dtype), old), value)
            return
    selection = _select(x.shape, index)
    if selection.arrays or not views.is_view_of(value, x, _SLICE, selection.basic):
        write(x, lambda old, new: _updated(old, selection, new, scatter_p), value)


def add_at(x: Tensor, index: Any, value: Any) -> None:
    """`np.add.at(x, index, value)`: repeated indices add up."""
    selection = _select(x.shape, index)
    write(x, lambda old, new: _updated(old, selection, new, scatter_add_p), value)
