"""What NumPy's ufuncs do beyond a plain call: `out=`, `where=`, `dtype=` and their methods.

Each function here takes our version of the ufunc first.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.dispatch import FUNCTIONS, dispatched
from pullback.core.halves import kind_of
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.ops.axes import Axes, normalize_axes, normalize_axis
from pullback.ops.creation.filled import full, iota
from pullback.ops.dtypes import result_type
from pullback.ops.elementwise import arithmetic
from pullback.ops.elementwise.arithmetic import negative
from pullback.ops.elementwise.family import UFUNC_METHODS
from pullback.ops.index.gathers import check_index_p
from pullback.ops.index.indexing import add_at
from pullback.ops.index.selecting import copyto
from pullback.ops.index.selections import Spelled, is_few, select
from pullback.ops.operands import known
from pullback.ops.reduce.cumulative import cumprod, cumsum, running
from pullback.ops.reduce.scattered import EXTREMES, scatter_associative, scatter_extreme_p
from pullback.ops.shape.arranging import unstack
from pullback.ops.shape.joining import stack
from pullback.ops.shape.reshaping import broadcast_to, expand_dims, moveaxis, reshape

Function = Callable[..., Any]

_REDUCTIONS = {
    "add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min", "logical_and": "all",
    "logical_or": "any", "fmax": "nanmax", "fmin": "nanmin", "logaddexp": "logsumexp",
}  # fmt: skip
_ASSOCIATIVE = {*_REDUCTIONS, "logaddexp2", "logical_xor", "bitwise_and", "bitwise_or", "hypot"}


def store(result: Any, out: Any, casting: str = "same_kind") -> Any:
    """The result, written into `out` if there is one."""
    if out is None:
        return result
    if isinstance(out, tuple):
        results = result if isinstance(result, tuple) else (result,)
        stored = tuple(store(y, target, casting) for y, target in zip(results, out, strict=True))
        return stored if isinstance(result, tuple) else stored[0]
    if isinstance(out, Tensor):
        copyto(out, result, casting)
    else:
        np.copyto(out, np.asarray(result), casting)  # pyright: ignore[reportArgumentType]
    return out


@dispatched
def call(
    function: Function,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    **options: Any,
) -> Any:
    """`ufunc(*args, ...)`. What `where` leaves out keeps its value in `out`, or is 0."""
    if options and function.__name__ != "vecdot":
        raise TypeError(f"Pullback's {function.__name__} does not support {', '.join(options)}=.")
    if dtype is not None:
        args = tuple(_converted(x, dtype, casting) for x in args)
    if where is True:
        return store(function(*args, **options), out, casting)
    with np.errstate(all="ignore"):
        result = function(*args, **options)
    (old,) = out if isinstance(out, tuple) else (out,)
    return store(arithmetic.where(where, result, False if old is None else old), out, casting)


def _converted(x: Any, dtype: DTypeLike, casting: Any) -> Tensor:
    given = result_type(x, dtype) if isinstance(x, int | float) else as_tensor(x).dtype
    if not np.can_cast(given, dtype, casting):
        raise TypeError(f"{given} cannot be cast to {np.dtype(dtype)} with casting={casting!r}.")
    return as_tensor(x, dtype)


@dispatched
def reduce(
    function: Function,
    array: Any,
    axis: Axes = 0,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    **options: Any,
) -> Any:
    """`ufunc.reduce`: a left fold along the axes."""
    x, name = as_tensor(array, dtype), function.__name__
    if name in _REDUCTIONS:
        result = FUNCTIONS[_REDUCTIONS[name]](x, axis, keepdims=keepdims, **options)
        return store(as_tensor(result, dtype), out)
    axes, start = normalize_axes(axis, x.ndim), options.pop("initial", None)
    if options:
        raise TypeError(f"Pullback's {name}.reduce does not support {', '.join(options)}=.")
    if len(axes) > 1 and name not in _ASSOCIATIVE:
        raise ValueError(f"{name}.reduce depends on the order, so it takes one axis.")
    moved = moveaxis(x, axes, range(len(axes)))
    parts = [moved[index] for index in np.ndindex(moved.shape[: len(axes)])]
    if start is not None or not parts:
        start = getattr(getattr(np, name, None), "identity", None) if start is None else start
        if start is None:
            raise ValueError(f"{name}.reduce has no value over an empty axis. Give initial=.")
        parts.insert(0, full(moved.shape[len(axes) :], start, x.dtype))
    result = functools.reduce(function, parts)
    return store((expand_dims(result, axes) if keepdims else result).copy(), out)


@dispatched
def accumulate(
    function: Function, array: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
) -> Any:
    """`ufunc.accumulate`: every partial result of a left fold."""
    x, name = as_tensor(array, dtype), function.__name__
    axis = normalize_axis(axis, x.ndim)
    if name in ("add", "multiply"):
        result = (cumsum if name == "add" else cumprod)(x, axis, dtype)
    elif name in _ASSOCIATIVE or x.shape[axis] == 0:
        x = as_tensor(x, np.bool_) if name.startswith("logical") else x
        result = running(function, x, axis)
    else:
        result = stack(list(itertools.accumulate(unstack(x, axis=axis), function)), axis)
    return store(result, out)


@dispatched
def reduceat(
    function: Function,
    array: Any,
    indices: Any,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """`ufunc.reduceat`: `reduce` from each index to the next."""
    x = moveaxis(array, axis, 0)
    starts = known(indices, "reduceat").tolist()
    if not all(0 <= start < len(x) for start in starts):
        raise IndexError(f"reduceat's indices {starts} are out of bounds for size {len(x)}")
    spans = itertools.pairwise([*starts, len(x)])
    parts = [reduce(function, x[start : max(stop, start + 1)], 0, dtype) for start, stop in spans]
    return store(stack(parts, axis), out)


@dispatched
def outer(function: Function, a: Any, b: Any, /, **options: Any) -> Any:
    """`ufunc.outer`: the function of every element of `a` with every element of `b`."""
    a, b = as_tensor(a), as_tensor(b)
    return call(function, a.reshape(a.shape + (1,) * b.ndim), b, **options)


def at(function: Function, a: Any, indices: Any, /, *b: Any) -> None:
    """`ufunc.at`: applies the function in place, once for each time that an index occurs."""
    if not isinstance(a, Tensor):
        a[...] = np.asarray(_applied(function, as_tensor(a), indices, b))
    elif function.__name__ in ("add", "subtract"):
        (value,) = b
        value = value if function.__name__ == "add" else negative(value)
        add_at(a, indices, value)
    elif _is_extreme(function, a) and _fits(a, *b) and (few := _few_rows(a, indices)):
        _at_rows(function, a, few, *b)
    else:
        a[...] = _applied(function, a, indices, b)


def _is_extreme(function: Function, x: Tensor) -> bool:
    return function.__name__ in EXTREMES and x.dtype.kind != "c"


def _fits(x: Tensor, value: Any) -> bool:
    """Whether the value can be cast once. If not, each round's cast changes the number."""
    common = result_type(x, value if isinstance(value, int | float) else as_tensor(value))
    return common == x.dtype or kind_of(common) == kind_of(x.dtype) == "f"


