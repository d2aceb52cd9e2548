"""Reshaping, transposing, broadcasting and joining."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.ir import Shape, Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.views import Lens, view
from pullback.ops.axes import (
    Axes,
    ShapeLike,
    as_ints,
    broadcast_shapes,
    has_negative,
    inverse_permutation,
    normalize_axes,
    normalize_axis,
)
from pullback.ops.registry import public
from pullback.ops.rules import linear

__all__ = [
    "broadcast_to", "expand_dims", "moveaxis", "ravel", "reshape", "squeeze", "swapaxes",
    "transpose",
]  # fmt: skip

reshape_p: Primitive = linear(
    "reshape",
    lambda x, shape: x.reshape(shape),
    spec=lambda x, shape: Spec(shape, x.dtype),
    transpose=lambda g, x, shape: reshape_p.on(g, shape=x.shape),
    batch=lambda args, _, shape: reshape_p(args[0], shape=(args[0].shape[0], *shape)),
    lowering="reshape",
    view=True,
    cost=0,
    additive="together",
    identity=True,
)
transpose_p: Primitive = linear(
    "transpose",
    lambda x, axes: x.transpose(axes),
    spec=lambda x, axes: Spec(tuple(x.shape[axis] for axis in axes), x.dtype),
    transpose=lambda g, x, axes: transpose_p.on(g, axes=inverse_permutation(axes)),
    batch=lambda args, _, axes: transpose_p(args[0], axes=(0, *(axis + 1 for axis in axes))),
    lowering="transpose",
    view=True,
    cost=1,
    additive="together",
)


def _batch_broadcast(args: Any, _: Any, shape: Shape) -> Tensor:
    (x,) = args
    x = reshape_p(x, shape=(x.shape[0], *(1,) * (len(shape) + 1 - x.ndim), *x.shape[1:]))
    return broadcast_p(x, shape=(x.shape[0], *shape))


def _broadcast(x: Any, shape: Shape) -> np.ndarray:
    # Filling a small array is quicker than NumPy's own broadcast_to.
    if math.prod(shape) > 1024:
        return np.broadcast_to(x, shape)
    out = np.empty(shape, x.dtype)
    out[...] = x
    return out


broadcast_p: Primitive = linear(
    "broadcast",
    _broadcast,
    spec=lambda x, shape: Spec(shape, x.dtype),
    transpose=lambda g, x, shape: g,  # the engine undoes broadcasting
    batch=_batch_broadcast,
    lowering="broadcast",
    view=True,
    cost=0,
    identity=True,
)

_RESHAPE = Lens(
    lambda x, shape: reshape_p(x, shape=shape),
    lambda whole, new, _: reshape_p(new, shape=whole.shape),
    np.reshape,
    is_exact=True,
)
_TRANSPOSE = Lens(
    lambda x, axes: transpose_p(x, axes=axes),
    lambda _, new, axes: transpose_p(new, axes=inverse_permutation(axes)),
    np.transpose,
    is_exact=True,
)


@public
def reshape(x: Any, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Tensor:
    """A view of the same elements in another shape. One size may be -1."""
    x, sizes = as_tensor(x), as_ints(shape)
    if order == "F":
        return transpose(reshape(transpose(x), sizes[::-1], copy=copy))
    if order != "C":
        raise ValueError(f"A tensor has no memory layout, so order is 'C' or 'F', not {order!r}.")
    known = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known > 0:
        sizes = tuple([x.size // known if size == -1 else size for size in sizes])
    if math.prod(sizes) != x.size or has_negative(sizes):
        raise ShapeError(
            f"reshape cannot turn {x.shape}, with {x.size} elements, into {as_ints(shape)}."
        )
    return reshape_p(x, shape=sizes) if copy else view(x, _RESHAPE, sizes)


@public
def ravel(a: Any, order: str = "C") -> Tensor:
    """The elements in one row."""
    return reshape(a, -1, order)


@public
def expand_dims(x: Any, /, axis: int | Sequence[int] = 0) -> Tensor:
    """A view with new axes of size 1 at these positions."""
    x = as_tensor(x)
    ndim = x.ndim + len(as_ints(axis))
    new, sizes = normalize_axes(axis, ndim), iter(x.shape)
    return reshape(x, [1 if i in new else next(sizes) for i in range(ndim)])


@public
def squeeze(x: Any, /, axis: Axes = None) -> Tensor:
    """A view without these axes of size 1, or without all of them."""
    x = as_tensor(x)
    axes = normalize_axes(axis, x.ndim)
    if axis is not None and any(x.shape[i] != 1 for i in axes):
        raise ShapeError(f"squeeze cannot drop axis {axis} of {x.shape}: its size is not 1.")
    return reshape(x, [size for i, size in enumerate(x.shape) if size != 1 or i not in axes])


@public
def transpose(a: Any, axes: Sequence[int] | None = None) -> Tensor:
    """A view with the axes in this order; by default reversed."""
    a = as_tensor(a)
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axes(axes, a.ndim)
    if len(order) != a.ndim:
        raise ShapeError(
            f"transpose needs an order for all {a.ndim} axes of {a.shape}, not {axes}. "
            "To exchange two axes, as PyTorch's transpose does, write swapaxes."
        )
    return view(a, _TRANSPOSE, order)


@public
def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    """A view with two axes exchanged."""
    a = as_tensor(a)
    order, i, j = list(range(a.ndim)), normalize_axis(axis1, a.ndim), normalize_axis(axis2, a.ndim)
    order[i], order[j] = j, i
    return transpose(a, order)


@public
def moveaxis(x: Any, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """A view with some axes moved, and the others in their old order."""
    x = as_tensor(x)
    sources, targets = normalize_axes(source, x.ndim), normalize_axes(destination, x.ndim)
    if len(sources) != len(targets):
        raise ValueError(f"moveaxis got {len(sources)} sources and {len(targets)} destinations.")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for target, axis in sorted(zip(targets, sources)):
        order.insert(target, axis)
    return transpose(x, order)


@public
def broadcast_to(x: Any, /, shape: ShapeLike) -> Tensor:
    """`x` repeated to this shape, by NumPy's broadcasting rules."""
    x, sizes = as_tensor(x), as_ints(shape)
    if broadcast_shapes(x.shape, sizes, name="broadcast_to") != sizes or has_negative(sizes):
        raise ShapeError(f"broadcast_to cannot stretch {x.shape} to {sizes}.")
    return broadcast_p(x, shape=sizes)


def with_batch_axis(args: Sequence[Any], batched: Sequence[bool]) -> list[Tensor]:
    """For a batching rule: all operands with the batch on axis 0, repeated where they had none."""
    size = next(x.shape[0] for x, flag in zip(args, batched) if flag)
    return [x if flag else broadcast_to(x, (size, *x.shape)) for x, flag in zip(args, batched)]
