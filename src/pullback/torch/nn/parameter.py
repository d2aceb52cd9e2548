"""`torch.nn.parameter`: the kinds of tensor that a module holds."""

from typing import Any

from pullback.nn import parameter as _plain
from pullback.torch._parameter import Parameter
from pullback.torch._spelling import absent
from pullback.torch._tensor import Tensor
from pullback.torch._types import check_device, default_float, numpy_dtype

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class Buffer(_plain.Buffer, Tensor):
    """A tensor that a module lists among its buffers when it is an attribute."""

    def __init__(self, data: Any = None, *, persistent: bool = True) -> None:
        super().__init__(Parameter(None, False) if data is None else data, persistent=persistent)


class UninitializedParameter(_plain.UninitializedParameter, Parameter):
    """A parameter whose shape is not known yet."""

    _becomes = Parameter

    def __init__(self, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> None:
        check_device(device)
        super().__init__(requires_grad, None, numpy_dtype(dtype, default_float()))


class UninitializedBuffer(_plain.UninitializedBuffer, Buffer):
    """A buffer whose shape is not known yet."""

    _becomes = Buffer

    def __init__(
        self,
        requires_grad: bool = False,
        device: Any = None,
        dtype: Any = None,
        persistent: bool = True,
    ) -> None:
        check_device(device)
        super().__init__(requires_grad, None, numpy_dtype(dtype, default_float()), persistent)


def is_lazy(param: Any) -> bool:
    """Whether the tensor still lacks a shape."""
    return isinstance(param, _plain.Uninitialized)


__getattr__ = absent(__name__)
