"""Banded systems, at a cost that is linear in their size."""

import math
import operator
from typing import Any

import numpy as np
import scipy

from pullback.core.errors import ShapeError
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.contract.einsums import einsum
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.linalg.matrices import matrices, matrix_primitive, stacked, with_equal_ranks
from pullback.ops.registry import public
from pullback.ops.rules import conjugate
from pullback.ops.shape.slices import along, embed_p, stretch, windows_p

__all__ = ["solve_banded"]


def _solve_one(bands: np.ndarray, b: np.ndarray, lower: int, upper: int) -> np.ndarray:
    wide = np.result_type(b.dtype, np.float64)
    if len(b) == 1 and bands[upper, 0] == 0:
        raise np.linalg.LinAlgError("singular matrix")
    bands, b = bands.astype(wide, copy=False), b.astype(wide, copy=False)
    return scipy.linalg.solve_banded((lower, upper), bands, b, check_finite=False)


def _solve(bands: np.ndarray, b: np.ndarray, lower: int, upper: int) -> np.ndarray:
    x = np.empty(*stacked((bands, b), *b.shape[-2:]))
    if not x.size:
        return x
    if math.prod(bands.shape[:-2]) == 1:  # it is factored once, with all columns side by side
        columns = np.moveaxis(b, -2, 0)
        shared = bands.reshape(bands.shape[-2:])
        found = _solve_one(shared, columns.reshape(len(columns), -1), lower, upper)
        x[...] = np.moveaxis(found.reshape(columns.shape), 0, -2)
        return x
    bands, b = (np.broadcast_to(y, x.shape[:-2] + y.shape[-2:]) for y in (bands, b))
    for i in np.ndindex(x.shape[:-2]):
        x[i] = _solve_one(bands[i], b[i], lower, upper)
    return x


def _adjoint_bands(bands: Tensor, lower: int) -> Tensor:
    height, n = bands.shape[-2:]
    rows = iota(height)[:, None]
    columns = iota(n) + rows - lower
    is_inside = (columns >= 0) & (columns < n)
    mirrored = bands[..., height - 1 - rows, where(is_inside, columns, 0)]
    return where(is_inside, conjugate(mirrored), 0)


def _vjp(g: Any, out: Any, args: Any, needs: Any, lower: int, upper: int) -> tuple[Any, Any]:
    by_b = _banded_p(_adjoint_bands(as_tensor(args[0]), lower), g, lower=upper, upper=lower)
    if not needs[0]:
        return None, by_b
    # Of the outer product that a full matrix would get, row r of column j is [j + r - upper, j].
    lines, n = by_b.mT, out.shape[-2]
    shape = (*lines.shape[:-1], n + lower + upper)
    index = along(shape, len(shape) - 1, stretch(upper, upper + n))
    shifted = windows_p(embed_p(lines, index=index, shape=shape), window=((n, 1, 1),))
    return -einsum("...crj,...jc->...rj", shifted, conjugate(out)), by_b


_banded_p: Primitive = matrix_primitive(
    "solve_banded",
    _solve,
    spec=lambda bands, b, **_: stacked((bands, b), *b.shape[-2:]),
    vjp=_vjp,
    routine="solve_banded",
)


@public
def solve_banded(
    l_and_u: tuple[int, int],
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """`solve(a, b)` for a matrix with `l` diagonals below the main one and `u` above it.

    Args:
        l_and_u: Those two counts.
        ab: The diagonals as rows: `ab[u + i - j, j]` is `a[i, j]`. Its unused corners get
            gradient 0.
        b: One vector, or matrices.
        overwrite_ab: Has no effect.
        overwrite_b: Has no effect.
        check_finite: Has no effect.
    """
    (lower, upper), given = map(operator.index, l_and_u), as_tensor(b)
    ab, b = matrices(ab, "solve_banded"), given[:, None] if given.ndim == 1 else given
    if min(lower, upper) < 0 or ab.shape[-2] != lower + upper + 1:
        raise ShapeError(f"With l_and_u {l_and_u}, ab has l + u + 1 rows, not shape {ab.shape}.")
    if b.ndim < 2 or b.shape[-2] != ab.shape[-1]:
        raise ShapeError(f"solve_banded needs {ab.shape[-1]} rows in b, not shape {given.shape}.")
    x = _banded_p(*with_equal_ranks(ab, b), lower=lower, upper=upper)
    return x[..., 0] if given.ndim == 1 else x
