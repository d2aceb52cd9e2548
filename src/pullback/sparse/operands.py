"""Operators with a tensor on one side and a sparse matrix on the other."""

import operator
from collections.abc import Callable
from typing import Any

from pullback.core.dispatch import dispatched
from pullback.sparse.arrays import Sparse, as_sparse, is_matrix, is_number, issparse
from pullback.sparse.entries import Entries, dense_times, times_dense
from pullback.sparse.reading import borrowed


def as_factor(matrix: Any) -> Entries:
    """A sparse matrix, in a form that serves only for products with dense arrays."""
    return matrix._entries if isinstance(matrix, Sparse) else borrowed(matrix)


@dispatched
def operate(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """`operation(left, right)`, as SciPy means it."""
    is_left = issparse(left)
    matrix, dense = (left, right) if is_left else (right, left)
    is_star = operation is operator.mul and is_matrix(matrix) and not is_number(dense)
    if operation is operator.matmul or is_star:
        factor = as_factor(matrix)
        return times_dense(factor, dense) if is_left else dense_times(dense, factor)
    return getattr(as_sparse(matrix), f"__{'' if is_left else 'r'}{operation.__name__}__")(dense)
