"""Choosing and putting elements: by indices, masks, diagonals and triangles."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.core.views import Lens, view
from pullback.ops.axes import normalize_axes
from pullback.ops.creation.filled import iota, zeros, zeros_like
from pullback.ops.creation.grids import diag_indices, meshgrid, tri
from pullback.ops.dtypes import result_type
from pullback.ops.elementwise import arithmetic
from pullback.ops.elementwise.identity import array, asarray, copy
from pullback.ops.index.gathers import check_index_p
from pullback.ops.index.repeating import resize
from pullback.ops.index.sorting import flatnonzero
from pullback.ops.index.taking import index_along, positions_by_mode, take, take_along_axis
from pullback.ops.operands import known, promoted
from pullback.ops.registry import public
from pullback.ops.shape.arranging import broadcast_arrays, with_axis
from pullback.ops.shape.joining import concatenate, stack
from pullback.ops.shape.reshaping import broadcast_to, moveaxis, ravel, reshape, reshape_p
from pullback.ops.shape.slices import along, embed_p, slice_p, stretch

__all__ = [
    "choose", "compress", "copyto", "delete", "diag", "diagflat", "diagonal", "extract",
    "fill_diagonal", "insert", "ix_", "piecewise", "put", "put_along_axis", "putmask", "select",
     "tril", "triu",
]  # fmt: skip


def _target(x: Any, name: str) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(
            f"{name} writes into a tensor, not into a {type(x).__name__}. Make the array with "
            "np.zeros(shape, like=x) or pb.zeros(shape)."
        )
    return x


def _put_flat(x: Tensor, index: Any, values: Any) -> None:
    flat = reshape(x, -1, copy=True)
    flat[index] = values
    x[...] = flat.reshape(x.shape)


@public
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    """Writes the elements that `take_along_axis` would read."""
    x = _target(arr, "put_along_axis")
    if axis is None:
        _put_flat(x, indices, values)
    else:
        x[index_along(x, indices, with_axis(x, axis)[1])] = values


@public
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    """Writes values, repeated as needed, at these positions of the flattened array."""
    index = positions_by_mode(ind, _target(a, "put").size, mode)
    if as_tensor(v).size:
        _put_flat(a, index, resize(v, index.shape))


@public
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    """Writes `src`, broadcast, into `dst` where the mask holds."""
    dst = _target(dst, "copyto")
    dtype = result_type(dst, src) if isinstance(src, int | float) else as_tensor(src).dtype
    if not np.can_cast(dtype, dst.dtype, casting):
        raise TypeError(f"{dtype} cannot be written into {dst.dtype} with casting={casting!r}.")
    dst[...] = src if where is True else arithmetic.where(where, src, dst)


@public
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    """Writes values, repeated to the size of `a`, where the mask holds."""
    shape = _target(a, "putmask").shape
    if (values := asarray(values)).size:  # `resize` would make zeros of no values
        a[...] = arithmetic.where(reshape(mask, shape), resize(values, shape), a)


@public
def fill_diagonal(a: Any, val: Any) -> None:
    """Writes the main diagonal."""
    a = _target(a, "fill_diagonal")
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ShapeError(f"An array of shape {a.shape} has no main diagonal.")
    if (val := asarray(val)).size:
        a[diag_indices(min(a.shape), a.ndim)] = resize(val, min(a.shape))


@public
def compress(condition: Any, a: Any, axis: int | None = None) -> Tensor:
    """The elements or slices along an axis for which a vector of conditions holds."""
    if (mask := known(condition, "compress")).ndim != 1:
        raise ShapeError(f"compress needs a vector of conditions, not shape {mask.shape}.")
    return take(a, constant(np.flatnonzero(mask)), axis)


@public
def extract(condition: Any, arr: Any) -> Tensor:
    """The elements for which the condition holds, in one row."""
    return compress(known(condition, "extract").ravel(), arr)


@public
def delete(arr: Any, obj: Any, axis: int | None = None) -> Tensor:
    """The array without the elements or slices at these positions."""
    x, axis = with_axis(arr, axis)
    dropped = known(obj, "delete") if isinstance(obj, Tensor) else obj
    return take(x, constant(np.delete(np.arange(x.shape[axis]), dropped)), axis)


@public
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Tensor:
    """The array with values put in before these positions."""
    x, axis = with_axis(arr, axis)
    length, new = x.shape[axis], array(values, x.dtype, ndmin=x.ndim)
    places = np.arange(*obj.indices(length)) if isinstance(obj, slice) else known(obj, "insert")
    new = moveaxis(new, 0, axis) if places.ndim == 0 else new
    count = new.shape[axis] if places.size == 1 else places.size
    new = broadcast_to(new, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    order = np.insert(np.arange(length), places.ravel().tolist(), length + np.arange(count))
    return take(concatenate([x, new], axis), constant(order), axis)


@public
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    """For each element, the choice of the first condition that holds."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"select got {len(condlist)} conditions and {len(choicelist)} choices.")
    choices = [x if isinstance(x, int | float | complex) else as_tensor(x) for x in choicelist]
    result = as_tensor(default, result_type(*choices, default))
    for condition, choice in reversed(list(zip(condlist, choices))):
        result = arithmetic.where(condition, choice, result)
    return result


