"""Solving by SciPy's LU factorization, which the derivatives use again."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from pullback import ops
from pullback.core.errors import ShapeError, warn_user
from pullback.core.halves import widened
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import iota
from pullback.ops.operands import inexact, promoted
from pullback.ops.rules import conjugate
from pullback.ops.shape.reshaping import with_batch_axis
from pullback.sparse.arrays import entries_of, issparse
from pullback.sparse.pattern import tensors
from pullback.sparse.products import by_coordinates

_ORDERINGS = ("NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD")
_LEAST_ACCURACY = 0.01  # the relative error beyond which a matrix counts as singular
_SINGULAR = (
    "Check the boundary conditions, and that no row or column is empty or repeats the others."
)


class _Factors:
    """The LU factors of a matrix, and a copy of its arrays by which to know it again."""

    def __init__(self, arrays: tuple[np.ndarray, ...], size: int, ordering: str) -> None:
        self.arrays, self.size, self.ordering = [np.array(x) for x in arrays], size, ordering
        data, row, column = arrays
        matrix: Any = scipy.sparse.coo_array((data, (row, column)), (size, size)).tocsc()
        matrix.indices, matrix.indptr = scipy.sparse.safely_cast_index_arrays(matrix)
        try:
            self.lu = scipy.sparse.linalg.splu(matrix, permc_spec=ordering)
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
            raise np.linalg.LinAlgError(f"Singular matrix. {_SINGULAR}") from error
        self.is_doubtful = not self._error(abs(matrix)) < _LEAST_ACCURACY

    def _error(self, magnitudes: Any) -> float:
        """An estimate of a solution's relative error, which scaling the rows does not change.

        Rounding seldom leaves a singular matrix a pivot of exactly 0. It shows instead in a
        solution so large that the terms of some row cancel in all their digits.
        """
        scales = magnitudes.sum(axis=1)
        probe = scales * np.random.default_rng(0).uniform(-0.5, 1.5, self.size)
        terms = magnitudes @ abs(self.lu.solve(probe.astype(self.arrays[0].dtype)))
        return np.max(terms / scales) * np.finfo(scales.dtype).eps

    def are_of(self, arrays: tuple[np.ndarray, ...], size: int, ordering: str) -> bool:
        is_alike = (size, ordering, arrays[0].dtype) == (
            self.size,
            self.ordering,
            self.arrays[0].dtype,
        )
        return is_alike and all(map(np.array_equal, arrays, self.arrays))


class Factorizer:
    """Keeps the factors that one solve has used last, for its derivatives and its next run.

    It compares the numbers each time, so it is never stale. Solves in a row with one matrix, as
    in time stepping, share one set of factors for as long as any of them is alive.
    """

    _latest: ClassVar[weakref.ref[_Factors] | None] = None

    def __init__(self, ordering: str | None) -> None:
        self.ordering = "COLAMD" if ordering is None else ordering
        if self.ordering not in _ORDERINGS:
            raise ValueError(f"permc_spec is one of {', '.join(_ORDERINGS)}, not {ordering!r}.")
        self._own: _Factors | None = None

    def factors(self, arrays: tuple[np.ndarray, ...], size: int) -> _Factors:
        known = (self._own, Factorizer._latest and Factorizer._latest())
        found = next((x for x in known if x and x.are_of(arrays, size, self.ordering)), None)
        if found is None:
            self._own = known = None  # their memory is free for the new ones
            found = _Factors(arrays, size, self.ordering)
        self._own, Factorizer._latest = found, weakref.ref(found)
        return found


def _evaluate(
    data: np.ndarray, b: np.ndarray, *pattern: np.ndarray, adjoint: bool, factorizer: Factorizer
) -> np.ndarray:
    if not (b.size and np.isfinite(data).all()):
        return np.full(b.shape, np.nan, b.dtype)
    factors = factorizer.factors((data, *pattern), len(b))
    if factors.is_doubtful:
        warn_user(
            f"The sparse matrix is singular to the precision of {b.dtype}, or nearly. The "
            f"solution and its derivatives may have few correct digits or none. {_SINGULAR}"
        )
    return factors.lu.solve(b, trans="H" if adjoint else "N")


def _vjp(g: Any, x: Any, args: Any, needs: Any, adjoint: bool, **params: Any) -> tuple[Any, Any]:
    data, _, *pattern = args
    by_b = solve_p.on(data, g, *pattern, adjoint=not adjoint, **params)
    if not needs[0]:
        return None, by_b
    left, right = (x, by_b) if adjoint else (by_b, x)
    return -by_coordinates(left, conjugate(right), pattern, "entries", len(data)), by_b


def _jvp(tangents: Any, x: Any, args: Any, adjoint: bool, **params: Any) -> Any:
    (d_data, change, *_), (data, _, *pattern) = tangents, args
    if d_data is not None:
        d_data, gives = (conjugate(d_data), "columns") if adjoint else (d_data, "rows")
        product = by_coordinates(d_data, x, pattern, gives, len(x))
        change = -product if change is None else change - product
    return solve_p.on(data, change, *pattern, adjoint=adjoint, **params)


def _batch(args: Any, batched: Any, **params: Any) -> Tensor:
    data, b, *pattern = args
    if list(batched) == [False, True, False, False]:  # the examples become further columns
        count, size, depth = b.shape
        x = solve_p(data, ops.moveaxis(b, 0, 1).reshape(size, count * depth), *pattern, **params)
        return ops.moveaxis(x.reshape(size, count, depth), 1, 0)
    # The matrices become the blocks of one, whose factors the backward pass finds again.
    data, b, *pattern = with_batch_axis(args, batched)
    count, size, depth = b.shape
    pattern = [(indices + size * iota(count)[:, None]).ravel() for indices in pattern]
    x = solve_p(data.ravel(), b.reshape(count * size, depth), *pattern, **params)
    return x.reshape(b.shape)


# `solve(data, b, row, column)` for the columns of `b`, with the matrix or with its adjoint.
solve_p: Primitive = Primitive(
    "sparse.solve",
    _evaluate,
    spec=lambda data, b, *_, **__: Spec(b.shape, b.dtype),
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
)


class splu:
    """A square matrix that is factored once, at its first `solve`, for any number of them.

    Args:
        A: A sparse matrix, of SciPy's or of `pb.sparse`.
        permc_spec: How SuperLU orders the columns. For a symmetric positive definite matrix,
            "MMD_AT_PLUS_A" is often faster than the default, "COLAMD".
    """

    def __init__(self, A: Any, permc_spec: str | None = None) -> None:
        values, pattern = entries_of(A if issparse(A) else as_tensor(A))
        if pattern.shape[0] != pattern.shape[1]:
            raise ShapeError(f"Only a square matrix can be solved with, not {pattern.shape}.")
        self.shape, self._factorizer = pattern.shape, Factorizer(permc_spec)
        self._values, self._pattern = values.copy(), pattern

    def solve(self, rhs: Any, trans: str = "N") -> Tensor:
        """The solution with the matrix ("N"), its transpose ("T") or its adjoint ("H")."""
        if trans not in ("N", "T", "H"):
            raise ValueError(f'trans is "N", "T" or "H", not {trans!r}.')
        if issparse(rhs):
            raise TypeError("The solution for a sparse right side is dense. Give b.toarray().")
        b = as_tensor(rhs)
        if b.ndim not in (1, 2) or len(b) != self.shape[0]:
            raise ShapeError(f"A matrix of shape {self.shape} cannot solve for shape {b.shape}.")
        data, b = promoted([self._values, b])
        dtype = inexact(b).dtype
        data, columns = promoted([data, b if b.ndim == 2 else b[:, None]], widened(dtype))
        flip = conjugate if trans == "T" else lambda x: x
        pattern = tensors(*self._pattern.coordinates())
        x = solve_p(
            data, flip(columns), *pattern, adjoint=trans != "N", factorizer=self._factorizer
        )
        return flip(x).reshape(b.shape).astype(dtype)


def factorized(A: Any) -> Callable[[Any], Tensor]:
    """A function that solves `A @ x = b` for any `b`, with one factorization."""
    return splu(A).solve


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Tensor:
    """The solution of `A @ x = b`. Its derivatives use the same factorization.

    Args:
        A: A square sparse matrix, of SciPy's or of `pb.sparse`.
        b: A vector or a dense matrix. As in SciPy, a single column gives a vector.
        permc_spec: See `splu`.
        use_umfpack: Permits another solver than SuperLU, which is never taken.

    Raises:
        numpy.linalg.LinAlgError: `A` is singular. If only rounding hides that, it warns.

    Example:
        >>> spsolve(scipy.sparse.diags_array([2.0, 4.0]), [1.0, 1.0]).tolist()
        [0.5, 0.25]
    """
    x = splu(A, permc_spec).solve(b)
    return x.flatten() if x.shape[1:] == (1,) else x
