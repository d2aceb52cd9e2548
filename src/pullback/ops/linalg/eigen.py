"""Eigenvalues and eigenvectors.

With `E = inv(V) @ dA @ V`, the values change by the diagonal of `E`, and the vectors by
`V @ (E * inverse_gaps(values))`.
"""

from typing import Any, NamedTuple

import numpy as np

from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.family import chain
from pullback.ops.linalg.matrices import (
    adjoint,
    diagonal_matrix,
    guarded,
    inverse_gaps,
    matrices,
    matrix_primitive,
    stacked,
    to_lower,
    total,
)
from pullback.ops.linalg.solving import solve_p
from pullback.ops.registry import public
from pullback.ops.rules import same_spec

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


def _hermitian(name: str) -> Primitive:
    return matrix_primitive(
        name,
        np.linalg.eigh,
        spec=lambda a: [_values_spec(a), same_spec(a)],
        vjp=_eigh_vjp,
        multiple=True,
        routine=name,
    )


_eigh_p = _hermitian("eigh")
_eigenbasis_p = _hermitian("eigenbasis")  # its vectors may have any sign, which allows quicker code
_eigvalsh_p = matrix_primitive(
    "eigvalsh",
    np.linalg.eigvalsh,
    spec=_values_spec,
    vjp=lambda g, out, args, needs: _eigh_vjp((g, None), _eigenbasis_p.on(*args), args, needs),
    routine="eigenbasis",
)


def _as_lower(a: Any, triangle: str, name: str) -> Tensor:
    a = matrices(a, name, square=True)
    if triangle not in ("L", "U", "l", "u"):
        raise ValueError(f'UPLO is "L" or "U", not {triangle!r}.')
    return a if triangle.upper() == "L" else adjoint(a)


@public
def eigh(a: Any, UPLO: str = "L") -> EigResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    Only the lower ("L") or upper ("U") triangle is read, so the other gets gradient 0. The vectors
    of a repeated eigenvalue have no derivative, and give NaN if they are used.
    """
    return EigResult(*_eigh_p(_as_lower(a, UPLO, "eigh")))


@public
def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    return _eigvalsh_p(_as_lower(a, UPLO, "eigvalsh"))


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
