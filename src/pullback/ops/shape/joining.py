"""Joining arrays."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.errors import ShapeError
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.axes import (
    normalize_axis,
)
from pullback.ops.operands import promoted
from pullback.ops.registry import public
from pullback.ops.rules import or_zeros
from pullback.ops.shape.arranging import _with_new_axes, atleast_1d, atleast_2d, atleast_3d
from pullback.ops.shape.reshaping import ravel, reshape_p, with_batch_axis
from pullback.ops.shape.slices import along, slice_p, stretch

__all__ = ["append", "column_stack", "concatenate", "dstack", "hstack", "stack", "vstack"]


def _concatenate_spec(*parts: Any, axis: int) -> Spec:
    first = parts[0].shape
    for part in parts:
        rest = (len(part.shape), part.shape[:axis], part.shape[axis + 1 :])
        if rest != (len(first), first[:axis], first[axis + 1 :]):
            raise ShapeError(f"concatenate cannot join {first} and {part.shape} on axis {axis}.")
    size = sum(part.shape[axis] for part in parts)
    return Spec((*first[:axis], size, *first[axis + 1 :]), parts[0].dtype)


def _concatenate_vjp(g: Any, out: Any, args: Any, needs: Any, axis: int) -> list[Any]:
    edges = itertools.pairwise(itertools.accumulate((x.shape[axis] for x in args), initial=0))
    return [
        slice_p.on(g, index=along(g.shape, axis, stretch(*edge))) if needed else None
        for edge, needed in zip(edges, needs)
    ]


concatenate_p: Primitive = Primitive(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    spec=_concatenate_spec,
    vjp=_concatenate_vjp,
    jvp=lambda tangents, out, args, axis: concatenate_p.on(
        *map(or_zeros, tangents, args), axis=axis
    ),
    batch=lambda args, batched, axis: concatenate_p(*with_batch_axis(args, batched), axis=axis + 1),
    linear=True,
    lowering="concatenate",
    cost=1,
    can_raise=False,
    additive="together",
)


@public
def concatenate(arrays: Any, /, axis: int | None = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins arrays along an existing axis. With `axis=None` they are flattened first."""
    parts = promoted(arrays, dtype)
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
    return concatenate_p(*parts, axis=normalize_axis(axis, parts[0].ndim))


@public
def stack(arrays: Any, /, axis: int = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins arrays of one shape along a new axis."""
    parts = promoted(arrays, dtype)
    shape = parts[0].shape
    for part in parts:
        if part.shape != shape:
            raise ShapeError(f"stack needs equal shapes, but got {shape} and {part.shape}.")
    axis = normalize_axis(axis, len(shape) + 1)
    shape = (*shape[:axis], 1, *shape[axis:])
    return concatenate_p(*[reshape_p(part, shape=shape) for part in parts], axis=axis)


@public
def hstack(tup: Any, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins arrays side by side."""
    parts = [atleast_1d(x) for x in tup]
    return concatenate(parts, 0 if parts and parts[0].ndim == 1 else 1, dtype=dtype)


@public
def vstack(tup: Any, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins arrays one below the other. A vector is a row."""
    return concatenate([atleast_2d(x) for x in tup], 0, dtype=dtype)


@public
def dstack(tup: Any) -> Tensor:
    """Joins arrays along the third axis."""
    return concatenate([atleast_3d(x) for x in tup], 2)


@public
def column_stack(tup: Any) -> Tensor:
    """Joins arrays side by side. A vector is a column."""
    return concatenate([_with_new_axes([x], [(0, 1), (1,)]) for x in tup], 1)


@public
def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    """`arr` followed by `values`. With no axis both are flattened."""
    return concatenate([arr, values], axis)
