"""Reading and writing at positions that a tensor gives."""

import math
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.index.indexing import add_at
from pullback.torch._functions import shapes
from pullback.torch._functions.arguments import along, is_exact, scaled
from pullback.torch._indexing import located
from pullback.torch._promotion import cast, operand
from pullback.torch._spelling import spelling

__all__ = [
    "argwhere", "diagonal_scatter", "gather", "index_add", "index_copy", "index_fill", "index_put",
    "index_reduce", "index_select", "masked_fill", "masked_scatter", "masked_select", "nonzero",
    "put", "scatter", "scatter_add", "scatter_reduce", "select_scatter", "slice_scatter", "take",
    "take_along_dim", "unravel_index",
]  # fmt: skip

_COMBINED: dict[str, Any] = {"prod": ops.multiply, "amax": ops.maximum, "amin": ops.minimum}


def _like(result: Tensor, input: Tensor) -> Tensor:
    return result if result.ndim == input.ndim else result.reshape(input.shape)


def _places(x: Tensor, axis: int, index: Any) -> tuple[Tensor, ...]:
    index = as_tensor(index)
    if not index.size:  # PyTorch takes an empty index of any shape and dtype
        index = ops.zeros(index.shape if index.ndim == x.ndim else (0,) * x.ndim, np.int64)
    return ops.positions(x, axis, index if index.ndim else index.reshape(1))


