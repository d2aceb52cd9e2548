"""Eigenvalues and eigenvectors.

With `E = inv(V) @ dA @ V`, the values change by the diagonal of `E`, and the vectors by
`V @ (E * inverse_gaps(values))`.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.family import chain
from pullback.ops.linalg.matrices import (
    MatrixShapeError,
    adjoint,
    diagonal_matrix,
    from_lower,
    guarded,
    inverse_gaps,
    matrices,
    matrix_primitive,
    stacked,
    tied,
    to_lower,
    total,
)
from pullback.ops.linalg.solving import cholesky, solve_p, solve_triangular
from pullback.ops.registry import public
from pullback.ops.rules import TIES, Ties, same_spec

__all__ = ["eig", "eigh", "eigvals", "eigvalsh"]


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _eigh_vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any]:
    (by_values, by_vectors), (values, v) = g, out
    left = total(
        None if by_values is None else guarded(v, values) * by_values[..., None, :],
        None if by_vectors is None else v @ chain(adjoint(v) @ by_vectors, inverse_gaps(values)),
    )
    return (to_lower(left @ adjoint(v)),)


def _values_spec(a: Any) -> Spec:
    return stacked([a], a.shape[-1], real=True)


def _ties(values: Tensor, *vectors: Tensor) -> list[Tensor]:
    found = tied(values)
    return [found, *(found[..., None, :] for _ in vectors)]


def _hermitian(name: str, triangle: str = "L") -> Primitive:
    def vjp(*args: Any, **_: Any) -> tuple[Any]:
        return _eigh_vjp(*args) if triangle == "L" else (adjoint(*_eigh_vjp(*args)),)

    return matrix_primitive(
        name,
        lambda a, **_: np.linalg.eigh(a, triangle),  # pyright: ignore[reportArgumentType, reportCallIssue]
        spec=lambda a, **_: [_values_spec(a), same_spec(a)],
        vjp=vjp,
        multiple=True,
        routine=name,
    )


_eigh_p = _hermitian("eigh")
_eigh_upper_p = _hermitian("eigh_upper", "U")  # LAPACK gives its vectors other signs
eigenbasis_p = _hermitian("eigenbasis")  # its vectors may have any sign, which allows quicker code
_eigvalsh_p = matrix_primitive(
    "eigvalsh",
    np.linalg.eigvalsh,
    spec=_values_spec,
    vjp=lambda g, out, args, needs: _eigh_vjp((g, None), eigenbasis_p.on(*args), args, needs),
    routine="eigenbasis",
)


def is_lower(triangle: Any) -> bool:
    """Whether `UPLO` names the lower triangle."""
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f'UPLO is "L" or "U", not {triangle!r}.')
    return triangle.upper() == "L"


def _metric_and_triangle(second: Any, b: Any, lower: bool | None) -> tuple[Any, bool]:
    """The second argument is NumPy's `UPLO` if it is text, and otherwise SciPy's `b`."""
    if not isinstance(second, str):
        if b is not None:
            raise TypeError("The matrix b is given twice.")
        second, b = "L", second
    if lower and not is_lower(second):
        raise ValueError('UPLO="U" and lower=True name different triangles.')
    return b, is_lower(second) and (lower is None or bool(lower))


def _standard_form(a: Tensor, b: Any, lower: bool, kind: int) -> tuple[Tensor, Tensor]:
    """A matrix with the eigenvalues of the pair, and the lower Cholesky factor of `b`."""
    b = matrices(b, "eigh", square=True)
    if b.shape[-1] != a.shape[-1]:
        raise MatrixShapeError(f"eigh needs two matrices of one size, not {a.shape} and {b.shape}.")
    a, factor = from_lower(a if lower else adjoint(a)), cholesky(b if lower else adjoint(b))
    if kind != 1:
        return adjoint(factor) @ a @ factor, factor
    half = solve_triangular(factor, a, lower=True)
    return solve_triangular(factor, adjoint(half), lower=True), factor


def _subset(ends: Any, n: int) -> slice:
    first, last = map(operator.index, ends)
    if not 0 <= first <= last < n:
        raise ValueError(f"subset_by_index needs 0 <= first <= last < {n}, not {ends}.")
    return slice(first, last + 1)


@public
def eigh(
    a: Any,
    UPLO: Any = "L",
    *,
    b: Any = None,
    lower: bool | None = None,
    eigvals_only: bool = False,
    type: int = 1,
    subset_by_index: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    The vectors of a repeated eigenvalue have no derivative, and one that needs them raises. For a
    function of the matrix, use `eigh_function`.

    Args:
        a: The matrix. One triangle is read, so the other gets gradient 0.
        UPLO: That triangle, "L" or "U". A matrix in this place is `b`, as in SciPy.
        b: A positive definite matrix. Then `a @ v == b @ v * w`, and `v.T @ b @ v` is the identity.
        lower: SciPy's spelling of `UPLO == "L"`.
        eigvals_only: Gives the values alone.
        type: 2 solves `a @ b @ v == v * w` instead, and 3 solves `b @ a @ v == v * w`.
        subset_by_index: The positions of the first and the last eigenvalue to give.
        overwrite_a: Has no effect.
        overwrite_b: Has no effect.
        check_finite: Has no effect.
    """
    a, (b, lower) = matrices(a, "eigh", square=True), _metric_and_triangle(UPLO, b, lower)
    if type not in (1, 2, 3):
        raise ValueError(f"The type of an eigenproblem is 1, 2 or 3, not {type!r}.")
    a, factor = (a, None) if b is None else _standard_form(a, b, lower, type)
    if eigvals_only:
        values, v = _eigvalsh_p(a if lower else adjoint(a)), None
    else:
        values, v = (_eigh_p if lower else _eigh_upper_p)(a)
    if subset_by_index is not None:
        part = _subset(subset_by_index, a.shape[-1])
        values, v = values[..., part], None if v is None else v[..., part]
    if v is None:
        return values
    if factor is not None:
        v = factor @ v if type == 3 else solve_triangular(factor, v, "C", lower=True)
    return EigResult(values, v)


