"""The rules of `np.matrix`, which always has two axes, and whose `*` and `**` are products.

Where NumPy makes a row of shape (1, n), as of `matrix @ vector`, a tensor has shape (n,). The two
broadcast alike, and what would tell them apart raises.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from pullback.core.errors import user_line
from pullback.core.labelled.labels import Function, Labelled, Labels, by_position
from pullback.core.tensor import Tensor


class MatrixLabels(Labels):
    """It says only that NumPy would hold an `np.matrix` here."""

    def elementwise(self, function: Function, operands: Sequence[Labelled]) -> Labelled:
        return as_matrix(function(*(x.value for x in operands)))

    def check_operator(self, name: str, a: Labelled, b: Labelled) -> None:
        """Raises where `a * b` or `a ** b` would be a product of matrices."""
        left, right = (((1, 1, *np.shape(x.value))[-2:]) for x in (a, b))
        if name == "multiply" and left[1] == right[0] > 1:  # broadcasting gives an outer product
            _refuse("* is the matrix product", "@ or *")
        if name == "power" and a.labels is self and left[0] == left[1] > 1:
            _refuse("** is the matrix power", "np.linalg.matrix_power or **")

    def matmul(self, a: Labelled, b: Labelled) -> Labelled:
        return as_matrix(a.value @ b.value)

    def getitem(self, x: Tensor, key: Any, key_labels: Labels | None) -> Labelled:
        if x.ndim == 1 and (type(key) is slice or (_is_integer(key) and key in (0, -1))):
            _refuse("a vector is one row, and this index selects rows", "the same index")
        part = x[key]
        is_column = type(key) is tuple and len(key) == x.ndim == 2 and _is_integer(key[1])
        return as_matrix(part[:, None] if is_column and part.ndim == 1 else part)

    def reduce(self, name: str, x: Tensor, options: dict[str, Any], as_method: bool) -> Labelled:
        axis = options.get("axis")
        if x.ndim == 1 and axis == 0:
            _refuse("a vector is one row, and axis 0 has length 1", "the same axis")
        result = by_position(name, x, options, as_method).value
        is_column = x.ndim == 2 and axis in (1, -1) and result.ndim == 1
        return as_matrix(result[:, None] if is_column else result)

    def transposed(self, x: Tensor) -> Labelled:
        if x.ndim == 1:
            _refuse("a vector is one row, and .T makes it a column", "x or x[:, None]")
        return as_matrix(x.T)

    def of_row(self) -> Labels:
        return self


MATRIX = MatrixLabels()


def as_matrix(result: Any) -> Labelled:
    """The result of a function that keeps an `np.matrix` one."""
    like = result[0] if isinstance(result, tuple) and result else result
    return Labelled(result, MATRIX if isinstance(like, Tensor) and like.ndim in (1, 2) else None)


def _is_integer(key: Any) -> bool:
    return isinstance(key, int | np.integer)


def _refuse(meaning: str, spelling: str) -> NoReturn:
    raise TypeError(
        f"The value at {user_line()} comes from an np.matrix. There {meaning}, unlike for a "
        f"tensor. Convert the matrix with np.asarray(matrix) first, and write {spelling}."
    )
