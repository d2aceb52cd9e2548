"""Norms of vectors and matrices. Each has gradient 0 at 0."""

from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.halves import is_half
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, normalize_axes
from pullback.ops.elementwise import arithmetic
from pullback.ops.elementwise.arithmetic import isfinite, isnan, where
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.elementwise.transcendental import log2
from pullback.ops.linalg.matrices import matrices
from pullback.ops.linalg.orthogonal import svdvals
from pullback.ops.linalg.solving import inv_p
from pullback.ops.operands import inexact
from pullback.ops.reduce import reductions
from pullback.ops.reduce.lengths import length_p
from pullback.ops.reduce.reductions import reduced_shape
from pullback.ops.registry import public
from pullback.ops.shape.joining import stack
from pullback.ops.shape.reshaping import moveaxis

__all__ = ["cond", "matrix_norm", "norm", "vector_norm"]

Order = float | str | None


@public
def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: Order = 2) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over these axes, or over all. Order 0 counts non-zeros."""
    x = inexact(x)
    if isinstance(ord, str):
        raise ValueError(f"The order of a vector norm is a number, not {ord!r}.")
    if is_half(x.dtype):
        wide = vector_norm(as_tensor(x, np.float32), axis=axis, keepdims=keepdims, ord=ord)
        return as_tensor(wide, x.dtype)
    if isinstance(ord, Tensor) and ord.requires_grad:  # the short cuts would lose its gradient
        return _power_norm(arithmetic.abs(x), ord, axis, keepdims)
    if (ord is None or ord == 2) and x.dtype.kind == "c":
        axes = (*normalize_axes(axis, x.ndim), x.ndim)
        length = length_p.reduce(stack([x.real, x.imag], -1), axes, False)
        return length.reshape(reduced_shape(x.shape, axes, keepdims))
    if ord is None or ord == 2:
        return length_p.reduce(x, axis, keepdims)
    sizes = arithmetic.abs(x)
    if ord == 0:
        return reductions.sum(x != 0, axis, sizes.dtype, keepdims=keepdims)
    if ord == 1 or (ord == np.inf and x.size == 0):
        return reductions.sum(sizes, axis, keepdims=keepdims)
    if abs(ord) == np.inf:
        return (reductions.max if ord > 0 else reductions.min)(sizes, axis, keepdims=keepdims)
    power = ord.item() if isinstance(ord, np.generic) else ord  # a NumPy scalar would widen float32
    return _power_norm(sizes, power, axis, keepdims)


def _power_norm(sizes: Tensor, power: Any, axis: Axes, keepdims: bool) -> Tensor:
    """In units of the element that counts most, if its power is near the ends of the range."""
    fixed = stop_gradient(sizes)
    largest = reductions.max(fixed, axis, keepdims=True, initial=0)
    smallest = reductions.min(fixed, axis, keepdims=True, initial=np.inf)
    with np.errstate(all="ignore"):
        unit = where(power > 0, largest, smallest)
        reach = abs(log2(unit)) * (abs(stop_gradient(as_tensor(power))) + 2)
        unit = where(isfinite(reach) & (reach > np.finfo(sizes.dtype).maxexp / 3), unit, 1)
    total = reductions.sum((sizes / unit) ** power, axis, keepdims=keepdims)
    return total ** (1 / power) * unit.reshape(total.shape)


@public
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    """A norm of each matrix.

    Args:
        x: The matrices.
        keepdims: Keeps their two axes, with size 1.
        ord: "fro" (Frobenius), "nuc" (the sum of the singular values), 2 (the largest of them),
            1 (the largest column sum) or inf (the largest row sum). A negative order takes the
            smallest in place of the largest.
    """
    x = matrices(x, "A matrix norm")
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        parts = svdvals(x)
    elif ord in (1, -1, np.inf, -np.inf):
        parts = reductions.sum(arithmetic.abs(x), axis=-2 if ord in (1, -1) else -1)
    else:
        raise ValueError(
            f'The order of a matrix norm is "fro", "nuc", ±1, ±2 or ±inf, not {ord!r}.'
        )
    result = vector_norm(parts, axis=-1, ord=1 if isinstance(ord, str) else ord * np.inf)
    return result[..., None, None] if keepdims else result


@public
def norm(x: Any, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`vector_norm` over one axis or `matrix_norm` over two; by default the 2-norm of all."""
    x = inexact(x)
    if ord is None and axis is None:
        return vector_norm(x, keepdims=keepdims)
    axes = normalize_axes(axis, x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ShapeError(f"norm works over one or two axes, not {len(axes)}. Write vector_norm.")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return result.reshape(reduced_shape(x.shape, axes, True)) if keepdims else result


@public
def cond(x: Any, p: Order = None) -> Tensor:
    """The condition number in the matrix norm `p`, by default 2. It is inf if `x` is singular."""
    spectral = p in (None, 2, -2)
    x = matrices(x, "cond", square=not spectral)
    with np.errstate(all="ignore"):
        if spectral:
            s = svdvals(x)
            largest, smallest = reductions.max(s, axis=-1), reductions.min(s, axis=-1)
            ratio = smallest / largest if p == -2 else largest / smallest
        elif p == "nuc":
            s = svdvals(x)
            ratio = reductions.sum(s, axis=-1) * reductions.sum(1 / s, axis=-1)
        else:
            ratio = matrix_norm(x, ord=p) * matrix_norm(inv_p(x, strict=False), ord=p)
    return where(isnan(ratio) & ~reductions.any(isnan(x), (-2, -1)), np.inf, ratio)
