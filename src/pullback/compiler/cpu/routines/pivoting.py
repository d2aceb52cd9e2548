"""LU factors that the user sees, and banded systems. LAPACK pivots them as it does eagerly."""

from pullback.compiler.cpu.routines import lapack
from pullback.compiler.cpu.routines.arrays import Operand, Work, converted, copy, items, points
from pullback.compiler.cpu.routines.code import Code, as_index
from pullback.compiler.cpu.routines.elimination import loaded, work_like
from pullback.compiler.loop_ir import INDEX


def lu_factor(code: Code, a: Operand, all_factors: Operand, all_pivots: Operand) -> None:
    m, n = a.shape[-2:]
    for matrix, factors, pivots in items(code, (a, 2), (all_factors, 2), (all_pivots, 1)):
        work, found = loaded(matrix), Work(code, (min(m, n),), lapack.integer())
        lapack.call("getrf", work, m, n, work, m, found)
        copy(work, factors)
        for k in code.span(0, min(m, n)):
            pivots[k] = found[k] - 1


def row_order(code: Code, all_pivots: Operand, out: Operand, rows: int) -> None:
    for pivots, order in items(code, (all_pivots, 1), (out, 1)):
        for k in code.span(0, rows):
            order[k] = code.index(k)
        for k in code.span(0, pivots.shape[0]):
            pivot = converted(pivots[k], INDEX)
            code.require(is_inside := (pivot > -1) & (pivot < rows))
            other = as_index(is_inside.select(pivot, 0))
            order[k], order[other] = order[other], order[k]


def solve_banded(code: Code, a: Operand, b: Operand, out: Operand, lower: int, upper: int) -> None:
    n, columns = b.shape[-2:]
    for bands, right, x in items(code, (a, 2), (b, 2), (out, 2)):
        work = loaded(right)
        if lower == upper == 1:
            below, middle, above = (work_like(bands, (n,)) for _ in range(3))
            for j in code.span(0, n):
                middle.write_finite(j, bands[1, j])
            for j in code.span(1, n):
                below.write_finite(j - 1, bands[2, j - 1])
                above.write_finite(j - 1, bands[0, j])
            lapack.call("gtsv", work, n, columns, below, middle, above, work, n)
        else:
            height = 2 * lower + upper + 1  # swapping rows fills `lower` more diagonals
            factors, pivots = work_like(bands, (height, n)), Work(code, (n,), lapack.integer())
            for j, i in points(code, bands.shape[::-1]):
                factors.write_finite((i + lower, j), bands[i, j])
            lapack.call("gbsv", work, n, lower, upper, columns, factors, height, pivots, work, n)
        copy(work, x)
