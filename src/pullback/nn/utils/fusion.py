"""Folding a batch norm in evaluation into the layer before it."""

import copy
from typing import Any

from pullback import ops
from pullback.core.mode import no_grad
from pullback.core.tensor import as_tensor
from pullback.nn.parameter import Parameter


@no_grad()
def _fused(layer: Any, bn: Any, axis: int) -> Any:
    if layer.training or bn.training or bn.running_mean is None:
        raise ValueError("Fusing needs both layers in evaluation, and running statistics.")
    weight, parameter = layer.weight, layer._own_class(Parameter)
    scale = (1 if bn.weight is None else bn.weight) / ops.sqrt(bn.running_var + bn.eps)
    bias = ((0 if layer.bias is None else layer.bias) - bn.running_mean) * scale
    bias = bias if bn.bias is None else bias + bn.bias
    scaled = weight * scale.reshape((-1, *(1,) * (weight.ndim - axis - 1)))
    fused = copy.deepcopy(layer)
    fused.weight = parameter(as_tensor(scaled, weight.dtype), weight.requires_grad)
    fused.bias = parameter(as_tensor(bias, weight.dtype), weight.requires_grad)
    return fused


def fuse_conv_bn_eval(conv: Any, bn: Any, transpose: bool = False) -> Any:
    """A convolution that computes `bn(conv(x))`. `transpose` says that it is a transposed one."""
    return _fused(conv, bn, int(transpose))


def fuse_linear_bn_eval(linear: Any, bn: Any) -> Any:
    """A linear layer that computes `bn(linear(x))`."""
    return _fused(linear, bn, 0)
