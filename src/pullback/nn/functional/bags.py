"""Embeddings that are summed, averaged or maximized over bags of indices."""

from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.mode import mode as engine
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import check_choice, check_shape, indices, wide
from pullback.nn.functional.dense import embedding, padding_row
from pullback.ops.creation.filled import iota
from pullback.ops.index.gathers import check_index_p, scatter_add_p
from pullback.ops.reduce.scattered import scatter_extreme_p


def _bags(index: Tensor, offsets: Any, include_last_offset: bool) -> tuple[Tensor, int]:
    """Each index's bag, and how many there are. An index after the last bag has that number."""
    if index.ndim == 2 and offsets is None:
        return ops.ravel(ops.broadcast_to(iota(len(index))[:, None], index.shape)), len(index)
    starts = None if offsets is None else indices(offsets, "offsets")
    if index.ndim != 1 or starts is None or starts.ndim != 1 or len(starts) < include_last_offset:
        raise ShapeError(
            "embedding_bag needs a matrix with a bag in each row, or a vector with a vector of "
            "offsets at which its bags start."
        )
    if engine.capture is None and len(starts) and (starts[0] or ops.any(starts[1:] < starts[:-1])):
        raise ValueError(f"offsets must start at 0 and never fall, unlike {starts.tolist()}.")
    starts = check_index_p(starts, size=len(index) + 1, wrap=False)
    marks = scatter_add_p(ops.zeros(len(index) + 1, np.int64), ops.ones_like(starts), starts)
    return ops.maximum(ops.cumsum(marks[:-1]) - 1, 0), len(starts) - include_last_offset


def _totals(values: Tensor, bags: Tensor, count: int) -> Tensor:
    return scatter_add_p(ops.zeros((count + 1, *values.shape[1:]), values.dtype), values, bags)


def _maxima(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """Each bag's largest elements. The first row to reach one gets its gradient."""
    length, width = rows.shape
    places = ops.ravel(bags[:, None] * width + iota(width))

    def extremes(values: Tensor, start: Any, how: str) -> Tensor:
        found = ops.full((count + 1) * width, start, values.dtype)
        found = scatter_extreme_p(found, ops.ravel(values), places, how=how)
        return found.reshape(count + 1, width)

    peaks = extremes(ops.stop_gradient(rows), -np.inf, "maximum")
    first = extremes(
        ops.where(rows < peaks[bags], length, iota(length)[:, None]), length, "minimum"
    )
    return ops.concatenate([rows, ops.zeros((1, width), rows.dtype)])[first, iota(width)]


@dispatched
def embedding_bag(
    input: Any,
    weight: Any,
    offsets: Any = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the rows of `weight` in each bag. An empty bag gives zeros.

    A matrix of indices has a bag in each row. A vector has bags that start at `offsets`, of which
    with `include_last_offset` the last is an end. `padding_idx` belongs to no bag. For the other
    options see `embedding`.
    """
    check_choice("mode", mode, "sum", "mean", "max")
    if per_sample_weights is not None and mode != "sum":
        raise NotImplementedError(f"per_sample_weights need the mode 'sum', not {mode!r}.")
    index, table = indices(input, "An embedding's indices"), as_tensor(weight)
    bags, count = _bags(index, offsets, include_last_offset)
    flat = ops.ravel(index)
    rows = wide(embedding(flat, table, None, max_norm, norm_type, scale_grad_by_freq))
    if padding_idx is not None:
        bags = ops.where(flat == padding_row(padding_idx, len(table)), count, bags)
    if per_sample_weights is not None:
        shares = as_tensor(per_sample_weights, rows.dtype)
        rows = rows * ops.ravel(check_shape(shares, index.shape, "per_sample_weights"))[:, None]
    result = (_maxima if mode == "max" else _totals)(rows, bags, count)
    if mode == "mean":
        sizes = ops.maximum(_totals(ops.ones_like(bags), bags, count), 1)
        result = result / as_tensor(sizes, rows.dtype)[:, None]
    return ops.astype(result[:count], table.dtype)
