"""Routines for determinants and their derivatives."""

import functools
import itertools
import operator
from collections.abc import Sequence

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.elementwise import emit
from pullback.compiler.cpu.routines import elimination
from pullback.compiler.cpu.routines.arrays import Operand, Work, items, points
from pullback.compiler.cpu.routines.code import Code
from pullback.compiler.cpu.routines.elimination import DOUBLE, in_lanes, loaded
from pullback.compiler.cpu.routines.values import Value, magnitude, size

EXPANDED = 3  # the most rows at which cofactors are written out as polynomials
_LEAST = 1e-290  # a product below this may have lost digits to underflow


def _product_of_pivots(lu: Work, sign: Vector) -> Value:
    code = lu.code
    product = Work.holding(lu.number(1) * sign)
    for k in code.span(0, lu.shape[0]):
        is_zero = size(product[()]).equals(0) | size(lu[k, k]).equals(0)
        product[()] *= lu[k, k]
        code.require(is_zero | (size(product[()]) > _LEAST))
    return product[()] + lu.number(0)  # never -0.0


def det(code: Code, a: Operand, out: Operand) -> None:
    for matrix, result in items(in_lanes(code, a, a.shape[-1]), (a, 2), (out, 0)):
        work = loaded(matrix)
        result.write_finite((), _product_of_pivots(work, elimination.factor(work)))


def slogdet(code: Code, a: Operand, signs: Operand, logs: Operand) -> None:
    code = in_lanes(code, a, a.shape[-1])
    for matrix, sign, log in items(code, (a, 2), (signs, 0), (logs, 0)):
        work = loaded(matrix)
        phase = Work.holding(work.number(1) * elimination.factor(work))
        elimination.require_regular(work)
        total = Work.holding(code.constant(0, DOUBLE))
        for k in code.span(0, a.shape[-1]):
            length = magnitude(work[k, k])
            phase[()] *= work[k, k] / length
            total[()] += emit("log", length)
        sign.write_finite((), phase[()])
        log.write_finite((), total[()])


def cofactors(code: Code, *arrays: Operand) -> None:
    """Its arrays are a matrix, any directions to differentiate along, and the result."""
    n = arrays[0].shape[-1]
    for *matrices, result in items(in_lanes(code, arrays[-1], n), *[(x, 2) for x in arrays]):
        a, *directions = map(loaded, matrices)
        if n <= EXPANDED:
            for i, j in itertools.product(range(n), repeat=2):
                result.write_finite((i, j), _expanded_cofactor(a, directions, i, j))
            continue
        inverse = elimination.identity(a)
        determinant = _product_of_pivots(a, elimination.solve(a, inverse))
        for i, j in points(code, (n, n)):
            result.write_finite((i, j), inverse[j, i] * determinant)


def _expanded_cofactor(a: Work, directions: Sequence[Work], i: int, j: int) -> Value:
    """By Leibniz's formula. Differentiating a term takes one more factor from a direction."""
    n, total = a.shape[0], a.number(0)
    rows = [row for row in range(n) if row != i]
    for columns in itertools.permutations(range(n)):
        if columns[i] != j:
            continue
        is_odd = sum(x > y for x, y in itertools.combinations(columns, 2)) % 2
        for replaced in itertools.permutations(rows, len(directions)):
            sources = dict(zip(replaced, directions))
            factors = [sources.get(row, a)[row, columns[row]] for row in rows]
            term = functools.reduce(operator.mul, factors or [a.number(1)])
            total = total - term if is_odd else total + term
    return total