def _few_rows(x: Tensor, index: Any) -> list[Tensor] | None:
    """An index array for each leading axis, if comparing all pairs costs less than `x`."""
    if not is_few((), x.shape):
        return None
    spelled = Spelled(x.shape, select(x.shape, index))
    if not (spelled.indices and is_few(spelled.shape, x.shape)):
        return None
    return spelled.indices if spelled.indices[0].size ** 2 <= x.size else None


def _at_rows(function: Function, a: Tensor, indices: list[Tensor], value: Any) -> None:
    """Works on a copy of the selected rows, in which the first of equal ones stands for all."""
    same: Any = True
    for index, size in zip(indices, a.shape):
        index = check_index_p(index, size=size, wrap=True)
        same = same & (index[..., None] == index.ravel())
    first = same.argmax(-1)
    rows = a[tuple(indices)].reshape(first.size, *a.shape[len(indices) :])
    a[tuple(indices)] = _applied(function, rows, first, (value,))[first]


def _applied(function: Function, x: Tensor, indices: Any, operands: tuple[Any, ...]) -> Tensor:
    name, parts = function.__name__, indices if isinstance(indices, tuple) else (indices,)
    is_extreme = _is_extreme(function, x)
    is_unknown = mode.capture is not None and any(isinstance(i, Tensor) for i in parts)
    if not ((is_extreme or (is_unknown and name in _ASSOCIATIVE)) and _fits(x, *operands)):
        return _in_rounds(function, x, parts, operands)
    (value,) = operands
    positions = iota(x.size).reshape(x.shape)[indices]
    updates = broadcast_to(as_tensor(value, x.dtype), positions.shape)
    args = x.ravel(), updates.ravel(), positions.ravel()
    flat = (
        scatter_extreme_p(*args, how=name) if is_extreme else scatter_associative(function, *args)
    )
    return flat.reshape(x.shape)


def _in_rounds(
    function: Function, x: Tensor, parts: tuple[Any, ...], operands: tuple[Any, ...]
) -> Tensor:
    """Each round takes the next occurrence of every position."""
    index = tuple(
        known(i, f"{function.__name__}.at") if isinstance(i, Tensor) else i for i in parts
    )
    positions = np.arange(x.size).reshape(x.shape)[index]
    values = [broadcast_to(value, positions.shape).ravel() for value in operands]
    flat, positions = reshape(x, -1, copy=True), positions.ravel()
    waiting = np.arange(positions.size)
    while waiting.size:
        places, first = np.unique(positions[waiting], return_index=True)
        places, turns = constant(places), constant(waiting[first])
        flat[places] = function(flat[places], *(value[turns] for value in values))
        waiting = np.delete(waiting, first)
    return flat.reshape(x.shape)


UFUNC_METHODS.update(
    __call__=call, reduce=reduce, accumulate=accumulate, reduceat=reduceat, outer=outer, at=at
)
