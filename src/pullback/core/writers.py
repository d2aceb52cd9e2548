"""Keeps a thread that reads a tensor's numbers apart from one that is busy with them.

Compiled code overwrites a parameter's array when nobody else holds it. Another thread may take hold
of it just after that was checked, so it must wait for that call to end. Later calls then see its
reference, and leave the array alone.
"""

import functools
import threading
import weakref
from typing import Any

import numpy as np

# Each open capture, oldest first, with its thread.
captures: dict[Any, int] = {}
# For each array that compiled code may overwrite, by `id`, the mutexes that such calls hold.
_claims: dict[int, tuple[weakref.ref[np.ndarray], set[Any]]] = {}


def claim(array: np.ndarray, mutex: Any) -> weakref.ref[np.ndarray]:
    """Notes that the array may be overwritten while `mutex.lock` is held."""
    if (key := id(array)) not in _claims:
        # A callback that is written in Python could swallow a Ctrl-C.
        _claims[key] = weakref.ref(array, functools.partial(_claims.pop, key)), set()
    _claims[key][1].add(mutex)
    return _claims[key][0]


def is_claimed(array: np.ndarray, mutex: Any) -> bool:
    return id(array) in _claims and mutex in _claims[id(array)][1]


def settled(array: np.ndarray) -> np.ndarray:
    """The array, once no call is writing to it."""
    for mutex in _mutexes(array) if _claims else ():
        with mutex.lock:
            pass
    return array


def is_settled(array: np.ndarray) -> bool:
    """Whether `settled` would not wait. For a caller that may hold a mutex of its own."""
    for lock in [mutex.lock for mutex in _mutexes(array)]:
        if not lock.acquire(blocking=False):
            return False
        lock.release()
    return True


def _mutexes(array: np.ndarray) -> list[Any]:
    found = _claims.get(id(array if array.base is None else array.base))
    return [*found[1]] if found else []


def outside_captures(tensor: Any) -> Any:
    """The tensor's value, without what a capture on another thread has put there for a while."""
    for capture, thread in [*captures.items()]:
        if (
            thread != threading.get_ident()
            and (old := capture.value_before(tensor, None)) is not None
        ):
            return old
    return tensor._value
