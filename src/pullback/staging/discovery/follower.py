"""What each instruction of a watched frame reads and writes.

An instruction that reads one variable, attribute or entry makes a key of just that. Any other
instruction, and any call of code that is not watched, may read all that it is given.
"""

from __future__ import annotations

import io
import weakref
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pullback.core import tree
from pullback.core.capture import memory_of
from pullback.core.draws import Draws
from pullback.core.errors import CaptureError
from pullback.core.foreign import is_sparse
from pullback.core.interpreter import frames
from pullback.core.interpreter.frames import Instruction
from pullback.core.tensor import Tensor
from pullback.staging.discovery import calls
from pullback.staging.discovery.authors import WATCHED, Author, author_of, is_watched
from pullback.staging.discovery.instructions import Steps
from pullback.staging.discovery.places import COLLECTIONS, MISSING, Place, is_atom
from pullback.staging.discovery.reads import PLAIN, Array, class_member
from pullback.staging.discovery.unwatched import Handover

if TYPE_CHECKING:
    from pullback.staging.discovery.watcher import Watcher

_LEAVES = PLAIN | {Tensor}
_NUMBERS = (int, float)
_JOINED = (*COLLECTIONS, int)  # operands of a `+`, `*` or `|` that only moves items
_SETTERS = ("__setitem__", "__setattr__", "__set__", "update", "set", "setdefault")
_LAYOUT = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "T", "mT", "real", "imag")


