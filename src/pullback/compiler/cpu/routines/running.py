"""Routines in which each element waits for an earlier one."""

from collections.abc import Iterator

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.routines.arrays import Operand, Work, items
from pullback.compiler.cpu.routines.code import Code, Index, as_index
from pullback.compiler.cpu.routines.values import Value, real

_LINES = 4  # taken at once, so that one's product need not wait for another's


def _lines(code: Code, axis: int, *arrays: Operand) -> Iterator[list[Operand]]:
    stacks = [(x.along(axis), 1) for x in arrays]
    return items(code.wide(_LINES if stacks[0][0].count(1) >= _LINES else 1), *stacks)


def _write(line: Operand, i: Index, x: Value) -> None:
    """Real arithmetic is NumPy's at infinities and NaN too, but complex arithmetic is not."""
    if x is real(x):
        line[i] = x
    else:
        line.write_finite(i, x)


def cumprod(code: Code, x: Operand, out: Operand, axis: int) -> None:
    for factors, result in _lines(code, axis, x, out):
        result[0] = factors[0]
        product = Work.holding(factors[0])
        for i in code.span(1, x.shape[axis]):
            product[()] *= factors[i]
            _write(result, i, product[()])


def recurrence(code: Code, a: Operand, b: Operand, out: Operand, axis: int) -> None:
    for factors, terms, result in _lines(code, axis, a, b, out):
        result.write_finite(0, terms[0])
        total = Work.holding(terms[0])
        for i in code.span(1, a.shape[axis]):
            total[()] = total[()].times_plus(factors[i], terms[i])
            result.write_finite(i, total[()])


def scatter_extreme(
    code: Code, x: Operand, updates: Operand, positions: Operand, out: Operand, how: str
) -> None:
    for i in code.span(0, x.shape[0]):
        out[i] = x[i]
    for i in code.span(0, updates.shape[0]):
        is_inside = (positions[i] > -1) & (positions[i] < x.shape[0])
        code.require(is_inside)
        place = as_index(is_inside.select(positions[i], 0))
        old, new = out[place], updates[i]
        witness = new if how.startswith("f") else old  # fmax and fmin pass over a NaN
        stays: Vector = old.compare("gt" if "max" in how else "lt", new)
        out[place] = (stays | witness.is_nan()).select(old, new)
