"""Linear systems, inverses and the Cholesky factorization."""

import math
from typing import Any

import numpy as np
import scipy

from pullback.core.errors import ShapeError
from pullback.core.primitive import Primitive, Rule
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import as_ints, normalize_axes
from pullback.ops.linalg.matrices import (
    MatrixShapeError,
    adjoint,
    from_lower,
    lower_half,
    matrices,
    matrix_primitive,
    stacked,
    total,
    with_equal_ranks,
)
from pullback.ops.operands import promoted
from pullback.ops.registry import public
from pullback.ops.rules import same_spec
from pullback.ops.shape.reshaping import moveaxis

__all__ = [
    "cho_factor", "cho_solve", "cholesky", "inv", "solve", "solve_triangular", "tensorinv",
    "tensorsolve",
]  # fmt: skip

_SMALL = 48  # up to this size a call into SciPy's BLAS costs more than the arithmetic it saves


def solver(
    name: str, evaluate: Rule, part_read: Rule, for_adjoint: Rule, routine: str
) -> Primitive:
    """Defines `x = solve(a, b)`, which changes by `solve(a, db - da @ x)`.

    `part_read(a, **params)` keeps the elements that the solver reads, and `for_adjoint(**params)`
    gives the parameters that solve with the adjoint of `a`.
    """

    def share_matrix(a: np.ndarray, b: np.ndarray, **params: Any) -> np.ndarray:
        if a.ndim == 2 or math.prod(a.shape[:-2]) != 1 or not b.size:
            return evaluate(a, b, **params)
        # One matrix for many systems is factored once, with all their columns side by side.
        columns = np.moveaxis(b, -2, 0)
        x = evaluate(a.reshape(a.shape[-2:]), columns.reshape(len(columns), -1), **params)
        return np.moveaxis(x.reshape(columns.shape), 0, -2)

    def vjp(g: Any, out: Any, args: Any, needs: Any, **params: Any) -> tuple[Any, Any]:
        by_b = primitive.on(adjoint(args[0]), g, **for_adjoint(**params))
        return part_read(-(by_b @ adjoint(out)), **params) if needs[0] else None, by_b

    def jvp(tangents: Any, out: Any, args: Any, **params: Any) -> Any:
        da, db = tangents
        change = total(db, None if da is None else -(part_read(da, **params) @ out))
        return primitive.on(args[0], change, **params)

    primitive = matrix_primitive(
        name,
        share_matrix,
        spec=lambda a, b, **_: stacked((a, b), *b.shape[-2:]),
        vjp=vjp,
        jvp=jvp,
        routine=routine,
    )
    return primitive


def _substitute(a: np.ndarray, b: np.ndarray, lower: bool, unit: bool) -> np.ndarray:
    if not unit and not a.diagonal(0, -2, -1).all():
        raise np.linalg.LinAlgError("Singular matrix: the triangle has a zero on its diagonal.")
    n = a.shape[-1]
    if n > _SMALL and b.size:
        trsm: Any = scipy.linalg.get_blas_funcs("trsm", (a, b))
        x = np.empty(*stacked((a, b), *b.shape[-2:]))
        a, b = np.broadcast_to(a, (*x.shape[:-1], n)), np.broadcast_to(b, x.shape)
        for i in np.ndindex(x.shape[:-2]):
            x[i] = trsm(1, a[i], b[i], lower=lower, diag=unit)
        return x
    # LU leaves an upper triangle as it is, so `solve` substitutes, and takes a whole stack at once.
    order = slice(None, None, -1 if lower else 1)
    upper = np.triu(a[..., order, order], int(unit))
    upper = upper + np.eye(n, dtype=a.dtype) if unit else upper
    return np.linalg.solve(upper, b[..., order, :])[..., order, :]


def _triangle(a: Any, lower: bool, unit: bool) -> Any:
    return np.tril(a, -int(unit)) if lower else np.triu(a, int(unit))


solve_p = solver("solve", np.linalg.solve, lambda a: a, dict, routine="solve")
triangular_p = solver(
    "solve_triangular",
    _substitute,
    _triangle,
    lambda lower, unit: {"lower": not lower, "unit": unit},
    routine="solve_triangular",
)


def solve_with(name: str, primitive: Primitive, a: Tensor, b: Any, **params: Any) -> Tensor:
    """Applies a `solver` to a vector or to matrices."""
    a, given = promoted((a, b))
    b = given[:, None] if given.ndim == 1 else given
    if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
        raise ShapeError(
            f"{name} cannot solve {a.shape} for {given.shape}: b needs {a.shape[-1]} rows. "
            "For a stack of vectors, write b[..., None]."
        )
    x = primitive(*with_equal_ranks(a, b), **params)
    return x[..., 0] if given.ndim == 1 else x


@public
def solve(a: Any, b: Any) -> Tensor:
    """The `x` with `a @ x == b`. `b` is one vector if it has one axis, and otherwise matrices."""
    return solve_with("solve", solve_p, matrices(a, "solve", square=True), b)


