"""Sums of exponentials, which keep the small terms and their derivatives where one dominates."""

from typing import Any, NamedTuple

import numpy as np

from pullback.core.halves import widened
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, normalize_axes
from pullback.ops.elementwise.arithmetic import isfinite, where
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.elementwise.transcendental import exp, log, log1p
from pullback.ops.operands import inexact
from pullback.ops.reduce import reductions
from pullback.ops.registry import public

__all__ = ["logsumexp"]


class Exponentials(NamedTuple):
    """`x` as `shift + gaps`, with `powers = exp(gaps)` and `log_total = log(sum(powers))`."""

    shift: Tensor
    gaps: Tensor
    powers: Tensor
    log_total: Tensor


def peak_of(x: Tensor, axis: Axes) -> Tensor:
    """The largest real part as a constant, or 0 where that is not finite."""
    peak = reductions.max(stop_gradient(x.real if x.dtype.kind == "c" else x), axis, keepdims=True)
    return where(isfinite(peak), peak, 0)


@np.errstate(all="ignore")
def exponentials(x: Tensor, axis: Axes) -> Exponentials:
    """Of a tensor that is not empty. The results keep their axes, and halves are widened.

    A term that outweighs the others becomes the shift, history and all. Its own power is then the
    constant 1, so no sum rounds the others away, and no derivative is a difference from 1.
    """

    def total(terms: Tensor) -> Tensor:
        return reductions.sum(terms, axis, keepdims=True)

    x = as_tensor(x, widened(x.dtype))
    gaps = x - (shift := peak_of(x, axis))
    powers = exp(gaps)
    if x.dtype.kind == "c":
        return Exponentials(shift, gaps, powers, log(total(powers)))
    has_leader = abs(total(stop_gradient(powers)) - 1) < 0.5
    leads = has_leader & (gaps == 0)
    lead = total(where(leads, gaps, 0))  # zero, with the leader's history
    others = where(leads, 0, powers) * exp(-lead)
    rest = total(others)
    log_total = where(has_leader, log1p(rest), log(rest))
    return Exponentials(
        shift + lead, where(leads, 0, gaps - lead), where(leads, 1, others), log_total
    )


@public
def logsumexp(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow, and to full precision where one term dominates."""
    x = inexact(x)
    if x.size == 0:
        return reductions.sum(x, axis, keepdims=keepdims) - np.inf
    parts = exponentials(x, axis)
    shape = reductions.reduced_shape(x.shape, normalize_axes(axis, x.ndim), keepdims)
    return as_tensor((parts.shift + parts.log_total).reshape(shape), x.dtype)
