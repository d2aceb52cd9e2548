"""Scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import floating
from pullback.nn.functional.dense import with_last_axis
from pullback.nn.functional.noise import dropout
from pullback.nn.functional.probabilities import softmax
from pullback.ops.creation.filled import iota


def mask_bias(mask: Any, dtype: np.dtype, hidden: bool) -> Tensor:
    """A mask as numbers to add to the scores. In a boolean one, `hidden` marks what is not seen."""
    mask = as_tensor(mask)
    if kind_of(mask.dtype) == "f":
        return as_tensor(mask, dtype)
    if mask.dtype.kind != "b":
        raise TypeError(f"An attention mask is boolean or floating, not {mask.dtype}.")
    zero = ops.zeros((), dtype)
    return ops.where(mask, -math.inf, zero) if hidden else ops.where(mask, zero, -math.inf)


def causal_bias(queries: int, keys: int, dtype: np.dtype) -> Tensor:
    """The bias that hides from each query the keys that come after it."""
    return mask_bias(with_last_axis(iota(queries)) < iota(keys), dtype, hidden=True)


def attention_weights(
    query: Tensor, key: Tensor, bias: Tensor | None, is_causal: bool, scale: float | None = None
) -> Tensor:
    """The share of each key in each query's result. A query that sees no key gets zeros."""
    scale = 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else scale
    scores = ops.matmul(query, key.mT) * scale
    causal = causal_bias(query.shape[-2], key.shape[-2], scores.dtype) if is_causal else None
    if bias is None:
        return softmax(scores if causal is None else scores + causal, -1)
    sizes = zip(reversed(bias.shape), reversed(scores.shape))
    if not 0 < bias.ndim <= scores.ndim or any(own not in (1, full) for own, full in sizes):
        raise ShapeError(f"A mask of shape {bias.shape} does not fit scores of {scores.shape}.")
    bias = bias if causal is None else bias + causal
    blind = ops.all(bias == -math.inf, axis=-1, keepdims=True)
    return ops.where(blind, 0, softmax(scores + ops.where(blind, 0, bias), -1))


def _share_heads(x: Tensor, heads: int) -> Tensor:
    """Repeats each key or value head for the query heads of its group."""
    *lead, own, length, width = x.shape
    if heads % own:
        raise ShapeError(f"{heads} query heads cannot share {own} key or value heads.")
    repeated = ops.broadcast_to(ops.expand_dims(x, -3), (*lead, own, heads // own, length, width))
    return repeated.reshape((*lead, heads, length, width))


@dispatched
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(scale * query @ key.mT + mask) @ value`.

    Args:
        query: Of shape (..., queries, width).
        key: Of shape (..., keys, width).
        value: Of shape (..., keys, any width).
        attn_mask: True where a query may see a key, or floats to add to the scores.
        dropout_p: Dropout on the weights. It applies in evaluation too.
        is_causal: Query i sees only the keys up to i.
        scale: By default `1 / sqrt(width)`.
        enable_gqa: Groups of query heads, on axis -3, share one head of keys and values.
    """
    q, k, v = floating(query), floating(key), floating(value)
    too_few_axes = min(q.ndim, k.ndim, v.ndim) < 2 + enable_gqa
    if too_few_axes or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ShapeError(
            f"Attention needs queries (..., L, E), keys (..., S, E) and values (..., S, F), not "
            f"{q.shape}, {k.shape} and {v.shape}."
        )
    if enable_gqa:
        k, v = _share_heads(k, q.shape[-3]), _share_heads(v, q.shape[-3])
    bias = None if attn_mask is None else mask_bias(attn_mask, q.dtype, hidden=False)
    return ops.matmul(dropout(attention_weights(q, k, bias, is_causal, scale), dropout_p), v)
