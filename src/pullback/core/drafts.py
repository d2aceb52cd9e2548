"""Drafts: arrays that item assignment made, and may therefore overwrite.

A value never changes while anybody can see it. But a loop of `x[i] = v` must not copy `x` on every
turn. So the first assignment makes a copy, the draft, and later ones write into it for as long as
only `x` holds it. Any other holder, be it a node of the tape, another tensor or an array from
`.numpy()`, shows in the reference count and brings the copy back.

Reading must then not leave holders behind. A small part of a draft is copied out of it, the nodes
of reads and writes keep only shapes, and views give up what they remember before a write.
"""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from pullback.core import writers
from pullback.core.interpreter.references import is_sole_holder

if TYPE_CHECKING:
    from pullback.core.tensor import Tensor


def is_small(part: int, whole: int) -> bool:
    """Whether so few elements are touched that going over the whole array would be a waste."""
    return 8 * max(part, 1) <= whole


class Draft:
    """What is known of one such array. It is forgotten when the array dies."""

    __slots__ = ("_array", "_views", "lock")

    def __init__(self, array: np.ndarray) -> None:
        key, drafts = id(array), DRAFTS
        self._array = weakref.ref(array, lambda _: drafts.pop(key, None))
        self._views: dict[int, weakref.ref[Tensor]] = {}
        self.lock = threading.RLock()  # held from counting the holders to the end of the write
        writers.claim(array, self)
        drafts[key] = self

    def note_view(self, view: Tensor) -> None:
        """Notes a view that remembers the array, but could compute itself again."""
        self._views[id(view)] = weakref.ref(view)

    def belongs_to(self, tensor: Tensor) -> bool:
        """Whether nothing else holds the array, once this tensor's views have let go of it."""
        while self._views:
            if (view := self._views.popitem()[1]()) is not None:
                view._let_go(tensor)
        return is_sole_holder(tensor, "_value")


DRAFTS: dict[int, Draft] = {}  # by the array's `id`


def release(part: Tensor, whole: Any) -> None:
    """Keeps a new tensor, which was just read from a draft, from holding on to it."""
    value, node = part._value, part._node
    if type(value) is not np.ndarray:
        return
    if value.base is not None and is_small(value.size, whole.size):
        part._value = value.copy()
    if node is not None and node.primitive is not None and node.primitive.linear:
        node.keep_shapes_only()
