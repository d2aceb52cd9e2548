"""Tensors and arrays as a compiled call receives and returns them."""

from typing import Any

import numpy as np

from pullback.core import tape
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.views import View


def plain_array(value: Any) -> np.ndarray:
    """A NumPy scalar or any kind of array as a plain one in this machine's byte order."""
    if hasattr(value, "filled") or not value.dtype.isnative:
        return as_tensor(value.astype(value.dtype.newbyteorder("=")))._value
    return np.asarray(value)


def root(tensor: Tensor) -> Tensor:
    """The tensor that holds a view's numbers."""
    return tensor._view.base if type(tensor) is View else tensor


def new_handle(kind: type[Tensor], value: np.ndarray, node: tape.Node | None) -> Tensor:
    tensor = object.__new__(kind)
    tensor._value, tensor._node, tensor._grad, tensor._scope = value, node, None, mode.scope
    return tensor
