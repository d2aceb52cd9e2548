"""Sums, extremes and statistics over axes, and their running forms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops, special
from pullback.core.halves import widened
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import iota
from pullback.ops.torch_api.meanings import select
from pullback.torch._functions import arithmetic
from pullback.torch._functions.arguments import along, axes_of, is_exact, named
from pullback.torch._promotion import LONG, cast, floating, operand, promoted, real_of
from pullback.torch._spelling import named_result, spelling
from pullback.torch._types import numpy_dtype

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "corrcoef", "count_nonzero", "cov",
    "cummax", "cummin", "cumprod", "cumsum", "cumulative_trapezoid", "diff", "dist", "gradient",
    "log_softmax", "logcumsumexp", "logsumexp", "max", "mean", "min", "nanmean", "nansum", "norm",
    "prod", "renorm", "softmax", "std", "std_mean", "sum", "trace", "trapezoid", "trapz", "var",
    "var_mean",
]  # fmt: skip


def _summable(input: Any, dtype: Any) -> Tensor:
    """Integers and booleans are added up as int64, unless a dtype is given."""
    x = as_tensor(input)
    return cast(x, numpy_dtype(dtype, LONG if is_exact(x) else None))


def _total(name: str, op: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        x = _summable(input, dtype)
        return cast(op(x, axes_of(x, dim), keepdims=keepdim), x.dtype)

    return named(name, function)


def _average(name: str, op: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        if is_exact(x := cast(input, numpy_dtype(dtype))):
            raise RuntimeError(f"{name} needs a floating or complex tensor. Call .float() first.")
        return op(x, axes_of(x, dim), keepdims=keepdim)

    return named(name, function)


def _over_axes(name: str, op: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(input: Any, dim: Any = None, keepdim: bool = False) -> Tensor:
        x = as_tensor(input)
        return op(x, axes_of(x, dim), keepdims=keepdim)

    return named(name, function)


def _truth(name: str, op: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(input: Any, dim: Any = None, keepdim: bool = False) -> Tensor:
        x = as_tensor(input)
        axes = () if isinstance(dim, tuple | list) and not dim else axes_of(x, dim)
        return cast(op(x, axes, keepdims=keepdim), x.dtype if x.dtype == np.uint8 else None)

    return named(name, function)


def _position(name: str, op: Callable[..., Tensor]) -> Callable[..., Any]:
    def function(input: Any, dim: int | None = None, keepdim: bool = False) -> Tensor:
        x = as_tensor(input)
        return op(x, dim if axes_of(x, dim) else None, keepdims=keepdim)

    return named(name, function)


sum = _total("sum", ops.sum)
nansum = _total("nansum", ops.nansum)
prod = _total("prod", ops.prod)
mean = _average("mean", ops.mean)
nanmean = _average("nanmean", ops.nanmean)
amax = _over_axes("amax", ops.max)
amin = _over_axes("amin", ops.min)
logsumexp = _over_axes(
    "logsumexp", lambda x, axes, keepdims: ops.logsumexp(floating(x), axes, keepdims=keepdims)
)
count_nonzero = _over_axes("count_nonzero", ops.count_nonzero)
all = _truth("all", ops.all)
any = _truth("any", ops.any)
argmax = _position("argmax", ops.argmax)
argmin = _position("argmin", ops.argmin)


def _extreme(name: str, whole: Any, position: Any, of_two: Any) -> Callable[..., Any]:
    result = named_result(name, "values", "indices")

    def function(input: Any, *args: Any, **kwargs: Any) -> Any:
        is_pair = "other" in kwargs or (len(args) == 1 and isinstance(args[0], Tensor))
        return (of_two if is_pair else reduced)(input, *args, **kwargs)

    def reduced(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return whole(input)
        x, axis = along(input, dim)
        return result(*select(x, position(x, axis, keepdims=True), axis, keepdim and input.ndim))

    return named(
        name, function, "Of all elements; along `dim`, with the indices; or of two tensors."
    )


max = _extreme("max", ops.max, ops.argmax, arithmetic.maximum)
min = _extreme("min", ops.min, ops.argmin, arithmetic.minimum)
_Both = named_result("aminmax", "min", "max")


@spelling
def aminmax(input: Any, *, dim: int | None = None, keepdim: bool = False) -> Any:
    """`amin` and `amax`."""
    return _Both(amin(input, dim, keepdim), amax(input, dim, keepdim))


def _spread(name: str, op: Callable[..., Tensor], with_mean: bool = False) -> Callable[..., Any]:
    def function(
        input: Any,
        dim: Any = None,
        unbiased: Any = None,
        keepdim: bool = False,
        *,
        correction: Any = None,
    ) -> Any:
        if type(dim) is bool:
            dim, unbiased = None, dim
        if correction is None:
            correction = 1 if unbiased is None else int(unbiased)
        x = as_tensor(input)
        spread = op(x, axes_of(x, dim), ddof=correction, keepdims=keepdim)
        return (spread, mean(x, dim, keepdim)) if with_mean else spread

    return named(name, function, "It divides by n - `correction`, which is n - 1 by default.")


var = _spread("var", ops.var)
std = _spread("std", ops.std)
var_mean = _spread("var_mean", ops.var, with_mean=True)
std_mean = _spread("std_mean", ops.std, with_mean=True)


@spelling
def norm(
    input: Any, p: Any = "fro", dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """The `p`-norm of the elements along some axes, or the nuclear norm of matrices."""
    from pullback.ops.linalg.norms import norm as matrix_norm

    x = cast(input, numpy_dtype(dtype))
    axes = axes_of(x, dim)
    if p == "nuc":
        return matrix_norm(x, p, axes, keepdim)
    return cast(ops.norm(x, "fro" if p is None else p, axes, keepdim), real_of(x.dtype))


@spelling
def dist(input: Any, other: Any, p: Any = 2) -> Tensor:
    """The `p`-norm of the difference."""
    return norm(arithmetic.sub(input, other), p)


@spelling
def renorm(input: Any, p: Any, dim: int, maxnorm: float) -> Tensor:
    """Each slice along `dim`, scaled down if its `p`-norm is above `maxnorm`."""
    x, axis = along(input, dim)
    wide = cast(x, widened(x.dtype))
    lengths = norm(wide, p, [i for i in range(x.ndim) if i != axis], True)
    return cast(wide * ops.where(lengths > maxnorm, maxnorm / (lengths + 1e-7), 1), x.dtype)


def _running(name: str, op: Callable[..., Tensor], prepare: Any = _summable) -> Callable[..., Any]:
    def function(input: Any, dim: int, dtype: Any = None) -> Tensor:
        x, axis = along(prepare(input, dtype), dim)
        result = cast(op(x, axis), x.dtype)
        return result if input.ndim else result.reshape(())

    return named(name, function)


def _as_floats(input: Any, dtype: Any) -> Tensor:
    return floating(cast(input, numpy_dtype(dtype)))


def _softmax(x: Tensor, axis: int) -> Tensor:
    return special.softmax(x, axis) if x.size else ops.copy(x)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    return special.log_softmax(x, axis) if x.size else ops.copy(x)


cumsum = _running("cumsum", ops.cumsum)
cumprod = _running("cumprod", ops.cumprod)
logcumsumexp = _running("logcumsumexp", ops.logaddexp.accumulate, _as_floats)  # pyright: ignore[reportFunctionMemberAccess]
softmax = _running("softmax", _softmax, _as_floats)
log_softmax = _running("log_softmax", _log_softmax, _as_floats)


def _running_extreme(name: str, op: Any) -> Callable[..., Any]:
    result = named_result(name, "values", "indices")

    def function(input: Any, dim: int) -> Any:
        x, axis = along(input, dim)
        is_record = (x == op.accumulate(ops.stop_gradient(x), axis)) | ops.isnan(x)
        places = iota(x.shape[axis]).reshape(-1, *(1,) * (x.ndim - 1 - axis))
        latest = ops.maximum.accumulate(ops.where(is_record, places, 0), axis)  # pyright: ignore[reportFunctionMemberAccess]
        return result(*select(x, latest, axis, bool(input.ndim)))

    return named(name, function, "The running extreme, and where it last occurred.")


cummax = _running_extreme("cummax", ops.maximum)
cummin = _running_extreme("cummin", ops.minimum)


@spelling
def diff(input: Any, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """Differences of neighbours along an axis, taken `n` times."""
    if n == 0:
        return ops.copy(input)
    parts = promoted(*(x for x in (prepend, input, append) if x is not None), numbers=False)
    return ops.diff(ops.concatenate(parts, dim), n, dim)


def _trapezoids(y: Any, x: Any, dx: Any, dim: int) -> Tensor:
    """The area between each two samples, with that axis last."""
    y, axis = along(y, dim)
    if x is not None:
        x = (
            ops.moveaxis(x.reshape((1,) * (y.ndim - x.ndim) + x.shape), axis, -1)
            if x.ndim > 1
            else x
        )
        dx = x[..., 1:] - x[..., :-1]
    y = ops.moveaxis(y, axis, -1)
    return arithmetic.div(arithmetic.mul(y[..., 1:] + y[..., :-1], dx), 2)


@spelling
def trapezoid(y: Any, x: Any = None, *, dx: Any = 1, dim: int = -1) -> Tensor:
    """The integral by the trapezoidal rule."""
    return ops.sum(_trapezoids(y, x, dx, dim), -1)


trapz = trapezoid


@spelling
def cumulative_trapezoid(y: Any, x: Any = None, *, dx: Any = 1, dim: int = -1) -> Tensor:
    """The running integral by the trapezoidal rule."""
    return ops.moveaxis(ops.cumsum(_trapezoids(y, x, dx, dim), -1), -1, dim)


@spelling
def gradient(input: Any, *, spacing: Any = None, dim: Any = None, edge_order: int = 1) -> Any:
    """Central differences along each axis."""
    x = floating(input)
    axes = axes_of(x, dim)
    steps = (
        spacing
        if isinstance(spacing, list | tuple)
        else [1 if spacing is None else spacing] * len(axes)
    )
    steps = [floating(h) if isinstance(h, Tensor) else operand(h) for h in steps]
    slopes = [
        ops.gradient(x, h, axis=i, edge_order=edge_order) for i, h in zip(axes, steps, strict=True)
    ]
    return tuple(cast(slope, x.dtype) for slope in slopes)


@spelling
def cov(input: Any, *, correction: int = 1, fweights: Any = None, aweights: Any = None) -> Tensor:
    """The covariance of the rows."""
    x = floating(ops.atleast_2d(input))
    weights = [w for w in (fweights, aweights) if w is not None] or [ops.ones(x.shape[1], LONG)]
    weight = arithmetic.mul(*weights) if len(weights) > 1 else weights[0]
    total = ops.sum(weight)
    excess = 1 if aweights is None else ops.sum(weight * aweights) / total
    count = ops.maximum(arithmetic.sub(total, correction * excess), 0)
    weight, total, count = (cast(part, real_of(x.dtype)) for part in (weight, total, count))
    centred = x - ops.sum(x * weight, 1, keepdims=True) / total
    return ops.squeeze(centred @ ops.conj(centred * weight).T / count)


@spelling
def corrcoef(input: Any) -> Tensor:
    """The correlation of the rows."""
    c = cov(input)
    if not c.ndim:
        return c / c
    scale = ops.sqrt(ops.real(ops.diagonal(c)))
    c = c / scale[:, None] / scale
    return c if c.dtype.kind == "c" else ops.clamp(c, -1, 1)


@spelling
def trace(input: Any) -> Tensor:
    """The sum of a matrix's diagonal."""
    return sum(ops.diagonal(input))
