"""Losses that ask for a margin: between classes, between two scores, or between distances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import check_choice, check_shape, indices, wide
from pullback.nn.functional.activations import logsigmoid
from pullback.nn.functional.dense import is_class, with_last_axis
from pullback.nn.functional.losses import (
    chosen_reduction,
    class_weights,
    loss,
    reduced,
    scores,
    weigh,
)
from pullback.nn.functional.normalization import p_norm, pairwise_distance
from pullback.nn.functional.probabilities import pick


def _hinge(x: Tensor) -> Tensor:
    """`max(x, 0)`, with slope 1 at the kink, as these losses have in PyTorch."""
    return ops.where(x < 0, 0, x)


def _rows(input: Any, name: str) -> Tensor:
    x = scores(input)
    if x.ndim > 2 or x.shape[-1:] == (0,):
        raise ShapeError(f"{name} needs (batch, classes) or (classes,), not {x.shape}.")
    return ops.atleast_1d(x)


@loss
def soft_margin_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""
    x = scores(input)
    losses = -logsigmoid(as_tensor(target, x.dtype) * x)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@loss
def multilabel_soft_margin_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross-entropy of logits, averaged over the classes on the last axis."""
    x = scores(input)
    y = as_tensor(target, x.dtype)
    losses = -(weigh(y, logsigmoid(x)) + weigh(1 - y, logsigmoid(-x)))
    losses = losses if weight is None else losses * as_tensor(weight, x.dtype)
    return reduced(ops.mean(losses, x.ndim - 1), chosen_reduction(size_average, reduce, reduction))


@loss
def hinge_embedding_loss(
    input: Any,
    target: Any,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A distance where the target is 1, and what it lacks of the margin where that is -1."""
    x, y = scores(input), as_tensor(target)
    losses = ops.where(y != -1, x, 0) + ops.where(y != 1, _hinge(margin - x), 0)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@loss
def margin_ranking_loss(
    input1: Any,
    input2: Any,
    target: Any,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin - target * (input1 - input2))`, for targets of 1 and -1."""
    a, b = scores(input1), scores(input2)
    y = as_tensor(target, a.dtype)
    if not a.ndim == b.ndim == y.ndim:
        raise ShapeError(f"The shapes {a.shape}, {b.shape} and {y.shape} need equally many axes.")
    return reduced(_hinge(margin - y * (a - b)), chosen_reduction(size_average, reduce, reduction))


@loss
def cosine_embedding_loss(
    input1: Any,
    input2: Any,
    target: Any,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cosine` where the target is 1, and `max(0, cosine - margin)` where it is -1."""
    a, b, y = scores(input1), scores(input2), as_tensor(target)
    if y.ndim > 1 or not a.ndim == b.ndim == y.ndim + 1:
        raise ShapeError(
            f"cosine_embedding_loss needs two batches of vectors and a target for each pair, not "
            f"{a.shape}, {b.shape} and {y.shape}."
        )
    first, second = (ops.hypot(p_norm(x, 2, -1, keepdims=True), 1e-6) for x in (a, b))
    cosine = ops.sum(a / first * (b / second), -1)
    losses = ops.where(y == 1, 1 - cosine, ops.where(y == -1, _hinge(cosine - margin), 0))
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@loss
def multi_margin_loss(
    input: Any,
    target: Any,
    p: int = 1,
    margin: float = 1.0,
    weight: Any = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """What the target's score lacks of a margin over each other's, to the power `p`."""
    check_choice("p", p, 1, 2)
    x, given = _rows(input, "multi_margin_loss"), indices(target, "Class labels")
    is_single = given.shape in ((), (1,)) and x.shape[:-1] in ((), (1,))
    labels = given.reshape(x.shape[:-1]) if is_single else given
    check_shape(labels, x.shape[:-1], "The labels")
    lacking = ops.relu(margin - with_last_axis(pick(x, labels)) + x) ** p
    losses = ops.mean(ops.where(is_class(labels, x.shape[-1]), 0, lacking), -1)
    if (weight := class_weights(weight, x)) is not None:
        losses = losses * weight[labels]
    return reduced(losses.reshape(given.shape), chosen_reduction(size_average, reduce, reduction))


@loss
def multilabel_margin_loss(
    input: Any,
    target: Any,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """What each target class lacks of a margin of 1 over each class that is none.

    A row of `target` lists its classes, up to the first -1.
    """
    x = _rows(input, "multilabel_margin_loss")
    labels = check_shape(ops.atleast_1d(indices(target, "Class labels")), x.shape, "The labels")
    listed = with_last_axis(ops.cumsum(labels == -1, axis=-1) == 0)
    chosen = is_class(ops.where(listed[..., 0], labels, 0), x.shape[-1]) & listed
    times = ops.sum(chosen, -2, dtype=np.int64)
    lacking = ops.relu(1 - x[..., :, None] + x[..., None, :])
    counts = as_tensor(times[..., :, None] * (times[..., None, :] == 0), x.dtype)
    losses = ops.sum(weigh(counts, lacking), (-2, -1)) / x.shape[-1]
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@loss
def triplet_margin_with_distance_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    *,
    distance_function: Callable[..., Any] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(0, margin + distance(anchor, positive) - distance(anchor, negative))`.

    With `swap`, the negative's distance is to the nearer of the other two.
    """
    if not margin > 0:
        raise ValueError(f"margin must be positive, not {margin}.")
    a, p, n = map(as_tensor if distance_function else wide, (anchor, positive, negative))
    if not a.ndim == p.ndim == n.ndim:
        raise ShapeError(f"The shapes {a.shape}, {p.shape} and {n.shape} need equally many axes.")
    distance = distance_function or pairwise_distance
    near, far = scores(distance(a, p)), scores(distance(a, n))
    far = ops.minimum(far, distance(p, n)) if swap else far
    return reduced(_hinge(margin + near - far), reduction)


@loss
def triplet_margin_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` with the p-norm."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda a, b: pairwise_distance(wide(a), b, p, eps),
        margin=margin,
        swap=swap,
        reduction=chosen_reduction(size_average, reduce, reduction),
    )
