"""Negative log-likelihoods: of counts, of normal errors, and of unaligned sequences."""

import math
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import check_choice, check_shape, indices
from pullback.nn.functional.losses import REDUCTIONS, chosen_reduction, loss, reduced, scores
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.identity import overwrite_p
from pullback.ops.index.gathers import check_index_p
from pullback.transforms.control.scan import scan


@loss
def poisson_nll_loss(
    input: Any,
    target: Any,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`rate - target * log(rate)`. `full` adds Stirling's formula for `log(target!)`."""
    x = scores(input)
    dtype = x.dtype
    x = as_tensor(x, np.float64) if full else x  # the added terms cancel the others
    y = as_tensor(target, x.dtype)
    losses = ops.exp(x) - y * x if log_input else x - y * ops.log(x + eps)
    if full:
        n = ops.where(y > 1, y, 1)
        losses = losses + ops.where(y > 1, n * ops.log(n) - n + ops.log(2 * math.pi * n) / 2, 0)
    return reduced(as_tensor(losses, dtype), chosen_reduction(size_average, reduce, reduction))


@loss
def gaussian_nll_loss(
    input: Any,
    target: Any,
    var: Any,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """`(log(var) + (input - target)² / var) / 2`. `full` adds the constant.

    `var` is a number, or has the input's shape, perhaps without the last axis or with one axis of
    size 1. Below `eps` it counts as `eps`, and still gets a gradient.
    """
    x = scores(input)
    variance = as_tensor(var, x.dtype)
    if variance.ndim and variance.shape == x.shape[:-1]:
        variance = variance[..., None]
    others = [own for own, size in zip(variance.shape, x.shape) if own != size]
    if variance.ndim not in (0, x.ndim) or others not in ([], [1]):
        raise ShapeError(f"A variance of shape {variance.shape} does not fit input of {x.shape}.")
    if mode.capture is None and ops.any(variance < 0):
        raise ValueError("A variance cannot be negative.")
    variance = overwrite_p(variance, ops.maximum(variance, eps))
    gap = x - as_tensor(target, x.dtype)
    losses = (ops.log(variance) + gap / variance * gap) / 2
    return reduced(losses + math.log(2 * math.pi) / 2 if full else losses, reduction)


def _lengths(lengths: Any, batch: int, most: int, what: str) -> Tensor:
    counts = check_shape(ops.ravel(indices(lengths, what)), (batch,), what)
    if mode.capture is None and ops.any((counts < 0) | (counts > most)):
        raise ValueError(f"{what} must lie between 0 and {most}, not {counts.tolist()}.")
    return check_index_p(counts, size=most + 1, wrap=False)


def _label_rows(targets: Tensor, counts: Tensor, steps: int, blank: int) -> Tensor:
    """A row of labels for each sequence, with blanks after its end."""
    if targets.ndim == 1:
        # Compiled code cannot see the longest, but more labels than steps have no alignment.
        longest = int(ops.max(counts, initial=0)) if mode.capture is None else len(targets)
        places = iota(min(longest, steps + 1))
        starts = ops.cumsum(counts) - counts
        targets = targets[ops.where(places < counts[:, None], starts[:, None] + places, 0)]
    return ops.where(iota(targets.shape[1]) < counts[:, None], targets, blank)


def _shifted(x: Tensor, by: int) -> Tensor:
    return ops.concatenate([ops.full((len(x), by), -np.inf, x.dtype), x], axis=1)[:, :-by]


def _log_likelihoods(
    logs: Tensor, labels: Tensor, steps: Tensor, counts: Tensor, blank: int
) -> Any:
    """The forward algorithm, over states that are the labels with a blank before and after each."""
    (length, batch, classes), width = logs.shape, 2 * labels.shape[1] + 1
    blanks = ops.full((batch, labels.shape[1] + 1), blank, np.int64)
    states = ops.stack([blanks, ops.concatenate([labels, blanks[:, :1]], axis=1)], axis=-1)
    states = check_index_p(states.reshape(batch, width + 1)[:, :width], size=classes, wrap=False)
    # A path may pass over a blank, unless the labels on its two sides are the same.
    may_skip = states != ops.concatenate([blanks[:, :1], blanks[:, :1], states], axis=1)[:, :-2]

    def step(paths: Tensor, row: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        emitted, is_running = row
        skipping = ops.where(may_skip, _shifted(paths, 2), -np.inf)
        arriving = ops.logaddexp(ops.logaddexp(paths, _shifted(paths, 1)), skipping)
        return ops.where(is_running[:, None], arriving + emitted, paths), None

    start = ops.where(iota(width) == 0, ops.zeros((batch, 1), logs.dtype), -np.inf)
    running = iota(length)[:, None] < steps
    emissions = ops.where(running[..., None], logs[:, iota(batch)[:, None], states], 0)
    paths, _ = scan(step, start, (emissions, running))
    last = 2 * counts[:, None]
    ends = (iota(width) == last) | (iota(width) == last - 1)
    return ops.logsumexp(ops.where(ends, paths, -np.inf), axis=1)


@loss
def ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification: minus the log-probability of all alignments.

    Args:
        log_probs: Of shape (steps, batch, classes), or without the batch.
        targets: A padded row of labels for each sequence, or all their labels in one row.
        input_lengths: How many steps each sequence has.
        target_lengths: How many labels each has.
        blank: The class that stands for no label.
        reduction: "mean" divides each loss by its number of labels first.
        zero_infinity: A sequence that has no alignment gets the loss 0, and not infinity.
    """
    check_choice("reduction", reduction, *REDUCTIONS)
    given, labels = scores(log_probs), as_tensor(targets, np.int64)
    logs = given[:, None] if given.ndim == 2 else given
    if logs.ndim != 3 or labels.ndim == 0 or labels.shape[:-1] not in ((), logs.shape[1:2]):
        raise ShapeError(
            f"ctc_loss needs (steps, batch, classes), and targets of shape (batch, labels) or "
            f"(labels,), not {given.shape} and {labels.shape}."
        )
    length, batch, classes = logs.shape
    if not 0 <= blank < classes:
        raise ValueError(f"blank is {blank}, which is not one of {classes} classes.")
    steps = _lengths(input_lengths, batch, length, "input_lengths")
    counts = _lengths(target_lengths, batch, labels.shape[-1], "target_lengths")
    with np.errstate(all="ignore"):
        rows = _label_rows(labels, counts, length, blank)
        losses = -_log_likelihoods(logs, rows, steps, counts, blank)
    losses = ops.where(losses == np.inf, 0, losses) if zero_infinity else losses
    if reduction == "mean":
        losses = losses / as_tensor(ops.maximum(counts, 1), losses.dtype)
    return reduced(losses.reshape(given.shape[1:-1]), reduction)
