"""Multi-head attention, and the transformer encoder that is built on it."""

import copy
from collections.abc import Callable
from typing import Any

from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn import init
from pullback.nn.arguments import cast_like, check_choice, check_probability
from pullback.nn.containers import ModuleList
from pullback.nn.functional.multihead import Heads, averaged, projected
from pullback.nn.layers.dense import Linear, optional
from pullback.nn.layers.normalization import LayerNorm
from pullback.nn.layers.plumbing import Dropout
from pullback.nn.module import Module

Activation = str | Callable[[Tensor], Tensor]


class MultiheadAttention(Module):
    """Attention in several heads, with projections before and after.

    Input has shape (length, batch, width), or (batch, length, width) with `batch_first`, or
    (length, width). `add_bias_kv` adds a learned key and value, and `add_zero_attn` ones of zeros.
    """

    _shown = ("embed_dim", "num_heads", "dropout", "batch_first")
    bias_k: Any = None
    bias_v: Any = None
    add_zero_attn = False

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
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"A width of {embed_dim} does not split into {num_heads} heads.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = check_probability("dropout", dropout), batch_first
        dtype, packed = self._own_dtype(device, dtype), self.kdim == self.vdim == embed_dim
        self._qkv_same_embed_dim, self.add_zero_attn, n = packed, add_zero_attn, embed_dim
        self.in_proj_weight = optional(self, "in_proj_weight", (3 * n, n), dtype, packed)
        self.q_proj_weight = optional(self, "q_proj_weight", (n, n), dtype, not packed)
        self.k_proj_weight = optional(self, "k_proj_weight", (n, self.kdim), dtype, not packed)
        self.v_proj_weight = optional(self, "v_proj_weight", (n, self.vdim), dtype, not packed)
        self.in_proj_bias = optional(self, "in_proj_bias", (3 * n,), dtype, bias)
        self.out_proj = self._own_class(Linear)(n, n, bias, dtype=dtype)
        self.bias_k = optional(self, "bias_k", (1, 1, n), dtype, add_bias_kv)
        self.bias_v = optional(self, "bias_v", (1, 1, n), dtype, add_bias_kv)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        weights = (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        for fill, parameters in (
            (init.xavier_uniform_, weights),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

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
        if (weights := self.in_proj_weight) is None:
            weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        p, added = self.dropout if self.training else 0, (self.bias_k, self.bias_v)
        heads = Heads(self.num_heads, self.batch_first, p, *added, self.add_zero_attn)
        parts = heads.split_all(projected(query, key, value, weights, self.in_proj_bias))
        mixed, shares = heads.attend(parts, (attn_mask, key_padding_mask), is_causal, need_weights)
        return self.out_proj(mixed), averaged(shares, average_attn_weights)


class _TransformerLayer(Module):
    """Attentions and then a two-layer network, each with a residual path and a layer norm."""

    _attentions: tuple[str, ...]
    self_attn: MultiheadAttention
    dropout1: Dropout

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        dtype, own = self._own_dtype(device, dtype), self._own_class
        for name in self._attentions:
            options = {"batch_first": batch_first, "dtype": dtype}
            setattr(self, name, own(MultiheadAttention)(d_model, nhead, dropout, bias, **options))
        self.linear1 = own(Linear)(d_model, dim_feedforward, bias, dtype=dtype)
        self.dropout = own(Dropout)(dropout)
        self.linear2 = own(Linear)(dim_feedforward, d_model, bias, dtype=dtype)
        self.norm_first, blocks = norm_first, range(1, len(self._attentions) + 2)
        for i in blocks:
            setattr(
                self, f"norm{i}", own(LayerNorm)(d_model, layer_norm_eps, True, bias, None, dtype)
            )
        for i in blocks:
            setattr(self, f"dropout{i}", own(Dropout)(dropout))
        if isinstance(activation, str):
            check_choice("activation", activation, "relu", "gelu")
            activation = own(F.relu) if activation == "relu" else own(F.gelu)
        self.activation = activation

    def _sa_block(
        self, x: Tensor, attn_mask: Any, key_padding_mask: Any, is_causal: bool = False
    ) -> Tensor:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        return self.dropout1(
            self.self_attn(x, x, x, **masks, need_weights=False, is_causal=is_causal)[0]
        )

    def _ff_block(self, x: Tensor) -> Tensor:
        last = getattr(self, f"dropout{len(self._attentions) + 1}")
        return last(self.linear2(self.dropout(self.activation(self.linear1(x)))))

    def _through(self, input: Any, *blocks: Callable[[Tensor], Tensor]) -> Tensor:
        x = cast_like(input, getattr(self.linear1, "weight", None))
        for i, block in enumerate([*blocks, self._ff_block], 1):
            norm = getattr(self, f"norm{i}")
            x = x + block(norm(x)) if self.norm_first else norm(x + block(x))
        return x


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and then a two-layer network, each with a residual path and a layer norm."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Any,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Tensor:
        masks = (src_mask, src_key_padding_mask)
        return self._through(src, lambda x: self._sa_block(x, *masks, is_causal=is_causal))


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
        self.layers = self._own_class(ModuleList)(
            copy.deepcopy(encoder_layer) for _ in range(num_layers)
        )
        self.num_layers, self.norm = num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check

    def _through_layers(self, x: Tensor, mask: Any, padding: Any, is_causal: bool) -> Tensor:
        for layer in self.layers:
            x = layer(x, mask, padding, is_causal)
        return x

    def forward(
        self,
        src: Any,
        mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        x = self._through_layers(as_tensor(src), mask, src_key_padding_mask, bool(is_causal))
        return x if self.norm is None else self.norm(x)
