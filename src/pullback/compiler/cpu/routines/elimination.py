"""Gaussian elimination and its relatives, on matrices to work in.

Small matrices are taken several at a time, one in each lane, so no step may branch on their
numbers. All is in double precision, as NumPy's linear algebra is.
"""

import numpy as np

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.routines import lapack
from pullback.compiler.cpu.routines.arrays import Operand, Work, converted, copy, points
from pullback.compiler.cpu.routines.code import Code
from pullback.compiler.cpu.routines.values import conjugate, each, real, size, squared
from pullback.compiler.loop_ir import INDEX

DOUBLE = np.dtype(np.float64)

# The most rows at which our code beats LAPACK's: for one matrix, and for one in each lane.
_SMALL, _SMALL_IN_LANES = 8, 16
_SMALL_PRODUCT = 4

# A pivot that cancellation has left this small may be exactly 0 in NumPy, which rounds otherwise.
# Errors grow from pivot to pivot, so the margin is wide, except where both call LAPACK.
_CANCELLED, _CANCELLED_IN_LAPACK = 2.0**-34, 2.0**-44


def in_lanes(code: Code, stack: Operand, rows: int) -> Code:
    """The view of the code that suits a stack of systems with this many rows."""
    lanes = code.cpu.lanes(DOUBLE)
    return code.wide(lanes if rows <= _SMALL_IN_LANES and stack.count(2) >= lanes else 1)


def is_large(a: Work) -> bool:
    return a.code.lanes == 1 and a.shape[0] > _SMALL


def _margin(a: Work) -> float:
    return _CANCELLED_IN_LAPACK if is_large(a) else _CANCELLED


def work_like(x: Operand | Work, shape: tuple[int, ...] | None = None) -> Work:
    return Work(x.code, x.shape if shape is None else shape, np.result_type(x.dtype, DOUBLE))


def loaded(x: Operand) -> Work:
    work = work_like(x)
    copy(x, work)
    return work


def loaded_triangle(x: Operand, lower: bool, unit: bool = False) -> Work:
    """One triangle, without the diagonal if that is `unit`. The other elements stay unwritten."""
    code, n, work = x.code, x.shape[0], work_like(x)
    for i in code.span(0, n):
        for j in code.span(0, i + (1 - unit)) if lower else code.span(i + int(unit), n):
            work.write_finite((i, j), x[i, j])
    return work


def identity(like: Work) -> Work:
    result = work_like(like)
    for point in points(like.code, like.shape):
        result[point] = like.number(0)
    for i in like.code.span(0, like.shape[0]):
        result[i, i] = like.number(1)
    return result


def multiply(a: Work, b: Work) -> Work:
    """The product of two square matrices."""
    code, n, out = a.code, a.shape[0], work_like(a)
    if code.lanes == 1 and n > _SMALL_PRODUCT:
        one, zero = Work.holding(a.number(1)), Work.holding(a.number(0))
        lapack.call("gemm", a, "N", "N", n, n, n, one, a, n, b, n, zero, out, n)
        return out
    for j in code.turns(n):
        for i in code.span(0, n):
            total = a[i, 0] * b[0, j]
            for k in range(1, n):
                total = a[i, k].times_plus(b[k, j], total)
            out[i, j] = total
    return out


def factor(a: Work, b: Work | None = None) -> Vector:
    """Overwrites `a` with its LU factors, by partial pivoting, and swaps the rows of `b` alike.

    Returns the sign of that permutation.
    """
    code, n = a.code, a.shape[0]
    sign = Work.holding(code.constant(1, DOUBLE))
    if is_large(a):
        pivots = Work(code, (n,), lapack.integer())
        lapack.call("getrf", a, n, n, a, n, pivots)
        if b is not None:
            lapack.call("laswp", a, b.shape[1], b, n, 1, n, pivots, 1)
        for k in code.span(0, n):
            stays = converted(pivots[k], INDEX).equals(code.index(k + 1))
            sign[()] = stays.select(sign[()], -sign[()])
        return sign[()]
    for k in code.span(0, n):
        for i in code.span(k + 1, n):
            is_larger = size(a[i, k]) > size(a[k, k])
            sign[()] = is_larger.select(-sign[()], sign[()])
            for matrix in (a,) if b is None else (a, b):
                for j in code.span(0, matrix.shape[1]):
                    matrix.swap((i, j), (k, j), is_larger)
        # Below a pivot of 0 there are only zeros, and nothing to eliminate.
        pivot = each(size(a[k, k]).equals(0).select, a.number(1), a[k, k])
        for i in code.span(k + 1, n):
            a[i, k] = ratio = a[i, k] / pivot
            for j in code.span(k + 1, n):
                a[i, j] = (-ratio).times_plus(a[k, j], a[i, j])
    return sign[()]


def require_regular(lu: Work) -> None:
    """Each pivot must be more than the rounding error of what was subtracted from it."""
    code = lu.code
    for k in code.span(0, lu.shape[0]):
        subtracted = Work.holding(code.constant(0, DOUBLE))
        for j in code.span(0, k):
            subtracted[()] += size(lu[j, k])  # times a ratio of at most 1
        code.require(size(lu[k, k]) > subtracted[()] * _margin(lu))
        code.require_finite(size(lu[k, k]))


def substitute(a: Work, b: Work, lower: bool, unit: bool) -> None:
    """Overwrites `b` with the solution of a triangular system."""
    code, (n, columns) = a.code, b.shape
    if is_large(a):
        flags = "L", "L" if lower else "U", "N", "U" if unit else "N"
        lapack.call("trsm", a, *flags, n, columns, Work.holding(a.number(1)), a, n, b, n)
        return
    for step, j in points(code, (n, columns)):
        i = step if lower else n - 1 - step
        rest = Work.holding(b[i, j])
        for k in code.span(0, i) if lower else code.span(i + 1, n):
            rest[()] = (-a[i, k]).times_plus(b[k, j], rest[()])
        b[i, j] = rest[()] if unit else rest[()] / a[i, i]


def solve(a: Work, b: Work) -> Vector:
    """Overwrites `b` with the solution, and otherwise does what `factor` does."""
    sign = factor(a, b)
    require_regular(a)
    substitute(a, b, lower=True, unit=True)
    substitute(a, b, lower=False, unit=False)
    return sign


def cholesky(a: Work) -> None:
    """Overwrites the lower triangle with its factor. It must be clearly positive definite."""
    code, n = a.code, a.shape[0]
    diagonal = Work(code, (n,), DOUBLE)
    for k in code.span(0, n):
        diagonal[k] = real(a[k, k])
    if is_large(a):
        lapack.call("potrf", a, "L", n, a, n)
    for k in () if is_large(a) else code.span(0, n):
        root = real(a[k, k]).call("sqrt")
        a[k, k] = a.number(0).like(root)
        for i in code.span(k + 1, n):
            a[i, k] = column = a[i, k] / root
            for j in code.span(k + 1, i + 1):
                a[i, j] = (-column).times_plus(conjugate(a[j, k]), a[i, j])
    for k in code.span(0, n):
        code.require(squared(a[k, k]) > diagonal[k] * _margin(a))
