"""Multi-head attention, and the transformer encoder that is built on it."""

import copy
from collections.abc import Callable
from typing import Any

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn import init
from pullback.nn.arguments import (
    cast_like,
    check_choice,
    check_probability,
    check_shape,
    parameter_dtype,
    refuse,
)
from pullback.nn.containers import ModuleList
from pullback.nn.functional.activations import split_evenly
from pullback.nn.functional.attention import attend
from pullback.nn.functional.attention_weights import attention_weights, mask_bias
from pullback.nn.layers.dense import Linear, blank
from pullback.nn.layers.normalization import LayerNorm
from pullback.nn.layers.plumbing import Dropout
from pullback.nn.module import Module


class MultiheadAttention(Module):
    """Attention in several heads, with projections before and after.

    Input has shape (length, batch, width), or (batch, length, width) with `batch_first`, or
    (length, width).
    """

    _shown = ("embed_dim", "num_heads", "dropout", "batch_first")

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        refuse("MultiheadAttention", add_bias_kv=add_bias_kv, add_zero_attn=add_zero_attn)
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"A width of {embed_dim} does not split into {num_heads} heads.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = check_probability("dropout", dropout), batch_first
        dtype, packed = parameter_dtype(device, dtype), self.kdim == self.vdim == embed_dim
        self.in_proj_weight = blank((3 * embed_dim, embed_dim), dtype) if packed else None
        self.q_proj_weight = None if packed else blank((embed_dim, embed_dim), dtype)
        self.k_proj_weight = None if packed else blank((embed_dim, self.kdim), dtype)
        self.v_proj_weight = None if packed else blank((embed_dim, self.vdim), dtype)
        self.in_proj_bias = blank((3 * embed_dim,), dtype) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype)
        for parameter in self.parameters(recurse=False):
            if parameter.ndim == 2:
                init.xavier_uniform_(parameter)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def _project(self, query: Any, key: Any, value: Any) -> list[Tensor]:
        if self.in_proj_weight is None:
            weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        elif query is key is value:
            return split_evenly(F.linear(query, self.in_proj_weight, self.in_proj_bias), 3)
        else:
            weights = split_evenly(self.in_proj_weight, 3, 0)
        biases = [None] * 3 if self.in_proj_bias is None else split_evenly(self.in_proj_bias, 3)
        return list(map(F.linear, (query, key, value), weights, biases))

    def _to_heads(self, x: Tensor) -> Tensor:
        """To (batch, heads, length, width), or that without the batch."""
        x = x.reshape((*x.shape[:-1], self.num_heads, self.head_dim))
        return ops.moveaxis(x, 1 if x.ndim == 4 and self.batch_first else 0, -2)

    def _from_heads(self, x: Tensor) -> Tensor:
        x = ops.moveaxis(x, -2, 1 if x.ndim == 4 and self.batch_first else 0)
        return x.reshape((*x.shape[:-2], self.embed_dim))

    def _bias(self, q: Tensor, keys: int, attn_mask: Any, key_padding_mask: Any) -> Tensor | None:
        batch, pairs, bias = q.shape[:-3], (q.shape[-2], keys), None
        if attn_mask is not None:
            bias = mask_bias(attn_mask, q.dtype, hidden=True)
            stacked = ((batch[0] if batch else 1) * self.num_heads,) if bias.ndim == 3 else ()
            check_shape(bias, (*stacked, *pairs), "attn_mask")
            bias = bias.reshape((*q.shape[:-2], *pairs)) if stacked else bias
        if key_padding_mask is not None:
            padding = mask_bias(key_padding_mask, q.dtype, hidden=True)
            check_shape(padding, (*batch, keys), "key_padding_mask")
            padding = padding.reshape((*batch, 1, 1, keys))
            bias = padding if bias is None else bias + padding
        return bias

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and the attention weights or None.

        In both masks True hides a key, and floats are added to the scores. With `is_causal`, no
        `attn_mask` is needed.
        """
        projected = self._project(query, key, value)
        shapes = [x.shape for x in projected]
        if {len(shape) for shape in shapes} not in ({2}, {3}) or shapes[1] != shapes[2]:
            raise ShapeError(f"The projected query, key and value do not fit: {shapes}.")
        q, k, v = map(self._to_heads, projected)
        if q.shape[:-2] != k.shape[:-2]:
            raise ShapeError(
                f"The query and the key have batches of {q.shape[0]} and {k.shape[0]}."
            )
        bias = self._bias(q, k.shape[-2], attn_mask, key_padding_mask)
        if not need_weights:
            mixed = attend(q, k, v, bias, self.dropout if self.training else 0, is_causal)
            return self.out_proj(self._from_heads(mixed)), None
        weights = F.dropout(attention_weights(q, k, bias, is_causal), self.dropout, self.training)
        result = self.out_proj(self._from_heads(weights @ v))
        return result, ops.mean(weights, axis=-3) if average_attn_weights else weights


class TransformerEncoderLayer(Module):
    """Self-attention and then a two-layer network, each with a residual path and a layer norm."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        dtype = parameter_dtype(device, dtype)
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype
        )
        self.linear1 = Linear(d_model, dim_feedforward, bias, dtype=dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, dtype=dtype)
        self.norm_first = norm_first
        self.norm1 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        if isinstance(activation, str):
            check_choice("activation", activation, "relu", "gelu")
            activation = F.relu if activation == "relu" else F.gelu
        self.activation = activation

    def forward(
        self,
        src: Any,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            result = self.self_attn(
                x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal
            )
            return self.dropout1(result[0])

        def feed_forward(x: Tensor) -> Tensor:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        x = cast_like(src, self.linear1.weight)
        for block, norm in ((attend, self.norm1), (feed_forward, self.norm2)):
            x = x + block(norm(x)) if self.norm_first else norm(x + block(x))
        return x


class TransformerEncoder(Module):
    """A stack of copies of one encoder layer, and optionally a last norm.

    `enable_nested_tensor` and `mask_check` tune PyTorch's speed, and change nothing here.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        src: Any,
        mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        x = as_tensor(src)
        for layer in self.layers:
            x = layer(x, mask, src_key_padding_mask, bool(is_causal))
        return x if self.norm is None else self.norm(x)
