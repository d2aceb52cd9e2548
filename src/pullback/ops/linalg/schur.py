"""What goes through the Schur form: Sylvester's equation, and any matrix's root and logarithm."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from pullback.core.errors import ShapeError
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import zeros_like
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.linalg.matrices import (
    adjoint,
    matrices,
    matrix_primitive,
    stacked,
    total,
    with_equal_ranks,
)
from pullback.ops.reduce import reductions
from pullback.ops.registry import public
from pullback.ops.rules import same_spec
from pullback.ops.shape.joining import concatenate

__all__ = ["solve_sylvester"]

NOT_REAL = (
    "This matrix has a negative eigenvalue, so its root, logarithm or power is complex. A dtype "
    "cannot depend on the numbers: pass a complex matrix, as in a + 0j."
)
SINGULAR = "A singular matrix has no logarithm, and so no such power. Add a small diagonal to it."

# log(1 + t) is the integral of solve(1 + s * t, t) over s from 0 to 1. Up to this norm of `t`,
# Gauss's rule of these nodes and weights finds it exactly.
LOG_REACH = 0.25
LOG_RULE = (np.array(np.polynomial.legendre.leggauss(7)) + [[1], [0]]) / 2  # noqa: RUF005


def _each(function: Callable[..., np.ndarray], spec: Spec, *stacks: np.ndarray) -> np.ndarray:
    """`function` of each matrix in double precision, or NaN for one that is not finite."""
    out, lead = np.full(spec.shape, np.nan, spec.dtype), spec.shape[:-2]
    wide = np.result_type(spec.dtype, np.float64)
    stacks = tuple(np.broadcast_to(x, lead + x.shape[-2:]) for x in stacks)
    for i in np.ndindex(lead) if out.size else ():
        if all(np.isfinite(x[i]).all() for x in stacks):
            out[i] = function(*(x[i].astype(wide) for x in stacks))
    return out


def _sylvester(a: np.ndarray, b: np.ndarray, q: np.ndarray) -> np.ndarray:
    schur: Any = scipy.linalg.schur
    trsyl: Any = scipy.linalg.get_lapack_funcs("trsyl", (q,))
    (left, u), (right, v) = schur(a), schur(b)
    y, scale, info = trsyl(left, right, adjoint(u) @ q @ v)
    if info:
        raise np.linalg.LinAlgError(
            "a @ x + x @ b == q is singular, since a and -b share an eigenvalue. The derivative "
            "of sqrtm solves such an equation, and does not exist at a singular matrix."
        )
    return u @ (y / scale) @ adjoint(v)


def _sylvester_spec(a: Any, b: Any, q: Any) -> Spec:
    return stacked((a, b, q), *q.shape[-2:])


def _sylvester_vjp(g: Any, x: Any, args: Any, needs: Any) -> tuple[Any, Any, Any]:
    y = _sylvester_p.on(adjoint(args[0]), adjoint(args[1]), g)
    return -(y @ adjoint(x)) if needs[0] else None, -(adjoint(x) @ y) if needs[1] else None, y


def _sylvester_jvp(tangents: Any, x: Any, args: Any) -> Any:
    da, db, dq = tangents
    change = total(dq, None if da is None else -(da @ x), None if db is None else -(x @ db))
    return _sylvester_p.on(args[0], args[1], change)


_sylvester_p: Primitive = matrix_primitive(
    "solve_sylvester",
    lambda *args: _each(_sylvester, _sylvester_spec(*args), *args),
    spec=_sylvester_spec,
    vjp=_sylvester_vjp,
    jvp=_sylvester_jvp,
    routine="solve_sylvester",
)


@public
def solve_sylvester(a: Any, b: Any, q: Any) -> Tensor:
    """The `x` with `a @ x + x @ b == q`. If `a` and `-b` share an eigenvalue, it raises."""
    a, b = (matrices(x, "solve_sylvester", square=True) for x in (a, b))
    if (q := as_tensor(q)).shape[-2:] != (sizes := (a.shape[-1], b.shape[-1])):
        raise ShapeError(f"solve_sylvester needs a q of shape {sizes}, not {q.shape}.")
    return _sylvester_p(*with_equal_ranks(a, b, q))


def _like(a: np.ndarray, result: Any) -> np.ndarray:
    """The result, real if `a` is."""
    if a.dtype.kind == "c" or not np.iscomplexobj(result):
        return result
    if abs(result.imag).max() > 1e-7 * abs(result).max():  # the root of a rounding error is 1e-8
        raise np.linalg.LinAlgError(NOT_REAL)
    return result.real


def _logarithm(a: np.ndarray) -> np.ndarray:
    """By roots and a Padé approximant (Kenney and Laub, 1989).

    SciPy's own warns of errors of 1e-13, as derivatives have, and draws from NumPy's generator.
    """
    linalg: Any = scipy.linalg
    t, z = linalg.schur(a)
    t, z = (t, z) if a.dtype.kind == "c" else linalg.rsf2csf(t, z)
    if np.linalg.slogdet(a).sign == 0 or not t.diagonal().all():
        raise np.linalg.LinAlgError(SINGULAR)
    identity, scale = np.eye(len(a)), 1.0
    while LOG_REACH < np.linalg.norm(t - identity, 1) < np.inf:
        t, scale = linalg.sqrtm(t), 2 * scale
    t = t - identity
    terms = (w * linalg.solve_triangular(identity + s * t, t) for s, w in LOG_RULE.T)
    return _like(a, z @ (scale * total(*terms)) @ adjoint(z))


# x @ x == a, so x @ dx + dx @ x == da.
sqrtm_p = matrix_primitive(
    "sqrtm",
    lambda a: _each(lambda x: _like(x, scipy.linalg.sqrtm(x)), same_spec(a), a),
    spec=same_spec,
    vjp=lambda g, x, args, needs: (_sylvester_p.on(adjoint(x), adjoint(x), g),),
    jvp=lambda tangents, x, args: _sylvester_p.on(x, x, tangents[0]),
    routine="sqrtm",
)


def _log_derivative(a: Any, direction: Any) -> Tensor:
    """The upper right block of `logm([[a, direction], [0, a]])`, for a direction as long as `a`."""
    n = a.shape[-1]
    size, length = (
        reductions.max(abs(stop_gradient(x)), (-2, -1), keepdims=True) for x in (a, direction)
    )
    length = where(length > 0, length / size, 1)
    top = concatenate([a, direction / length], axis=-1)
    bottom = concatenate([zeros_like(a), a], axis=-1)
    return logm_p(concatenate([top, bottom], axis=-2))[..., :n, n:] * length


logm_p: Primitive = matrix_primitive(
    "logm",
    lambda a: _each(_logarithm, same_spec(a), a),
    spec=same_spec,
    vjp=lambda g, out, args, needs: (_log_derivative(adjoint(args[0]), g),),
    jvp=lambda tangents, out, args: _log_derivative(args[0], tangents[0]),
    routine="logm",
)
