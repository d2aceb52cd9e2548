"""Routines for linear systems, inverses and the Cholesky factor."""

from collections.abc import Callable

from pullback.compiler.cpu.routines import elimination
from pullback.compiler.cpu.routines.arrays import Operand, Work, copy, items, points
from pullback.compiler.cpu.routines.code import Code
from pullback.compiler.cpu.routines.elimination import in_lanes, loaded, loaded_triangle, work_like
from pullback.compiler.cpu.routines.values import size
from pullback.compiler.loop_ir import INDEX


def _systems(
    code: Code, a: Operand, b: Operand, out: Operand, solver: Callable[[Operand, Work], object]
) -> None:
    n, columns = b.shape[-2:]
    code = in_lanes(code, out, n)
    if code.lanes > 1 or any(a.strides[:-2]) or out.count(2) == 1:
        for matrix, right, x in items(code, (a, 2), (b, 2), (out, 2)):
            solver(matrix, work := loaded(right))
            copy(work, x)
        return
    # One matrix for many systems is factored once, with all their columns side by side.
    work = Work(code, (n, columns * out.count(2)), work_like(a, ()).dtype)
    for is_solved in (False, True):
        first = Work.holding(code.constant(0, INDEX))
        for right, x in items(code, (b, 2), (out, 2)):
            for i, j in points(code, (n, columns)):
                place = i, first.index(()) + j
                if is_solved:
                    x.write_finite((i, j), work[place])
                else:
                    work.write_finite(place, right[i, j])
            first[()] += columns
        if not is_solved:
            solver(Operand(code, a.pointers, (n, n), a.strides[-2:], a.dtype), work)


def solve(code: Code, a: Operand, b: Operand, out: Operand) -> None:
    _systems(code, a, b, out, lambda matrix, x: elimination.solve(loaded(matrix), x))


def solve_triangular(
    code: Code, a: Operand, b: Operand, out: Operand, lower: bool, unit: bool
) -> None:
    def solver(matrix: Operand, x: Work) -> None:
        triangle = loaded_triangle(matrix, lower, unit)
        for k in () if unit else code.span(0, matrix.shape[0]):
            code.require(size(triangle[k, k]) > 0)
        elimination.substitute(triangle, x, lower, unit)

    _systems(code, a, b, out, solver)


def inv(code: Code, a: Operand, out: Operand, strict: bool) -> None:
    for matrix, result in items(in_lanes(code, a, a.shape[-1]), (a, 2), (out, 2)):
        work = loaded(matrix)
        elimination.solve(work, inverse := elimination.identity(work))
        copy(inverse, result)


def cholesky(code: Code, a: Operand, out: Operand) -> None:
    n = a.shape[-1]
    for matrix, result in items(in_lanes(code, a, n), (a, 2), (out, 2)):
        elimination.cholesky(work := loaded_triangle(matrix, lower=True))
        for i in code.span(0, n):
            for j in code.span(0, i + 1):
                result.write_finite((i, j), work[i, j])
            for j in code.span(i + 1, n):
                result[i, j] = work.number(0)


# Where a factorization fails these give up, so all that they ever write is 0.


def cholesky_info(code: Code, a: Operand, out: Operand) -> None:
    for matrix, info in items(in_lanes(code, a, a.shape[-1]), (a, 2), (out, 0)):
        elimination.cholesky(loaded_triangle(matrix, lower=True))
        info[()] = info.code.constant(0, info.dtype)


def lu_info(code: Code, a: Operand, out: Operand) -> None:
    for matrix, info in items(in_lanes(code, a, a.shape[-1]), (a, 2), (out, 0)):
        elimination.factor(work := loaded(matrix))
        elimination.require_regular(work)
        info[()] = info.code.constant(0, info.dtype)
