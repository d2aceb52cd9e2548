"""Running sums and products."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.halves import in_single, is_long_sum
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import normalize_axis
from pullback.ops.creation.filled import full, full_like
from pullback.ops.elementwise.arithmetic import conj
from pullback.ops.elementwise.family import chain, strong_product
from pullback.ops.operands import accumulating, promoted
from pullback.ops.registry import public
from pullback.ops.rules import linear, or_zeros, same_spec
from pullback.ops.shape.arranging import atleast_1d, section, with_axis
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import with_batch_axis
from pullback.ops.shape.slices import along, slice_p, stretch

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum"]


def _reversed(x: Any, axis: int) -> Any:
    return slice_p.on(x, index=along(x.shape, axis, stretch(x.shape[axis] - 1, -1, -1)))


@in_single
def _cumsum(x: np.ndarray, axis: int) -> np.ndarray:
    if is_long_sum(x.dtype, x.shape[axis]):
        return np.cumsum(x, axis, np.result_type(x.dtype, np.float64)).astype(x.dtype)
    return np.cumsum(x, axis, x.dtype)


cumsum_p: Primitive = linear(
    "cumsum",
    _cumsum,
    spec=same_spec,
    transpose=lambda g, x, axis: _reversed(cumsum_p.on(_reversed(g, axis), axis=axis), axis),
    batch=lambda args, _, axis: cumsum_p(args[0], axis=axis + 1),
    lowering="cumsum",
    can_raise=False,
)


def _delayed(x: Any, axis: int, fill: int) -> Tensor:
    """`x` moved one place along the axis, after `fill`."""
    x = as_tensor(x)
    return concatenate([full_like(section(x, axis, 0, 1), fill), section(x, axis, 0, -1)], axis)


@in_single
def _recur(factors: np.ndarray, terms: np.ndarray, axis: int) -> np.ndarray:
    """Always in turn: a product of factors alone may overflow where no result does."""
    if 0 < terms.size < 256 * terms.shape[axis] and terms.dtype.char in "fdFD":
        lines = _substituted(np.moveaxis(factors, axis, -1), np.moveaxis(terms, axis, -1))
        if np.isfinite(lines).all():  # so no zero has met an infinity or a NaN
            return np.moveaxis(lines, -1, axis)
    factors, terms = (np.array(np.moveaxis(x, axis, 0), order="C") for x in (factors, terms))
    for i in range(1, len(terms)):
        terms[i] += strong_product(terms[i - 1], factors[i])
    return np.moveaxis(terms, 0, axis)


def _substituted(factors: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The lines, end to end, are one triangular system with a single band below its diagonal."""
    links = np.negative(factors, order="C")
    links[..., 0] = 0
    bands = np.zeros((2, terms.size), terms.dtype, order="F")
    bands[1, :-1] = links.ravel()[1:]
    from scipy.linalg import get_blas_funcs  # here, so that `import pullback` needs no SciPy

    solve: Any = get_blas_funcs("tbsv", (bands,))
    return solve(1, bands, terms.ravel(), lower=True, diag=True).reshape(terms.shape)


def _recurrence(factors: Any, terms: Any, axis: int) -> Tensor:
    """`y[i] = factors[i] * y[i - 1] + terms[i]`, in which zero wins a product."""
    factors, terms = promoted((factors, terms))
    if type(length := terms.shape[axis]) is int and is_long_sum(terms.dtype, length):
        wide = promoted((factors, terms), np.result_type(terms.dtype, np.float64))
        return as_tensor(_recurrence_p(*wide, axis=axis), terms.dtype)
    return _recurrence_p(factors, terms, axis=axis)


def _backwards(factors: Any, g: Any, axis: int) -> Tensor:
    """The adjoint of the recurrence in its terms."""
    factors = _delayed(_reversed(conj(factors), axis), axis, 1)
    return _reversed(_recurrence(factors, _reversed(g, axis), axis), axis)


def _recurrence_vjp(g: Any, out: Any, args: Any, needs: Any, axis: int) -> tuple[Any, Any]:
    later = _backwards(args[0], g, axis)
    return chain(later, _delayed(conj(out), axis, 0)) if needs[0] else None, later


def _recurrence_jvp(tangents: Any, out: Any, args: Any, axis: int) -> Tensor:
    by_factors, by_terms = map(or_zeros, tangents, args)
    return _recurrence(args[0], by_terms + chain(by_factors, _delayed(out, axis, 0)), axis)


_recurrence_p: Primitive = Primitive(
    "recurrence",
    _recur,
    spec=same_spec,
    vjp=_recurrence_vjp,
    jvp=_recurrence_jvp,
    batch=lambda args, batched, axis: _recurrence_p(*with_batch_axis(args, batched), axis=axis + 1),
    routine="recurrence",
    can_raise=False,
)


def _cumprod_vjp(g: Any, out: Any, args: Any, needs: Any, axis: int) -> tuple[Any]:
    return (chain(_backwards(args[0], g, axis), _delayed(conj(out), axis, 1)),)


cumprod_p: Primitive = Primitive(
    "cumprod",
    in_single(lambda x, axis: np.cumprod(x, axis, x.dtype)),
    spec=same_spec,
    vjp=_cumprod_vjp,
    jvp=lambda tangents, out, args, axis: _recurrence(
        args[0], chain(tangents[0], _delayed(out, axis, 1)), axis
    ),
    batch=lambda args, _, axis: cumprod_p(args[0], axis=axis + 1),
    routine="cumprod",
    can_raise=False,
)


def running(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, axis: int) -> Tensor:
    """The running results of an associative function, in log(n) steps over the whole array."""
    x = x.copy()
    for step in range(max(x.shape[axis] - 1, 0).bit_length()):
        reach = 1 << step
        later = combine(section(x, axis, 0, -reach), section(x, axis, reach))
        x = concatenate([section(x, axis, 0, reach), later], axis)
    return x


@public
def cumsum(a: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along an axis, or of the flattened array."""
    x, axis = with_axis(accumulating(a, dtype), axis)
    return cumsum_p(x, axis=axis)


@public
def cumprod(a: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis, or of the flattened array."""
    x, axis = with_axis(accumulating(a, dtype), axis)
    return cumprod_p(x, axis=axis)


def _standard(x: Any, axis: int | None, initial: int | None) -> Tensor:
    """The operand of the Array API's running functions, after the initial value if there is one."""
    x = atleast_1d(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"An array of shape {x.shape} needs an axis to run along.")
    if initial is None:
        return x
    axis = normalize_axis(axis or 0, x.ndim)
    first = full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), initial, x.dtype)
    return concatenate([first, x], axis)


@public
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along an axis. With `include_initial` it starts at 0."""
    return cumsum(_standard(x, axis, 0 if include_initial else None), axis, dtype)


@public
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along an axis. With `include_initial` it starts at 1."""
    return cumprod(_standard(x, axis, 1 if include_initial else None), axis, dtype)
