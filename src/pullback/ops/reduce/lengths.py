"""The Euclidean length over any axes, whose squares neither overflow nor underflow."""

import math
from typing import Any

import numpy as np

from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes
from pullback.ops.elementwise.arithmetic import isfinite, rint, where
from pullback.ops.elementwise.family import chain
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.elementwise.transcendental import exp2, log2
from pullback.ops.reduce import reductions
from pullback.ops.reduce.reductions import Reduction, reduced_shape, sum_p
from pullback.ops.rules import or_zeros, same_spec
from pullback.ops.shape.reshaping import with_batch_axis

_SHORT = 16  # elements, which are still in registers when they are needed again


def _limits(dtype: np.dtype) -> tuple[Any, Any]:
    """The least sum of squares that has all its digits, and a factor that lifts any other there."""
    info = np.finfo(dtype)
    return info.tiny / info.eps, np.ldexp(dtype.type(1), info.maxexp * 7 // 10)


def _squares(x: Any, axes: tuple[int, ...]) -> Any:
    return sum_p.on(x * x, axes=axes, keepdims=True)


def _rescaled(x: Any, squares: Any, axes: tuple[int, ...]) -> Any:
    """A second try, with a power of two that the first one's sum suggests."""
    (least, up), one = _limits(x.dtype), x.dtype.type(1)
    is_low, is_high = squares < least, squares == np.inf
    scale = np.where(is_low, up, np.where(is_high, 1 / up, one))
    undo = np.where(is_low, 1 / up, np.where(is_high, up, one))
    return np.sqrt(_squares(x * scale, axes)) * undo


@np.errstate(over="ignore", under="ignore")
def _evaluate(x: np.ndarray, axes: tuple[int, ...], keepdims: bool) -> Any:
    squares = _squares(x, axes)
    if squares.size == 1:
        low = high = squares.item()
    else:
        low, high = squares.min(initial=1), squares.max(initial=1)
    is_exact = low > (1e-30 if x.itemsize == 4 else 1e-290) and high < np.inf
    out = np.sqrt(squares) if is_exact else _rescaled(x, squares, axes)
    return out if keepdims else out.squeeze(axes)


def _at_three_scales(x: Tensor, axes: tuple[int, ...]) -> Any:
    """All the sums that may be needed, in one pass over memory (Blue, 1978)."""
    least, up = _limits(x.dtype)
    large = where(abs(x) > np.sqrt(up), x, 0)  # the others would turn subnormal, which is slow
    usual, low, high = (_squares(y, axes) for y in (x, x * up, large * (1 / up)))
    length = where(usual == np.inf, np.sqrt(high) * up, np.sqrt(usual))
    return where(usual < least, np.sqrt(low) * (1 / up), length)


def _decompose(x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    count = math.prod(x.shape[axis] for axis in axes)
    if type(count) is int and count <= _SHORT:
        out = _rescaled(x, _squares(x, axes), axes)
    elif x.dtype == np.float32:
        out = as_tensor(np.sqrt(_squares(as_tensor(x, np.float64), axes)), x.dtype)
    else:
        out = _at_three_scales(x, axes)
    return out.reshape(reduced_shape(x.shape, axes, keepdims))


def _by_reciprocal(x: Tensor, length: Tensor, axes: tuple[int, ...]) -> Tensor:
    """One division for each length. A deeply subnormal one gives infinite slopes."""
    return x * where(length == 0, 0, 1 / length)


def _turned(change: Any, direction: Any, length: Any, axes: tuple[int, ...]) -> Any:
    """Only the part of a change that is across a vector turns it.

    Taking out the rest cancels in an element that dominates, and a second time mends that.
    """
    for _ in range(2):
        along = sum_p.on(chain(change, direction), axes=axes, keepdims=True)
        change = change - chain(along, direction)
    return chain(change, 1 / length)


def _batch_direction(args: Any, batched: Any, axes: tuple[int, ...]) -> Tensor:
    x, length = with_batch_axis(args, batched)
    length = length if length.ndim == x.ndim else length.reshape(-1, *(1,) * (x.ndim - 1))
    return _direction_p(x, length, axes=tuple(axis + 1 for axis in axes))


# Vectors over their own lengths, which are given. Zeros stay zeros.
_direction_p: Primitive = Primitive(
    "direction",
    lambda x, length, axes: x / np.maximum(length, np.finfo(x.dtype).smallest_subnormal),
    spec=same_spec,
    vjp=lambda g, out, args, needs, axes: (_turned(g, out, args[1], axes), None),
    jvp=lambda tangents, out, args, axes: _turned(or_zeros(tangents[0], out), out, args[1], axes),
    batch=_batch_direction,
    decompose=_by_reciprocal,
)

# Of real numbers in single precision or more.
length_p = Reduction(
    "length",
    _evaluate,
    lambda x, out, axes: _direction_p.on(x, out, axes=axes),
    decompose=_decompose,
)


def moderating_scale(x: Tensor, axis: Axes, mask: Any = True) -> Tensor | None:
    """A constant power of two for each vector, after which a few powers of it stay in range.

    It is 1 for a vector of moderate size, and None if all are known to be such.
    """
    reach = np.finfo(x.dtype).maxexp
    with np.errstate(all="ignore"):
        sizes = abs(stop_gradient(x))
        peak = reductions.max(sizes, axis, keepdims=True, initial=0, where=mask)
        bound = 2.0 ** min(reach // 6, 1000)
        is_extreme = isfinite(peak) & (peak > 0) & ((peak > bound) | (peak < 1 / bound))
        if mode.capture is None and not is_extreme.any():
            return None
        return exp2(where(is_extreme, -rint(log2(peak)), 0).clip(8 - reach, reach - 8))
