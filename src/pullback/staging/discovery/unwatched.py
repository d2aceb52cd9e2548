"""What code that is not watched may read: everything that it is given, and all that leads to."""

import array
import gc
import pickle
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import CodeType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from pullback.core.capture import memory_of
from pullback.core.draws import generator_of
from pullback.core.foreign import is_sparse
from pullback.core.tensor import Tensor
from pullback.staging.discovery.authors import IS_C, WATCHED, Author, author_of, package_of
from pullback.staging.discovery.places import COLLECTIONS, is_atom, items_of
from pullback.staging.discovery.reads import PLAIN, Reads

_DEAD_ENDS = (Tensor, GeneratorType, FrameType, CodeType, np.ufunc, type(np.sum))
_BUFFERS = (array.array, bytearray, memoryview)
_LEAVES = PLAIN | {Tensor}


@dataclass
class Handover:
    """The values that one instruction gives to such code. Adding one makes keys of what it holds.

    Attributes:
        opens_objects: The code may read the attributes of any object, as `attrgetter` does.
            Otherwise it only calls their methods, which are watched.
        runs_functions: It may run the functions that it gets on another thread, unwatched.
        takes_operands: It may be an op of ours. An array that it takes as an operand is no key.
        is_read: It is not merely in doubt. See `Reads.whole`.
        arrays: The arrays from outside among the values, and views of them.
        generators: The random generators from outside.
        modules: The modules from outside, of which our own code may read every attribute.
    """

    reads: Reads
    opens_objects: bool = False
    runs_functions: bool = False
    takes_operands: bool = True
    is_read: bool = True
    arrays: list[np.ndarray] = field(default_factory=list)
    generators: list[Any] = field(default_factory=list)
    modules: list[Any] = field(default_factory=list)

    def add(self, values: Iterable[Any]) -> None:
        pending, seen = [*values], {}
        while pending:
            value = pending.pop()
            if id(value) not in seen and not issubclass(type(value), _DEAD_ENDS):
                seen[id(value)] = value
                parts = [] if is_atom(value) else self._parts(value, self.reads.label(value))
                pending += [] if _LEAVES.issuperset(map(type, parts)) else parts

    def finish(self, operands: Iterable[int]) -> None:
        """Makes keys of the arrays' numbers, but not if their memory is among the `operands`."""
        exempt = set(operands) if self.takes_operands and self.arrays else ()
        for view in self.arrays:
            for known in () if id(memory_of(view)) in exempt else self.reads.sharing(view):
                known.is_read = True

    def _parts(self, value: Any, label: str | None) -> list[Any]:
        """Makes keys of what one object holds, if it is from outside, and returns that."""
        kind, reads = type(value), self.reads
        if issubclass(kind, np.ndarray):
            if id(memory_of(value)) in reads.arrays:
                self.arrays.append(value)
                reads.sharing(value) if self.opens_objects else None  # NumPy may write to it
            return self._reached([*value.flat] if value.dtype == object else [], label)
        if issubclass(kind, COLLECTIONS) and not is_sparse(kind):  # a `dok_array` is an empty dict
            reads.whole(value, self.is_read) if label is not None else None
            is_plain = not (self.opens_objects and author_of(kind) in WATCHED)
            return [*items_of(value), *([] if is_plain else self._attributes(value, label))]
        if kind in weakref.ProxyTypes:
            return [reads.behind(value)]
        if issubclass(kind, weakref.ref):
            return [value() if label is None else self._asked(value, (), label)]
        if issubclass(kind, type | ModuleType | FunctionType):
            if not (self.opens_objects and author_of(value) is Author.USER):
                return []
            named = self._named(value) if self.runs_functions and kind is FunctionType else []
            return named + self._attributes(value, label)
        if not hasattr(kind, "rvs") and (generator := generator_of(value)) is not None:
            self.generators += [] if label is None else [generator]
            return []
        home = Author.UNWATCHED if issubclass(kind, threading.local) else author_of(kind)
        is_module, is_buffer = hasattr(kind, "named_parameters"), issubclass(kind, _BUFFERS)
        if label is not None and (is_buffer or _hides_numbers(kind)):
            self._asked(bytes if is_buffer else pickle.dumps, (value,), label)
            return []
        if home is Author.UNWATCHED or (self.opens_objects and (home in WATCHED or is_module)):
            parts = self._attributes(value, label)
            is_hidden = label is None or not (home in WATCHED or issubclass(kind, threading.local))
            hidden = self._reached(gc.get_referents(value) if is_hidden else [], label)
            for cache in hidden if label is not None and hasattr(kind, "cache_clear") else ():
                if type(cache) is dict:
                    reads.collection(cache).library = package_of(kind)
            return parts + hidden
        self.modules += [value] if is_module and label is not None else []
        return []

    def _attributes(self, value: Any, label: str | None) -> list[Any]:
        """Makes keys of all of an object's attributes, with those of its class."""
        reads, kind, found = self.reads, type(value), []
        is_code = issubclass(kind, type | ModuleType | FunctionType)
        classes = value.__mro__ if issubclass(kind, type) else kind.__mro__
        members = [x for base in classes if author_of(base) in WATCHED for x in vars(base).items()]
        if is_code or issubclass(kind, threading.local):
            members += vars(value).items()
        elif label is not None and (names := reads.namespace(value, label)) is not None:
            reads.whole(names, self.is_read, is_namespace=True)
            if author_of(kind) not in WATCHED:
                reads.collection(names).library = package_of(kind)
            found += names.values()
        for name, member in members:
            if not name.startswith("__"):
                reads.read(place := reads.attribute(value, name))
                found += [x for x in (member, place and place.before) if type(x) is not ModuleType]
        return found

    def _named(self, function: FunctionType) -> list[Any]:
        """Makes keys of the closure variables and the globals that a function names."""
        reads, codes, found = self.reads, [function.__code__], []
        reads.reach(names := function.__globals__, "")
        for code in codes:
            codes += [x for x in code.co_consts if type(x) is CodeType]
            for name in filter(names.__contains__, code.co_names):
                reads.read(reads.entry(names, name))
                found.append(names[name])
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            if id(function) in reads.outside or id(cell) in reads.outside:
                reads.read(reads.note(cell, "attribute", "cell_contents", name))
            found += gc.get_referents(cell)
        return found

    def _asked(self, function: Any, args: tuple[Any, ...], label: str) -> Any:
        self.reads.read(place := self.reads.note(function, "call", args, label))
        return place.before

    def _reached(self, parts: list[Any], label: str | None) -> list[Any]:
        for part in parts if label is not None else ():
            if id(part) not in self.reads.found_at:
                self.reads.reach(part, label or "")
        return parts


def _hides_numbers(kind: type) -> bool:
    """Whether it is another library's array, whose numbers only code that is not watched sees."""
    bases = [
        base for base in kind.__mro__[:-1] if hasattr(base, "__array__") or base.__flags__ & IS_C
    ]
    return hasattr(kind, "__array__") and any(author_of(x) is Author.UNWATCHED for x in bases)
