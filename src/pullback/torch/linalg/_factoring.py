"""Factorizations, eigenvalues and determinants."""

from typing import Any

import numpy as np

from pullback import linalg, ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor
from pullback.ops.linalg.matrices import adjoint
from pullback.torch._spelling import named_result, refuse, spelling, unsupported
from pullback.torch.linalg._operands import check_info, fallible, stack, symmetric

__all__ = [
    "cholesky", "cholesky_ex", "det", "eig", "eigh", "eigvals", "eigvalsh", "householder_product",
    "lu", "lu_factor", "lu_factor_ex", "qr", "slogdet", "svd", "svdvals",
]  # fmt: skip

_Cholesky = named_result("linalg_cholesky_ex", "L", "info")
_Eig = named_result("linalg_eig", "eigenvalues", "eigenvectors")
_Eigh = named_result("linalg_eigh", "eigenvalues", "eigenvectors")
_Lu = named_result("linalg_lu", "P", "L", "U")
_Packed = named_result("linalg_lu_factor", "LU", "pivots")
_PackedWithInfo = named_result("linalg_lu_factor_ex", "LU", "pivots", "info")
_Qr = named_result("linalg_qr", "Q", "R")
_SignAndLog = named_result("linalg_slogdet", "sign", "logabsdet")
_Svd = named_result("linalg_svd", "U", "S", "Vh")


@fallible
def cholesky(input: Any, *, upper: bool = False) -> Tensor:
    """The triangular factor of a positive definite matrix."""
    return linalg.cholesky(symmetric(input, "cholesky"), upper=upper)


@fallible
def cholesky_ex(input: Any, *, upper: bool = False, check_errors: bool = False) -> Any:
    """`cholesky` and an `info`, which is not 0 for a matrix that fails. That one gives NaN."""
    factor, info = linalg.cholesky_ex(symmetric(input, "cholesky_ex"), upper=upper)
    if check_errors:
        check_info(info, "not positive definite")
    return _Cholesky(factor, info)


@spelling
def det(A: Any) -> Tensor:
    """The determinant."""
    return linalg.det(stack(A, "det"))


@spelling
def slogdet(A: Any) -> Any:
    """The determinant's sign, and the logarithm of its magnitude."""
    return _SignAndLog(*linalg.slogdet(stack(A, "slogdet")))


@fallible
def eig(input: Any) -> Any:
    """The eigenvalues and right eigenvectors, as complex numbers."""
    return _Eig(*linalg.eig(stack(input, "eig")))


@fallible
def eigvals(input: Any) -> Tensor:
    """The eigenvalues of `eig`."""
    return linalg.eigvals(stack(input, "eigvals"))


@fallible
def eigh(input: Any, UPLO: str = "L") -> Any:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors."""
    return _Eigh(*linalg.eigh(symmetric(input, "eigh"), UPLO))


@fallible
def eigvalsh(input: Any, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    return linalg.eigvalsh(symmetric(input, "eigvalsh"), UPLO)


@spelling
def householder_product(input: Any, tau: Any) -> Tensor:
    """The first columns of the product of the reflections that lie below the diagonal."""
    a = stack(input, "householder_product")
    rows, columns = a.shape[-2:]
    if tau.shape[:-1] != a.shape[:-2] or not tau.ndim or not rows >= columns >= tau.shape[-1]:
        raise ShapeError(f"householder_product cannot take {a.shape} with a tau of {tau.shape}.")
    result = ops.broadcast_to(ops.eye(rows, columns, dtype=a.dtype), a.shape)
    vectors = ops.tril(a, -1) + result
    for i in reversed(range(tau.shape[-1])):
        v = vectors[..., i : i + 1]
        result = result - (tau[..., i, None, None] * v) @ (adjoint(v) @ result)
    return result


def _pivoting(name: str, pivot: bool) -> None:
    if not pivot:
        unsupported(f"linalg.{name} with pivot=False")


@spelling
def lu(A: Any, *, pivot: bool = True) -> Any:
    """A permutation and two triangles, whose product is the matrix."""
    _pivoting("lu", pivot)
    a = stack(A, "lu")
    permutation, lower, upper = linalg.lu(a)
    return _Lu(ops.astype(permutation, a.dtype), lower, upper)


@fallible
def lu_factor_ex(A: Any, *, pivot: bool = True, check_errors: bool = False) -> Any:
    """`lu_factor` and an `info`: the position, from 1, of the first pivot that is 0, or else 0."""
    _pivoting("lu_factor", pivot)
    packed, pivots = linalg.lu_factor(stack(A, "lu_factor"))
    is_zero = linalg.diagonal(packed) == 0
    is_first = is_zero & (ops.cumsum(is_zero, -1) == 1)
    info = ops.sum(is_first * ops.arange(1, is_zero.shape[-1] + 1), -1).astype(np.int32)
    if check_errors:
        check_info(info, "singular")
    return _PackedWithInfo(packed, pivots + 1, info)


@spelling
def lu_factor(A: Any, *, pivot: bool = True) -> Any:
    """Both triangles in one matrix, and the row that each was swapped with, counted from 1."""
    return _Packed(*lu_factor_ex(A, pivot=pivot, check_errors=True)[:2])


@spelling
def qr(A: Any, mode: str = "reduced") -> Any:
    """An orthogonal and a triangular factor. Mode "r" leaves the first one empty."""
    a = stack(A, "qr")
    return (
        _Qr(ops.zeros(0, a.dtype), linalg.qr(a, "r")) if mode == "r" else _Qr(*linalg.qr(a, mode))
    )


@fallible
def svd(A: Any, full_matrices: bool = True, *, driver: str | None = None) -> Any:
    """The singular vectors and values."""
    refuse("linalg.svd", driver=driver)
    return _Svd(*linalg.svd(stack(A, "svd"), full_matrices))


@fallible
def svdvals(A: Any, *, driver: str | None = None) -> Tensor:
    """The singular values, in descending order."""
    refuse("linalg.svdvals", driver=driver)
    return linalg.svdvals(stack(A, "svdvals"))
