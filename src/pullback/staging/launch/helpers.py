"""What generated launchers call."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core import tape
from pullback.core.interpreter.references import UNSHARED, getrefcount
from pullback.core.ir import Shape
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, is_variable, wrap
from pullback.core.writers import claim, is_claimed
from pullback.staging.discovery.places import items_of, same
from pullback.staging.handles import root
from pullback.staging.mutex import Mutex


class Miss(NamedTuple):
    """A launcher's answer when its variant does not apply."""

    reason: str
    is_expected: bool = False  # such as another instance, which is no cause for a warning
    depth: int = 0  # how far the launcher got: the variant that got furthest explains best
    is_replacement: bool = False  # a tensor that was taken to be fixed has been replaced
    token: object = None  # of the variant, if its audit is due


# The answer of a launcher whose variant applies, but has to be audited first.
DUE = Miss("its audit was due", is_expected=True)


def is_writable(array: np.ndarray) -> bool:
    """Whether compiled code may use the array as an output, if nobody else holds it."""
    flags = array.flags
    return flags.owndata and flags.carray


def inherited(array: Any, shape: Shape, dtype: np.dtype, mutex: Mutex) -> Callable[[], Any]:
    """A weak reference to the array if another variant made it and it fits, or else to nothing."""
    fits = is_claimed(array, mutex) and (array.shape, array.dtype) == (shape, dtype)
    return claim(array, mutex) if fits and is_writable(array) else type(None)


class Recycler:
    """Hands out large arrays again once nobody holds them, since fresh pages are slow to touch.

    One serves the same result of all a function's variants, so they keep two arrays between them.
    """

    MIN_BYTES = 1 << 17
    MAX_BYTES = 1 << 26  # anything larger is not worth keeping from the rest of the process

    def __init__(self) -> None:
        self._lent: list[Any] = [None, None]  # `y = f(x)` still holds the previous `y`
        self._lock = threading.Lock()

    def take(self, shape: Shape, dtype: np.dtype) -> np.ndarray:
        if not self._lock.acquire(blocking=False):
            return np.empty(shape, dtype)
        try:
            for i in range(2):
                array = self._lent[i]
                if (
                    array is None
                    or getrefcount(self._lent[i]) != UNSHARED
                    or not is_writable(array)
                ):
                    continue
                if array.shape == shape and array.dtype == dtype:
                    return array
            self._lent = [np.empty(shape, dtype), self._lent[0]]
            return self._lent[0]
        finally:
            self._lock.release()


def has_contents(value: Any, contents: bytes) -> bool:
    array = np.asarray(value)
    if array.flags.c_contiguous and array.dtype.kind in "biufc":
        return array.nbytes == len(contents) and contents.startswith(array.data)  # copies nothing
    return array.tobytes() == contents


def has_items(collection: Any, items: list[Any]) -> bool:
    now = items_of(collection)
    if len(now) != len(items):
        return False
    return all(map(operator.is_, now, items)) or all(map(same, now, items))


def are_apart(
    sensitive: Sequence[Tensor], others: Sequence[Tensor], fixed: frozenset[Tensor]
) -> bool:
    """Whether each of the first tensors is distinct from all the rest."""
    roots = set(map(root, sensitive))
    if len(roots) < len(sensitive):
        return False
    return roots.isdisjoint(map(root, others)) and roots.isdisjoint(fixed)


def note_outside(tensors: Sequence[Tensor]) -> None:
    """Tells the enclosing transform if one of these tensors is older than it."""
    scope = mode.scope
    if scope is not None and any(x._scope is not scope for x in tensors):
        scope.used_outside_tensor = True


def make_leaf(tensor: Tensor) -> None:
    if not is_variable(tensor):
        tensor._node = tape.leaf(tensor)


def write_view(view: Tensor, value: np.ndarray, node: tape.Node | None, keep: bool) -> None:
    """Gives a view a new value, with the history `node` or with the one that it has."""
    (view.data if keep else view)[...] = wrap(value, node)
