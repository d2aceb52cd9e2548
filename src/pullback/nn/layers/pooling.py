"""Pooling as layers."""

from collections.abc import Callable
from typing import Any

from pullback.core.tensor import Tensor
from pullback.nn import functional as F
from pullback.nn.arguments import Sizes
from pullback.nn.functional.bins import OutputSize
from pullback.nn.functional.peaks import Ratios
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
        super().__init__(
            type(self)._pool,
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            dilation=dilation,
            return_indices=return_indices,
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


class AdaptiveAvgPool3d(Configured):
    """Means over the last three axes, in as many bins as `output_size` says."""

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__(F.adaptive_avg_pool3d, output_size=output_size)


class _AdaptiveMaxPool(Configured):
    _pool: Callable[..., Any]

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(type(self)._pool, output_size=output_size, return_indices=return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Maxima over the last axis, in as many bins as `output_size` says."""

    _pool = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Maxima over the last two axes, in as many bins as `output_size` says."""

    _pool = F.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Maxima over the last three axes, in as many bins as `output_size` says."""

    _pool = F.adaptive_max_pool3d


class _LPPool(Configured):
    _pool: Callable[..., Any]

    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(
            type(self)._pool,
            norm_type=norm_type,
            kernel_size=kernel_size,
            stride=stride,
            ceil_mode=ceil_mode,
        )


class LPPool1d(_LPPool):
    """`sum(x ** p) ** (1 / p)` for each window over the last axis."""

    _pool = F.lp_pool1d


class LPPool2d(_LPPool):
    """`sum(x ** p) ** (1 / p)` for each window over the last two axes."""

    _pool = F.lp_pool2d


class LPPool3d(_LPPool):
    """`sum(x ** p) ** (1 / p)` for each window over the last three axes."""

    _pool = F.lp_pool3d


class _FractionalMaxPool(Configured):
    _pool: Callable[..., Any]

    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: Ratios = None,
        return_indices: bool = False,
        _random_samples: Any = None,
    ) -> None:
        super().__init__(
            type(self)._pool,
            kernel_size=kernel_size,
            output_size=output_size,
            output_ratio=output_ratio,
            return_indices=return_indices,
            _random_samples=_random_samples,
        )
        if (output_size is None) == (output_ratio is None):
            raise ValueError("Fractional max pooling takes either output_size or output_ratio.")
        self.register_buffer("_random_samples", _random_samples)


class FractionalMaxPool2d(_FractionalMaxPool):
    """Maxima over the last two axes, of windows at randomly rounded, even distances."""

    _pool = F.fractional_max_pool2d


class FractionalMaxPool3d(_FractionalMaxPool):
    """Maxima over the last three axes, of windows at randomly rounded, even distances."""

    _pool = F.fractional_max_pool3d


class _MaxUnpool(Configured):
    _pool: Callable[..., Any]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__(type(self)._pool, kernel_size=kernel_size, stride=stride, padding=padding)

    def forward(self, input: Any, indices: Any, output_size: Sizes | None = None) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._function(input, indices, output_size=output_size, **self._settings())


class MaxUnpool1d(_MaxUnpool):
    """Zeros, with each value at the place that `MaxPool1d` gave for it."""

    _pool = F.max_unpool1d


class MaxUnpool2d(_MaxUnpool):
    """Zeros, with each value at the place that `MaxPool2d` gave for it."""

    _pool = F.max_unpool2d


class MaxUnpool3d(_MaxUnpool):
    """Zeros, with each value at the place that `MaxPool3d` gave for it."""

    _pool = F.max_unpool3d
