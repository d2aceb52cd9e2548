"""What a call did to the lists, dicts and dataclasses among its arguments, which are copies."""

from collections.abc import Collection, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.records import Record, record_of
from pullback.core.tensor import Tensor
from pullback.staging.discovery.places import MISSING, containers, is_atom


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


def holds_parameters(value: Any) -> bool:
    """Whether a dataclass is numbers and simple settings, with a run-time input among them."""
    records: list[Any] = []
    leaves = tree.flatten(value, tree.each_once(lambda x: not records.append(record_of(x))))[0]
    settings = [held for record in records for *_, held in record.settings]
    inputs = [x for x in leaves if isinstance(x, float | np.inexact | np.ndarray | Tensor)]
    are_simple = all(is_atom(x) or type(x) is FunctionType for x in settings)
    return are_simple and 0 < len(inputs) == sum(type(x) is not int for x in leaves)


class Dataclasses:
    """The copies of dataclasses, each with what it held at first."""

    def __init__(self, arguments: Any, structure: tree.Structure) -> None:
        self._copies = [(x, *self._state(x)) for x in _opened(arguments, structure)]

    def _state(self, copy: Any) -> tuple[list[int], tree.Structure, list[Any]]:
        leaves, structure = tree.flatten_all(copy)
        # A write to a stand-in reaches the caller's tensor, but one to an array's would be lost.
        held = [*leaves, *(x._value for x in leaves if getattr(x, "_node", True) is None)]
        return [*map(id, held)], structure, held

    def are_untouched(self, compared: set[int], typed: set[int]) -> bool:
        """Whether the call changed none, and asked neither its identity nor its arrays' types."""
        return all(
            id(copy) not in compared
            and not any(isinstance(x, Tensor) and id(x) in typed for x in held)
            and self._state(copy)[:2] == (ids, structure)
            for copy, ids, structure, held in self._copies
        )


def _opened(value: Any, structure: tree.Structure) -> Iterator[Any]:
    if structure is not None:
        kind, keys, parts = structure
        yield from [value] if type(kind) is Record else []
        for pair in zip(tree.flatten_like((kind, keys, (None,) * len(parts)), value), parts):
            yield from _opened(*pair)
