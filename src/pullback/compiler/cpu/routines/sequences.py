"""Routines whose turns follow from earlier ones: a filter, a search for a count, and a series."""

import contextlib
import math
from collections.abc import Callable, Iterator

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.routines.arrays import Operand, Work, converted, items
from pullback.compiler.cpu.routines.code import Code, Index
from pullback.compiler.cpu.routines.elimination import loaded, work_like
from pullback.compiler.cpu.scipy_calls import scipy_function
from pullback.compiler.cpu.vector_math import DOUBLE

_IN_REGISTERS = 16  # earlier outputs of a filter
_MOST_TERMS = 100_000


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


def _series_drift(a: Vector, x: Vector, code: Code) -> Vector:
    """From the lower tail's series (DLMF 8.7.1). A term's slope is `-term * sum(1 / (a + n))`."""
    factor = Work.holding(x.call("log") - scipy_function("psi", a + 1))
    n, term, total = (Work.holding(value) for value in (a.like(0), a.like(1), factor[()]))
    with _while(code, lambda: (term[()] > 2.0**-60) & (n[()] < _MOST_TERMS)):
        n[()] += 1
        inverse = a.like(1) / (a + n[()])
        term[()] *= x * inverse
        factor[()] -= inverse
        total[()] += term[()] * factor[()]
    code.require(n[()] < _MOST_TERMS)
    return -total[()] * x / a


def _fraction_drift(a: Vector, x: Vector, code: Code) -> Vector:
    """From the upper tail's continued fraction (DLMF 8.9.2), as a sum by Steed's method."""
    score, start = x.call("log") - scipy_function("psi", a), a.like(1) / (x + 1 - a)
    n, ratio, term = (Work.holding(value) for value in (a.like(0), start, start))
    d_ratio, d_term = Work.holding(start * start), Work.holding(start * start)  # in `a`
    total = Work.holding(start * (score + start))

    def goes_on() -> Vector:
        size = (term[()] * score).call("fabs") + d_term[()].call("fabs")
        return (size > total[()] * 2.0**-56) & (n[()] < _MOST_TERMS)

    with _while(code, goes_on):
        n[()] = k = n[()] + 1
        scaled, d_scaled = k * (a - k) * ratio[()], k * (ratio[()] + (a - k) * d_ratio[()])
        ratio[()] = new = a.like(1) / (x + 1 - a + k * 2 + scaled)
        d_ratio[()] = -new * new * (d_scaled - 1)
        d_term[()] = -(
            d_term[()] * scaled * new + term[()] * (d_scaled * new + scaled * d_ratio[()])
        )
        term[()] *= -scaled * new
        total[()] += term[()] * score + d_term[()]
    code.require(n[()] < _MOST_TERMS)
    return total[()] * x


def gamma_drift(code: Code, shapes: Operand, points: Operand, out: Operand) -> None:
    """The smaller tail's slope in the shape, over the density, which cancels from it."""
    for *inputs, result in items(code, (shapes, 0), (points, 0), (out, 0)):
        a, x = (given[()] for given in inputs)
        code.require((a > 0) & x.compare("ge", 0))
        result[()] = x.like(0)
        with code.when(code.any((x > 0) & (x < a + 1))):
            result.write_finite((), _series_drift(a, x, code))
        with code.when(code.any(x.compare("ge", a + 1) & (x < math.inf))):
            result.write_finite((), _fraction_drift(a, x, code))
