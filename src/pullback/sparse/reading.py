"""From what users pass, SciPy's matrices among it, to values and a pattern."""

from typing import Any

import numpy as np
import scipy.sparse

from pullback.core import tree
from pullback.core.capture import memory_of
from pullback.core.errors import ShapeError, user_line
from pullback.core.tensor import as_tensor
from pullback.ops.numpy_api.conversions import is_tracked
from pullback.sparse.entries import Entries
from pullback.sparse.pattern import Pattern, checked_pattern, checked_shape, pattern_of

LAYOUTS = ("coo", "csr", "csc")


def from_scipy(matrix: Any) -> Entries:
    """Under `jit` the values are inputs and the indices are keys."""
    checked_shape(matrix.shape)
    if matrix.format not in LAYOUTS:
        matrix = matrix.tocsr(copy=True)
    arrays = matrix.coords if matrix.format == "coo" else (matrix.indices, matrix.indptr)
    return _with_values(matrix.data, pattern_of(matrix), arrays)


def borrowed(matrix: Any) -> Entries:
    """For a product, which reads the matrix's own arrays: under `jit` all three are inputs."""
    if matrix.format not in LAYOUTS:
        return from_scipy(matrix)
    arrays = matrix.coords if matrix.format == "coo" else (matrix.indices, matrix.indptr)
    shape = checked_shape(matrix.shape)
    return _with_values(matrix.data, Pattern(matrix.format, shape, (*map(as_tensor, arrays),)))


def _with_values(data: Any, pattern: Pattern, copied: Any = ()) -> Entries:
    """Memory that an op reads is no key for `jit`, so it must not be that of `copied` indices."""
    memories = [memory_of(x) for x in copied if isinstance(x, np.ndarray)]
    if isinstance(data, np.ndarray) and any(memory_of(data) is x for x in memories):
        data = np.array(data)
    values = as_tensor(data)
    if values.shape != (pattern.count,):
        raise ShapeError(
            f"A sparse matrix with {pattern.count} indices needs as many values in one axis, "
            f"not shape {values.shape}."
        )
    return Entries(values, pattern)


def from_argument(given: Any, layout: str, shape: Any) -> Entries:
    """The matrix that SciPy's constructor for this layout would make, in any layout."""
    if scipy.sparse.issparse(given):
        return from_scipy(given)
    if not isinstance(given, tuple):
        if any(map(is_tracked, tree.flatten(given)[0])):
            raise TypeError(
                f"The sparse matrix at {user_line()} would leave out the zeros of a dense tensor, "
                "and their gradients with them. Say which entries it has, as in "
                "coo_array((t[row, col], (row, col)), shape=t.shape)."
            )
        return from_scipy(scipy.sparse.coo_array(np.array(given)))
    if all(isinstance(size, int | np.integer) for size in given):
        return from_scipy(scipy.sparse.coo_array(checked_shape(given)))
    if len(given) == 3 and layout != "coo":
        data, *arrays = given
    elif len(given) == 2 and len(given[1]) == 2:
        (data, arrays), layout = given, "coo"
    else:
        forms = "(data, (row, col))" + ", (data, indices, indptr)" * (layout != "coo")
        raise TypeError(f"A {layout} matrix is made from {forms}, a shape or another matrix.")
    first, second = arrays
    return _with_values(data, checked_pattern(layout, shape, first, second), (first, second))
