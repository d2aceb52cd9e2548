"""From logits to probabilities: softmax, its logarithm, and cross-entropy.

Each is one primitive, with a quick NumPy evaluation, a short derivative, and a decomposition for
the compiler to fuse.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops, random
from pullback.core.dispatch import dispatched
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import floating, wide
from pullback.nn.functional.dense import is_class, with_last_axis
from pullback.ops.axes import normalize_axis
from pullback.ops.elementwise.family import chain
from pullback.ops.elementwise.identity import stop_gradient_p
from pullback.ops.index.gathers import check_index_p
from pullback.ops.reduce.reductions import max_p, sum_p
from pullback.ops.rules import same_spec
from pullback.ops.shape.reshaping import with_batch_axis


def total(x: Any, axes: tuple[int, ...]) -> Any:
    """The sum over axes that are kept, of an array or a tensor."""
    last = type(x) is np.ndarray and axes == (x.ndim - 1,)
    if last and x.shape[-1] <= 1024 < x.size and x.dtype.char in "fd":
        return np.einsum("...i->...", x)[..., None]  # `sum` is slow to start on each short row
    return sum_p.on(x, axes=axes, keepdims=True)


def _shifted(x: Any, axis: int) -> Any:
    """`x` less its largest element, so that `exp` cannot overflow."""
    return x - max_p.on(stop_gradient_p.on(x), axes=(axis,), keepdims=True)


def _softmax(x: Any, axis: int) -> Any:
    powers = np.exp(_shifted(x, axis))
    return powers * (1 / total(powers, (axis,)))


@np.errstate(invalid="ignore")
def _softmax_in_place(x: np.ndarray, axis: int) -> np.ndarray:
    out = _shifted(x, axis)
    np.exp(out, out=out)
    out *= 1 / total(out, (axis,))
    return out


def _balanced(gradient: Any, shares: Any, axis: int) -> Any:
    """A gradient less the shares of its sum, since moving all logits alike changes nothing."""
    return gradient - chain(total(gradient, (axis,)), shares)


def _balanced_twice(gradient: Any, shares: Any, axis: int) -> Any:
    """Where one share is all but 1, its difference cancels, and what that lost is the new sum."""
    return _balanced(_balanced(gradient, shares, axis), shares, axis)


def _log_softmax(x: Any, axis: int) -> Any:
    shifted = _shifted(x, axis)
    is_peak = (shifted == 0).astype(x.dtype)  # their ones would round the small powers away
    rest = total(np.exp(shifted) - is_peak, (axis,)) + (total(is_peak, (axis,)) - 1)
    return shifted - np.log1p(rest)


def _define_softmax(name: str, balance: Callable[..., Any]) -> Primitive:
    primitive = Primitive(
        name,
        _softmax_in_place,
        spec=same_spec,
        vjp=lambda g, out, args, needs, axis: (balance(chain(g, out), out, axis),),
        batch=lambda args, _, axis: primitive(args[0], axis=axis + 1),
        decompose=_softmax,
    )
    return primitive


softmax_p = _define_softmax("nn.softmax", _balanced_twice)
# For attention, where the gradient's error relative to its largest element is all that counts.
weights_softmax_p = _define_softmax("nn.weights_softmax", _balanced)
log_softmax_p: Primitive = Primitive(
    "nn.log_softmax",
    np.errstate(invalid="ignore", divide="ignore")(_log_softmax),
    spec=same_spec,
    vjp=lambda g, out, args, needs, axis: (_balanced_twice(g, np.exp(out), axis),),
    batch=lambda args, _, axis: log_softmax_p(args[0], axis=axis + 1),
    decompose=_log_softmax,
)


def pick(rows: Any, labels: Any) -> Any:
    """The element of each row at its label. The others may be infinite."""
    chosen = np.where(is_class(labels, rows.shape[-1]), rows, 0)
    return sum_p.on(chosen, axes=(rows.ndim - 1,), keepdims=False)


def _surprise(chosen: Any, others: Any) -> Any:
    """From the label's shifted logit and the other classes' powers, which may be far below 1."""
    return np.log1p(total(others, (others.ndim - 1,))[..., 0] + np.expm1(chosen)) - chosen


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    shifted = _shifted(logits, logits.ndim - 1)
    others = np.where(is_class(labels, logits.shape[-1]), 0, np.exp(shifted))
    return _surprise(pick(shifted, labels), others)


@np.errstate(invalid="ignore")
def _cross_entropy_by_index(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    labels = check_index_p.evaluate(labels, size=logits.shape[-1], wrap=False)
    rows = _shifted(logits, logits.ndim - 1).reshape(labels.size, logits.shape[-1])
    places = np.arange(labels.size), labels.ravel()
    chosen = rows[places]
    np.exp(rows, out=rows)[places] = 0
    return _surprise(chosen, rows).reshape(labels.shape)


def _cross_entropy_vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any, None]:
    logits, labels = args
    shares = softmax_p.on(logits, axis=logits.ndim - 1)
    own = with_last_axis(np.expm1(-out))  # the label's share less 1
    if type(shares) is np.ndarray and type(own) is np.ndarray:
        shares = np.ascontiguousarray(shares)
        shares.put(np.arange(labels.size) * shares.shape[-1] + labels.ravel(), own)
        return chain(with_last_axis(g), shares), None
    return chain(with_last_axis(g), np.where(is_class(labels, shares.shape[-1]), own, shares)), None


# -log(softmax(logits))[label] for each row. The classes are on the last axis.
cross_entropy_p: Primitive = Primitive(
    "nn.cross_entropy",
    _cross_entropy_by_index,
    spec=lambda logits, labels: Spec(labels.shape, logits.dtype),
    vjp=_cross_entropy_vjp,
    batch=lambda args, batched: cross_entropy_p(*with_batch_axis(args, batched)),
    decompose=_cross_entropy,
)


def _along(primitive: Primitive, input: Any, dim: int | None, dtype: Any) -> Tensor:
    x = floating(as_tensor(input, dtype))
    if dim is None:  # PyTorch's guess at the class axis
        dim = 0 if x.ndim in (0, 1, 3) else 1
    if x.ndim == 0:  # PyTorch takes a number for a row of one
        return _along(primitive, x.reshape(1), dim, None).reshape(())
    axis = normalize_axis(dim, x.ndim)
    return as_tensor(primitive(wide(x), axis=axis), x.dtype) if math.prod(x.shape) else ops.copy(x)


@dispatched
def softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`, without overflow."""
    return _along(softmax_p, input, dim, dtype)


def weights_softmax(scores: Tensor) -> Tensor:
    """`softmax` along the last axis, with the quicker gradient."""
    return _along(weights_softmax_p, scores, -1, None)


@dispatched
def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """`x - logsumexp(x)` along `dim`."""
    return _along(log_softmax_p, input, dim, dtype)


@dispatched
def softmin(input: Any, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """`softmax(-x)`."""
    return softmax(-floating(as_tensor(input, dtype)), dim)


@dispatched
def gumbel_softmax(
    logits: Any, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable draw from the classes, which nears one-hot as `tau` nears 0.

    With `hard` the value is one-hot, and the gradient is that of the soft draw. No draw needs the
    guard `eps`.
    """
    x = floating(logits)
    scores = wide(x)
    soft = softmax((scores + random.gumbel(size=x.shape, dtype=scores.dtype)) / tau, dim)
    if hard and x.ndim:
        chosen = ops.moveaxis(is_class(ops.argmax(soft, dim), x.shape[dim]), -1, dim)
        soft = chosen + (soft - ops.stop_gradient(soft))
    return as_tensor(soft, x.dtype)
