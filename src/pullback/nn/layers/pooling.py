"""Pooling as layers."""

from collections.abc import Callable

from pullback.core.tensor import Tensor
from pullback.nn import functional as F
from pullback.nn.arguments import Sizes, refuse
from pullback.nn.functional.pooling import OutputSize
from pullback.nn.layers.stateless import Configured


class _MaxPool(Configured):
    _pool: Callable[..., Tensor]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        refuse("Max pooling", return_indices=return_indices)
        super().__init__(
            type(self)._pool,
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            dilation=dilation,
            ceil_mode=ceil_mode,
        )


class _AvgPool(Configured):
    _pool: Callable[..., Tensor]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(
            type(self)._pool,
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            divisor_override=divisor_override,
        )


class MaxPool1d(_MaxPool):
    """The largest element of each window over the last axis."""

    _pool = F.max_pool1d


class MaxPool2d(_MaxPool):
    """The largest element of each window over the last two axes."""

    _pool = F.max_pool2d


class MaxPool3d(_MaxPool):
    """The largest element of each window over the last three axes."""

    _pool = F.max_pool3d


class AvgPool1d(_AvgPool):
    """The mean of each window over the last axis."""

    _pool = F.avg_pool1d


class AvgPool2d(_AvgPool):
    """The mean of each window over the last two axes."""

    _pool = F.avg_pool2d


class AvgPool3d(_AvgPool):
    """The mean of each window over the last three axes."""

    _pool = F.avg_pool3d


class AdaptiveAvgPool1d(Configured):
    """Means over the last axis, in as many bins as `output_size` says."""

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__(F.adaptive_avg_pool1d, output_size=output_size)


class AdaptiveAvgPool2d(Configured):
    """Means over the last two axes, in as many bins as `output_size` says."""

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__(F.adaptive_avg_pool2d, output_size=output_size)


class AdaptiveMaxPool1d(Configured):
    """Maxima over the last axis, in as many bins as `output_size` says."""

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__(F.adaptive_max_pool1d, output_size=output_size)


class AdaptiveMaxPool2d(Configured):
    """Maxima over the last two axes, in as many bins as `output_size` says."""

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__(F.adaptive_max_pool2d, output_size=output_size)
