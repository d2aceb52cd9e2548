"""Truncated Taylor series in two variables, and sums and continued fractions of them.

Running a series or a continued fraction on these gives its derivatives of any order, to the
accuracy of its value, however many terms each element needs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

Orders = tuple[int, int]

_MAX_TERMS = 100_000


class Jet:
    """The sum of `terms[i, j] * da**i * db**j`, without powers beyond `orders`.

    The coefficients are numbers, arrays or tensors. A missing one is 0.
    """

    __slots__ = ("orders", "terms")

    def __init__(self, terms: dict[Orders, Any], orders: Orders) -> None:
        self.orders = orders
        self.terms = {(i, j): c for (i, j), c in terms.items() if i <= orders[0] and j <= orders[1]}

    @property
    def value(self) -> Any:
        return self.terms[0, 0]

    def derivative(self) -> Any:
        """The highest derivative that is kept."""
        return self.terms[self.orders] * math.prod(map(math.factorial, self.orders))

    def map(self, function: Callable[[Any], Any]) -> Jet:
        return Jet({power: function(c) for power, c in self.terms.items()}, self.orders)

    def __getitem__(self, rows: Any) -> Jet:
        return self.map(lambda c: c[rows] if np.ndim(c) else c)

    def __add__(self, other: Any) -> Jet:
        terms = dict(self.terms)
        for power, c in (other.terms if isinstance(other, Jet) else {(0, 0): other}).items():
            terms[power] = terms[power] + c if power in terms else c
        return Jet(terms, self.orders)

    def __mul__(self, other: Any) -> Jet:
        if not isinstance(other, Jet):
            return self.map(lambda c: c * other)
        terms: dict[Orders, Any] = {}
        for (p, c), (q, d) in itertools.product(self.terms.items(), other.terms.items()):
            power = (p[0] + q[0], p[1] + q[1])
            if power[0] <= self.orders[0] and power[1] <= self.orders[1]:
                terms[power] = terms[power] + c * d if power in terms else c * d
        return Jet(terms, self.orders)

    def change(self) -> Jet:
        """This jet without its value."""
        return Jet({power: c for power, c in self.terms.items() if any(power)}, self.orders)

    def compose(self, coefficient: Callable[[int], Any]) -> Jet:
        """`f(self) - f(self.value)`, from the Taylor coefficients 1, 2, ... of `f` at the value."""
        change, total = self.change(), Jet({}, self.orders)
        for n in range(sum(self.orders) if change.terms else 0, 0, -1):
            total = (total + coefficient(n)) * change
        return total

    def reciprocal(self) -> Jet:
        inverse = 1 / self.value
        return ((self.change() * -inverse).compose(lambda n: 1) + 1) * inverse

    def relative_exp(self) -> Jet:
        """`exp(self - self.value)`."""
        return self.compose(lambda n: 1 / math.factorial(n)) + 1


def variables(a: Any, b: Any, orders: Orders) -> tuple[Jet, Jet]:
    """The two variables, at these values."""
    return Jet({(0, 0): a, (1, 0): 1.0}, orders), Jet({(0, 0): b, (0, 1): 1.0}, orders)


def series(advance: Callable[..., tuple[Any, ...]], term: Jet, *state: Any) -> Jet:
    """The sum of a series for each element of 1-D arrays.

    `advance(n, term, *state)` gives term `n` and the new state. An element leaves the arrays once
    all its coefficients have converged, so that a few slow ones cost little.
    """
    rows, total = np.arange(len(term.value)), term
    powers = np.ndindex(term.orders[0] + 1, term.orders[1] + 1)
    result = {(i, j): np.zeros(len(rows)) for i, j in powers}
    for n in range(1, _MAX_TERMS):
        if not len(rows):
            return Jet(result, term.orders)
        term, state = advance(n, term, *state)
        total += term
        if n % 4:
            continue
        active, floor = np.zeros(len(rows), bool), 1e-10 * abs(total.value)
        for power, c in term.terms.items():
            active |= abs(c) > 1e-16 * (abs(total.terms[power]) + floor)
        if not active.all():
            for power, c in total.terms.items():
                result[power][rows] = c
            kept = np.flatnonzero(active)
            rows, total, term = rows[kept], total[kept], term[kept]
            state = tuple(x[kept] for x in state)
    raise ArithmeticError(
        f"A derivative in a shape parameter has not converged after {_MAX_TERMS} terms. "
        "Shape parameters above about 1e8 are too large."
    )


def continued_fraction(parts: Callable[..., tuple[Jet, Jet]], first: Jet, *args: Any) -> Jet:
    """`1 / (first + p1 / (q1 + p2 / (q2 + ...)))`, where `parts(n, *args)` gives `pn, qn`."""

    def advance(n: int, term: Jet, ratio: Jet, *args: Any) -> tuple[Any, ...]:
        # Steed's method: a term is the difference between two successive convergents.
        p, q = parts(n, *args)
        scaled = p * ratio
        ratio = (q + scaled).reciprocal()
        return term * scaled * ratio * -1, (ratio, *args)

    start = first.reciprocal()
    return series(advance, start, start, *args)
