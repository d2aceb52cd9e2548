"""Places: the variables, attributes and entries that a function can read or write."""

from __future__ import annotations

import enum
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import MappingProxyType, MethodType
from typing import Any, Literal

import numpy as np

from pullback.core import tree
from pullback.core.errors import Line
from pullback.core.live import LiveFloat
from pullback.core.tensor import Tensor
from pullback.staging.discovery.authors import WATCHED, author_of

MISSING: Any = enum.Enum("Absent", "MISSING").MISSING
COLLECTIONS = (dict, list, tuple, set, frozenset, deque)
_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype, enum.Enum)


@dataclass(eq=False)
class Place:
    """An entry or attribute of a holder, all its items, or the result of calling it with `key`.

    Attributes:
        label: How the user would write it.
        before: What it held before the call.
        is_read: The call may depend on that.
        is_used: The call read it, perhaps only after writing it.
        is_written: The call gave it a value of its own. Adding to it, as `+=` does, is not that.
        live: The run-time input that stands for the number that it held, if there is one.
        counted_at: Where the call added to its whole number.
        library: The one that wrote it last, if any.
    """

    holder: Any
    kind: Literal["entry", "attribute", "items", "call"]
    key: Any
    label: str
    before: Any = MISSING
    is_read: bool = False
    is_used: bool = False
    is_written: bool = False
    live: LiveFloat | None = None
    counted_at: Line | None = None
    library: str = ""

    @property
    def is_counter(self) -> bool:
        return self.live is not None

    @property
    def identity(self) -> tuple[int, str, Any]:
        return (
            id(self.holder),
            self.kind,
            tuple(map(id, self.key)) if self.kind == "call" else self.key,
        )

    def read(self) -> Any:
        if self.kind == "entry":
            return entry(self.holder, self.key)
        try:
            return self.holder(*self.key) if self.kind == "call" else getattr(self.holder, self.key)
        except (AttributeError, LookupError, ValueError):
            return MISSING

    def write(self, value: Any) -> None:
        store(self.holder, self.kind, self.key, value)


def entry(holder: Any, key: Any) -> Any:
    """What a dict, list or tuple holds, whatever a subclass of it would say."""
    if isinstance(holder, dict):
        return dict.get(holder, key, MISSING)
    base = base_of(holder)
    return base.__getitem__(holder, key) if key < base.__len__(holder) else MISSING


def store(holder: Any, kind: str, key: Any, value: Any) -> None:
    """Sets a place, or empties it for `MISSING`, without running a subclass's code."""
    if kind == "attribute":
        base = type if isinstance(holder, type) else type(holder)
        base = object if hasattr(base.__setattr__, "__code__") else base
        if value is not MISSING:
            base.__setattr__(holder, key, value)
        elif Place(holder, "attribute", key, "").read() is not MISSING:
            base.__delattr__(holder, key)
        return
    if isinstance(holder, np.ndarray):
        holder[...] = value
        return
    base: Any = base_of(holder)
    if kind == "items":
        base.clear(holder)
        (base.extend if base in (list, deque) else base.update)(holder, value)
    elif value is MISSING:
        base.pop(holder, key, None)
    else:
        base.__setitem__(holder, key, value)


def base_of(collection: Any) -> Any:
    """The built-in collection that this is one of."""
    for kind in (OrderedDict, *COLLECTIONS):
        if isinstance(collection, kind):
            return kind
    raise TypeError(f"{type(collection).__name__} is no collection.")


def copy_of(collection: Any) -> Any:
    """What the collection holds now, as a plain dict or list."""
    base = base_of(collection)
    return dict(base.items(collection)) if issubclass(base, dict) else [*base.__iter__(collection)]


def items_of(collection: Any) -> list[Any]:
    """Everything that a collection or an array of objects holds, keys too."""
    if isinstance(collection, np.ndarray):
        return [*collection.flat]
    plain = (
        collection if type(collection) in (dict, list, MappingProxyType) else copy_of(collection)
    )
    return plain if type(plain) is list else [*plain, *plain.values()]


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
    """Whether no code could tell two values apart, except by `is`.

    So 1 is not 1.0, 0.0 is not -0.0 and NaN is NaN, inside tuples and objects too.
    """
    if a is b:
        return True
    kind = type(a)
    if kind is not type(b) or kind is LiveFloat:
        return False
    if kind is int or kind is str or kind is bytes:
        return a == b
    if kind is MethodType:
        return a.__func__ is b.__func__ and a.__self__ is b.__self__
    if isinstance(a, tuple | frozenset):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, float | complex | np.inexact):
        return repr(a) == repr(b)
    if not has_equality(a):
        return False
    if author_of(kind) not in WATCHED:  # such as a `Decimal`, whose text shows all that it holds
        return bool(a == b) and repr(a) == repr(b)
    (ours, structure), (theirs, other) = (tree.flatten(object.__getstate__(x)) for x in (a, b))
    return structure == other and all(map(same, ours, theirs)) and bool(a == b)
