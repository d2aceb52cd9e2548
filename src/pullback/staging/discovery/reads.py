"""The record of what one call read from outside itself, and of what that held before.

An object is *outside* if the call got it from something outside: an argument, a module, a class,
or a closure that it did not make. Each place in such an object is noted when it is first touched.
"""

from __future__ import annotations

import functools
import gc
import threading
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from pullback.core.capture import memory_of
from pullback.core.errors import Line
from pullback.core.live import Hyperparameters, LiveFloat
from pullback.core.tensor import Tensor
from pullback.staging.discovery.authors import WATCHED, Author, author_of
from pullback.staging.discovery.places import (
    MISSING,
    Place,
    copy_of,
    entry,
    is_atom,
    is_container,
    items_of,
    same,
)

# A longer collection is compared with a copy as a whole, instead of entry by entry.
MAX_ENTRIES = 256

# Values that lead to no other.
PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range, LiveFloat})


@dataclass(eq=False)
class Collection:
    """A collection from outside that the call may write to, or reads more than one entry of."""

    holder: Any
    label: str
    before: Any  # a copy
    is_whole: bool = False  # all its entries are keys
    has_places: bool = True  # and each has a place of its own
    is_read: bool = False  # the call may depend on which entries it has
    was_walked: bool = False  # and on what each holds
    library: str = ""  # the one that looks after it, if any


@dataclass(eq=False)
class Array:
    """An array from outside."""

    value: np.ndarray
    label: str
    before: np.ndarray | None = None  # its numbers, once NumPy may read or write them
    is_read: bool = False  # by something other than an op, so they are a key
    is_written: bool = False
    counts_at: Line | None = None  # where the call adds to it, as with `+=`


