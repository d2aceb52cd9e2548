"""SciPy's classes of sparse matrices, with a tensor for their values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from pullback import ops
from pullback.core import tree
from pullback.core.errors import GradientError, ShapeError, user_line
from pullback.core.foreign import answer_to_sparse, is_sparse
from pullback.core.labelled.tensors import labelled_like
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import normalize_axis
from pullback.ops.operands import accumulating, known
from pullback.sparse import entries
from pullback.sparse.entries import Entries
from pullback.sparse.pattern import checked_shape
from pullback.sparse.products import summed_at
from pullback.sparse.reading import LAYOUTS, from_argument, from_scipy


class Sparse:
    """A sparse matrix whose values can be differentiated. Its pattern never changes.

    Args:
        arg1: `(data, (row, col))`, whose repeated entries add up; `(data, indices, indptr)`;
            another sparse matrix, SciPy's too; a NumPy array; or a shape, for all zeros.
        shape: By default the least that holds the indices.
        dtype: By default that of the values.
        copy: Without it, the matrix may follow later writes to the tensor `data`.
    """

    format: ClassVar[str]
    _is_matrix: ClassVar[bool] = False  # as for `np.matrix`, `*` and `**` are matrix products
    __array_ufunc__ = None  # so that an ndarray on the left leaves its operator to us
    ndim = 2

    def __init__(
        self, arg1: Any, shape: Any = None, dtype: DTypeLike | None = None, copy: bool = False
    ) -> None:
        if isinstance(arg1, Sparse):
            arg1 = arg1._entries
        values, pattern = arg1 if type(arg1) is Entries else from_argument(arg1, self.format, shape)
        if shape is not None and checked_shape(shape) != pattern.shape:
            raise ShapeError(f"A matrix of shape {pattern.shape} cannot have shape {shape}.")
        values = as_tensor(values.copy() if copy else values, dtype)
        self._entries = entries.in_layout(Entries(values, pattern), self.format)

    def _like(self, result: Entries, format: str | None = None) -> Any:
        return kind_for(format or self.format, self._is_matrix)(result)

    def _with_stand_ins(self, stand_ins: dict[Tensor, Tensor]) -> Sparse:
        """This matrix for a `functional_call` that replaces those parameters."""
        values, pattern = self._entries
        if values in stand_ins:
            return self._like(Entries(stand_ins[values], pattern))
        if not values.is_leaf:
            raise GradientError(
                f"The module at {user_line()} stores a sparse matrix that was computed from "
                "parameters, and would not follow their values. Build it in forward."
            )
        return self

    def _compressed(self, result: Entries) -> Any:
        return self._like(result, "csc" if self.format == "csc" else "csr")

    def _dense(self, x: Tensor) -> Tensor:
        """A result that SciPy's matrix classes give as an `np.matrix`."""
        return labelled_like(np.empty((0, 0)).view(np.matrix), x) if self._is_matrix else x

    def _stored(self, name: str, formats: tuple[str, ...] = LAYOUTS) -> Entries:
        if self.format not in formats:
            raise AttributeError(name)
        if self._entries.pattern.layout != self.format:
            self._entries.pattern.require_known(f".{name}")
        return self._entries

    @property
    def shape(self) -> tuple[int, int]:
        return self._entries.shape

    @property
    def dtype(self) -> np.dtype:
        return self._entries.values.dtype

    @property
    def nnz(self) -> int:
        """The number of stored entries. Unlike in SciPy, a result keeps those that come out 0."""
        return self._stored("nnz").pattern.count

    @property
    def data(self) -> Tensor:
        """The stored values. Write `A.data[:] = values` to change them."""
        return self._stored("data").values

    @data.setter
    def data(self, values: Any) -> None:
        if values is not self.data:  # as it is after `A.data *= 2`
            raise AttributeError("Write A.data[:] = values, or make a new sparse matrix.")

    indices = property(lambda self: self._stored("indices", LAYOUTS[1:]).pattern.arrays[0])
    indptr = property(lambda self: self._stored("indptr", LAYOUTS[1:]).pattern.arrays[1])
    coords = property(lambda self: self._stored("coords", LAYOUTS[:1]).pattern.arrays)
    row = property(lambda self: self.coords[0])
    col = property(lambda self: self.coords[1])

    def __repr__(self) -> str:
        count = self._entries.pattern.count
        return f"<pb.sparse.{type(self).__name__} of {self.dtype} {self.shape}, {count} entries>"

    # Conversions

    def asformat(self, format: str | None, copy: bool = False) -> Sparse:
        if format in (None, self.format):
            return self.copy() if copy else self
        result = self._like(self._entries, format)
        return result.copy() if copy else result

    def tocsr(self, copy: bool = False) -> Sparse:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Sparse:
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = False) -> Sparse:
        return self.asformat("coo", copy)

    def toarray(self) -> Tensor:
        return entries.added_to(ops.zeros(self.shape, self.dtype), self._entries)

    def todense(self) -> Tensor:
        return self._dense(self.toarray())

    def to_scipy(self) -> Any:
        """SciPy's matrix of the same name and numbers. It drops the history."""
        values, pattern = self._entries
        return pattern.filled(np.array(values.numpy()), self._is_matrix)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if (answer := answer_to_sparse(is_tracked=True)) is not None:
            return answer
        raise TypeError(
            f"NumPy or SciPy is given a matrix of pb.sparse at {user_line()}. Use its operators "
            "and methods, pb.sparse or pb.sparse.linalg. Or write .toarray() for a dense tensor, "
            "or .to_scipy(), which drops the gradient."
        )

    # Element by element

    def _mapped(self, function: Callable[[Tensor], Tensor], is_linear: bool = True) -> Self:
        own = self._entries
        if not is_linear:
            layout = "csc" if self.format == "csc" else "csr"
            own = entries.summed(own, layout, "A function of each element")
        return self._like(Entries(function(own.values), own.pattern))

    def copy(self) -> Self:
        return self._mapped(ops.copy)

    def astype(self, dtype: DTypeLike) -> Self:
        return self._mapped(lambda x: x.astype(dtype), np.dtype(dtype).kind in "fc")

    def conj(self) -> Self:
        return self._mapped(ops.conj)

    conjugate = conj
    real = property(lambda self: self._mapped(ops.real))
    imag = property(lambda self: self._mapped(ops.imag))

    def __neg__(self) -> Self:
        return self._mapped(ops.negative)

    def __abs__(self) -> Self:
        return self._mapped(ops.abs, is_linear=False)

    def sqrt(self) -> Self:
        return self._mapped(ops.sqrt, is_linear=False)

    def power(self, n: float) -> Self:
        """Each stored element to the power `n`."""
        if np.ndim(n) or (not isinstance(n, Tensor) and n == 0):
            raise ValueError("A sparse matrix takes one power, and not 0, which would fill it.")
        return self._mapped(lambda x: x**n, is_linear=False)

    def multiply(self, other: Any) -> Self:
        """The elementwise product with a number, a sparse matrix, or an array that broadcasts."""
        if issparse(other):
            return self._compressed(entries.elementwise_product(self._entries, entries_of(other)))
        return self._mapped(lambda x: x * entries.sampled(other, self._entries))

    def __truediv__(self, other: Any) -> Self:
        if issparse(other):
            return self.__rtruediv__(other)
        return self._mapped(lambda x: x / entries.sampled(other, self._entries))

    def __rtruediv__(self, other: Any) -> NoReturn:
        raise TypeError("Dividing by a sparse matrix divides by its zeros. Write .toarray() first.")

    def __add__(self, other: Any) -> Any:
        if issparse(other):
            return self._compressed(entries.plus(self._entries, entries_of(other)))
        if type(other) in (int, float) and other == 0:  # where `sum` starts
            return self.copy()
        if (dense := as_tensor(other)).shape != self.shape:
            raise ShapeError(
                f"Adding shape {dense.shape} to a sparse {self.shape} would make it dense. Write "
                ".toarray() first, or add pb.sparse.diags_array(d) for a diagonal."
            )
        return self._dense(entries.added_to(dense, self._entries))

    def __radd__(self, other: Any) -> Any:
        return as_sparse(other) + self if issparse(other) else self + other

    def __sub__(self, other: Any) -> Any:
        other = as_sparse(other) if issparse(other) else other
        return self + -(as_tensor(other) if isinstance(other, list | tuple) else other)

    def __rsub__(self, other: Any) -> Any:
        return (-self).__radd__(other)

    # Products

    def __matmul__(self, other: Any) -> Any:
        if issparse(other):
            return self._compressed(entries.times_sparse(self._entries, entries_of(other)))
        return entries.times_dense(self._entries, other)

    def __rmatmul__(self, other: Any) -> Any:
        if issparse(other):
            return as_sparse(other) @ self
        return entries.dense_times(other, self._entries)

    def dot(self, other: Any) -> Any:
        return self.multiply(other) if is_number(other) else self @ other

    def __mul__(self, other: Any) -> Any:
        return self.dot(other) if self._is_matrix else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        if issparse(other):
            return as_sparse(other) * self
        is_product = self._is_matrix and not is_number(other)
        return self.__rmatmul__(other) if is_product else self.multiply(other)

    def _become(self, result: Any, other: Any) -> Any:
        """As in SciPy, scaling by a number changes this very matrix."""
        if not is_number(other):
            return result
        self._entries = result._entries
        return self

    def __imul__(self, other: Any) -> Any:
        return self._become(self * other, other)

    def __itruediv__(self, other: Any) -> Any:
        return self._become(self / other, other)

    def __pow__(self, n: Any) -> Any:
        if not self._is_matrix:
            return self.power(n)
        if operator.index(n) < 0 or self.shape[0] != self.shape[1]:
            raise ValueError("** needs a square matrix and a power that is not negative.")
        identity = self._like(from_scipy(scipy.sparse.eye_array(self.shape[0]).astype(self.dtype)))
        return functools.reduce(operator.matmul, [self] * n, identity)

    # Rearranging and adding up

    def transpose(self, axes: Any = None, copy: bool = False) -> Sparse:
        if axes is not None and tuple(axes) != (1, 0):
            raise ValueError(f"A sparse matrix can only exchange its two axes, not take {axes}.")
        format = {"coo": "coo", "csr": "csc", "csc": "csr"}[self.format]
        return self._like((self.copy() if copy else self)._entries.transposed(), format)

    T = mT = property(transpose)

    def __getitem__(self, key: Any) -> Any:
        key = tree.tree_map(lambda x: known(x, "Selecting") if isinstance(x, Tensor) else x, key)
        part = entries.rearranged(lambda x: x[key], self._entries, is_matrix=self._is_matrix)
        if isinstance(part, Entries):
            return self._like(part, part.pattern.layout)
        return self._dense(part) if part.ndim else part

    def diagonal(self, k: int = 0) -> Tensor:
        return entries.diagonal(self._entries, operator.index(k))

    def trace(self, offset: int = 0) -> Tensor:
        return ops.sum(self.diagonal(offset))

    def sum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
    ) -> Tensor:
        if out is not None:
            raise TypeError("The sum of a sparse matrix takes no out=. Assign its result.")
        values = accumulating(self._entries.values, dtype)
        if axis is None:
            return ops.sum(values, dtype=dtype)
        kept = 1 - normalize_axis(axis, 2)
        totals = summed_at(values, self.shape[kept], self._entries.coordinates()[kept])
        return self._dense(ops.expand_dims(totals, axis)) if self._is_matrix else totals

    def mean(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
    ) -> Tensor:
        count = self.shape[0] * self.shape[1] if axis is None else self.shape[axis]
        return (self / count).sum(axis, dtype, out)

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            f"The sparse matrix at {user_line()} cannot be compared or assigned into, since its "
            "pattern is fixed. Work on its .data, or add another sparse matrix to it."
        )

    __eq__ = __ne__ = __bool__ = __setitem__ = _refuse  # pyright: ignore[reportAssignmentType]
    __iter__ = None  # or Python would call `__getitem__` for each row


