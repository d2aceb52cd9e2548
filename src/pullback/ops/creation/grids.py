"""Making ranges, grids and patterned matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.errors import GradientError
from pullback.core.mode import mode
from pullback.core.tape import has_slope
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.core.unknown import Symbolic, as_int
from pullback.ops.axes import as_ints, has_negative
from pullback.ops.creation.filled import full_like, iota
from pullback.ops.dtypes import check_device, result_type
from pullback.ops.elementwise.arithmetic import floor, power
from pullback.ops.elementwise.identity import as_array, astype
from pullback.ops.elementwise.transcendental import exp, log
from pullback.ops.registry import public
from pullback.ops.shape.arranging import broadcast_arrays
from pullback.ops.shape.joining import concatenate, stack
from pullback.ops.shape.reshaping import moveaxis, reshape
from pullback.ops.shape.slices import Stretch

__all__ = [
    "arange", "diag_indices", "eye", "geomspace", "identity", "indices", "linspace", "logspace",
    "meshgrid", "tri", "tril_indices", "triu_indices",
]  # fmt: skip


def _number(x: Any) -> Any:
    if not isinstance(x, Tensor):
        return float(x) if x.__class__ is float else x
    if mode.grad and has_slope(x._node):
        raise GradientError("arange has no gradient. Write start + step * arange(n), or linspace.")
    return x._numbers("The length of arange", "Write start + step * arange(n).")[()]


@public
def arange(
    start: Any = 0,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Tensor:
    """Evenly spaced numbers from `start` up to, but without, `stop`."""
    check_device(device)
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = map(_number, (start, stop, 1 if step is None else step))
    if all(x.__class__ is int for x in (start, stop, step)):
        if (start, step) == (0, 1):
            return iota(max(stop, 0), np.int64 if dtype is None else dtype)
        if step and any(isinstance(x, Symbolic) for x in (start, stop, step)):
            return astype(start + step * iota(Stretch(start, stop, step).length), dtype or np.int64)
    return constant(np.arange(start, stop, step, dtype=dtype))


@public
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced numbers. It is differentiable in `start` and `stop`."""
    check_device(device)
    if (num := as_int(num)) < 0:
        raise ValueError(f"linspace cannot make {num} numbers.")
    start, stop = broadcast_arrays(*_inexact_ends(start, stop))
    gaps = num - 1 if endpoint else num
    step = (stop - start) / gaps if gaps > 0 else full_like(start, np.nan)
    counts = iota(num, np.finfo(start.dtype).dtype).reshape(num, *(1,) * start.ndim)
    points = counts * (step if gaps > 0 else stop - start) + start
    if endpoint and num > 1:
        points = concatenate([points[:-1], stop[None]])
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = floor(points)
    points = as_tensor(moveaxis(points, 0, axis).copy(), dtype)
    return (points, step) if retstep else points


def _inexact_ends(start: Any, stop: Any) -> list[Tensor]:
    ends = [as_tensor(x) if isinstance(x, list | tuple) else x for x in (start, stop)]
    return [as_tensor(x, result_type(*ends, 1.0)) for x in ends]


@public
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`base ** linspace(start, stop, num)`."""
    if not isinstance(base, float) and np.ndim(base):
        start, stop, base = broadcast_arrays(*_inexact_ends(start, stop), base)
    powers = power(base, linspace(start, stop, num, endpoint))
    return as_tensor(moveaxis(powers, 0, axis).copy(), dtype)


@public
def geomspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`num` numbers from `start` to `stop`, each a fixed multiple of the one before."""
    start, stop = broadcast_arrays(*_inexact_ends(start, stop))
    points = start * exp(linspace(0.0, log(stop / start), num, endpoint))
    if endpoint and num > 1:
        points = concatenate([points[:-1], stop[None]])
    if num > 0:
        points = concatenate([start[None], points[1:]])
    return as_tensor(moveaxis(points, 0, axis).copy(), dtype)


def _diagonal_numbers(rows: int, columns: int | None) -> Tensor:
    """For each element of a matrix, which diagonal it is on."""
    sizes = as_ints((rows, rows if columns is None else columns))
    if has_negative(sizes):
        raise ValueError(f"A shape cannot have a negative size: {sizes}.")
    return iota(sizes[1]) - iota(sizes[0])[:, None]


@public
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Tensor:
    """An N by M matrix with ones on diagonal `k` and zeros elsewhere."""
    check_device(device)
    return as_array(astype(_diagonal_numbers(N, M) == k, np.dtype(dtype)))


@public
def identity(n: int, dtype: DTypeLike | None = None, *, like: Any = None) -> Tensor:
    """The identity matrix."""
    return eye(n, dtype=dtype)


@public
def tri(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None, *, like: Any = None
) -> Tensor:
    """An N by M matrix with ones on and below diagonal `k`."""
    return astype(_diagonal_numbers(N, M) <= k, np.dtype(dtype))


@public
def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The rows and columns of the elements on and below diagonal `k`."""
    return tuple(map(constant, np.tril_indices(n, k, m)))


@public
def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The rows and columns of the elements on and above diagonal `k`."""
    return tuple(map(constant, np.triu_indices(n, k, m)))


@public
def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    """The index that selects the main diagonal."""
    return tuple(arange(n) for _ in range(ndim))


@public
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """Each coordinate at every point of the grid that these vectors span."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij', not {indexing!r}.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        reshape(x, [x.size if i == axis else 1 for i in range(len(xi))])
        for x, axis in zip(map(as_tensor, xi), axes)
    ]
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(grid.copy() if copy else grid for grid in grids)


@public
def indices(dimensions: Sequence[int], dtype: DTypeLike = int, sparse: bool = False) -> Any:
    """Each index at every position of an array of this shape."""
    grids = meshgrid(*(arange(n, dtype=dtype) for n in dimensions), sparse=sparse, indexing="ij")
    return grids if sparse else stack(grids)