class Reads:
    """What one call has touched so far. Objects are listed by `id`.

    Attributes:
        places: Each place, a container's before those of its entries.
        outside: The objects from outside, each with its label.
        found_at: The place where each was first found. Another tensor, array or plain container
            may stand there on a later call.
        fixed: Those for which none may, since they were also reached in some other way.
        arrays: The arrays among them, by the array that owns their memory.
    """

    def __init__(self) -> None:
        self.places: dict[tuple[int, str, Any], Place] = {}
        self.outside: dict[int, tuple[Any, str]] = {}
        self.found_at: dict[int, Place] = {}
        self.fixed: set[int] = set()
        self.collections: dict[int, Collection] = {}
        self.arrays: dict[int, list[Array]] = {}

    def label(self, value: Any) -> str | None:
        """What the user calls the value; None unless it is from outside."""
        if (known := self.outside.get(id(value))) is not None:
            return known[1]
        return (
            getattr(value, "__name__", "") if issubclass(type(value), type | ModuleType) else None
        )

    def reach(self, value: Any, label: str, place: Place | None = None) -> None:
        """Notes that a value is from outside. Unless it was found in a place, it is fixed."""
        if type(value) in PLAIN:
            return
        if place is None:
            self.fixed.add(id(value))
        if id(value) in self.outside:
            return
        self.outside[id(value)] = value, label
        if place is not None:
            self.found_at[id(value)] = place
        if issubclass(type(value), np.ndarray):
            self.arrays.setdefault(id(memory_of(value)), []).append(Array(value, label))
        for part in _passed_on(value):
            self.reach(part, label)

    def behind(self, proxy: Any) -> Any:
        """What a weak proxy stands for."""
        value = proxy.__init__.__self__
        if (label := self.label(proxy)) is not None:
            self.reach(value, label)
        return value

    def note(self, holder: Any, kind: Any, key: Any, label: str) -> Place:
        """The place. If it is new, what it holds is now known to be from outside."""
        new = Place(holder, kind, key, label)
        if (place := self.places.setdefault(new.identity, new)) is new:
            saved = self.collections.get(id(holder)) if kind == "entry" else None
            place.before = place.read() if saved is None else entry(saved.before, key)
            self.reach(place.before, label, None if kind == "call" else place)
            self.fixed.add(id(key))
        return place

    def read(self, place: Place | None) -> None:
        if place is not None:
            place.is_used = True
            place.is_read |= not (place.is_written or place.is_counter)

    def entry(self, holder: Any, key: Any, is_attribute: bool = False) -> Place | None:
        """The place of one entry of a dict, list or tuple from outside."""
        if (place := self.places.get((id(holder), "entry", key))) is not None:
            return place
        if isinstance(holder, Hyperparameters) and type(dict.get(holder, key)) in (float, tuple):
            return None  # the host tape reads these
        label = self.label(holder)
        shown = f".{key}" if is_attribute else f"[{key!r}]" if is_atom(key) else "[...]"
        return self.note(holder, "entry", key, label + shown if label else str(key))

    def collection(self, holder: Any) -> Collection:
        """The collection's record, with a copy from before any write."""
        if id(holder) not in self.collections:
            label = self.label(holder) or "the globals"
            self.collections[id(holder)] = Collection(holder, label, copy_of(holder))
        return self.collections[id(holder)]

    def whole(self, holder: Any, is_read: bool = True, is_namespace: bool = False) -> None:
        """Makes a key of every entry of a collection from outside.

        Unless it `is_read`, it is only in doubt: what the call changes there is then no key.
        """
        saved = self.collection(holder)
        if saved.is_whole and saved.was_walked >= is_read:
            return
        is_short = is_namespace or len(saved.before) <= MAX_ENTRIES
        saved.has_places = is_short and isinstance(holder, dict | list | tuple)
        saved.is_whole, saved.is_read, saved.was_walked = True, saved.is_read or is_read, is_read
        is_dict = type(saved.before) is dict
        unplaced = (
            items_of(saved.before) if not saved.has_places else saved.before if is_dict else ()
        )
        for item in () if PLAIN.issuperset(map(type, unplaced)) else unplaced:
            self.reach(item, f"an item of {saved.label}")
        if saved.has_places:
            for key in saved.before if is_dict else range(len(saved.before)):
                place = self.entry(holder, key, is_namespace)
                self.read(place if is_read else None)

    def namespace(self, owner: Any, label: str) -> dict[str, Any] | None:
        """The dict that holds the attributes of an object from outside."""
        if issubclass(type(owner), type):
            names = gc.get_referents(vars(owner))[0]
        elif type(owner).__dictoffset__ and class_member(type(owner), "__dict__") is not MISSING:
            names = object.__getattribute__(owner, "__dict__")
        else:
            return None
        if id(names) not in self.outside:
            self.reach(names, label)
            if author_of(type(owner)) is Author.USER and not isinstance(owner, type):
                self.read(self.note(owner, "attribute", "__dict__", f"{label}.__dict__"))
        return names

    def attribute(self, owner: Any, name: str) -> Place | None:
        """The place that holds `owner.name`. Those on the way there count as read."""
        kind, label = type(owner), self.label(owner)
        if name == "__dict__" and label is not None and self.namespace(owner, label) is not None:
            return None
        member = class_member(kind, name)
        if member is not MISSING or not (
            label is None or name in (self.namespace(owner, label) or ())
        ):
            self.read(self.member(kind, name))
        if issubclass(kind, type):
            return self.member(owner, name)
        if label is None:
            return None
        self.class_of(owner)
        is_computed = hasattr(type(member), "__set__")
        is_slot = (
            is_computed and type(member) is not property and author_of(type(member)) not in WATCHED
        )
        if is_slot or issubclass(kind, threading.local):
            probe = Place(owner, "attribute", name, label)
            is_stored = same(probe.read(), probe.read())  # and not computed anew
            return self.note(owner, "attribute", name, f"{label}.{name}") if is_stored else None
        if is_computed or (names := self.namespace(owner, label)) is None:
            return None
        value, is_module = names.get(name, member), issubclass(kind, ModuleType)
        is_code = callable(value) or issubclass(type(value), ModuleType)
        is_code |= is_module and name not in names and "__getattr__" in names  # a lazy import
        is_inherited = is_module or name not in names
        if is_code and is_inherited and author_of(owner if is_module else kind) is not Author.USER:
            return self.reach(value, f"{label}.{name}")  # `np.sum` stays what it is
        return self.entry(names, name, is_attribute=True)

    def class_of(self, owner: Any) -> None:
        """Makes a key of an object's class, which can be reassigned."""
        if (
            id(owner) in self.outside
            and author_of(type(owner)) is Author.USER
            and not is_container(owner)
        ):
            self.read(self.note(type, "call", (owner,), f"the class of {self.label(owner)}"))

    def member(self, kind: type, name: str) -> Place | None:
        """The place of what a class has or inherits under this name."""
        member, label = class_member(kind, name), f"{kind.__name__}.{name}"
        is_code = member is MISSING or hasattr(type(member), "__get__")
        authors = {author_of(base) for base in kind.__mro__}
        if Author.USER not in authors and (is_code or authors.isdisjoint(WATCHED)):
            return self.reach(member, label)
        is_plain = not hasattr(type(member), "__get__") or type(member) in (FunctionType, property)
        metaclass = type(kind)
        if is_plain and all(class_member(metaclass, x) is MISSING for x in (name, "__getattr__")):
            return self.note(kind, "attribute", name, label)
        return self.note(class_member, "call", (kind, name), label)

    def sharing(self, view: np.ndarray) -> list[Array]:
        """The arrays from outside that share this one's memory, with their numbers saved."""
        arrays = self.arrays.get(id(memory_of(view)), [])
        for known in arrays:
            if known.before is None:
                known.before = np.array(known.value)
            if known.value is not view:
                self.fixed.add(id(known.value))
        return arrays


def class_member(kind: type, name: str) -> Any:
    """What the class has or inherits under this name, without running a descriptor."""
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def _passed_on(value: Any) -> list[Any]:
    """What calling the value hands to other code, with no instruction that could be watched."""
    kind = type(value)
    if kind is FunctionType and author_of(value) in WATCHED:
        return [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    if kind is FunctionType:  # a wrapper, such as the one that `grad` returns
        return [x for cell in value.__closure__ or () for x in gc.get_referents(cell)]
    if kind is functools.partial:
        return [value.func, *value.args, value.keywords, *value.keywords.values()]
    if kind in (MethodType, BuiltinFunctionType, MethodWrapperType, staticmethod, classmethod):
        return gc.get_referents(value)
    if callable(value) and not issubclass(kind, type) and hasattr(kind, "__self__"):
        return [getattr(value, "__self__", None)]
    if not issubclass(kind, Tensor) and author_of(kind) is Author.PULLBACK:
        parts = getattr(value, "__dict__", {}).values()
        return [x for x in parts if callable(x) and not hasattr(type(x), "named_parameters")]
    return []
