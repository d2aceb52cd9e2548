"""The first half of a launcher: checks that its variant applies, and finds the inputs."""

from __future__ import annotations

import reprlib
import weakref
from collections.abc import Callable, Iterator
from types import CellType
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.capture import memory_of
from pullback.core.interpreter.references import UNSHARED
from pullback.core.ir import Var
from pullback.core.labelled.tensors import LabelledTensor
from pullback.core.live import LiveFloat
from pullback.core.mode import mode
from pullback.core.records import Record, record_of
from pullback.core.tensor import DIALECTS, Tensor, filled_grad, is_variable
from pullback.core.views import View
from pullback.staging.discovery.places import (
    MISSING,
    Place,
    base_of,
    copy_of,
    has_equality,
    is_atom,
    is_container,
    items_of,
)
from pullback.staging.discovery.reads import Collection
from pullback.staging.discovery.recording import Recording
from pullback.staging.handles import root
from pullback.staging.launch.source import Source, as_tuple
from pullback.staging.mutex import Mutex


class Guards:
    """Writes the checks for one recording.

    A tensor or array is *fixed* if it must be the same object on every call, and *movable* if
    any other of its shape and dtype will do in its position or place. Parameters and other state
    start as fixed, which is quicker to check, and become movable once one has been replaced.

    Attributes:
        values: The variable that holds the array of each tensor, by `id`.
        inputs: The variable for each array argument's `Var`.
        floats: The variable for each step of the host tape.
        containers: The variable for each list and dict among the arguments.
        tensors: Every tensor that the call can see, with its label.
    """

    def __init__(
        self,
        source: Source,
        call: Recording,
        in_place: set[Tensor],
        forget: Callable[..., None],
        mutex: Mutex,
        expects_replacements: bool,
    ) -> None:
        self._source, self._call, self._in_place, self._forget = source, call, in_place, forget
        self._reads, self._mutex = call.reads, mutex
        self._expects_replacements = expects_replacements
        self.values: dict[int, str] = {}
        self.inputs: dict[Var, str] = {}
        self.floats: dict[int, str] = {}
        self.tensors: dict[Tensor, str] = {}
        self.containers: list[str] = []
        self._movable: list[Tensor] = []
        self._written = set(call.written)
        self._differentiates = bool(call.grads) or any(x.derivative for x in call.graph.equations)
        self._replaced = {id(x) for at, _ in call.rebound for x in _leaves(at.before)}
        self._operands = {id(x): x for x in call.closed.values() if isinstance(x, np.ndarray)}
        self._viewed = {
            id(memory_of(x)) for i, x in self._operands.items() if i not in call.reads.outside
        }

    def write(self) -> None:
        source, call = self._source, self._call
        source.miss_if(f"mode.grad is not {source.name(mode.grad)}", "grad mode changed", True)
        sharing = f"mode.sharing is not {source.name(mode.sharing)}"
        source.miss_if(sharing, "it entered or left a data-parallel step", True)
        casting = f"mode.casting is not {source.name(mode.casting)}"
        source.miss_if(casting, "it entered or left autocast", True)
        inside = "is not" if mode.scope is None else "is"
        source.miss_if(
            f"mode.scope {inside} None", "it was called inside or outside a transform", True
        )
        self._arguments()
        sized = {id(x.holder) for x in call.effects.collections if x.is_whole}
        for place in call.effects.keys:
            # A dict of the same length with all its old keys has no new one.
            if (
                place.before is not MISSING
                or place.kind != "entry"
                or id(place.holder) not in sized
            ):
                self._place(place)
        for saved in call.effects.collections:
            self._collection(saved)
        self._arrays()
        self._tensors()

    def _arguments(self) -> None:
        source = self._source
        assert self._call.structure is not None
        positional, keywords = self._call.structure[2]
        assert positional is not None and keywords is not None
        leaves = enumerate(self._call.leaves)
        source.miss_if(f"len(args) != {len(positional[2])}", "the number of arguments changed")
        for i, part in enumerate(positional[2]):
            self._tree(f"args[{i}]", part, f"argument {i}", leaves)
        differ = f"tuple(kwargs) != {source.constant(keywords[1])}" if keywords[1] else "kwargs"
        source.miss_if(differ, "the keyword arguments changed")
        for key, part in zip(keywords[1] or (), keywords[2]):
            self._tree(f"kwargs[{source.constant(key)}]", part, f"argument {key}", leaves)

    def _tree(
        self,
        found: str,
        structure: tree.Structure,
        label: str,
        leaves: Iterator[tuple[int, Any]],
        is_listed: bool = True,
    ) -> None:
        source = self._source
        name = source.local(found)
        if structure is None:
            return self._argument(name, *next(leaves), label)
        kind, keys, parts = structure
        if type(kind) is Record:
            differs = f"{source.name(record_of)}({name}) != {source.constant(kind)}"
            source.miss_if(differs, f"the class or a setting of {label} changed")
            for field, part in zip(kind.names, parts):
                held = f"getattr({name}, {source.constant(field)})"
                self._tree(held, part, f"{label}.{field}", leaves, is_listed=False)
            return None
        if is_listed and (kind is list or keys is not None):
            self.containers.append(name)
        differs = f"type({name}) is not {source.name(kind)}"
        if keys is not None:
            differs += f" or not same(tuple({name}), {source.constant(keys)})"
        elif kind is not type(None):
            differs += f" or len({name}) != {len(parts)}"
        source.miss_if(differs, f"the structure of {label} changed")
        for key, part in zip(range(len(parts)) if keys is None else keys, parts):
            held = f"{name}[{source.constant(key)}]"
            self._tree(held, part, f"{label}[{key!r}]", leaves, is_listed)

    def _argument(self, name: str, position: int, value: Any, label: str) -> None:
        source, declared = self._source, self._call.inputs.get(position)
        if declared is not None:
            self._has_type(name, value, label)
            if isinstance(declared, Var):
                if type(value) is not np.ndarray or not value.dtype.isnative:
                    name = source.local(f"plain_array({name})")
                self._has_layout(name, declared, label)
                self.inputs[declared] = name
            else:
                self.floats[declared.index] = name
        elif isinstance(value, Tensor):
            is_movable = id(value) in self._call.stand_ins or self._can_move(value)
            self._tensor(name, value, label, is_movable)
        elif has_equality(value):
            self._equals(name, value, label)
        else:
            try:
                wanted = source.constant(weakref.ref(value, self._forget)) + "()"
            except TypeError:
                wanted = source.constant(value)
            source.miss_if(f"{name} is not {wanted}", f"{label} is another object", position == 0)
            source.bind(value, name)

    def _has_type(self, name: str, value: Any, label: str) -> None:
        kind = type(value)
        reason = f"the type of {label} changed (it was {kind.__name__})"
        self._source.miss_if(f"type({name}) is not {self._source.name(kind)}", reason)

    def _has_layout(self, name: str, like: Any, label: str, also: str = "") -> None:
        source = self._source
        shape, dtype = source.constant(like.shape), source.name(like.dtype)
        source.miss_if(
            f"{also}{name}.shape != {shape} or {name}.dtype != {dtype}",
            f"the shape or dtype of {label} changed (it was {like.dtype} {like.shape})",
        )

    def _equals(self, found: str, value: Any, label: str) -> None:
        wanted = self._source.name(value)
        differs = f"{found} is not {wanted}"
        if has_equality(value) and not (value is None or value is MISSING or type(value) is bool):
            differs += f" and not same({found}, {wanted})"
        was = f" (it was {reprlib.repr(value)})" if is_atom(value) and value is not MISSING else ""
        self._source.miss_if(differs, f"{label} changed{was}")

    def _place(self, place: Place) -> None:
        source, value, label = self._source, place.before, place.label
        found = self._expression(place)
        is_first = self._reads.found_at.get(id(value)) is place and not source.knows(value)
        if isinstance(value, Tensor):
            self._tensor(found, value, label, self._can_move(value))
        elif is_first and is_container(value) and not is_atom(value) and self._is_free(value):
            source.bind(value, name := source.local(found))
            self._has_type(name, value, label)
        elif type(value) is np.ndarray and not source.knows(value) and self._is_free(value):
            source.bind(value, name := source.local(found))
            self._has_layout(name, value, label, f"type({name}) is not ndarray or ")
        else:
            self._equals(source.local(found) if place.kind == "call" else found, value, label)

    def _expression(self, place: Place) -> str:
        """What the place holds now. It may raise if the place was full and no longer is."""
        source, is_empty = self._source, place.before is MISSING
        if is_empty and (place.kind == "call" or type(place.holder) is CellType):
            arguments = (
                as_tuple(map(source.name, place.key)) if place.kind == "call" else "'cell_contents'"
            )
            return f"Place({source.name(place.holder)}, {place.kind!r}, {arguments}, '').read()"
        holder = source.name(place.holder)
        if place.kind == "call":
            return f"{holder}{as_tuple(map(source.name, place.key))}"
        if type(place.holder) is CellType:
            return f"{holder}.cell_contents"
        key = source.name(place.key)
        if place.kind == "attribute" and place.key in ("__code__", "__defaults__", "__dict__"):
            return f"{holder}.{place.key}"
        if place.kind == "attribute":
            return f"getattr({holder}, {key}, MISSING)"
        if type(place.holder) in (dict, list, tuple) and not is_empty:
            return f"{holder}[{key}]"
        is_dict = isinstance(place.holder, dict)
        return f"dict_get({holder}, {key}, MISSING)" if is_dict else f"entry({holder}, {key})"

    def _is_free(self, value: Any) -> bool:
        """Whether the call reached the value only through places, so another may replace it."""
        if isinstance(value, np.ndarray) and id(memory_of(value)) in self._viewed:
            return False
        return id(value) not in self._reads.fixed

    def _can_move(self, tensor: Tensor) -> bool:
        if isinstance(tensor, View) or not self._is_free(tensor):
            return False
        if self._expects_replacements:
            return True
        return id(tensor) in self._replaced or not (is_variable(tensor) or tensor in self._written)

    def _tensor(self, found: str, tensor: Tensor, label: str, is_movable: bool) -> None:
        source = self._source
        self.tensors.setdefault(tensor, label)
        if source.knows(tensor) or not is_movable:
            miss = source.miss(f"{label} is another tensor", is_replacement=True)
            source.line(f"if {found} is not {source.name(tensor)}: {miss}")
            return
        source.bind(tensor, name := source.local(found))
        self._has_type(name, tensor, label)
        self._movable.append(tensor)

    def _collection(self, saved: Collection) -> None:
        source, holder, label = self._source, saved.holder, saved.label
        name = source.name(holder)
        if saved.is_whole and not saved.has_places:
            items = source.constant([*items_of(holder)])
            source.miss_if(f"not has_items({name}, {items})", f"the items of {label} changed")
        elif saved.is_whole and isinstance(holder, dict) and len(holder) > 1:
            keys = source.constant([*copy_of(holder)])
            iterate = base_of(holder).__iter__
            now = name if type(holder).__iter__ is iterate else f"{source.name(iterate)}({name})"
            if all(type(key) is str for key in copy_of(holder)):
                differs = f"[*{now}] != {keys}"
            else:  # a tensor's `==` gives no answer, and 1 equals 1.0
                differs = f"(len({name}) != {len(holder)} or not all(map(is_, {now}, {keys})))"
                differs += f" and not has_items([*{now}], {keys})"
            source.miss_if(differs, f"the keys of {label} or their order changed")
        else:
            source.miss_if(f"len({name}) != {len(holder)}", f"the entries of {label} changed")

    def _arrays(self) -> None:
        """An array is an input if ops alone read it. If NumPy may have, its numbers are a key."""
        source = self._source
        for array in self._operands.values():
            if not source.knows(array) or not self._is_free(array):
                self._has_layout(source.name(array), array, "an array that it uses")
        for array in self._call.effects.arrays:
            value = np.asarray(array.value)
            test, contents = (
                ("has_items", items_of(value))
                if value.dtype == object
                else ("has_contents", value.tobytes())
            )
            source.miss_if(
                f"not {test}({source.name(array.value)}, {source.constant(contents)})",
                f"the numbers in {array.label} changed, and NumPy may have computed on them; "
                "pass it as an argument",
            )

    def _tensors(self) -> None:
        source, call = self._source, self._call
        for owner, grad in call.grads_read.items():
            label = f"the .grad of {self.tensors.setdefault(owner, 'a tensor')}"
            found = f"{source.name(filled_grad)}({source.name(owner)})"
            if grad is None:
                source.miss_if(f"{found} is not None", f"{label} is no longer None", True)
            else:
                self._tensor(found, grad, label, not isinstance(grad, View))
        used = [x for x in (*call.closed.values(), *self._written) if isinstance(x, Tensor)]
        for tensor in used:
            self.tensors.setdefault(tensor, "a tensor that it uses")
        for tensor, label in self.tensors.items():
            if type(root(tensor)._value) is not Var:
                self._value(tensor, label)
        self._apart(set(used))

    def _value(self, tensor: Tensor, label: str) -> None:
        source, name = self._source, self._source.name(tensor)
        value = self.values[id(tensor)] = source.local(f"{name}._value")
        # While another thread captures, the value may be a `Var`.
        captured = f"type({value}) is not ndarray or "
        if tensor in self._in_place:
            checked = source.memory()
            with source.block(
                f"if {value} is not {checked}() or getrefcount({name}._value) != {UNSHARED}"
            ):
                self._has_layout(value, tensor, label, captured)
                if type(tensor) in DIALECTS:  # it may have begun to share a NumPy array
                    self._has_type(name, tensor, label)
                # Whoever takes hold of the array after the count must find it claimed.
                claim = f"{checked} = claim({value}, {source.name(self._mutex)})"
                source.line(claim)
                with source.block(
                    f"if getrefcount({name}._value) != {UNSHARED} or not is_writable({value})"
                ):
                    source.line(f"{value} = array({value}, order='C')")
                    source.line(claim)
                    source.line(f"{name}._value = {value}")
        else:
            self._has_layout(value, tensor, label, captured)
        if type(tensor) is LabelledTensor:
            differs = f"not {source.constant(tensor._labels.is_same)}({name}._labels)"
            source.miss_if(differs, f"the labels of {label} changed")
        if tensor._node is None:
            differs = f"{name}._node is not None"
        elif tensor.is_leaf:
            differs = f"{name}._node is not {source.name(tensor._node)} and not is_variable({name})"
        else:
            differs = f"{name}._node is None or {name}._node.is_leaf"
        source.miss_if(differs, f"whether {label} requires a gradient or has history changed")
        if type(tensor) in DIALECTS and is_variable(tensor) and self._differentiates:
            hooks = source.constant(tensor._node and tensor._node.hooks)
            source.miss_if(f"{name}._node.hooks != {hooks}", f"the hooks of {label} changed")

    def _apart(self, used: set[Tensor]) -> None:
        """Two tensors that were distinct must still be, if one is written or differentiated."""
        source, is_sensitive = self._source, self._call.is_sensitive()
        movable = [x for x in self._movable if x in used]
        fixed = frozenset(used.difference(movable))
        sensitive = [x for x in movable if is_sensitive(x)]
        others = [x for x in movable if not is_sensitive(x)]
        reason = "two of its tensors have become one"
        if sensitive:
            groups = [as_tuple(map(source.name, group)) for group in (sensitive, others)]
            source.miss_if(f"not are_apart({', '.join(groups)}, {source.constant(fixed)})", reason)
        if others and (fixed := frozenset(filter(is_sensitive, fixed))):
            for tensor in others:
                base = source.name(tensor) + ("._view.base" if isinstance(tensor, View) else "")
                source.miss_if(f"{base} in {source.name(fixed)}", reason)

    def write_host_steps(self) -> None:
        """Repeats the Python arithmetic on numbers. Its effects go on the list `undos`."""
        source = self._source

        def operand(x: Any) -> str:
            if type(x) is tuple and any(type(part) is LiveFloat for part in x):
                return as_tuple(map(operand, x))
            return self.floats[x.index] if type(x) is LiveFloat else source.name(x)

        for index, (kind, function, args, result, _) in enumerate(self._call.host_tape.steps):
            if function is None or kind == "shown":
                continue
            operands = ["undos"] * (kind == "effect") + [*map(operand, args)]
            name = self.floats[index] = source.local(source.name(function) + as_tuple(operands))
            if kind == "value":
                self._has_type(name, result, "a hyperparameter or a counter")
            elif kind != "effect":
                self._equals(name, result, f"what Python made of a number with {_named(function)}")


def _named(function: Any) -> str:
    return f"`{getattr(function, '__name__', 'a function')}`"


def _leaves(value: Any) -> list[Any]:
    return tree.flatten(value)[0]
