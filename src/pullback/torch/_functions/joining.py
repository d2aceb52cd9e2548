"""New tensors that join, repeat or rearrange others."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import as_ints, normalize_axes
from pullback.ops.creation.filled import iota
from pullback.torch._functions.arguments import named
from pullback.torch._functions.shapes import meshgrid
from pullback.torch._promotion import cast, promote_types
from pullback.torch._spelling import spelling

__all__ = [
    "block_diag", "cartesian_prod", "cat", "clone", "column_stack", "combinations", "concat",
    "concatenate", "constant_pad_nd", "diag", "diag_embed", "diagflat", "dstack", "flip", "fliplr",
    "flipud", "hstack", "repeat_interleave", "roll", "rot90", "row_stack", "stack", "tile", "tril",
    "triu", "vander", "vstack",
]  # fmt: skip


def _alike(tensors: Any) -> list[Tensor]:
    """The tensors in one dtype. All count equally, with or without axes."""
    if isinstance(tensors, Tensor) or not (given := [*map(as_tensor, tensors)]):
        raise TypeError("This takes a list or a tuple of at least one tensor.")
    dtype, *others = {x._value.dtype for x in given}
    for other in others:
        dtype = promote_types(dtype, other)
    return [cast(x, dtype) for x in given] if others else given


def _own(result: Tensor) -> Tensor:
    return ops.copy(result) if hasattr(result, "_view") else result


@spelling
def clone(input: Any, *, memory_format: Any = None) -> Tensor:
    """A copy, which keeps the history."""
    return ops.copy(input)


@spelling
def cat(tensors: Any, dim: int = 0) -> Tensor:
    """The tensors joined along an axis. An empty vector fits any of them."""
    parts = _alike(tensors)
    kept = [x for x in parts if x.ndim != 1 or x.shape[0] != 0]
    if len(kept) > 1:
        return ops.concatenate(kept, dim)
    return ops.copy(ops.concatenate(kept, dim) if kept else parts[0])


concat = concatenate = cat


@spelling
def stack(tensors: Any, dim: int = 0) -> Tensor:
    """The tensors joined along a new axis."""
    return _own(ops.stack(_alike(tensors), dim))


def _stacking(name: str, op: Callable[[Any], Tensor]) -> Callable[..., Any]:
    return named(name, lambda tensors: ops.copy(op(_alike(tensors))))


hstack = _stacking("hstack", ops.hstack)
vstack = row_stack = _stacking("vstack", ops.vstack)
dstack = _stacking("dstack", ops.dstack)
column_stack = _stacking("column_stack", ops.column_stack)


@spelling
def block_diag(*tensors: Any) -> Tensor:
    """A matrix with these blocks on its diagonal."""
    blocks = [ops.atleast_2d(x) for x in _alike(tensors)]
    edges = [*itertools.accumulate((x.shape[1] for x in blocks), initial=0)]
    rows = [ops.pad(x, ((0, 0), (at, edges[-1] - at - x.shape[1]))) for x, at in zip(blocks, edges)]
    return cat(rows)


@spelling
def tile(input: Any, dims: Any) -> Tensor:
    """The whole tensor repeated along each axis."""
    return ops.copy(ops.tile(input, as_ints(dims)))


@spelling
def repeat_interleave(
    input: Any, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each element repeated. Given only the counts, it repeats their positions."""
    if repeats is None:
        input, repeats = iota(input.shape[0], input.dtype), input
    result = ops.copy(ops.repeat(input, repeats, dim))
    if output_size not in (None, result.shape[dim or 0]):
        raise ShapeError(f"output_size is {output_size}, but the result has shape {result.shape}.")
    return result


@spelling
def flip(input: Any, dims: Any) -> Tensor:
    """A copy in reverse order along these axes."""
    return ops.copy(ops.flip(input, as_ints(dims)) if input.ndim else input)


fliplr = named("fliplr", lambda input: flip(input, 1))
flipud = named("flipud", lambda input: flip(input, 0))


@spelling
def roll(input: Any, shifts: Any, dims: Any = None) -> Tensor:
    """A copy shifted in a circle along these axes, or as one row."""
    return ops.copy(ops.roll(input, shifts, (as_ints(dims) or None) if dims is not None else None))


@spelling
def rot90(input: Any, k: int = 1, dims: Any = (0, 1)) -> Tensor:
    """A copy turned `k` times by a right angle."""
    return ops.copy(ops.rot90(input, k, dims))


@spelling
def tril(input: Any, diagonal: int = 0) -> Tensor:
    """A copy with zeros above a diagonal."""
    return ops.tril(input, diagonal)


@spelling
def triu(input: Any, diagonal: int = 0) -> Tensor:
    """A copy with zeros below a diagonal."""
    return ops.triu(input, diagonal)


@spelling
def diag(input: Any, diagonal: int = 0) -> Tensor:
    """A copy of a matrix's diagonal, or the matrix with a vector on that diagonal."""
    return _own(ops.diag(input, diagonal))


@spelling
def diagflat(input: Any, offset: int = 0) -> Tensor:
    """The matrix with the flattened tensor on a diagonal."""
    return ops.diagflat(input, offset)


@spelling
def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices with the last axis of `input` on a diagonal."""
    size = input.shape[-1] + abs(offset)
    result = ops.zeros((*input.shape[:-1], size, size), input.dtype)
    ops.diagonal(result, offset, -2, -1)[...] = input
    return ops.copy(ops.moveaxis(result, (-2, -1), normalize_axes((dim1, dim2), result.ndim)))


@spelling
def cartesian_prod(*tensors: Any) -> Tensor:
    """One row for each choice of an element from every vector."""
    return tensors[0] if len(tensors) == 1 else stack([x.reshape(-1) for x in meshgrid(tensors)], 1)


@spelling
def combinations(input: Any, r: int = 2, with_replacement: bool = False) -> Tensor:
    """One row for each choice of `r` elements of a vector."""
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    rows = np.array([*choose(range(input.shape[0]), r)], np.int64)
    return input[rows.reshape((-1, r) if r else 0)]


@spelling
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Tensor:
    """The matrix of each element's powers."""
    return ops.vander(cast(x, np.dtype(np.int64)) if x.dtype.kind in "biu" else x, N, increasing)


@spelling
def constant_pad_nd(input: Any, pad: Any, value: Any = 0) -> Tensor:
    """A copy with a border, given for the last axis first. A negative width cuts."""
    widths = [(0, 0)] * (input.ndim - len(pad) // 2) + [*zip(pad[::2], pad[1::2], strict=True)][
        ::-1
    ]
    cuts = [
        slice(max(-a, 0), size - max(-b, 0))
        for (a, b), size in zip(widths, input.shape, strict=True)
    ]
    added = [(max(a, 0), max(b, 0)) for a, b in widths]
    return ops.copy(ops.pad(input[tuple(cuts)], added, constant_values=value) if added else input)
