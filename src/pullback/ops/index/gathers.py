"""The primitives behind indexing by integer arrays.

Each takes one index array for each of the leading axes of `x`, all of one shape. What they select
has that shape, followed by the remaining axes of `x`. An index out of range is an `IndexError`.
"""

import math
from typing import Any

import numpy as np

from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.creation.filled import iota, zeros
from pullback.ops.elementwise.family import Elementwise, chain
from pullback.ops.rules import or_zeros, same_spec
from pullback.ops.shape.reshaping import broadcast_to, with_batch_axis


def _check_index(index: Any, size: int, wrap: bool) -> Any:
    outside = (index < (-size if wrap else 0)) | (index >= size)
    if np.any(outside):
        raise IndexError(
            f"index {np.asarray(index)[outside].flat[0]} is out of bounds for size {size}"
        )
    return np.where(index < 0, np.add(index, size, dtype=np.int64), index).astype(np.int64)


# An index as int64 in [0, size), or an IndexError. With `wrap`, negative ones count from the end.
check_index_p = Elementwise(
    "check_index",
    _check_index,
    spec=lambda index, size, wrap: Spec(index.shape, np.dtype(np.int64)),
    lowering="check_index",
    cost=1,
)


def _batch_indices(indices: list[Tensor]) -> list[Tensor]:
    """The indices, after one that selects each example's own row."""
    shape = indices[0].shape
    rows = iota(shape[0]).reshape(shape[0], *(1,) * (len(shape) - 1))
    return [broadcast_to(rows, shape), *indices]


def _batch_gather(args: Any, batched: Any) -> Tensor:
    x, *indices = with_batch_axis(args, batched)
    return gather_p(x, *_batch_indices(indices)) if batched[0] else gather_p(args[0], *indices)


gather_p: Primitive = Primitive(
    "gather",
    lambda x, *indices: x[indices],
    spec=lambda x, *indices: Spec((*indices[0].shape, *x.shape[len(indices) :]), x.dtype),
    vjp=lambda g, out, args, needs: (scatter_add_p(zeros(args[0].shape, g.dtype), g, *args[1:]),),
    jvp=lambda tangents, out, args: gather_p.on(tangents[0], *args[1:]),
    batch=_batch_gather,
    lowering="gather",
)


def _scatter_primitive(name: str, evaluate: Any, vjp: Any) -> Primitive:
    def batch(args: Any, batched: Any) -> Tensor:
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


def _flat_positions(x: np.ndarray, indices: tuple[np.ndarray, ...]) -> np.ndarray:
    """Where in the flattened `x` each selected element lies, in row-major order."""
    rows = 0
    for index, size in zip(indices, x.shape):
        rows = rows * size + _check_index(index, size, wrap=True)
    width = math.prod(x.shape[len(indices) :])
    return (np.reshape(rows, (-1, 1)) * width + np.arange(width)).ravel()


def _scatter_add(x: np.ndarray, updates: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    out = np.array(x, order="C")
    np.add.at(out.reshape(-1), _flat_positions(x, indices), updates.ravel())  # quick only in 1-D
    return out


def _scatter(x: np.ndarray, updates: np.ndarray, *indices: np.ndarray) -> np.ndarray:
    out = np.array(x, order="C")
    out.put(_flat_positions(x, indices), updates.ravel())  # in order, so that the last write wins
    return out


def _scatter_vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any, Any]:
    x, updates, *indices = args
    kept = written = None
    if needs[0]:
        kept = scatter_p(g, zeros(updates.shape, g.dtype), *indices)
    if needs[1]:
        # Where writes collide, only the last reaches the result.
        turns = iota(indices[0].size).reshape(indices[0].shape)
        last = scatter_p(zeros(x.shape[: len(indices)], np.int64), turns, *indices)
        wins = gather_p(last, *indices) == turns
        wins = wins.reshape(wins.shape + (1,) * (updates.ndim - wins.ndim))
        written = chain(gather_p(g, *indices), wins)
    return kept, written


# `x` with `updates` (of its dtype, in the selection's shape) added at or written to the indices.
scatter_add_p = _scatter_primitive(
    "scatter_add",
    _scatter_add,
    lambda g, out, args, needs: (g, gather_p.on(g, *args[2:]) if needs[1] else None),
)
scatter_p = _scatter_primitive("scatter", _scatter, _scatter_vjp)
