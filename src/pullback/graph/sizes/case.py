"""One run of a function on unknown sizes, which follows one answer to each open question."""

import contextlib
from collections.abc import Callable
from typing import NoReturn

from pullback.core.errors import CaptureError, user_line
from pullback.core.unknown import Undecided
from pullback.graph.sizes.facts import Facts, Impossible
from pullback.graph.sizes.polynomials import Polynomial

MAX_QUESTIONS = 100  # `while n > 1: n //= 2` would ask without end


class Case:
    """The feeds of which some facts are true. A question that they leave open narrows it.

    Attributes:
        others: The facts of the cases that it has split off. Together with its own, they cover
            every feed that it began with.
    """

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.others: list[Facts] = []
        self.is_open = True
        self._demands: list[tuple[Undecided, Polynomial]] = []

    @property
    def facts(self) -> Facts:
        if not self.is_open:
            raise CaptureError(
                f"A size that was unknown while a graph was built is used afterwards, at "
                f"{user_line()}. Read it from the tensor in each call instead of storing it."
            )
        return self._facts

    def is_zero(self, p: Polynomial) -> bool:
        if not self.facts.may_be_zero(p):
            return False
        if self.facts.bounds(p) != (0, 0):
            self._split_off(p, lambda other: other.assume_not_zero(p))
            self.facts.assume(p, 0, 0)
        return True

    def is_negative(self, p: Polynomial) -> bool:
        low, high = self.facts.bounds(p)
        if low < 0 <= high:
            self._split_off(p, lambda other: other.assume(p, high=-1))
            self.facts.assume(p, low=0)
        return high < 0

    def _split_off(self, p: Polynomial, narrow: Callable[[Facts], None]) -> None:
        if len(self.others) >= MAX_QUESTIONS:
            self.demand(p)
        with contextlib.suppress(Impossible):
            narrow(other := self.facts.copy())
            self.others.append(other)

    def demand(self, p: Polynomial) -> NoReturn:
        """Stops the run, which cannot go on without the value of `p`."""
        self._demands.append((Undecided(), self.facts.simplified(p)))
        raise self._demands[-1][0]

    def demanded(self) -> Polynomial | None:
        """The first value that the run needed and did not get."""
        return next((p for undecided, p in self._demands if not undecided.is_dismissed), None)
