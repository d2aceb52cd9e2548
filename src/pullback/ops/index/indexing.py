"""NumPy's indexing, reduced to a slice, a transpose and a gather or scatter."""

import warnings
from typing import Any

import numpy as np

from pullback.core import views
from pullback.core.dispatch import Symbol, dispatched
from pullback.core.drafts import DRAFTS
from pullback.core.errors import ShapeError, user_line
from pullback.core.ir import Shape
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import inverse_permutation
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.identity import copy
from pullback.ops.index.gathers import gather_p, scatter_add_p, scatter_p
from pullback.ops.index.in_place import QUICK_TO_COPY, read, rewritten
from pullback.ops.index.selections import (
    Fancy,
    Selection,
    Spelled,
    composed,
    is_few,
    is_whole,
    select,
)
from pullback.ops.index.writing import can_write_at, write, write_at
from pullback.ops.queries import isscalar
from pullback.ops.shape.reshaping import broadcast_p, reshape_p, transpose_p
from pullback.ops.shape.slices import (
    numpy_index,
    slice_p,
    sliced_shape,
    update_slice_p,
)

_SLICE = views.Lens(
    lambda x, index: slice_p(x, index=index),
    lambda whole, new, index: rewritten(update_slice_p, whole, new, index=index),
    lambda x, index: x[numpy_index(index)],
    is_exact=True,
)


def _permuted(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return x if axes == tuple(range(x.ndim)) else transpose_p(x, axes=axes)


@dispatched
def getitem(x: Any, index: Any) -> Tensor:
    """`x[index]`."""
    x = as_tensor(x)
    selection = select(x.shape, index)
    is_view = not selection.is_scalar
    if arrays := selection.arrays:
        has_axes = len(arrays) < len(sliced_shape(selection.basic))
        is_view = has_axes and all(map(isscalar, arrays.values()))
    if mode.capture is not None:
        x, selection = _from_base(x, selection)
    if selection.arrays or selection.windows:
        if not is_view:
            return _gathered(x, selection)
        frozen = {axis: copy(position) for axis, position in selection.arrays.items()}
        return views.view(x, _AT_CAPTURED_INTEGERS, selection._replace(arrays=frozen))
    if is_view:
        return views.view(x, _SLICE, selection.basic)
    return read(slice_p, x, index=selection.basic)


def _from_base(x: Tensor, selection: Selection) -> tuple[Tensor, Selection]:
    """`a[i][j]` as `a[i, j]`, so that a captured loop does not go over the row to reach it."""
    if not isinstance(x, views.View):
        return x, selection
    direct = selection
    for step in reversed(x._view.steps()):
        if step.lens not in (_SLICE, _AT_CAPTURED_INTEGERS) or (mode.grad and not step.tracked):
            return x, selection
        is_slice = step.lens is _SLICE
        outer = Selection(step.argument, {}, {}, 0, False) if is_slice else step.argument
        if (direct := composed(outer, direct)) is None:
            return x, selection
    return (x._view.base, direct) if direct.arrays or direct.windows else (x, selection)


def _is_plain(x: Tensor, selection: Selection, fancy: Fancy) -> bool:
    """Whether the arrays index the leading axes, and nothing else is selected."""
    return is_whole(x.shape, selection.basic) and fancy.to_front == tuple(range(x.ndim))


def _gathered(x: Tensor, selection: Selection) -> Tensor:
    if not selection.windows:
        fancy = Fancy(selection)
        if _is_plain(x, selection, fancy):
            return _permuted(read(gather_p, x, *fancy.indices()), fancy.to_result)
        if not (_whole_would_cost(x) and is_few(fancy.shape, x.shape)):
            x = x if is_whole(x.shape, selection.basic) else slice_p(x, index=selection.basic)
            part = gather_p(_permuted(x, fancy.to_front), *fancy.indices())
            return _permuted(part, fancy.to_result)
    return read(gather_p, x, *Spelled(x.shape, selection).indices)


def _whole_would_cost(x: Tensor) -> bool:
    """Whether a gradient could go over all of `x` for a read, or the tape would keep it."""
    if mode.capture is not None:
        return True
    base = x._view.base if isinstance(x, views.View) else x
    return x._node is not None and (x._value.size >= QUICK_TO_COPY or id(base._value) in DRAFTS)


def _at_zero(x: np.ndarray, selection: Selection) -> np.ndarray:
    """NumPy's view for some value of the captured integers."""
    x = x[numpy_index(selection.basic)]
    for axis, (positions, step) in selection.windows.items():
        x = x[(slice(None),) * axis + (slice(None, None, step),)]
        x = x[(slice(None),) * axis + (slice(positions.shape[0]),)]
    return x[(*(0 if axis in selection.arrays else slice(None) for axis in range(x.ndim)), ...)]


# An integer gives a view, even one that a capture does not know yet: `x[argmax(y)][0] = 1`.
_AT_CAPTURED_INTEGERS = views.Lens(
    _gathered, lambda whole, new, selection: _updated(whole, selection, new, scatter_p), _at_zero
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


def _updated(x: Tensor, selection: Selection, value: Any, scatter: Primitive) -> Tensor:
    """The new value of `x`, which may have used up the old."""
    index = selection.basic
    if selection.windows:
        return _spelled_out(x, selection, value, scatter)
    if selection.arrays:
        fancy = Fancy(selection)
        is_plain = _is_plain(x, selection, fancy)
        if not is_plain and is_few(fancy.shape, x.shape):
            return _spelled_out(x, selection, value, scatter)
        value = _fitted(value, fancy.shape, x.dtype)
        value = _permuted(value, inverse_permutation(fancy.to_result))
        if is_plain:
            return rewritten(scatter, x, value, *fancy.indices())
        part = scatter(_permuted(slice_p(x, index=index), fancy.to_front), value, *fancy.indices())
        part = _permuted(part, inverse_permutation(fancy.to_front))
    else:
        part = _fitted(value, sliced_shape(index), x.dtype)
        part = read(slice_p, x, index=index) + part if scatter is scatter_add_p else part
    return (
        copy(part) if is_whole(x.shape, index) else rewritten(update_slice_p, x, part, index=index)
    )


def _spelled_out(x: Tensor, selection: Selection, value: Any, scatter: Primitive) -> Tensor:
    spelled = Spelled(x.shape, selection)
    return rewritten(scatter, x, _fitted(value, spelled.shape, x.dtype), *spelled.indices)


def _write(x: Tensor, selection: Selection, value: Any, scatter: Primitive) -> None:
    if mode.capture is not None:
        x, selection = _from_base(x, selection)
    elif isinstance(x, views.View) and can_write_at(x):
        shape = Fancy(selection).shape if selection.arrays else sliced_shape(selection.basic)
        if is_few(shape, x.shape):
            part = Spelled(x.shape, selection).indices if selection.arrays else selection.basic
            write_at(x, part, lambda _, new: _fitted(new, shape, x.dtype), value, scatter)
            return
    write(x, lambda old, new: _updated(old, selection, new, scatter), value)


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
    selection = select(x.shape, index)
    if (
        selection.arrays
        or selection.windows
        or not views.is_view_of(value, x, _SLICE, selection.basic)
    ):
        _write(x, selection, value, scatter_p)


def add_at(x: Tensor, index: Any, value: Any) -> None:
    """`np.add.at(x, index, value)`: repeated indices add up."""
    _write(x, select(x.shape, index), value, scatter_add_p)
