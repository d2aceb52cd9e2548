"""A lock that survives a fork."""

import os
import threading
import weakref


class Mutex:
    """A reentrant lock that is free again in a forked child, where its owner no longer runs."""

    __slots__ = ("__weakref__", "lock")

    def __init__(self) -> None:
        self.lock = threading.RLock()
        _MUTEXES.add(self)


def _renew_locks() -> None:
    for mutex in _MUTEXES:
        mutex.lock = threading.RLock()


_MUTEXES: weakref.WeakSet[Mutex] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
