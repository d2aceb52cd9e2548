"""What ops see of a size that is not known yet, as a static graph's `None` is.

Such a size stands in a shape in place of an int. Arithmetic and comparisons work on it, so most
shape code needs no word about it. What needs a real int, such as `range`, `len`, `hash` or NumPy,
raises `Undecided`. An op that can do without catches that, which costs its usual path nothing.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any


class Symbolic:
    """A Python int or float that stands for many values. `graph.sizes` supplies its arithmetic.

    What is captured with it must give the right numbers at each of them, as for an exported model.
    """

    __slots__ = ()

    def placeholder(self, beside: Sequence[Any] = ()) -> Any:
        """What an op takes in its place as an array's element, beside these other operands."""
        raise NotImplementedError

    def broadcast(self, other: Any) -> Any:
        """The size that this one and another broadcast to, or None if they cannot."""
        raise NotImplementedError


class Unknown(Symbolic):
    """A size in a capture of which only the shapes count. Only for this may an op fake numbers."""

    __slots__ = ()

    def placeholder(self, beside: Sequence[Any] = ()) -> Any:
        """Any number of its type, since no shape depends on an element."""
        return self.__class__(1)  # pyright: ignore[reportCallIssue]


class Undecided(BaseException):
    """Code needs the value of an unknown size. It is no error, so `except Exception` lets it by.

    C code may swallow it, so it counts against the capture until it is dismissed.
    """

    is_dismissed = False

    def dismiss(self) -> None:
        """Says that the catcher goes on in a way that holds for every value."""
        self.is_dismissed = True


def as_int(value: Any) -> int:
    """`operator.index`, which leaves an unknown size as it is."""
    try:
        return operator.index(value)
    except Undecided as undecided:
        undecided.dismiss()
        return value
