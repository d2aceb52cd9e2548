"""Questions about an array that its shape and dtype answer. They work under any transform."""

import math
from typing import Any

import numpy as np

from pullback.core.ir import Shape
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, normalize_axes


def _described(a: Any) -> Any:
    return a if hasattr(a, "shape") else as_tensor(a)


def shape(a: Any) -> Shape:
    """The size of each axis."""
    return _described(a).shape


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: Axes = None) -> int:
    """The number of elements, in all or along some axes."""
    sizes = shape(a)
    return math.prod(sizes[i] for i in normalize_axes(axis, len(sizes)))


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    return _described(x).dtype.kind == "c"


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: Any) -> bool:
    """Whether this is a number, or a tensor that stands where NumPy would have one."""
    if isinstance(element, Tensor):
        return element.ndim == 0 and not hasattr(element, "_is_array")
    return np.isscalar(element)
