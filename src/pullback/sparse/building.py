"""Matrices from diagonals, from blocks and from other matrices.

SciPy places the entries. As there, the older names give classes for which `*` is the matrix
product. The format is "csr" unless another is asked for.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from pullback import ops
from pullback.core.tensor import as_tensor
from pullback.ops.operands import inexact
from pullback.sparse import entries
from pullback.sparse.arrays import Sparse, entries_of, is_matrix, is_number, issparse, kind_for

Format = str | None


def _made(result: Any, format: Format, dtype: DTypeLike | None, as_matrix: bool) -> Sparse:
    return kind_for(format or "csr", as_matrix)(result, dtype=dtype)


def _gives_matrix(parts: Sequence[Any]) -> bool:
    """SciPy's rule: the result is a sparse array if any part is."""
    return all(is_matrix(x) for x in parts if issparse(x))


def diags_array(
    diagonals: Any,
    /,
    *,
    offsets: Any = 0,
    shape: Any = None,
    format: Format = None,
    dtype: DTypeLike | None = None,
) -> Sparse:
    """A matrix with these diagonals at these offsets. A number fills its whole diagonal.

    Example:
        >>> diags_array([-1, [2, 3]], offsets=[-1, 0], shape=(2, 2)).toarray().tolist()
        [[2.0, 0.0], [-1.0, 3.0]]
    """
    given = [diagonals] if is_number(offsets) else list(diagonals)
    kinds = [x if x.__class__ in (int, float) else as_tensor(x) for x in given]
    dtype = inexact(ops.zeros(0, ops.result_type(*kinds))).dtype if dtype is None else dtype
    parts = [ops.atleast_1d(as_tensor(x, dtype)) for x in kinds]
    numbers = scipy.sparse.diags_array(
        entries.numbered([x.shape for x in parts]),
        offsets=np.atleast_1d(offsets),  # pyright: ignore[reportArgumentType]
        shape=shape,
        dtype=np.int64,
    )
    return _made(entries.from_numbers(numbers, parts), format, dtype, False)


def diags(
    diagonals: Any,
    offsets: Any = 0,
    shape: Any = None,
    format: Format = None,
    dtype: DTypeLike | None = None,
) -> Sparse:
    """`diags_array`, as a matrix for which `*` is the matrix product."""
    array = diags_array(diagonals, offsets=offsets, shape=shape, dtype=dtype)
    return _made(array, format, None, True)


def spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Format = None) -> Sparse:
    """A matrix whose diagonals are the rows of `data`, each element in its own column."""
    data = as_tensor(data)
    numbers = scipy.sparse.spdiags(entries.numbered([data.shape])[0], diags, m, n)
    return _made(entries.from_numbers(numbers, [data]), format, None, True)


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: Any = float, format: Format = None
) -> Sparse:
    """Ones on the `k`th diagonal."""
    return _made(scipy.sparse.eye_array(m, n, k=k, dtype=dtype), format, None, False)


def eye(
    m: int, n: int | None = None, k: int = 0, dtype: Any = float, format: Format = None
) -> Sparse:
    """`eye_array`, as a matrix for which `*` is the matrix product."""
    return _made(eye_array(m, n, k=k, dtype=dtype), format, None, True)


def identity(n: int, dtype: Any = float, format: Format = None) -> Sparse:
    """The square `eye`."""
    return eye(n, dtype=dtype, format=format)


def kron(A: Any, B: Any, format: Format = None) -> Sparse:
    """The Kronecker product."""
    a, b = entries_of(A), entries_of(B)
    for factor in (a, b):
        factor.pattern.require_known("kron")
    row, column = (
        np.add.outer(outer.astype(np.int64) * size, inner).ravel()
        for outer, inner, size in zip(a.pattern.coordinates(), b.pattern.coordinates(), b.shape)
    )
    shape = a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]
    product = entries.at_coordinates(ops.outer(a.values, b.values).flatten(), shape, row, column)
    return _made(product, format, None, _gives_matrix([A, B]))


def _moved(move: Callable[..., Any], parts: Sequence[Any], format: Format, dtype: Any) -> Sparse:
    result = entries.rearranged(move, *map(entries_of, parts))
    return _made(result, format, dtype, _gives_matrix(parts))


def bmat(blocks: Any, format: Format = None, dtype: DTypeLike | None = None) -> Sparse:
    """A matrix from rows of blocks, among which None stands for zeros."""
    rows = [list(row) for row in blocks]

    def join(*parts: Any) -> Any:
        given = iter(parts)
        grid = [[None if x is None else next(given) for x in row] for row in rows]
        return scipy.sparse.block_array(grid)

    return _moved(join, [x for row in rows for x in row if x is not None], format, dtype)


def block_array(blocks: Any, *, format: Format = None, dtype: DTypeLike | None = None) -> Sparse:
    """`bmat`, which always gives a sparse array."""
    return _made(bmat(blocks, format, dtype), format, None, False)


def hstack(blocks: Any, format: Format = None, dtype: DTypeLike | None = None) -> Sparse:
    """The matrices side by side."""
    return bmat([blocks], format, dtype)


def vstack(blocks: Any, format: Format = None, dtype: DTypeLike | None = None) -> Sparse:
    """The matrices one above the other."""
    return bmat([[block] for block in blocks], format, dtype)


def block_diag(mats: Any, format: Format = None, dtype: DTypeLike | None = None) -> Sparse:
    """The matrices along the diagonal."""
    return _moved(lambda *parts: scipy.sparse.block_diag(parts), list(mats), format, dtype)


def tril(A: Any, k: int = 0, format: Format = None) -> Sparse:
    """The entries on and below the `k`th diagonal."""
    return _moved(lambda x: scipy.sparse.tril(x, k), [A], format, None)


def triu(A: Any, k: int = 0, format: Format = None) -> Sparse:
    """The entries on and above the `k`th diagonal."""
    return _moved(lambda x: scipy.sparse.triu(x, k), [A], format, None)
