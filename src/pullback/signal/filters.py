"""A linear filter: a convolution with `b`, and then feedback through `a`."""

from typing import Any

import numpy as np
import scipy

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.halves import is_half
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import broadcast_shapes, normalize_axis
from pullback.ops.operands import inexact, promoted
from pullback.ops.reduce.refusals import refuse
from pullback.ops.shape.slices import windows_p


def _padded(x: Any, before: int, after: int) -> Tensor:
    return ops.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)])


def _spec(a: Any, x: Any) -> Spec:
    return Spec(
        (*broadcast_shapes(a.shape[:-1], x.shape[:-1], name="lfilter"), x.shape[-1]), x.dtype
    )


def _feedback(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    out, wide = np.empty(*_spec(a, x)), np.result_type(x.dtype, np.float64)
    x = np.broadcast_to(x, out.shape)
    for i in np.ndindex(a.shape[:-1]) if out.size else ():
        lines = tuple(slice(None) if n == 1 else k for k, n in zip(i, a.shape))
        out[lines] = scipy.signal.lfilter(np.ones(1, wide), np.append(1, a[i]), x[lines])
    return out


def _history(y: Any, order: int) -> Tensor:
    """For each time, the `order` outputs before it, the oldest first."""
    return windows_p(_padded(y[..., :-1], order, 0), window=((order, 1, 1),))


def _vjp(g: Any, out: Any, args: Any, needs: Any) -> tuple[Any, Any]:
    a = as_tensor(args[0])
    by_x = _feedback_p(ops.conj(a), g[..., ::-1])[..., ::-1]
    if not needs[0]:
        return None, by_x
    return -ops.einsum("...t,...tk->...k", by_x, _history(ops.conj(out), a.shape[-1]))[
        ..., ::-1
    ], by_x


# `y[t] = x[t] - sum(a[k] * y[t - 1 - k])` along the last axis. The other axes broadcast.
_feedback_p: Primitive = Primitive(
    "signal.feedback",
    _feedback,
    spec=_spec,
    vjp=_vjp,
    batch=lambda args, batched: _feedback_p(*(x if b else x[None] for x, b in zip(args, batched))),
    routine="feedback",
    can_raise=False,
)


def _convolved(x: Tensor, weights: Tensor, extra: int) -> Tensor:
    """The convolution along the last axis, to `extra` places beyond the end of `x`."""
    count = weights.shape[0]
    return windows_p(_padded(x, count - 1, extra), window=((count, 1, 1),)) @ weights[::-1]


def _state(zi: Tensor, x: Tensor, axis: int, order: int) -> Tensor:
    shape = (*x.shape[:axis], order, *x.shape[axis + 1 :])
    fits = zi.ndim == x.ndim and all(n in (1, size) for n, size in zip(zi.shape, shape))
    if not fits or zi.shape[axis] != order:
        raise ShapeError(f"This filter needs a zi of shape {shape}, not {zi.shape}.")
    return ops.moveaxis(zi, axis, -1)


@dispatched
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """The `y` with `convolve(a, y) == convolve(b, x)` along an axis.

    Args:
        b: The weights of the input.
        a: The weights of the output. The first is not 0.
        x: The input.
        axis: The axis of time.
        zi: The starting state, shaped like `x` but with `max(len(a), len(b)) - 1` along `axis`.
            If it is given, the result is `y` and the final state.
    """
    b, a, x, *start = map(inexact, promoted((b, a, x) if zi is None else (b, a, x, zi)))
    b, a, x = (as_tensor(y, np.float32) if is_half(y.dtype) else y for y in (b, a, x))
    b, a, axis = ops.atleast_1d(b), ops.atleast_1d(a), normalize_axis(axis, x.ndim)
    if b.ndim != 1 or a.ndim != 1 or not (a.size and b.size and x.shape[axis]):
        raise ShapeError(
            f"lfilter needs two vectors and a signal, not {b.shape}, {a.shape} and {x.shape}."
        )
    refuse(a[0] == 0, "The first coefficient of a filter's a cannot be 0.")
    b, a, n = b / a[0], a / a[0], x.shape[axis]
    order = max(a.size, b.size) - 1 if start else 0
    driven = _convolved(ops.moveaxis(x, axis, -1), b, order)
    if start:  # the state is what earlier samples have yet to add to the next outputs
        driven = driven + _padded(_state(start[0], x, axis, order), 0, n)
    y = driven[..., :n]
    y = _feedback_p(a[1:][(None,) * (x.ndim - 1)], y) if a.size > 1 else y
    if not start:
        return ops.moveaxis(y, -1, axis).copy()
    last = y[..., max(n - order, 0) :]
    final = driven[..., n:] - _convolved(last, a, order)[..., last.shape[-1] :] if order else last
    return ops.moveaxis(y, -1, axis).copy(), ops.moveaxis(final, -1, axis).copy()