@public
def piecewise(
    x: Any, condlist: Any, funclist: Sequence[Callable[..., Any] | Any], *args: Any, **kw: Any
) -> Tensor:
    """Applies each elementwise function where its condition holds. One more is the default."""
    x = as_tensor(x)
    conditions = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError(f"piecewise got {len(conditions)} conditions and {len(funclist)} pieces.")
    with np.errstate(all="ignore"):
        pieces = [as_tensor(f(x, *args, **kw) if callable(f) else f, x.dtype) for f in funclist]
    default = pieces.pop() if len(pieces) > len(conditions) else zeros_like(x)
    return broadcast_to(select(conditions[::-1], pieces[::-1], default), x.shape)


@public
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Tensor:
    """For each element, the choice that `a` numbers."""
    index, *options = broadcast_arrays(a, *promoted(choices))
    index = positions_by_mode(index, len(options), mode)
    index = check_index_p(index, size=len(options), wrap=False)
    return take_along_axis(stack(options), index[None], 0)[0].copy()


def _diagonal_range(rows: int, columns: int, offset: int) -> range:
    """Where a diagonal lies in the flattened matrix."""
    count = min(rows + min(offset, 0), columns - max(offset, 0))
    start = offset if offset >= 0 else -offset * columns
    return (
        stretch(start, start + (count - 1) * (columns + 1) + 1, columns + 1)
        if count > 0
        else range(0)
    )


def _read_diagonal(a: Tensor, place: tuple[int, ...]) -> Tensor:
    offset, *axes = place
    moved = moveaxis(a, normalize_axes(tuple(axes), a.ndim), (-2, -1))
    *lead, rows, columns = moved.shape
    flat = reshape_p(moved, shape=(*lead, rows * columns))
    return slice_p(flat, index=along(flat.shape, len(lead), _diagonal_range(rows, columns, offset)))


def _write_diagonal(a: Tensor, new: Tensor, place: tuple[int, ...]) -> Tensor:
    positions = _read_diagonal(reshape_p(iota(a.size), shape=a.shape), place)
    result = copy(a)
    _put_flat(result, positions, new)
    return result


def _refuse_write(*_: Any) -> Tensor:
    raise ValueError(
        "diag(a) is a read-only view, as in NumPy. Write to its .copy(), or to a.diagonal() to "
        "change a itself."
    )


_DIAGONAL = Lens(_read_diagonal, _write_diagonal, lambda a, place: a.diagonal(*place))
_READ_ONLY_DIAGONAL = _DIAGONAL._replace(put=_refuse_write)


@public
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A view of a diagonal of two axes, as the last axis of the result."""
    return view(as_tensor(a), _DIAGONAL, (offset, axis1, axis2))


@public
def diagflat(v: Any, k: int = 0) -> Tensor:
    """The square matrix with the flattened `v` on diagonal `k`."""
    v = ravel(v)
    size = v.shape[0] + abs(k)
    flat = embed_p(v, index=(_diagonal_range(size, size, k),), shape=(size * size,))
    return reshape_p(flat, shape=(size, size))


@public
def diag(v: Any, k: int = 0) -> Tensor:
    """Diagonal `k` of a matrix, or the matrix with a vector on that diagonal."""
    v = as_tensor(v)
    if v.ndim not in (1, 2):
        raise ShapeError(f"diag needs a vector or a matrix, not shape {v.shape}.")
    return diagflat(v, k) if v.ndim == 1 else view(v, _READ_ONLY_DIAGONAL, (k, 0, 1))


@public
def tril(m: Any, k: int = 0) -> Tensor:
    """The last two axes with zeros above diagonal `k`."""
    m = as_tensor(m)
    return arithmetic.where(tri(*m.shape[-2:], k=k, dtype=bool), m, False)


@public
def triu(m: Any, k: int = 0) -> Tensor:
    """The last two axes with zeros below diagonal `k`."""
    m = as_tensor(m)
    return arithmetic.where(tri(*m.shape[-2:], k=k - 1, dtype=bool), False, m)


@public
def ix_(*args: Any) -> tuple[Tensor, ...]:
    """The index that selects the cross product of these positions or masks."""
    parts = [as_tensor(x) if np.size(x) else zeros(0, np.int64) for x in args]
    if any(x.ndim != 1 for x in parts):
        raise ValueError("ix_ takes vectors.")
    parts = [flatnonzero(x) if x.dtype == np.bool_ else x for x in parts]
    return meshgrid(*parts, sparse=True, indexing="ij")
