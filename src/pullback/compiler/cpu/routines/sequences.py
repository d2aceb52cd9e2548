"""Routines whose turns follow from earlier ones: a recursive filter, and a search for a count."""

import contextlib
from collections.abc import Callable, Iterator

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.routines.arrays import Operand, Work, converted, items
from pullback.compiler.cpu.routines.code import Code, Index
from pullback.compiler.cpu.routines.elimination import loaded, work_like
from pullback.compiler.cpu.scipy_calls import scipy_function
from pullback.compiler.cpu.vector_math import DOUBLE

_IN_REGISTERS = 16  # earlier outputs of a filter


def feedback(code: Code, a: Operand, x: Operand, out: Operand) -> None:
    """`out[t] = x[t] - sum(a[k] * out[t - 1 - k])`, in the transposed direct form."""
    order, lanes = a.shape[-1], code.cpu.lanes(DOUBLE)
    code = code.wide(lanes if out.count(1) >= lanes else 1)

    def taps(count: int) -> Iterator[Index]:
        return iter(range(count)) if order <= _IN_REGISTERS else code.span(0, count)

    for given, line, result in items(code, (a, 1), (x, 1), (out, 1)):
        weights, owed, now = loaded(given), work_like(given), work_like(given, ())
        for k in taps(order):
            owed[k] = owed.number(0)
        for t in code.turns(line.shape[0]):
            now[()] = line[t]
            y = now[()] + owed[0]
            result.write_finite(t, y)
            for k in taps(order - 1):
                owed[k] = (-weights[k]).times_plus(y, owed[k + 1])
            owed[order - 1] = -weights[order - 1] * y


@contextlib.contextmanager
def _while(code: Code, test: Callable[[], Vector]) -> Iterator[None]:
    top = code.fresh()
    code.lines += [f"br label %{top}", f"{top}:"]
    with code.when(code.any(test())):
        yield
        code.lines += [f"br label %{top}", f"{code.fresh()}:"]


def count_quantile(code: Code, *arrays: Operand, family: str, upper: bool) -> None:
    """The search of `ops.special.counts`."""
    from pullback.ops.special.counts import FAMILIES, FIRST_STEP  # that family loads on first use

    for *inputs, out in items(code, *((x, 0) for x in arrays)):
        q, guess, top, *shapes = (x[()] for x in inputs)
        first = (guess * FIRST_STEP).call("floor") + 1
        k, low, high, step = map(Work.holding, (guess, guess.like(-1), top, first))

        def is_inside(x: Vector, low: Work = low, high: Work = high) -> Vector:
            return (low[()] < x) & (x < high[()])

        with _while(code, lambda k=k: is_inside(k[()])):
            operands = FAMILIES[family].operands(k[()], *shapes)
            found = converted(scipy_function(FAMILIES[family].tails[upper], *operands), q.dtype)
            is_enough = found.compare("le" if upper else "ge", q)
            high[()], low[()] = is_enough.select(k[()], high[()]), is_enough.select(low[()], k[()])
            further = k[()] + is_enough.select(-step[()], step[()])
            k[()] = is_inside(further).select(further, ((low[()] + high[()]) * 0.5).call("floor"))
            step[()] *= 2
        out[()] = high[()]
