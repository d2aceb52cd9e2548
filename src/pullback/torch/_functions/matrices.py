"""The older names for linear algebra, which PyTorch keeps at its top level."""

from typing import Any

from pullback import linalg, ops
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.identity import overwrite_p
from pullback.torch._functions.arguments import named
from pullback.torch._functions.shapes import adjoint
from pullback.torch._spelling import named_result, refuse, spelling

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "det", "inverse", "logdet", "lu", "lu_unpack",
    "matrix_exp", "matrix_power", "pinverse", "qr", "slogdet", "svd", "triangular_solve",
]  # fmt: skip

_Svd, _Qr = named_result("svd", "U", "S", "V"), named_result("qr", "Q", "R")
_SignAndLog = named_result("slogdet", "sign", "logabsdet")
_Unpacked = named_result("lu_unpack", "P", "L", "U")
_Solved = named_result("triangular_solve", "solution", "cloned_coefficient")

det = named("det", lambda input: linalg.det(input))
slogdet = named("slogdet", lambda input: _SignAndLog(*linalg.slogdet(input)))
inverse = named("inverse", lambda input: linalg.inv(input))
pinverse = named("pinverse", lambda input, rcond=1e-15: linalg.pinv(input, rcond))
matrix_exp = named("matrix_exp", lambda input: linalg.expm(input))
matrix_power = named("matrix_power", lambda input, n: ops.copy(linalg.matrix_power(input, n)))


@spelling
def logdet(input: Any) -> Tensor:
    """The logarithm of the determinant; NaN where a real one is negative."""
    sign, size = linalg.slogdet(input)
    return ops.log(sign) + size if sign.dtype.kind == "c" else ops.where(sign < 0, ops.nan, size)


@spelling
def cholesky(input: Any, upper: bool = False) -> Tensor:
    """The triangular factor of a positive definite matrix."""
    both = overwrite_p((input + adjoint(input)) / 2, input)  # so the gradient is symmetric
    return linalg.cholesky(both, upper=upper)


@spelling
def cholesky_solve(input: Any, input2: Any, upper: bool = False) -> Tensor:
    """The solution for the right sides `input`, given the factor `input2` of the matrix."""
    lower = adjoint(input2) if upper else input2
    half = triangular_solve(input, lower, upper=False).solution
    solution = triangular_solve(half, adjoint(lower)).solution
    if input2._node is None:
        return solution
    # PyTorch differentiates as if both triangles of the factor were read.
    lower = overwrite_p(lower, ops.tril(lower))
    return overwrite_p(linalg.solve(lower @ adjoint(lower), input), solution)


@spelling
def cholesky_inverse(input: Any, upper: bool = False) -> Tensor:
    """The inverse of a matrix, given its factor."""
    return cholesky_solve(ops.eye(input.shape[-1], dtype=input.dtype), input, upper)


@spelling
def triangular_solve(
    b: Any, A: Any, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    """The solution of a triangular system, and a copy of its matrix."""
    batch = ops.broadcast_shapes(A.shape[:-2], b.shape[:-2])
    A, b = (ops.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (A, b))
    x = linalg.solve_triangular(A, b, int(transpose), not upper, unitriangular)
    return _Solved(x, ops.copy(A))


@spelling
def lu(A: Any, pivot: bool = True, get_infos: bool = False) -> Any:
    """`linalg.lu_factor`."""
    refuse("lu", pivot=not pivot, get_infos=get_infos)
    packed, pivots = linalg.lu_factor(A)
    return packed, pivots + 1


@spelling
def lu_unpack(
    LU_data: Any, LU_pivots: Any, unpack_data: bool = True, unpack_pivots: bool = True
) -> Any:
    """The permutation and the two triangles that `linalg.lu_factor` packs."""
    (rows, columns), dtype = LU_data.shape[-2:], LU_data.dtype
    count, places = min(rows, columns), ops.arange(rows)
    order = ops.broadcast_to(places, LU_data.shape[:-1])
    for i in range(count if unpack_pivots else 0):
        other = LU_pivots[..., i, None] - 1
        swapped = ops.where(places == i, other, ops.where(places == other, i, places))
        order = ops.take_along_axis(order, swapped, -1)
    parts = [
        (places[:, None] == order[..., None, :]).astype(dtype),
        ops.tril(LU_data[..., :count], -1) + ops.eye(rows, count, dtype=dtype),
        ops.triu(LU_data[..., :count, :]),
    ]
    wanted = (unpack_pivots, unpack_data, unpack_data)
    return _Unpacked(*(x if keep else ops.zeros(0, dtype) for x, keep in zip(parts, wanted)))


@spelling
def qr(input: Any, some: bool = True) -> Any:
    """An orthogonal and a triangular factor."""
    return _Qr(*linalg.qr(input, "reduced" if some else "complete"))


@spelling
def svd(input: Any, some: bool = True, compute_uv: bool = True) -> Any:
    """The singular values and vectors. Unlike `linalg.svd`, it gives `V` and not its adjoint."""
    if compute_uv:
        u, s, vh = linalg.svd(input, full_matrices=not some)
        return _Svd(u, s, adjoint(vh))
    u, v = (ops.zeros((*input.shape[:-2], n, n), input.dtype) for n in input.shape[-2:])
    return _Svd(u, linalg.svdvals(input), v)
