"""What is known of some unknown integers, none of which is negative.

Every answer follows from the facts. Not all that follows is found, so bounds may be wide.
"""

import copy
from collections.abc import Hashable
from math import inf
from typing import Any, Self

from pullback.graph.sizes import polynomials
from pullback.graph.sizes.polynomials import Polynomial

Bounds = tuple[Any, Any]  # the least and the greatest value: ints, or infinite


class Impossible(BaseException):
    """The facts contradict each other, so they describe no feed."""


class Facts:
    """Equations, bounds and excluded values. The last two are kept by a polynomial's core."""

    def __init__(self) -> None:
        self._unknowns: dict[Hashable, int] = {}
        self._solved: dict[int, Polynomial] = {}
        self._bounds: dict[Polynomial, Bounds] = {}
        self._excluded: set[tuple[Polynomial, int]] = set()

    def copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin).update({name: held.copy() for name, held in vars(self).items()})
        return twin

    def unknown(self, name: Hashable) -> Polynomial:
        """The unknown of this name, which is new if the name is."""
        return polynomials.unknown(self._unknowns.setdefault(name, len(self._unknowns)))

    def name_of(self, number: int) -> Any:
        """The name that the unknown of this number was given."""
        return list(self._unknowns)[number]

    def simplified(self, p: Polynomial) -> Polynomial:
        """`p` without the unknowns that equations have removed."""
        return polynomials.substitute(p, self._solved)

    def bounds(self, p: Polynomial) -> Bounds:
        p = self.simplified(p)
        if (value := polynomials.value(p)) is not None:
            return value, value
        if len(p) == 1 and p[0][1] == 1 and len(p[0][0]) == 1:  # one unknown, as most sizes are
            return self._bounds.get(p, (0, inf))
        scale, core, offset = polynomials.split(p)
        low, high = self._core_bounds(core)
        ends = scale * low + offset, scale * high + offset
        return ends if scale > 0 else ends[::-1]

    def may_be_zero(self, p: Polynomial) -> bool:
        low, high = self.bounds(p)
        if low == high or not low <= 0 <= high:
            return low == high == 0
        scale, core, offset = polynomials.split(self.simplified(p))
        return offset % scale == 0 and (core, -offset // scale) not in self._excluded

    def assume(self, p: Polynomial, low: Any = -inf, high: Any = inf) -> None:
        """Adds that `low <= p <= high`."""
        p = self.simplified(p)
        if (value := polynomials.value(p)) is not None:
            if not low <= value <= high:
                raise Impossible
            return
        scale, core, offset = polynomials.split(p)
        low, high = (low - offset, high - offset) if scale > 0 else (offset - high, offset - low)
        least, most = self._core_bounds(core)
        low = least if low == -inf else max(least, -(-low // abs(scale)))
        high = most if high == inf else min(most, high // abs(scale))
        while (core, low) in self._excluded:
            low += 1
        while (core, high) in self._excluded:
            high -= 1
        if low > high:
            raise Impossible
        self._bounds[core] = low, high
        if low == high:
            self._eliminate(polynomials.add(core, polynomials.constant(-low)))

    def assume_not_zero(self, p: Polynomial) -> None:
        if self.bounds(p) == (0, 0):
            raise Impossible
        if self.may_be_zero(p):
            scale, core, offset = polynomials.split(self.simplified(p))
            self._excluded.add((core, -offset // scale))
            self.assume(core)  # the value may have been one of its bounds

    def _core_bounds(self, core: Polynomial) -> Bounds:
        low = high = 0
        for monomial, coefficient in core:
            least = most = coefficient
            for x in monomial:
                bottom, top = self._bounds.get(polynomials.unknown(x), (0, inf))
                least, most = least * bottom, most * top
            low, high = low + min(least, most), high + max(least, most)
        least, most = self._bounds.get(core, (low, high))
        low, high = max(low, least), min(high, most)
        if low > high:
            raise Impossible
        return low, high

    def _eliminate(self, zero: Polynomial) -> None:
        """Removes an unknown by the equation `zero == 0`, and restates every fact without it."""
        if (solution := polynomials.solve(zero)) is None:
            return
        x, value = solution
        self._solved = {y: polynomials.substitute(p, {x: value}) for y, p in self._solved.items()}
        self._solved[x] = value
        bounds, excluded = self._bounds, self._excluded
        self._bounds, self._excluded = {}, set()
        for core, (low, high) in [(value, (0, inf)), *bounds.items()]:
            self.assume(core, low, high)
        for core, other in excluded:
            self.assume_not_zero(polynomials.add(core, polynomials.constant(-other)))
