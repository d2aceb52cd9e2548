"""Where a view's elements would lie in memory. A tensor that is no view counts as contiguous."""

import numpy as np

from pullback.core.tensor import Tensor
from pullback.core.views import View, may_be_a_copy


def _layouts(x: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Arrays of one byte an element that are arranged like the base and like `x`."""
    is_view = isinstance(x, View)
    whole = part = np.empty((x._view.base if is_view else x).shape, np.bool_)
    for step in x._view.steps() if is_view else ():
        part = step.lens.numpy(part, step.argument)
    return whole, part


def is_contiguous(x: Tensor) -> bool:
    if not isinstance(x, View):
        return True
    is_known = all(type(size) is int for size in (*x.shape, *x._view.base.shape))
    return is_known and _layouts(x)[1].flags.c_contiguous


def strides_of(x: Tensor) -> tuple[int, ...]:
    return _layouts(x)[1].strides


def offset_of(x: Tensor) -> int:
    whole, part = _layouts(x)
    return part.ctypes.data - whole.ctypes.data if np.may_share_memory(whole, part) else 0


def settled(reshaped: Tensor) -> Tensor:
    """A new reshape: the view that it is, or a tensor of its own where strides cannot do it."""
    is_deep = isinstance(reshaped, View) and reshaped._view.step.previous is not None
    if is_deep and may_be_a_copy(reshaped._view):
        reshaped._stand_alone()
    return reshaped
