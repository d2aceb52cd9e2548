"""Conjugate gradients. A derivative is another solve, and not a walk back through the steps."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse.linalg

from pullback import ops
from pullback.core.capture import Capture
from pullback.core.errors import CaptureError, ShapeError, user_line
from pullback.core.halves import kind_of, widened
from pullback.core.ir import Graph, Spec
from pullback.core.mode import mode, suspended
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.sparse.arrays import Sparse, issparse
from pullback.sparse.entries import times_dense
from pullback.sparse.operands import as_factor
from pullback.sparse.pattern import checked_shape
from pullback.transforms.bodies import Bodies
from pullback.transforms.control.scan import scan
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.opaque import Opaque, opaque_p
from pullback.transforms.subgraphs import (
    GraphPrimitive,
    linearized_graph,
    present,
    select,
    split,
    spread,
    vjp_graph,
)
from pullback.transforms.tracing import build, replay, trace

_COUNT = np.dtype(np.int64)
_STEPS_FOR_EACH_ROW = 10


class LinearOperator:
    """A matrix that is known by its product with a vector.

    Args:
        shape: That of the matrix.
        matvec: A linear function of a vector. It is captured, and what it closes over can be
            differentiated.
        dtype: That of the matrix, if it is wider than that of the vectors.
    """

    def __init__(self, shape: Any, matvec: Callable[[Any], Any], *, dtype: Any = None) -> None:
        self.shape, self.matvec, self.dtype = checked_shape(shape), matvec, dtype

    def __matmul__(self, x: Any) -> Any:
        return self.matvec(x)


def _iterate(
    *args: Tensor, product: Graph, guide: Graph, maxiter: int, callback: Any
) -> list[Tensor]:
    """The solution, and 0 or else `maxiter`. Both graphs take the constants and then a vector."""
    *consts, b, start, limit = args

    def squared(r: Tensor) -> Tensor:
        return ops.real(ops.vdot(r, r))

    def goes_on(state: Any) -> Tensor:
        return (state[0] < maxiter) & (squared(state[2]) > limit)

    def step(state: Any) -> Any:
        count, x, r, p, before = state
        (z,) = replay(guide, [*consts, r])
        now = ops.vdot(r, z)
        p = z + ops.where(count == 0, 0, now / before) * p
        (q,) = replay(product, [*consts, p])
        length = now / ops.vdot(p, q)
        x = x + length * p
        if callback is not None:
            callback(np.array(x.numpy()) * scale.numpy())
        return count + 1, x, r - length * q, p, now

    # With the largest element of `b` near 1, no square overflows or underflows.
    largest = ops.max(ops.abs(b), initial=0)
    scale = ops.exp2(ops.floor(ops.log2(ops.where(largest > 0, largest, 1))))
    b, x, limit = b / scale, ops.where(largest == 0, 0, start) / scale, ops.square(limit / scale)
    r = b - replay(product, [*consts, x])[0]
    state = ops.zeros((), _COUNT), x, r, ops.zeros_like(b), ops.ones((), b.dtype)
    count, x, r, *_ = while_loop(goes_on, step, state)
    return [x * scale, ops.where((count < maxiter) & (squared(r) <= limit), 0, maxiter)]


def _evaluate(*arrays: np.ndarray, **params: Any) -> list[np.ndarray]:
    with suspended(grad=False), np.errstate(all="ignore"):
        return [as_tensor(y).numpy() for y in _solve(*map(wrap, arrays), **params)]


def _norm(x: Tensor) -> Tensor:
    largest = ops.max(ops.abs(x), initial=0)
    unit = x / ops.where(largest > 0, largest, 1)
    return largest * ops.sqrt(ops.real(ops.vdot(unit, unit)))


def _solve(*args: Tensor, **params: Any) -> list[Tensor]:
    *consts, b, start, rtol, atol = args
    return _iterate(*consts, b, start, ops.maximum(atol, rtol * _norm(b)), **params)


def _again(rhs: Any, args: Any, product: Graph, guide: Graph, maxiter: int) -> Tensor:
    """The solve for a derivative. It is NaN if it fails."""
    *consts, b, _, rtol, atol = map(as_tensor, args)
    rhs, eps = as_tensor(rhs), np.finfo(b.dtype).eps
    # `atol` is in the units of `b`, and a derivative has others.
    size = _norm(ops.stop_gradient(b))
    relative = ops.clip(atol / ops.where(size > 0, size, 1), eps, eps**0.5)
    x, failure = cg_p(
        *consts,
        rhs,
        ops.zeros_like(rhs),
        ops.where(rtol > 0, rtol, relative),
        ops.zeros_like(atol),
        product=product,
        guide=guide,
        maxiter=max(maxiter, _STEPS_FOR_EACH_ROW * rhs.size),
        callback=None,
    )
    return _spoiled(x, failure != 0)


def _spoiled(x: Tensor, has_failed: Any) -> Tensor:
    """NaN throughout after a failure. As a product, it spoils further derivatives too."""
    return x * ops.where(has_failed, np.nan, ops.ones((), x.dtype))


def _adjoint(product: Graph) -> Graph:
    """The matrix should be its own adjoint. But one that is nearly so converges too."""
    count = len(product.inputs)
    pull = vjp_graph(product, [True], [False] * (count - 1) + [True])
    return build(
        lambda *xs: replay(pull, [*xs[:-1], ops.zeros_like(xs[-1]), xs[-1]]), product.inputs
    ).pruned()


def _vjp(
    g: Any, out: Any, args: Any, needs: Any, product: Graph, callback: Any, **params: Any
) -> list[Any]:
    (x, info), count = out, len(args) - 4
    by_b = _again(g[0], args, _adjoint(product), **params)
    operands = [*map(as_tensor, (*args[:count], x))]
    by_consts = linearized_graph(product, operands, [*needs[:count], False]).pull([-by_b])
    has_failed = (as_tensor(info) != 0) & ops.any(
        g[0] != 0
    )  # a solution that is unused does no harm
    *by_consts, by_b = (_spoiled(gradient, has_failed) for gradient in (*by_consts, by_b))
    return [*spread(by_consts, needs[:count]), by_b, None, None, None]


def _jvp(
    tangents: Any, out: Any, args: Any, product: Graph, callback: Any, **params: Any
) -> list[Any]:
    (x, info), (d_consts, (change,), _) = out, split(tangents, len(args) - 4, 1)
    if any(active := present(d_consts)):
        operands = [*map(as_tensor, (*args[: len(active)], x))]
        (moved,) = linearized_graph(product, operands, [*active, False]).push(
            select(d_consts, active)
        )
        change = -moved if change is None else change - moved
    if change is None:
        return [None, None]
    return [_spoiled(_again(change, args, product, **params), as_tensor(info) != 0), None]


def _batch(args: Any, batched: Any, **params: Any) -> list[Tensor]:
    """One example after another, each with as many steps as it needs."""

    def solve(_: None, own: list[Tensor]) -> tuple[None, list[Tensor]]:
        return None, cg_p(*spread(own, batched, args), **params)

    return scan(solve, None, select(args, batched))[1]


# Its operands are `(*consts, b, x0, rtol, atol)`, and its results the solution and SciPy's `info`.
cg_p: GraphPrimitive = GraphPrimitive(
    "sparse.cg",
    _evaluate,
    spec=lambda *args, **_: [Spec(args[-4].shape, args[-4].dtype), Spec((), _COUNT)],
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    decompose=_solve,
    flow=lambda flags, **_: [any(flags[:-3]), False],
)


def _as_function(matrix: Any, size: int, name: str) -> tuple[Callable[[Tensor], Any], Any]:
    """The product of a matrix with a vector, and the matrix's dtype if it has one."""
    is_foreign = isinstance(matrix, scipy.sparse.linalg.LinearOperator)
    if not (is_foreign or issparse(matrix) or isinstance(matrix, LinearOperator)):
        matrix = as_tensor(matrix)
    if tuple(matrix.shape) != (size, size):
        raise ShapeError(f"cg needs {name} of shape {(size, size)} for its b, not {matrix.shape}.")
    if is_foreign and name == "A":
        raise TypeError(
            "SciPy's LinearOperator hides what it computes with, which would lose its gradient. "
            "Give pb.sparse.linalg.LinearOperator(shape, matvec), or the matrix itself."
        )
    if is_foreign:  # a preconditioner has no part in any derivative

        def call(r: Tensor) -> list[Tensor]:
            return [as_tensor(matrix.matvec(np.array(r.numpy())), r.dtype)]

        return lambda r: opaque_p(r, rule=Opaque(name, call, [Spec(r.shape, r.dtype)]))[0], None
    if not issparse(matrix):
        return matrix.__matmul__, matrix.dtype
    factor = as_factor(matrix.tocsr() if isinstance(matrix, Sparse) else matrix)
    return lambda x: times_dense(factor, x), matrix.dtype


