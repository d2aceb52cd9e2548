"""What a call did to the lists and dicts among its arguments, of which it was given copies."""

from collections.abc import Collection, Iterator
from typing import Any

from pullback.core import tree
from pullback.staging.discovery.places import MISSING, containers


class Containers:
    """Those copies, numbered, each with what it held at first.

    Attributes:
        has_replaced_an_array: An entry that held an ndarray was changed. That stays in the copy.
    """

    def __init__(self, arguments: Any, arrays: Collection[int]) -> None:
        """`arrays` has the `id` of each tensor that stands for an ndarray."""
        self._copies = [(x, x.copy()) for x in containers(arguments)]
        self._arrays, self.has_replaced_an_array = arrays, False

    def changes(self) -> Iterator[tuple[int, Any, Any]]:
        """A container's number, a key or a slice, and what to put there: `MISSING` for nothing."""
        for number, (now, before) in enumerate(self._copies):
            for key, old, new in _differences(now, before):
                if any(id(x) in self._arrays for x in tree.flatten(old)[0]):
                    self.has_replaced_an_array = True
                else:
                    yield number, key, new


def _differences(now: Any, before: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Writes that turn `before` into `now`, and do no harm if they are made twice."""
    if isinstance(now, dict):
        for key in {**before, **now}:
            if (old := before.get(key, MISSING)) is not (new := now.get(key, MISSING)):
                yield key, old, new
        return
    common = min(len(now), len(before))
    yield from ((i, before[i], now[i]) for i in range(common) if now[i] is not before[i])
    if len(now) != len(before):
        yield slice(common, None), before[common:], now[common:]