class csr_array(Sparse):
    """Compressed rows: `csr_array((data, indices, indptr), shape)`. It has the fastest products.

    Example:
        >>> a = csr_array((Tensor([1.0, 2.0, 3.0]), [0, 1, 1], [0, 2, 3]), shape=(2, 2))
        >>> (a @ np.ones(2)).tolist()
        [3.0, 3.0]
    """

    format = "csr"


class csc_array(Sparse):
    """Compressed columns: `csc_array((data, indices, indptr), shape)`."""

    format = "csc"


class coo_array(Sparse):
    """Coordinates: `coo_array((data, (row, col)), shape)`. Repeated entries add up."""

    format = "coo"


class csr_matrix(Sparse):
    """Like `csr_array`, but `*` and `**` are matrix products, and sums keep two axes."""

    format, _is_matrix = "csr", True


class csc_matrix(Sparse):
    """Like `csc_array`, but `*` and `**` are matrix products, and sums keep two axes."""

    format, _is_matrix = "csc", True


class coo_matrix(Sparse):
    """Like `coo_array`, but `*` and `**` are matrix products, and sums keep two axes."""

    format, _is_matrix = "coo", True


def kind_for(format: str, is_matrix: bool) -> type[Sparse]:
    for kind in (csr_array, csc_array, coo_array, csr_matrix, csc_matrix, coo_matrix):
        if (kind.format, kind._is_matrix) == (format, is_matrix):
            return kind
    raise ValueError(f'The formats of pb.sparse are "csr", "csc" and "coo", not {format!r}.')


