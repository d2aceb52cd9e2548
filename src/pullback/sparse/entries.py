"""The arithmetic of sparse matrices, on pairs of values and a pattern.

What is linear leaves repeated entries as they are, and works with indices that come at run time.
The rest works out its indices with NumPy, and then only gathers and adds up values.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.halves import widened
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.index.gathers import gather_p, scatter_add_p
from pullback.ops.operands import promoted
from pullback.sparse.pattern import Indices, Pattern, meeting, pattern_of, tensors
from pullback.sparse.products import by_coordinates, product_p, summed_at


class Entries(NamedTuple):
    """A matrix."""

    values: Tensor
    pattern: Pattern

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    def transposed(self) -> Entries:
        return Entries(self.values, self.pattern.transposed())

    def coordinates(self) -> list[Tensor]:
        return tensors(*self.pattern.coordinates())


def picked(values: Tensor, places: Indices) -> Tensor:
    return gather_p(values, *tensors(places))


def at_coordinates(values: Tensor, shape: tuple[int, int], row: Any, column: Any) -> Entries:
    return Entries(values, Pattern("coo", shape, (row, column)))


def summed(a: Entries, layout: str, what: str = "This") -> Entries:
    """In compressed rows or columns, sorted, with one entry in each place."""
    a.pattern.require_known(what)
    pattern, places = a.pattern.compressed(layout)
    if np.all(places[1:] > places[:-1]):
        return Entries(a.values.copy(), pattern)
    return Entries(summed_at(a.values, pattern.count, *tensors(places)), pattern)


def in_layout(a: Entries, layout: str) -> Entries:
    """Indices that come at run time cannot be compressed, since that finds out how many differ."""
    if a.pattern.layout == layout:
        return a
    if layout == "coo":
        return at_coordinates(a.values.copy(), a.shape, *a.pattern.coordinates())
    return summed(a, layout) if a.pattern.is_known else a


def times_dense(a: Entries, x: Any) -> Tensor:
    """`a @ x`, by the rules of `matmul`."""
    x, (height, width) = as_tensor(x), a.shape
    if not x.ndim:
        raise ShapeError(f"matmul cannot multiply {a.shape} by (): write * for a scalar.")
    axis = max(x.ndim - 2, 0)
    if x.shape[axis] != width:
        raise ShapeError(
            f"matmul cannot multiply {a.shape} by {x.shape}: {width} != {x.shape[axis]}."
        )
    dtype = np.result_type(a.values.dtype, x.dtype)
    values, x = promoted([a.values, ops.moveaxis(x, axis, 0)], widened(dtype))
    columns, layout = x.reshape(width, math.prod(x.shape[1:])), a.pattern.layout
    if layout == "coo" or not (values.size and x.size) or dtype.kind == "b":
        out = by_coordinates(values, columns, a.coordinates(), "rows", height)
    else:
        gives, size = ("rows", width) if layout == "csr" else ("columns", height)
        out = product_p(values, columns, *tensors(*a.pattern.arrays), gives=gives, width=size)
    return as_tensor(ops.moveaxis(out.reshape(height, *x.shape[1:]), 0, axis), dtype).copy()


def dense_times(x: Any, a: Entries) -> Tensor:
    """`x @ a`."""
    x = as_tensor(x)
    if x.shape[-1:] != a.shape[:1]:
        raise ShapeError(f"matmul cannot multiply {x.shape} by {a.shape}.")
    if x.ndim == 1:
        return times_dense(a.transposed(), x)
    return times_dense(a.transposed(), x.mT).mT


def times_sparse(a: Entries, b: Entries) -> Entries:
    if a.shape[1] != b.shape[0]:
        raise ShapeError(f"matmul cannot multiply {a.shape} by {b.shape}.")
    a, b = (summed(x, "csr", "A product of two sparse matrices") for x in (a, b))
    left, right = meeting(a.pattern, b.pattern)
    row, column = a.pattern.coordinates()[0][left], b.pattern.coordinates()[1][right]
    terms = picked(a.values, left) * picked(b.values, right)
    return at_coordinates(terms, (a.shape[0], b.shape[1]), row, column)


def _require_same_shape(a: Entries, b: Entries, verb: str) -> None:
    if a.shape != b.shape:
        raise ShapeError(f"Cannot {verb} sparse matrices of shapes {a.shape} and {b.shape}.")


def plus(a: Entries, b: Entries) -> Entries:
    _require_same_shape(a, b, "add")
    pairs = zip(a.pattern.coordinates(), b.pattern.coordinates())
    if a.pattern.is_known and b.pattern.is_known:
        row, column = map(np.concatenate, pairs)
    else:
        row, column = (ops.concatenate(tensors(*pair)) for pair in pairs)
    return at_coordinates(ops.concatenate([a.values, b.values]), a.shape, row, column)


def elementwise_product(a: Entries, b: Entries) -> Entries:
    _require_same_shape(a, b, "multiply the elements of")
    a, b = (summed(x, "csr", "An elementwise product of two sparse matrices") for x in (a, b))
    _, left, right = np.intersect1d(
        a.pattern.positions(), b.pattern.positions(), assume_unique=True, return_indices=True
    )
    row, column = (indices[left] for indices in a.pattern.coordinates())
    return at_coordinates(picked(a.values, left) * picked(b.values, right), a.shape, row, column)


def sampled(dense: Any, a: Entries) -> Any:
    """What a number, or an array that broadcasts to the matrix, holds at each of its entries."""
    if dense.__class__ in (bool, int, float, complex):  # it stays one, so as to widen nothing
        return dense
    dense = as_tensor(dense)
    if dense.ndim > 2 or any(n not in (1, m) for n, m in zip(dense.shape[::-1], a.shape[::-1])):
        raise ShapeError(f"Shape {dense.shape} does not broadcast to a sparse {a.shape}.")
    if dense.size == 1:
        return dense.reshape(())
    dense = dense.reshape((1, *dense.shape)[-2:])
    axes = [axis for axis in (0, 1) if dense.shape[axis] != 1]
    coordinates = a.coordinates()
    return gather_p(
        dense.reshape([dense.shape[axis] for axis in axes]), *[coordinates[axis] for axis in axes]
    )


def added_to(dense: Tensor, a: Entries) -> Tensor:
    return scatter_add_p(*promoted([dense, a.values]), *a.coordinates())


def diagonal(a: Entries, k: int) -> Tensor:
    length = max(min(a.shape[0] + min(k, 0), a.shape[1] - max(k, 0)), 0)
    row, column = a.coordinates()
    places = ops.where(column - row == k, row if k >= 0 else column, length)  # the last is spare
    return summed_at(a.values, length + 1, places)[:length].copy()


def whole(dense: Tensor) -> Entries:
    """A dense matrix, with an entry for each element: a zero may have a derivative too."""
    height, width = dense.shape
    return at_coordinates(dense.flatten(), (height, width), *np.indices(dense.shape).reshape(2, -1))


def numbered(shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """Arrays of these shapes that count their elements from 1, one after the other."""
    ends = np.cumsum([1, *map(math.prod, shapes)])
    return [np.arange(a, b).reshape(shape) for a, b, shape in zip(ends, ends[1:], shapes)]


def from_numbers(numbers: Any, parts: Sequence[Tensor]) -> Entries | Tensor:
    """Replaces the numbers of `numbered` in a matrix or an array by the values that they count."""
    values = ops.concatenate([part.ravel() for part in parts])
    if not scipy.sparse.issparse(numbers):
        with_zero = ops.concatenate([ops.zeros(1, values.dtype), values])
        return picked(with_zero, np.array(numbers, np.int64))
    if numbers.ndim != 2:
        raise ShapeError(
            "A sparse array here has two axes. Keep a row as one with A[[i], :], and a column "
            "with A[:, [j]]."
        )
    numbers = numbers if numbers.format in ("coo", "csr", "csc") else numbers.tocsr()
    numbers.eliminate_zeros()
    return Entries(picked(values, numbers.data.astype(np.int64) - 1), pattern_of(numbers))


def rearranged(move: Callable[..., Any], *parts: Entries, is_matrix: bool = False) -> Any:
    """Applies a function of SciPy's that only moves entries, by giving it their numbers."""
    layouts = ["csc" if a.pattern.layout == "csc" else "csr" for a in parts]
    own = [summed(a, layout, "Selecting or joining") for a, layout in zip(parts, layouts)]
    numbers = numbered([a.values.shape for a in own])
    moved = move(*[a.pattern.filled(x, is_matrix) for a, x in zip(own, numbers)])
    return from_numbers(moved, [a.values for a in own])
