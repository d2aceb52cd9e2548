"""Logarithms of probabilities: the logistic function, softmax and entropies."""

from typing import Any

import numpy as np

from pullback.core.dispatch import FUNCTIONS
from pullback.core.halves import widened
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, broadcast_shapes
from pullback.ops.elementwise import arithmetic, transcendental
from pullback.ops.elementwise.arithmetic import isnan, sign, where
from pullback.ops.elementwise.family import chain, chain_p
from pullback.ops.elementwise.transcendental import exp, log, logaddexp, sigmoid
from pullback.ops.operands import inexact
from pullback.ops.reduce import reductions
from pullback.ops.reduce.exponentials import exponentials, peak_of
from pullback.ops.reduce.exponentials import logsumexp as plain_logsumexp
from pullback.ops.registry import public
from pullback.ops.shape.reshaping import broadcast_to
from pullback.ops.special.evaluation import floats, special

__all__ = [
    "entr", "expit", "expm1", "log1p", "log_expit", "log_softmax", "logit", "logsumexp",
    "rel_entr", "softmax", "xlog1py", "xlogy",
]  # fmt: skip

expm1 = FUNCTIONS["special.expm1"] = transcendental.expm1
log1p = FUNCTIONS["special.log1p"] = transcendental.log1p
logit = special("logit", lambda x, out: 1 / (x * (1 - x)), doc="`log(x / (1 - x))`.")


@public
def expit(x: Any, /) -> Tensor:
    """`1 / (1 + exp(-x))`, without overflow."""
    return sigmoid(inexact(x))


@public
def log_expit(x: Any, /) -> Tensor:
    """`log(expit(x))`, accurate in both tails."""
    return -logaddexp(0, -inexact(x))


def _times_log(logarithm: Any, x: Any, y: Any) -> Tensor:
    x, y = floats(x, y)
    with np.errstate(all="ignore"):
        return where(isnan(y), x * y, chain_p(x, logarithm(y)))


@public
def xlogy(x: Any, y: Any, /) -> Tensor:
    """`x * log(y)`. Where `x` is 0 it is 0, and so is its derivative in `y`."""
    return _times_log(log, x, y)


@public
def xlog1py(x: Any, y: Any, /) -> Tensor:
    """`x * log1p(y)`. Where `x` is 0 it is 0, and so is its derivative in `y`."""
    return _times_log(transcendental.log1p, x, y)


entr = special("entr", lambda x, out: -1 - np.log(x), doc="`-x * log(x)`, and 0 at 0.")
rel_entr = special(
    "rel_entr",
    lambda x, y, out: 1 + np.log(x) - np.log(y),
    lambda x, y, out: -chain(x, 1 / y),
    doc="`x1 * log(x1 / x2)`, and 0 where `x1` is 0.",
)


@public
def softmax(x: Any, axis: Axes = None) -> Tensor:
    """`exp(x) / sum(exp(x))` over these axes, or over all, without overflow."""
    x = inexact(x)
    powers = exponentials(x, axis).powers if x.size else x
    return as_tensor(powers / reductions.sum(powers, axis, keepdims=True), x.dtype)


@public
def log_softmax(x: Any, axis: Axes = None) -> Tensor:
    """`log(softmax(x))`, which stays finite where `softmax` would round to 0."""
    x = inexact(x)
    if x.size == 0:
        return softmax(x, axis)
    parts = exponentials(x, axis)
    return as_tensor(parts.gaps - parts.log_total, x.dtype)


@public
def logsumexp(
    a: Any, axis: Axes = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow.

    With `return_sign` it gives the logarithm of the sum's magnitude, and the sum's sign.
    """
    a = inexact(a)
    if b is None and not return_sign:
        return plain_logsumexp(a, axis, keepdims=keepdims)
    a, b = floats(a, 1 if b is None else b)
    a = broadcast_to(a, broadcast_shapes(a.shape, b.shape, name="logsumexp"))
    dtype, (a, b) = a.dtype, (as_tensor(x, widened(x.dtype)) for x in (a, b))
    # A term of weight 0 must not set the scale, or the others could underflow.
    counted = where(b == 0, -np.inf, a)
    shift = peak_of(counted, axis) if a.size else reductions.sum(a, axis, keepdims=True)
    with np.errstate(all="ignore"):
        total = reductions.sum(chain_p(b, exp(a - shift)), axis, keepdims=keepdims)
        result = log(arithmetic.abs(total) if return_sign else total) + shift.reshape(total.shape)
        if dtype.kind != "c":  # positive weights can join the exponents, which loses no term
            is_plain = reductions.all(broadcast_to(b > 0, a.shape), axis, keepdims=keepdims)
            result = where(is_plain, plain_logsumexp(a + log(b), axis, keepdims=keepdims), result)
    result, total = as_tensor(result, dtype), as_tensor(sign(total), dtype)
    return (result, total) if return_sign else result
