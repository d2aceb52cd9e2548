"""The matrix exponential, by scaling, a Padé approximant, and squaring.

See Al-Mohy and Higham, "A new scaling and squaring algorithm for the matrix exponential" (2009).
"""

import math
from collections.abc import Sequence

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.elementwise import cast
from pullback.compiler.cpu.routines import elimination
from pullback.compiler.cpu.routines.arrays import Operand, Work, copy, items, points
from pullback.compiler.cpu.routines.code import Code, Int
from pullback.compiler.cpu.routines.elimination import DOUBLE, in_lanes, loaded, multiply, work_like
from pullback.compiler.cpu.routines.values import each, size
from pullback.compiler.loop_ir import INDEX

_DEGREE = 13
_COEFFICIENTS = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
_REACH = 4.25  # up to this norm the approximant is exact to rounding
_MOST_SQUARINGS = 16  # each can double the error; SciPy avoids that for triangular matrices


def expm(code: Code, a: Operand, out: Operand) -> None:
    n = a.shape[-1]
    code = in_lanes(code, a, n)
    for matrix, result in items(code, (a, 2), (out, 2)):
        work = loaded(matrix)
        squarings = _squarings(work)
        scale = ((squarings.like(1023) - squarings) << 52).convert("bitcast", DOUBLE)  # 2 ** -s
        for point in points(code, (n, n)):
            work[point] *= scale
        power = _approximant(work)
        for turn in code.span(0, _largest(squarings)):
            square, is_due = multiply(power, power), code.index(turn) < squarings
            for point in points(code, (n, n)):
                power[point] = each(is_due.select, square[point], power[point])
        copy(power, result)


def _largest(counts: Vector) -> Int:
    code, most = counts.code, counts.lane(0)
    for lane in range(1, code.lanes):
        args = [f"i64 {most}", f"i64 {counts.lane(lane)}"]
        most = code.call("i64", "llvm.smax.i64", ["i64", "i64"], args)
    return Int(code, most)


def _squarings(a: Work) -> Vector:
    """How often to halve `a`, by the norms of `abs(a) ** 4` and `abs(a) ** 6`.

    Far from a normal matrix their roots are much less than the norm of `a`, and halving too often
    would lose accuracy.
    """
    code, n = a.code, a.shape[0]
    zero = code.constant(0, DOUBLE)
    sums, following, norms = (Work(code, (length,), DOUBLE) for length in (n, n, 7))
    for j in code.span(0, n):
        sums[j] = zero.like(1)
    for power in code.span(1, 7):
        norms[power] = zero
        for j in code.span(0, n):
            following[j] = zero
            for i in code.span(0, n):
                following[j] = size(a[i, j]).times_plus(sums[i], following[j])
            norms[power] = norms[power].call("maxnum", following[j])
        copy(following, sums)
    count = Work.holding(zero)
    reach = Work.holding(zero.like(_REACH))
    for _ in code.span(0, _MOST_SQUARINGS + 1):
        square = reach[()] * reach[()]
        is_far = (norms[4] > square * square) | (norms[6] > square * square * square)
        count[()] += is_far.select(zero.like(1), zero)
        reach[()] *= 2
    code.require(count[()] < _MOST_SQUARINGS + 1)
    return cast(count[()], INDEX)


def _combined(terms: Sequence[Work], weights: Sequence[float], onto: Work | None = None) -> Work:
    result = work_like(terms[0])
    code, n = result.code, result.shape[0]
    for j in code.turns(n):
        for i in code.span(0, n):
            total = result.number(0) if onto is None else onto[i, j]
            for term, weight in zip(terms, weights, strict=True):
                total = term[i, j].times_plus(weight, total)
            result[i, j] = total
    return result


def _approximant(a: Work) -> Work:
    """`solve(even - odd, even + odd)`, of the even and odd terms of one polynomial in `a`."""
    second = multiply(a, a)
    fourth = multiply(second, second)
    powers = [elimination.identity(a), second, fourth, multiply(second, fourth)]

    def polynomial(weights: Sequence[float]) -> Work:
        high = multiply(powers[-1], _combined(powers[1:], weights[4:]))
        return _combined(powers, weights[:4], onto=high)

    even, odd = polynomial(_COEFFICIENTS[::2]), multiply(a, polynomial(_COEFFICIENTS[1::2]))
    result = _combined([odd], [1], onto=even)
    elimination.solve(_combined([odd], [-1], onto=even), result)
    return result
