"""Convolutions as layers."""

import math
from collections.abc import Sequence
from typing import Any

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import Sizes, check_choice, per_axis
from pullback.nn.functional.convolution import (
    conv_margins,
    convolve,
    convolve_transposed,
    make_window,
    transposed_lengths,
)
from pullback.nn.functional.edges import PADDING_MODES
from pullback.nn.layers.dense import blank, fill_uniformly, optional
from pullback.nn.module import Module


class _Conv(Module):
    _rank: int
    transposed = False
    _shown = (
        "in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups",
        "bias",
    )  # fmt: skip

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        Module.__init__(self)
        sizes = (in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        self._set_up(*sizes, bias, padding_mode, device, dtype)

    def _set_up(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes | str,
        dilation: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any,
        dtype: Any,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{groups} groups must divide both {in_channels} and {out_channels} channels."
            )
        rank, dtype = self._rank, self._own_dtype(device, dtype)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis(kernel_size, rank, "kernel_size")
        self.stride = per_axis(stride, rank, "stride")
        self.dilation = per_axis(dilation, rank, "dilation")
        margins = conv_margins(padding, make_window(self.kernel_size, stride, dilation))
        self.padding: Any = padding if isinstance(padding, str) else tuple(m[0] for m in margins)
        self.padding_mode = check_choice("padding_mode", padding_mode, "zeros", *PADDING_MODES)
        self.output_padding: tuple[int, ...] = (0,) * rank
        first, second = (out_channels, in_channels)[:: -1 if self.transposed else 1]
        self.weight = blank(self, (first, second // groups, *self.kernel_size), dtype)
        self.bias = optional(self, "bias", (out_channels,), dtype, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniformly(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def _conv_forward(self, input: Any, weight: Any, bias: Any) -> Tensor:
        settings = (self.stride, self.padding, self.dilation, self.groups, self.padding_mode)
        return convolve(self._rank, input, weight, bias, *settings)

    def forward(self, input: Any) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTranspose(_Conv):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        check_choice("padding_mode", padding_mode, "zeros")
        settings = (kernel_size, stride, per_axis(padding, self._rank, "padding", 0), dilation)
        super().__init__(
            in_channels, out_channels, *settings, groups, bias, device=device, dtype=dtype
        )
        self.output_padding = per_axis(output_padding, self._rank, "output_padding", 0)

    def _padding_for(self, x: Tensor, output_size: Sequence[int]) -> list[int]:
        window = make_window(self.kernel_size, self.stride, self.dilation)
        lengths = transposed_lengths(x.shape[-self._rank :], window)
        least = [length - 2 * cut for length, cut in zip(lengths, self.padding)]
        extras = [want - have for want, have in zip(output_size[-self._rank :], least, strict=True)]
        if not all(0 <= extra < step for extra, step in zip(extras, self.stride)):
            raise ShapeError(
                f"Input of shape {x.shape} gives an output size of {least}, or less than one "
                f"stride more, and not {output_size}."
            )
        return extras

    def forward(self, input: Any, output_size: Sequence[int] | None = None) -> Tensor:
        x = as_tensor(input)
        extras = self.output_padding if output_size is None else self._padding_for(x, output_size)
        settings = (self.stride, self.padding, extras, self.groups, self.dilation)
        return convolve_transposed(self._rank, x, self.weight, self.bias, *settings)


class Conv1d(_Conv):
    """A convolution of (batch, channels, length)."""

    _rank = 1


class Conv2d(_Conv):
    """A convolution of (batch, channels, height, width)."""

    _rank = 2


class Conv3d(_Conv):
    """A convolution of (batch, channels, depth, height, width)."""

    _rank = 3


class ConvTranspose1d(_ConvTranspose):
    """The transpose of `Conv1d`: its stride lengthens the sequence."""

    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`: its stride enlarges the image."""

    _rank = 2


class ConvTranspose3d(_ConvTranspose):
    """The transpose of `Conv3d`: its stride enlarges the volume."""

    _rank = 3
