"""Where tensors that share their numbers keep them. `_sharing` puts tensors into these cells.

Values never change, so memory cannot really be shared. A cell that is tied to a NumPy array, or to
a part of another cell, looks at that on each read and copies each write into it.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.errors import CaptureError, user_line
from pullback.core.interpreter.references import is_sole_holder
from pullback.core.tensor import Tensor


def within(array: np.ndarray, steps: Sequence[Any]) -> np.ndarray:
    """The part of an array that a view with these steps shows."""
    for step in steps:
        array = step.lens.numpy(array, step.argument)
    return np.asarray(array)


class Cell:
    """A value, the tensors that have it, and perhaps the array that it follows."""

    __slots__ = ("__weakref__", "_parts", "array", "held", "is_slice", "members", "seen", "value")

    steps: Sequence[Any] = ()  # from the whole to this

    def __init__(self, value: Any) -> None:
        self.array: np.ndarray | None = None
        self.seen, self.is_slice = b"", False
        self.members: list[weakref.ref[Tensor]] = []
        self._parts: list[weakref.ref[Part]] = []
        # A second reference keeps compiled code from overwriting the value unseen.
        self.value = self.held = value

    @property
    def whole(self) -> "Cell":
        return self

    @property
    def parts(self) -> list["Part"]:
        return [part for ref in self._parts if (part := ref()) is not None]

    def is_tied(self) -> bool:
        """Whether anything but its members can see or change its numbers."""
        return self.array is not None or bool(self.parts)

    def follow(self, array: np.ndarray) -> None:
        self.array, self.seen = array, array.tobytes()
        self.value = self.held = np.frombuffer(self.seen, array.dtype).reshape(array.shape)

    def read(self) -> Any:
        if self.array is not None and type(self.value) is np.ndarray:
            if not _holds(self.array, self.seen):
                self.follow(self.array)
            if self.array.flags.owndata and is_sole_holder(self, "array"):
                self.array, self.seen = None, b""  # nobody is left to change it or to look at it
        return self.value

    def write(self, value: Any) -> None:
        self.value = self.held = value
        array = self.array
        if array is None or type(value) is not np.ndarray:
            return
        if not _holds(value, self.seen):
            self.value = np.frombuffer(self.seen, array.dtype).reshape(array.shape)
            array[...] = value  # if it is read-only this raises, and the old value stays
        self.follow(array)

    def check_captured_read(self) -> None:
        """A capture takes a whole and its parts for separate inputs, so it may not mix them."""
        for other in (self.whole, *self.whole.parts):
            if other is not self and type(other.value) is not np.ndarray and _overlap(self, other):
                raise CaptureError(
                    f"The tensor at {user_line()} shares a part of its numbers with one that this "
                    "call has written to. Make one of the two from a .clone()."
                )


class Part(Cell):
    """A part or a rearrangement of another cell's numbers."""

    __slots__ = ("_source", "_whole", "layout", "steps")

    def __init__(self, whole: Cell, steps: Sequence[Any], layout: np.ndarray) -> None:
        self._whole, self._source = whole, whole.read()
        self.steps, self.layout = steps, layout
        super().__init__(within(self._source, steps))
        whole._parts = [*map(weakref.ref, whole.parts), weakref.ref(self)]

    @property
    def whole(self) -> Cell:
        return self._whole

    def is_tied(self) -> bool:
        return bool(self._whole.members) or self._whole.array is not None

    def read(self) -> Any:
        source = self._whole.read()
        if source is not self._source and type(source) is type(self.value) is np.ndarray:
            self._source = source
            self.value = self.held = within(source, self.steps)
        return self.value

    def write(self, value: Any) -> None:
        source = self._whole.read()
        if value is not self.held and type(source) is type(value) is np.ndarray:
            changed = np.array(source, order="C")
            within(changed, self.steps)[...] = value
            self._whole.write(changed)
            self._source, self.held = self._whole.value, value
        self.value = value


def part_of(cell: Cell, steps: Sequence[Any]) -> Part | None:
    """A cell for what a view shows of this one, or None if that takes more than strides."""
    whole, steps = cell.whole, [*cell.steps, *steps]
    if not all(step.lens.is_exact for step in steps):
        return None
    known = next(iter(whole.parts), None)
    memory: Any = known.layout.base if known else np.empty(whole.read().shape, np.bool_)
    layout = within(memory[...], steps)
    return Part(whole, steps, layout) if layout.base is memory else None


def _overlap(a: Cell, b: Cell) -> bool:
    if isinstance(a, Part) and isinstance(b, Part):
        return np.shares_memory(a.layout, b.layout)
    return True


def _holds(array: np.ndarray, contents: bytes) -> bool:
    if array.flags.c_contiguous and array.dtype.kind != "V":
        return contents.startswith(array.data)  # copies nothing
    return array.tobytes() == contents
