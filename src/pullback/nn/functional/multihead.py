"""Multi-head attention between its projections."""

from typing import Any, NamedTuple

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor
from pullback.nn.arguments import cast_like, check_shape
from pullback.nn.functional.activations import split_evenly
from pullback.nn.functional.attention import attend
from pullback.nn.functional.attention_weights import (
    attention_weights,
    causal_bias,
    mask_bias,
    with_safe_values,
)
from pullback.nn.functional.dense import linear
from pullback.nn.functional.edges import padded
from pullback.nn.functional.noise import dropout


def projected(query: Any, key: Any, value: Any, weights: Any, bias: Any) -> list[Tensor]:
    """The three projections, by a list of three weights or by one that stacks them."""
    if not isinstance(weights, list):
        if query is key is value:
            return split_evenly(linear(query, weights, bias), 3)
        weights = split_evenly(ops.asarray(weights), 3, 0)
    biases = [None] * 3 if bias is None else split_evenly(ops.asarray(bias), 3)
    return list(map(linear, (query, key, value), weights, biases))


class Heads(NamedTuple):
    """The settings of attention in several heads."""

    number: int
    batch_first: bool
    dropout: float
    bias_k: Any
    bias_v: Any
    add_zero_attn: bool

    def split(self, x: Tensor) -> Tensor:
        """To (batch, heads, length, width), or that without the batch."""
        x = x.reshape((*x.shape[:-1], self.number, x.shape[-1] // self.number))
        return ops.moveaxis(x, 1 if x.ndim == 4 and self.batch_first else 0, -2)

    def joined(self, x: Tensor) -> Tensor:
        x = ops.moveaxis(x, -2, 1 if x.ndim == 4 and self.batch_first else 0)
        return x.reshape((*x.shape[:-2], x.shape[-2] * x.shape[-1]))

    def split_all(self, parts: list[Tensor]) -> list[Tensor]:
        shapes = [x.shape for x in parts]
        if {len(shape) for shape in shapes} not in ({2}, {3}) or shapes[1] != shapes[2]:
            raise ShapeError(f"The projected query, key and value do not fit: {shapes}.")
        q, k, v = map(self.split, parts)
        if q.shape[:-2] != k.shape[:-2]:
            raise ShapeError(
                f"The query and the key have batches of {q.shape[0]} and {k.shape[0]}."
            )
        return [q, k, v]

    def _bias(self, q: Tensor, keys: int, attn_mask: Any, key_padding_mask: Any) -> Tensor | None:
        batch, pairs, bias = q.shape[:-3], (q.shape[-2], keys), None
        if attn_mask is not None:
            bias = mask_bias(attn_mask, q.dtype, hidden=True)
            stacked = ((batch[0] if batch else 1) * self.number,) if bias.ndim == 3 else ()
            check_shape(bias, (*stacked, *pairs), "attn_mask")
            bias = bias.reshape((*q.shape[:-2], *pairs)) if stacked else bias
        if key_padding_mask is not None:
            padding = mask_bias(key_padding_mask, q.dtype, hidden=True)
            check_shape(padding, (*batch, keys), "key_padding_mask")
            padding = padding.reshape((*batch, 1, 1, keys))
            bias = padding if bias is None else bias + padding
        return bias

    def _extended(self, x: Tensor, learned: Any) -> Tensor:
        """Keys or values, followed by the learned one and the one of zeros."""
        if learned is not None:
            row = cast_like(learned, x).reshape((self.number, 1, x.shape[-1]))
            x = ops.concatenate([x, ops.broadcast_to(row, (*x.shape[:-2], 1, x.shape[-1]))], -2)
        return padded(x, [(0, int(self.add_zero_attn)), (0, 0)])

    def attend(
        self, parts: list[Tensor], masks: tuple[Any, Any], is_causal: bool, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """The heads' results side by side, and if needed each head's weights."""
        q, k, v = parts
        bias = self._bias(q, k.shape[-2], *masks)
        if extra := (self.bias_k is not None) + bool(self.add_zero_attn):
            if is_causal:  # every query sees the added keys
                causal, is_causal = causal_bias(q.shape[-2], k.shape[-2], q.dtype), False
                bias = causal if bias is None else bias + causal
            k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
            bias = None if bias is None else padded(bias, [(0, extra)])
        if not need_weights:
            return self.joined(attend(q, k, v, bias, self.dropout, is_causal)), None
        k, v = with_safe_values(q, k, v, bias, is_causal)
        weights = dropout(attention_weights(q, k, bias, is_causal), self.dropout)
        return self.joined(weights @ v), weights


def averaged(weights: Tensor | None, wanted: bool) -> Tensor | None:
    """The weights, if wanted as the mean of the heads'."""
    return ops.mean(weights, axis=-3) if wanted and weights is not None else weights


@dispatched
def multi_head_attention_forward(
    query: Any,
    key: Any,
    value: Any,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Any,
    out_proj_bias: Any,
    training: bool = True,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
    static_k: Any = None,
    static_v: Any = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes on (length, batch, width), with these weights.

    `static_k` and `static_v`, of shape (batch * heads, length, head width), replace the projected
    keys and values.
    """
    width = ops.asarray(query).shape[-1]
    if width != embed_dim_to_check or width % num_heads:
        raise ShapeError(f"A width of {width} is not {embed_dim_to_check} in {num_heads} heads.")
    if (bias_k is None) != (bias_v is None):
        raise ValueError("bias_k and bias_v are given together, or not at all.")
    separate = [q_proj_weight, k_proj_weight, v_proj_weight]
    weights = separate if use_separate_proj_weight else in_proj_weight
    heads = Heads(num_heads, False, dropout_p if training else 0, bias_k, bias_v, add_zero_attn)
    q, k, v = heads.split_all(projected(query, key, value, weights, in_proj_bias))
    k, v = (
        x if static is None else cast_like(static, x).reshape((*x.shape[:-2], -1, x.shape[-1]))
        for x, static in ((k, static_k), (v, static_v))
    )
    mixed, shares = heads.attend([q, k, v], (attn_mask, key_padding_mask), is_causal, need_weights)
    return linear(mixed, out_proj_weight, out_proj_bias), averaged(shares, average_attn_weights)