def issparse(x: Any) -> bool:
    """Whether `x` is a sparse matrix, of SciPy's or of `pb.sparse`."""
    return is_sparse(type(x))


def is_number(x: Any) -> bool:
    return not (issparse(x) or isinstance(x, list | tuple) or getattr(x, "ndim", 0))


def is_matrix(x: Any) -> bool:
    """Whether it is of a sparse class for which `*` is the matrix product."""
    return x._is_matrix if isinstance(x, Sparse) else scipy.sparse.isspmatrix(x)


def entries_of(matrix: Any) -> Entries:
    """Those of any matrix. A dense tensor gives all its elements, and an ndarray its nonzeros."""
    if isinstance(matrix, Sparse):
        return matrix._entries
    if issparse(matrix):
        return from_scipy(matrix)
    if isinstance(matrix, np.ndarray):
        return from_scipy(scipy.sparse.coo_array(np.atleast_2d(matrix)))
    checked_shape((dense := ops.atleast_2d(matrix)).shape)
    return entries.whole(dense)


def as_sparse(matrix: Any) -> Any:
    """Our matrix for one of SciPy's."""
    own = entries_of(matrix)
    format = matrix.format if matrix.format in LAYOUTS else own.pattern.layout
    return kind_for(format, is_matrix(matrix))(own)
