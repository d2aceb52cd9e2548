"""Python's operators and NumPy's protocols, for tensors and for a static graph's nodes alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

import pullback as pb

if TYPE_CHECKING:
    from pullback.core.tensor import Tensor

_MATRIX = np.matrix
_MATRIX_PRODUCT = (
    "With an np.matrix, * is the matrix product, but with a tensor it multiplies elements. "
    "Convert it with np.asarray(matrix), and write @ or *."
)


class Operators:
    """Each operator calls the `pb` function that NumPy would use for it."""

    __slots__ = ()

    def _update(self, operation: Any, other: Any) -> Any:
        """`self += other` and its like."""
        return operation(self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return pb.ops.protocols.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return pb.ops.protocols.call_function(function, args, kwargs)

    def __getitem__(self, index: Any) -> Tensor:
        return pb.ops.indexing.getitem(self, index)

    def __add__(self, other: Any) -> Tensor:
        return pb.add(self, other)

    def __radd__(self, other: Any) -> Tensor:
        return pb.add(other, self)

    def __iadd__(self, other: Any) -> Tensor:
        return self._update(pb.add, other)

    def __sub__(self, other: Any) -> Tensor:
        return pb.subtract(self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return pb.subtract(other, self)

    def __isub__(self, other: Any) -> Tensor:
        return self._update(pb.subtract, other)

    def __mul__(self, other: Any) -> Tensor:
        if type(other) is _MATRIX:
            raise TypeError(_MATRIX_PRODUCT)
        return pb.multiply(self, other)

    def __rmul__(self, other: Any) -> Tensor:
        if type(other) is _MATRIX:
            raise TypeError(_MATRIX_PRODUCT)
        return pb.multiply(other, self)

    def __imul__(self, other: Any) -> Tensor:
        return self._update(pb.multiply, other)

    def __truediv__(self, other: Any) -> Tensor:
        return pb.divide(self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return pb.divide(other, self)

    def __itruediv__(self, other: Any) -> Tensor:
        return self._update(pb.divide, other)

    def __floordiv__(self, other: Any) -> Tensor:
        return pb.floor_divide(self, other)

    def __rfloordiv__(self, other: Any) -> Tensor:
        return pb.floor_divide(other, self)

    def __ifloordiv__(self, other: Any) -> Tensor:
        return self._update(pb.floor_divide, other)

    def __mod__(self, other: Any) -> Tensor:
        return pb.remainder(self, other)

    def __rmod__(self, other: Any) -> Tensor:
        return pb.remainder(other, self)

    def __imod__(self, other: Any) -> Tensor:
        return self._update(pb.remainder, other)

    def __pow__(self, other: Any) -> Tensor:
        return pb.power(self, other)

    def __rpow__(self, other: Any) -> Tensor:
        return pb.power(other, self)

    def __ipow__(self, other: Any) -> Tensor:
        return self._update(pb.power, other)

    def __matmul__(self, other: Any) -> Tensor:
        return pb.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        return pb.matmul(other, self)

    def __imatmul__(self, other: Any) -> Tensor:
        return self._update(pb.matmul, other)

    def __and__(self, other: Any) -> Tensor:
        return pb.bitwise_and(self, other)

    def __rand__(self, other: Any) -> Tensor:
        return pb.bitwise_and(other, self)

    def __iand__(self, other: Any) -> Tensor:
        return self._update(pb.bitwise_and, other)

    def __or__(self, other: Any) -> Tensor:
        return pb.bitwise_or(self, other)

    def __ror__(self, other: Any) -> Tensor:
        return pb.bitwise_or(other, self)

    def __ior__(self, other: Any) -> Tensor:
        return self._update(pb.bitwise_or, other)

    def __xor__(self, other: Any) -> Tensor:
        return pb.bitwise_xor(self, other)

    def __rxor__(self, other: Any) -> Tensor:
        return pb.bitwise_xor(other, self)

    def __ixor__(self, other: Any) -> Tensor:
        return self._update(pb.bitwise_xor, other)

    def __lshift__(self, other: Any) -> Tensor:
        return pb.left_shift(self, other)

    def __rlshift__(self, other: Any) -> Tensor:
        return pb.left_shift(other, self)

    def __ilshift__(self, other: Any) -> Tensor:
        return self._update(pb.left_shift, other)

    def __rshift__(self, other: Any) -> Tensor:
        return pb.right_shift(self, other)

    def __rrshift__(self, other: Any) -> Tensor:
        return pb.right_shift(other, self)

    def __irshift__(self, other: Any) -> Tensor:
        return self._update(pb.right_shift, other)

    def __lt__(self, other: Any) -> Tensor:
        return pb.less(self, other)

    def __le__(self, other: Any) -> Tensor:
        return pb.less_equal(self, other)

    def __gt__(self, other: Any) -> Tensor:
        return pb.greater(self, other)

    def __ge__(self, other: Any) -> Tensor:
        return pb.greater_equal(self, other)

    def __eq__(self, other: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return NotImplemented if other is None or isinstance(other, str) else pb.equal(self, other)

    def __ne__(self, other: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return (
            NotImplemented if other is None or isinstance(other, str) else pb.not_equal(self, other)
        )

    def __neg__(self) -> Tensor:
        return pb.negative(self)

    def __pos__(self) -> Tensor:
        return pb.positive(self)

    def __abs__(self) -> Tensor:
        return pb.abs(self)

    def __invert__(self) -> Tensor:
        return pb.invert(self)

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return pb.divmod(self, other)

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return pb.divmod(other, self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return int(pb.round(self)) if ndigits is None else pb.round(self, ndigits)

    def __contains__(self, value: Any) -> bool:
        return bool(pb.any(pb.equal(self, value)))
