"""A function of a Hermitian matrix, with derivatives that need none of its eigenvectors.

In the fixed eigenbasis, a change `e` of the matrix changes the result by `f[w_i, w_j] * e_ij`, then
by the sum over `k` of `f[w_i, w_k, w_j] * e_ik * e_kj`, where the brackets are divided differences
(Daleckii and Krein). That holds at ties, and for a change that is not Hermitian.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.linalg.differences import first_differences
from pullback.linalg.expansion import higher_terms, turned_p
from pullback.ops.elementwise.family import chain
from pullback.ops.linalg.eigen import eigenbasis_p, is_lower
from pullback.ops.linalg.matrices import adjoint, from_lower, matrices
from pullback.ops.reduce.refusals import refuse
from pullback.transforms.derivatives import jvp
from pullback.transforms.vmap import vmap

Function = Callable[[Tensor], Any]


def _may_be_differentiated(a: Tensor) -> bool:
    return mode.capture is not None or (a.requires_grad and mode.grad)


def _slope(f: Function) -> Function:
    return lambda x: jvp(f, (x,), (ops.ones_like(x),))[1]


def in_eigenbasis(f: Function, a: Tensor, w: Tensor, v: Tensor) -> Tensor:
    """`f(a)`, given the constant eigenvalues and vectors of `a`, and an elementwise `f`."""
    with np.errstate(all="ignore"):
        values = as_tensor(f(w))
        result = (v * values[..., None, :]) @ adjoint(v)
        if not (_may_be_differentiated(a) and a.size):
            return result
        midpoints = w[..., None] / 2 + w[..., None, :] / 2
        slopes, curvatures = jvp(_slope(f), (midpoints,), (ops.ones_like(midpoints),))
        samples = first_differences(w, values, slopes, curvatures)
        e = as_tensor(turned_p(a, v), result.dtype)
        terms = chain(e, samples.first) + higher_terms(e, values, samples)
        return result + turned_p(terms, adjoint(v))


def _one_at_a_time(f: Function) -> Function:
    """`f` of each element alone, so that it can be sampled between the eigenvalues."""

    def of_one(x: Tensor) -> Tensor:
        if (y := as_tensor(f(x))).shape:
            raise ShapeError(
                f"eigh_function needs an f that gives one number for one eigenvalue, not shape "
                f"{y.shape}. To give each matrix its own parameters, use pb.vmap."
            )
        return as_tensor(y, np.result_type(x.dtype, y.dtype) if y.dtype.kind in "fc" else x.dtype)

    return lambda x: vmap(of_one)(x.reshape(-1)).reshape(x.shape)


@dispatched
def eigh_function(f: Callable[[Any], Any], a: Any, UPLO: str = "L") -> Tensor:
    """`(v * f(w)) @ v.conj().mT` with `w, v = eigh(a)`, differentiable at repeated eigenvalues.

    It has first and second derivatives in `a` and in whatever `f` closes over. The second takes
    memory for `n ** 3` numbers.

    Args:
        f: An elementwise function of real numbers, which may give complex ones.
        a: A Hermitian matrix, or a stack of them.
        UPLO: The triangle that is read, "L" or "U". The other gets gradient 0.

    Example:
        >>> eigh_function(np.sqrt, np.diag([4.0, 4.0])).tolist()
        [[2.0, 0.0], [0.0, 2.0]]
    """
    a = matrices(a, "eigh_function", square=True)
    a = from_lower(a if is_lower(UPLO) else adjoint(a))
    (w, v), each = eigenbasis_p(ops.stop_gradient(a), any_basis=True), _one_at_a_time(f)
    with np.errstate(all="ignore"):
        alone = ops.stop_gradient(each(w))
        misfit = abs(as_tensor(f(w.copy()), alone.dtype) - alone)
    refuse(
        misfit > float(np.finfo(w.dtype).eps) ** 0.5 * ops.maximum(abs(alone), 1),
        "eigh_function needs an elementwise f, and this one mixes the eigenvalues. Normalize the "
        "result instead: the sum of f(w) is its trace.",
    )
    return in_eigenbasis(each, a, w, v)
