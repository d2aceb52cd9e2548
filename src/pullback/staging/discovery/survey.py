"""Finds the places that a function can read, and notes what they hold before it runs.

The search starts from the names in the user's bytecode and runs none of that code. It follows
`cfg.scale` exactly. An object that is passed on or stored has *escaped*: from then on any
attribute that the code reads from an unknown value, as in `c.scale`, may be one of its own.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import (
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from pullback.core.errors import Line
from pullback.core.live import Hyperparameters, LiveFloat
from pullback.core.tensor import Tensor
from pullback.staging.discovery import draws
from pullback.staging.discovery.authors import User
from pullback.staging.discovery.callees import Callees
from pullback.staging.discovery.names import ITERATED, TESTED, Step, chains, imports, reads
from pullback.staging.discovery.objects import (
    attributes_of,
    classes_of,
    functions_of,
    is_array_like,
    overloads_of,
    package_of,
    reached_by_calling,
)
from pullback.staging.discovery.places import (
    MISSING,
    Place,
    cell_place,
    is_atom,
    is_container,
    items_of,
)

# A longer collection is compared with a copy as a whole, instead of entry by entry.
MAX_ENTRIES = 256

_LAYOUT = ("shape", "dtype", "ndim", "size", "__len__")
_ARRAY_VIEWS = ("T", "mT", "reshape", "ravel", "transpose", "swapaxes", "squeeze")
_CONVERSIONS = ("bool", "int", "float", "complex", "math")
_OPERATORS = (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor",
    "lshift", "rshift",
)  # fmt: skip
# Without `eq`, `str` and `repr`, which would make a key of every field of every dataclass.
_PROTOCOLS = (
    "call", "getitem", "setitem", "iter", "next", "len", "contains", "getattr", "enter", "exit",
    "bool", "int", "index", "float", "neg", "abs", "lt", "le", "gt", "ge", "complex", "pos",
    "invert", "round", "reversed", "missing", "get", "set",
    *(side + name for name in _OPERATORS for side in ("", "r", "i")),
)  # fmt: skip
_CALLED_UNNAMED = ("forward", "backward", *(f"__{name}__" for name in _PROTOCOLS))
_REFLECTION = (
    "getattr", "hasattr", "vars", "asdict", "astuple", "_asdict", "__dict__", "attrgetter",
    "methodcaller",
)  # fmt: skip
_DICT_VIEWS = (type({}.keys()), type({}.values()), type({}.items()))
_BLIND_WRITES = ("append", "appendleft", "extend", "insert", "clear")


class Survey:
    """The places within reach of one call.

    Attributes:
        user: Tells which code is searched.
        callees: The methods that are searched only if the call runs them.
        places: Each place once, a container's before those of its entries.
        listed: The collections of which every entry counts, each with its label and its items.
        bulk: Those among them that are compared as a whole, by `id`.
        measured: The containers whose length counts, each with its label and that length.
        pinned: Values that were also reached by a way that no place describes, by `id`.
        arrays: The arrays whose numbers the code may use, each with its label.
        inspected: Those among them that NumPy certainly computes on, by `id`.
        consulted: The lists and deques that the code does more with than fill, by `id`.
        generators: The NumPy and Python random generators.
        advances: The lines that call `next` on an iterator from outside.
        makes_numbers: The code may turn what NumPy computed into a Python number.
    """

    def __init__(self, function: Any, args: Sequence[Any], objects: Sequence[Any]) -> None:
        self.places: dict[tuple[int, str, Any], Place] = {}
        self.listed: dict[int, tuple[Any, str, list[Any]]] = {}
        self.measured: dict[int, tuple[Any, str, int]] = {}
        self.bulk: set[int] = set()
        self.pinned: dict[int, Any] = {}
        self.arrays: dict[int, tuple[Any, str]] = {}
        self.inspected: set[int] = set()
        self.consulted: set[int] = set()
        self.generators: list[Any] = []
        self.advances: set[Line] = set()
        self.homes: dict[int, Place | None] = {}
        self.makes_numbers = False
        self._reads: set[str | tuple[int, Any]] = set()  # names, and (list's id, index)
        self._reflects = False  # the code reads attributes that it does not name
        self._newborn: dict[int, Any] = {}
        self.user = User(function)
        self.callees = Callees()
        self._escaped: dict[int, tuple[Any, str]] = {}
        self._loose: dict[str, None] = dict.fromkeys(_CALLED_UNNAMED)
        self._seen: dict[Any, Any] = {}
        self._pending: deque[Callable[[], None]] = deque()
        bound: list[Any] = []
        if type(function) is FunctionType and self.user.wrote(function):
            given = {id(x) for x in objects}
            named = args[: function.__code__.co_argcount]
            bound = [x if id(x) in given else MISSING for x in named]
            self._walk(function, bound)
        else:
            self._later(self._use, function, type(function).__name__)
        for value in objects:
            if not any(value is x for x in bound):
                self._later(self._use, value, type(value).__name__)
        self._drain()

    def watch(self, owner: Any) -> None:
        """Notes every attribute of a module or an optimizer that is about to run."""
        name = type(owner).__name__
        if id(vars(owner)) in self.listed or id(owner) in self._newborn:
            return
        if vars(owner) or self.holds(owner):
            self._use(owner, name)
            self._list(vars(owner), name, attributes=True)
        else:  # the call itself is making it
            self._newborn[id(owner)] = owner
            self._use(type(owner), name)
        self._drain()

    def adopt(self, place: Place, value: Any) -> None:
        """Takes the value for what the place held all along."""
        place.write(value)
        place.before = value
        self.homes.setdefault(id(value), place)
        self._use(value, place.label)
        self._drain()

    def holds(self, value: Any) -> bool:
        """Whether the function can reach this very object other than as an argument."""
        return id(value) in self.pinned or id(value) in self.homes

    def is_read(self, place: Place) -> bool:
        """Whether the code seems to use what the place holds, beyond updating it."""
        name = place.label if type(place.holder) is CellType else place.key
        return (name if type(name) is str else (id(place.holder), name)) in self._reads

    # The work is queued, since chains of objects can be longer than Python's stack.

    def _later(self, task: Callable[..., None], *args: Any) -> None:
        self._pending.append(functools.partial(task, *args))

    def _now(self, task: Callable[[], None]) -> None:
        task()
        self._drain()

    def _drain(self) -> None:
        while self._pending:
            self._pending.popleft()()

    def _is_new(self, *things: Any) -> bool:
        key = tuple(map(id, things))
        return self._seen.setdefault(key, things) is things

    def _note(self, place: Place) -> Any:
        """What the place holds. From now on it is known."""
        known = self.places.setdefault((id(place.holder), place.kind, place.key), place)
        if known is place:
            place.parent = self.homes.setdefault(id(place.holder), None)
            if not is_container(place.holder):
                place.parent = None
            place.before = place.read()
            self.homes.setdefault(id(place.before), place)
        return known.before

    def _is_opaque(self, value: Any) -> bool:
        """Whether the value leads to none of the user's code or state."""
        return isinstance(value, Tensor) or (is_atom(value) and not self.user.wrote(type(value)))

    def _pin(self, value: Any, label: str) -> None:
        if not is_atom(value):
            self.pinned[id(value)] = value
            self.homes.setdefault(id(value), None)
        self._later(self._use, value, label)

    def _walk(self, function: FunctionType, bound: Sequence[Any] = ()) -> None:
        """Follows the names in a function whose first parameters are known to be `bound`."""
        if not self._is_new(function, *bound):
            return
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        if not self.user.wrote(function):
            for name, cell in cells.items():  # a wrapper, such as the one that `grad` returns
                if callable(value := cell_place(cell, name).read()):
                    self._pin(value, name)
            self._pin(overloads_of(function), f"the overloads of {function.__name__}")
            for value in bound:
                self._later(self._use, value, type(value).__name__)
            return
        self._reads |= reads(code)
        known = {name: x for name, x in zip(code.co_varnames, bound) if x is not MISSING}
        for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._pin(value, f"a default of {function.__name__}")
        for part in ("__code__", "__defaults__", "__kwdefaults__"):  # reloading swaps them in place
            if value := getattr(function, part):
                place = Place(function, "attribute", part, f"{function.__name__}.{part}")
                self._note(place)
                if value is not code:
                    self._pin(value, place.label)
        for value in bound[code.co_argcount :]:
            self._later(self._use, value, type(value).__name__)
        for name in imports(code):
            if (module := sys.modules.get(name)) is not None and self.user.wrote(module):
                self._pin(module, name)
        for name, is_global, steps, is_stored in chains(code):
            keys = [name if is_global else None, *(x.key for x in steps if x.is_attribute)]
            is_copy = TESTED in steps or ITERATED in steps
            if not is_copy and any(x in _REFLECTION for x in keys):
                self._reflect()
            if name in _CONVERSIONS or any(step.key in ("item", "tolist") for step in steps):
                self.makes_numbers = True
            if name is not None and is_global:
                value = function.__globals__.get(name, MISSING)
                if name == "super":  # the parent's method gets `self` without naming it
                    for owner in bound[:1]:
                        self._later(self._use, owner, type(owner).__name__)
                if value is MISSING and not is_stored:
                    continue
                if isinstance(value, ModuleType) and not self.user.wrote(value):
                    continue
                value = self._note(Place(function.__globals__, "entry", name, name))
            elif name in cells:
                value = self._note(cell_place(cells[name], name))
            elif name in known:
                value = known[name]
            else:
                for step in steps:
                    if step.is_attribute:
                        self._add_loose(step.key)
                continue
            self._later(self._follow, value, name, steps)

    def _add_loose(self, name: str) -> None:
        if name not in self._loose:
            self._loose[name] = None
            for value, label in self._escaped.values():
                self._later(self._attribute, value, label, name, (), True)

    def _reflect(self) -> None:
        if not self._reflects:
            self._reflects = True
            for escaped in list(self._escaped.values()):
                self._open(*escaped)

    def _open(self, value: Any, label: str) -> None:
        """The code may read any attribute that the object has."""
        members = dict.fromkeys(attributes_of(value) or getattr(type(value), "__slots__", ()))
        for kind in filter(self.user.wrote, classes_of(value)):
            members = {**vars(kind), **members}
        for name, member in members.items():
            if type(name) is not str or name.startswith("__"):
                continue
            task = functools.partial(self._attribute, value, label, name, (), True)
            if functions := self._users_functions(member):
                for function in functions:
                    self.callees.add(function.__code__, functools.partial(self._now, task))
            else:
                self._later(task)

    def _follow(self, value: Any, label: str, steps: Sequence[Step]) -> None:
        if type(value) in (list, deque) and not (steps and steps[0].key in _BLIND_WRITES):
            self.consulted.add(id(value))
        if not steps:
            return self._use(value, label)
        (is_attribute, key), rest = steps[0], steps[1:]
        if steps[0] is TESTED:
            return self.inspected.add(id(value))
        if steps[0] is ITERATED:  # a vector's items are numbers, where a matrix's are views
            is_vector = isinstance(value, np.ndarray) and value.ndim == 1
            return self.inspected.add(id(value)) if is_vector else None
        if type(key) is Line:
            return self.advances.add(key) if isinstance(value, Iterator) else None
        if key == "__len__" and is_container(value):
            self.measured[id(value)] = value, label, len(value)
            return None
        if isinstance(value, np.ndarray):
            if key in _LAYOUT:
                return None
            is_view = key in _ARRAY_VIEWS if is_attribute else value.ndim > len(steps)
            is_view = is_view and TESTED not in rest
            if not is_view or any(s.is_attribute and s.key not in _ARRAY_VIEWS for s in rest):
                self.inspected.add(id(value))
        elif is_attribute and not self._is_opaque(value):
            return self._attribute(value, label, key, rest, False)
        elif not is_attribute and (
            type(value) is dict or (type(value) in (list, tuple) and key in range(len(value)))
        ):
            label = f"{label}[{key!r}]"
            self._reads.add((id(value), key))
            return self._follow(self._note(Place(value, "entry", key, label)), label, rest)
        self._use(value, label)
        is_numbers = isinstance(value, np.ndarray | Tensor) and value.dtype != object
        for step in steps:
            if step.is_attribute and not is_numbers:
                self._add_loose(step.key)
        return None

    def _attribute(
        self, owner: Any, label: str, name: str, rest: Sequence[Step], is_guess: bool
    ) -> None:
        if isinstance(owner, ModuleType) and not self.user.wrote(owner):
            return
        if name == "forward" and isinstance(owner, type) and hasattr(owner, "apply"):
            return  # a `Function`'s runs again on every call, so what it reads is no key
        is_class, dotted = isinstance(owner, type), f"{label}.{name}"
        classes = classes_of(owner)
        inherited = [vars(kind)[name] for kind in classes if name in vars(kind)]
        member = inherited[0] if inherited else MISSING
        own = None if is_class else attributes_of(owner)
        if own is not None and name in own and not isinstance(member, property):
            place = Place(own, "entry", name, dotted)
        elif isinstance(member, MemberDescriptorType) and not is_class:
            place = Place(owner, "attribute", name, dotted)
        elif hasattr(type(member), "__get__"):
            for method in inherited:
                self._method(owner, label, method, is_guess)
            if self._users_functions(member):  # it may be replaced, on the class or the instance
                self._note(Place(classes[0], "attribute", name, f"{classes[0].__name__}.{name}"))
                if own is not None and not isinstance(member, property):
                    self._note(Place(own, "entry", name, dotted))
            if is_container(owner):
                self._use(owner, label)
            for step in rest:
                if step.is_attribute:
                    self._add_loose(step.key)
            return
        elif inherited:
            place = Place(owner, "attribute", name, dotted)
        elif is_guess:
            return
        elif own is not None and not hasattr(type(owner), "__getattr__"):
            place = Place(own, "entry", name, dotted)
        else:
            place = Place(owner, "attribute", name, dotted)
            if not (is_atom(first := place.read()) or first is place.read()):
                return self._use(owner, label)  # it is made anew on each access
        self._follow(self._note(place), dotted, rest)

    def _users_functions(self, member: Any) -> list[FunctionType]:
        return [function for function in functions_of(member) if self.user.wrote(function)]

    def _method(self, owner: Any, label: str, member: Any, is_guess: bool) -> None:
        """Follows a method or a property that `owner` has from its class."""
        bound = [] if isinstance(owner, type) or isinstance(member, staticmethod) else [owner]
        if isinstance(member, classmethod):
            bound = [owner if isinstance(owner, type) else type(owner)]
        functions, overloads = self._users_functions(member), overloads_of(member)
        for function in functions:
            self._later(self._walk, function, bound)
        if self.user.wrote(type(member)):  # a descriptor
            self._pin(member, f"a descriptor of {label}")
        self._pin(overloads, f"the overloads of a method of {label}")
        if overloads or not (functions or is_guess):
            self._later(self._use, owner, label)

    def _use(self, value: Any, label: str) -> None:
        """The code may do anything with this value."""
        if self._is_opaque(value) or type(value) is LiveFloat:
            return
        if id(value) in self._escaped or not self._is_new(value, None, None):
            return
        if draws.is_generator(value):
            self.generators.append(value)
        elif is_array_like(value):
            self.arrays[id(value)] = value, label
            if type(value) is np.ndarray and value.dtype == object:
                self._pin_items(value.flat, label, value.size)
        elif type(value) is FunctionType:
            self._walk(value)
        elif type(value) is MethodType and type(value.__func__) is FunctionType:
            self._method(value.__self__, label, value.__func__, False)
        elif isinstance(value, operator.attrgetter | operator.methodcaller):
            self._reflect()
        elif isinstance(value, _DICT_VIEWS):
            self._pin(value.mapping, label)
        elif isinstance(value, dict | list | tuple | set | frozenset | deque | MappingProxyType):
            self._list(value, label)
        elif callable(value) and (parts := reached_by_calling(value)):
            for part in parts:
                self._pin(part, label)
        else:
            return self._escape(value, label)
        # Whatever else it is, it may have methods and attributes that the user gave it.
        has_attributes = type(value) is FunctionType and vars(value) and self.user.wrote(value)
        if has_attributes or self.user.wrote(type(value)):
            self._escape(value, label)

    def _escape(self, value: Any, label: str) -> None:
        self._escaped[id(value)] = value, label
        for name in (*self._loose, *(["__new__", "__init__"] if isinstance(value, type) else [])):
            self._later(self._attribute, value, label, name, (), True)
        own, lookup = attributes_of(value), getattr(type(value), "__getitem__", None)
        # A library's container, such as a `UserDict` or a sparse matrix, is read by unseen code.
        is_foreign = type(lookup) is FunctionType and not self.user.wrote(lookup)
        if (self._reflects or is_foreign) and package_of(type(value)) != "pullback":
            self._open(value, label)
        if own is not None and hasattr(type(value), "named_parameters"):
            self._list(own, label, attributes=True)
        elif own is not None and package_of(type(value)) == "pullback":
            for part in own.values():  # such as the hook in a hook's handle
                if type(part) in (FunctionType, MethodType, functools.partial):
                    self._pin(part, label)

    def _list(self, holder: Any, label: str, attributes: bool = False) -> None:
        if id(holder) in self.listed:
            return
        self.listed[id(holder)] = holder, label, items_of(holder)
        self.homes.setdefault(id(holder), None)
        if not attributes and (
            len(holder) > MAX_ENTRIES or not isinstance(holder, dict | list | tuple)
        ):
            self.bulk.add(id(holder))
            return self._pin_items(items_of(holder), label, len(holder))
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            self._pin(key, f"a key of {label}")
            if isinstance(holder, Hyperparameters) and type(dict.get(holder, key)) in (
                float,
                tuple,
            ):
                continue  # the host tape reads these
            shown = repr(key) if is_atom(key) else "..."
            place = Place(
                holder, "entry", key, f"{label}.{key}" if attributes else f"{label}[{shown}]"
            )
            self._later(self._use, self._note(place), place.label)

    def _pin_items(self, items: Iterable[Any], label: str, count: int) -> None:
        for item in items:
            if count <= MAX_ENTRIES or callable(item):
                self._pin(item, f"an item of {label}")
            elif not is_atom(item):
                self.pinned[id(item)] = item
