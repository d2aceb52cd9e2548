"""Ops that keep the numbers: conversions, copies, casts and `stop_gradient`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core import tree
from pullback.core.halves import converted, kind_of
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.dtypes import check_device
from pullback.ops.elementwise.family import Elementwise
from pullback.ops.registry import public
from pullback.ops.rules import zeros_of
from pullback.ops.shape.reshaping import with_batch_axis

__all__ = ["array", "asarray", "astype", "copy", "from_dlpack", "stop_gradient"]

stop_gradient_p = Elementwise("stop_gradient", lambda x: x, cost=1, can_raise=False, identity=True)
copy_p = Elementwise(
    "copy", lambda x: x, (lambda x, out: 1,), linear=True, cost=1, can_raise=False, identity=True
)

# Zeros with the history of `x`, which is known to be zero or is wanted only for its derivatives.
vanishing_p = Elementwise(
    "vanishing", np.zeros_like, (lambda x, out: 1,), decompose=zeros_of, cost=1, can_raise=False
)

# The value of `new` with the history of `old`: what a write through `.data` leaves.
overwrite_p: Primitive = Elementwise(
    "overwrite",
    lambda old, new: new,
    (lambda old, new, out: 1, None),
    batch=lambda args, batched: overwrite_p(*with_batch_axis(args, batched)),
    linear=True,
    cost=1,
    can_raise=False,
)


def _cast(x: Any, dtype: np.dtype) -> Any:
    x = np.asarray(x)
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        return x.real.astype(dtype)
    return converted(x, dtype)


cast_p = Elementwise(
    "cast",
    _cast,
    (lambda x, out, dtype: 1,),
    linear=True,
    lowering="elementwise",
    cost=1,
    can_raise=False,
    identity=True,
)


def as_array(tensor: Tensor) -> Tensor:
    """Marks a new tensor as an array, so that `+=` changes it in place even when it is 0-d."""
    tensor._is_array = True
    return tensor


@public
def asarray(
    obj: Any,
    dtype: DTypeLike | None = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Tensor:
    """A tensor from numbers, an array, or nested lists that may hold tensors. History is kept."""
    check_device(device)
    tensor = as_tensor(obj, dtype)
    if tensor is obj:
        return as_array(copy_p(tensor)) if copy else tensor
    if copy is False:
        raise ValueError("copy=False cannot be met: a tensor owns a copy of its numbers.")
    return as_array(tensor)


@public
def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    like: Any = None,
) -> Tensor:
    """Like `asarray`, but always a new tensor, with at least `ndmin` axes."""
    tensor = asarray(object, dtype, copy=copy)
    if tensor.ndim < ndmin:
        return tensor.reshape((1,) * (ndmin - tensor.ndim) + tensor.shape)
    return tensor


@public
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor with a copy of the numbers of any CPU array that speaks DLPack."""
    return asarray(x if isinstance(x, Tensor) else np.from_dlpack(x), device=device, copy=copy)


@public
def copy(a: Any) -> Tensor:
    """A tensor with the same value and history that later writes to `a` do not reach."""
    return as_array(copy_p(as_tensor(a)))


@public
def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: Any = None) -> Tensor:
    """`x` in another dtype. Gradients pass between floating and complex dtypes."""
    check_device(device)
    x, dtype = as_tensor(x), np.dtype(dtype)
    if kind_of(dtype) not in "biufc":
        raise TypeError(f"A tensor holds numbers, not {dtype}.")
    if x.dtype == dtype:
        return copy_p(x) if copy else x
    return cast_p(x, dtype=dtype)


@public
def stop_gradient(x: Any) -> Any:
    """The same value as a constant: no derivative passes through it. `x` may be a tree."""
    if isinstance(x, Tensor):
        return stop_gradient_p(x)
    return tree.tree_map(lambda leaf: stop_gradient_p(as_tensor(leaf)), x)
