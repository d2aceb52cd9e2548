"""The few layers whose meaning differs from Pullback's, and bases that programs use."""

import itertools
import textwrap
from typing import Any, cast

from pullback import nn, ops
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import containers
from pullback.nn.functional.convolution import conv_margins, make_window
from pullback.nn.functional.losses import chosen_reduction
from pullback.nn.layers import convolution, dense, losses, normalization, recurrent
from pullback.nn.layers.stateless import Configured
from pullback.torch.nn import functional as F
from pullback.torch.nn._module import OWN, Module, twin


def _replacing(kind: type) -> Any:
    """Makes the decorated class the twin of this one."""
    return lambda own: OWN.setdefault(kind, own)


class _Loss(Module):
    """A base for losses, which keeps their `reduction`."""

    def __init__(
        self, size_average: Any = None, reduce: Any = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        self.reduction = chosen_reduction(size_average, reduce, reduction)


class _WeightedLoss(_Loss):
    """A base for losses with a buffer `weight`."""

    def __init__(
        self,
        weight: Any = None,
        size_average: Any = None,
        reduce: Any = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


@_replacing(losses._Loss)
class _ConfiguredLoss(losses._Loss, twin(Configured), _Loss):
    pass


class _ConvNd(Module):
    """A base for convolutions, which makes their weights. Sizes come with one for each axis."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: Any,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self._rank, self.transposed = len(kernel_size), transposed
        sizes = (in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        convolution._Conv._set_up(cast(Any, self), *sizes, bias, padding_mode, device, dtype)
        self.output_padding = output_padding

    reset_parameters = convolution._Conv.reset_parameters


class _ConvTransposeNd(_ConvNd):
    """A base for transposed convolutions."""


@_replacing(convolution._Conv)
class _Conv(convolution._Conv, _ConvNd):  # pyright: ignore[reportIncompatibleVariableOverride]
    @property
    def _reversed_padding_repeated_twice(self) -> list[int]:
        """The amounts that `F.pad` takes."""
        window = make_window(self.kernel_size, self.stride, self.dilation)
        return [n for margin in reversed(conv_margins(self.padding, window)) for n in margin]


@_replacing(convolution._ConvTranspose)
class _ConvTranspose(convolution._ConvTranspose, _Conv, _ConvTransposeNd):
    def _output_padding(self, input: Any, output_size: Any, *settings: Any) -> Any:
        """What `F.conv_transpose2d` takes. The further arguments repeat the layer's settings."""
        return self.output_padding if output_size is None else self._padding_for(input, output_size)


@_replacing(recurrent.RNNBase)
class RNNBase(recurrent.RNNBase, twin(recurrent._Recurrent)):
    """The base of the recurrent layers."""

    @property
    def _all_weights(self) -> list[list[str]]:
        return self._weight_names()

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._weight_names() for name in names]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._flat_weights_names]


@_replacing(normalization._NormBase)
class _NormBase(normalization._NormBase, twin(normalization._Norm)):
    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if self.num_batches_tracked is not None:  # many published weights are older than it
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


@_replacing(nn.Embedding)
class Embedding(nn.Embedding, twin(dense._Table)):
    """A table with one row for each index. The row `padding_idx` starts at zero and stays put."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Any = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        options = (padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, _weight)
        super().__init__(num_embeddings, embedding_dim, *options, device, dtype)
        self.weight.requires_grad = not _freeze


@_replacing(nn.ModuleList)
class ModuleList(nn.ModuleList, twin(containers._List)):
    """A list of modules that are trained and saved. Equal neighbours are printed once."""

    def __repr__(self) -> str:
        lines = []
        for text, run in itertools.groupby(enumerate(self), lambda pair: repr(pair[1])):
            first, *others = (i for i, _ in run)
            count = f"({first}-{others[-1]}): {1 + len(others)} x" if others else f"({first}):"
            lines.append(textwrap.indent(f"{count} {text}", "  "))
        return "\n".join([f"{type(self).__name__}(", *lines, ")"]) if lines else super().__repr__()


@_replacing(nn.ParameterDict)
class ParameterDict(nn.ParameterDict, twin(containers._Dict)):
    """A dict of parameters that are trained and saved. A plain dict's keys are added sorted."""

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def copy(self) -> "ParameterDict":
        return type(self)(list(self.items()))


@_replacing(nn.TransformerEncoder)
class TransformerEncoder(nn.TransformerEncoder, Module):
    """A stack of copies of one encoder layer, and optionally a last norm.

    Where PyTorch would skip the padding at inference, its places hold zeros before that norm.
    """

    def _through_layers(self, x: Tensor, mask: Any, padding: Any, is_causal: bool) -> Tensor:
        is_skipped = padding is not None and mask is None and self._skips_padding(x)
        for layer in self.layers:
            x = layer(x, src_mask=mask, is_causal=is_causal, src_key_padding_mask=padding)
        if not is_skipped:
            return x
        hidden = as_tensor(padding) != 0
        is_at_the_end = ops.all(hidden[:, 1:] >= hidden[:, :-1]) | (not self.mask_check)
        return ops.where((hidden & is_at_the_end)[..., None], 0, x)

    def _skips_padding(self, x: Tensor) -> bool:
        first = self.layers[0] if len(self.layers) else None
        if not (self.enable_nested_tensor and isinstance(first, nn.TransformerEncoderLayer)):
            return False
        attention, activation = first.self_attn, first.activation
        return (
            not (first.training or first.norm_first or attention.num_heads % 2)
            and attention.batch_first
            and x.ndim == 3
            and attention.in_proj_bias is not None
            and (activation in (F.relu, F.gelu) or isinstance(activation, nn.ReLU | nn.GELU))
            and not (mode.grad and any(p.requires_grad for p in (x, *first.parameters())))
        )
