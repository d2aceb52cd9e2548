"""Questions about tensors and dtypes."""

from typing import Any

from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor
from pullback.torch import _promotion
from pullback.torch._types import dtype, numpy_dtype, torch_dtype

__all__ = [
    "can_cast", "is_complex", "is_floating_point", "is_nonzero", "is_same_size", "is_tensor",
    "numel", "promote_types", "result_type",
]  # fmt: skip


def is_tensor(obj: Any) -> bool:
    """Whether it is a tensor, of the dialect or plain."""
    return isinstance(obj, Tensor)


def is_floating_point(input: Any) -> bool:
    """Whether its dtype is a real floating one."""
    return kind_of(input.dtype) == "f"


def is_complex(input: Any) -> bool:
    """Whether its dtype is complex."""
    return input.dtype.kind == "c"


def is_nonzero(input: Any) -> bool:
    """Whether its one element is not zero."""
    return bool(input.item())


def is_same_size(input: Any, other: Any) -> bool:
    """Whether the shapes are equal."""
    return input.shape == other.shape


def numel(input: Any) -> int:
    """The number of elements."""
    return input.size


def result_type(tensor1: Any, tensor2: Any) -> dtype:
    """The dtype of arithmetic on two tensors or numbers."""
    return torch_dtype(_promotion.result_type(tensor1, tensor2))


def promote_types(type1: Any, type2: Any) -> dtype:
    """The dtype of arithmetic on tensors of these two."""
    return torch_dtype(_promotion.promote_types(numpy_dtype(type1), numpy_dtype(type2)))


def can_cast(from_: Any, to: Any) -> bool:
    """Whether a result of the first dtype may be written into a tensor of the second."""
    return _promotion.can_cast(numpy_dtype(from_), numpy_dtype(to))
