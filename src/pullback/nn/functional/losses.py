"""Losses. `reduction` is "mean", "sum" or "none".

`size_average` and `reduce` are PyTorch's older way to say the same, and win where they are given.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError, user_line, warn_user
from pullback.core.halves import is_half, kind_of
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import (
    check_choice,
    check_probability,
    check_shape,
    floating,
    indices,
    refuse,
    wide,
)
from pullback.nn.functional.activations import logsigmoid
from pullback.nn.functional.dense import linear
from pullback.nn.functional.probabilities import cross_entropy_p, log_softmax, pick
from pullback.ops.elementwise.family import chain

P = ParamSpec("P")

REDUCTIONS = ("mean", "sum", "none")


def loss(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Makes a public loss of a function that computes on `scores(input)`.

    The loss of half-size predictions is then rounded once, at the end, unless the target is wider.
    """
    names = function.__code__.co_varnames[:2]

    @functools.wraps(function)
    def rounded(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        result = function(*args, **kwargs)
        first, second = (*args, *(kwargs[name] for name in names[len(args) :]))[:2]
        dtype = getattr(first, "dtype", None)
        if not (isinstance(dtype, np.dtype) and is_half(dtype)):
            return result
        other = second.dtype if isinstance(second, Tensor | np.ndarray) and second.ndim else dtype
        return result if kind_of(other) == "f" and other != dtype else as_tensor(result, dtype)

    return dispatched(rounded)


def scores(input: Any) -> Tensor:
    """A loss's predictions, in the dtype that it computes in."""
    return wide(floating(input))


def chosen_reduction(size_average: Any, reduce: Any, reduction: str) -> str:
    """The reduction that the three arguments ask for."""
    if size_average is None and reduce is None:
        return reduction
    for name, value in (("size_average", size_average), ("reduce", reduce)):
        if not isinstance(value, int | None):
            raise TypeError(f"{name} is True or False, not {value!r}. Write reduction={value!r}.")
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


@np.errstate(invalid="ignore")
def weigh(weights: Tensor, values: Tensor) -> Tensor:
    """The product, in which a weight of zero cancels an infinite value."""
    return chain(weights, values)


def reduced(losses: Tensor, reduction: str) -> Tensor:
    if check_choice("reduction", reduction, *REDUCTIONS) == "none":
        return losses
    return ops.mean(losses) if reduction == "mean" else ops.sum(losses)


def _classes_last(x: Tensor) -> Tensor:
    if x.ndim == 0:
        raise ShapeError("Class scores have shape (classes,) or (batch, classes, ...), not ().")
    return ops.moveaxis(x, 1, -1) if x.ndim > 2 else x


def class_weights(weight: Any, logits: Tensor) -> Tensor | None:
    if weight is None:
        return None
    return check_shape(as_tensor(weight, logits.dtype), logits.shape[-1:], "The class weights")


def _labels(target: Any, logits: Tensor, ignore_index: int) -> tuple[Tensor, Tensor]:
    """The labels with 0 for each ignored one, and which of them count."""
    labels = indices(target, "Class labels")
    check_shape(labels, logits.shape[:-1], f"Labels for {logits.shape[-1]} classes")
    counted = labels != ignore_index
    return ops.where(counted, labels, 0), counted


def _weighted_mean(losses: Tensor, counted: Tensor, weights: Any, reduction: str) -> Tensor:
    """Reduces the losses that count. Their mean divides by their weights."""
    losses = ops.where(counted, losses, 0)
    if reduction != "mean":
        return reduced(losses, reduction)
    shares = counted if weights is None else ops.where(counted, weights, 0)
    with np.errstate(invalid="ignore"):
        return ops.sum(losses) / ops.sum(shares, dtype=losses.dtype)


@loss
def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The negative log-probability that the logits give the target.

    Args:
        input: Logits of shape (classes,), (batch, classes) or (batch, classes, ...).
        target: Integer labels without the class axis, or probabilities in the shape of `input`.
        weight: A weight for each class.
        size_average: False stands for the reduction "sum".
        ignore_index: A label that adds no loss and does not count toward the mean.
        reduce: False stands for the reduction "none".
        reduction: "mean", "sum" or "none".
        label_smoothing: The share of the target that is spread evenly over all classes.

    Raises:
        IndexError: A label is not a class.
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    input, target = scores(input), as_tensor(target)
    logits, smoothing = _classes_last(input), label_smoothing
    weight, classes = class_weights(weight, logits), logits.shape[-1]
    if smoothed := bool(smoothing):
        check_probability("label_smoothing", smoothing)

    if target.shape == input.shape:
        shares = _classes_last(as_tensor(target, logits.dtype))
        shares = (1 - smoothing) * shares + smoothing / classes if smoothed else shares
        shares = shares if weight is None else shares * weight
        return reduced(-ops.sum(weigh(shares, log_softmax(logits, -1)), axis=-1), reduction)

    labels, counted = _labels(target, logits, ignore_index)
    losses = cross_entropy_p(logits, labels)
    weights = None if weight is None else weight[labels]
    losses = losses if weights is None else weigh(weights, losses)
    if smoothed:
        logs = log_softmax(logits, -1)
        spread = ops.mean(logs if weight is None else weigh(weight, logs), axis=-1)
        losses = (1 - smoothing) * losses - smoothing * spread
    return _weighted_mean(losses, counted, weights, reduction)


@loss
def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` for input that is already log-probabilities."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    logs = _classes_last(scores(input))
    labels, counted = _labels(target, logs, ignore_index)
    weight, losses = class_weights(weight, logs), -pick(logs, labels)
    weights = None if weight is None else weight[labels]
    losses = losses if weights is None else weigh(weights, losses)
    return _weighted_mean(losses, counted, weights, reduction)


@loss
def linear_cross_entropy(
    input: Any,
    linear_weight: Any,
    target: Any,
    *,
    linear_bias: Any = None,
    weight: Any = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """`cross_entropy` of `linear(input, linear_weight, linear_bias)`.

    The weight has shape (classes, ..., features), with any further axes of the logits between.
    """
    refuse("linear_cross_entropy", options=options)
    matrix = floating(linear_weight)
    bias = None if linear_bias is None else ops.ravel(linear_bias)
    logits = linear(input, matrix.reshape(-1, matrix.shape[-1]), bias)
    return cross_entropy(
        logits.reshape((*logits.shape[:-1], *matrix.shape[:-1])),
        target,
        weight,
        ignore_index=-100 if ignore_index is None else ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )


def pair(input: Any, target: Any) -> tuple[Tensor, Tensor]:
    """The prediction, and a target of its shape in its dtype."""
    x = scores(input)
    return x, check_shape(as_tensor(target, x.dtype), x.shape, "The target")


def _residual(input: Any, target: Any) -> Tensor:
    x, y = scores(input), as_tensor(target)
    if y.dtype.kind == "c":
        raise TypeError(f"This loss takes a real target, not {y.dtype}.")
    if y.shape not in (x.shape, ()):
        warn_user(
            f"The loss at {user_line()} broadcasts input of shape {x.shape} with a target of "
            f"shape {y.shape}, which is seldom meant. Give both one shape."
        )
    return x - (y if kind_of(y.dtype) == "f" and y.shape else as_tensor(y, x.dtype))


def _error_weights(weight: Any, errors: Tensor) -> Tensor:
    return check_shape(as_tensor(weight, errors.dtype), errors.shape, "The weight")


def _weighted_errors(errors: Tensor, weight: Any, reduction: str) -> Tensor:
    if weight is None:
        return reduced(errors, reduction)
    weight = _error_weights(weight, errors)
    if reduction == "mean":
        return ops.sum(errors * weight) / ops.sum(weight)
    return reduced(errors * weight, reduction)


@loss
def mse_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Tensor:
    """The squared error. With a `weight` for each element, the mean divides by their sum."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _weighted_errors(ops.square(_residual(input, target)), weight, reduction)


@loss
def l1_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Tensor:
    """The absolute error. With a `weight` for each element, the mean divides by their sum."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    if ops.iscomplexobj(input) or ops.iscomplexobj(target):
        input, target = ops.abs(ops.subtract(input, target)), 0
    return _weighted_errors(ops.abs(_residual(input, target)), weight, reduction)


def _huber(residual: Tensor, delta: float) -> Tensor:
    size = ops.abs(residual)
    return ops.where(size < delta, 0.5 * ops.square(residual), delta * (size - 0.5 * delta))


@loss
def huber_loss(
    input: Any, target: Any, reduction: str = "mean", delta: float = 1.0, weight: Any = None
) -> Tensor:
    """Half the squared error up to `delta`, continued as a straight line, times `weight`."""
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}.")
    errors = _huber(_residual(input, target), delta)
    return reduced(errors if weight is None else errors * _error_weights(weight, errors), reduction)


@loss
def smooth_l1_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded off within `beta` of zero."""
    if beta < 0:
        raise ValueError(f"beta cannot be negative, but is {beta}.")
    reduction = chosen_reduction(size_average, reduce, reduction)
    residual = _residual(input, target)
    return reduced(_huber(residual, beta) / beta if beta else ops.abs(residual), reduction)


def _rescaled(losses: Tensor, weight: Any) -> Tensor:
    if weight is None:
        return losses
    return losses * ops.broadcast_to(as_tensor(weight, losses.dtype), losses.shape)


@loss
def binary_cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Cross-entropy of probabilities. Each logarithm stops at -100, so the loss is finite."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    p, y = pair(input, target)
    if mode.capture is None and ops.any((p < 0) | (p > 1)):
        raise ValueError(
            "binary_cross_entropy takes probabilities between 0 and 1. For logits, write "
            "binary_cross_entropy_with_logits."
        )
    with np.errstate(divide="ignore"):
        yes, no = ops.maximum(ops.log(p), -100), ops.maximum(ops.log1p(-p), -100)
    return reduced(_rescaled(-(y * yes + (1 - y) * no), weight), reduction)


@loss
def binary_cross_entropy_with_logits(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Any = None,
) -> Tensor:
    """`binary_cross_entropy(sigmoid(input), target)`, accurate for any logit."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    x, y = pair(input, target)
    logs = weigh(_rescaled(y, pos_weight), logsigmoid(x)) + weigh(1 - y, logsigmoid(-x))
    return reduced(_rescaled(-logs, weight), reduction)


@loss
def kl_div(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The divergence of log-probabilities from the target. "batchmean" is its usual reduction."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    x = scores(input)
    y = as_tensor(target, x.dtype)
    with np.errstate(divide="ignore"):
        losses = weigh(ops.exp(y), y - x) if log_target else weigh(y, ops.log(y) - x)
    if check_choice("reduction", reduction, *REDUCTIONS, "batchmean") == "batchmean":
        return ops.sum(losses) / (x.shape[0] if x.ndim else 1)
    return reduced(losses, reduction)
