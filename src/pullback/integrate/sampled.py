"""Integrals of sampled values."""

from typing import Any

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor


def _along_last(y: Any, x: Any, dx: Any, axis: int) -> tuple[Tensor, Tensor]:
    """The values and the widths between them, with `axis` last."""
    y = ops.moveaxis(as_tensor(y) * 1.0, axis, -1)
    if not y.shape[-1]:
        raise ValueError("An integral needs at least one point along the axis.")
    if x is None:
        return y, ops.ones(y.shape[-1] - 1, y.real.dtype) * dx
    x = as_tensor(x)
    if (
        x.ndim not in (1, y.ndim)
        or (x := ops.moveaxis(x, axis if x.ndim > 1 else 0, -1)).shape[-1] != y.shape[-1]
    ):
        raise ShapeError(
            f"x must have the {y.shape[-1]} points of y, as a vector or along the axis."
        )
    return y, ops.diff(x)


@dispatched
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Tensor:
    """The integral up to each point after the first. With `initial=0`, up to the first too."""
    if initial not in (None, 0):
        raise ValueError(f"initial is None or 0, not {initial}.")
    y, widths = _along_last(y, x, dx, axis)
    areas = widths * (y[..., 1:] + y[..., :-1]) / 2
    totals = ops.cumulative_sum(areas, axis=-1, include_initial=initial is not None)
    return ops.moveaxis(totals, -1, axis)


@dispatched
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """The integral of the parabolas through each three points.

    If one interval is left over, it takes the parabola through the last three.
    """
    y, widths = _along_last(y, x, dx, axis)
    count = y.shape[-1]
    if count < 3:
        return ops.sum(widths * (y[..., 1:] + y[..., :-1]) / 2, axis=-1)
    end = count - 1 + count % 2
    p, q = widths[..., 0 : end - 1 : 2], widths[..., 1 : end - 1 : 2]
    left, middle, right = (y[..., k : end - 2 + k : 2] for k in range(3))
    heights = (2 - q / p) * left + (p + q) ** 2 / (p * q) * middle + (2 - p / q) * right
    total = ops.sum((p + q) / 6 * heights, axis=-1)
    if count % 2:
        return total
    p, q, left, middle, right = widths[..., -2], widths[..., -1], y[..., -3], y[..., -2], y[..., -1]
    height = (
        (2 * q + 3 * p) / (p + q) * right + (q + 3 * p) / p * middle - q * q / (p * (p + q)) * left
    )
    return total + q / 6 * height
