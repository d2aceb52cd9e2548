"""A tensor in another dtype, and the classes that name one, such as `FloatTensor`."""

from typing import Any

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor as Plain
from pullback.torch import _functions as torch
from pullback.torch._promotion import cast
from pullback.torch._types import DTYPES, Size, check_device, numpy_dtype, torch_dtype


def legacy(args: tuple[Any, ...], dtype: Any, device: Any = None) -> Any:
    """What `Tensor(...)` and `x.new(...)` make: integers are sizes, and anything else is data."""
    if len(args) == 1 and not isinstance(args[0], int | np.integer | Size):
        if isinstance(args[0], Plain):
            return args[0][...]
        return torch.as_tensor(args[0], dtype, device)
    return torch.zeros(*(args or (0,)), dtype=dtype, device=device)


class TensorType(type):
    """The class of `FloatTensor` and its like, which make tensors and recognize them."""

    dtype: Any

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return cast(legacy(args, cls.dtype, device), cls.dtype.dtype)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, Plain) and x.dtype == cls.dtype.dtype


TENSOR_TYPES = {
    f"{name}Tensor": TensorType(
        f"{name}Tensor", (), {"dtype": DTYPES[dtype], "__module__": "pullback.torch"}
    )
    for name, dtype in {
        "Bool": "bool", "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32",
        "Long": "int64", "Half": "float16", "BFloat16": "bfloat16", "Float": "float32",
        "Double": "float64", "ComplexFloat": "complex64", "ComplexDouble": "complex128",
    }.items()
}  # fmt: skip


def to(
    x: Plain,
    *targets: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: Any = None,
) -> Any:
    """The tensor in a dtype, or in another tensor's. The only device is "cpu"."""
    flags = [target for target in targets if type(target) is bool]
    for target in targets[: len(targets) - len(flags)]:
        if isinstance(target, str | int):
            device = target
        elif target is not None:
            dtype = target.dtype if isinstance(target, Plain) else target
    check_device(device)
    result = cast(x, numpy_dtype(dtype))
    return ops.copy(x) if result is x and (copy or flags[1:] == [True]) else result


def of_type(x: Plain, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The tensor in a dtype or a tensor type; with neither, the name of its type."""
    if dtype is None:
        own = torch_dtype(x.dtype)
        return next(f"torch.{name}" for name, kind in TENSOR_TYPES.items() if kind.dtype is own)
    kind = TENSOR_TYPES[dtype.removeprefix("torch.")] if isinstance(dtype, str) else dtype
    return to(x, dtype=kind.dtype if isinstance(kind, TensorType) else kind)
