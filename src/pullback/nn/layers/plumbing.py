"""Layers without parameters that drop, rearrange or resize their input."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn.arguments import Sizes, check_probability
from pullback.nn.layers.stateless import Configured
from pullback.nn.module import Module
from pullback.ops.axes import normalize_axis


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class _Dropout(Configured):
    _drop: Callable[..., Tensor]

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        check_probability("The dropout probability", p)
        super().__init__(type(self)._drop, p=p, inplace=inplace)

    def forward(self, input: Any) -> Tensor:
        return self._function(input, training=self.training, **self._settings())


class Dropout(_Dropout):
    """In training, zeroes each element with probability `p` and scales the others up."""

    _drop = F.dropout


class Dropout1d(_Dropout):
    """Dropout of whole channels of (batch, channels, length)."""

    _drop = F.dropout1d


class Dropout2d(_Dropout):
    """Dropout of whole channels of (batch, channels, height, width)."""

    _drop = F.dropout2d


class Dropout3d(_Dropout):
    """Dropout of whole channels of (batch, channels, depth, height, width)."""

    _drop = F.dropout3d


class AlphaDropout(_Dropout):
    """Dropout that keeps mean 0 and variance 1, for networks of `SELU`."""

    _drop = F.alpha_dropout


class FeatureAlphaDropout(_Dropout):
    """`AlphaDropout` of whole channels."""

    _drop = F.feature_alpha_dropout


def _flatten(input: Any, start_dim: int, end_dim: int) -> Tensor:
    x = as_tensor(input)
    x = x if x.ndim else x.reshape(1)
    start, stop = normalize_axis(start_dim, x.ndim), normalize_axis(end_dim, x.ndim) + 1
    if start >= stop:
        raise ValueError(f"start_dim {start_dim} comes after end_dim {end_dim} in {x.shape}.")
    return x.reshape((*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


def _unflatten(input: Any, dim: int, unflattened_size: Sequence[int]) -> Tensor:
    x = as_tensor(input)
    axis = normalize_axis(dim, x.ndim)
    return x.reshape((*x.shape[:axis], *unflattened_size, *x.shape[axis + 1 :]))


class Flatten(Configured):
    """Merges a run of axes: by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__(_flatten, start_dim=start_dim, end_dim=end_dim)


class Unflatten(Configured):
    """Splits one axis into several."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__(_unflatten, dim=dim, unflattened_size=tuple(unflattened_size))


class Upsample(Configured):
    """Resamples the axes after the channels. See `functional.interpolate`."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__(
            F.interpolate,
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
            recompute_scale_factor=recompute_scale_factor,
        )


class UpsamplingNearest2d(Upsample):
    """`Upsample` in the mode "nearest"."""

    def __init__(self, size: Sizes | None = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """`Upsample` in the mode "bilinear", with aligned corners."""

    def __init__(self, size: Sizes | None = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)


class PixelShuffle(Configured):
    """Spreads groups of channels over squares of pixels."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__(F.pixel_shuffle, upscale_factor=upscale_factor)


class PixelUnshuffle(Configured):
    """Gathers squares of pixels into channels."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__(F.pixel_unshuffle, downscale_factor=downscale_factor)


class ChannelShuffle(Configured):
    """Interleaves groups of channels."""

    def __init__(self, groups: int) -> None:
        super().__init__(F.channel_shuffle, groups=groups)


class Unfold(Configured):
    """The sliding patches of an image, as (batch, elements, patches)."""

    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__(
            F.unfold, kernel_size=kernel_size, dilation=dilation, padding=padding, stride=stride
        )


class Fold(Configured):
    """Adds up patches where `Unfold` would take them from an image of `output_size`."""

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        super().__init__(
            F.fold,
            output_size=output_size,
            kernel_size=kernel_size,
            dilation=dilation,
            padding=padding,
            stride=stride,
        )
