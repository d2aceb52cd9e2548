"""Tensors and arrays as a compiled call receives and returns them."""

from typing import Any

import numpy as np

from pullback.core import tape
from pullback.core.foreign import bare
from pullback.core.mode import mode
from pullback.core.tensor import Tensor
from pullback.core.views import View


def plain_array(value: Any) -> np.ndarray:
    """A NumPy scalar or any kind of array as a plain one in this machine's byte order."""
    array = np.asarray(bare(value) if isinstance(value, np.ndarray) else value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def root(tensor: Tensor) -> Tensor:
    """The tensor that holds a view's numbers."""
    return tensor._view.base if isinstance(tensor, View) else tensor


def new_handle(kind: type[Tensor], value: np.ndarray, node: tape.Node | None) -> Tensor:
    tensor = object.__new__(kind)
    tensor._value, tensor._node, tensor._grad, tensor._scope = value, node, None, mode.scope
    return tensor
