"""Linear maps and table look-ups."""

import string
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import cast_like, check_shape, floating, indices, wide
from pullback.nn.parameter import assign
from pullback.ops.contract.products import contract_p
from pullback.ops.creation.filled import iota_p
from pullback.ops.elementwise.identity import overwrite_p
from pullback.ops.index.gathers import check_index_p, gather_p, scatter_add_p, scatter_p
from pullback.ops.operands import inexact
from pullback.ops.shape.reshaping import reshape_p


def positions(size: int) -> Any:
    """0, 1, ..., size - 1: an array, or under a capture a tensor."""
    return iota_p.on(size=size, dtype=np.dtype(np.int64))


def with_last_axis(x: Any) -> Any:
    """`x[..., None]`, for an array or a tensor."""
    return reshape_p.on(x, shape=(*x.shape, 1))


def is_class(labels: Any, count: int) -> Any:
    """For each label a row of `count` flags, one of them true. Out of range is an IndexError."""
    return with_last_axis(check_index_p.on(labels, size=count, wrap=False)) == positions(count)


@dispatched
def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`, in the dtype of the weight."""
    weight = inexact(weight)
    x = cast_like(input, weight)
    if weight.ndim not in (1, 2) or x.shape[-1:] != weight.shape[-1:]:
        raise ShapeError(
            f"linear cannot apply a weight of shape {weight.shape} to input of shape {x.shape}: "
            "their last axes must have one size."
        )
    lead, outputs = string.ascii_uppercase[: x.ndim - 1], "n" * (weight.ndim - 1)
    product = contract_p(wide(x), weight, labels=(f"{lead}k", f"{outputs}k", lead + outputs))
    out = product if bias is None else product + wide(cast_like(bias, weight))
    return as_tensor(out, weight.dtype)  # halves are rounded once, after the bias


@dispatched
def bilinear(input1: Any, input2: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`."""
    weight = inexact(weight)
    a, b = cast_like(input1, weight), cast_like(input2, weight)
    if a.shape[:-1] != b.shape[:-1] or (*a.shape[-1:], *b.shape[-1:]) != weight.shape[1:]:
        raise ShapeError(
            f"bilinear cannot apply a weight of shape {weight.shape} to inputs of shapes "
            f"{a.shape} and {b.shape}."
        )
    out = ops.einsum("...kj,...j->...k", ops.einsum("...i,kij->...kj", wide(a), weight), b)
    if bias is not None:
        out = out + check_shape(cast_like(bias, weight), weight.shape[:1], "The bias")
    return as_tensor(out, weight.dtype)


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    """An embedding's `padding_idx`, counted from the start."""
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx {padding_idx} is outside a table of {rows} rows.")
    return None if padding_idx is None else padding_idx % rows


@no_grad()
def _shorten_rows(weight: Tensor, index: Tensor, max_norm: float, norm_type: float) -> None:
    from pullback.ops.linalg import vector_norm  # it loads on first use

    rows = wide(gather_p(weight, index))
    norms = vector_norm(floating(rows), axis=-1, keepdims=True, ord=norm_type)
    rows = ops.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    assign(weight, scatter_p(weight, as_tensor(rows, weight.dtype), index))


@dispatched
def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` at these indices. The row `padding_idx` gets no gradient.

    Rows that are longer than `max_norm` are first shortened, in place. `scale_grad_by_freq` divides
    a row's gradient by how often it is used. `sparse` changes nothing: a compiled step of plain SGD
    touches only the rows used, either way.
    """
    weight = as_tensor(weight)
    if weight.ndim != 2:
        raise ShapeError(f"An embedding table is a matrix, not of shape {weight.shape}.")
    index = check_index_p(
        indices(input, "An embedding's indices"), size=weight.shape[0], wrap=False
    )
    if max_norm is not None:
        _shorten_rows(weight, index, max_norm, norm_type)
    rows = gather_p(weight, index)
    if scale_grad_by_freq:
        uses = scatter_add_p(ops.zeros(len(weight), np.int64), ops.ones_like(index), index)
        share = with_last_axis(1 / gather_p(uses, index))
        rows = overwrite_p(rows * as_tensor(share, rows.dtype), rows)
    if padding_idx is None:
        return rows
    is_padding = with_last_axis(index == padding_row(padding_idx, weight.shape[0]))
    return ops.where(is_padding, rows.detach(), rows)


@dispatched
def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """A row of int64 for each label, 1 at that label. Compiled code needs `num_classes`."""
    labels = indices(tensor, "The labels of one_hot")
    count = int(ops.max(labels)) + 1 if num_classes == -1 else num_classes
    return ops.astype(is_class(labels, count), np.int64)
