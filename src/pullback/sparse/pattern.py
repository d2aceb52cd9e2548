"""Where the entries of a sparse matrix lie, and the index arithmetic on that."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from pullback.core.errors import CaptureError, ShapeError, user_line
from pullback.core.known import follow_constants, known_numbers
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.ops.index.gathers import check_index_p
from pullback.sparse.products import rows_of

Indices = Any  # an ndarray that never changes, or a tensor whose numbers come at run time


@dataclass(frozen=True, eq=False)
class Pattern:
    """The places of a matrix's entries. Several entries in one place add up.

    Attributes:
        layout: "coo", whose `arrays` are the rows and the columns, or "csr" or "csc", whose
            `arrays` are SciPy's `indices` and `indptr`.
    """

    layout: str
    shape: tuple[int, int]
    arrays: tuple[Indices, Indices]

    def __post_init__(self) -> None:
        for array in self.arrays:
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @property
    def is_known(self) -> bool:
        return not any(isinstance(x, Tensor) for x in self.arrays)

    @property
    def count(self) -> int:
        return self.arrays[0].size

    def transposed(self) -> Pattern:
        layout = {"coo": "coo", "csr": "csc", "csc": "csr"}[self.layout]
        arrays = self.arrays[::-1] if layout == "coo" else self.arrays
        return Pattern(layout, (self.shape[1], self.shape[0]), (arrays[0], arrays[1]))

    def coordinates(self) -> tuple[Indices, Indices]:
        """The row and the column of each entry."""
        if self.layout == "coo":
            return self.arrays
        indices, indptr = self.arrays
        if self.is_known:
            major = self._major
        else:
            major = rows_of(indptr, self.count)
            indices = check_index_p(indices, size=self.shape[self.layout == "csr"], wrap=False)
        return (major, indices) if self.layout == "csr" else (indices, major)

    @functools.cached_property
    def _major(self) -> np.ndarray:
        indptr = self.arrays[1]
        return np.repeat(np.arange(len(indptr) - 1, dtype=indptr.dtype), np.diff(indptr))

    def require_known(self, what: str) -> None:
        if not self.is_known:
            raise CaptureError(
                f"{what} at {user_line()} needs to know where the entries of a sparse matrix lie, "
                "but its indices are tensors whose numbers come only at run time. Close over the "
                "indices as NumPy arrays instead of passing them as arguments."
            )

    def positions(self) -> np.ndarray:
        """Each entry's place in the flattened dense matrix."""
        if not self.count:
            return np.zeros(0, np.int64)
        return np.asarray(np.ravel_multi_index(self.coordinates(), self.shape))

    def compressed(self, layout: str) -> tuple[Pattern, np.ndarray]:
        """The sorted pattern without repeats, and the place that each entry has in it."""
        return self._by_rows if layout == "csr" else self._by_columns

    @functools.cached_property
    def _by_rows(self) -> tuple[Pattern, np.ndarray]:
        positions, places = np.unique(self.positions(), return_inverse=True)
        row, column = np.divmod(positions, max(self.shape[1], 1))
        indptr = np.concatenate([[0], np.cumsum(np.bincount(row, minlength=self.shape[0]))])
        dtype = index_dtype(*self.shape, len(column))
        return Pattern("csr", self.shape, (column.astype(dtype), indptr.astype(dtype))), places

    @functools.cached_property
    def _by_columns(self) -> tuple[Pattern, np.ndarray]:
        pattern, places = self.transposed()._by_rows
        return pattern.transposed(), places

    def filled(self, data: np.ndarray, is_matrix: bool = False) -> Any:
        """A SciPy matrix with these values, and its own copy of the indices."""
        kind = getattr(scipy.sparse, f"{self.layout}_{'matrix' if is_matrix else 'array'}")
        arrays = [np.array(x) for x in self.arrays]
        return kind((data, arrays) if self.layout == "coo" else (data, *arrays), self.shape)


def index_dtype(*sizes: int) -> type[np.signedinteger]:
    return np.int32 if max(sizes) < 2**31 else np.int64