def _captured(function: Callable[[Tensor], Any], vector: Spec) -> Capture:
    def fitted(x: Tensor) -> Tensor:
        y = as_tensor(function(x))
        if y.dtype.kind == "c" and vector.dtype.kind != "c":
            raise TypeError("cg cannot take a complex M for a real system.")
        return as_tensor(y, vector.dtype).reshape(vector.shape)

    return trace(fitted, [vector])[0]


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[np.ndarray], Any] | None = None,
) -> tuple[Tensor, Tensor]:
    """Solves `A @ x = b` for a Hermitian positive definite `A`, by conjugate gradients.

    A derivative is another solve to the same `rtol`. If either solve fails, it is NaN.

    Args:
        A: A sparse or dense matrix, or a `LinearOperator` of this module.
        b: A vector, or a single column.
        x0: The first guess; zeros by default.
        rtol: It ends once `norm(b - A @ x) <= max(rtol * norm(b), atol)`.
        atol: See `rtol`.
        maxiter: The most steps to take; by default ten for each row.
        M: Something near the inverse of `A`. It may be SciPy's `LinearOperator` too.
        callback: Gets the numbers of `x` after each step. A captured call cannot have one.

    Returns:
        The solution, and `info`: 0 if it has converged, and otherwise `maxiter`.

    Example:
        >>> x, info = cg(scipy.sparse.diags_array([2.0, 2.0]), [1.0, 3.0])
        >>> x.tolist(), int(info)
        ([0.5, 1.5], 0)
    """
    b = as_tensor(b)
    if b.ndim == 0 or b.shape[1:] not in ((), (1,)):
        raise ShapeError(f"cg solves for one vector, not shape {b.shape}. Use pb.vmap for several.")
    size = len(b)
    maxiter = max(_STEPS_FOR_EACH_ROW * size, 1) if maxiter is None else operator.index(maxiter)
    if maxiter < 1 or any(type(x) in (int, float) and not x >= 0 for x in (rtol, atol)):
        raise ValueError("cg needs a positive maxiter, and tolerances that are not negative.")
    if callback is not None and mode.capture is not None:
        raise CaptureError(f"The cg at {user_line()} is captured, so it cannot call back.")
    times, kind = _as_function(A, size, "A")
    guess = (lambda r: r) if M is None else _as_function(M, size, "M")[0]
    dtype = b.dtype if kind is None else np.result_type(b.dtype, kind)
    dtype = widened(dtype) if kind_of(dtype) in "fc" else np.dtype(np.float64)
    if isinstance(A, LinearOperator):  # what it closes over may be wider than `b`
        dtype = np.result_type(
            dtype, trace(times, [Spec((size,), dtype)])[0].graph.outputs[0].dtype
        )
    vector = Spec((size,), dtype)
    bodies = Bodies("cg", _captured(times, vector), _captured(guess, vector))
    if bodies.state:
        raise CaptureError(f"A matvec of the cg at {user_line()} writes or draws random numbers.")
    start = ops.zeros(*vector) if x0 is None else as_tensor(x0, dtype).reshape(size)
    settings = [start, *(as_tensor(x, np.finfo(dtype).dtype) for x in (rtol, atol))]
    x, info = cg_p(
        *bodies.consts,
        as_tensor(b, dtype).reshape(size),
        *map(ops.stop_gradient, settings),
        product=bodies.graphs[0],
        guide=bodies.graphs[1],
        maxiter=maxiter,
        callback=callback,
    )
    return x, info
