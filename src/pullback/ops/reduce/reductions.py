"""Reductions over any axes."""

import builtins
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.errors import ShapeError
from pullback.core.halves import in_single, is_half, kind_of
from pullback.core.ir import Shape, Spec
from pullback.core.primitive import Primitive, Rule
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, inverse_permutation, normalize_axes
from pullback.ops.creation.filled import full, ones, ones_like
from pullback.ops.elementwise import arithmetic
from pullback.ops.elementwise.arithmetic import like, maximum, minimum
from pullback.ops.elementwise.family import chain
from pullback.ops.index.selecting import diagonal
from pullback.ops.operands import accumulating, inexact
from pullback.ops.registry import public
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import broadcast_p, broadcast_to, moveaxis, reshape_p, transpose

__all__ = [
    "all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum", "trace",
]  # fmt: skip

_NUMBERS = (np.ndarray, np.generic)


def reduced_shape(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    if keepdims:
        return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


class Reduction(Primitive):
    """Combines the elements along `axes`. `partial(x, out, axes)` gets `out` with them kept."""

    def __init__(
        self,
        name: str,
        evaluate: Rule,
        partial: Rule | None = None,
        *,
        dtype: DTypeLike | None = None,
        allows_empty: bool = True,
        **rules: Any,
    ) -> None:
        self.partial, self.dtype, self.allows_empty = partial, dtype, allows_empty
        rules = {"can_raise": False, **rules}  # an empty axis is refused by its shape
        if partial is not None:
            rules = {"vjp": self._vjp, "jvp": self._jvp, **rules}
        super().__init__(name, evaluate, spec=self._spec, batch=self._batch, **rules)

    def reduce(self, x: Any, axis: Axes, keepdims: bool) -> Tensor:
        x = as_tensor(x)
        return self(x, axes=tuple(sorted(normalize_axes(axis, x.ndim))), keepdims=bool(keepdims))

    def _spec(self, x: Any, axes: tuple[int, ...], keepdims: bool) -> Spec:
        if not self.allows_empty and math.prod([x.shape[axis] for axis in axes]) == 0:
            raise ShapeError(f"{self.name} has no value over an empty axis of {x.shape}.")
        return Spec(reduced_shape(x.shape, axes, keepdims), np.dtype(self.dtype or x.dtype))

    def _slope(self, x: Any, out: Any, axes: tuple[int, ...]) -> Any:
        assert self.partial is not None
        return self.partial(x, _kept(out, x, axes), axes)

    def _vjp(self, g: Any, out: Any, args: Any, _: Any, axes: Any, keepdims: bool) -> Any:
        slope = self._slope(args[0], out, axes)
        return (chain(_kept(g, args[0], axes), np.conj(slope) if g.dtype.kind == "c" else slope),)

    def _jvp(self, tangents: Any, out: Any, args: Any, axes: Any, keepdims: bool) -> Any:
        terms = chain(tangents[0], self._slope(args[0], out, axes))
        return sum_p.on(terms, axes=axes, keepdims=keepdims)

    def _batch(self, args: Any, _: Any, axes: tuple[int, ...], keepdims: bool) -> Tensor:
        return self(args[0], axes=tuple(axis + 1 for axis in axes), keepdims=keepdims)


def _kept(reduced: Any, x: Any, axes: tuple[int, ...]) -> Any:
    if reduced.ndim in (0, x.ndim):
        return reduced
    return reshape_p.on(reduced, shape=reduced_shape(x.shape, axes, True))


def _sum(x: np.ndarray, axes: tuple[int, ...], keepdims: bool) -> Any:
    # NumPy sums pairwise only along a contiguous axis. Elsewhere a long sum loses its low bits.
    if x.itemsize == 2 and is_half(x.dtype):
        return _sum(x.astype(np.float32), axes, keepdims).astype(x.dtype)
    if x.size > 4096 and x.dtype.char in "fF":
        pairwise = x.flags.c_contiguous and axes == tuple(range(x.ndim - len(axes), x.ndim))
        if not pairwise and math.prod(x.shape[i] for i in axes) > 4096:
            wide = np.result_type(x.dtype, np.float64)
            return np.add.reduce(x, axes, wide, keepdims=keepdims).astype(x.dtype)
    return np.add.reduce(x, axes, x.dtype, keepdims=keepdims)


def _tie_shares(x: Any, out: Any, axes: tuple[int, ...]) -> Any:
    winners = like(x == out, out)
    return winners / sum_p.on(winners, axes=axes, keepdims=True)


def _products_of_others(x: Any, out: Any, axes: tuple[int, ...]) -> Tensor:
    """For each element, the product of all the others. It never divides, so zeros are safe."""
    order = (*(axis for axis in range(x.ndim) if axis not in axes), *axes)
    moved = transpose(x, order)
    lead = moved.shape[: x.ndim - len(axes)]
    rows = moved.reshape(*lead, math.prod(moved.shape[len(lead) :]))
    levels = []
    while (count := rows.shape[-1]) > 1:
        if count % 2:
            rows = concatenate([rows, ones((*lead, 1), x.dtype)], axis=-1)
        left, right = rows[..., : (count + 1) // 2], rows[..., (count + 1) // 2 :]
        levels.append((left, right, count))
        rows = left * right
    others = ones_like(rows)
    for left, right, count in reversed(levels):
        others = concatenate([others * right, others * left], axis=-1)[..., :count]
    return transpose(others.reshape(moved.shape), inverse_permutation(order))


def _by(ufunc: np.ufunc) -> Rule:
    return lambda x, axes, keepdims: ufunc.reduce(x, axes, x.dtype, keepdims=keepdims)


def _position_by(find: Any) -> Rule:
    return lambda x, axes, keepdims: find(x, axes[0], keepdims=keepdims).astype(np.int64)


sum_p: Reduction = Reduction(
    "sum",
    _sum,
    vjp=lambda g, out, args, _, axes, keepdims: (
        broadcast_p.on(_kept(g, args[0], axes), shape=args[0].shape),
    ),
    jvp=lambda tangents, out, args, **params: sum_p.on(tangents[0], **params),
    linear=True,
    lowering="sum",
)
prod_p = Reduction("prod", in_single(_by(np.multiply)), _products_of_others, lowering="prod")
max_p = Reduction("max", _by(np.maximum), _tie_shares, allows_empty=False, lowering="max")
min_p = Reduction("min", _by(np.minimum), _tie_shares, allows_empty=False, lowering="min")
any_p = Reduction("any", _by(np.logical_or), lowering="max")
all_p = Reduction("all", _by(np.logical_and), lowering="min")
argmax_p = Reduction(
    "argmax", _position_by(np.argmax), dtype=np.int64, allows_empty=False, lowering="argmax"
)
argmin_p = Reduction(
    "argmin", _position_by(np.argmin), dtype=np.int64, allows_empty=False, lowering="argmin"
)


def _masked(x: Tensor, where: Any, neutral: Any) -> Tensor:
    if where is True:
        return x
    return arithmetic.where(broadcast_to(where, x.shape), x, as_tensor(neutral, x.dtype))


def seen_out_of_range(x: Tensor) -> bool:
    """A quick test that is true if `x` holds infinity or NaN. A capture cannot see, and says no."""
    value = x._value
    if not isinstance(value, _NUMBERS):
        return False
    if value.ndim == 0 and value.dtype.kind == "f":
        return not math.isfinite(value)
    return int(np.count_nonzero(np.isfinite(value))) < value.size


def count(x: Tensor, axis: Axes, keepdims: bool, where: Any) -> Any:
    """How many elements each result of a reduction takes in: an int, or with a mask a tensor."""
    if where is True:
        return math.prod(x.shape[i] for i in normalize_axes(axis, x.ndim))
    mask = broadcast_to(as_tensor(where, np.bool_), x.shape)
    return as_tensor(sum(mask, axis, keepdims=keepdims), x.dtype)


@public
def sum(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The sum over these axes, or over all."""
    total = sum_p.reduce(_masked(accumulating(x, dtype), where, 0), axis, keepdims)
    return total if initial is None else total + as_tensor(initial, total.dtype)


@public
def prod(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The product over these axes, or over all."""
    total = prod_p.reduce(_masked(accumulating(x, dtype), where, 1), axis, keepdims)
    return total if initial is None else total * as_tensor(initial, total.dtype)


@public
def mean(
    x: Any,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Tensor:
    """The mean over these axes, or over all."""
    x = inexact(as_tensor(x, dtype))
    if is_half(x.dtype):  # whose sum would overflow
        return as_tensor(mean(x, axis, np.float32, keepdims=keepdims, where=where), x.dtype)
    terms, number = _masked(x, where, 0), count(x, axis, keepdims, where)
    result = sum_p.reduce(terms, axis, keepdims) / number
    if seen_out_of_range(result) and result.dtype.kind == "f":  # perhaps only the sum is
        smaller = sum_p.reduce(terms * 2.0**-40, axis, keepdims) / number
        result = arithmetic.where(arithmetic.isfinite(result), result, smaller * 2.0**40)
    return result if dtype is None else as_tensor(result, dtype)


def _extreme(
    primitive: Reduction, x: Any, axis: Axes, keepdims: bool, initial: Any, where: Any
) -> Tensor:
    if initial is None:
        if where is not True:
            raise ValueError(f"{primitive} with where= needs initial=, for when nothing is left.")
        return primitive.reduce(x, axis, keepdims)
    x = as_tensor(x)
    axes = normalize_axes(axis, x.ndim)
    if builtins.any(x.shape[i] == 0 for i in axes):
        return full(reduced_shape(x.shape, axes, keepdims), initial, x.dtype)
    found = primitive.reduce(_masked(x, where, initial), axes, keepdims)
    return (maximum if primitive is max_p else minimum)(found, as_tensor(initial, x.dtype))


@public
def max(
    x: Any, /, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    """The largest element. Ties share the gradient equally."""
    if _is_operand(axis):
        return maximum(x, axis)
    return _extreme(max_p, x, axis, keepdims, initial, where)


@public
def min(
    x: Any, /, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    """The smallest element. Ties share the gradient equally."""
    if _is_operand(axis):
        return minimum(x, axis)
    return _extreme(min_p, x, axis, keepdims, initial, where)


@public
def any(x: Any, /, axis: Axes = None, *, keepdims: bool = False, where: Any = True) -> Tensor:
    """Whether any element is true."""
    return any_p.reduce(_masked(as_tensor(x, np.bool_), where, False), axis, keepdims)


@public
def all(x: Any, /, axis: Axes = None, *, keepdims: bool = False, where: Any = True) -> Tensor:
    """Whether every element is true."""
    return all_p.reduce(_masked(as_tensor(x, np.bool_), where, True), axis, keepdims)


def _position(primitive: Reduction, x: Any, axis: Axes, keepdims: bool) -> Tensor:
    """Over several axes, the position counts through them in row-major order."""
    x = as_tensor(x)
    axes = tuple(sorted(normalize_axes(axis, x.ndim)))
    if len(axes) == 1:
        return primitive.reduce(x, axes, keepdims)
    moved = moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
    rows = moved.reshape(*reduced_shape(x.shape, axes, False), math.prod(x.shape[i] for i in axes))
    return reshape_p(
        primitive.reduce(rows, -1, False), shape=reduced_shape(x.shape, axes, keepdims)
    )


@public
def argmax(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element."""
    return _position(argmax_p, x, axis, keepdims)


@public
def argmin(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element."""
    return _position(argmin_p, x, axis, keepdims)


@public
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum along a diagonal."""
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype)


def _is_operand(axis: Any) -> bool:
    """Whether the second argument of `max` or `min` can only be PyTorch's other tensor."""
    return isinstance(axis, Tensor) and (axis.ndim > 0 or kind_of(axis.dtype) == "f")
