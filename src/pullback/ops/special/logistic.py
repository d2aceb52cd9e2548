"""Logarithms of probabilities: the logistic function, softmax and entropies."""

from typing import Any

import numpy as np

import pullback as pb
from pullback.core.dispatch import public
from pullback.core.tensor import Tensor
from pullback.ops.axes import Axes
from pullback.ops.families import chain_p
from pullback.ops.reductions import inexact
from pullback.ops.shapes import promoted

__all__ = ["expit", "log_softmax", "logsumexp", "softmax"]


@public
def expit(x: Any, /) -> Tensor:
    """`1 / (1 + exp(-x))`, without overflow."""
    return pb.sigmoid(inexact(x))


def _peak(x: Tensor, axis: Axes) -> Tensor:
    """The largest real part as a constant, or 0 where that is not finite."""
    peak = pb.max(pb.stop_gradient(x.real if x.dtype.kind == "c" else x), axis, keepdims=True)
    return pb.where(pb.isfinite(peak), peak, 0)


def _shifted(x: Any, axis: Axes) -> Tensor:
    x = inexact(x)
    return x - _peak(x, axis) if x.size else x


@public
def softmax(x: Any, axis: Axes = None) -> Tensor:
    """`exp(x) / sum(exp(x))` over these axes, or over all, without overflow."""
    with np.errstate(over="ignore"):
        weights = pb.exp(_shifted(x, axis))
    return weights / pb.sum(weights, axis, keepdims=True)


@public
def log_softmax(x: Any, axis: Axes = None) -> Tensor:
    """`log(softmax(x))`, which stays finite where `softmax` would round to 0."""
    with np.errstate(over="ignore", divide="ignore"):
        shifted = _shifted(x, axis)
        return shifted - pb.log(pb.sum(pb.exp(shifted), axis, keepdims=True))


@public
def logsumexp(
    a: Any, axis: Axes = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """`log(sum(b * exp(a)))`, without overflow.

    With `return_sign` it gives the logarithm of the sum's magnitude, and the sum's sign.
    """
    a = inexact(a)
    if b is None and not return_sign:
        return pb.logsumexp(a, axis, keepdims=keepdims)
    b = pb.ones_like(a) * (1 if b is None else b)
    a, b = promoted((pb.broadcast_to(a, b.shape), b))
    # A term of weight 0 must not set the scale, or the others could underflow.
    shift = _peak(pb.where(b == 0, -np.inf, a), axis) if a.size else pb.sum(a, axis, keepdims=True)
    with np.errstate(all="ignore"):
        total = pb.sum(chain_p(b, pb.exp(a - shift)), axis, keepdims=keepdims)
        result = pb.log(pb.abs(total) if return_sign else total) + shift.reshape(total.shape)
    return (result, pb.sign(total)) if return_sign else result
