"""Layers that take their number of input features or channels from their first input."""

from typing import Any

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import Sizes
from pullback.nn.hooks import BEFORE, hooks_of
from pullback.nn.layers import convolution, normalization
from pullback.nn.layers.dense import Linear
from pullback.nn.members import own_tensors
from pullback.nn.module import Module
from pullback.nn.parameter import (
    Parameter,
    Uninitialized,
    UninitializedBuffer,
    UninitializedParameter,
)


def _on_first_call(module: Any, args: Any, kwargs: Any) -> None:
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(f"{type(module).__name__} has left a tensor without a shape.")
    for handle in hooks_of(module, BEFORE):
        if handle.hook is _on_first_call:
            handle.remove()
    if module.cls_to_become is not None:
        module.__class__ = module._own_class(module.cls_to_become)


class LazyModuleMixin(Module):
    """Calls `initialize_parameters` with its first arguments, and then is a `cls_to_become`."""

    cls_to_become: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_forward_pre_hook(_on_first_call, with_kwargs=True)

    def has_uninitialized_params(self) -> bool:
        """Whether any of its own parameters and buffers still lacks a shape."""
        return any(isinstance(x, Uninitialized) for _, x in own_tensors(self))

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Gives each uninitialized tensor its shape, by `materialize`, and its values."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters.")


class _Lazy(LazyModuleMixin):
    """A layer that is built with no input channels. So that is the size of 0 in its tensors."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._shapes: dict[str, tuple[int, ...]] = {}
        super().__init__(0, *args, **kwargs)
        for name, x in own_tensors(self):
            if x.ndim:
                kind = UninitializedParameter if isinstance(x, Parameter) else UninitializedBuffer
                setattr(self, name, self._own_class(kind)(dtype=x.dtype))
                self._shapes[name] = x.shape

    def reset_parameters(self) -> None:
        if self._shapes and not self.has_uninitialized_params():
            self._own_class(self.cls_to_become).reset_parameters(self)

    def _sized_by(self, x: Tensor) -> int:
        """Sets the attribute that counts the input channels, and gives the size that was 0."""
        raise NotImplementedError

    def initialize_parameters(self, input: Any, *args: Any, **kwargs: Any) -> None:
        size, is_new = self._sized_by(as_tensor(input)), False
        for name, x in own_tensors(self):
            shape = tuple(n or size for n in self._shapes.get(name, ()))
            if isinstance(x, Uninitialized):
                x.materialize(shape)
                is_new = True
            elif x.shape != shape:
                raise ShapeError(f"The loaded {name} has shape {x.shape}, but needs {shape}.")
        if is_new:
            self.reset_parameters()


class LazyLinear(_Lazy, Linear):
    """`Linear` without `in_features`."""

    cls_to_become = Linear

    def __init__(
        self, out_features: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(out_features, bias, device, dtype)

    def _sized_by(self, x: Tensor) -> int:
        self.in_features = x.shape[-1]
        return self.in_features


class _LazyConvBase(_Lazy):
    _rank: int
    groups: int
    transposed: bool

    def _sized_by(self, x: Tensor) -> int:
        if x.ndim - self._rank not in (1, 2) or x.shape[-self._rank - 1] % self.groups:
            raise ShapeError(
                f"{type(self).__name__} with {self.groups} groups cannot take shape {x.shape}."
            )
        self.in_channels = x.shape[-self._rank - 1]
        return self.in_channels // (1 if self.transposed else self.groups)


class _LazyConv(_LazyConvBase):
    def __init__(
        self,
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
        settings = (kernel_size, stride, padding, dilation, groups, bias, padding_mode)
        super().__init__(out_channels, *settings, device, dtype)


class _LazyConvTranspose(_LazyConvBase):
    def __init__(
        self,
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
        settings = (kernel_size, stride, padding, output_padding, groups, bias, dilation)
        super().__init__(out_channels, *settings, padding_mode, device, dtype)


class _LazyNorm(_Lazy):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _sized_by(self, x: Tensor) -> int:
        self.num_features = x.shape[1]
        return self.num_features


class LazyConv1d(_LazyConv, convolution.Conv1d):
    """`Conv1d` without `in_channels`."""

    cls_to_become = convolution.Conv1d


class LazyConv2d(_LazyConv, convolution.Conv2d):
    """`Conv2d` without `in_channels`."""

    cls_to_become = convolution.Conv2d


class LazyConv3d(_LazyConv, convolution.Conv3d):
    """`Conv3d` without `in_channels`."""

    cls_to_become = convolution.Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, convolution.ConvTranspose1d):
    """`ConvTranspose1d` without `in_channels`."""

    cls_to_become = convolution.ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, convolution.ConvTranspose2d):
    """`ConvTranspose2d` without `in_channels`."""

    cls_to_become = convolution.ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, convolution.ConvTranspose3d):
    """`ConvTranspose3d` without `in_channels`."""

    cls_to_become = convolution.ConvTranspose3d


class LazyBatchNorm1d(_LazyNorm, normalization.BatchNorm1d):
    """`BatchNorm1d` without `num_features`."""

    cls_to_become = normalization.BatchNorm1d


class LazyBatchNorm2d(_LazyNorm, normalization.BatchNorm2d):
    """`BatchNorm2d` without `num_features`."""

    cls_to_become = normalization.BatchNorm2d


class LazyBatchNorm3d(_LazyNorm, normalization.BatchNorm3d):
    """`BatchNorm3d` without `num_features`."""

    cls_to_become = normalization.BatchNorm3d


class LazyInstanceNorm1d(_LazyNorm, normalization.InstanceNorm1d):
    """`InstanceNorm1d` without `num_features`."""

    cls_to_become = normalization.InstanceNorm1d


class LazyInstanceNorm2d(_LazyNorm, normalization.InstanceNorm2d):
    """`InstanceNorm2d` without `num_features`."""

    cls_to_become = normalization.InstanceNorm2d


class LazyInstanceNorm3d(_LazyNorm, normalization.InstanceNorm3d):
    """`InstanceNorm3d` without `num_features`."""

    cls_to_become = normalization.InstanceNorm3d
