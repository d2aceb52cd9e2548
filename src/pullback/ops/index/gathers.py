"""The primitives behind indexing by integer arrays.

Each takes one index array for each of the leading axes of `x`, all of one shape. What they select
has that shape, followed by the remaining axes of `x`. An index out of range is an `IndexError`.
With `in_range=True` the library vouches for its own indices, and native code does not check them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.drafts import is_small
from pullback.core.halves import in_single, is_crowded
from pullback.core.ir import Shape, Spec
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import iota, zeros
from pullback.ops.elementwise.family import Elementwise, chain
from pullback.ops.rules import or_zeros, same_spec
from pullback.ops.shape.reshaping import broadcast_to, with_batch_axis


def _check_index(index: Any, *bound: Any, size: Any, wrap: bool) -> Any:
    size = int(*bound) if bound else size
    outside = (index < (-size if wrap else 0)) | (index >= size)
    if np.any(outside):
        raise IndexError(
            f"index {np.asarray(index)[outside].flat[0]} is out of bounds for size {size}"
        )
    return np.where(index < 0, np.add(index, size, dtype=np.int64), index).astype(np.int64)


# An index as int64 in [0, size), or an IndexError. With `wrap`, negative ones count from the end.
# A size that is known only at run time is a second operand instead.
check_index_p = Elementwise(
    "check_index",
    _check_index,
    spec=lambda index, *bound, size, wrap: Spec(index.shape, np.dtype(np.int64)),
    lowering="check_index",
    cost=1,
)


def _batch_indices(indices: list[Tensor]) -> list[Tensor]:
    """The indices, after one that selects each example's own row."""
    shape = indices[0].shape
    rows = iota(shape[0]).reshape(shape[0], *(1,) * (len(shape) - 1))
    return [broadcast_to(rows, shape), *indices]


def _batch_gather(args: Any, batched: Any, **_: Any) -> Tensor:
    x, *indices = with_batch_axis(args, batched)
    return gather_p(x, *_batch_indices(indices)) if batched[0] else gather_p(args[0], *indices)


gather_p: Primitive = Primitive(
    "gather",
    lambda x, *indices, **_: x[indices],
    spec=lambda x, *indices, **_: Spec((*indices[0].shape, *x.shape[len(indices) :]), x.dtype),
    vjp=lambda g, out, args, needs: (scatter_add_p(zeros(args[0].shape, g.dtype), g, *args[1:]),),
    jvp=lambda tangents, out, args: gather_p.on(tangents[0], *args[1:]),
    batch=_batch_gather,
    lowering="gather",
)


def _scatter_primitive(name: str, evaluate: Any, vjp: Any) -> Primitive:
    def batch(args: Any, batched: Any, **_: Any) -> Tensor:
        x, updates, *indices = with_batch_axis(args, batched)
        return primitive(x, updates, *_batch_indices(indices))

    primitive = Primitive(
        name,
        evaluate,
        spec=same_spec,
        vjp=vjp,
        jvp=lambda tangents, out, args: primitive.on(*map(or_zeros, tangents[:2], args), *args[2:]),
        batch=batch,
        lowering=name,
    )
    return primitive


def flat_positions(x: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
    """Where in the flattened `x` each selected element lies, in row-major order."""
    rows = 0
    for index, size in zip(indices, x.shape):
        rows = rows * size + _check_index(index, size=size, wrap=True)
    width = math.prod(x.shape[len(indices) :])
    return (np.reshape(rows, (-1, 1)) * width + np.arange(width)).ravel()


@in_single
def _scatter_add(x: np.ndarray, updates: np.ndarray, *indices: np.ndarray, **_: Any) -> np.ndarray:
    is_wide = is_crowded(x.dtype, indices[0].size, math.prod(x.shape[: len(indices)]))
    out = np.array(x, np.result_type(x.dtype, np.float64) if is_wide else None, order="C")
    terms = updates.ravel().astype(out.dtype, copy=False)
    np.add.at(out.reshape(-1), flat_positions(x, indices), terms)  # quick only in 1-D
    return out.astype(x.dtype, copy=False)


def _scatter(x: np.ndarray, updates: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    out = np.array(x, order="C")
    out.put(flat_positions(x, indices), updates.ravel())  # in order, so that the last write wins
    return out


def _scatter_vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any, Any]:
    x, updates, *indices = args
    kept = written = None
    if needs[0]:
        kept = scatter_p(g, zeros(updates.shape, g.dtype), *indices)
    if needs[1]:
        written = of_last_writes(gather_p(g, *indices), indices, x.shape)
    return kept, written


def of_last_writes(part: Any, indices: Sequence[Any], shape: Shape) -> Any:
    """A selection with zeros for the writes that a later one to the same place undoes."""
    count, sizes = indices[0].size, shape[: len(indices)]
    is_known = all(type(size) is int for size in (count, *sizes))
    if is_known and count <= 1:
        return part
    if mode.capture is None and is_small(count, math.prod(sizes)):
        places = flat_positions(np.empty(sizes, np.bool_), [as_tensor(i).numpy() for i in indices])
        wins = np.zeros(count, np.bool_)
        wins[count - 1 - np.unique(places[::-1], return_index=True)[1]] = True
    elif is_known and count * count <= math.prod(sizes):  # comparing all pairs is cheaper
        turns = iota(count)
        undone = turns[:, None] < turns
        for index, size in zip(indices, sizes):
            index = check_index_p(index, size=size, wrap=True).reshape(count)
            undone = undone & (index[:, None] == index)
        wins = ~undone.any(axis=1)
    else:
        turns = iota(count).reshape(indices[0].shape)
        wins = gather_p(scatter_p(zeros(sizes, np.int64), turns, *indices), *indices) == turns
    return chain(part, wins.reshape(indices[0].shape + (1,) * (len(shape) - len(indices))))


# `x` with `updates` (of its dtype, in the selection's shape) added at or written to the indices.
scatter_add_p = _scatter_primitive(
    "scatter_add",
    _scatter_add,
    lambda g, out, args, needs: (g, gather_p.on(g, *args[2:]) if needs[1] else None),
)
scatter_p = _scatter_primitive("scatter", _scatter, _scatter_vjp)