def tensors(*arrays: Indices) -> list[Tensor]:
    """The library's own index arrays as operands. Unlike a user's, they need no copy."""
    return [x if isinstance(x, Tensor) else constant(x) for x in arrays]


def pattern_of(matrix: Any) -> Pattern:
    """That of a SciPy matrix in one of the three layouts."""
    arrays = matrix.coords if matrix.format == "coo" else (matrix.indices, matrix.indptr)
    return checked_pattern(matrix.format, matrix.shape, *arrays)


def checked_shape(shape: Any) -> tuple[int, int]:
    sizes = tuple(map(operator.index, shape))
    if len(sizes) != 2 or min(sizes) < 0:
        raise ShapeError(f"A sparse matrix has two sizes that are not negative, not {sizes}.")
    return sizes


def checked_pattern(layout: str, shape: Any, first: Any, second: Any) -> Pattern:
    """The pattern for a user's index arrays. Without a shape, it is the least that holds them."""
    first, second = _own_indices(first), _own_indices(second)
    if layout == "coo" and first.size != second.size:
        raise ShapeError(f"There are {first.size} row indices, but {second.size} column indices.")
    is_known = not (isinstance(first, Tensor) or isinstance(second, Tensor))
    if shape is None:
        if not (is_known and first.size):
            raise ValueError("These indices do not tell the shape of the matrix. Give shape=.")
        shape = first.max() + 1, second.max() + 1 if layout == "coo" else second.size - 1
        shape = shape[::-1] if layout == "csr" else shape
    shape = checked_shape(shape)
    if layout == "coo":
        first, second = _bounded(first, shape[0], "row"), _bounded(second, shape[1], "column")
    elif second.size != (wanted := shape[layout == "csc"] + 1):
        raise ShapeError(f"A {layout} matrix of shape {shape} needs an indptr of {wanted} numbers.")
    elif is_known:
        if second[0] != 0 or second[-1] != first.size or np.any(second[1:] < second[:-1]):
            raise ValueError(f"indptr must rise from 0 to the number of entries, {first.size}.")
        _bounded(first, shape[layout == "csr"], "column" if layout == "csr" else "row")
    arrays = (first, second) if is_known else tensors(first, second)
    return Pattern(layout, shape, (arrays[0], arrays[1]))


def _bounded(indices: Indices, size: int, what: str) -> Indices:
    if isinstance(indices, Tensor):
        return check_index_p(indices, size=size, wrap=False)
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < size:
            raise ValueError(f"The {what} index {index} is out of bounds for {size} {what}s.")
    return indices


def _own_indices(given: Any) -> Indices:
    """A copy. `jit` makes a key of a NumPy array that is copied, so it cannot go stale."""
    indices = given if isinstance(given, np.ndarray) else as_tensor(given)
    if indices.ndim != 1:
        raise ShapeError(
            f"The indices of a sparse matrix have one axis, not shape {indices.shape}."
        )
    dtype = np.int32 if indices.dtype == np.int32 else np.int64
    numbers = given if isinstance(given, np.ndarray) else _fixed_numbers(indices)
    is_whole = numbers is not None and indices.dtype.kind == "f" and np.all(numbers % 1 == 0)
    if not (indices.dtype.kind in "iu" or is_whole):
        raise TypeError(f"The indices of a sparse matrix are whole numbers, not {indices.dtype}.")
    return indices.astype(dtype) if numbers is None else np.array(numbers, dtype)


def _fixed_numbers(x: Any) -> np.ndarray | None:
    """A tensor's numbers, unless they may differ from one run of the open capture to the next."""
    if mode.capture is None:
        return x.numpy()
    follow_constants()
    return known_numbers(x)


def meeting(left: Pattern, right: Pattern) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of entries that a matrix product multiplies. `right` has compressed rows."""
    inner, indptr = left.coordinates()[1], right.arrays[1].astype(np.int64)
    counts = np.diff(indptr)[inner]
    firsts = np.repeat(np.arange(left.count), counts)
    starts = indptr[inner] - (np.cumsum(counts) - counts)
    return firsts, np.arange(len(firsts)) + starts[firsts]
