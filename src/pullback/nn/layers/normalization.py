"""Normalizations as layers."""

from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.ir import Shape
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn import init
from pullback.nn.arguments import Sizes
from pullback.nn.layers.dense import optional
from pullback.nn.layers.stateless import Configured
from pullback.nn.module import Module
from pullback.nn.parameter import assign
from pullback.ops.axes import as_ints


class _Norm(Module):
    def __init__(self, shape: Shape, eps: Any, weight: bool, bias: bool, dtype: np.dtype) -> None:
        super().__init__()
        self.eps = eps
        self.weight = optional(self, "weight", shape, dtype, weight)
        self.bias = optional(self, "bias", shape, dtype, weight and bias)

    def reset_parameters(self) -> None:
        for parameter, value in ((self.weight, 1), (self.bias, 0)):
            if parameter is not None:
                init.constant_(parameter, value)


class LayerNorm(_Norm):
    """Gives the last axes mean 0 and variance 1, then scales and shifts them."""

    _shown = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = as_ints(normalized_shape)
        super().__init__(shape, eps, elementwise_affine, bias, self._own_dtype(device, dtype))
        self.normalized_shape, self.elementwise_affine = shape, elementwise_affine
        self.reset_parameters()

    def forward(self, input: Any) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    """Divides the last axes by their root mean square, then scales them."""

    _shown = LayerNorm._shown

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = as_ints(normalized_shape)
        super().__init__(shape, eps, elementwise_affine, False, self._own_dtype(device, dtype))
        self.normalized_shape, self.elementwise_affine = shape, elementwise_affine
        self.reset_parameters()

    def forward(self, x: Any) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """Standardizes each group of channels in each example."""

    _shown = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not split into {num_groups} groups.")
        super().__init__((num_channels,), eps, affine, bias, self._own_dtype(device, dtype))
        self.num_groups, self.num_channels, self.affine = num_groups, num_channels, affine
        self.reset_parameters()

    def forward(self, input: Any) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _NormBase(_Norm):
    """A norm of each channel that may keep running statistics."""

    _ranks: tuple[int, ...]
    _shown = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        shape, dtype = (num_features,), self._own_dtype(device, dtype)
        super().__init__(shape, eps, affine, bias, dtype)
        self.num_features, self.momentum, self.affine = num_features, momentum, affine
        self.track_running_stats = tracked = track_running_stats
        statistics = {
            "running_mean": ops.zeros(shape, dtype),
            "running_var": ops.ones(shape, dtype),
            "num_batches_tracked": ops.zeros((), np.int64),
        }
        for name, value in self._own_values(statistics).items():
            self.register_buffer(name, value if tracked else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far."""
        if self.running_mean is not None:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ShapeError(f"{type(self).__name__} needs {ranks} axes, not shape {input.shape}.")


class _BatchNorm(_NormBase):
    def forward(self, input: Any) -> Tensor:
        self._check_input_dim(x := as_tensor(input))
        from_batch = self.training or self.running_mean is None
        updating = self.training and self.track_running_stats and self.running_mean is not None
        running = (self.running_mean, self.running_var)
        if from_batch and not updating:
            running = (None, None)
        momentum = self.momentum
        if updating and momentum is None:  # the plain average of all batches
            momentum = 1 / (self.num_batches_tracked + 1)
        result = F.batch_norm(x, *running, self.weight, self.bias, from_batch, momentum, self.eps)
        if updating:
            assign(self.num_batches_tracked, self.num_batches_tracked + 1)
        return result


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of (batch, channels) or (batch, channels, length)."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of (batch, channels, height, width)."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Standardizes each channel of (batch, channels, depth, height, width)."""

    _ranks = (5,)


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = (eps, momentum, affine, track_running_stats, device, dtype)
        super().__init__(num_features, *settings, bias=bias)

    def forward(self, input: Any) -> Tensor:
        self._check_input_dim(x := as_tensor(input))
        is_single = x.ndim == self._ranks[0]
        result = F.instance_norm(
            x[None] if is_single else x,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return result[0] if is_single else result


class InstanceNorm1d(_InstanceNorm):
    """Standardizes each channel of each example of (batch, channels, length)."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardizes each channel of each example of (batch, channels, height, width)."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Standardizes each channel of each example of (batch, channels, depth, height, width)."""

    _ranks = (4, 5)


class LocalResponseNorm(Configured):
    """Divides by a power of the mean square of nearby channels."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__(F.local_response_norm, size=size, alpha=alpha, beta=beta, k=k)
