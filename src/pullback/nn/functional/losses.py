"""Losses. `reduction` is "mean", "sum" or "none"."""

import warnings
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError, user_line
from pullback.core.halves import kind_of
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import check_choice, check_probability, check_shape, floating, indices
from pullback.nn.functional.activations import logsigmoid
from pullback.nn.functional.probabilities import cross_entropy_p, log_softmax, pick
from pullback.ops.elementwise.family import chain

REDUCTIONS = ("mean", "sum", "none")


@np.errstate(invalid="ignore")
def _weigh(weights: Tensor, values: Tensor) -> Tensor:
    """The product, in which a weight of zero cancels an infinite value."""
    return chain(weights, values)


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    if check_choice("reduction", reduction, *REDUCTIONS) == "none":
        return losses
    return ops.mean(losses) if reduction == "mean" else ops.sum(losses)


def _classes_last(x: Tensor) -> Tensor:
    if x.ndim == 0:
        raise ShapeError("Class scores have shape (classes,) or (batch, classes, ...), not ().")
    return ops.moveaxis(x, 1, -1) if x.ndim > 2 else x


def _class_weights(weight: Any, scores: Tensor) -> Tensor | None:
    if weight is None:
        return None
    return check_shape(as_tensor(weight, scores.dtype), scores.shape[-1:], "The class weights")


def _labels(target: Any, scores: Tensor, ignore_index: int) -> tuple[Tensor, Tensor]:
    """The labels with 0 for each ignored one, and which of them count."""
    labels = indices(target, "Class labels")
    check_shape(labels, scores.shape[:-1], f"Labels for {scores.shape[-1]} classes")
    counted = labels != ignore_index
    return ops.where(counted, labels, 0), counted


def _weighted_mean(losses: Tensor, counted: Tensor, weights: Any, reduction: str) -> Tensor:
    """Reduces the losses that count. Their mean divides by their weights."""
    losses = ops.where(counted, losses, 0)
    if reduction != "mean":
        return _reduced(losses, reduction)
    shares = counted if weights is None else ops.where(counted, weights, 0)
    return ops.sum(losses) / ops.sum(shares, dtype=losses.dtype)


@dispatched
def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The negative log-probability that the logits give the target.

    Args:
        input: Logits of shape (classes,), (batch, classes) or (batch, classes, ...).
        target: Integer labels without the class axis, or probabilities in the shape of `input`.
        weight: A weight for each class.
        ignore_index: A label that adds no loss and does not count toward the mean.
        reduction: "mean", "sum" or "none".
        label_smoothing: The share of the target that is spread evenly over all classes.

    Raises:
        IndexError: A label is not a class.
    """
    input, target = floating(input), as_tensor(target)
    logits, smoothing = _classes_last(input), label_smoothing
    weight, classes = _class_weights(weight, logits), logits.shape[-1]
    if smoothed := bool(smoothing):
        check_probability("label_smoothing", smoothing)

    if target.shape == input.shape:
        shares = _classes_last(as_tensor(target, logits.dtype))
        shares = (1 - smoothing) * shares + smoothing / classes if smoothed else shares
        shares = shares if weight is None else shares * weight
        return _reduced(-ops.sum(_weigh(shares, log_softmax(logits, -1)), axis=-1), reduction)

    labels, counted = _labels(target, logits, ignore_index)
    losses = cross_entropy_p(logits, labels)
    weights = None if weight is None else weight[labels]
    losses = losses if weights is None else _weigh(weights, losses)
    if smoothed:
        logs = log_softmax(logits, -1)
        spread = ops.mean(logs if weight is None else _weigh(weight, logs), axis=-1)
        losses = (1 - smoothing) * losses - smoothing * spread
    return _weighted_mean(losses, counted, weights, reduction)


@dispatched
def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` for input that is already log-probabilities."""
    logs = _classes_last(floating(input))
    labels, counted = _labels(target, logs, ignore_index)
    weight, losses = _class_weights(weight, logs), -pick(logs, labels)
    weights = None if weight is None else weight[labels]
    losses = losses if weights is None else _weigh(weights, losses)
    return _weighted_mean(losses, counted, weights, reduction)


def _pair(input: Any, target: Any) -> tuple[Tensor, Tensor]:
    """The prediction, and a target of its shape in its dtype."""
    x = floating(input)
    return x, check_shape(as_tensor(target, x.dtype), x.shape, "The target")


def _residual(input: Any, target: Any) -> Tensor:
    x, y = floating(input), as_tensor(target)
    if y.shape not in (x.shape, ()):
        warnings.warn(
            f"The loss at {user_line()} broadcasts input of shape {x.shape} with a target of "
            f"shape {y.shape}, which is seldom meant. Give both one shape.",
            stacklevel=4,
        )
    return x - (y if kind_of(y.dtype) == "f" and y.shape else as_tensor(y, x.dtype))


@dispatched
def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The squared error."""
    return _reduced(ops.square(_residual(input, target)), reduction)


@dispatched
def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return _reduced(ops.abs(_residual(input, target)), reduction)


def _huber(residual: Tensor, delta: float) -> Tensor:
    size = ops.abs(residual)
    return ops.where(size < delta, 0.5 * ops.square(residual), delta * (size - 0.5 * delta))


@dispatched
def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, continued as a straight line."""
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}.")
    return _reduced(_huber(_residual(input, target), delta), reduction)


@dispatched
def smooth_l1_loss(
    input: Any, target: Any, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute error, rounded off within `beta` of zero."""
    if beta < 0:
        raise ValueError(f"beta cannot be negative, but is {beta}.")
    residual = _residual(input, target)
    return _reduced(_huber(residual, beta) / beta if beta else ops.abs(residual), reduction)


def _rescaled(losses: Tensor, weight: Any) -> Tensor:
    if weight is None:
        return losses
    return losses * ops.broadcast_to(as_tensor(weight, losses.dtype), losses.shape)


@dispatched
def binary_cross_entropy(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean"
) -> Tensor:
    """Cross-entropy of probabilities. Each logarithm stops at -100, so the loss is finite."""
    p, y = _pair(input, target)
    if mode.capture is None and ops.any((p < 0) | (p > 1)):
        raise ValueError(
            "binary_cross_entropy takes probabilities between 0 and 1. For logits, write "
            "binary_cross_entropy_with_logits."
        )
    with np.errstate(divide="ignore"):
        yes, no = ops.maximum(ops.log(p), -100), ops.maximum(ops.log1p(-p), -100)
    return _reduced(_rescaled(-(y * yes + (1 - y) * no), weight), reduction)


@dispatched
def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Tensor:
    """`binary_cross_entropy(sigmoid(input), target)`, accurate for any logit."""
    x, y = _pair(input, target)
    logs = _weigh(_rescaled(y, pos_weight), logsigmoid(x)) + _weigh(1 - y, logsigmoid(-x))
    return _reduced(_rescaled(-logs, weight), reduction)


@dispatched
def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """The divergence of log-probabilities from the target. "batchmean" is its usual reduction."""
    x = floating(input)
    y = as_tensor(target, x.dtype)
    with np.errstate(divide="ignore"):
        losses = _weigh(ops.exp(y), y - x) if log_target else _weigh(y, ops.log(y) - x)
    if check_choice("reduction", reduction, *REDUCTIONS, "batchmean") == "batchmean":
        return ops.sum(losses) / (x.shape[0] if x.ndim else 1)
    return _reduced(losses, reduction)
