"""Reads and writes that cost what they touch, and not the size of the array (see `core.drafts`)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.drafts import DRAFTS, Draft, is_small, release
from pullback.core.halves import is_crowded, is_half, kind_of
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tape import Node
from pullback.core.tensor import Tensor, value_of, wrap
from pullback.core.views import View
from pullback.ops.index.gathers import check_index_p, flat_positions, gather_p, scatter_add_p
from pullback.ops.shape.slices import numpy_index, update_slice_p

QUICK_TO_COPY = 1 << 15  # elements; going over fewer takes less time than avoiding it


def read(primitive: Primitive, x: Tensor, *indices: Tensor, **params: Any) -> Tensor:
    """A slice or a gather of `x`, after which `x` can still be written in place."""
    part = primitive.apply((x, *indices), params)
    if DRAFTS and id(whole := (x._view.base if isinstance(x, View) else x)._value) in DRAFTS:
        release(part, whole)
        if primitive is gather_p and part._node is not None:
            part._node.keep_shapes_only()
    return part


def rewritten(
    primitive: Primitive, x: Tensor, part: Tensor, *indices: Tensor, **params: Any
) -> Tensor:
    """An `update_slice` or a scatter that may use up the value of `x`. Rebind `x` at once."""
    operands = (part, *indices)
    if mode.capture is not None or mode.observer is not None or not _suits(x, operands):
        return primitive.apply((x, *operands), params)
    arrays, parents = [value_of(y) for y in operands], [y._node for y in (x, *operands)]
    where = place(primitive, value_of(x), arrays[1:], params)  # this may raise, so it comes first
    if (draft := DRAFTS.get(id(x._value))) is None:
        out = _new_draft(x._value)
        overwrite(primitive, out, where, arrays[0])
    else:
        with draft.lock:
            out = x._value if draft.belongs_to(x) else _new_draft(x._value)
            overwrite(primitive, out, where, arrays[0])
    if not (mode.grad and any(parents) and kind_of(out.dtype) in "fc"):
        return wrap(out)
    node = Node(primitive, params, [out, *arrays], out, parents)
    node.keep_shapes_only()
    return wrap(out, node)


def _suits(x: Tensor, operands: Sequence[Tensor]) -> bool:
    """Whether the write is small, and to a handle that does nothing else with its old value."""
    return (
        type(x)._rebind is Tensor._rebind
        and not isinstance(x, View)
        and all([type(y._value) is np.ndarray for y in (x, *operands)])
        and is_small(operands[0]._value.size, x._value.size)
    )


def _new_draft(array: np.ndarray) -> np.ndarray:
    copy = np.array(array, order="C")
    Draft(copy)
    return copy


def place(primitive: Primitive, x: np.ndarray, indices: Sequence[Any], params: Any) -> Any:
    """Where a write goes: NumPy's index for a slice, or a scatter's positions in the flat `x`."""
    if primitive is update_slice_p:
        return numpy_index(params["index"])
    return flat_positions(x, indices)


def overwrite(primitive: Primitive, x: np.ndarray, where: Any, part: Any) -> None:
    """Makes a write at its `place`, in an array in C order."""
    if primitive is update_slice_p:
        x[where] = part
    elif primitive is scatter_add_p and (
        is_half(x.dtype) or is_crowded(x.dtype, part.size, x.size)
    ):
        # Each total is rounded once.
        touched, which = np.unique(where, return_inverse=True)
        x.put(touched, scatter_add_p.evaluate(x.take(touched), part.ravel(), which))
    elif primitive is scatter_add_p:
        np.add.at(x.reshape(-1), where, part.ravel())
    else:
        x.put(where, part.ravel())


def locate(
    whole: np.ndarray, view: np.ndarray, indices: Sequence[np.ndarray] = ()
) -> list[np.ndarray]:
    """Where `view[indices]` lies in `whole`, as an index array for each axis.

    `whole` has one byte for each element, in C order. Only the addresses are read.
    """
    at = view.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
    for axis, (size, stride) in enumerate(zip(view.shape, view.strides)):
        if axis < len(indices):
            at = at + stride * check_index_p.evaluate(indices[axis], size=size, wrap=True)
        else:
            at = np.add.outer(at, stride * np.arange(size))
    return [np.array(index) for index in np.unravel_index(at, whole.shape)]
