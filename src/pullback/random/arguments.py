"""The size, dtype and parameters of a draw."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.errors import ShapeError
from pullback.core.ir import Shape
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import ShapeLike, as_ints, broadcast_shapes

Size = ShapeLike | None


def draw_shape(size: Size, *parameters: Any) -> Shape:
    shapes = [getattr(x, "shape", ()) for x in parameters]
    shape = broadcast_shapes(*shapes, name="A draw") if size is None else as_ints(size)
    if broadcast_shapes(shape, *shapes, name="A draw") != shape:
        raise ShapeError(f"Parameters of shapes {shapes} do not fit in a draw of size {shape}.")
    return shape


def prepared(size: Size, dtype: DTypeLike | None, *parameters: Any) -> tuple[Any, ...]:
    """The draw's shape and dtype, followed by its parameters in that dtype."""
    values = [x if x.__class__ is int or _is_float(x) else as_tensor(x) for x in parameters]
    if dtype is None:
        dtype = np.result_type(*(x.dtype for x in values if isinstance(x, Tensor)), 0.0)
    values = [as_tensor(x, dtype) if isinstance(x, Tensor) else x for x in values]
    return draw_shape(size, *values), np.dtype(dtype), *values


def _is_float(x: Any) -> bool:
    return isinstance(x, float) and not isinstance(x, np.generic)