@spelling
def gather(input: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Tensor:
    """Elements chosen along one axis: with `dim=1`, `out[i, j] = input[i, index[i, j]]`."""
    x, axis = along(input, dim)
    return _like(x[_places(x, axis, index)], index)


@spelling
def take(input: Any, index: Any) -> Tensor:
    """Elements of the flattened tensor."""
    return ops.copy(ops.take(input, index))


@spelling
def take_along_dim(input: Any, indices: Any, dim: int | None = None) -> Tensor:
    """`gather`, with broadcasting; without `dim`, from the flattened tensor."""
    return (
        take(input, indices.reshape(-1))
        if dim is None
        else ops.take_along_axis(input, indices, dim)
    )


@spelling
def index_select(input: Any, dim: int, index: Any) -> Tensor:
    """The slices at these indices of an axis."""
    x, axis = along(input, dim)
    return _like(x[*(slice(None),) * axis, index.reshape(-1)], input)


@spelling
def masked_select(input: Any, mask: Any) -> Tensor:
    """The elements where the mask is true, in one row. It does not compile."""
    x, mask = ops.broadcast_arrays(input, _mask(mask))
    return x[mask]


def _mask(mask: Any) -> Tensor:
    if (mask := as_tensor(mask)).dtype != np.bool_:
        raise TypeError(f"A mask holds booleans, not {mask.dtype}. Call .bool() on it.")
    return mask


@spelling
def masked_fill(input: Any, mask: Any, value: Any) -> Tensor:
    """A copy with `value` where the mask is true."""
    return ops.where(_mask(mask), cast(operand(value), input.dtype), input)


@spelling
def masked_scatter(input: Any, mask: Any, source: Any) -> Tensor:
    """A copy with the elements of `source`, in turn, where the mask is true."""
    x, mask = ops.broadcast_arrays(input, _mask(mask))
    turns = ops.where(mask, ops.cumsum(mask).reshape(mask.shape), 0)
    supply = ops.concatenate([ops.zeros(1, x.dtype), cast(source, x.dtype).reshape(-1)])
    return ops.where(mask, ops.take(supply, turns), x)


@spelling
def nonzero(input: Any, *, as_tuple: bool = False) -> Any:
    """A row of indices for each element that is not zero, or a vector for each axis."""
    return ops.nonzero(ops.atleast_1d(input)) if as_tuple else ops.argwhere(input)


@spelling
def argwhere(input: Any) -> Tensor:
    """A row of indices for each element that is not zero."""
    return ops.argwhere(input)


@spelling
def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    """Positions in a flattened tensor as one index for each axis."""
    sizes = (shape,) if isinstance(shape, int) else tuple(shape)
    flat = cast(indices, np.dtype(np.int64))
    return tuple(flat // math.prod(sizes[i + 1 :]) % size for i, size in enumerate(sizes))


def _written(
    x: Tensor, places: Any, values: Any, how: str | None, include_self: bool = True
) -> Tensor:
    """A copy of `x` with the values written to `x[places]`, or combined with what is there."""
    result = ops.copy(x)
    if how is None:
        result[places] = values
        return result
    if how not in ("sum", "mean", *_COMBINED):
        raise ValueError(f"reduce is 'sum', 'prod', 'mean', 'amax' or 'amin', not {how!r}.")
    if not include_self:
        result[places] = _neutral(how, x.dtype)
    if how in _COMBINED:
        _COMBINED[how].at(result, places, values)
        return result
    add_at(result, places, values)
    if how == "sum":
        return result
    counts = ops.full(x.shape, int(include_self), np.int64)
    add_at(counts, places, 1)
    counts = ops.maximum(counts, 1)
    return cast(result // counts, x.dtype) if is_exact(x) else result / cast(counts, x.dtype)


def _neutral(how: str, dtype: np.dtype) -> Any:
    if how not in ("amax", "amin"):
        return int(how == "prod")
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if how == "amax" else np.iinfo(dtype).max
    return how == "amin" if dtype.kind == "b" else -np.inf if how == "amax" else np.inf


def _scattered(input: Any, dim: int, index: Any, src: Any, *how: Any) -> Tensor:
    x, axis = along(input, dim)
    places, values = _places(x, axis, index), cast(operand(src), x.dtype)
    if not places[axis].size:
        return ops.copy(input)
    if values.ndim:
        values = values[tuple(map(slice, places[axis].shape))]
        if values.shape != places[axis].shape:
            raise ShapeError(f"A source of shape {src.shape} is too small for {index.shape}.")
    return _like(_written(x, places, values, *how), input)


@spelling
def scatter(
    input: Any,
    dim: int,
    index: Any,
    src: Any = None,
    *,
    value: Any = None,
    reduce: str | None = None,
) -> Tensor:
    """The reverse of `gather`: a copy in which, with `dim=1`, `out[i, index[i, j]] = src[i, j]`."""
    if reduce not in (None, "add", "multiply"):
        raise ValueError(f"reduce is 'add' or 'multiply', not {reduce!r}.")
    how = reduce and ("sum" if reduce == "add" else "prod")
    return _scattered(input, dim, index, value if src is None else src, how)


@spelling
def scatter_add(input: Any, dim: int, index: Any, src: Any) -> Tensor:
    """`scatter`, which adds."""
    return _scattered(input, dim, index, src, "sum")


@spelling
def scatter_reduce(
    input: Any, dim: int, index: Any, src: Any, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter`, which combines by "sum", "prod", "mean", "amax" or "amin"."""
    return _scattered(input, dim, index, src, reduce, include_self)


def _indexed(input: Any, dim: int, index: Any, source: Any, *how: Any) -> Tensor:
    x, axis = along(input, dim)
    index, values = index.reshape(-1), cast(operand(source), x.dtype)
    wanted = (*x.shape[:axis], index.shape[0], *x.shape[axis + 1 :])
    if values.ndim and values.shape != wanted:
        raise ShapeError(f"The source must have shape {wanted} here, not {values.shape}.")
    return _like(_written(x, (*(slice(None),) * axis, index), values, *how), input)


@spelling
def index_add(input: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Tensor:
    """A copy with the slices of `source` added at these indices of an axis."""
    return _indexed(input, dim, index, scaled(source, alpha), "sum")


@spelling
def index_copy(input: Any, dim: int, index: Any, source: Any) -> Tensor:
    """A copy with the slices of `source` at these indices of an axis."""
    return _indexed(input, dim, index, source, None)


@spelling
def index_fill(input: Any, dim: int, index: Any, value: Any) -> Tensor:
    """A copy with one value at these indices of an axis."""
    return _indexed(input, dim, index, value, None)


@spelling
def index_reduce(
    input: Any, dim: int, index: Any, source: Any, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`index_add`, which combines by "prod", "mean", "amax" or "amin"."""
    return _indexed(input, dim, index, source, reduce, include_self)


@spelling
def index_put(input: Any, indices: Any, values: Any, accumulate: bool = False) -> Tensor:
    """A copy after `out[indices] = values`. With `accumulate` they are added."""
    result = ops.copy(input)
    part, index = located(result, tuple(slice(None) if x is None else x for x in indices))
    (add_at if accumulate else ops.assign)(part, index, values)
    return result


@spelling
def put(input: Any, index: Any, source: Any, accumulate: bool = False) -> Tensor:
    """A copy with `source` at positions of the flattened tensor."""
    flat = index_put(input.reshape(-1), (index.reshape(-1),), source.reshape(-1), accumulate)
    return flat.reshape(input.shape)


def _replaced(input: Any, src: Any, part_of: Any, *where: Any) -> Tensor:
    result = ops.copy(input)
    if (part := part_of(result, *where)).shape != src.shape:
        raise ShapeError(f"The source must have shape {part.shape} here, not {src.shape}.")
    part[...] = src
    return result


@spelling
def select_scatter(input: Any, src: Any, dim: int, index: int) -> Tensor:
    """A copy with `src` in place of what `select` gives."""
    return _replaced(input, src, shapes.select, dim, index)


@spelling
def slice_scatter(
    input: Any, src: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    """A copy with `src` in place of a slice of an axis."""
    index = (*(slice(None),) * along(input, dim)[1], slice(start, end, step))
    return _replaced(input, src, ops.getitem, index)


@spelling
def diagonal_scatter(input: Any, src: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` in place of what `diagonal` gives."""
    return _replaced(input, src, ops.diagonal, offset, dim1, dim2)
