"""What ops see of a size that is not known yet, as a static graph's `None` is.

Such a size stands in a shape in place of an int. Arithmetic and comparisons work on it, so most
shape code needs no word about it. What needs a real int, such as `range`, `len`, `hash` or NumPy,
raises `Undecided`. An op that can do without catches that, which costs its usual path nothing.
"""

from __future__ import annotations

import operator
from typing import Any


class Unknown:
    """A Python int or float whose value is not known. `graph.sizes` supplies its arithmetic."""

    __slots__ = ()

    def placeholder(self) -> Any:
        """A number of its type, for use as an array's element. No shape depends on those."""
        return self.__class__(1)  # pyright: ignore[reportCallIssue]

    def broadcast(self, other: Any) -> Any:
        """The size that this one and another broadcast to, or None if they cannot."""
        raise NotImplementedError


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
