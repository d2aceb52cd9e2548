"""Scaled dot-product attention: as a whole matrix when it is short, and else by blocks."""

import math
from typing import Any

import numpy as np

from pullback import ops, random
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.halves import is_half, widened
from pullback.core.ir import Shape
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import check_probability, floating
from pullback.nn.functional.attention_blocks import BLOCK
from pullback.nn.functional.attention_rules import attention_p
from pullback.nn.functional.attention_weights import (
    attention_weights,
    check_fit,
    default_scale,
    hides_whole_keys,
    mask_bias,
    with_safe_values,
)
from pullback.nn.functional.noise import dropout
from pullback.ops.axes import broadcast_shapes
from pullback.ops.creation.filled import iota

_EAGER_SCORES = 1 << 18  # of one head; for fewer, compiling would take too long to pay off


def attend(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, p: float, causal: bool, scale: Any = None
) -> Tensor:
    """The values, mixed by the weights of attention after dropout with probability `p`."""
    is_per_key = np.shape(scale)[-1:] not in ((), (1,))  # which the queries cannot take
    by_blocks = not is_per_key and _suits_blocks(q, k, v)
    if not (by_blocks and hides_whole_keys(bias, causal)):  # the blocks see to that as they read
        k, v = with_safe_values(q, k, v, bias, causal)
    if not by_blocks:
        return ops.matmul(dropout(attention_weights(q, k, bias, causal, scale), p), v)
    scale = default_scale(q) if scale is None else scale
    dtype = ops.result_type(q * scale, k, v)
    q = as_tensor(q, widened(dtype)) * scale
    k, v = (x if is_half(x.dtype) else as_tensor(x, q.dtype) for x in (k, v))  # blocks are widened
    lead = broadcast_shapes(q.shape[:-2], k.shape[:-2], name="The queries and keys")
    broadcast_shapes(lead, v.shape[:-2], name="The weights and values")
    operands, scores = [q, k, v], (*lead, q.shape[-2], k.shape[-2])
    if bias is not None:
        check_fit(bias, scores)
        operands.append(as_tensor(bias, q.dtype))
    drops = check_probability("The dropout probability", p) != 0
    operands += _noise(scores, p) if drops else []
    rank = max(x.ndim for x in operands)
    operands = [x.reshape((1,) * (rank - x.ndim) + x.shape) for x in operands]
    out = attention_p(*operands, causal=bool(causal), has_bias=bias is not None)[0]
    return as_tensor(out * (1 / (1 - p)) if drops and p < 1 else out, dtype)


def _suits_blocks(q: Tensor, k: Tensor, v: Tensor) -> bool:
    sizes = q.shape + k.shape + v.shape
    is_native = all(widened(x.dtype).char in "fd" for x in (q, k, v))
    if not (is_native and all(type(n) is int and n for n in sizes)):
        return False
    queries, keys = q.shape[-2], k.shape[-2]
    is_worth_compiling = mode.capture is not None or queries * keys > _EAGER_SCORES
    return keys > BLOCK and is_worth_compiling


def _noise(scores: Shape, p: float) -> list[Tensor]:
    """What the blocks need to make their parts of the draw that `dropout` would make."""
    key, draw = random.default_generator._next_draw(scores)
    *lead, queries, keys = scores
    first = (iota(math.prod(lead)) * (queries * keys)).astype(np.uint32)
    numbers = as_tensor(keys, np.uint32), as_tensor(p, np.float32)
    return [key, draw, first.reshape((*lead, 1, 1)), *numbers]


def _in_groups(x: Tensor, groups: int) -> Tensor:
    """Splits the axis of heads into groups and their members. One head serves all."""
    *lead, heads, rows, columns = (1,) * (3 - x.ndim) + x.shape
    return x.reshape((*lead, *((1, 1) if heads == 1 else (groups, heads // groups)), rows, columns))


def _share_heads(x: Tensor, heads: int) -> Tensor:
    """Repeats each key or value head, so that there are this many."""
    *lead, own, length, width = x.shape
    repeated = ops.broadcast_to(ops.expand_dims(x, -3), (*lead, own, heads // own, length, width))
    return repeated.reshape((*lead, heads, length, width))


def _attend_in_groups(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, p: float, causal: bool, scale: Any
) -> Tensor:
    """Each group of query heads broadcasts its keys and values, which are then not copied."""
    heads = q.shape[-3]
    for own in (k.shape[-3], v.shape[-3]):
        if heads % own:
            raise ShapeError(f"{heads} query heads cannot share {own} key or value heads.")
    if k.shape[-3] != v.shape[-3] or np.ndim(scale):
        return attend(q, _share_heads(k, heads), _share_heads(v, heads), bias, p, causal, scale)
    groups = k.shape[-3]
    if bias is not None:
        lead = broadcast_shapes(q.shape[:-3], k.shape[:-3], name="The queries and keys")
        check_fit(bias, (*lead, heads, q.shape[-2], k.shape[-2]))
        bias = _in_groups(bias, groups)
    q, k, v = (_in_groups(x, groups) for x in (q, k, v))
    out = attend(q, k, v, bias, p, causal, scale)
    return out.reshape((*out.shape[:-4], heads, *out.shape[-2:]))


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

    Long inputs go by blocks, so memory grows with the length and not with its square, and keys
    that a whole block of queries cannot see cost nothing.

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
    bias = None if attn_mask is None else mask_bias(attn_mask, q.dtype, hidden=False)
    return (_attend_in_groups if enable_gqa else attend)(q, k, v, bias, dropout_p, is_causal, scale)
