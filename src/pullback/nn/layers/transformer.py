"""The transformer's decoder, and the whole of encoder and decoder."""

import copy
from typing import Any

from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import init
from pullback.nn.containers import ModuleList
from pullback.nn.functional.attention_weights import causal_bias
from pullback.nn.layers.attention import (
    Activation,
    MultiheadAttention,
    TransformerEncoder,
    TransformerEncoderLayer,
    _TransformerLayer,
)
from pullback.nn.layers.normalization import LayerNorm
from pullback.nn.layers.plumbing import Dropout
from pullback.nn.module import Module


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to the encoder's output, and a two-layer network."""

    _attentions = ("self_attn", "multihead_attn")
    multihead_attn: MultiheadAttention
    dropout2: Dropout

    def _mha_block(
        self, x: Tensor, mem: Any, attn_mask: Any, key_padding_mask: Any, is_causal: bool = False
    ) -> Tensor:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        result = self.multihead_attn(x, mem, mem, **masks, need_weights=False, is_causal=is_causal)
        return self.dropout2(result[0])

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        of_memory = (memory, memory_mask, memory_key_padding_mask, memory_is_causal)
        return self._through(
            tgt,
            lambda x: self._sa_block(x, tgt_mask, tgt_key_padding_mask, tgt_is_causal),
            lambda x: self._mha_block(x, *of_memory),
        )


class TransformerDecoder(Module):
    """A stack of copies of one decoder layer, and optionally a last norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = self._own_class(ModuleList)(
            copy.deepcopy(decoder_layer) for _ in range(num_layers)
        )
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x = as_tensor(tgt)
        for layer in self.layers:
            x = layer(
                x,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return x if self.norm is None else self.norm(x)


class Transformer(Module):
    """An encoder of `src`, and a decoder of `tgt` that attends to the encoder's output."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        sizes, own = (d_model, nhead, dim_feedforward, dropout, activation), self._own_class

        def stack(kind: Any, layer: Any, count: int) -> Module:
            first = own(layer)(*sizes, layer_norm_eps, batch_first, norm_first, bias, device, dtype)
            norm = own(LayerNorm)(d_model, layer_norm_eps, True, bias, device, dtype)
            return own(kind)(first, count, norm)

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    @classmethod
    def generate_square_subsequent_mask(
        cls, sz: int, device: Any = None, dtype: Any = None
    ) -> Tensor:
        """A mask that hides from each position those after it: -inf above the diagonal, else 0."""
        return cls._own_values(causal_bias(sz, sz, cls._own_dtype(device, dtype)))

    def forward(
        self,
        src: Any,
        tgt: Any,
        src_mask: Any = None,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        src_key_padding_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