@public
def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """Like `solve`, but it reads one triangle of `a`. The other gets gradient 0.

    Args:
        a: The matrix.
        b: The right side.
        trans: 0 or "N" solves with `a`, 1 or "T" with its transpose, 2 or "C" with its adjoint.
        lower: Reads the lower triangle, and not the upper.
        unit_diagonal: Takes the diagonal to be ones, without reading it.
        overwrite_b: Has no effect.
        check_finite: Has no effect.
    """
    a = matrices(a, "solve_triangular", square=True)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f'trans is 0, 1, 2, "N", "T" or "C", not {trans!r}.')
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else adjoint(a), not lower
    params = {"lower": bool(lower), "unit": bool(unit_diagonal)}
    return solve_with("solve_triangular", triangular_p, a, b, **params)


def _invert(a: np.ndarray, strict: bool) -> np.ndarray:
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        if strict:
            raise
    singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
    inverse = np.linalg.inv(np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a))
    return np.where(singular, np.nan, inverse)


# Unless it is strict, a singular matrix gives NaN and spares the rest of its stack.
inv_p = matrix_primitive(
    "inv",
    _invert,
    spec=same_spec,
    vjp=lambda g, out, args, needs, strict: (-(adjoint(out) @ g @ adjoint(out)),),
    jvp=lambda tangents, out, args, strict: -(out @ tangents[0] @ out),
    routine="inv",
)


@public
def inv(a: Any) -> Tensor:
    """The inverse. A singular matrix raises `LinAlgError`."""
    return inv_p(matrices(a, "inv", square=True), strict=True)


def _between_inverses(factor: Any, x: Any, lower: bool) -> Any:
    """`inv(factor) @ x @ inv(adjoint(factor))` for a Hermitian `x`."""
    half = triangular_p.on(factor, x, lower=lower, unit=False)
    return triangular_p.on(factor, adjoint(half), lower=lower, unit=False)


def _cholesky_vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any]:
    upper = adjoint(out)
    return (lower_half(_between_inverses(upper, from_lower(upper @ g), lower=False)),)


def _cholesky_jvp(tangents: Any, out: Any, args: Any) -> Any:
    # dA = dL @ L' + L @ dL', and inv(L) @ dL is lower triangular with a real diagonal.
    return out @ lower_half(_between_inverses(out, from_lower(tangents[0]), lower=True))


_cholesky_p = matrix_primitive(
    "cholesky",
    np.linalg.cholesky,
    spec=same_spec,
    vjp=_cholesky_vjp,
    jvp=_cholesky_jvp,
    routine="cholesky",
)


@public
def cholesky(a: Any, /, *, upper: bool = False, lower: bool | None = None) -> Tensor:
    """The lower triangular `L` with `L @ L.conj().mT == a`, or with `upper` its adjoint.

    As in NumPy only that triangle of `a` is read, so the other gets gradient 0. A matrix that is
    not positive definite raises `LinAlgError`. `lower` is SciPy's spelling of `not upper`.
    """
    if upper and lower:
        raise ValueError("A Cholesky factor is upper or lower, not both.")
    a, upper = matrices(a, "cholesky", square=True), upper if lower is None else not lower
    return _cholesky_p(a.mT).mT if upper else _cholesky_p(a)


@public
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """The Cholesky factor and `lower`, as `cho_solve` takes them."""
    return cholesky(a, upper=not lower), lower


@public
def cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    """`solve(a, b)`, given a Cholesky factor of `a` and whether it is the lower one."""
    factor, lower = c_and_lower
    b = as_tensor(b)
    x = b[:, None] if b.ndim == 1 else b
    for trans in ("N", "C") if lower else ("C", "N"):
        x = solve_triangular(factor, x, trans, lower)
    return x[..., 0] if b.ndim == 1 else x


def _as_square(a: Tensor, split: int, name: str) -> Tensor:
    rows, columns = math.prod(a.shape[:split]), math.prod(a.shape[split:])
    if rows != columns:
        raise MatrixShapeError(
            f"{name} needs equally many elements in {a.shape[:split]} and {a.shape[split:]}."
        )
    return a.reshape(rows, columns)


@public
def tensorinv(a: Any, ind: int = 2) -> Tensor:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes."""
    a = as_tensor(a)
    if ind < 1:
        raise ValueError(f"tensorinv needs a positive ind, not {ind}.")
    return inv(_as_square(a, ind, "tensorinv")).reshape(a.shape[ind:] + a.shape[:ind])


@public
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Tensor:
    """The `x` with `tensordot(a, x, x.ndim) == b`, after moving `axes` of `a` to the end."""
    a, b = as_tensor(a), as_tensor(b)
    if axes is not None:
        a = moveaxis(a, normalize_axes(axes, a.ndim), range(-len(as_ints(axes)), 0))
    return solve(_as_square(a, b.ndim, "tensorsolve"), b.ravel()).reshape(a.shape[b.ndim :])