@public
def eigvalsh(a: Any, UPLO: Any = "L", **options: Any) -> Tensor:
    """The eigenvalues of `eigh`, whose arguments it takes."""
    return eigh(matrices(a, "eigvalsh", square=True), UPLO, eigvals_only=True, **options)


def _eig_spec(a: Any) -> list[Spec]:
    dtype = np.result_type(a.dtype, 0j)
    return [Spec(a.shape[:-1], dtype), Spec(a.shape, dtype)]


def _eig_vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any]:
    (by_values, by_vectors), (values, v) = g, out
    core = None if by_values is None else diagonal_matrix(by_values)
    if by_vectors is not None:
        stretch = np.sum(np.conj(v) * by_vectors, axis=-2, keepdims=True).real
        turning = adjoint(v) @ (by_vectors - v * stretch)  # each vector keeps length 1
        core = total(core, chain(turning, np.conj(inverse_gaps(values))))
    return (solve_p.on(adjoint(guarded(v, values)), core @ adjoint(v)),)


_eig_p = matrix_primitive(
    "eig",
    lambda a: [x.astype(np.result_type(a.dtype, 0j), copy=False) for x in np.linalg.eig(a)],
    spec=_eig_spec,
    vjp=_eig_vjp,
    multiple=True,
    routine="eig",
)
TIES.update(
    dict.fromkeys((_eigh_p, _eigh_upper_p, eigenbasis_p, _eigvalsh_p, _eig_p), Ties(0, _ties))
)


@public
def eig(a: Any) -> EigResult:
    """The eigenvalues of a square matrix, and its right eigenvectors as columns of length 1.

    Both are always complex, since a dtype cannot depend on the numbers.
    """
    return EigResult(*_eig_p(matrices(a, "eig", square=True)))


@public
def eigvals(a: Any) -> Tensor:
    """The eigenvalues of `eig`."""
    return _eig_p(matrices(a, "eigvals", square=True))[0]
