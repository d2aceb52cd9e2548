"""Places: the variables, attributes and entries that a function can read or write."""

from __future__ import annotations

import enum
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from types import CellType, MappingProxyType, MethodType
from typing import Any, Literal

import numpy as np

from pullback.core import tree
from pullback.core.live import LiveFloat
from pullback.core.tensor import Tensor

MISSING: Any = enum.Enum("Absent", "MISSING").MISSING
_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype, enum.Enum)


@dataclass(eq=False)
class Place:
    """One entry or attribute of a holder, or all its items, and what it held before the call.

    Attributes:
        parent: Where the holder lies, if it is a plain container. Another container with the
            same entries may then stand in for it. Any other holder is known by its identity.
        label: How the user would write it.
    """

    holder: Any
    kind: Literal["entry", "attribute", "items"]
    key: Any
    label: str
    parent: Place | None = None
    before: Any = MISSING

    def read(self) -> Any:
        if self.kind == "attribute":
            try:
                return getattr(self.holder, self.key)
            except (AttributeError, LookupError, ValueError):
                return MISSING
        if isinstance(self.holder, dict):
            return dict.get(self.holder, self.key, MISSING)
        return self.holder[self.key] if self.key < len(self.holder) else MISSING

    def write(self, value: Any) -> None:
        store(self.holder, self.kind, self.key, value)


def store(holder: Any, kind: str, key: Any, value: Any) -> None:
    """Sets an entry or attribute, or deletes it for `MISSING`."""
    if kind == "items":
        holder.clear()
        holder.extend(value)
    elif kind == "attribute":
        delattr(holder, key) if value is MISSING else setattr(holder, key, value)
    elif value is MISSING:
        del holder[key]
    else:
        holder[key] = value


def cell_place(cell: CellType, name: str) -> Place:
    return Place(cell, "attribute", "cell_contents", name)


def is_atom(value: Any) -> bool:
    """Whether the value is immutable through and through."""
    if type(value) in (tuple, frozenset):
        return all(map(is_atom, value))
    return issubclass(type(value), _ATOMS)


def is_container(value: Any) -> bool:
    """Whether the value is one of the plain containers that trees are made of."""
    kind = type(value)
    return kind in (list, tuple, dict, OrderedDict) or (
        issubclass(kind, tuple) and hasattr(kind, "_fields")
    )


def containers(value: Any) -> Iterator[Any]:
    """The lists and dicts of a tree, each before those that it holds."""
    if is_container(value):
        if not isinstance(value, tuple):
            yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


def has_equality(value: Any) -> bool:
    """Whether an equal object can stand in for this one, as for a frozen dataclass."""
    if is_atom(value) or type(value) in (slice, MethodType):
        return True
    try:
        hash(value)
    except TypeError:
        return False
    return type(value).__eq__ is not object.__eq__ and not isinstance(value, Tensor)


def holds_live_value(value: Any) -> bool:
    """Whether a tree has a leaf that may differ from one compiled call to the next."""
    try:
        return any(isinstance(x, Tensor) or type(x) is LiveFloat for x in tree.flatten(value)[0])
    except ValueError:  # it contains itself
        return False


def same(a: Any, b: Any) -> bool:
    """Equality that tells 1 from 1.0 and 0.0 from -0.0, and takes NaN for NaN."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, float | complex | np.inexact):
        return repr(a) == repr(b)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return has_equality(a) and bool(a == b)


def items_of(collection: Any) -> list[Any]:
    """Everything that a collection holds, keys too."""
    if isinstance(collection, dict):
        return [*collection, *dict.values(collection)]
    if type(collection) is MappingProxyType:
        return [*collection, *collection.values()]
    return list(collection)