class Follower:
    """Gets the events of one frame. Its methods run just before the instruction of their name."""

    def __init__(self, watcher: Watcher, frame: FrameType, steps: Steps, library: str) -> None:
        self.watcher, self.reads, self.frame = watcher, watcher.reads, frame
        self.steps, self.is_users = steps, not library
        # What a library stores is its own cache, unless the user's assignment tells it to.
        caller = watcher.running[-1] if watcher.running else None
        is_told = caller is not None and not caller.library and frame.f_code.co_name in _SETTERS
        self.library = "" if is_told else library
        self.handover: Handover | None = None  # of the instruction that is running
        self.after: list[Callable[[bool], None]] = []  # told whether it ended without an error
        self.is_muted = False  # it only writes text for people
        self.op: Any = None
        self.is_update = False  # it reads the left side of a `+=` or its like
        self._updating: Place | Array | None = None
        self._has_begun = False

    def __call__(self, frame: FrameType, event: str, arg: Any) -> None:
        watcher = self.watcher
        if not watcher.running or watcher.running[-1] is not self:
            return  # a generator that has outlived the call
        try:
            if not self._has_begun:
                self._begin()
            while self.after:
                self.handover, self.is_muted = None, False
                self.after.pop()(event == "opcode")
            if event == "return":
                self._end(arg)
            elif event == "opcode" and (step := self.steps.get(frame.f_lasti)) is not None:
                method, self.op, self.is_update = step
                getattr(self, method)(self.op)
        except CaptureError as error:
            watcher.refusal = error
            raise
        except Exception as error:
            where = watcher.line() if watcher.running else "it"
            watcher.failure = f"watching {where} met {error!r}"
        if watcher.interruption is not None:
            watcher.interruption()

    def _begin(self) -> None:
        """Notes the function itself, and how it was found if no instruction looked it up."""
        self._has_begun, reads, code = True, self.reads, self.frame.f_code
        function = frames.function_of(self.frame)
        reads.reach(self.frame.f_globals, "")
        if type(function) is not FunctionType or not code.co_flags & 1:
            return
        if code in self.watcher.made and id(function) not in reads.outside:
            return
        reads.reach(function, function.__name__)
        for cell in function.__closure__ or ():
            reads.reach(cell, "")
        for part in ("__code__", "__defaults__", "__kwdefaults__") if self.is_users else ():
            if value := getattr(function, part):  # reloading a module swaps them in place
                reads.reach(value, label := f"{function.__name__}.{part}")
                reads.read(reads.note(function, "attribute", part, label))
                if type(value) is dict:
                    reads.whole(value)
        if code.co_argcount and code.co_varnames[0] not in code.co_cellvars:
            kind = type(owner := frames.values(self.frame, 0, 1)[0])
            for base in kind.__mro__ if self.is_users and kind not in _LEAVES else ():
                for name in [x for x, member in vars(base).items() if member is function]:
                    reads.read(reads.member(kind, name))
                    reads.class_of(owner)

    def _end(self, result: Any) -> None:
        running = self.watcher.running
        running.pop()
        self._settle_update(None, None)
        del self.frame  # which holds this follower
        if running and (handover := running[-1].handover) is not None:
            handover.add([result])

    def operands(self, count: int | None = None) -> list[Any]:
        """The top of the stack: by default, what the instruction replaces with its result."""
        op = self.op
        start = op.depth - (max(1 - op.growth, 1) if count is None else count)
        found = [x for x in frames.values(self.frame, start, op.depth) if x is not frames.NULL]
        return [self.reads.behind(x) if type(x) in weakref.ProxyTypes else x for x in found]

    def result(self) -> Any:
        """What the instruction has left on the stack."""
        top = self.op.depth + self.op.growth
        return frames.values(self.frame, top - 1, top)[0]

    # One place

    def load(self, place: Place | None) -> None:
        if place is None:
            return
        is_number = type(place.before) in _NUMBERS and not place.is_written
        is_first = is_number and not (place.is_used or place.is_counter)
        if is_first and place.identity in self.watcher.counters:
            self._make_counter(place)
        if is_number and self.is_update and self._updating is None:
            self._updating = place
        else:
            self.reads.read(place)

    def _make_counter(self, place: Place) -> None:
        """Puts a run-time input in the place of a number that has changed on every call."""
        if place.kind == "entry" and isinstance(place.holder, list):
            self.reads.collection(place.holder)
        self.reads.fixed.add(id(place.holder))
        place.write(live := self.watcher.host_tape.counter(place.read))
        place.live = live

    def store(self, place: Place | None, value: Any) -> None:
        is_count = self._settle_update(place, value)
        if place is not None:
            place.is_written |= not is_count
            place.counted_at = self.watcher.line() if is_count else None
            place.library = self.library
            if place.library:  # it will be there on later calls, and the user may change it
                self.reads.reach(value, place.label)

    def _settle_update(self, target: Any, value: Any) -> bool:
        """Whether this store ends a `+=` on a count. If not, the number was really read."""
        updating, self._updating = self._updating, None
        if updating is not None and updating is target and type(value) is int:
            return True
        if isinstance(updating, Array):
            updating.is_read = True
        else:
            self.reads.read(updating)
        return False

    def global_variable(self, op: Instruction) -> None:
        frame, reads = self.frame, self.reads
        is_local = not op.name.endswith("_GLOBAL") and frame.f_locals is not frame.f_globals
        if is_local and reads.label(names := frame.f_locals) is not None and type(names) is dict:
            reads.whole(names)
        if is_local and not op.name.startswith("LOAD"):
            return
        value = frame.f_globals.get(op.argument, MISSING)
        if not op.name.startswith("LOAD"):
            self.store(reads.entry(frame.f_globals, op.argument), self._stored(op))
        elif value is MISSING and op.argument in frame.f_builtins:
            return
        elif not self.is_users and (callable(value) or type(value) is ModuleType):
            reads.reach(value, op.argument)
        else:
            self.load(reads.entry(frame.f_globals, op.argument))

    def closure_variable(self, op: Instruction) -> None:
        (cell,), place = frames.values(self.frame, op.number, op.number + 1), None
        if id(cell) in self.reads.outside:
            place = self.reads.note(cell, "attribute", "cell_contents", op.argument)
        self.load(place) if op.name.startswith("LOAD") else self.store(place, self._stored(op))

    def _stored(self, op: Instruction) -> Any:
        return self.operands(-op.growth)[0] if op.name.startswith("STORE") else MISSING

    def attribute(self, op: Instruction) -> None:
        (owner,) = self.operands(1)
        if not op.name.startswith(("STORE", "DELETE")):
            self.load_attribute(owner, op.argument, op.name == "LOAD_SUPER_ATTR")
        else:
            self.store_attribute(owner, op.argument, self._stored(op))

    def load_attribute(self, owner: Any, name: str, of_parent: bool = False) -> None:
        kind, reads = type(owner), self.reads
        is_tensors_own = issubclass(kind, Tensor) and name not in getattr(owner, "__dict__", ())
        if kind in _LEAVES or is_tensors_own:
            return
        if kind is super or of_parent:
            start = kind if of_parent else owner.__self_class__
            for base in (owner if issubclass(start, type) else start).__mro__[1:]:
                reads.read(reads.member(base, name))
        elif issubclass(kind, np.ndarray) and author_of(kind) not in WATCHED:
            if name not in _LAYOUT and not callable(class_member(kind, name)):
                self.hand_over([owner], takes_operands=False)
        elif name == "T" and is_sparse(kind) and author_of(kind) is Author.UNWATCHED:
            self.transpose_sparse(owner)
        else:
            self.load(place := reads.attribute(owner, name))
            is_stored = name == "__dict__" or (place is not None and place.before is not MISSING)
            if id(owner) in reads.outside and not is_stored and _has_unwatched_getter(kind, name):
                self.hand_over([owner], opens_objects=True, takes_operands=False)

    def store_attribute(self, owner: Any, name: str, value: Any) -> None:
        place = None if self.reads.label(owner) is None else self.reads.attribute(owner, name)
        self.store(place, value)

    def item(self, op: Instruction) -> None:
        operands = self.operands(-op.growth if op.name.startswith(("STORE", "DELETE")) else None)
        value = operands.pop(0) if op.name.startswith("STORE") else MISSING
        holder, *keys = operands
        key = keys[0] if len(keys) == 1 else slice(*keys)
        if op.name.startswith("BINARY"):
            self.load_item(holder, key)
        else:
            self.store_item(holder, key, value)

    def _entry(self, holder: Any, key: Any) -> Place | None:
        """The place of one entry, if the key picks just one. Otherwise all are keys."""
        reads = self.reads
        if isinstance(holder, dict) and (is_atom(key) or reads.label(key) is not None):
            if isinstance(holder, defaultdict) and not dict.__contains__(holder, key):
                reads.read(reads.attribute(holder, "default_factory"))
            return reads.entry(holder, key)
        if isinstance(holder, list | tuple) and type(key) in (int, np.int64, bool):
            if key < 0:
                self.measure(holder)
            if (position := int(key) + len(holder) * (key < 0)) >= 0:
                return reads.entry(holder, position)
        reads.whole(holder)
        return None

    def load_item(self, holder: Any, key: Any) -> None:
        kind = type(holder)
        if issubclass(kind, COLLECTIONS) and not is_sparse(kind):
            self.load(None if self.reads.label(holder) is None else self._entry(holder, key))
            if type(key) not in _LEAVES:
                self.hand_over([key])
        elif not issubclass(kind, np.ndarray):
            self.hand_over([] if is_watched(kind, "__getitem__") else [holder, key])
        elif self.is_update and holder.dtype != object and (arrays := self.reads.sharing(holder)):
            self._updating = arrays[0]
            self.hand_over([key], takes_operands=False)
        else:
            self.take_view(holder, [key])

    def store_item(self, holder: Any, key: Any, value: Any) -> None:
        if issubclass(type(holder), np.ndarray):
            arrays = self.reads.sharing(holder)
            self._write_array(holder, self._settle_update(arrays[0] if arrays else None, 0))
            self.hand_over([key, value], takes_operands=False)
        elif not issubclass(type(holder), COLLECTIONS):
            self.store(None, value)
            self.hand_over([] if is_watched(type(holder), "__setitem__") else [holder, key, value])
        elif self.reads.label(holder) is None:
            self.store(None, value)
            self.move([value] if type(key) is slice else [])
        else:
            self.reads.collection(holder).library = self.library
            self.store(self._entry(holder, key), value)
            self.move([value] if type(key) is slice else [])

    def _write_array(self, view: np.ndarray, counts: bool) -> None:
        for known in self.reads.sharing(view):
            if counts and not known.is_written:  # so it adds to what an earlier call left
                known.counts_at = self.watcher.line()
            known.is_written = True

    # More than one place

    def measure(self, value: Any) -> None:
        """The instruction needs only the length, as `len` does."""
        if not issubclass(type(value), COLLECTIONS):
            self.hand_over([] if issubclass(type(value), np.ndarray) else [value])
        elif self.reads.label(value) is not None:
            self.reads.collection(value).is_read = True

    def truth(self, op: Instruction) -> None:
        (value,) = self.operands(1)
        if type(value) not in _LEAVES:
            self.hand_over([value]) if isinstance(value, np.ndarray) else self.measure(value)

    def move(self, values: list[Any]) -> None:
        """The instruction takes these values' items, as a loop does, but looks into none."""
        others = []
        for value in values:
            kind, is_outside = type(value), id(value) in self.reads.outside
            if issubclass(kind, COLLECTIONS):
                if is_outside:
                    self.reads.whole(value)
            elif issubclass(kind, np.ndarray):
                others += [value] if value.ndim < 2 else []  # or else they are views
            elif is_outside or issubclass(kind, io.IOBase):
                others.append(value)
        if others:
            self.hand_over(others, takes_operands=False)

    def iterate(self, op: Instruction) -> None:
        self.move(self.operands(2 if op.name == "MATCH_KEYS" else 1))

    def contains(self, op: Instruction) -> None:
        key, holder = self.operands(2)
        if isinstance(holder, dict) and self.reads.label(holder) is not None:
            self.reads.read(self._entry(holder, key))
        else:
            self.hand_over([key, holder])
            self.reads.fixed.add(id(key))

    def identity(self, op: Instruction) -> None:
        if all(x is not None for x in self.operands(2)):
            self.reads.fixed.update(map(id, self.operands(2)))

    def define(self, op: Instruction) -> None:
        self.watcher.made.update(x for x in self.operands(1) if type(x) is CodeType)

    def compute(self, op: Instruction) -> None:
        values = self.operands()
        if _LEAVES.issuperset(map(type, values)):
            return
        if op.symbol.endswith("=") and op.name == "BINARY_OP":
            target = values[0]
            if issubclass(type(target), np.ndarray):
                self._write_array(values.pop(0), counts=True)
            elif type(target) is list and op.symbol == "+=":
                if id(target) in self.reads.outside:
                    self.reads.collection(target)
                return self.move(values[1:])
        elif op.symbol in ("+", "*", "|") and all(isinstance(x, _JOINED) for x in values):
            return self.move(values)
        return self.hand_over(values, opens_objects=op.name == "MATCH_CLASS")

    def call(self, op: Instruction) -> None:
        calls.call(self, op)

    def take_view(self, array: np.ndarray, others: list[Any]) -> None:
        """The instruction reads no numbers of the array, provided that its result is a view."""
        self.hand_over([*others, array] if array.dtype == object else others, takes_operands=False)

        def after(has_result: bool) -> None:
            result = self.result() if has_result else None
            if not (isinstance(result, np.ndarray) and memory_of(result) is memory_of(array)):
                for known in self.reads.sharing(array):
                    known.is_read = True

        if id(memory_of(array)) in self.reads.arrays:
            self.after.append(after)

    def transpose_sparse(self, matrix: Any) -> None:
        """Like `take_view`: the numbers of the arrays that the result shares are no keys."""
        handover = Handover(self.reads)
        handover.add([matrix])

        def after(has_result: bool) -> None:
            parts = tree.flatten(vars(self.result()))[0] if has_result else []
            handover.finish(id(memory_of(x)) for x in parts if isinstance(x, np.ndarray))

        self.after.append(after)

    def hand_over(self, values: list[Any], generators: tuple[Any, ...] = (), **how: Any) -> None:
        """Code that is not watched gets these values, and whatever watched code returns to it."""
        watcher = self.watcher
        for value in values:
            self._note_iterator(value)
        handover = self.handover = Handover(self.reads, **how)
        handover.add(values)
        for module in handover.modules:
            watcher.watch(module)
        found = [*handover.generators, *generators]
        draws, start = Draws(*found) if found else None, len(watcher.capture.arrays_read)

        def after(_: bool) -> None:
            if handover.arrays:
                handover.finish(watcher.capture.arrays_read[start:])
            if draws is not None and draws.were_made():
                draws.take_back()
                raise CaptureError(
                    f"A NumPy, SciPy or Python random generator is used at {watcher.line()}. A "
                    "compiled function would repeat the same draw on every call. Use pb.random, "
                    "or draw outside and pass the numbers in."
                )

        self.after.append(after)

    def _note_iterator(self, value: Any) -> None:
        if type(value) in _LEAVES or not hasattr(type(value), "__next__"):
            return
        if isinstance(value, io.IOBase):
            self.watcher.reads_the_world |= not value.closed and value.readable()
        elif not is_watched(type(value), "__next__"):
            self.refuse_next(value)

    def refuse_next(self, source: Any) -> None:
        """The instruction takes an item from an iterator or a queue."""
        if self.is_users and id(source) in self.reads.outside:
            raise CaptureError(
                f"An iterator from outside is advanced, or a queue is read, at "
                f"{self.watcher.line()}. A compiled function would use the same item on every "
                "call. Take it outside and pass the item in."
            )


def _has_unwatched_getter(kind: type, name: str) -> bool:
    """Whether code that is not watched computes this attribute of the class's objects."""
    member = class_member(kind, name)
    if member is MISSING or type(member) is property:
        getter = class_member(kind, "__getattr__") if member is MISSING else member.fget
        return callable(getter) and author_of(getter) is Author.UNWATCHED
    is_computed = hasattr(type(member), "__set__")
    return (
        is_computed and author_of(member if callable(member) else type(member)) is Author.UNWATCHED
    )
