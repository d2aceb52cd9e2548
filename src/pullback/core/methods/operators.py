"""Python's operators and NumPy's protocols, for tensors and for a static graph's nodes alike."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from pullback.core.errors import user_line
from pullback.core.foreign import is_sparse
from pullback.core.seam import namespace, ops

if TYPE_CHECKING:
    from pullback.core.tensor import Tensor

_MATRIX = np.matrix


def _matrix_product() -> TypeError:
    return TypeError(
        f"With an np.matrix, * is the matrix product, but with a tensor, as at {user_line()}, it "
        "multiplies elements. Convert it with np.asarray(matrix), and write @ or *."
    )


def _with_sparse(operation: Any, left: Any, right: Any) -> Any:
    return namespace().sparse.operands.operate(operation, left, right)


class Operators:
    """Each operator calls the `pb` function that NumPy would use for it."""

    __slots__ = ()

    def _update(self, operation: Any, other: Any) -> Any:
        """`self += other` and its like."""
        return operation(self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return ops.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = ops.call_function(function, args, kwargs)
        return ops.keeping_matrices(function, result) if _MATRIX in types else result

    def __getitem__(self, index: Any) -> Tensor:
        return ops.getitem(self, index)

    def __add__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.add, self, other)
        return ops.add(self, other)

    def __radd__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.add, other, self)
        return ops.add(other, self)

    def __iadd__(self, other: Any) -> Tensor:
        return self._update(ops.add, other)

    def __sub__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.sub, self, other)
        return ops.subtract(self, other)

    def __rsub__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.sub, other, self)
        return ops.subtract(other, self)

    def __isub__(self, other: Any) -> Tensor:
        return self._update(ops.subtract, other)

    def __mul__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.mul, self, other)
        if type(other) is _MATRIX:
            raise _matrix_product()
        return ops.multiply(self, other)

    def __rmul__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.mul, other, self)
        if type(other) is _MATRIX:
            raise _matrix_product()
        return ops.multiply(other, self)

    def __imul__(self, other: Any) -> Tensor:
        return self._update(ops.multiply, other)

    def __truediv__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.truediv, self, other)
        return ops.divide(self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.truediv, other, self)
        return ops.divide(other, self)

    def __itruediv__(self, other: Any) -> Tensor:
        return self._update(ops.divide, other)

    def __floordiv__(self, other: Any) -> Tensor:
        return ops.floor_divide(self, other)

    def __rfloordiv__(self, other: Any) -> Tensor:
        return ops.floor_divide(other, self)

    def __ifloordiv__(self, other: Any) -> Tensor:
        return self._update(ops.floor_divide, other)

    def __mod__(self, other: Any) -> Tensor:
        return ops.remainder(self, other)

    def __rmod__(self, other: Any) -> Tensor:
        return ops.remainder(other, self)

    def __imod__(self, other: Any) -> Tensor:
        return self._update(ops.remainder, other)

    def __pow__(self, other: Any) -> Tensor:
        return ops.power(self, other)

    def __rpow__(self, other: Any) -> Tensor:
        return ops.power(other, self)

    def __ipow__(self, other: Any) -> Tensor:
        return self._update(ops.power, other)

    def __matmul__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.matmul, self, other)
        return ops.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        if is_sparse(type(other)):
            return _with_sparse(operator.matmul, other, self)
        return ops.matmul(other, self)

    def __imatmul__(self, other: Any) -> Tensor:
        return self._update(ops.matmul, other)

    def __and__(self, other: Any) -> Tensor:
        return ops.bitwise_and(self, other)

    def __rand__(self, other: Any) -> Tensor:
        return ops.bitwise_and(other, self)

    def __iand__(self, other: Any) -> Tensor:
        return self._update(ops.bitwise_and, other)

    def __or__(self, other: Any) -> Tensor:
        return ops.bitwise_or(self, other)

    def __ror__(self, other: Any) -> Tensor:
        return ops.bitwise_or(other, self)

    def __ior__(self, other: Any) -> Tensor:
        return self._update(ops.bitwise_or, other)

    def __xor__(self, other: Any) -> Tensor:
        return ops.bitwise_xor(self, other)

    def __rxor__(self, other: Any) -> Tensor:
        return ops.bitwise_xor(other, self)

    def __ixor__(self, other: Any) -> Tensor:
        return self._update(ops.bitwise_xor, other)

    def __lshift__(self, other: Any) -> Tensor:
        return ops.left_shift(self, other)

    def __rlshift__(self, other: Any) -> Tensor:
        return ops.left_shift(other, self)

    def __ilshift__(self, other: Any) -> Tensor:
        return self._update(ops.left_shift, other)

    def __rshift__(self, other: Any) -> Tensor:
        return ops.right_shift(self, other)

    def __rrshift__(self, other: Any) -> Tensor:
        return ops.right_shift(other, self)

    def __irshift__(self, other: Any) -> Tensor:
        return self._update(ops.right_shift, other)

    def __lt__(self, other: Any) -> Tensor:
        return ops.less(self, other)

    def __le__(self, other: Any) -> Tensor:
        return ops.less_equal(self, other)

    def __gt__(self, other: Any) -> Tensor:
        return ops.greater(self, other)

    def __ge__(self, other: Any) -> Tensor:
        return ops.greater_equal(self, other)

    def __eq__(self, other: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return NotImplemented if other is None or isinstance(other, str) else ops.equal(self, other)

    def __ne__(self, other: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return (
            NotImplemented
            if other is None or isinstance(other, str)
            else ops.not_equal(self, other)
        )

    def __neg__(self) -> Tensor:
        return ops.negative(self)

    def __pos__(self) -> Tensor:
        return ops.positive(self)

    def __abs__(self) -> Tensor:
        return ops.abs(self)

    def __invert__(self) -> Tensor:
        return ops.invert(self)

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return ops.divmod(self, other)

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return ops.divmod(other, self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return int(ops.round(self)) if ndigits is None else ops.round(self, ndigits)

    def __contains__(self, value: Any) -> bool:
        return bool(ops.any(ops.equal(self, value)))
